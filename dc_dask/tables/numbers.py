"""Reads any column as float64: NaN for a null cell, infinity for one that is not a number."""

import contextlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.tables.text import is_null_word, is_text, matches, read_labels, to_arrow

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_DURATION = r"^(-?\d+ days?,? \+?)?\d+:\d\d(:\d\d(\.\d+)?)?$"
# Each is written for a decimal comma; swapping the two marks gives the pattern for a decimal point.
_GROUPED = r"^[+-]?[1-9]\d{0,2}(T\d\d)*(T\d{3})+(D\d*)?$"
_FRACTION = r"^[+-]?\d*D\d+([eE][+-]?\d+)?$"


def read_numbers(column: pd.Series) -> NDArray[np.float64]:
    """Booleans are 0 and 1; durations, times of day and timestamps are seconds."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return column.to_numpy().astype(np.float64, copy=False)
    # A file reader sets this when other cells of the file prove a decimal comma.
    return numbers_in(to_arrow(column), comma=column.attrs.get("decimal") == ",")


def numbers_in(array: pa.Array, *, comma: bool = False) -> NDArray[np.float64]:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return numbers_in(array.dictionary_decode(), comma=comma)
    if pa.types.is_date(kind):
        return numbers_in(array.cast(pa.timestamp("ms")))
    if pa.types.is_temporal(kind) and hasattr(kind, "unit"):
        return (
            numbers_in(array.view(pa.int64() if kind.bit_width == 64 else pa.int32()))
            / _PER_SECOND[kind.unit]
        )
    if not (comma and is_text(kind)):
        with contextlib.suppress(pa.ArrowException):
            array[:64].cast(pa.float64(), safe=False)  # Arrow is slow to give up on a long column
            return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    labels = read_labels(array)
    return labels.spread(_parse(labels.texts, comma), np.nan)


def _parse(texts: pa.Array, comma: bool) -> NDArray[np.float64]:
    numbers = np.where(is_null_word(texts), np.nan, np.inf)
    plain = matches(texts, _PLAIN)
    if not (plain | np.isnan(numbers)).all():
        numbers[matches(texts, r"(?i)^true$")] = 1
        numbers[matches(texts, r"(?i)^false$")] = 0
        durations = matches(texts, _DURATION)
        numbers[durations] = _seconds(texts.filter(durations))
    percent = pc.ends_with(texts, "%").to_numpy(zero_copy_only=False)
    if comma or matches(texts.filter(~plain), r"\d").any():
        texts = _without_separators(_undecorated(texts), comma)
        plain = matches(texts, _PLAIN)
    numbers[plain] = texts.filter(plain).cast(pa.float64()).to_numpy()
    numbers[percent] /= 100
    return numbers


def _seconds(texts: pa.Array) -> NDArray[np.float64]:
    complete = pc.replace_substring_regex(texts, r"^(\d+:\d\d)$", r"\1:00")
    seconds = pd.to_timedelta(complete.to_pylist(), errors="coerce").total_seconds().to_numpy()
    return np.where(np.isnan(seconds), np.inf, seconds)


def _undecorated(texts: pa.Array) -> pa.Array:
    for pattern, replacement in (
        (r"\p{Zs}*[$€£¥₹%]\p{Zs}*|^'", ""),
        (r"[\p{Zs}'’](\d{3})", r"\1"),
        ("^[−–]", "-"),
        (r"^\((.+)\)$|^(.+)-$", r"-\1\2"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _without_separators(texts: pa.Array, comma: bool) -> pa.Array:
    """Cells such as 3,5 or 1,234.5 can be read one way only. They settle how 1,234 and 1.234 are read."""
    fits_comma, fits_point = (
        matches(texts, f"{_GROUPED}|{_FRACTION}".replace("D", decimal).replace("T", thousands))
        for decimal, thousands in ((",", r"\."), (r"\.", ","))
    )
    only_comma, only_point = fits_comma & ~fits_point, fits_point & ~fits_comma
    # One stray cell must not turn the reading of a whole column.
    doubt = 0.5 + 0.02 * (fits_comma & fits_point).sum()
    comma_rules = only_comma.sum() - only_point.sum() > (-doubt if comma else doubt)
    as_comma = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
    as_point = pc.if_else(fits_point, pc.replace_substring(texts, ",", ""), texts)
    return pc.if_else(fits_comma if comma_rules else only_comma, as_comma, as_point)
