"""MMD and HSIC in linear time, on features projected onto the span of a few landmark rows.

A projection never lengthens a vector, so the sensitivities and ceilings of the full kernel still hold.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dc_dask.kernel_tests.arithmetic import mmd
from dc_dask.kernel_tests.arithmetic.arrays import Indices, spans
from dc_dask.kernel_tests.arithmetic.bins import Bins
from dc_dask.kernel_tests.arithmetic.kernels import Points, Space, Tile, gaps
from dc_dask.kernel_tests.arithmetic.permutations import (
    PERMUTATIONS_PER_SLICE,
    Deal,
    draw_orders,
    draw_shifts,
)
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.stats.arrays import Floats
from dc_dask.stats.jit import jit

TILE_CELLS = 2**18
TILES_PER_DEAL = 16
CYCLES_PER_PRODUCT = 32
FEATURE_CELLS = 2**22

# Directions this weak, against the landmarks' sum of gaps, would magnify float32 error. The ridge keeps
# what error remains from lengthening a feature.
EIGENVALUE_CUTOFF = 1e-5
RIDGE = 1e-6
SMALLEST_MEAN_GAP = 1e-3

# Float32 error of a squared HSIC, as a share of its mean under the null plus its own size.
RELATIVE_ERROR = 1e-4

SHORTEST_CYCLE = 256
# A cycle of a power of two is the quickest to transform, but its leftover pairs never move.
HARMLESS_LEFTOVER = 0.005


@dataclass(frozen=True)
class PairSums:
    """Sums over whole cycles of pairs, which leftover pairs may follow.

    Attributes:
        spectrum: The spectrum, over shifts, of the cycles' products of features.
        leftover: The products of the leftover pairs.
        totals: Each side's sum of features.
        squares: Each side's sum of squared features.
    """

    spectrum: NDArray[np.complex64]
    leftover: Floats
    totals: list[Floats]
    squares: Floats

    def __add__(self, other: PairSums) -> PairSums:
        totals = [own + theirs for own, theirs in zip(self.totals, other.totals, strict=True)]
        return PairSums(
            self.spectrum + other.spectrum,
            self.leftover + other.leftover,
            totals,
            self.squares + other.squares,
        )

    def __sizeof__(self) -> int:
        return self.spectrum.nbytes


@dataclass(frozen=True)
class Projection:
    """A row's features are its gaps to the landmarks times `whitening`, up to a sign and a constant."""

    space: Space
    landmarks: Points
    whitening: Floats
    mean: Floats

    @classmethod
    def fit(cls, space: Space, rows: NDArray[Any], rank: int) -> Projection:
        points = space.place(rows)
        landmarks = points.as_columns()
        between = gaps(points, landmarks).astype(np.float64)
        values, vectors = np.linalg.eigh(1 - (between + between.T) / 2)
        scale = len(rows) * max(between.mean(), SMALLEST_MEAN_GAP)
        kept = np.flatnonzero(values > EIGENVALUE_CUTOFF * scale)[-rank:]
        whitening = vectors[:, kept] / np.sqrt(values[kept] + RIDGE * scale)
        return cls(space, landmarks, whitening, between.mean(axis=0) @ whitening)

    @property
    def tile_rows(self) -> int:
        return TILE_CELLS // len(self.landmarks)

    def features(self, rows: NDArray[Any]) -> Tile:
        """Features, centred on the landmarks' mean."""
        whitening, mean = self.whitening.astype(np.float32), self.mean.astype(np.float32)
        out = np.empty((len(rows), len(mean)), np.float32)
        buffer = np.empty(TILE_CELLS, np.float32)
        for part in spans(len(rows), self.tile_rows):
            points = self.space.place(rows[part])
            np.matmul(gaps(points, self.landmarks, buffer), whitening, out=out[part])
            out[part] -= mean
        return out


def bin_sums(
    projection: Projection, rows: NDArray[Any], start: int, deal: Deal, bins: Bins, sample: int
) -> tuple[Floats, int]:
    """Gaps to the landmarks summed by bin, over the rows from position `start`; and the non-finite count."""
    sums, nonfinite = np.zeros((bins.counts[sample] + 1, len(projection.landmarks))), 0
    buffer = np.empty(TILE_CELLS, np.float32)
    for stretch in spans(len(rows), TILES_PER_DEAL * projection.tile_rows):
        row_bins = bins.of(deal.slots(start + stretch.start, start + stretch.stop), sample)
        for part in spans(len(row_bins), projection.tile_rows):
            points = projection.space.place(rows[stretch][part])
            _add_rows(gaps(points, projection.landmarks, buffer), row_bins[part], sums)
            nonfinite += points.nonfinite
    return sums, nonfinite


def mmd_statistics(
    projection: Projection, sums: Floats, bins: Bins, permutations: int, seed: int
) -> Statistics:
    features = sums @ projection.whitening
    squares = [np.square(features.T @ weights).sum(axis=0) for weights in bins.weights(permutations, seed)]
    return mmd.statistics(np.concatenate(squares), bins.rows, sums.mean(axis=1).sum() / sum(bins.rows))


def cycle_length(n: int, permutations: int) -> int:
    """HSIC shifts y against x within cycles of this many pairs: enough for distinct shifts, few left over."""
    if n <= permutations:
        return n
    shortest = max(SHORTEST_CYCLE, permutations + 1)
    quick = 1 << (shortest - 1).bit_length()
    return quick if n % quick <= HARMLESS_LEFTOVER * n else n // max(1, n // shortest)


def pair_sums(
    projections: tuple[Projection, Projection], x: NDArray[Any], y: NDArray[Any], cycle: int
) -> PairSums:
    from scipy.fft import rfft

    ranks = [len(projection.mean) for projection in projections]
    spectrum, fixed = np.zeros((cycle // 2 + 1, *ranks), np.complex64), np.zeros(ranks)
    product = np.empty_like(spectrum)
    totals, squares = [np.zeros(rank) for rank in ranks], np.zeros(2)
    step = cycle * max(1, min(CYCLES_PER_PRODUCT, FEATURE_CELLS // (cycle * max(ranks))))
    for part in spans(len(x), step):
        whole = (part.stop - part.start) // cycle * cycle
        spectra, leftovers = [], []
        for side, rows in enumerate((x, y)):
            features = projections[side].features(rows[part])
            squares[side] += np.vdot(features, features)
            spectra.append(rfft(features[:whole].reshape(-1, cycle, ranks[side]), axis=1))
            leftovers.append(features[whole:].astype(np.float64))
            totals[side] += spectra[side][:, 0].real.sum(axis=0, dtype=np.float64)
            totals[side] += leftovers[side].sum(axis=0)
        np.conjugate(spectra[0], out=spectra[0])
        spectrum += np.matmul(spectra[0].transpose(1, 2, 0), spectra[1].transpose(1, 0, 2), out=product)
        fixed += leftovers[0].T @ leftovers[1]
    return PairSums(spectrum, fixed, totals, squares)


def hsic_statistics(sums: PairSums, n: int, cycle: int, permutations: int, seed: int) -> Statistics:
    from scipy.fft import irfft

    products = irfft(sums.spectrum, cycle, axis=0).reshape(cycle, -1)
    products += (sums.leftover - np.outer(*sums.totals) / n).astype(np.float32).ravel()
    norms = np.einsum("kf,kf->k", products, products, dtype=np.float64) / n**2
    return _hsic_statistics(norms[draw_shifts(seed, cycle, permutations)], sums.squares, n)


def small_hsic_statistics(
    projections: tuple[Projection, Projection], x: NDArray[Any], y: NDArray[Any], permutations: int, seed: int
) -> Statistics:
    """For fewer pairs than permutations: there are too few shifts, and uniform permutations are cheap."""
    left, right = (p.features(rows).astype(np.float64) for p, rows in zip(projections, (x, y), strict=True))
    squares = np.array([np.vdot(left, left), np.vdot(right, right)])
    left -= left.mean(axis=0)
    norms = [
        np.square(left.T @ right[order]).sum() / len(x) ** 2
        for part in spans(permutations + 1, PERMUTATIONS_PER_SLICE)
        for order in draw_orders(seed, len(x), part)
    ]
    return _hsic_statistics(np.array(norms), squares, len(x))


def _hsic_statistics(norms: Floats, squares: Floats, n: int) -> Statistics:
    null_mean = squares.prod() / n**3
    return Statistics.from_squares(norms, RELATIVE_ERROR * (null_mean + norms[0]))


@jit
def _add_rows(tile: Tile, bins: Indices, sums: Floats) -> None:
    for i in range(len(tile)):
        out = sums[bins[i]]
        for j in range(len(out)):
            out[j] += tile[i, j]
