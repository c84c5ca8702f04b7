"""Chooses a test's method and its rule, and refuses jobs that could not finish."""

import math
from dataclasses import dataclass, replace

from dc_dask.kernel_tests.arithmetic import guard
from dc_dask.kernel_tests.arithmetic.bins import Bins, plan_bins
from dc_dask.kernel_tests.arithmetic.columns import ColumnCounts
from dc_dask.kernel_tests.arithmetic.guard import Guard, NullBounds
from dc_dask.kernel_tests.arithmetic.permutations import PERMUTATIONS_PER_SLICE
from dc_dask.kernel_tests.arithmetic.scales import ScaleFit
from dc_dask.kernel_tests.arithmetic.verdicts import Rule
from dc_dask.kernel_tests.options import KernelOptions

# `auto` takes the first method whose limit covers the rows: pooled rows for MMD, pairs for HSIC.
# Landmarks describe wide rows less well, so those stay with the full kernel for longer.
AUTO_EXACT_ROWS = {"mmd": 1024, "hsic": 512}
AUTO_GROUPED_ROWS = {"mmd": 24_576, "hsic": 8192}
AUTO_GROUPED_WIDE_ROWS = {"mmd": 65_536, "hsic": 32_768}
WIDE_COLUMNS = 32

# A ring needs more bins than permutations. Nyström's cost less each, so it has more.
GROUPED_BINS = 512
NYSTROM_BINS = 1024

FEWEST_LANDMARKS = 128
MOST_LANDMARKS = 512
LANDMARKS_PER_COLUMN = 4
ROWS_PER_LANDMARK = 8  # with more landmarks, the full kernel would be as cheap
LANDMARKS_FOR_FEW_ROWS = 16

# Work is counted in float32 multiply-adds of a matrix product. Other steps are converted by rough cost.
KERNEL_VALUE_WORK = 20
MANHATTAN_WORK = 3
TRANSFORM_WORK = 150
PERMUTED_PRODUCT_WORK = 25
INLINE_WORK = 1e8  # less is done before other threads would have started
MAX_WORK = 1e14  # about an hour of one core
MAX_GATHERED_CELLS = 2**27  # 1 GB on each worker

STRIP_CELLS = 2**22  # exact HSIC holds this much of each side's matrix at a time


@dataclass(frozen=True)
class KernelPlan:
    """`rows` has the sizes of MMD's two samples, or HSIC's one number of pairs. `method` is not "auto"."""

    options: KernelOptions
    method: str
    rows: tuple[int, ...]
    widths: tuple[int, int]

    @property
    def bins(self) -> Bins:
        m, n = self.rows
        if self.method == "exact":
            return Bins((m, n), 1, (m, n))
        wanted = GROUPED_BINS if self.method == "grouped" else NYSTROM_BINS
        return plan_bins(m, n, wanted, self.options.permutations)

    @property
    def shifts(self) -> bool:
        """Whether HSIC uses cyclic shifts. With too few of them for distinct draws it permutes freely."""
        return self.method != "exact" and self.rows[0] > self.options.permutations

    @property
    def landmarks(self) -> int:
        if self.method != "nystrom":
            return 0
        wanted = min(max(FEWEST_LANDMARKS, LANDMARKS_PER_COLUMN * max(self.widths)), MOST_LANDMARKS)
        return min(wanted, max(LANDMARKS_FOR_FEW_ROWS, sum(self.rows) // ROWS_PER_LANDMARK))

    @property
    def largest_statistic(self) -> float:
        return 0.5 if self.options.paired else math.sqrt(2)

    def rule(self, scales: list[ScaleFit], columns: ColumnCounts | None = None) -> Rule:
        """`scales` are those that were fitted to the rows."""
        bounds = NullBounds.for_hsic(*self.rows) if self.options.paired else NullBounds.for_mmd(*self.rows)
        weights = guard.LANDMARK_WEIGHTS if self.landmarks else guard.FULL_KERNEL_WEIGHTS
        fitted = Guard(bounds, weights, scales, columns) if scales or self.landmarks else None
        sensitivity = bounds.margin.permuted
        if self.options.margin == "sharp":
            return Rule(sensitivity, bounds.margin, bounds.ceiling, fitted)
        return Rule.published(sensitivity, fitted)

    @property
    def pair_work(self) -> float:
        """The work of one kernel value, or for HSIC of one on each side."""
        return sum(
            KERNEL_VALUE_WORK + width * (MANHATTAN_WORK if kernel.name == "laplace" else 1)
            for kernel, width in zip(self.options.kernels, self.widths, strict=False)
        )

    @property
    def work(self) -> float:
        rows, permutations = sum(self.rows), self.options.permutations
        slices = math.ceil(permutations / PERMUTATIONS_PER_SLICE)
        if self.method == "nystrom":
            return rows * self.landmarks * (self.pair_work + (TRANSFORM_WORK if self.options.paired else 0))
        if not self.options.paired:
            exact = self.pair_work * slices + permutations
            return rows**2 / 2 * (exact if self.method == "exact" else self.pair_work)
        if self.shifts:
            return rows**2 / 2 * (self.pair_work + 2 * TRANSFORM_WORK)
        rebuilds = slices * (1 + rows**2 / STRIP_CELLS / 2)
        return rows**2 / 2 * (self.pair_work * rebuilds + PERMUTED_PRODUCT_WORK * permutations)

    @property
    def cells(self) -> int:
        return sum(self.rows) * (sum(self.widths) if self.options.paired else self.widths[0])

    @property
    def feasible(self) -> bool:
        return self.method == "nystrom" or (self.work <= MAX_WORK and self.cells <= MAX_GATHERED_CELLS)


def make_plan(options: KernelOptions, rows: tuple[int, ...], widths: tuple[int, int]) -> KernelPlan:
    if options.method != "auto":
        return KernelPlan(options, options.method, rows, widths)
    statistic = options.statistic
    grouped = AUTO_GROUPED_WIDE_ROWS if max(widths) > WIDE_COLUMNS else AUTO_GROUPED_ROWS
    limits = {"exact": AUTO_EXACT_ROWS[statistic], "grouped": grouped[statistic], "nystrom": math.inf}
    plans = (KernelPlan(options, name, rows, widths) for name, limit in limits.items() if sum(rows) <= limit)
    return next(plan for plan in plans if plan.feasible)


def require_feasible(plan: KernelPlan) -> KernelPlan:
    if not plan.feasible:
        better = "grouped" if replace(plan, method="grouped").feasible else "nystrom"
        raise ValueError(
            f"{sum(plan.rows):,} rows of {max(plan.widths):,} column(s) with {plan.options.permutations:,} "
            f'permutations are too much for method="{plan.method}", which holds and compares all rows. '
            f'Use method="{better}".'
        )
    return plan
