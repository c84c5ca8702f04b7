"""A test that keeps its level even if forged rows chose the scales and the landmarks.

It has three bars, each with its part of α, and rejects above the lowest, or if a single column proves that
two samples differ. docs/method.md has the proofs.
"""

import decimal
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dc_dask.kernel_tests.arithmetic.columns import ColumnCounts
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.kernel_tests.arithmetic.scales import MISLEADING_PAIRS, Leeway, ScaleFit
from dc_dask.stats import decision
from dc_dask.stats.arrays import Floats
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
    columns: float


# The tail bar and the columns hardly depend on their parts of α.
FULL_KERNEL_WEIGHTS = Weights(permutations=0.7, moments=0.2, tail=0.05, columns=0.05)
# Forged landmarks void the permutations.
LANDMARK_WEIGHTS = Weights(permutations=0.0, moments=0.9, tail=0.05, columns=0.05)
# Of the moments' part, this share pays for sampled pairs that mislead.
MEASURING_SHARE = 0.02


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
    def for_mmd(cls, m: int, n: int) -> NullBounds:
        ceiling = decision.mmd_ceiling(m, n)
        margin = decision.published_margin(decision.mmd_sensitivity(m, n))
        variance = ceiling.scale**4 / 2 * _small_sample_factor(m + n)
        wave_scale = ceiling.scale * math.sqrt(ceiling.spread)
        return cls(
            margin, ceiling, variance, largest_wave=2.0, wave_scale=wave_scale, slope=math.sqrt(CURVATURE)
        )

    @classmethod
    def for_hsic(cls, n: int) -> NullBounds:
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
    def of(cls, stretches: Floats, bounds: NullBounds) -> Stretch:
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
class Moments:
    """Cantelli's bound on T², for any kernel values and for those `measured` on sampled pairs.

    The measured bounds on its mean and variance hold only from `least_level` up.
    """

    bounds: NullBounds
    mean: float
    variance: float
    least_level: float

    @classmethod
    def measured(
        cls, bounds: NullBounds, scales: list[ScaleFit], forged: int, leeways: list[Leeway]
    ) -> Moments:
        mean, variance = bounds.ceiling.scale**2, bounds.variance
        for fit, leeway in zip(scales, leeways, strict=True):
            gaps = fit.gap_bounds(forged, float(leeway.stretches.max()))
            mean *= gaps.mean
            variance *= min(1.0, 4 * (gaps.variance + 1 / fit.columns.rows))
        return cls(bounds, mean, variance, len(scales) * MISLEADING_PAIRS / MEASURING_SHARE)

    def pvalue(self, statistic: float) -> float:
        square, mean = statistic**2, self.bounds.ceiling.scale**2
        for_any = 1 / (1 + square * max(0.0, square - mean) / self.bounds.variance)
        measured = 1 / (1 + max(0.0, square - self.mean) ** 2 / self.variance)
        return min(for_any, max(measured, self.least_level)) * (1 + MEASURING_SHARE)

    def at(self, level: float) -> float:
        level /= 1 + MEASURING_SHARE
        half_mean, odds = self.bounds.ceiling.scale**2 / 2, 1 / level - 1
        for_any = half_mean + math.sqrt(half_mean**2 + self.bounds.variance * odds)
        measured = self.mean + math.sqrt(self.variance * odds) if level >= self.least_level else math.inf
        return math.sqrt(min(for_any, measured))


class Allowances(NamedTuple):
    """What some forged rows can do. They choose among exp(`log_choices`) kernels, and `stretch` it."""

    margin: Margin
    log_choices: float
    stretch: Stretch
    moments: Moments
    by_columns: float


@dataclass(frozen=True)
class Guard:
    """`scales` are those that were fitted to the rows, and `columns` were counted on the same sample."""

    bounds: NullBounds
    weights: Weights
    scales: list[ScaleFit]
    columns: ColumnCounts | None = None
    _known: dict[int, Allowances] = field(default_factory=dict, init=False)

    def pvalue(self, values: Statistics, robustness: int) -> float:
        margin, log_choices, stretch, moments, by_columns = self._allowances(robustness)
        unforged = values.observed - values.rounding - margin.observed
        unstretched = stretch.least(unforged)
        by_permutation = decision.permutation_pvalue(
            stretch.least(unstretched), values.permuted, Margin(0.0, margin.permuted), 0.0
        )
        log_by_tail = -((max(0.0, unforged - self._tail_start(stretch)) / self._tail_width) ** 2)
        logs = (
            (math.log(by_permutation), self.weights.permutations),
            (math.log(moments.pvalue(unstretched)), self.weights.moments),
            (log_by_tail, self.weights.tail),
        )
        lowest = min(log - math.log(weight) for log, weight in logs if weight)
        return min(_rounded_up(lowest + log_choices), by_columns)

    def threshold(self, values: Statistics, robustness: int, alpha: float) -> float:
        margin, log_choices, stretch, moments, by_columns = self._allowances(robustness)
        if by_columns <= alpha:
            return 0.0
        level = alpha * math.exp(-log_choices)
        log_odds = log_choices - math.log(self.weights.tail * alpha)
        bars = [self._tail_start(stretch) + self._tail_width * math.sqrt(log_odds)]
        if moments_level := self.weights.moments * level:
            bars.append(stretch.most(moments.at(moments_level)))
        permutation_level = self.weights.permutations * level
        if 1 / (len(values.permuted) + 1) <= permutation_level:
            quantile = decision.permutation_quantile(values.observed, values.permuted, permutation_level)
            bars.append(stretch.most(stretch.most(quantile + margin.permuted)))
        return margin.observed + min(bars)

    def _allowances(self, robustness: int) -> Allowances:
        if robustness not in self._known:
            leeways = [fit.leeway(robustness) for fit in self.scales]
            leeway = sum(leeways, Leeway())
            log_by_columns = self.columns.log_pvalue(robustness) if self.columns else 0.0
            self._known[robustness] = Allowances(
                self.bounds.margin * robustness,
                leeway.log_choices,
                Stretch.of(leeway.stretches, self.bounds),
                Moments.measured(self.bounds, self.scales, robustness, leeways),
                _rounded_up(log_by_columns - math.log(self.weights.columns)),
            )
        return self._known[robustness]

    def _tail_start(self, stretch: Stretch) -> float:
        return 2 * self.bounds.wave_scale * (math.sqrt(math.log(2)) + math.sqrt(stretch.relative_entropy))

    @property
    def _tail_width(self) -> float:
        return self.bounds.ceiling.scale * math.sqrt(self.bounds.ceiling.spread)


def _rounded_up(log_pvalue: float) -> float:
    pvalue = max(SMALLEST_PVALUE, math.exp(min(0.0, log_pvalue)))
    return float(_THREE_DIGITS.create_decimal_from_float(pvalue))


def _renyi_divergences(stretches: Floats) -> Floats:
    excess = RENYI_ORDERS[:, None] - 1
    with np.errstate(divide="ignore"):
        terms = 2 * stretches + np.log1p(np.maximum(-excess * np.expm1(2 * stretches), -1)) / excess
    return -terms.sum(axis=1) / 2


def _small_sample_factor(rows: int) -> float:
    return (rows - 1) / (rows - 3) if rows > 3 else math.inf
