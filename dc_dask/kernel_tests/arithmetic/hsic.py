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
from dc_dask.kernel_tests.arithmetic.loops import across, add_at, add_total, down, loop
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.stats.arrays import Floats
from dc_dask.stats.jit import jit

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
    n, device, xp = len(x.rows), x.rows.device, x.rows.device.arrays
    y_gaps = gaps(y.rows[strip], y.columns)
    x_sums, y_sums, x_squares, y_squares = xp.zeros(n), xp.zeros(len(y_gaps)), xp.zeros(1), xp.zeros(1)
    _add_row_sums(y_gaps, strip.start, y_sums, y_squares)
    partners = xp.empty((len(y_gaps), len(orders)), np.int64)
    _find_partners(orders, strip.start, partners)
    products, buffer = xp.zeros(len(orders)), xp.empty(min(height, n) * n, np.float32)
    for rows in spans(n, height):
        x_gaps = gaps(x.rows[rows], x.columns[: rows.stop], buffer)
        _add_triangle_sums(x_gaps, rows.start, x_sums, x_squares)
        _add_permuted_products(y_gaps, x_gaps, rows.start, partners, orders, products)
    centring = y_sums @ (2 * x_sums[partners] - x_sums.mean()) / n
    share = len(y_gaps) / n
    x_moments = share * x_sums.sum().item(), share * x_squares.item()
    y_moments = y_sums.sum().item(), y_squares.item()
    return device.fetch(2 * products - centring), np.array([x_moments, y_moments])


def exact_statistics(n: int, *parts: tuple[Floats, Floats]) -> Statistics:
    """`parts` has the sums of each slice of the orders."""
    return _statistics(np.concatenate([products for products, _ in parts]), parts[0][1], n)


def band_sums(x: Side, y: Side, band: slice) -> tuple[NDArray[np.complex128], Floats, Floats]:
    """A band of wrapped diagonals' share of: the spectrum of Σ G∘M over all shifts, r and s, Σ G² and Σ M².

    Diagonal δ pairs row i with row i + δ. Its mirror image is diagonal n − δ, so half of them suffice.
    """
    n, device, xp = len(x.rows), x.rows.device, x.rows.device.arrays
    copies = device.put(np.where(2 * np.arange(band.start, band.stop) == n, 1.0, 2.0))
    diagonals, height = xp.empty((len(copies), n), np.float32), min(n, device.band_tile_rows)
    unwrapped, squares, totals, spectra = (
        xp.zeros((2, 2 * n)),
        xp.zeros((2, 1)),
        xp.zeros((2, len(copies))),
        [],
    )
    buffer = xp.empty(height * (height + len(copies)), np.float32)
    for index, side in enumerate((x, y)):
        for rows in spans(n, height):
            columns = side.columns[rows.start + band.start : rows.stop + band.stop - 1]
            _copy_diagonals(diagonals, gaps(side.rows[rows], columns, buffer), rows.start)
        # The means would swamp a float32 transform, so they are carried apart in float64.
        # Rows are in random order, and one diagonal's mean is close to every other's.
        level = diagonals[0].mean(keepdims=True)
        _add_and_centre(diagonals, level, band.start, copies, unwrapped[index], totals[index], squares[index])
        spectra.append(device.fft.rfft(diagonals, axis=1).view(np.float32))
    spectrum = xp.zeros(n // 2 + 1, np.complex128)
    _add_cross_spectra(spectra[0], spectra[1], copies, spectrum.view(np.float64))
    spectrum[0] = (copies * totals[0] * totals[1]).sum()
    row_sums = unwrapped[:, :n] + unwrapped[:, n:]
    return device.fetch(spectrum), device.fetch(row_sums), device.fetch(squares[:, 0])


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
    for j in across(len(values)):
        value = np.float64(values[j])
        total += value
        squares += value * value
    return total, squares


@jit(inline="always")
def _add_into(sums: Floats, values: Tile) -> None:
    for j in across(len(values)):
        add_at(sums, j, values[j])


@loop(fastmath=REORDER)
def _add_row_sums(strip: Tile, first: int, sums: Floats, all_squares: Floats) -> None:
    """A row's gap to itself is 0, but for rounding, and is left out."""
    for i in down(len(strip)):
        for part in (strip[i, : first + i], strip[i, first + i + 1 :]):
            total, squares = _moments(part)
            add_total(sums, i, total)
            add_total(all_squares, 0, squares)


@loop(fastmath=REORDER)
def _add_triangle_sums(strip: Tile, first: int, sums: Floats, all_squares: Floats) -> None:
    """Add the strip's part below the diagonal, and its mirror image, to the row sums and to Σ G²."""
    for i in down(len(strip)):
        below = strip[i, : first + i]
        total, squares = _moments(below)
        add_total(sums, first + i, total)
        _add_into(sums, below)
        add_total(all_squares, 0, 2 * squares)


@loop()
def _find_partners(orders: NDArray[np.uint32], first: int, partners: Indices) -> None:
    """For each y row from `first` on and each order, the x row that it is paired with."""
    for b in down(len(orders)):
        for i in across(orders.shape[1]):
            row = np.int64(orders[b, i]) - first
            if 0 <= row < len(partners):
                partners[row, b] = i


@loop(fastmath={"contract"})
def _add_permuted_products(
    y_gaps: Tile, x_gaps: Tile, first: int, partners: Indices, orders: NDArray[np.uint32], sums: Floats
) -> None:
    """The y row is outermost, so that the one array read out of order stays in the nearest cache."""
    for p in down(len(y_gaps)):
        y = y_gaps[p]
        for b in range(len(orders)):
            i = partners[p, b]
            if not first <= i < first + len(x_gaps):
                continue
            x, order = x_gaps[i - first], orders[b]
            s0 = s1 = s2 = s3 = 0.0
            for quad in across(i // 4):
                j = 4 * quad
                s0 += np.float64(x[j]) * y[order[j]]
                s1 += np.float64(x[j + 1]) * y[order[j + 1]]
                s2 += np.float64(x[j + 2]) * y[order[j + 2]]
                s3 += np.float64(x[j + 3]) * y[order[j + 3]]
            for spare in across(i % 4):
                j = i - 1 - spare
                s0 += np.float64(x[j]) * y[order[j]]
            add_total(sums, b, (s0 + s1) + (s2 + s3))


@loop()
def _copy_diagonals(diagonals: Tile, tile: Tile, first: int) -> None:
    for lag in down(len(diagonals)):
        out = diagonals[lag, first:]
        for i in across(len(tile)):
            out[i] = tile[i, np.uint64(i + lag)]  # unsigned, which spares the test for wraparound


@loop(fastmath=REORDER)
def _add_and_centre(
    diagonals: Tile,
    level: Tile,
    first: int,
    copies: Floats,
    row_sums: Floats,
    totals: Floats,
    all_squares: Floats,
) -> None:
    """Add the diagonals to all three sums, then take `level` from them. Row sums run on past the last row."""
    centre = level[0]
    for index in down(len(diagonals)):
        diagonal = diagonals[index]
        total, squares = _moments(diagonal)
        add_total(totals, index, total)
        add_total(all_squares, 0, copies[index] * squares)
        _add_into(row_sums, diagonal)
        if copies[index] == 2:
            _add_into(row_sums[first + index :], diagonal)
        for j in across(len(diagonal)):
            diagonal[j] -= centre


@loop(fastmath={"contract"})
def _add_cross_spectra(x: Tile, y: Tile, copies: Floats, out: Floats) -> None:
    """out += copies · conj(x) · y, on complex numbers stored as pairs of floats."""
    for index in down(len(x)):
        a, b, weight = x[index], y[index], copies[index]
        for pair in across(len(out) // 2):
            re, im = 2 * pair, 2 * pair + 1
            add_at(out, re, weight * (a[re] * b[re] + a[im] * b[im]))
            add_at(out, im, weight * (a[re] * b[im] - a[im] * b[re]))
