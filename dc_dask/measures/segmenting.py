"""Segments: the rows that share their values of some columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import NDArray

from dc_dask.cells.text import read_labels, to_arrow
from dc_dask.measures.measure import label_hashes
from dc_dask.stats.arrays import Hashes
from dc_dask.stats.tallies import scramble

Value = str | int | float | bool | None

POOL = 0
MOST_SEGMENTS = 2000
# A segment needs this many of the rows that are sampled for a fit. Its values may then be stored, too.
FEWEST_ROWS = 10
# So many rows may lie in values beyond the limit, as garbage does, and are pooled.
_GARBAGE_SHARE = 0.05
_LONGEST_VALUE = 80


def plain_value(cell: Any) -> Value:
    """A cell as JSON holds it."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    if isinstance(cell, float) and np.isfinite(cell):
        return int(cell) if cell.is_integer() else cell
    return cell if isinstance(cell, int) else str(cell)[:_LONGEST_VALUE]


class Segmenting(Struct, frozen=True):
    """The segments that are judged by themselves. Each has a place from 1 on, which it keeps.

    `values` has each one's cells, or None for a private one. All other rows form the `POOL`. A monitor
    gives each choice of `columns` a new `number`.
    """

    columns: list[str]
    ids: Hashes
    values: list[list[Value] | None]
    number: int

    def __post_init__(self) -> None:
        if self.ids.shape != (len(self.values),):
            raise ValueError("the segments are inconsistent")

    @classmethod
    def empty(cls, columns: list[str], number: int = 1) -> Segmenting:
        return cls(columns, np.zeros(0, np.uint64), [], number)

    @property
    def count(self) -> int:
        """With the pool."""
        return len(self.ids) + 1

    def places(self, ids: Hashes) -> NDArray[np.intp]:
        order = np.argsort(self.ids)
        at = self.ids[order].searchsorted(ids)
        is_known = np.append(self.ids[order], np.uint64(0))[at] == ids
        return np.where(is_known, np.append(order + 1, POOL)[at], POOL)

    def extended(self, cells: Sequence[pd.Series], private: bool) -> Segmenting:
        """With the segments that have enough of these rows, the largest first, as far as there is room."""
        ids, firsts, counts = np.unique(segment_ids(cells), return_index=True, return_counts=True)
        is_new = (counts >= FEWEST_ROWS) & (self.places(ids) == POOL)
        if not len(self.ids) and np.sort(counts)[:-MOST_SEGMENTS].sum() > _GARBAGE_SHARE * counts.sum():
            raise ValueError(
                f"`segment_by` cuts the table into more than {MOST_SEGMENTS:,} segments, which is the limit. "
                "Choose fewer or coarser columns."
            )
        new = np.flatnonzero(is_new)[np.argsort(-counts[is_new], kind="stable")][
            : MOST_SEGMENTS - len(self.ids)
        ]
        values = [*self.values, *([plain_value(each.iloc[row]) for each in cells] for row in firsts[new])]
        values = [None if private else each for each in values]
        return Segmenting(self.columns, np.r_[self.ids, ids[new]], values, self.number)


def segment_ids(cells: Sequence[pd.Series]) -> Hashes:
    """Equal for rows whose cells are the same labels, however they are stored."""
    ids = np.zeros(len(cells[0]), np.uint64)
    for column in cells:
        ids = scramble(ids + label_hashes(read_labels(to_arrow(column))))
    return ids
