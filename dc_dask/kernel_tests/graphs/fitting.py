"""The first read of a kernel test: a random sample of the rows, and what is fitted to it.

The sample is blind to which rows are x's, and to which are paired, so its rows can be tested as well.
"""

from dataclasses import dataclass

import numpy as np

from dc_dask.execution.graph import Graph, pack
from dc_dask.execution.run import single_blas_thread
from dc_dask.kernel_tests.arithmetic.arrays import Indices, Matrix
from dc_dask.kernel_tests.arithmetic.columns import ColumnCounts
from dc_dask.kernel_tests.arithmetic.kernels import Space
from dc_dask.kernel_tests.arithmetic.nystrom import Projection, cycle_length
from dc_dask.kernel_tests.arithmetic.permutations import Deal, Purpose, generator
from dc_dask.kernel_tests.arithmetic.scales import ScaleFit, SortedColumns, unscaled_space
from dc_dask.kernel_tests.graphs.inputs import NumericInput
from dc_dask.kernel_tests.graphs.plan import WIDE_COLUMNS, KernelPlan

# Forged rows move scales by their share of the sample, so it is as large as time and memory allow.
FEWEST_SCALE_ROWS = 2**16
FEWEST_SCALE_CELLS = 2**18
SCALE_SHARE = 1 / 16
MOST_SCALE_ROWS = 2**19
MOST_SCALE_CELLS = 2**24
CENTRE_ROWS = 15

# HSIC keeps this many features a side. Every shift has its own matrix of products, and all must fit.
HSIC_RANK = 64
WIDE_HSIC_RANK = 128
SPECTRUM_CELLS = 2**23


@dataclass(frozen=True)
class KernelFit:
    """`model` is a Projection for Nyström. A numeric bandwidth has no `scales`, and HSIC no `columns`."""

    model: Space | Projection
    scales: ScaleFit | None
    columns: ColumnCounts | None


def fit_kernels(x: NumericInput, y: NumericInput, plan: KernelPlan) -> list[KernelFit]:
    """One fit for the pooled rows of MMD, or one for each side of HSIC."""
    pools = [[x], [y]] if plan.options.paired else [[x, y]]
    samples = [list(zip(pool, sampled_positions(plan, side), strict=True)) for side, pool in enumerate(pools)]
    if x.array is not None and y.array is not None:
        with single_blas_thread:
            return [
                _fit(plan, side, len(sample[0][1]), *(rows.take(positions) for rows, positions in sample))
                for side, sample in enumerate(samples)
            ]
    graph, fits = Graph(), []
    for side, sample in enumerate(samples):
        parts = [part for rows, positions in sample for part in rows.pick(graph, positions)]
        fits.append(graph.task("fit-kernel", _fit, plan, side, len(sample[0][1]), *parts))
    return list(graph.compute(graph.task("collect-fits", pack, *fits), progress=plan.options.progress))


def sampled_positions(plan: KernelPlan, side: int) -> list[Indices]:
    """For each sample, the rows that one side's kernel is fitted to, in ascending order."""
    rows, wanted = sum(plan.rows), max(CENTRE_ROWS, plan.landmarks)
    if plan.options.kernels[side].bandwidth == "auto":
        fewest = max(FEWEST_SCALE_ROWS, FEWEST_SCALE_CELLS // plan.widths[side])
        most = min(MOST_SCALE_ROWS, MOST_SCALE_CELLS // plan.widths[side])
        wanted = max(wanted, min(max(fewest, int(rows * SCALE_SHARE)), most))
    if wanted >= rows:
        return [np.arange(count) for count in plan.rows]
    pooled = np.sort(Deal.draw(rows, plan.options.seed, side, Purpose.FIT_SAMPLE).positions(0, wanted))
    if plan.options.paired:
        return [pooled]
    return [pooled[pooled < plan.rows[0]], pooled[pooled >= plan.rows[0]] - plan.rows[0]]


def sample_order(plan: KernelPlan, side: int, rows: int) -> Indices:
    """A random order of the sampled rows. The first are the landmarks."""
    return generator(plan.options.seed, Purpose.FIT_ORDER, side).permutation(rows)


def _fit(plan: KernelPlan, side: int, first_rows: int, *parts: Matrix) -> KernelFit:
    """Of MMD's rows, the `first_rows` are x's. Only the guard's counts may know that."""
    rows, kernel = np.concatenate(parts, dtype=np.float64), plan.options.kernels[side]
    order = sample_order(plan, side, len(rows))
    if kernel.bandwidth == "auto":
        scales = ScaleFit.of(rows, order, kernel.name)
        space = scales.space()
    else:
        scales, space = None, unscaled_space(rows, kernel.name, kernel.bandwidth)
    model = Projection.fit(space, rows[order[: plan.landmarks]], _rank(plan)) if plan.landmarks else space
    has_both = 0 < first_rows < len(rows)
    columns = (
        ColumnCounts.of(scales.columns, SortedColumns.of(rows[:first_rows])) if scales and has_both else None
    )
    return KernelFit(model, scales, columns)


def _rank(plan: KernelPlan) -> int:
    if not plan.options.paired:
        return plan.landmarks
    fitting = int((SPECTRUM_CELLS // cycle_length(plan.rows[0], plan.options.permutations)) ** 0.5)
    return min(WIDE_HSIC_RANK if max(plan.widths) > WIDE_COLUMNS else HSIC_RANK, fitting)
