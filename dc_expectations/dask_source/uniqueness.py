"""Finds the rows that share their value, or their values in several columns, with another row."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .buckets import Piece
from .rows import DomainRows, Unexpected, concat
from .subjects import Subject


@dataclass(frozen=True)
class _Repeats:
    """Of a bucket's `count` repeated rows, the first and their positions in the table."""

    count: int
    rows: pd.DataFrame
    positions: NDArray[np.intp]


@dataclass(frozen=True)
class RepeatSearch:
    """Counts those rows, and keeps the first `limit`."""

    rows: DomainRows
    subject: Subject
    limit: int
    numbered: bool

    @property
    def keys(self) -> list[Hashable]:
        return self.subject.distinct_columns

    def needs(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        return self.subject.judges(rows)

    def summarize(self, bucket: Piece) -> _Repeats:
        repeated = np.flatnonzero(bucket.rows[self.keys].duplicated(keep=False))
        first = repeated[: self.limit]
        return _Repeats(len(repeated), bucket.rows.iloc[first], bucket.positions[first])

    def combine(self, summaries: list[_Repeats]) -> Unexpected:
        rows = concat([each.rows for each in summaries])
        positions = np.concatenate([each.positions for each in summaries])
        if self.numbered:
            rows = rows.set_axis(positions)
        count = sum(each.count for each in summaries)
        return Unexpected(count, rows.iloc[np.argsort(positions)[: self.limit]])
