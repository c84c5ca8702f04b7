"""The graphs that compute HSIC's statistics."""

import functools
import math
from typing import Any

from dask.task_spec import TaskRef

from dc_dask.execution.graph import Graph, add, pack
from dc_dask.kernel_tests.arithmetic import hsic, nystrom
from dc_dask.kernel_tests.arithmetic.arrays import Matrix, count_nonfinite, spans
from dc_dask.kernel_tests.arithmetic.kernels import Space
from dc_dask.kernel_tests.arithmetic.permutations import (
    PERMUTATIONS_PER_SLICE,
    Deal,
    draw_orders,
    draw_shifts,
)
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.kernel_tests.graphs.inputs import NumericInput, stream_rows
from dc_dask.kernel_tests.graphs.plan import INLINE_WORK, STRIP_CELLS, KernelPlan

# A band of diagonals is held whole. A tall one wastes corners of tiles, and a low one wastes calls.
FEWEST_BAND_DIAGONALS = 32
MOST_BAND_DIAGONALS = 256
BAND_CELLS = 2**23
MOST_BAND_TASKS = 1024

# Partitioned input with more cells than this is shuffled through disk, not held whole by each worker.
HELD_CELLS = 2**23

Projections = tuple[nystrom.Projection, nystrom.Projection]


def compute_hsic(x: NumericInput, y: NumericInput, models: Any, plan: KernelPlan) -> tuple[Statistics, int]:
    """The statistics, and how many pairs were not finite. `models` are those fitted to x and to y."""
    graph, deal, models = Graph(), Deal.draw(len(x), plan.options.seed), tuple(models)
    if plan.method == "nystrom" and plan.shifts:
        result = _nystrom(graph, x, y, deal, models, plan)
    else:
        values = [rows.whole(graph) for rows in (x, y)]
        nonfinite = graph.task("count-nonfinite", count_nonfinite, *values)
        result = graph.task("hsic-result", pack, _from_all_rows(graph, values, deal, models, plan), nonfinite)
    return graph.compute(result, progress=plan.options.progress, small=plan.work < INLINE_WORK)


def _from_all_rows(graph: Graph, values: list[TaskRef], deal: Deal, models: Any, plan: KernelPlan) -> TaskRef:
    if plan.method == "nystrom":
        return graph.task("hsic-statistics", _few_features, models, *values, plan)
    sides = [
        graph.task("place-rows", _side, space, rows, deal, plan.shifts)
        for space, rows in zip(models, values, strict=True)
    ]
    return _by_diagonals(graph, sides, plan) if plan.shifts else _by_strips(graph, sides, plan)


def _by_diagonals(graph: Graph, sides: list[TaskRef], plan: KernelPlan) -> TaskRef:
    (n,) = plan.rows
    height = max(FEWEST_BAND_DIAGONALS, min(MOST_BAND_DIAGONALS, BAND_CELLS // n))
    bands = [slice(band.start + 1, band.stop + 1) for band in spans(n // 2, height)]
    groups = spans(len(bands), math.ceil(len(bands) / MOST_BAND_TASKS))
    sums = [graph.task("hsic-diagonals", _band_sums, *sides, bands[group]) for group in groups]
    shifts = draw_shifts(plan.options.seed, n, plan.options.permutations)
    return graph.task("hsic-statistics", hsic.shifted_statistics, graph.total("hsic-sum", sums), shifts)


def _by_strips(graph: Graph, sides: list[TaskRef], plan: KernelPlan) -> TaskRef:
    (n,) = plan.rows
    # An even number of strips shares well between threads, and no strip is the whole matrix.
    height = math.ceil(n / (2 * math.ceil(n * n / STRIP_CELLS / 2)))
    slices = []
    for part in spans(plan.options.permutations + 1, PERMUTATIONS_PER_SLICE):
        orders = graph.task("draw-permutations", draw_orders, plan.options.seed, n, part)
        sums = [
            graph.task("hsic-strips", hsic.exact_sums, *sides, strip, height, orders)
            for strip in spans(n, height)
        ]
        slices.append(graph.total("hsic-sum", sums))
    return graph.task("hsic-statistics", hsic.exact_statistics, n, *slices)


def _nystrom(
    graph: Graph, x: NumericInput, y: NumericInput, deal: Deal, projections: Projections, plan: KernelPlan
) -> TaskRef:
    """A cycle's pairs come from all over the table: in a sorted one, neighbours share their dependence."""
    cycle = nystrom.cycle_length(deal.rows, plan.options.permutations)
    step = cycle * max(1, stream_rows(sum(plan.widths)) // cycle)
    if plan.cells <= HELD_CELLS or max(len(x.partitions), len(y.partitions)) <= 1:
        values = [rows.whole(graph) for rows in (x, y)]
        sums = [
            graph.task("hsic-features", _held_sums, projections, *values, deal, slots, cycle)
            for slots in spans(deal.rows, step)
        ]
    else:
        from dc_dask.kernel_tests.graphs.shuffle import shuffle_pairs

        shares = shuffle_pairs(x, y, deal, cycle, math.ceil(deal.rows / step))
        sums = [
            graph.task(
                "hsic-features", _shuffled_sums, projections, graph.partition(shares, index), x.width, cycle
            )
            for index in range(len(shares))
        ]
    return graph.task("hsic-statistics", _finish_nystrom, graph.total("hsic-sum", sums), plan, cycle)


def _side(space: Space, rows: Matrix, deal: Deal, wrapped: bool) -> hsic.Side:
    return hsic.Side.of(space.place(rows[deal.positions(0, deal.rows)]), wrapped=wrapped)


def _band_sums(x: hsic.Side, y: hsic.Side, bands: list[slice]) -> Any:
    return functools.reduce(add, (hsic.band_sums(x, y, band) for band in bands))


def _few_features(projections: Projections, x: Matrix, y: Matrix, plan: KernelPlan) -> Statistics:
    return nystrom.small_hsic_statistics(projections, x, y, plan.options.permutations, plan.options.seed)


def _held_sums(
    projections: Projections, x: Matrix, y: Matrix, deal: Deal, slots: slice, cycle: int
) -> tuple[nystrom.PairSums, int]:
    positions = deal.positions(slots.start, slots.stop)
    # `take` is the quicker, but would first copy the whole of an array that is not laid out by rows.
    x, y = (side.take(positions, axis=0) if side.flags.c_contiguous else side[positions] for side in (x, y))
    return nystrom.pair_sums(projections, x, y, cycle), count_nonfinite(x, y)


def _shuffled_sums(
    projections: Projections, share: Any, x_width: int, cycle: int
) -> tuple[nystrom.PairSums, int]:
    from dc_dask.kernel_tests.graphs.shuffle import unpack_pairs

    x, y = unpack_pairs(share, x_width)
    return nystrom.pair_sums(projections, x, y, cycle), count_nonfinite(x, y)


def _finish_nystrom(
    total: tuple[nystrom.PairSums, int], plan: KernelPlan, cycle: int
) -> tuple[Statistics, int]:
    sums, nonfinite = total
    (pairs,), options = plan.rows, plan.options
    return nystrom.hsic_statistics(sums, pairs, cycle, options.permutations, options.seed), nonfinite
