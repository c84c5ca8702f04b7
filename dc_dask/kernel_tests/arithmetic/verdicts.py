"""Applies the decision rule to a test's statistics."""

import bisect
import math
from dataclasses import dataclass

import numpy as np

from dc_dask.kernel_tests.arithmetic.guard import Guard
from dc_dask.kernel_tests.arithmetic.permutations import Purpose, generator
from dc_dask.kernel_tests.arithmetic.results import Statistics, TestResult
from dc_dask.stats import decision
from dc_dask.stats.decision import PERMUTATION_WEIGHT, Ceiling, Margin

NO_MARGIN = Margin(0.0, 0.0)
LONGEST_SEARCH = 2**62  # `bisect` takes no range much longer


@dataclass(frozen=True)
class Rule:
    """The DC rule at one sample size. `margin` is for one row; a `ceiling` makes it the sharp rule.

    A kernel that was fitted to the rows has a `guard`, which must reject too if any row may be forged.
    """

    sensitivity: float
    margin: Margin
    ceiling: Ceiling | None = None
    guard: Guard | None = None

    @classmethod
    def published(cls, sensitivity: float, guard: Guard | None = None) -> Rule:
        return cls(sensitivity, decision.published_margin(sensitivity), guard=guard)

    def combine(self, statistic: float, robustness: int, by_permutation: float) -> float:
        if self.ceiling is None:
            return by_permutation
        return decision.sharp_pvalue(statistic, self.margin * robustness, self.ceiling, by_permutation)

    def unguarded_pvalue(self, values: Statistics, robustness: int) -> float:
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
        pvalue = self.unguarded_pvalue(values, robustness)
        if self.guard and robustness:
            pvalue = max(pvalue, self.guard.pvalue(values, robustness))
            threshold = max(threshold, self.guard.threshold(values, robustness, alpha))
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

    def decide_privately(
        self, values: Statistics, robustness: int, alpha: float, method: str, seed: int
    ) -> TestResult:
        """The paper's baseline: Laplace noise on every statistic, with ε = log(1/α) / r, and no margin."""
        scale = 2 * self.sensitivity * robustness / math.log(1 / alpha)
        noise = scale * generator(seed, Purpose.NOISE).laplace(size=len(values.permuted) + 1)
        observed, permuted = values.observed + float(noise[0]), values.permuted + noise[1:]
        level = private_level(robustness, alpha)
        pvalue = decision.permutation_pvalue(observed, permuted, NO_MARGIN, values.rounding)
        threshold = quantile = decision.permutation_quantile(observed, permuted, level)
        if self.guard and robustness:
            pvalue = max(pvalue, alpha * self.guard.pvalue(values, robustness))
            threshold = max(threshold, self.guard.threshold(values, robustness, alpha) + float(noise[0]))
        return TestResult(
            reject=pvalue <= level,
            statistic=observed,
            quantile=quantile,
            threshold=threshold,
            pvalue=pvalue,
            sensitivity=self.sensitivity,
            null_distribution=permuted,
            method=method,
            max_robustness=None,
        )

    def _max_robustness(self, values: Statistics, alpha: float) -> int | None:
        reach = abs(values.observed) + float(np.abs(values.permuted).max())
        counts = range(int(min(reach / self.margin.observed, LONGEST_SEARCH)) + 2)
        passing = bisect.bisect_left(counts, True, key=lambda r: self.unguarded_pvalue(values, r) > alpha)
        guard = self.guard
        # The guard is slow to ask, and often no stricter than the rule.
        if guard and passing > 1 and guard.pvalue(values, passing - 1) > alpha:
            passing = bisect.bisect_left(
                counts, True, 1, passing - 1, key=lambda r: guard.pvalue(values, r) > alpha
            )
        return passing - 1 if passing else None


def private_level(robustness: int, alpha: float) -> float:
    return alpha**2 if robustness else alpha
