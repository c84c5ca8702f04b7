"""The graphs that compute MMD's statistics."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dc_dask.execution.graph import Graph, pack
from dc_dask.kernel_tests.arithmetic import mmd, nystrom
from dc_dask.kernel_tests.arithmetic.arrays import Indices, Matrix, count_nonfinite, spans
from dc_dask.kernel_tests.arithmetic.bins import Bins
from dc_dask.kernel_tests.arithmetic.kernels import TILE, Points, Space
from dc_dask.kernel_tests.arithmetic.permutations import PERMUTATIONS_PER_SLICE, Deal
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.kernel_tests.graphs.inputs import NumericInput, stream_rows
from dc_dask.kernel_tests.graphs.plan import INLINE_WORK, KernelPlan
from dc_dask.stats.arrays import Floats

FEWEST_BLOCKS = 6
MOST_BLOCKS = 128
SMALLEST_BLOCK = 2 * TILE
TASK_WORK = 2e10  # long enough to pay for a task on a cluster, and short enough to interrupt
PIECE_CELLS = 2**23

Samples = tuple[NumericInput, NumericInput]


def compute_mmd(x: NumericInput, y: NumericInput, models: Any, plan: KernelPlan) -> tuple[Statistics, int]:
    """The statistics, and how many rows were not finite. `models` has the one fitted to both samples."""
    graph = Graph()
    # The model rides in each task. As a task of its own it would queue behind the reads, which then pile up.
    builders: dict[str, Callable[..., TaskRef]] = {"exact": _exact, "grouped": _grouped, "nystrom": _nystrom}
    result = builders[plan.method](graph, (x, y), *models, plan)
    return graph.compute(result, progress=plan.options.progress, small=plan.work < INLINE_WORK)


def _block_rows(plan: KernelPlan) -> int:
    """Enough blocks to keep the workers busy and tasks short, but never so many that the graph is large."""
    rows, work = sum(plan.rows), plan.pair_work
    if plan.method == "exact":
        work += min(plan.options.permutations, PERMUTATIONS_PER_SLICE)
    wanted = min(rows / FEWEST_BLOCKS, math.sqrt(TASK_WORK / work))
    return TILE * math.ceil(max(wanted, rows / MOST_BLOCKS, SMALLEST_BLOCK) / TILE)


def _exact(graph: Graph, samples: Samples, space: Space, plan: KernelPlan) -> TaskRef:
    blocks, lengths, owners, nonfinite = [], [], [], []
    for sample, rows in enumerate(samples):
        for stretch in spans(len(rows), _block_rows(plan)):
            values = rows.read(graph, stretch)
            nonfinite.append(graph.task("count-nonfinite", count_nonfinite, values))
            blocks.append(graph.task("place-rows", _place, space, values, slice(None)))
            lengths.append(stretch.stop - stretch.start)
            owners.append(sample)
    m, n = plan.rows
    slices = []
    for labels in mmd.plan_labels(lengths, (m, n), plan.options.permutations, plan.options.seed):
        tiles = [
            graph.task(
                "mmd-tiles", _exact_sums, blocks[i], blocks[j], (labels[i], labels[j]), owners[i] + owners[j]
            )
            for i, j in itertools.combinations_with_replacement(range(len(blocks)), 2)
        ]
        slices.append(graph.total("mmd-sum", tiles))
    statistics = graph.task("mmd-statistics", _finish_exact, (m, n), *slices)
    return graph.task("mmd-result", pack, statistics, graph.total("sum-nonfinite", nonfinite))


def _grouped(graph: Graph, samples: Samples, space: Space, plan: KernelPlan) -> TaskRef:
    bins, blocks, block_bins, nonfinite = plan.bins, [], [], []
    for sample, rows in enumerate(samples):
        values = rows.whole(graph)
        order = Deal.draw(len(rows), plan.options.seed, sample).positions(0, len(rows))
        nonfinite.append(graph.task("count-nonfinite", count_nonfinite, values))
        numbers = bins.of(np.arange(len(rows)), sample) + sample * (bins.counts[0] + 1)
        for slots in spans(len(rows), _block_rows(plan)):
            blocks.append(graph.task("place-rows", _place, space, values, order[slots]))
            block_bins.append(numbers[slots].astype(np.int16))
    tiles = [
        graph.task("mmd-tiles", _binned_sums, blocks[i], blocks[j], block_bins[i], block_bins[j], i == j)
        for i, j in itertools.combinations_with_replacement(range(len(blocks)), 2)
    ]
    return graph.task(
        "mmd-statistics", _finish_grouped, plan, bins, graph.total("mmd-sum", tiles), *nonfinite
    )


def _nystrom(graph: Graph, samples: Samples, projection: nystrom.Projection, plan: KernelPlan) -> TaskRef:
    bins, totals = plan.bins, []
    for sample, rows in enumerate(samples):
        deal, sums = Deal.draw(len(rows), plan.options.seed, sample), []
        for piece in rows.pieces(stream_rows(rows.width, PIECE_CELLS)):
            arguments = (projection, rows.read(graph, piece), piece.start, deal, bins, sample)
            sums.append(graph.task("mmd-features", nystrom.bin_sums, *arguments))
        totals.append(graph.total("mmd-sum", sums))
    return graph.task("mmd-statistics", _finish_nystrom, plan, bins, projection, *totals)


def _place(space: Space, rows: Matrix, positions: Indices | slice) -> Points:
    return space.place(rows[positions])


def _exact_sums(
    left: Points, right: Points, labels: tuple[mmd.BlockLabels, mmd.BlockLabels], y_blocks: int
) -> tuple[Floats, Floats]:
    """The totals are those within x, between the samples, and within y: a place for each `y_blocks`."""
    totals = np.zeros(3)
    permuted, totals[y_blocks] = mmd.exact_sums(left, right, labels)
    return permuted, totals


def _finish_exact(sizes: tuple[int, int], *slices: tuple[Floats, Floats]) -> Statistics:
    return mmd.exact_statistics(sizes, slices[0][1], *(permuted for permuted, _ in slices))


def _binned_sums(
    left: Points, right: Points, row_bins: Indices, column_bins: Indices, diagonal: bool
) -> list[mmd.BinnedSums]:
    return [mmd.binned_sums(left, right, row_bins.astype(np.int64), column_bins.astype(np.int64), diagonal)]


def _finish_grouped(
    plan: KernelPlan, bins: Bins, pieces: list[mmd.BinnedSums], *nonfinite: int
) -> tuple[Statistics, int]:
    return mmd.grouped_statistics(pieces, bins, plan.options.permutations, plan.options.seed), sum(nonfinite)


def _finish_nystrom(
    plan: KernelPlan, bins: Bins, projection: nystrom.Projection, x: tuple[Floats, int], y: tuple[Floats, int]
) -> tuple[Statistics, int]:
    (x_sums, x_nonfinite), (y_sums, y_nonfinite), options = x, y, plan.options
    sums = np.concatenate([x_sums, y_sums])
    statistics = nystrom.mmd_statistics(projection, sums, bins, options.permutations, options.seed)
    return statistics, x_nonfinite + y_nonfinite
