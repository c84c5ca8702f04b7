"""The two reads of a learned test: some random rows, and then counts over all of them."""

from collections.abc import Callable, Sequence

import numpy as np

from dc_dask.execution.graph import Graph, add, pack
from dc_dask.kernel_tests.arithmetic.arrays import Indices, Matrix, count_nonfinite, spans
from dc_dask.kernel_tests.arithmetic.permutations import Deal, Purpose
from dc_dask.kernel_tests.graphs.inputs import NumericInput, stream_rows
from dc_dask.kernel_tests.options import Options

Samples = Sequence[tuple[NumericInput, ...]]
"""Two samples of one side each, or one sample of pairs with two sides."""

FEWEST_DRAWN, MOST_DRAWN = 128, 2**13
DRAWN_CELLS = 2**23
# Rounding may put this share of the rows set aside on the other side of a cut in the second read.
MOST_MOVED_BY_ROUNDING = 0.01


def rows_drawn(rows: int, width: int) -> int:
    return min(rows, MOST_DRAWN, max(FEWEST_DRAWN, DRAWN_CELLS // width))


def drawn_positions(rows: int, width: int, seed: int, sample: int) -> Indices:
    """In random order. The first are set aside."""
    return Deal.draw(rows, seed, sample, Purpose.FIT_SAMPLE).positions(0, rows_drawn(rows, width))


def draw_rows(samples: Samples, options: Options) -> list[list[Matrix]]:
    width = max(side.width for sample in samples for side in sample)
    positions = [
        drawn_positions(len(sample[0]), width, options.seed, index) for index, sample in enumerate(samples)
    ]
    return rows_at(samples, positions, options.progress)


def rows_at(samples: Samples, positions: Sequence[Indices], progress: bool) -> list[list[Matrix]]:
    """For each sample and side, the rows at that sample's positions, in their order."""
    if all(side.array is not None for sample in samples for side in sample):
        return [
            [side.array[own] for side in sample if side.array is not None]
            for sample, own in zip(samples, positions, strict=True)
        ]
    graph, gathered = Graph(), []
    for sample, own in zip(samples, positions, strict=True):
        ascending, places = np.unique(own, return_inverse=True)
        sides = [
            graph.task("gather-rows", _in_order, places, *side.pick(graph, ascending)) for side in sample
        ]
        gathered.append(graph.task("gather-sides", pack, *sides))
    return list(map(list, graph.compute(graph.task("gather-samples", pack, *gathered), progress=progress)))


def count_rows(
    count: Callable[..., Indices],
    samples: Samples,
    drawn: list[list[Matrix]],
    aside: list[list[Matrix]],
    options: Options,
) -> tuple[list[Indices], int]:
    """For each sample, the counts of the rows that are not set aside; and how many rows are not finite.

    The rows set aside are subtracted, not skipped: after a shuffle, a second read has another order.
    """
    if all(len(own[0]) == len(sample[0]) for own, sample in zip(drawn, samples, strict=True)):
        totals = [_count(count, *own) for own in drawn]
    else:
        graph, sums = Graph(), []
        counter = graph.data("events", count)  # it may hold a megabyte, so it travels once for each worker
        for sample in samples:
            leader = max(sample, key=lambda side: len(side.partitions))
            pieces = leader.pieces(stream_rows(sum(side.width for side in sample)))
            parts = [
                graph.task("count-events", _count, counter, *(side.read(graph, piece) for side in sample))
                for piece in pieces
            ]
            sums.append(graph.total("sum-events", parts))
        totals = graph.compute(graph.task("collect-events", pack, *sums), progress=options.progress)
    tested = []
    for (whole, _), own in zip(totals, aside, strict=True):
        left = whole - _count(count, *own)[0]
        if left.min() < -MOST_MOVED_BY_ROUNDING * len(own[0]) - 1:
            raise ValueError("The rows changed between two reads of them. Persist x and y first.")
        tested.append(np.maximum(left, 0))
    return tested, sum(nonfinite for _, nonfinite in totals)


def _in_order(places: Indices, *parts: Matrix) -> Matrix:
    return np.concatenate(parts)[places]


def _count(count: Callable[..., Indices], *sides: Matrix) -> tuple[Indices, int]:
    stretches = spans(len(sides[0]), stream_rows(sum(side.shape[1] for side in sides)))
    return add(*(count(*(side[rows] for side in sides)) for rows in stretches)), count_nonfinite(*sides)
