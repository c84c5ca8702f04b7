"""Recognises and reads dates and times, whether stored as such, as text or as a count since 1970."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dc_dask.cells.numbers import numbers_in
from dc_dask.cells.text import Labels, is_null_word, matches, read_labels, to_arrow

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_CLOCK = r"([T, ]+\d{1,2}:\d\d.{0,40})?"
_YEAR_FIRST = rf"[12]\d{{3}}[-/.](0?[1-9]|1[0-2])[-/.]{_DAY}|[12]\d{{3}}-(0[1-9]|1[0-2])"
_YEAR_LAST = rf"{_DAY}[-/]{_DAY}[-/]([12]\d)?\d\d"
_DOTTED = rf"{_DAY}\.{_DAY}\.[12]\d{{3}}|[0-3]\d\.[01]\d\.\d\d"
_WORDED = rf"([a-z]{{3,9}},? )?({_DAY}[ -]{_MONTH}|{_MONTH} {_DAY})[, -]+([12]\d)?\d\d"
_DATE = rf"(?i)^({_YEAR_FIRST}|{_YEAR_LAST}|{_DOTTED}|{_WORDED}){_CLOCK}$"
_TIMELY_NAME = re.compile(r"time|date|epoch|created|updated|(^|[_ ])(ts|at|dt|day)($|[_ ])", re.IGNORECASE)
_EPOCH_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_EPOCH_SECONDS = (9e8, 2.5e9)  # 1998 to 2049


def is_timestamp(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def looks_like_date(texts: pa.Array | list[str]) -> NDArray[np.bool_]:
    return matches(texts, _DATE)


def is_numeric_time(name: str, numbers: NDArray[np.float64]) -> bool:
    """Whether the name and the values both say that numbers are times, as 20130401 or 1364774400 are."""
    finite = numbers[np.isfinite(numbers)]
    if not (_TIMELY_NAME.search(name) and len(finite)):
        return False
    return _epoch_unit(finite) is not None or bool(_compact_dates(finite).notna().mean() > 0.9)


def read_times(column: pd.Series, day_first: bool | None = None) -> pd.Series | None:
    """The column as wall-clock timestamps, or None if it does not hold times.

    Unless `day_first` is given, days past the twelfth settle how 03/04/2013 is read.
    """
    array = to_arrow(column)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if is_timestamp(array.type):
        return array.to_pandas(date_as_object=False).dt.tz_localize(None)
    labels = read_labels(array)
    dated = looks_like_date(labels.texts)
    if labels.counts()[dated].sum() > labels.counts()[~dated & ~is_null_word(labels.texts)].sum():
        return _parse_dates(labels, dated, str(column.name), day_first)
    numbers = numbers_in(array)
    if not is_numeric_time(str(column.name), numbers):
        return None
    unit = _epoch_unit(numbers[np.isfinite(numbers)])
    if unit is None:
        return _compact_dates(numbers)
    seconds = numbers / _EPOCH_UNITS[unit]
    return pd.Series(pd.to_datetime(np.where(np.abs(seconds) < 9e9, seconds, np.nan), unit="s"))


def _epoch_unit(numbers: NDArray[np.float64]) -> str | None:
    low, high = np.quantile(numbers, [0.05, 0.95], method="nearest")
    first, last = _EPOCH_SECONDS
    return next((unit for unit, per in _EPOCH_UNITS.items() if first < low / per <= high / per < last), None)


def _compact_dates(numbers: NDArray[np.float64]) -> pd.Series:
    plausible = np.where((numbers > 19000000) & (numbers < 21000000), numbers, 0).astype(np.int64)
    return pd.to_datetime(pd.Series(plausible).astype(str), format="%Y%m%d", errors="coerce")


def _parse_dates(labels: Labels, dated: NDArray[np.bool_], name: str, day_first: bool | None) -> pd.Series:
    texts = labels.texts.to_pandas().where(dated)
    # The wall clock decides a row's day, as it does for stored times, so any offset is dropped.
    texts = texts.str.replace(r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$", r"\1", regex=True)
    times = pd.to_datetime(texts, format="ISO8601", errors="coerce")
    rest = texts.where(times.isna())
    if rest.notna().any():
        day_first = puts_day_first(rest, name) if day_first is None else day_first
        others = pd.to_datetime(rest, format="mixed", dayfirst=bool(day_first), errors="coerce", utc=True)
        times = times.astype("datetime64[us]").fillna(others.dt.tz_localize(None).dt.as_unit("us"))
    return pd.Series(labels.spread(times.to_numpy(), "NaT"))


def puts_day_first(texts: pd.Series, name: str) -> bool | None:
    """None if no date among the texts starts with a day or a month in digits."""
    parts = texts.str.extract(r"^(\d\d?)[-/](\d\d?)[-/]").dropna().astype(int)
    if parts.empty:
        return True if texts.str.match(r"\d\d?\.").any() else None
    day_first, month_first = (parts > 12).sum()
    if day_first == month_first and (parts[0] != parts[1]).any():
        example = texts[(parts[0] != parts[1]).idxmax()]
        raise ValueError(
            f"Column {name!r} holds dates such as {example!r}, which may put the day or the month first. "
            "Write them as YYYY-MM-DD, or convert the column to dates."
        )
    return bool(day_first > month_first)
