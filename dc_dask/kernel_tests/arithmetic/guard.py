"""A test that keeps its level even if forged rows chose the scales and the landmarks.

It has three bars, each with its part of α, and rejects above the lowest. docs/method.md has the proofs.
"""

import decimal
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dc_dask.kernel_tests.arithmetic.kernels import Floats
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.kernel_tests.arithmetic.scales import Leeway, ScaleFit
from dc_dask.stats import decision
from dc_dask.stats.decision import SMALLEST_PVALUE, Ceiling, Margin

# Each order gives a valid bound, and the best lies within these for any stretch.
RENYI_ORDERS = 1 + 2 ** np.arange(-4, 24, 0.5)
# The stretches are split at each of these quantiles: the part below is charged by slope, the rest by order.
SPLITS = (0.5, 0.75, 0.9, 1.0)
# A kernel value's second derivative in the logarithms of the scales lies in an interval of this length.
CURVATURE = 4 * (0.3091 + 1 / math.e)  # the most of (t² − t)·exp(−t), plus that of t·exp(−t)

# P-values are rounded up, so that the rounding of the statistic, which depends on the chunks, doesn't show.
_THREE_DIGITS = decimal.Context(prec=3, rounding=decimal.ROUND_CEILING)


class Weights(NamedTuple):
    """Each bar's part of α."""

    permutations: float
    moments: float
    tail: float


# The tail bar hardly depends on its part of α. Forged landmarks void the permutations.
FULL_KERNEL_WEIGHTS = Weights(permutations=0.7, moments=0.2, tail=0.1)
LANDMARK_WEIGHTS = Weights(permutations=0.0, moments=0.9, tail=0.1)


@dataclass(frozen=True)
class NullBounds:
    """What the sample sizes alone say of the statistic T of clean rows under the null.

    Attributes:
        margin: The sharp margin for one row.
        ceiling: The tail bound for one fixed kernel. Its scale, squared, bounds the mean of T².
        variance: Bounds the variance of T².
        largest_wave: The most that T can be for a single frequency of the kernel.
        wave_scale: The sub-Gaussian scale of T for a single frequency.
        slope: The most that T moves when no scale's logarithm moves by more than 1.
    """

    margin: Margin
    ceiling: Ceiling
    variance: float
    largest_wave: float
    wave_scale: float
    slope: float

    @classmethod
    def for_mmd(cls, m: int, n: int) -> "NullBounds":
        ceiling = decision.mmd_ceiling(m, n)
        margin = decision.published_margin(decision.mmd_sensitivity(m, n))
        variance = ceiling.scale**4 / 2 * _small_sample_factor(m + n)
        wave_scale = ceiling.scale * math.sqrt(ceiling.spread)
        return cls(
            margin, ceiling, variance, largest_wave=2.0, wave_scale=wave_scale, slope=math.sqrt(CURVATURE)
        )

    @classmethod
    def for_hsic(cls, n: int) -> "NullBounds":
        variance = _small_sample_factor(n) / (8 * n**2)
        return cls(
            decision.hsic_sharp_margin(n),
            decision.hsic_ceiling(n),
            variance,
            largest_wave=1.0,
            wave_scale=2 / math.sqrt(n),
            slope=math.sqrt(CURVATURE / 2),
        )


@dataclass(frozen=True)
class Stretch:
    """The most that stretching the columns' scales can change a statistic, on any rows.

    Each split gives a bound for each order: it adds its `shifts`, after multiplying as `divergences` allow.
    Those, and `relative_entropy`, are between the normal laws of the two kernels' frequencies.
    """

    largest_wave: float
    shifts: Floats
    divergences: Floats
    relative_entropy: float

    @classmethod
    def of(cls, stretches: Floats, bounds: NullBounds) -> "Stretch":
        splits = np.append(0, np.quantile(stretches, SPLITS) if len(stretches) else [])[:, None]
        divergences = np.array([_renyi_divergences(stretches[stretches > split] - split) for split in splits])
        relative_entropy = float((np.expm1(2 * stretches) - 2 * stretches).sum()) / 2
        return cls(bounds.largest_wave, bounds.slope * splits, divergences, relative_entropy)

    def most(self, statistic: float) -> float:
        logs = (math.log(statistic / self.largest_wave) + self.divergences / 2) * (1 - 1 / RENYI_ORDERS)
        with np.errstate(over="ignore"):
            return float((self.largest_wave * np.exp(logs) + self.shifts).min())

    def least(self, statistic: float) -> float:
        """The inverse of `most`."""
        shares = np.clip((statistic - self.shifts) / self.largest_wave, 0, 1)
        multiples = np.exp(-self.divergences / 2)
        return float(self.largest_wave * (shares ** (1 / (1 - 1 / RENYI_ORDERS)) * multiples).max())


@dataclass(frozen=True)
class Guard:
    """`scales` are those that were fitted to the rows."""

    bounds: NullBounds
    weights: Weights
    scales: list[ScaleFit]
    _known: dict[int, tuple[Margin, float, Stretch]] = field(default_factory=dict, init=False)

    def pvalue(self, values: Statistics, robustness: int) -> float:
        margin, log_choices, stretch = self._allowances(robustness)
        unforged = values.observed - values.rounding - margin.observed
        unstretched = stretch.least(unforged)
        by_permutation = decision.permutation_pvalue(
            stretch.least(unstretched), values.permuted, Margin(0.0, margin.permuted), 0.0
        )
        square, mean = unstretched**2, self.bounds.ceiling.scale**2
        by_moments = 1 / (1 + square * max(0.0, square - mean) / self.bounds.variance)
        log_by_tail = -((max(0.0, unforged - self._tail_start(stretch)) / self._tail_width) ** 2)
        logs = (math.log(by_permutation), math.log(by_moments), log_by_tail)
        lowest = min(log - math.log(weight) for log, weight in zip(logs, self.weights, strict=True) if weight)
        pvalue = max(SMALLEST_PVALUE, math.exp(min(0.0, lowest + log_choices)))
        return float(_THREE_DIGITS.create_decimal_from_float(pvalue))

    def threshold(self, values: Statistics, robustness: int, alpha: float) -> float:
        margin, log_choices, stretch = self._allowances(robustness)
        level = alpha * math.exp(-log_choices)
        log_odds = log_choices - math.log(self.weights.tail * alpha)
        bars = [self._tail_start(stretch) + self._tail_width * math.sqrt(log_odds)]
        if moments_level := self.weights.moments * level:
            half_mean, odds = self.bounds.ceiling.scale**2 / 2, 1 / moments_level - 1
            square = half_mean + math.sqrt(half_mean**2 + self.bounds.variance * odds)
            bars.append(stretch.most(math.sqrt(square)))
        permutation_level = self.weights.permutations * level
        if 1 / (len(values.permuted) + 1) <= permutation_level:
            quantile = decision.permutation_quantile(values.observed, values.permuted, permutation_level)
            bars.append(stretch.most(stretch.most(quantile + margin.permuted)))
        return margin.observed + min(bars)

    def _allowances(self, robustness: int) -> tuple[Margin, float, Stretch]:
        """The margin, the logarithm of the number of kernels to choose from, and their stretch."""
        if robustness not in self._known:
            leeway = sum((fit.leeway(robustness) for fit in self.scales), Leeway())
            stretch = Stretch.of(leeway.stretches, self.bounds)
            self._known[robustness] = self.bounds.margin * robustness, leeway.log_choices, stretch
        return self._known[robustness]

    def _tail_start(self, stretch: Stretch) -> float:
        return 2 * self.bounds.wave_scale * (math.sqrt(math.log(2)) + math.sqrt(stretch.relative_entropy))

    @property
    def _tail_width(self) -> float:
        return self.bounds.ceiling.scale * math.sqrt(self.bounds.ceiling.spread)


def _renyi_divergences(stretches: Floats) -> Floats:
    excess = RENYI_ORDERS[:, None] - 1
    with np.errstate(divide="ignore"):
        terms = 2 * stretches + np.log1p(np.maximum(-excess * np.expm1(2 * stretches), -1)) / excess
    return -terms.sum(axis=1) / 2


def _small_sample_factor(rows: int) -> float:
    return (rows - 1) / (rows - 3) if rows > 3 else math.inf
