"""MMD from tiles: sums between two blocks of rows, and the statistics that those sums give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dc_dask.kernel_tests.arithmetic.arrays import Indices, spans
from dc_dask.kernel_tests.arithmetic.bins import Bins
from dc_dask.kernel_tests.arithmetic.devices import Device
from dc_dask.kernel_tests.arithmetic.kernels import REORDER, Points, Tile, gaps
from dc_dask.kernel_tests.arithmetic.loops import across, add_at, add_total, down, loop
from dc_dask.kernel_tests.arithmetic.permutations import (
    PERMUTATIONS_PER_SLICE,
    Purpose,
    draw_labels,
    generator,
)
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.stats.arrays import Floats

# Float32 error of a squared statistic, as a share of its mean under the null plus its own size.
RELATIVE_ERROR = 1e-5
FLOAT32_ROUNDING = 2.0**-24

# One thread of a GPU adds up a run, so a long bin is cut into many.
LONGEST_RUN = 64


@dataclass(frozen=True)
class BlockLabels:
    """How to rebuild one block's weights for one slice of the uniform permutations, if not `kept`."""

    seed: int
    block: int
    part: slice
    in_x: Indices
    sizes: tuple[int, int]
    kept: Tile | None = None

    def __sizeof__(self) -> int:
        return (self.in_x if self.kept is None else self.kept).nbytes

    def keep(self, rows: int) -> BlockLabels:
        return replace(self, kept=self.weights(rows))

    def weights(self, rows: int) -> Tile:
        if self.kept is not None:
            return self.kept
        rng = generator(self.seed, Purpose.LABELS, self.block, self.part.start)
        return draw_labels(rng, rows, self.in_x, 1 / self.sizes[0], -1 / self.sizes[1])


@dataclass(frozen=True)
class BinnedSums:
    """Two blocks' gaps summed by bin. `rows` and `columns` are the bins that the blocks span."""

    rows: slice
    columns: slice
    sums: Floats

    def __sizeof__(self) -> int:
        return self.sums.nbytes


@dataclass(frozen=True)
class _Runs:
    """Short stretches of rows, each within one bin. Run r is from `edges[r]` to `edges[r + 1]`."""

    edges: Indices
    bins: Indices

    @classmethod
    def of(cls, bins: Indices) -> _Runs:
        is_edge = np.ones(len(bins) + 1, bool)
        is_edge[1:-1] = bins[1:] != bins[:-1]
        is_edge[::LONGEST_RUN] = True
        edges = is_edge.nonzero()[0]
        return cls(edges, bins[edges[:-1]])


def plan_labels(
    blocks: Sequence[int], sizes: tuple[int, int], permutations: int, seed: int
) -> list[list[BlockLabels]]:
    """For each slice and block. Drawing how many x rows each block gets makes the blocks independent."""
    in_x = generator(seed, Purpose.LABEL_COUNTS).multivariate_hypergeometric(blocks, sizes[0], permutations)
    return [
        [BlockLabels(seed, block, part, in_x[part, block].copy(), sizes) for block in range(len(blocks))]
        for part in spans(permutations, PERMUTATIONS_PER_SLICE)
    ]


def exact_sums(left: Points, right: Points, labels: tuple[BlockLabels, BlockLabels]) -> tuple[Floats, float]:
    """Two blocks' share of wᵀGw for each permutation in a slice, and the plain sum of their gaps G."""
    diagonal = labels[0].block == labels[1].block
    row_weights = labels[0].weights(len(left))
    column_weights = row_weights if diagonal else labels[1].weights(len(right))
    device, xp = left.device, left.device.arrays
    permuted, total = xp.zeros(row_weights.shape[1]), xp.zeros(1)
    product = xp.empty((min(device.tile_rows, len(left)), len(permuted)), np.float32)
    for rows, columns, tile, copies in _tiles(left, right, diagonal):
        weighted = xp.matmul(tile, column_weights[columns], out=product[: len(tile)])
        _add_column_dots(weighted, row_weights[rows], copies, permuted)
        _add_cells(tile, copies, total)
    return device.fetch(permuted), total.item()


def exact_statistics(sizes: tuple[int, int], totals: Floats, *permuted: Floats) -> Statistics:
    """`totals` are the sums of gaps within x, between the samples (both ways), and within y."""
    m, n = sizes
    observed = totals @ [1 / m**2, -1 / (m * n), 1 / n**2]
    squares = -np.concatenate([[observed], *permuted])
    # Float32 weights don't quite sum to zero, which shows when only a few rows differ from the rest.
    return statistics(
        squares, sizes, totals.sum() / (m + n) ** 2, RELATIVE_ERROR + (m + n) * FLOAT32_ROUNDING
    )


def binned_sums(
    left: Points, right: Points, row_bins: Indices, column_bins: Indices, diagonal: bool
) -> BinnedSums:
    """Bins must ascend within a block."""
    device, xp = left.device, left.device.arrays
    heights, widths = (_runs_by_tile(bins - bins[0], device) for bins in (row_bins, column_bins))
    row_span, column_span = (slice(int(bins[0]), int(bins[-1]) + 1) for bins in (row_bins, column_bins))
    sums = xp.zeros((row_span.stop - row_span.start, column_span.stop - column_span.start))
    for rows, columns, tile, copies in _tiles(left, right, diagonal):
        row_runs, column_runs = heights[rows.start], widths[columns.start]
        lines = xp.empty((len(row_runs.bins), tile.shape[1]))
        _sum_runs_of_rows(lines, tile, row_runs.edges)
        _add_by_bins(lines, row_runs.bins, column_runs.edges, column_runs.bins, copies, sums)
    return BinnedSums(row_span, column_span, device.fetch(sums))


def grouped_statistics(
    pieces: Sequence[BinnedSums], bins: Bins, permutations: int, seed: int, device: Device
) -> Statistics:
    sums = np.zeros((sum(bins.counts) + 2,) * 2)
    for piece in pieces:
        sums[piece.rows, piece.columns] += piece.sums
    matrix = device.put(sums)
    squares = [
        -device.fetch(((matrix @ weights) * weights).sum(axis=0))
        for weights in map(device.put, bins.weights(permutations, seed))
    ]
    return statistics(np.concatenate(squares), bins.rows, sums.sum() / sum(bins.rows) ** 2)


def statistics(
    squares: Floats, sizes: tuple[int, int], mean_gap: float, error: float = RELATIVE_ERROR
) -> Statistics:
    null_mean = mean_gap * (1 / sizes[0] + 1 / sizes[1])
    return Statistics.from_squares(squares, error * null_mean + RELATIVE_ERROR * abs(squares[0]))


def _tiles(left: Points, right: Points, diagonal: bool) -> Iterator[tuple[slice, slice, Tile, float]]:
    """Tiles of the upper triangle, each with the number of times that it occurs in the whole matrix."""
    side = left.device.tile_rows
    buffer = left.device.arrays.empty(min(side, len(left)) * min(side, len(right)), np.float32)
    strips = [(rows, left[rows]) for rows in spans(len(left), side)]
    for index, columns in enumerate(spans(len(right), side)):
        mirrored = right[columns].as_columns()
        for rows, points in strips[: index + 1] if diagonal else strips:
            yield rows, columns, gaps(points, mirrored, buffer), 1.0 if diagonal and rows == columns else 2.0


def _runs_by_tile(bins: Indices, device: Device) -> dict[int, _Runs]:
    """By each tile's first row."""
    return {rows.start: device.put(_Runs.of(bins[rows])) for rows in spans(len(bins), device.tile_rows)}


@loop()
def _sum_runs_of_rows(lines: Floats, tile: Tile, edges: Indices) -> None:
    for run in down(len(lines)):
        line, first = lines[run], tile[edges[run]]
        for j in across(len(line)):
            line[j] = first[j]
        for i in range(edges[run] + 1, edges[run + 1]):
            row = tile[i]
            for j in across(len(line)):
                line[j] += row[j]


@loop()
def _add_by_bins(
    lines: Floats, line_bins: Indices, edges: Indices, column_bins: Indices, copies: float, sums: Floats
) -> None:
    for i in down(len(lines)):
        line, out = lines[i], sums[line_bins[i]]
        for run in across(len(column_bins)):
            total = 0.0
            for j in range(np.uint64(edges[run]), np.uint64(edges[run + 1])):  # unsigned can't wrap round
                total += line[j]
            add_at(out, column_bins[run], copies * total)


@loop(fastmath=REORDER)
def _add_cells(tile: Tile, copies: float, sums: Floats) -> None:
    for i in down(len(tile)):
        total = 0.0
        for j in across(tile.shape[1]):
            total += tile[i, j]
        add_total(sums, 0, copies * total)


@loop()
def _add_column_dots(first: Tile, second: Tile, copies: float, sums: Floats) -> None:
    for i in down(len(first)):
        for b in across(len(sums)):
            add_at(sums, b, copies * first[i, b] * second[i, b])
