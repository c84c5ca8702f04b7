"""Learns a witness: a bounded score that is higher on the rows of y than on those of x."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import ThreadpoolController

from dc_dask.kernel_tests.arithmetic.arrays import Indices, Singles, spans
from dc_dask.learned_tests.distances import bandwidths, into_gaps, places_of, squared_distances
from dc_dask.learned_tests.levels import Levels, look_up
from dc_dask.learned_tests.scores import Witness
from dc_dask.learned_tests.series import Series, Surface, surprise
from dc_dask.stats.arrays import Floats

FOLDS = 4
ENOUGH_HELD_OUT = 2000
# Few rows can't tell which witness is best, so those within this many standard errors of it are blended.
LARGEST_LAG, MOST_BLENDED = 2.0, 4
NO_SPREAD = 1e-6
MOST_FEATURES = 2048
FEATURE_CELLS = 2**23

MOST_LANDMARKS = 256
FEW_COLUMNS, FEW_COLUMNS_LANDMARKS, FEW_COLUMNS_BANDWIDTHS = 4, 64, 2
RIDGE = 1.0
JITTER = 1e-5  # of the largest diagonal entry: above the rounding of float32 products
ROWS_IN_CACHE = 1024

TREE_COLUMNS = 16


@dataclass(frozen=True)
class KernelRidge:
    columns: Indices
    places: Singles
    landmarks: Singles
    bandwidth: float
    coefficients: Singles
    offset: float

    def score(self, levels: Levels) -> Floats:
        scores = np.empty(levels.shape[1])
        for rows in spans(len(scores), ROWS_IN_CACHE):
            points = look_up(self.places, levels[self.columns, rows])
            scores[rows] = (
                into_gaps(squared_distances(points, self.landmarks, self.bandwidth)) @ self.coefficients
            )
        return self.offset - scores


@dataclass(frozen=True)
class Trees:
    columns: Indices
    model: HistGradientBoostingRegressor

    def score(self, levels: Levels) -> Floats:
        with _openmp().limit(limits=1):
            return self.model.predict(levels[self.columns].T)


@dataclass(frozen=True)
class Blend:
    parts: list[Witness]
    weights: Floats
    columns: Indices

    def score(self, levels: Levels) -> Floats:
        return self.weights @ [part.score(levels) for part in self.parts]


@dataclass(frozen=True)
class Lesson:
    """Rows to learn from, in random order."""

    series: Series
    levels: Levels
    features: Singles
    in_y: NDArray[np.bool_]

    def on(self, rows: NDArray[np.bool_]) -> Lesson:
        return Lesson(self.series, self.levels[:, rows], self.features[rows], self.in_y[rows])

    @cached_property
    def target(self) -> Singles:
        return standard_labels(self.in_y)

    @cached_property
    def shifts(self) -> Floats:
        """How far each feature's mean differs between the samples, in standard errors."""
        return (self.target @ self.features).astype(np.float64) / np.sqrt(len(self.target))

    @cached_property
    def log_odds(self) -> Floats:
        """For each block, that it holds the difference."""
        shape = self.series.shape
        return surprise(shape.members @ self.shifts**2 / shape.sizes, shape.sizes) + shape.log_priors

    @cached_property
    def feature_log_odds(self) -> Floats:
        """Those of each feature's best block, among the blocks of one or two columns."""
        shape = self.series.shape
        best, is_local = np.full(shape.features, -np.inf), np.repeat(~shape.is_whole, shape.sizes)
        odds = np.repeat(self.log_odds, shape.sizes)
        np.maximum.at(best, shape.members.indices[is_local], odds[is_local])
        return best

    @cached_property
    def ranked_columns(self) -> Indices:
        odds = self.feature_log_odds
        return np.argsort(-self.series.shape.by_column(odds - odds.min()), kind="stable")

    def distances(self, columns: Indices, landmarks: int) -> Distances:
        places = places_of(self.levels[columns])
        points = look_up(places, self.levels[columns])
        chosen = np.ascontiguousarray(points[:, :landmarks])
        return Distances(columns, places, chosen, squared_distances(points, chosen))

    @cached_property
    def on_all_columns(self) -> Distances:
        return self.distances(self.ranked_columns, MOST_LANDMARKS)

    @cached_property
    def on_few_columns(self) -> Distances:
        return self.distances(self.ranked_columns[:FEW_COLUMNS], FEW_COLUMNS_LANDMARKS)


@dataclass(frozen=True)
class Distances:
    """`squares` are from each row to each landmark. The landmarks are the first rows."""

    columns: Indices
    places: Singles
    landmarks: Singles
    squares: Singles


Learner = Callable[[Lesson], Witness]


@dataclass(frozen=True)
class Learned:
    """`scores` are for rows that were held out while a witness like this one was fitted."""

    witness: Witness
    scores: Floats
    in_y: NDArray[np.bool_]


def standard_labels(in_y: NDArray[np.bool_]) -> Singles:
    return ((in_y - in_y.mean()) / in_y.std()).astype(np.float32)


def learn_witness(levels: Levels, in_y: NDArray[np.bool_]) -> Learned:
    """A blend of those that do best on rows held out. The rows are in random order."""
    series = Series.fit(levels, min(MOST_FEATURES, FEATURE_CELLS // len(in_y)))
    lesson = Lesson(series, levels, series.features(levels), in_y)
    learners = list(_learners(lesson))
    # Each sample's rows are dealt round the folds, so that every fold has both.
    folds = np.where(in_y, in_y.cumsum(), (~in_y).cumsum()) % FOLDS
    scores, labels = np.zeros((len(learners), 0)), in_y[:0]
    for fold in range(FOLDS):
        rest, held_out = lesson.on(folds != fold), levels[:, folds == fold]
        scores = np.hstack([scores, [learner(rest).score(held_out) for learner in learners]])
        labels = np.append(labels, in_y[folds == fold])
        if min(labels.sum(), (~labels).sum()) >= ENOUGH_HELD_OUT / 2:
            break
    merits = _merits(scores, labels)
    best = np.argsort(-merits, kind="stable")[:MOST_BLENDED]
    best = best[merits[best] >= merits.max() - LARGEST_LAG]
    weights = np.exp(merits[best] - merits.max()) / _spreads(scores[best])
    blend = Blend([learners[index](lesson) for index in best], weights, lesson.ranked_columns)
    return Learned(blend, weights @ scores[best], labels)


def _merits(scores: Floats, in_y: NDArray[np.bool_]) -> Floats:
    """Each line's correlation with the labels, in standard errors."""
    return scores @ standard_labels(in_y).astype(np.float64) / _spreads(scores) / np.sqrt(len(in_y))


def _spreads(scores: Floats) -> Floats:
    """Infinite for a score that only rounding moves, which then counts for nothing."""
    spreads = scores.std(axis=1)
    return np.where(spreads > NO_SPREAD, spreads, np.inf)


def _learners(lesson: Lesson) -> Iterator[Learner]:
    yield from (_best_block, _likely_terms, _trees)
    for bandwidth in bandwidths(lesson.on_all_columns.squares):
        yield partial(_on_all_columns, bandwidth)
    if len(lesson.levels) > FEW_COLUMNS:
        for bandwidth in bandwidths(lesson.on_few_columns.squares)[:FEW_COLUMNS_BANDWIDTHS]:
            yield partial(_on_few_columns, bandwidth)


def _best_block(lesson: Lesson) -> Surface:
    chosen = lesson.series.shape.features_of(int(lesson.log_odds.argmax()))
    coefficients = np.zeros(len(lesson.shifts))
    coefficients[chosen] = lesson.shifts[chosen]
    return lesson.series.surface(coefficients / np.sqrt(len(lesson.in_y)))


def _likely_terms(lesson: Lesson) -> Surface:
    """Each column's terms, weighed by the chance that they differ."""
    shape = lesson.series.shape
    chances = expit(lesson.feature_log_odds) * (np.arange(shape.features) < shape.width * shape.terms)
    return lesson.series.surface(chances * lesson.shifts / np.sqrt(len(lesson.in_y)))


def _trees(lesson: Lesson) -> Trees:
    columns = lesson.ranked_columns[:TREE_COLUMNS]
    model = HistGradientBoostingRegressor(
        max_iter=30,
        learning_rate=0.2,
        max_depth=3,
        max_bins=32,
        min_samples_leaf=8,
        early_stopping=False,
        random_state=0,
    )
    with _openmp().limit(limits=1):
        return Trees(columns, model.fit(lesson.levels[columns].T, lesson.target))


def _on_all_columns(bandwidth: float, lesson: Lesson) -> KernelRidge:
    return _kernel_ridge(lesson.on_all_columns, bandwidth, lesson.target)


def _on_few_columns(bandwidth: float, lesson: Lesson) -> KernelRidge:
    return _kernel_ridge(lesson.on_few_columns, bandwidth, lesson.target)


def _kernel_ridge(distances: Distances, bandwidth: float, target: Singles) -> KernelRidge:
    gaps = into_gaps(distances.squares / bandwidth**2)
    centred = gaps.mean(axis=0) - gaps
    system = (centred.T @ centred).astype(np.float64) + RIDGE * (1 - gaps[: gaps.shape[1]])
    system[np.diag_indices_from(system)] += JITTER * np.abs(system).sum(axis=0).max()
    solved = cho_solve(cho_factor(system, check_finite=False), target @ centred, check_finite=False)
    coefficients = solved.astype(np.float32)
    offset = float(gaps.mean(axis=0) @ coefficients)
    return KernelRidge(
        distances.columns, distances.places, distances.landmarks, bandwidth, coefficients, offset
    )


@cache
def _openmp() -> ThreadpoolController:
    """Trees are held to one thread: Dask's already fill the cores, and OpenMP's would not survive a fork."""
    return ThreadpoolController().select(user_api="openmp")
