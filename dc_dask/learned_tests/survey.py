"""A permutation test that looks in many places at once. It sets no row aside, and tolerates no bad row.

Its features are fitted without regard to which rows are x's, or to which are paired, so it is exact.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from dc_dask.kernel_tests.arithmetic.arrays import Singles, spans
from dc_dask.learned_tests.distances import bandwidths, into_gaps, places_of, squared_distances
from dc_dask.learned_tests.levels import Levels, look_up, own_levels
from dc_dask.learned_tests.series import Series, block_squares, shape_of, surprise
from dc_dask.learned_tests.witnesses import standard_labels
from dc_dask.stats.arrays import Floats

MOST_FEATURES = 2**12
FEATURE_CELLS = 2**23
# Kernels compare rows only within stretches of this many, in so many stretches.
KERNEL_ROWS, KERNEL_STRETCHES = 1024, 4
# The features of two sides have at most so many products, and each permutation costs at most this work.
NARROW_SIDE_FEATURES = 128
USUAL_PRODUCTS, MOST_PRODUCTS = 2**14, 2**15
PERMUTATION_WORK = 2**25
BLOCK_CELLS = 2**22
CELLS_IN_CACHE = 2**17
_ROUNDING = 1e-4
_TINY = 1e-12
_LARGEST_EXPONENT = 80  # within float32


@dataclass(frozen=True)
class Surveyed:
    """`strengths` has a line for each side, with each column's part in what was found."""

    pvalue: float
    strengths: list[Floats]


def survey_samples(x: NDArray[Any], y: NDArray[Any], permutations: int, rng: np.random.Generator) -> Surveyed:
    order = rng.permutation(len(x) + len(y))
    levels, in_y = own_levels(np.concatenate([x, y])[order]), order >= len(x)
    labels = np.tile(standard_labels(in_y) / np.float32(math.sqrt(len(in_y))), (permutations + 1, 1))
    rng.permuted(labels[1:], axis=1, out=labels[1:])
    series = Series.fit(levels, min(MOST_FEATURES, FEATURE_CELLS // len(in_y)))
    shape, features = series.shape, series.features(levels)
    parts = spans(len(labels), max(1, BLOCK_CELLS // len(shape.sizes)))
    squares = np.hstack([shape.members @ np.square(features.T @ labels[part].T) for part in parts])
    statistics = [_fused(squares, shape.log_priors), _kernel_ladder(levels, labels)]
    return Surveyed(_least_pvalue(statistics), [shape.by_column(np.square(labels[0] @ features))])


def can_survey_pairs(widths: tuple[int, int]) -> bool:
    return math.prod(widths) <= MOST_PRODUCTS


def survey_pairs(x: NDArray[Any], y: NDArray[Any], permutations: int, rng: np.random.Generator) -> Surveyed:
    """The pairs are in random order."""
    levels = own_levels(x), own_levels(y)
    series = list(map(Series.fit, levels, _most_features(x.shape[1], y.shape[1]), strict=True))
    shapes = series[0].shape, series[1].shape
    rows = min(len(x), PERMUTATION_WORK // (shapes[0].features * shapes[1].features))
    left, right = (own.features(side[:, :rows]) for own, side in zip(series, levels, strict=True))
    left /= math.sqrt(rows)
    observed, log_priors = np.square(left.T @ right), np.add.outer(shapes[0].log_priors, shapes[1].log_priors)
    squares = np.empty((permutations + 1, *log_priors.shape), np.float32)
    squares[0] = block_squares(observed, *shapes)
    for permuted in squares[1:]:
        permuted[:] = block_squares(np.square(left.T @ right[rng.permutation(rows)]), *shapes)
    strengths = [shape.by_column(observed.max(axis=1 - side)) for side, shape in enumerate(shapes)]
    return Surveyed(
        _least_pvalue([_fused(squares.reshape(len(squares), -1).T, log_priors.ravel())]), strengths
    )


def _most_features(x_width: int, y_width: int) -> tuple[int, int]:
    """The narrower side chooses first, and leaves the other room for two terms of each column."""
    narrow = min(NARROW_SIDE_FEATURES, USUAL_PRODUCTS // (2 * max(x_width, y_width)))
    wide = min(MOST_FEATURES, USUAL_PRODUCTS // shape_of(min(x_width, y_width), narrow).features)
    return (narrow, wide) if x_width <= y_width else (wide, narrow)


def _fused(squares: Singles, log_priors: Floats) -> Floats:
    """For each permutation, the log odds that some block stands out. `squares` is block × permutation."""
    odds = np.zeros(squares.shape[1])
    for blocks in spans(len(squares), max(1, CELLS_IN_CACHE // squares.shape[1])):
        ratios = squares[blocks] / np.maximum(squares[blocks].mean(axis=1, keepdims=True), _TINY)
        freedom = 2 / np.maximum(ratios.var(axis=1, keepdims=True), _ROUNDING)
        exponents = np.minimum(surprise(ratios, freedom), _LARGEST_EXPONENT)
        odds += np.exp(log_priors[blocks]) @ np.exp(exponents)
    return np.log(odds)


def _kernel_ladder(levels: Levels, labels: Singles) -> Floats:
    """For each permutation, the largest standardised MMD² over the bandwidths."""
    places, squares = places_of(levels), np.zeros(1)
    widths: list[float] = []  # those of the first stretch serve for all
    for rows in spans(levels.shape[1], KERNEL_ROWS)[:KERNEL_STRETCHES]:
        points = look_up(places, levels[:, rows])
        distances = squared_distances(points, points)
        own = labels[:, rows] - labels[:, rows].mean(axis=1, keepdims=True)
        widths = widths or bandwidths(distances)
        squares = squares + [-np.vecdot(own @ into_gaps(distances / width**2), own) for width in widths]
    centred = squares - squares.mean(axis=1, keepdims=True)
    return (centred / np.maximum(centred.std(axis=1, keepdims=True), _ROUNDING)).max(axis=0)


def _least_pvalue(statistics: list[Floats]) -> float:
    """The least of the statistics' p-values, calibrated by the same permutations. The observed come first."""
    least = np.min([rankdata(-np.round(each / _ROUNDING), method="max") for each in statistics], axis=0)
    return float((least <= least[0]).mean())
