"""What a two-sample test counts: the rows beyond each cut of its witness, and of every column."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from dc_dask.kernel_tests.arithmetic.arrays import Indices
from dc_dask.learned_tests.levels import Quantiles, count_levels
from dc_dask.learned_tests.scores import Cut, leading_columns
from dc_dask.learned_tests.tables import Tables, between_samples
from dc_dask.learned_tests.witnesses import learn_witness
from dc_dask.stats import fisher
from dc_dask.stats.arrays import Floats

WITNESS_QUANTILES = (0.02, 0.05, 0.12, 0.25, 0.37, 0.5, 0.63, 0.75, 0.88, 0.95, 0.98)
# A column's events are the levels from each of these up, and those below it.
COLUMN_CUTS = np.array([1, 4, 12, 32, 64, 96, 128, 160, 192, 224, 243, 251, 254])
# The columns need no learning, so they see what is too faint for the rows set aside.
COLUMNS_WEIGHT = 0.2
# Of the witness's weight, this part is spread evenly, and the rest goes to cuts that did well in learning.
EVEN_PART = 0.4


@dataclass(frozen=True)
class Difference:
    """`weights` has one for each height of the cut."""

    quantiles: Quantiles
    cut: Cut
    weights: Floats

    @classmethod
    def learn(cls, x: NDArray[Any], y: NDArray[Any]) -> Self:
        """Each sample is in random order."""
        order = np.argsort(np.r_[np.arange(len(x)) / len(x), np.arange(len(y)) / len(y)], kind="stable")
        rows = np.concatenate([x, y])[order]
        quantiles = Quantiles.fit(rows)
        learned = learn_witness(quantiles.levels(rows), order >= len(x))
        # Both samples weigh the same, so that a small one gets cuts too.
        balance = 1 / np.where(learned.in_y, len(y), len(x))
        cut = Cut.at(learned.witness, learned.scores, WITNESS_QUANTILES, balance)
        in_x, in_y = learned.scores[~learned.in_y], learned.scores[learned.in_y]
        evidence = -fisher.log_tails(
            _cells(cut.count_above(in_x), len(in_x), cut.count_above(in_y), len(in_y))
        )
        return cls(quantiles, cut, EVEN_PART / len(evidence) + (1 - EVEN_PART) * softmax(evidence / 2))

    def count(self, rows: NDArray[Any]) -> Indices:
        """How many of the rows are in each event, and last how many there are."""
        levels = self.quantiles.levels(rows)
        below = count_levels(levels).cumsum(axis=1)[:, COLUMN_CUTS - 1]
        beyond = self.cut.count_above(self.cut.witness.score(levels))
        return np.concatenate([beyond, np.hstack([below, len(rows) - below]).ravel(), [len(rows)]])

    def tables(self, x_counts: Indices, y_counts: Indices) -> Tables:
        column_events = len(x_counts) - 1 - len(self.weights)
        weights = np.append(
            (1 - COLUMNS_WEIGHT) * self.weights, np.full(column_events, COLUMNS_WEIGHT / column_events)
        )
        return Tables(
            _cells(x_counts[:-1], x_counts[-1], y_counts[:-1], y_counts[-1]), weights, between_samples
        )

    def columns_behind(self, events: Indices, x: NDArray[Any], y: NDArray[Any]) -> list[list[int]]:
        """Those that the strongest event rests on, in these rows, and all that differ on their own."""
        own = events[events >= len(self.weights)] - len(self.weights)
        columns = (own // (2 * len(COLUMN_CUTS))).tolist()
        if events[0] < len(self.weights):
            levels = self.quantiles.levels(np.concatenate([x, y]))
            columns = [*leading_columns(self.cut.witness, levels), *columns]
        return [list(dict.fromkeys(columns))]


def _cells(x_hits: Indices, x_rows: int, y_hits: Indices, y_rows: int) -> Floats:
    return np.column_stack([y_hits, y_rows - y_hits, x_hits, x_rows - x_hits]).astype(np.float64).clip(0)
