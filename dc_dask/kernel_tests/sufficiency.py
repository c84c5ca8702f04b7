"""Refuses a test that no data could make reject, since its pass would mean nothing."""

import bisect
import math
from collections.abc import Callable

import numpy as np

from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.kernel_tests.arithmetic.verdicts import LONGEST_SEARCH
from dc_dask.kernel_tests.graphs.plan import KernelPlan, make_plan
from dc_dask.kernel_tests.options import MAX_PERMUTATIONS, Options
from dc_dask.stats.errors import InsufficientDataError

SMALLEST_LEVEL = 1e-300  # its inverse is still a float
# So many rows have more orders than any number of permutations could tell apart.
AMPLE_ROWS = 20
# From these sizes on, no permutation keeps all, or half, of the plainest difference.
ROWS_BEYOND_ANY_MARGIN = 2**16
ROWS_BEYOND_HALF_MARGIN = 256
TIE_ROUNDING = 1e-12

RowCounts = tuple[int, ...]
"""The sizes of two samples, or the one number of pairs."""


def require_permutations(permutations: int, level: float) -> None:
    if 1 / (permutations + 1) > level:
        needed = math.ceil(1 / max(level, SMALLEST_LEVEL)) - 1
        if needed > 1 and 1 / needed <= level:
            needed -= 1
        raise InsufficientDataError(
            f"{permutations:,} permutations can never give a p-value of {level:.3g} or less. "
            f"Use permutations={needed} or more."
        )


def require_rows_for_kernel(plan: KernelPlan) -> None:
    def can_reject(rows: RowCounts, robustness: int) -> bool:
        return min(rows) > 0 and _rejects_plainest_data(
            make_plan(plan.options, rows, plan.widths), robustness
        )

    require_rows(plan.rows, plan.options.robustness, can_reject)


def require_rows_to_permute(rows: RowCounts, options: Options) -> None:
    def can_reject(rows: RowCounts, robustness: int) -> bool:
        return 1 / orders_of(rows) <= options.alpha and robustness < sum(rows)

    require_rows(rows, options.robustness, can_reject)


def orders_of(rows: RowCounts) -> int:
    """How many permutations there are, or else a number above any that are drawn."""
    if len(rows) == 1:
        return math.factorial(min(*rows, AMPLE_ROWS))
    return math.comb(sum(min(count, MAX_PERMUTATIONS) for count in rows), min(*rows, AMPLE_ROWS))


def refuse_hidden_effect(reject: bool, nonfinite: int, robustness: int, unit: str = "row") -> None:
    if nonfinite > robustness and not reject:
        raise ValueError(
            f"{nonfinite:,} {unit}(s) hold NaN or infinity, more than robustness={robustness}, and could "
            "hide a real effect. Drop or repair those rows or their columns, or raise robustness."
        )


def require_rows(
    rows: RowCounts, robustness: int, can_reject: Callable[[RowCounts, int], bool], unit: str = "row"
) -> None:
    if can_reject(rows, robustness):
        return
    enough = bisect.bisect_left(
        range(LONGEST_SEARCH),
        True,
        key=lambda least: can_reject(tuple(max(count, least) for count in rows), robustness),
    )
    if len(rows) == 1:
        advice = f"at least {enough:,} {'pair' if unit == 'row' else unit}s"
    else:
        advice = f"at least {enough:,} {unit}s in each sample"
    if can_reject(rows, 0):
        most = bisect.bisect_left(range(robustness), True, key=lambda count: not can_reject(rows, count)) - 1
        advice += f", or robustness of at most {most:,}"
    sizes = " and ".join(f"{count:,}" for count in rows)
    raise InsufficientDataError(
        f"With {sizes} {unit}s and robustness={robustness}, no data could make the test reject. "
        f"It needs {advice}."
    )


def _rejects_plainest_data(plan: KernelPlan, robustness: int) -> bool:
    """That is two samples at a point each, or pairs in two clusters."""
    options, rule, largest = plan.options, plan.rule(scales=[]), plan.largest_statistic
    if rule.guard and robustness:
        plainest = Statistics(largest, np.zeros(0), 0.0)
        if rule.guard.pvalue(plainest, robustness) > options.alpha:
            return False
    relative_margin = (rule.margin * robustness).total / largest if options.margin else 0.0
    if options.paired and not relative_margin:  # distinct pairs can do better than two clusters
        by_permutation = 1 / orders_of(plan.rows)
    elif options.paired:
        half = plan.rows[0] // 2
        by_permutation = _separated_pvalue(half, plan.rows[0] - half, relative_margin)
    elif plan.bins.ring:
        by_permutation = float((plan.bins.surviving_shares() + relative_margin >= 1).mean())
    else:
        by_permutation = _separated_pvalue(*plan.bins.counts, relative_margin)
    by_permutation = max(by_permutation, 1 / (options.permutations + 1))
    return rule.combine(largest, robustness, by_permutation) <= options.alpha


def _separated_pvalue(m: int, n: int, relative_margin: float) -> float:
    """The permutation p-value of m rows at one point and n at another.

    A permutation that swaps k of them keeps |1 − k(1/m + 1/n)| of the statistic, and k is hypergeometric.
    `relative_margin` is the margin as a share of that statistic.
    """
    smaller = min(m, n)
    if relative_margin >= 1 or smaller < 1:
        return 1.0
    if smaller > ROWS_BEYOND_ANY_MARGIN or (smaller >= ROWS_BEYOND_HALF_MARGIN and relative_margin < 0.5):
        return 0.0
    swaps = np.arange(smaller + 1)
    steps = np.log(m - swaps[:-1]) + np.log(n - swaps[:-1]) - 2 * np.log(swaps[1:])
    log_ways = np.concatenate([[0.0], np.cumsum(steps)])
    chances = np.exp(log_ways - log_ways.max())
    reaching = np.abs(1 - swaps * (1 / m + 1 / n)) + relative_margin >= 1 - TIE_ROUNDING
    return float(chances[reaching].sum() / chances.sum())
