"""MMD from tiles: sums between two blocks of rows, and the statistics that those sums give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dc_dask.kernel_tests.arithmetic.arrays import Indices, spans
from dc_dask.kernel_tests.arithmetic.bins import Bins
from dc_dask.kernel_tests.arithmetic.kernels import TILE, Points, Tile, gaps
from dc_dask.kernel_tests.arithmetic.permutations import (
    PERMUTATIONS_PER_SLICE,
    Purpose,
    draw_labels,
    generator,
)
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.stats.arrays import Floats
from dc_dask.stats.jit import jit

# Float32 error of a squared statistic, as a share of its mean under the null plus its own size.
RELATIVE_ERROR = 1e-5
FLOAT32_ROUNDING = 2.0**-24


@dataclass(frozen=True)
class BlockLabels:
    """How to rebuild one block's weights for one slice of the uniform permutations."""

    seed: int
    block: int
    part: slice
    in_x: Indices
    sizes: tuple[int, int]

    def weights(self, rows: int) -> Tile:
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
    permuted, total = np.zeros(row_weights.shape[1]), np.zeros((1, 1))
    one_bin = np.zeros(TILE, np.int64)
    product = np.empty((TILE, len(permuted)), np.float32)
    for rows, columns, tile, copies in _tiles(left, right, diagonal):
        weighted = np.matmul(tile, column_weights[columns], out=product[: len(tile)])
        _add_column_dots(weighted, row_weights[rows], copies, permuted)
        _add_by_bins(tile, one_bin, one_bin, copies, total)
    return permuted, total.item()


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
    down, across = (slice(int(bins[0]), int(bins[-1]) + 1) for bins in (row_bins, column_bins))
    row_bins, column_bins = row_bins - down.start, column_bins - across.start
    sums = np.zeros((row_bins[-1] + 1, column_bins[-1] + 1))
    for rows, columns, tile, copies in _tiles(left, right, diagonal):
        _add_by_bins(tile, row_bins[rows], column_bins[columns], copies, sums)
    return BinnedSums(down, across, sums)


def grouped_statistics(pieces: Sequence[BinnedSums], bins: Bins, permutations: int, seed: int) -> Statistics:
    sums = np.zeros((sum(bins.counts) + 2,) * 2)
    for piece in pieces:
        sums[piece.rows, piece.columns] += piece.sums
    squares = [
        -np.einsum("ib,ib->b", sums @ weights, weights) for weights in bins.weights(permutations, seed)
    ]
    return statistics(np.concatenate(squares), bins.rows, sums.sum() / sum(bins.rows) ** 2)


def statistics(
    squares: Floats, sizes: tuple[int, int], mean_gap: float, error: float = RELATIVE_ERROR
) -> Statistics:
    null_mean = mean_gap * (1 / sizes[0] + 1 / sizes[1])
    return Statistics.from_squares(squares, error * null_mean + RELATIVE_ERROR * abs(squares[0]))


def _tiles(left: Points, right: Points, diagonal: bool) -> Iterator[tuple[slice, slice, Tile, float]]:
    """Tiles of the upper triangle, each with the number of times that it occurs in the whole matrix."""
    buffer = np.empty(min(TILE, len(left)) * min(TILE, len(right)), np.float32)
    strips = [(rows, left[rows]) for rows in spans(len(left), TILE)]
    for index, columns in enumerate(spans(len(right), TILE)):
        mirrored = right[columns].as_columns()
        for rows, points in strips[: index + 1] if diagonal else strips:
            yield rows, columns, gaps(points, mirrored, buffer), 1.0 if diagonal and rows == columns else 2.0


@jit
def _add_by_bins(tile: Tile, row_bins: Indices, column_bins: Indices, copies: float, sums: Floats) -> None:
    height, width = tile.shape
    line = np.zeros(width)
    for i in range(height):
        for j in range(width):
            line[j] += tile[i, j]
        if i + 1 == height or row_bins[i + 1] != row_bins[i]:
            out, current, total = sums[row_bins[i]], column_bins[0], 0.0
            for j in range(width):
                if column_bins[j] != current:
                    out[current] += copies * total
                    current, total = column_bins[j], 0.0
                total += line[j]
            out[current] += copies * total
            line[:] = 0


@jit
def _add_column_dots(first: Tile, second: Tile, copies: float, sums: Floats) -> None:
    for i in range(len(first)):
        for b in range(len(sums)):
            sums[b] += copies * first[i, b] * second[i, b]
