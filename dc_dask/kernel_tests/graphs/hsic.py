"""The graphs that compute HSIC's statistics."""

import functools
import math
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dc_dask.execution.graph import Graph, add, pack
from dc_dask.kernel_tests.arithmetic import hsic, nystrom
from dc_dask.kernel_tests.arithmetic.kernels import Space, spans
from dc_dask.kernel_tests.arithmetic.permutations import (
    PERMUTATIONS_PER_SLICE,
    Deal,
    draw_orders,
    draw_shifts,
)
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.kernel_tests.graphs.fitting import Audit, OrderChangedError, audit_rows, fit_models
from dc_dask.kernel_tests.graphs.plan import INLINE_WORK, STRIP_CELLS, WIDE_COLUMNS, Plan
from dc_dask.kernel_tests.graphs.rows import Matrix, Rows

BAND_DIAGONALS = 256
BAND_CELLS = 2**23
MOST_BAND_TASKS = 1024

RANK = 64
WIDE_RANK = 128
SPECTRUM_CELLS = 2**23
STREAM_ROWS = 2**17
STREAM_CELLS = 2**22
# Partitioned input with more cells than this is shuffled through disk, not held whole by each worker.
HELD_CELLS = 2**23

Projections = tuple[nystrom.Projection, nystrom.Projection]


def compute_hsic(x: Rows, y: Rows, plan: Plan, progress: bool) -> tuple[Statistics, int]:
    """The statistics, and how many pairs were not finite."""
    deal = Deal.draw(len(x), plan.aside[0], plan.seed)
    rank = _rank(plan) if plan.method == "nystrom" else None
    fits = fit_models([[(x, deal)], [(y, deal)]], plan.kernels, plan.bandwidths, rank, progress)
    graph, models = Graph(), (fits[0].model, fits[1].model)
    if plan.method == "nystrom" and plan.shifts:
        result = _nystrom(graph, x, y, deal, models, plan)
    else:
        values = [rows.read(graph, slice(0, len(rows))) for rows in (x, y)]
        audit = graph.task("audit-rows", audit_rows, deal.positions(-deal.aside, 0), *values)
        result = graph.task("hsic-result", pack, _from_all_rows(graph, values, deal, models, plan), audit)
    statistics, (nonfinite, seen) = graph.compute(result, progress=progress, small=plan.work < INLINE_WORK)
    if deal.aside and seen != fits[0].checksum + fits[1].checksum:
        raise OrderChangedError
    return statistics, nonfinite


def _rank(plan: Plan) -> int:
    """Features for each side. Every shift has its own matrix of products, and all must fit in memory."""
    cycle = nystrom.cycle_length(plan.tested[0], plan.permutations)
    return min(WIDE_RANK if max(plan.widths) > WIDE_COLUMNS else RANK, math.isqrt(SPECTRUM_CELLS // cycle))


def _from_all_rows(graph: Graph, values: list[TaskRef], deal: Deal, models: Any, plan: Plan) -> TaskRef:
    n = deal.tested
    if plan.method == "nystrom":
        return graph.task("hsic-statistics", _few_features, models, *values, deal, plan)
    sides = [
        graph.task("place-rows", _side, space, rows, deal, plan.shifts)
        for space, rows in zip(models, values, strict=True)
    ]
    if plan.shifts:
        diagonals = n // 2
        height = max(32, min(BAND_DIAGONALS, BAND_CELLS // n))
        bands = [slice(band.start + 1, band.stop + 1) for band in spans(diagonals, height)]
        groups = spans(len(bands), math.ceil(len(bands) / MOST_BAND_TASKS))
        sums = [graph.task("hsic-diagonals", _band_sums, *sides, bands[group]) for group in groups]
        shifts = draw_shifts(plan.seed, n, plan.permutations)
        return graph.task("hsic-statistics", hsic.shifted_statistics, graph.total("hsic-sum", sums), shifts)
    # An even number of strips shares well between threads, and no strip is the whole matrix.
    height = math.ceil(n / (2 * math.ceil(n * n / STRIP_CELLS / 2)))
    slices = []
    for part in spans(plan.permutations + 1, PERMUTATIONS_PER_SLICE):
        orders = graph.task("draw-permutations", draw_orders, plan.seed, n, part)
        sums = [
            graph.task("hsic-strips", hsic.exact_sums, *sides, strip, height, orders)
            for strip in spans(n, height)
        ]
        slices.append(graph.total("hsic-sum", sums))
    return graph.task("hsic-statistics", hsic.exact_statistics, n, *slices)


def _nystrom(graph: Graph, x: Rows, y: Rows, deal: Deal, projections: Projections, plan: Plan) -> TaskRef:
    """A cycle's pairs come from all over the table: in a sorted one, neighbours share their dependence."""
    cycle = nystrom.cycle_length(deal.tested, plan.permutations)
    step = cycle * max(1, min(STREAM_ROWS, STREAM_CELLS // sum(plan.widths)) // cycle)
    if plan.cells <= HELD_CELLS or max(len(x.partitions), len(y.partitions)) <= 1:
        values = [rows.read(graph, slice(0, len(rows))) for rows in (x, y)]
        sums = [
            graph.task("hsic-features", _held_sums, projections, *values, deal, slots, cycle)
            for slots in spans(deal.tested, step)
        ]
    else:
        from dc_dask.kernel_tests.graphs.shuffle import shuffle_pairs

        shares = shuffle_pairs(x, y, deal, cycle, math.ceil(deal.tested / step))
        sums = [
            graph.task(
                "hsic-features", _shuffled_sums, projections, graph.partition(shares, index), x.width, cycle
            )
            for index in range(len(shares))
        ]
    return graph.task("hsic-statistics", _finish_nystrom, graph.total("hsic-sum", sums), plan, cycle)


def _side(space: Space, rows: Matrix, deal: Deal, wrapped: bool) -> hsic.Side:
    return hsic.Side.of(space.place(rows[deal.positions(0, deal.tested)]), wrapped=wrapped)


def _band_sums(x: hsic.Side, y: hsic.Side, bands: list[slice]) -> Any:
    return functools.reduce(add, (hsic.band_sums(x, y, band) for band in bands))


def _few_features(projections: Projections, x: Matrix, y: Matrix, deal: Deal, plan: Plan) -> Statistics:
    tested = deal.positions(0, deal.tested)
    return nystrom.small_hsic_statistics(projections, x[tested], y[tested], plan.permutations, plan.seed)


def _held_sums(
    projections: Projections, x: Matrix, y: Matrix, deal: Deal, slots: slice, cycle: int
) -> tuple[nystrom.PairSums, Audit]:
    aside = deal.aside if slots.start == 0 else 0
    positions = deal.positions(slots.start - aside, slots.stop)
    # `take` is the quicker, but would first copy the whole of an array that is not laid out by rows.
    x, y = (side.take(positions, axis=0) if side.flags.c_contiguous else side[positions] for side in (x, y))
    return _pair_sums(projections, x, y, aside, cycle)


def _shuffled_sums(
    projections: Projections, share: Any, x_width: int, cycle: int
) -> tuple[nystrom.PairSums, Audit]:
    from dc_dask.kernel_tests.graphs.shuffle import unpack_pairs

    return _pair_sums(projections, *unpack_pairs(share, x_width), cycle)


def _pair_sums(
    projections: Projections, x: Matrix, y: Matrix, aside: int, cycle: int
) -> tuple[nystrom.PairSums, Audit]:
    """The pairs are in the order of their slots, so the first `aside` are not tested."""
    return nystrom.pair_sums(projections, x[aside:], y[aside:], cycle), audit_rows(np.arange(aside), x, y)


def _finish_nystrom(
    total: tuple[nystrom.PairSums, Audit], plan: Plan, cycle: int
) -> tuple[Statistics, Audit]:
    sums, audit = total
    return nystrom.hsic_statistics(sums, plan.tested[0], cycle, plan.permutations, plan.seed), audit
