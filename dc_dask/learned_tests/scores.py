"""A score of rows, the cuts that make events of it, and the columns that it rests on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from dc_dask.kernel_tests.arithmetic.arrays import Indices
from dc_dask.learned_tests.levels import Levels
from dc_dask.stats.arrays import Floats

# Cuts lie this share of the scores' spread above a quantile, so that rounding can't move tied rows across.
_CLEARANCE = 1e-3
# A column is named if it has this part of the strongest one's strength.
_TELLING_PART = 0.3
_MOST_COLUMNS_WEIGHED = 64
_ROWS_WEIGHED = 256


class Witness(Protocol):
    @property
    def columns(self) -> Indices:
        """Those that the score may depend on, the likeliest to matter first."""

    def score(self, levels: Levels) -> Floats: ...


@dataclass(frozen=True)
class Cut:
    witness: Witness
    heights: Floats

    @classmethod
    def at(
        cls, witness: Witness, scores: Floats, quantiles: Sequence[float], weights: Floats | None = None
    ) -> Self:
        heights = np.quantile(scores, quantiles, method="inverted_cdf", weights=weights)
        return cls(witness, heights + _CLEARANCE * scores.std())

    def count_above(self, scores: Floats) -> Indices:
        return np.array([np.count_nonzero(scores > height) for height in self.heights])

    def group(self, scores: Floats) -> Levels:
        """How many of the heights lie below each score."""
        return (scores > self.heights[:, None]).sum(axis=0, dtype=np.uint8)


def strongest(strengths: Floats) -> list[int]:
    order = np.argsort(-strengths, kind="stable")
    return order[strengths[order] >= _TELLING_PART * strengths.max()].tolist()


def leading_columns(witness: Witness, levels: Levels) -> list[int]:
    """The columns that move the score most when they are taken from another row."""
    levels = levels[:, :: max(1, levels.shape[1] // _ROWS_WEIGHED)].copy()
    scores, columns, moves = witness.score(levels), witness.columns[:_MOST_COLUMNS_WEIGHED], []
    for column in columns:
        levels[column] = levels[column, ::-1]
        moves.append(np.var(witness.score(levels) - scores))
        levels[column] = levels[column, ::-1]
    return columns[strongest(np.array(moves))].tolist() if moves else []
