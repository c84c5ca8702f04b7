"""Applies the decision rule to a test's statistics, and tells beforehand whether it could ever reject."""

import bisect
import math
from dataclasses import dataclass

import numpy as np

from dc_dask.kernel_tests.arithmetic.permutations import Draw, generator
from dc_dask.kernel_tests.arithmetic.results import Statistics, TestResult
from dc_dask.stats import decision
from dc_dask.stats.decision import PERMUTATION_WEIGHT, Ceiling, Margin
from dc_dask.stats.errors import InsufficientDataError

MARGINS = ("published", "sharp")
NO_MARGIN = Margin(0.0, 0.0)


@dataclass(frozen=True)
class Rule:
    """The DC rule at one sample size. `margin` is for one row; a `ceiling` makes it the sharp rule."""

    sensitivity: float
    margin: Margin
    ceiling: Ceiling | None = None

    @classmethod
    def published(cls, sensitivity: float) -> "Rule":
        return cls(sensitivity, decision.published_margin(sensitivity))

    @classmethod
    def for_mmd(cls, m: int, n: int, *, sharp: bool) -> "Rule":
        sensitivity = decision.mmd_sensitivity(m, n)
        ceiling = decision.mmd_ceiling(m, n) if sharp else None
        return cls(sensitivity, decision.published_margin(sensitivity), ceiling)

    @classmethod
    def for_hsic(cls, n: int, *, sharp: bool) -> "Rule":
        if not sharp:
            return cls.published(decision.hsic_sensitivity(n))
        return cls(decision.hsic_sensitivity(n), decision.hsic_sharp_margin(n), decision.hsic_ceiling(n))

    def combine(self, statistic: float, robustness: int, by_permutation: float) -> float:
        if self.ceiling is None:
            return by_permutation
        return decision.sharp_pvalue(statistic, self.margin * robustness, self.ceiling, by_permutation)

    def pvalue(self, values: Statistics, robustness: int) -> float:
        margin = self.margin * robustness
        by_permutation = decision.permutation_pvalue(
            values.observed, values.permuted, margin, values.rounding
        )
        return self.combine(values.observed, robustness, by_permutation)

    def decide(self, values: Statistics, robustness: int, alpha: float, method: str) -> TestResult:
        margin = self.margin * robustness
        level = alpha if self.ceiling is None else PERMUTATION_WEIGHT * alpha
        quantile = decision.permutation_quantile(values.observed, values.permuted, level)
        if self.ceiling is None:
            threshold = quantile + margin.total
        else:
            usable = quantile if 1 / (len(values.permuted) + 1) <= level else math.inf
            threshold = decision.sharp_threshold(margin, self.ceiling, alpha, usable)
        pvalue = self.pvalue(values, robustness)
        return TestResult(
            reject=pvalue <= alpha,
            statistic=values.observed,
            quantile=quantile,
            threshold=threshold,
            pvalue=pvalue,
            sensitivity=self.sensitivity,
            null_distribution=values.permuted,
            method=method,
            max_robustness=self._max_robustness(values, alpha),
        )

    def _max_robustness(self, values: Statistics, alpha: float) -> int | None:
        if self.pvalue(values, 0) > alpha:
            return None
        reach = abs(values.observed) + float(np.abs(values.permuted).max())
        counts = range(int(min(reach / self.margin.observed, 2**62)) + 2)
        return bisect.bisect_left(counts, True, key=lambda count: self.pvalue(values, count) > alpha) - 1


def private_level(robustness: int, alpha: float) -> float:
    return alpha**2 if robustness else alpha


def decide_privately(
    values: Statistics, sensitivity: float, robustness: int, alpha: float, method: str, seed: int
) -> TestResult:
    """The paper's baseline: Laplace noise on every statistic, with ε = log(1/α) / r, and no margin."""
    scale = 2 * sensitivity * robustness / math.log(1 / alpha)
    noise = scale * generator(seed, Draw.NOISE).laplace(size=len(values.permuted) + 1)
    observed, permuted = values.observed + float(noise[0]), values.permuted + noise[1:]
    level = private_level(robustness, alpha)
    pvalue = decision.permutation_pvalue(observed, permuted, NO_MARGIN, values.rounding)
    quantile = decision.permutation_quantile(observed, permuted, level)
    return TestResult(
        pvalue <= level, observed, quantile, quantile, pvalue, sensitivity, permuted, method, None
    )


def require_permutations(permutations: int, level: float) -> None:
    if 1 / (permutations + 1) > level:
        needed = math.ceil(1 / max(level, 1e-300)) - 1
        needed -= needed > 1 and 1 / needed <= level
        raise InsufficientDataError(
            f"{permutations:,} permutations can never give a p-value of {level:.3g} or less. "
            f"Use permutations={needed} or more."
        )


def separated_pvalue(m: int, n: int, relative_margin: float) -> float:
    """The permutation p-value of the plainest data there is: m rows at one point and n at another.

    A permutation that swaps k of them keeps |1 − k(1/m + 1/n)| of the statistic, and k is hypergeometric.
    `relative_margin` is the margin as a share of that statistic.
    """
    smaller = min(m, n)
    if relative_margin >= 1 or smaller < 1:
        return 1.0
    if smaller > 2**16 or (smaller >= 256 and relative_margin < 0.5):
        return 0.0
    swaps = np.arange(smaller + 1)
    steps = np.log(m - swaps[:-1]) + np.log(n - swaps[:-1]) - 2 * np.log(swaps[1:])
    log_ways = np.concatenate([[0.0], np.cumsum(steps)])
    chances = np.exp(log_ways - log_ways.max())
    reaching = np.abs(1 - swaps * (1 / m + 1 / n)) + relative_margin >= 1 - 1e-12
    return float(chances[reaching].sum() / chances.sum())


def paired_pvalue(n: int, relative_margin: float) -> float:
    """The same for n pairs that fall in two clusters. With no margin, n distinct pairs can do better."""
    if relative_margin == 0:
        return 1 / math.factorial(max(0, min(n, 100)))
    return separated_pvalue(n // 2, n - n // 2, relative_margin)
