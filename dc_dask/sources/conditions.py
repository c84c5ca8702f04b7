"""Conditions on one column. `keeps` decides each row, so a back end need only skip what is sure to fail."""

import datetime
import math
import numbers
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.cells.numbers import LARGEST_EXACT_FLOAT, read_numbers
from dc_dask.cells.text import to_arrow
from dc_dask.cells.times import DAY, is_timestamp, needs_day_order, puts_day_first, read_seconds
from dc_dask.sources.calendar import NO_BATCH, YEARS_1_TO_9999, is_time, start_of, value_labels
from dc_dask.stats.arrays import Mask

Number = int | float

BIGINTS = range(-(2**63), 2**63)

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_STARTS_AS_DATE = re.compile(r"\d{4}-\d\d($|-\d\d)")


@dataclass(frozen=True)
class TimeRange:
    """In seconds of the wall clock. An open end is infinite."""

    column: Hashable
    start: float
    stop: float
    day_first: bool | None = None

    def keeps(self, cells: pd.Series) -> Mask:
        is_open_question = self.day_first is None and needs_day_order(cells)
        seconds = read_seconds(cells, puts_day_first(cells) if is_open_question else self.day_first)
        return is_time(seconds) & (seconds >= self.start) & (seconds < self.stop)

    def moments(self) -> tuple[datetime.datetime, datetime.datetime]:
        """The two ends, widened to whole seconds."""
        return _moment(np.floor(self.start)), _moment(np.ceil(self.stop))

    def days(self) -> tuple[datetime.date, datetime.date]:
        """The first and the last day that it touches."""
        return _moment(np.floor(self.start)).date(), _moment(np.ceil(self.stop) - 1).date()


@dataclass(frozen=True)
class NumberRange:
    """An open end is infinite."""

    column: Hashable
    start: Number
    stop: Number

    def keeps(self, cells: pd.Series) -> Mask:
        if cells.dtype != object and is_timestamp(to_arrow(cells[:0]).type):
            raise ValueError(f"Column {self.column!r} holds times, so give dates or times as its bounds.")
        amounts = read_numbers(cells)
        return np.isfinite(amounts) & _reach(cells, amounts, self.start) & ~_reach(cells, amounts, self.stop)


@dataclass(frozen=True)
class TextRange:
    """In the order of code points."""

    column: Hashable
    start: str | None
    stop: str | None

    def keeps(self, cells: pd.Series) -> Mask:
        indices, labels = value_labels(cells)
        return np.array([label != NO_BATCH and self._holds(label) for label in labels])[indices]

    def _holds(self, label: str) -> bool:
        return (self.start is None or self.start <= label) and (self.stop is None or label < self.stop)


@dataclass(frozen=True)
class Among:
    """Cells are compared as labels, so 7, 7.0 and "7" are one value. `NO_BATCH` stands for null."""

    column: Hashable
    labels: tuple[str, ...]

    @classmethod
    def of(cls, column: Hashable, values: Iterable[Any]) -> Among:
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise TypeError(f"`values` is a collection, such as [{values!r}].")
        cells = list(values)
        cells += [int(cell) for cell in cells if isinstance(cell, bool | np.bool_)]  # as SQLite stores them
        indices, labels = value_labels(pd.Series(cells, dtype=object))
        return cls(column, tuple(sorted({labels[index] for index in indices})))

    def keeps(self, cells: pd.Series) -> Mask:
        indices, labels = value_labels(cells)
        return pd.Index(labels, dtype=object).isin(self.labels)[indices]

    @property
    def wants_nulls(self) -> bool:
        return NO_BATCH in self.labels

    @property
    def integers(self) -> list[int]:
        return sorted(int(label) for label in self.labels if _NUMBER.fullmatch(label) and "." not in label)

    @property
    def times(self) -> TimeRange:
        """A range that holds every stored date or time that is kept."""
        days = [day for label in self.labels if (day := start_of(label.partition(" ")[0])) is not None]
        return TimeRange(self.column, min(days, default=math.inf), max(days, default=-math.inf) + DAY)


Condition = TimeRange | NumberRange | TextRange | Among


def range_of(column: Hashable, start: Any, stop: Any) -> Condition:
    """The bounds say how cells are read: as times, as numbers or as text."""
    low, high = _bound(start), _bound(stop)
    given = [bound for bound in (low, high) if bound is not None]
    if all(isinstance(bound, pd.Timestamp) for bound in given):
        return TimeRange(
            column,
            -math.inf if low is None else low.timestamp(),
            math.inf if high is None else high.timestamp(),
        )
    if all(isinstance(bound, Number) for bound in given):
        return NumberRange(column, -math.inf if low is None else low, math.inf if high is None else high)
    if all(isinstance(bound, str) for bound in (start, stop) if bound is not None):
        return TextRange(column, start, stop)
    raise TypeError(f"The bounds {start!r} and {stop!r} must both be times, both numbers or both text.")


def _bound(value: Any) -> Any:
    if value is None:
        return None
    if pd.isna(value) is True:
        raise ValueError(f"A bound is {value!r}. For an open end, give None.")
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    if isinstance(value, datetime.date | np.datetime64) or _STARTS_AS_DATE.match(str(value)):
        return pd.Timestamp(value.start_time if isinstance(value, pd.Period) else value).tz_localize(None)
    if isinstance(value, numbers.Real | Decimal):
        return int(value) if math.isfinite(value) and value == int(value) else float(value)  # type: ignore[arg-type]
    return value


def _moment(seconds: float) -> datetime.datetime:
    """The nearest within the years that Python and SQL have."""
    return np.datetime64(int(np.clip(seconds, *YEARS_1_TO_9999)), "s").item()


def _reach(cells: pd.Series, amounts: NDArray[np.float64], bound: Number) -> Mask:
    """Whether each cell is at least the bound. Long codes that round to the same float go by their digits."""
    reached = amounts >= float(bound)
    if LARGEST_EXACT_FLOAT <= abs(bound) < math.inf:
        ties = amounts == float(bound)
        indices, labels = value_labels(cells[ties])
        exact = [not _NUMBER.fullmatch(label) or Decimal(label) >= bound for label in labels]
        reached[ties] = np.array(exact)[indices]
    return reached
