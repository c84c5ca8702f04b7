"""The rows of a block that a metric is about, as GX's pandas engine would hold them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.sources.source import BAD_LINE

from ..conditions import matching_rows
from .pandas_types import Convert
from .tables import refuse_bad_lines


@dataclass(frozen=True)
class DomainRows:
    """It travels to the workers."""

    condition: Any
    condition_columns: list[Hashable]
    columns: Sequence[Hashable]
    index_columns: list[Hashable]
    conversions: Mapping[Hashable, Convert]

    @property
    def needed_columns(self) -> list[Hashable]:
        return list(dict.fromkeys([*self.columns, *self.condition_columns, *self.index_columns]))

    def positions(self, block: pd.DataFrame) -> NDArray[np.intp]:
        """Of the rows that meet the condition, and of unreadable lines, which might have met it."""
        if self.condition is None:
            return np.arange(len(block))
        kept = matching_rows(self._converted(block, self.condition_columns), self.condition)
        return np.union1d(kept, np.flatnonzero(block[BAD_LINE].notna())) if BAD_LINE in block else kept

    def select(self, block: pd.DataFrame) -> pd.DataFrame:
        return block if self.condition is None else block.iloc[self.positions(block)]

    def as_pandas(self, selected: pd.DataFrame) -> pd.DataFrame:
        refuse_bad_lines(selected)
        rows = self._converted(selected, list(dict.fromkeys([*self.columns, *self.index_columns])))
        if self.index_columns:
            return rows.set_index(self.index_columns, drop=False)[list(self.columns)]
        return rows

    def _converted(self, block: pd.DataFrame, columns: list[Hashable]) -> pd.DataFrame:
        rows = block[columns].copy(deep=False)
        for name in self.conversions.keys() & set(columns):
            rows[name] = self.conversions[name](block[name])
        return rows


@dataclass(frozen=True)
class Unexpected:
    count: int
    first_rows: pd.DataFrame


def concat(pieces: Sequence[Any]) -> Any:
    """Joins frames, or series, and changes no value: pandas would round integers that meet floats."""
    filled = [piece for piece in pieces if len(piece)] or pieces[:1]  # the dtypes of empty ones are guesses
    if any(not np.array_equal(piece.dtypes, filled[0].dtypes) for piece in filled):
        filled = [piece.astype(object) for piece in filled]
    return pd.concat(filled)
