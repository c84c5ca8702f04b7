"""The arguments that both checks share, validated once."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dc_dask.measures.fields import is_within
from dc_dask.measures.layout import Layout
from dc_dask.sources.names import require_columns

DEFAULT_TOLERANCE = 0.01
Tolerance = float | Mapping[str, float]


@dataclass(frozen=True)
class Settings:
    """Either `share` (with `by_column`) or `rows` says how much may be bad; the other is zero."""

    share: float
    by_column: dict[str, float]
    rows: int | None
    alpha: float
    seed: int

    def share_for(self, columns: Iterable[str]) -> float:
        if not self.by_column:
            return self.share
        given = [self.by_column.get(name, self.share) for name in columns]
        if len(given) == 1:
            return given[0]
        return self.share + sum(max(0.0, share - self.share) for share in given)

    def bad_rows(self, rows: float) -> float:
        """How many of a table's rows may be bad, whatever their columns."""
        return self.share * rows + (self.rows or 0)

    def for_layout(self, layout: Layout) -> Settings:
        """With the layout's own name for each column that has its own tolerance, and for each field in it."""
        own: dict[str, float] = {}
        for given, share in sorted(self.by_column.items(), key=lambda item: len(item[0])):
            fields = [name for name in layout.fields if is_within(name, given)]
            if not fields:
                (column,) = require_columns([given], [*layout.columns, *layout.ignored], "tolerance")
                fields = [name for name in layout.by_name if layout.column_of(name) == column]
            own |= dict.fromkeys([*fields, *([given] if given in layout.by_name else [])], share)
        return replace(self, by_column=own)

    def reported(self) -> dict[str, Any]:
        return {
            "alpha": self.alpha,
            "tolerance": self.share if self.rows is None else None,
            "robustness": self.rows,
        }

    def recorded(self) -> dict[str, Any]:
        """What a verdict depends on besides the data. Not the seed: a new one must not buy a second try."""
        if self.rows is None:
            return {"tolerance": {"*": self.share, **self.by_column}, "alpha": self.alpha}
        return {"robustness": self.rows, "alpha": self.alpha}


def read_settings(tolerance: Tolerance, robustness: int | None, alpha: float, seed: int | None) -> Settings:
    if not (_is_number(alpha) and 0 < alpha < 1):
        raise ValueError(f"`alpha` must be a number between 0 and 1, not {alpha!r}.")
    if robustness is not None:
        if tolerance not in (DEFAULT_TOLERANCE, None):
            raise ValueError("Give either `tolerance` (a share of rows) or `robustness` (a count), not both.")
        if not (_is_number(robustness) and robustness >= 0 and float(robustness).is_integer()):
            raise ValueError(f"`robustness` must be a whole number of rows, 0 or more, not {robustness!r}.")
        return Settings(0.0, {}, int(robustness), float(alpha), read_seed(seed))
    shares = (
        {str(name): _share(share) for name, share in tolerance.items()}
        if isinstance(tolerance, Mapping)
        else {"*": _share(tolerance)}
    )
    return Settings(shares.pop("*", DEFAULT_TOLERANCE), shares, None, float(alpha), read_seed(seed))


def read_seed(seed: int | None) -> int:
    if seed is None:
        return int(np.random.default_rng().integers(2**63))
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"`seed` must be a whole number, 0 or more, or None, not {seed!r}.")
    return int(seed)


def _share(value: Any) -> float:
    if not (_is_number(value) and 0 <= value < 1):
        raise ValueError(
            f"`tolerance` must be a share of rows from 0 up to 1, such as 0.01 for 1%, not {value!r}. "
            "For a count of rows, use `robustness`."
        )
    return float(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
