"""Recognises and reads dates and times, whether stored as such, as text or as numbers."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.cells.numbers import numbers_in
from dc_dask.cells.text import Labels, is_text, matches, read_labels, to_arrow
from dc_dask.stats.arrays import Floats

DAY = 86_400.0
YEAR = 365.25 * DAY
TICKS_A_SECOND = (1.0, 1e3, 1e6, 1e9)
EPOCH_SECONDS = (9e8, 2.5e9)  # 1998 to 2049
_COMPACT_DATES = (19000101, 21001231)

_SHORT_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MONTH = rf"{_SHORT_MONTH}[a-z]*\.?"
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_CLOCK = r"([T, ]+\d{1,2}:\d\d.{0,40})?"
_YEAR_FIRST = rf"[12]\d{{3}}[-/.](0?[1-9]|1[0-2])[-/.]{_DAY}|[12]\d{{3}}-(0[1-9]|1[0-2])"
_YEAR_LAST = rf"{_DAY}[-/]{_DAY}[-/]([12]\d)?\d\d"
_DOTTED = rf"{_DAY}\.{_DAY}\.[12]\d{{3}}|[0-3]\d\.[01]\d\.\d\d"
_WORDED = rf"([a-z]{{3,9}},? )?({_DAY}[ -]{_MONTH}|{_MONTH} {_DAY})[, -]+([12]\d)?\d\d"
_DATE = rf"(?i)^({_YEAR_FIRST}|{_YEAR_LAST}|{_DOTTED}|{_WORDED}){_CLOCK}$"
# Other systems' spellings, and what makes of each one of those above.
_DIALECTS = [
    (rf"(?i)^(\d\d)[/-]?{_SHORT_MONTH}[/-]?(\d{{4}}|\d\d)(?::| |$)", r"\1 \2 \3 "),  # SAS, Oracle, web logs
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:\6"),  # ISO 8601, basic
    (r"^(\d{4}-\d\d-\d\d|\d\d \w{3} \d+)[ -](\d\d)\.(\d\d)\.(\d\d)", r"\1 \2:\3:\4"),  # Db2, Oracle
    (r"^\w{3} (\w{3}) +(\d\d?) ([\d:]{8})(?: [A-Z]{3,4})? (\d{4})$", r"\2 \1 \4 \3"),  # C's, and Java's
]
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
_DAY_AND_MONTH = r"^(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/]"


class AmbiguousDatesError(ValueError):
    """Dates such as 03/04/2013, with none among them to tell whether the day or the month comes first."""


def is_timestamp(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def looks_like_date(texts: pa.Array) -> NDArray[np.bool_]:
    return matches(_in_common_spelling(texts), _DATE)


def needs_day_order(column: pd.Series) -> bool:
    """Whether the column has dates whose reading depends on `day_first`."""
    array = to_arrow(column)
    return _may_be_text(array) and bool(matches(read_labels(array).texts, _DAY_AND_MONTH).any())


def puts_day_first(column: pd.Series) -> bool | None:
    """What the days past the twelfth say. None if no date starts with a day or a month in digits."""
    array = to_arrow(column)
    if not _may_be_text(array):
        return None
    texts = read_labels(array).texts
    texts = texts.filter(looks_like_date(texts) & matches(texts, _DAY_AND_MONTH))
    if not len(texts):
        return None
    first, second = (numbers_in(part) for part in pc.extract_regex(texts, _DAY_AND_MONTH).flatten())
    day_first, month_first = np.count_nonzero(first > 12), np.count_nonzero(second > 12)
    if day_first == month_first:
        example = texts[int(np.argmax(first != second))].as_py()
        raise AmbiguousDatesError(
            f"Column {column.name!r} holds dates such as {example!r}, which may put the day or the month "
            "first. Write them as YYYY-MM-DD, or convert the column to dates."
        )
    return bool(day_first > month_first)


def read_seconds(column: pd.Series, day_first: bool | None = None, ticks: float | None = None) -> Floats:
    """Each cell's wall clock, in seconds since 1970: NaN if it is null, and infinity if it is no time.

    A number counts `ticks` to the second. If that is None, its size tells: 20130401, 1364774400 and so on.
    """
    if column.dtype == object and pd.api.types.infer_dtype(column) == "datetime":
        column = column.map(_without_zone, na_action="ignore")  # Arrow would move all to the first one's zone
    array = to_arrow(column)
    if pa.types.is_dictionary(array.type) and is_timestamp(array.type.value_type):
        array = array.dictionary_decode()
    if is_timestamp(array.type):
        return numbers_in(pc.local_timestamp(array) if getattr(array.type, "tz", None) else array)
    if not _may_be_text(array):
        return _from_numbers(numbers_in(array), ticks)
    labels = read_labels(array)
    dated = looks_like_date(labels.texts)
    seconds = np.empty(len(dated))
    seconds[dated] = _from_dates(labels.texts.filter(dated), day_first)
    seconds[~dated] = _from_numbers(numbers_in(labels.texts.filter(~dated)), ticks)
    return labels.spread(seconds, np.nan)


def mostly_dates(labels: Labels, present: int, share: float) -> bool:
    return bool(labels.counts()[looks_like_date(labels.texts)].sum() > share * present)


def epoch_ticks(numbers: Floats) -> Floats:
    """For each number, the ticks to a second at which it is a time of our years; NaN if there are none."""
    ticks = np.full(len(numbers), np.nan)
    for each in TICKS_A_SECOND:
        ticks[(numbers > EPOCH_SECONDS[0] * each) & (numbers < EPOCH_SECONDS[1] * each)] = each
    return ticks


def compact_dates(numbers: Floats) -> Floats:
    """Seconds for numbers such as 20130401, and NaN for all others."""
    seconds = np.full(len(numbers), np.nan)
    plausible = (
        (numbers >= _COMPACT_DATES[0]) & (numbers <= _COMPACT_DATES[1]) & (numbers == np.floor(numbers))
    )
    distinct, places = np.unique(numbers[plausible].astype(np.int64), return_inverse=True)
    if len(distinct):
        dates = pd.to_datetime(pd.Series(distinct.astype(str)), format="%Y%m%d", errors="coerce")
        seconds[plausible] = _seconds_of(dates)[places]
    return seconds


def _may_be_text(array: pa.Array) -> bool:
    return not (pa.types.is_primitive(array.type) or pa.types.is_decimal(array.type)) or is_text(array.type)


def _in_common_spelling(texts: pa.Array) -> pa.Array:
    others = matches(texts, "|".join(f"(?:{pattern})" for pattern, _ in _DIALECTS))
    if not others.any():
        return texts
    respelled = texts.filter(others)
    for pattern, replacement in _DIALECTS:
        respelled = pc.replace_substring_regex(respelled, pattern, replacement)
    return pc.replace_with_mask(texts, others, pc.ascii_rtrim_whitespace(respelled))


def _without_zone(time: datetime.datetime) -> datetime.datetime:
    return time.replace(tzinfo=None)


def _from_numbers(numbers: Floats, ticks: float | None) -> Floats:
    if ticks is not None:
        return numbers / ticks
    seconds = np.fmax(numbers / epoch_ticks(numbers), compact_dates(numbers))
    return np.where(np.isnan(seconds) & ~np.isnan(numbers), np.inf, seconds)


def _from_dates(texts: pa.Array, day_first: bool | None) -> Floats:
    # The wall clock decides a row's day, as it does for stored times, so any offset is dropped.
    cells = pc.replace_substring_regex(_in_common_spelling(texts), _OFFSET, r"\1").to_pandas()
    seconds = _seconds_of(pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True))
    dotted = matches(texts, r"^\d\d?\.")  # nobody writes the month first with dots
    by_setting = matches(texts, _DAY_AND_MONTH) & bool(day_first)
    for first in (True, False):
        rest = np.isnan(seconds) & ((dotted | by_setting) == first)
        if rest.any():
            times = pd.to_datetime(cells[rest], format="mixed", dayfirst=first, errors="coerce", utc=True)
            seconds[rest] = _seconds_of(times)
    return np.where(np.isnan(seconds), np.inf, seconds)


def _seconds_of(times: pd.Series) -> Floats:
    return np.array(numbers_in(pa.array(times, from_pandas=True)))
