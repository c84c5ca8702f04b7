"""Fits a kernel's centre, column scales and bandwidth to a few rows, by medians alone."""

import sys
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dc_dask.kernel_tests.arithmetic.kernels import FLOAT64_REACH, Floats, Space

Bandwidth = float | Literal["auto"]

PAIRS = 512


def fit_space(rows: NDArray[Any], kernel: str, bandwidth: Bandwidth) -> Space:
    """With a numeric bandwidth the rows give only the centre, which affects nothing but rounding."""
    rows = np.asarray(rows, dtype=np.float64)
    width = rows.shape[1]
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        rows = np.zeros((1, width))
    centre = np.sort(rows, axis=0)[(len(rows) - 1) // 2].copy()
    with np.errstate(over="ignore", divide="ignore"):
        if bandwidth != "auto":
            factor, limit = 1 / np.full(width, bandwidth, np.float64), np.full(width, FLOAT64_REACH)
        else:
            deviations = np.clip(rows - centre, -FLOAT64_REACH, FLOAT64_REACH)
            scales = _positive_median(np.abs(deviations))
            varies = scales > 0
            scaled = np.clip(deviations / np.where(varies, scales, 1), -1e100, 1e100)
            typical = _typical_distance(scaled, kernel)
            factor = 1 / scales / typical
            # A column that never varied has no unit. It counts as below, at or above its one value.
            limit = np.where(varies, FLOAT64_REACH, 1 / typical)
    return Space(kernel, centre, np.clip(factor, sys.float_info.min, sys.float_info.max), limit)


def _positive_median(values: Floats) -> Floats:
    """Each column's lower median among its values above zero, or zero if it has none."""
    zeros = np.count_nonzero(values == 0, axis=0)
    middle = (zeros + len(values) - 1) // 2
    return np.sort(values, axis=0)[middle, np.arange(values.shape[1])]


def _typical_distance(rows: Floats, kernel: str) -> float:
    """The median distance between unequal rows, over about `PAIRS` pairs."""
    lags = range(1, max(1, min(len(rows) // 2, PAIRS // len(rows))) + 1)
    steps = np.concatenate([rows - np.roll(rows, lag, axis=0) for lag in lags])
    distances = np.linalg.norm(steps, ord=1 if kernel == "laplace" else 2, axis=1)
    return float(_positive_median(distances[:, None])[0]) or 1.0
