"""What a built-in judges in each row: one column, a pair, or a list of columns."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .work import BatchWork, Domain

Skips = Literal["any", "all"] | None

# By GX's `ignore_row_if`.
SKIPS: dict[str | None, Skips] = {
    "both_values_are_missing": "all",
    "all_values_are_missing": "all",
    "either_value_is_missing": "any",
    "any_value_is_missing": "any",
    "neither": None,
    "never": None,
    None: None,
}


@dataclass(frozen=True)
class Subject:
    """`skips` leaves out the rows in which any, or all, of the columns are null."""

    shape: Literal["column", "pair", "list"]
    columns: list[Hashable]
    skips: Skips

    @classmethod
    def of(cls, work: BatchWork, domain: Domain, *, judges_nulls: bool = False) -> Subject:
        if "column" in domain:
            return cls("column", [work.column(domain["column"])], None if judges_nulls else "any")
        skips = SKIPS[domain.get("ignore_row_if")]
        if "column_A" in domain:
            return cls("pair", [work.column(domain["column_A"]), work.column(domain["column_B"])], skips)
        return cls("list", list(map(work.column, domain["column_list"])), skips)

    @property
    def distinct_columns(self) -> list[Hashable]:
        return list(dict.fromkeys(self.columns))

    def judges(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        if self.skips is None:
            return np.ones(len(rows), bool)
        is_null = np.array([rows[name].isna().to_numpy() for name in self.columns])
        return ~(np.logical_or if self.skips == "any" else np.logical_and).reduce(is_null)

    def cells(self, rows: pd.DataFrame) -> list[Any]:
        """The arguments of a condition of GX's."""
        return [rows[self.columns]] if self.shape == "list" else [rows[name] for name in self.columns]

    def values(self, rows: pd.DataFrame) -> list[Any]:
        """One for each row, as GX's pandas engine lists them."""
        if self.shape == "list":
            return rows[self.columns].to_dict("records")
        if self.shape == "pair":
            return list(zip(*(rows[name].values for name in self.columns), strict=True))
        return list(rows[self.columns[0]])
