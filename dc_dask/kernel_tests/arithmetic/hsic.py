"""HSIC from tiles, under uniform permutations or cyclic shifts.

With G and M the gaps of x and y, and r and s their row sums,
n² · HSIC² = Σ G∘M − 2 r·s / n + (Σ r)(Σ s) / n². A permutation reorders M and s.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dc_dask.kernel_tests.arithmetic.arrays import Indices, spans
from dc_dask.kernel_tests.arithmetic.kernels import REORDER, Points, Tile, gaps
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.stats.arrays import Floats
from dc_dask.stats.jit import jit

BAND_TILE_ROWS = 128

# Float32 error of a squared statistic, as a share of the product of the two sides' spreads of gaps.
RELATIVE_ERROR = 1e-6


@dataclass(frozen=True)
class Side:
    """All the rows of x or of y. `columns` may wrap round past the last row."""

    rows: Points
    columns: Points

    @classmethod
    def of(cls, points: Points, *, wrapped: bool) -> Side:
        n = len(points)
        return cls(points, (points[np.arange(n + n // 2) % n] if wrapped else points).as_columns())

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__() + self.columns.__sizeof__()


def exact_sums(
    x: Side, y: Side, strip: slice, height: int, orders: NDArray[np.uint32]
) -> tuple[Floats, Floats]:
    """The share of n² · HSIC², under each order, of the pairs whose y row is in `strip`; and of the moments.

    G is rebuilt `height` rows at a time. The moments are Σ G and Σ G², then the same of M.
    """
    n = len(x.rows)
    y_gaps = gaps(y.rows[strip], y.columns)
    y_sums, y_squares = _row_sums(y_gaps, strip.start)
    partners = _partners(orders, strip.start, strip.stop)
    products, x_sums, x_squares = np.zeros(len(orders)), np.zeros(n), 0.0
    buffer = np.empty(min(height, n) * n, np.float32)
    for rows in spans(n, height):
        x_gaps = gaps(x.rows[rows], x.columns[: rows.stop], buffer)
        x_squares += _add_triangle_sums(x_gaps, rows.start, x_sums)
        _add_permuted_products(x_gaps, rows.start, y_gaps, partners, orders, products)
    centring = y_sums @ (2 * x_sums[partners] - x_sums.mean()) / n
    share = len(y_gaps) / n
    moments = np.array([[share * x_sums.sum(), share * x_squares], [y_sums.sum(), y_squares]])
    return 2 * products - centring, moments


def exact_statistics(n: int, *parts: tuple[Floats, Floats]) -> Statistics:
    """`parts` has the sums of each slice of the orders."""
    return _statistics(np.concatenate([products for products, _ in parts]), parts[0][1], n)


def band_sums(x: Side, y: Side, band: slice) -> tuple[NDArray[np.complex128], Floats, Floats]:
    """A band of wrapped diagonals' share of: the spectrum of Σ G∘M over all shifts, r and s, Σ G² and Σ M².

    Diagonal δ pairs row i with row i + δ. Its mirror image is diagonal n − δ, so half of them suffice.
    """
    from scipy.fft import rfft

    n = len(x.rows)
    copies = np.where(2 * np.arange(band.start, band.stop) == n, 1.0, 2.0)
    diagonals = np.empty((len(copies), n), np.float32)
    row_sums, squares, means, spectra = np.zeros((2, n)), np.zeros(2), np.empty((2, len(copies))), []
    buffer = np.empty(BAND_TILE_ROWS * (BAND_TILE_ROWS + len(copies)), np.float32)
    for index, side in enumerate((x, y)):
        for rows in spans(n, BAND_TILE_ROWS):
            columns = side.columns[rows.start + band.start : rows.stop + band.stop - 1]
            _copy_diagonals(gaps(side.rows[rows], columns, buffer), rows.start, diagonals)
        # The means would swamp a float32 transform, so they are carried apart in float64.
        squares[index] = _centre_diagonals(diagonals, band.start, copies, row_sums[index], means[index])
        spectra.append(rfft(diagonals, axis=1).view(np.float32))
    spectrum = np.zeros(n // 2 + 1, np.complex128)
    _add_cross_spectra(spectra[0], spectra[1], copies, spectrum.view(np.float64))
    spectrum[0] = n * n * (copies * means[0]) @ means[1]
    return spectrum, row_sums, squares


def shifted_statistics(sums: tuple[NDArray[np.complex128], Floats, Floats], shifts: Indices) -> Statistics:
    """Shift k pairs row i of x with row i + k of y."""
    spectrum, row_sums, squares = sums
    n = row_sums.shape[1]
    totals = row_sums.sum(axis=1)
    x_spectrum, y_spectrum = np.fft.rfft(row_sums)
    products = np.fft.irfft(spectrum - 2 / n * x_spectrum.conj() * y_spectrum, n) + totals.prod() / n**2
    return _statistics(products[shifts], np.column_stack([totals, squares]), n)


def _statistics(products: Floats, moments: Floats, n: int) -> Statistics:
    means, mean_squares = moments.T / n**2
    spread = math.sqrt(np.maximum(mean_squares - means**2, 0).prod())
    return Statistics.from_squares(products / n**2, RELATIVE_ERROR * spread)


@jit(fastmath=REORDER, inline="always")
def _moments(values: Tile) -> tuple[float, float]:
    total = squares = 0.0
    for j in range(len(values)):
        value = np.float64(values[j])
        total += value
        squares += value * value
    return total, squares


@jit(inline="always")
def _add_into(sums: Floats, values: Tile) -> None:
    for j in range(len(values)):
        sums[j] += values[j]


@jit(fastmath=REORDER)
def _row_sums(strip: Tile, first: int) -> tuple[Floats, float]:
    sums, all_squares = np.empty(len(strip)), 0.0
    for i in range(len(strip)):
        strip[i, first + i] = 0
        sums[i], squares = _moments(strip[i])
        all_squares += squares
    return sums, all_squares


@jit(fastmath=REORDER)
def _add_triangle_sums(strip: Tile, first: int, sums: Floats) -> float:
    """Add the strip's part below the diagonal, and its mirror image, to the row sums. Returns their Σ G²."""
    all_squares = 0.0
    for i in range(len(strip)):
        below = strip[i, : first + i]
        total, squares = _moments(below)
        sums[first + i] += total
        _add_into(sums, below)
        all_squares += 2 * squares
    return all_squares


@jit
def _partners(orders: NDArray[np.uint32], start: int, stop: int) -> Indices:
    """For each y row from `start` to `stop` and each order, the x row that it is paired with."""
    partners = np.empty((stop - start, len(orders)), np.int64)
    for b in range(len(orders)):
        for i in range(orders.shape[1]):
            row = np.int64(orders[b, i])
            if start <= row < stop:
                partners[row - start, b] = i
    return partners


@jit(fastmath={"contract"})
def _add_permuted_products(
    x_gaps: Tile, first: int, y_gaps: Tile, partners: Indices, orders: NDArray[np.uint32], sums: Floats
) -> None:
    """The y row is outermost, so that the one array read out of order stays in the nearest cache."""
    for p in range(len(y_gaps)):
        y = y_gaps[p]
        for b in range(len(orders)):
            i = partners[p, b]
            if not first <= i < first + len(x_gaps):
                continue
            x, order = x_gaps[i - first], orders[b]
            s0 = s1 = s2 = s3 = 0.0
            for quad in range(i // 4):
                j = 4 * quad
                s0 += np.float64(x[j]) * y[order[j]]
                s1 += np.float64(x[j + 1]) * y[order[j + 1]]
                s2 += np.float64(x[j + 2]) * y[order[j + 2]]
                s3 += np.float64(x[j + 3]) * y[order[j + 3]]
            for j in range(i - i % 4, i):
                s0 += np.float64(x[j]) * y[order[j]]
            sums[b] += (s0 + s1) + (s2 + s3)


@jit
def _copy_diagonals(tile: Tile, first: int, diagonals: Tile) -> None:
    for lag in range(len(diagonals)):
        out = diagonals[lag, first:]
        for i in range(len(tile)):
            out[i] = tile[i, np.uint64(i + lag)]  # unsigned, which spares the test for wraparound


@jit(fastmath=REORDER)
def _centre_diagonals(diagonals: Tile, first: int, copies: Floats, row_sums: Floats, means: Floats) -> float:
    """Add the diagonals to the row sums, then move their means to `means`. Returns their Σ G²."""
    n, all_squares = diagonals.shape[1], 0.0
    for index in range(len(diagonals)):
        diagonal, lag = diagonals[index], first + index
        total, squares = _moments(diagonal)
        all_squares += copies[index] * squares
        _add_into(row_sums, diagonal)
        if copies[index] == 2:
            _add_into(row_sums[lag:], diagonal[: n - lag])
            _add_into(row_sums, diagonal[n - lag :])
        means[index] = total / n
        mean = np.float32(total / n)
        for i in range(n):
            diagonal[i] -= mean
    return all_squares


@jit(fastmath={"contract"})
def _add_cross_spectra(x: Tile, y: Tile, copies: Floats, out: Floats) -> None:
    """out += copies · conj(x) · y, on complex numbers stored as pairs of floats."""
    for index in range(len(x)):
        a, b, weight = x[index], y[index], copies[index]
        for pair in range(len(out) // 2):
            re, im = 2 * pair, 2 * pair + 1
            out[re] += weight * (a[re] * b[re] + a[im] * b[im])
            out[im] += weight * (a[re] * b[im] - a[im] * b[re])
