"""What an independence test counts: rows by the cuts of two learned scores, and of pairs of columns."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dc_dask.kernel_tests.arithmetic.arrays import Indices, Singles, spans
from dc_dask.learned_tests.levels import Levels, Quantiles, own_levels
from dc_dask.learned_tests.scores import Cut, leading_columns
from dc_dask.learned_tests.series import Series, Surface, block_squares, surprise
from dc_dask.learned_tests.tables import Tables, between_sides
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import count_pairs

SCORE_QUANTILES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
COLUMN_CUTS = (12, 128, 243)
EVENTS_PER_SCORE_PAIR = len(SCORE_QUANTILES) ** 2
EVENTS_PER_COLUMN_PAIR = 2 * len(COLUMN_CUTS) ** 2
# The pairs of columns that are counted are the strongest in their first so many terms.
MOST_COLUMN_PAIRS, RANKING_TERMS = 128, 2
# Pairs of columns need no learning, so they see what is too faint for the rows set aside.
COLUMNS_WEIGHT = 0.2
# Each table of two scores has this weight against one that cuts both at the same quantile.
UNEVEN_CUTS_WEIGHT = 0.1

MOST_FEATURES = 512
FEATURE_CELLS = 2**22
MOST_COLUMNS = 1024
SCREENING_ROWS = 512
SCREENED_PAIRS = 2**28
# Of the blocks whose sum of squares stands out most, so many are decomposed.
BLOCKS_TRIED, WHOLE_BLOCKS_TRIED = 24, 4


class Directions(NamedTuple):
    """`coefficients` are on the features of x, and of y."""

    coefficients: tuple[Floats, Floats]
    log_odds: float


class ScorePair(NamedTuple):
    x: Cut
    y: Cut


@dataclass(frozen=True)
class Side:
    """`watched` are the columns that were learned from, and `quantiles` cuts those."""

    watched: Indices
    quantiles: Quantiles

    def levels(self, rows: NDArray[Any]) -> Levels:
        return self.quantiles.levels(rows if len(self.watched) == rows.shape[1] else rows[:, self.watched])


@dataclass(frozen=True)
class Dependence:
    """`column_pairs` has a line for each pair of a watched column of x and one of y."""

    sides: tuple[Side, Side]
    scores: list[ScorePair]
    column_pairs: Indices

    @classmethod
    def learn(cls, x: NDArray[Any], y: NDArray[Any]) -> Self:
        sides = _side(x, y), _side(y, x)
        levels = sides[0].levels(x), sides[1].levels(y)
        series = [Series.fit(side, min(MOST_FEATURES, FEATURE_CELLS // len(x))) for side in levels]
        features = [own.features(side) for own, side in zip(series, levels, strict=True)]
        products = features[0].T @ features[1] / np.float32(math.sqrt(len(x)))
        scores = []
        for directions in _best_directions(products, *series):
            surfaces = map(Series.surface, series, directions.coefficients, strict=True)
            scores.append(ScorePair(*map(_cut, surfaces, levels, strict=True)))
        return cls(sides, scores, _strongest_pairs(products, *series))

    def count(self, x: NDArray[Any], y: NDArray[Any]) -> Indices:
        """For each pair of scores and then of columns, rows by how many cuts they lie above on each side."""
        levels = self.sides[0].levels(x), self.sides[1].levels(y)
        groups = [
            cut.group(cut.witness.score(side))
            for pair in self.scores
            for cut, side in zip(pair, levels, strict=True)
        ]
        # The lines that are counted are the scores', then those of x's columns, and then y's.
        score_pairs = np.arange(len(groups)).reshape(-1, 2)
        column_pairs = self.column_pairs + np.array([len(groups), len(groups) + len(levels[0])])
        groups += [np.sum([side >= cut for cut in COLUMN_CUTS], axis=0, dtype=np.uint8) for side in levels]
        return count_pairs(np.vstack(groups), np.vstack([score_pairs, column_pairs]))

    def tables(self, counts: Indices) -> Tables:
        of_scores = _cells(counts[: len(self.scores)], len(SCORE_QUANTILES))
        of_columns = _cells(counts[len(self.scores) :], len(COLUMN_CUTS))
        falling = of_columns[..., [1, 0, 3, 2]]  # a column may also fall as its partner rises
        of_columns = np.stack([of_columns, falling], axis=1).reshape(-1, 4)
        by_cuts = np.tile(
            np.where(np.eye(len(SCORE_QUANTILES)), 1, UNEVEN_CUTS_WEIGHT).ravel(), len(self.scores)
        )
        weights = np.append(
            (1 - COLUMNS_WEIGHT) * by_cuts / by_cuts.sum(),
            np.full(len(of_columns), COLUMNS_WEIGHT / len(of_columns)),
        )
        return Tables(np.vstack([of_scores.reshape(-1, 4), of_columns]), weights, between_sides)

    def columns_behind(self, events: Indices, x: NDArray[Any], y: NDArray[Any]) -> list[list[int]]:
        """For each side, those that the strongest event rests on, and all that are related on their own."""
        score_events = len(self.scores) * EVENTS_PER_SCORE_PAIR
        column_events = events[events >= score_events] - score_events
        pairs = self.column_pairs[column_events // EVENTS_PER_COLUMN_PAIR]
        found = []
        for index, (side, rows) in enumerate(zip(self.sides, (x, y), strict=True)):
            columns = pairs[:, index].tolist()
            if events[0] < score_events:
                cut = self.scores[events[0] // EVENTS_PER_SCORE_PAIR][index]
                columns = [*leading_columns(cut.witness, side.levels(rows)), *columns]
            found.append(side.watched[list(dict.fromkeys(columns))].tolist())
        return found


def _cut(surface: Surface, levels: Levels) -> Cut:
    return Cut.at(surface, surface.score(levels), SCORE_QUANTILES)


def _cells(counts: Indices, cuts: int) -> Floats:
    """For each table of groups, and each cut on either side: both below, only x, only y, and neither."""
    below = counts.cumsum(axis=1).cumsum(axis=2).astype(np.float64)
    both, x, y, rows = below[:, :cuts, :cuts], below[:, :cuts, -1:], below[:, -1:, :cuts], below[:, -1:, -1:]
    return np.stack([both, x - both, y - both, rows - x - y + both], axis=-1)


def _side(rows: NDArray[Any], partners: NDArray[Any]) -> Side:
    """Of too many columns, those whose ranks go most with some partner's."""
    watched = np.arange(rows.shape[1])
    if len(watched) > MOST_COLUMNS:
        own = _first_terms(rows[:SCREENING_ROWS])
        other = _first_terms(partners[:SCREENING_ROWS, : SCREENED_PAIRS // len(watched)])
        strengths = [np.abs(own[:, part].T @ other).max(axis=1) for part in spans(len(watched), MOST_COLUMNS)]
        watched = np.sort(np.argsort(-np.concatenate(strengths), kind="stable")[:MOST_COLUMNS])
    return Side(watched, Quantiles.fit(rows[:, watched]))


def _first_terms(rows: NDArray[Any]) -> Singles:
    levels = own_levels(rows)
    return Series.fit(levels, len(levels)).features(levels)


def _best_directions(products: Singles, x: Series, y: Series) -> list[Directions]:
    """The top singular vectors of the two blocks where they stand out most.

    Blocks of all columns compete apart, since correlated columns make them stand out by chance.
    """
    shapes = x.shape, y.shape
    sizes = np.outer(x.shape.sizes, y.shape.sizes)
    log_priors = np.add.outer(x.shape.log_priors, y.shape.log_priors)
    odds = surprise(block_squares(np.square(products), *shapes) / sizes, sizes) + log_priors
    is_whole = np.logical_or.outer(x.shape.is_whole, y.shape.is_whole)

    def directions(x_block: int, y_block: int) -> Directions:
        down, across = x.shape.features_of(x_block), y.shape.features_of(y_block)
        left, values, right = np.linalg.svd(products[np.ix_(down, across)], full_matrices=False)
        first, second = np.zeros(x.shape.features), np.zeros(y.shape.features)
        first[down], second[across] = left[:, 0], right[0]
        # What a new sample would keep of the singular value, once the noise that was fitted is gone.
        kept = values[0] ** 2 - 2 * (len(down) + len(across) - 1)
        return Directions((first, second), kept / 2 + log_priors[x_block, y_block])

    found = []
    for competing, tried in ((~is_whole, BLOCKS_TRIED), (is_whole, WHOLE_BLOCKS_TRIED)):
        if competing.any():
            likeliest = np.argwhere(competing)[np.argsort(-odds[competing], kind="stable")[:tried]]
            found.append(max((directions(*blocks) for blocks in likeliest), key=lambda each: each.log_odds))
    return found


def _strongest_pairs(products: Singles, x: Series, y: Series) -> Indices:
    own = np.square(products[: x.shape.width * x.shape.terms, : y.shape.width * y.shape.terms])
    by_term = own.reshape(x.shape.width, x.shape.terms, y.shape.width, y.shape.terms)
    strengths = by_term[:, :RANKING_TERMS, :, :RANKING_TERMS].sum(axis=(1, 3))
    chosen = np.argsort(-strengths, axis=None, kind="stable")[:MOST_COLUMN_PAIRS]
    return np.column_stack(np.unravel_index(chosen, strengths.shape))
