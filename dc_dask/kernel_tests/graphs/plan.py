"""Chooses a test's method and the rows to set aside, and refuses jobs that could not finish."""

import math
from dataclasses import dataclass, replace

from dc_dask.kernel_tests.arithmetic.bins import Bins, plan_bins
from dc_dask.kernel_tests.arithmetic.permutations import PERMUTATIONS_PER_SLICE
from dc_dask.kernel_tests.arithmetic.scales import Bandwidth

METHODS = ("auto", "exact", "grouped", "nystrom")

# `auto` takes the first method whose limit covers the rows: pooled rows for MMD, pairs for HSIC.
# Landmarks describe wide rows less well, so those stay with the full kernel for longer.
AUTO_EXACT_ROWS = {"mmd": 1024, "hsic": 512}
AUTO_GROUPED_ROWS = {"mmd": 24_576, "hsic": 8192}
AUTO_GROUPED_WIDE_ROWS = {"mmd": 65_536, "hsic": 32_768}
WIDE_COLUMNS = 32

GROUPED_BINS = 512
NYSTROM_BINS = 1024

FEWEST_LANDMARKS = 128
MOST_LANDMARKS = 512
LANDMARKS_PER_COLUMN = 4
LANDMARK_SHARE = 1 / 8
SCALE_ROWS = (16, 128)
SCALE_SHARE = 1 / 32
CENTRE_ROWS = 15

# Work is counted in float32 multiply-adds of a matrix product. Other steps are converted by rough cost.
KERNEL_VALUE_WORK = 20
MANHATTAN_WORK = 3
TRANSFORM_WORK = 150
PERMUTED_PRODUCT_WORK = 25
INLINE_WORK = 1e8
MAX_WORK = 1e14
MAX_GATHERED_CELLS = 2**27

STRIP_CELLS = 2**22


@dataclass(frozen=True)
class Plan:
    """`rows` and `aside` have an entry for each sample: two for MMD, and one for HSIC's pairs."""

    statistic: str
    method: str
    rows: tuple[int, ...]
    aside: tuple[int, ...]
    widths: tuple[int, int]
    kernels: tuple[str, str]
    bandwidths: tuple[Bandwidth, Bandwidth]
    permutations: int
    seed: int

    @property
    def tested(self) -> tuple[int, ...]:
        return tuple(rows - aside for rows, aside in zip(self.rows, self.aside, strict=True))

    @property
    def bins(self) -> Bins:
        m, n = self.tested
        if self.method == "exact":
            return Bins((m, n), 1, (m, n))
        return plan_bins(m, n, GROUPED_BINS if self.method == "grouped" else NYSTROM_BINS, self.permutations)

    @property
    def shifts(self) -> bool:
        """Whether HSIC uses cyclic shifts. With too few of them for distinct draws it permutes freely."""
        return self.method != "exact" and self.tested[0] > self.permutations

    @property
    def pair_work(self) -> float:
        """The work of one kernel value, or for HSIC of one on each side."""
        work = [
            KERNEL_VALUE_WORK + width * (MANHATTAN_WORK if kernel == "laplace" else 1)
            for kernel, width in zip(self.kernels, self.widths, strict=True)
        ]
        return work[0] if self.statistic == "mmd" else sum(work)

    @property
    def work(self) -> float:
        rows = sum(self.rows)
        if self.method == "nystrom":
            return rows * sum(self.aside) * (self.pair_work + (self.statistic == "hsic") * TRANSFORM_WORK)
        if self.statistic == "mmd":
            slices = math.ceil(self.permutations / PERMUTATIONS_PER_SLICE)
            exact = self.pair_work * slices + self.permutations
            return rows**2 / 2 * (exact if self.method == "exact" else self.pair_work)
        if self.shifts:
            return rows**2 / 2 * (self.pair_work + 2 * TRANSFORM_WORK)
        rebuilds = math.ceil(self.permutations / PERMUTATIONS_PER_SLICE) * (1 + rows**2 / STRIP_CELLS / 2)
        return rows**2 / 2 * (self.pair_work * rebuilds + PERMUTED_PRODUCT_WORK * self.permutations)

    @property
    def cells(self) -> int:
        return sum(self.rows) * (self.widths[0] if self.statistic == "mmd" else sum(self.widths))

    @property
    def feasible(self) -> bool:
        return self.method == "nystrom" or (self.work <= MAX_WORK and self.cells <= MAX_GATHERED_CELLS)


def make_plan(
    statistic: str,
    method: str,
    rows: tuple[int, ...],
    widths: tuple[int, int],
    kernels: tuple[str, str],
    bandwidths: tuple[Bandwidth, Bandwidth],
    permutations: int,
    seed: int,
) -> Plan:
    def using(method: str) -> Plan:
        aside = _rows_aside(method, rows, max(widths), "auto" in bandwidths)
        return Plan(statistic, method, rows, aside, widths, kernels, bandwidths, permutations, seed)

    if method == "auto":
        grouped = AUTO_GROUPED_WIDE_ROWS if max(widths) > WIDE_COLUMNS else AUTO_GROUPED_ROWS
        limits = {"exact": AUTO_EXACT_ROWS[statistic], "grouped": grouped[statistic], "nystrom": math.inf}
        plans = (using(name) for name, limit in limits.items() if sum(rows) <= limit)
        return next(plan for plan in plans if plan.feasible)
    return using(method)


def require_feasible(plan: Plan) -> Plan:
    if not plan.feasible:
        better = "grouped" if replace(plan, method="grouped").feasible else "nystrom"
        raise ValueError(
            f"{sum(plan.rows):,} rows of {max(plan.widths):,} column(s) with {plan.permutations:,} "
            f'permutations are too much for method="{plan.method}", which holds and compares all rows. '
            f'Use method="{better}".'
        )
    return plan


def _rows_aside(method: str, rows: tuple[int, ...], width: int, fits_scales: bool) -> tuple[int, ...]:
    if method == "nystrom":
        landmarks = min(max(FEWEST_LANDMARKS, LANDMARKS_PER_COLUMN * width), MOST_LANDMARKS)
        most = [max(2, int(count * LANDMARK_SHARE)) for count in rows]
        # Half from each sample, and more from the larger when the smaller can't spare its half.
        fair = [min(spare, landmarks // len(rows)) for spare in most]
        wanted = [min(spare, landmarks - sum(fair) + own) for spare, own in zip(most, fair, strict=True)]
    elif fits_scales:
        fewest, most_in_all = SCALE_ROWS
        wanted = [
            min(max(2, min(count // 10, fewest), int(count * SCALE_SHARE)), most_in_all // len(rows))
            for count in rows
        ]
    else:
        wanted = [0] * len(rows)
    return tuple(map(min, wanted, rows))
