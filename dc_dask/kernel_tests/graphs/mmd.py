"""The graphs that compute MMD's statistics."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from dask.task_spec import TaskRef

from dc_dask.execution.graph import Graph, add
from dc_dask.kernel_tests.arithmetic import mmd, nystrom
from dc_dask.kernel_tests.arithmetic.bins import Bins
from dc_dask.kernel_tests.arithmetic.kernels import TILE, Floats, Indices, Points, Space, spans
from dc_dask.kernel_tests.arithmetic.permutations import PERMUTATIONS_PER_SLICE, Deal
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.kernel_tests.graphs.fitting import Audit, OrderChangedError, audit_rows, fit_models
from dc_dask.kernel_tests.graphs.plan import INLINE_WORK, MOST_LANDMARKS, Plan
from dc_dask.kernel_tests.graphs.rows import Matrix, Rows, checksum

FEWEST_BLOCKS = 6
MOST_BLOCKS = 128
SMALLEST_BLOCK = 2 * TILE
TASK_WORK = 2e10
STREAM_ROWS = 2**17
STREAM_CELLS = 2**23

Samples = list[tuple[Rows, Deal]]


def compute_mmd(x: Rows, y: Rows, plan: Plan, progress: bool) -> tuple[Statistics, int]:
    """The statistics, and how many rows were not finite."""
    samples = [
        (rows, Deal.draw(len(rows), plan.aside[index], plan.seed, index)) for index, rows in enumerate((x, y))
    ]
    rank = MOST_LANDMARKS if plan.method == "nystrom" else None
    (fit,) = fit_models([samples], plan.kernels, plan.bandwidths, rank, progress)
    graph = Graph()
    # The model rides in each task. As a task of its own it would queue behind the reads, which then pile up.
    builders: dict[str, Callable[..., TaskRef]] = {"exact": _exact, "grouped": _grouped, "nystrom": _nystrom}
    result = builders[plan.method](graph, samples, fit.model, plan)
    statistics, (nonfinite, seen) = graph.compute(result, progress=progress, small=plan.work < INLINE_WORK)
    if any(plan.aside) and seen != fit.checksum:
        raise OrderChangedError
    return statistics, nonfinite


def _block_rows(plan: Plan) -> int:
    """Enough blocks to keep the workers busy and tasks short, but never so many that the graph is large."""
    rows = sum(plan.rows)
    work = plan.pair_work + (min(plan.permutations, PERMUTATIONS_PER_SLICE) if plan.method == "exact" else 0)
    wanted = min(rows / FEWEST_BLOCKS, math.sqrt(TASK_WORK / work))
    return TILE * math.ceil(max(wanted, rows / MOST_BLOCKS, SMALLEST_BLOCK) / TILE)


def _exact(graph: Graph, samples: Samples, space: Space, plan: Plan) -> TaskRef:
    blocks, lengths, owners, audits = [], [], [], []
    for sample, (rows, deal) in enumerate(samples):
        aside = deal.positions(-deal.aside, 0)
        for stretch in spans(len(rows), _block_rows(plan)):
            tested = np.ones(stretch.stop - stretch.start, bool)
            tested[aside[(aside >= stretch.start) & (aside < stretch.stop)] - stretch.start] = False
            values = rows.read(graph, stretch)
            audits.append(graph.task("audit-rows", audit_rows, np.flatnonzero(~tested), values))
            if tested.any():
                blocks.append(graph.task("place-rows", _place, space, values, np.flatnonzero(tested)))
                lengths.append(int(tested.sum()))
                owners.append(sample)
    m, n = plan.tested
    slices = []
    for labels in mmd.plan_labels(lengths, (m, n), plan.permutations, plan.seed):
        tiles = [
            graph.task(
                "mmd-tiles", _exact_sums, blocks[i], blocks[j], (labels[i], labels[j]), owners[i] + owners[j]
            )
            for i, j in itertools.combinations_with_replacement(range(len(blocks)), 2)
        ]
        slices.append(graph.total("mmd-sum", tiles))
    return graph.task("mmd-statistics", _finish_exact, (m, n), graph.total("audit-sum", audits), *slices)


def _grouped(graph: Graph, samples: Samples, space: Space, plan: Plan) -> TaskRef:
    bins, blocks, block_bins, audits = plan.bins, [], [], []
    for sample, (rows, deal) in enumerate(samples):
        values = rows.read(graph, slice(0, len(rows)))
        order = deal.positions(-deal.aside, deal.tested)
        audits.append(graph.task("audit-rows", audit_rows, order[: deal.aside], values))
        numbers = bins.of(np.arange(deal.tested), sample) + sample * (bins.counts[0] + 1)
        for slots in spans(deal.tested, _block_rows(plan)):
            blocks.append(graph.task("place-rows", _place, space, values, order[deal.aside :][slots]))
            block_bins.append(numbers[slots].astype(np.int16))
    tiles = [
        graph.task("mmd-tiles", _binned_sums, blocks[i], blocks[j], block_bins[i], block_bins[j], i == j)
        for i, j in itertools.combinations_with_replacement(range(len(blocks)), 2)
    ]
    return graph.task("mmd-statistics", _finish_grouped, plan, bins, graph.total("mmd-sum", tiles), *audits)


def _nystrom(graph: Graph, samples: Samples, projection: nystrom.Projection, plan: Plan) -> TaskRef:
    bins, totals = plan.bins, []
    for sample, (rows, deal) in enumerate(samples):
        aside, sums = np.sort(deal.positions(-deal.aside, 0)), []
        for piece in rows.pieces(min(STREAM_ROWS, STREAM_CELLS // rows.width)):
            here = aside[slice(*np.searchsorted(aside, [piece.start, piece.stop]))] - piece.start
            arguments = (projection, rows.read(graph, piece), piece.start, deal, bins, sample)
            sums.append(graph.task("mmd-features", _feature_sums, here, *arguments))
        totals.append(graph.total("mmd-sum", sums))
    return graph.task("mmd-statistics", _finish_nystrom, plan, bins, projection, *totals)


def _place(space: Space, rows: Matrix, positions: Indices) -> Points:
    return space.place(rows[positions])


def _exact_sums(
    left: Points, right: Points, labels: tuple[mmd.BlockLabels, mmd.BlockLabels], y_blocks: int
) -> tuple[Floats, Floats]:
    permuted, total = mmd.exact_sums(left, right, labels)
    return permuted, total * (np.arange(3) == y_blocks)


def _finish_exact(
    sizes: tuple[int, int], audit: Audit, *slices: tuple[Floats, Floats]
) -> tuple[Statistics, Audit]:
    return mmd.exact_statistics(sizes, slices[0][1], *(permuted for permuted, _ in slices)), audit


def _binned_sums(
    left: Points, right: Points, row_bins: Indices, column_bins: Indices, diagonal: bool
) -> list[tuple[int, int, Floats]]:
    return [mmd.binned_sums(left, right, row_bins.astype(np.int64), column_bins.astype(np.int64), diagonal)]


def _finish_grouped(
    plan: Plan, bins: Bins, pieces: list[tuple[int, int, Floats]], *audits: Audit
) -> tuple[Statistics, Audit]:
    return mmd.grouped_statistics(pieces, bins, plan.permutations, plan.seed), add(*audits)


def _feature_sums(
    aside: Indices,
    projection: nystrom.Projection,
    rows: Matrix,
    start: int,
    deal: Deal,
    bins: Bins,
    sample: int,
) -> tuple[Floats, Audit]:
    sums, nonfinite = nystrom.bin_sums(projection, rows, start, deal, bins, sample)
    return sums, (nonfinite, checksum(rows[aside]))


def _finish_nystrom(
    plan: Plan, bins: Bins, projection: nystrom.Projection, x: tuple[Floats, Audit], y: tuple[Floats, Audit]
) -> tuple[Statistics, Audit]:
    sums = np.concatenate([x[0], y[0]])
    return nystrom.mmd_statistics(projection, sums, bins, plan.permutations, plan.seed), add(x[1], y[1])
