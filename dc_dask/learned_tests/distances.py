"""Gaussian kernels on the ranks of rows. Ranks are bounded, so float32 needs no care for far rows."""

import numpy as np

from dc_dask.kernel_tests.arithmetic.arrays import Singles
from dc_dask.kernel_tests.arithmetic.kernels import exponential_gaps
from dc_dask.learned_tests.levels import Levels, level_shares, middle_ranks

BANDWIDTH_STEPS = 2.0 ** -np.arange(6)
# A bandwidth is of no use if it is far below the distance at which rows have this share as neighbours.
_NEAR_SHARE, _NARROWEST_PART = 0.01, 0.4
_DISTANCES_WEIGHED = 2**14
_SAME_POINT = 1e-5


def places_of(levels: Levels) -> Singles:
    """For each column and level, its coordinate."""
    return (middle_ranks(level_shares(levels)) - 0.5).astype(np.float32)


def squared_distances(points: Singles, others: Singles, unit: float = 1.0) -> Singles:
    """Both have a line for each column. One product does it: (x, ‖x‖², 1) · (−2y, 1, ‖y‖²)."""
    left = np.vstack([points, np.square(points).sum(axis=0), np.ones_like(points[0])])
    right = np.vstack([-2 * others, np.ones_like(others[0]), np.square(others).sum(axis=0)])
    return np.matmul(left.T, right / np.float32(unit**2))


def into_gaps(squares: Singles) -> Singles:
    """Turns squared distances, in bandwidths, into 1 − k, in place."""
    exponential_gaps(squares.reshape(-1))
    return squares


def bandwidths(squares: Singles) -> list[float]:
    """A ladder down from the median distance."""
    some = squares.ravel()[-_DISTANCES_WEIGHED:]
    apart = some[some > _SAME_POINT * max(1.0, float(some.max()))]
    if not len(apart):
        return [1.0]
    near, median = np.sqrt(np.quantile(apart, [_NEAR_SHARE, 0.5]))
    return [float(width) for width in median * BANDWIDTH_STEPS if width >= _NARROWEST_PART * near]
