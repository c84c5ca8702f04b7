"""Reads any column as float64: NaN for a null cell, infinity for one that is not a number.

The guarantee needs a bad cell to leave its neighbours alone. So `1,234` and `1.234`, which can be read two
ways, are settled by the file or by the baseline wherever those can tell.
"""

import contextlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.cells.text import Labels, is_null_word, is_text, matches, read_labels, to_arrow

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_DURATION = r"^(-?\d+ days?,? \+?)?\d+:\d\d(:\d\d(\.\d+)?)?$"
_NUMBER = r"^[+-]?([1-9]\d{0,2}(T\d\d)*(T\d{3})+(D\d*)?|\d*D\d+([eE][+-]?\d+)?)$"
_WITH_DECIMAL_COMMA = _NUMBER.replace("D", ",").replace("T", r"\.")
_WITH_DECIMAL_POINT = _NUMBER.replace("D", r"\.").replace("T", ",")
_TELLING_SHARE = 0.05


def read_numbers(column: pd.Series, comma: bool | None = None) -> NDArray[np.float64]:
    """Booleans are 0 and 1; durations, times of day and timestamps are seconds.

    `comma` says whether `1,234` is a decimal. If None, it is one when enough cells are such as `3,5`.
    """
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return column.to_numpy().astype(np.float64, copy=False)
    # A file reader sets this when the file as a whole has decimal commas.
    return numbers_in(to_arrow(column), comma, comma_file=column.attrs.get("decimal") == ",")


def numbers_in(
    array: pa.Array, comma: bool | None = None, *, comma_file: bool = False
) -> NDArray[np.float64]:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return numbers_in(array.dictionary_decode(), comma, comma_file=comma_file)
    if pa.types.is_date(kind):
        return numbers_in(array.cast(pa.timestamp("ms")))
    if pa.types.is_temporal(kind) and hasattr(kind, "unit"):
        ticks = array.view(pa.int64() if kind.bit_width == 64 else pa.int32())
        return numbers_in(ticks) / _PER_SECOND[kind.unit]
    quick = array
    if comma_file and is_text(kind):  # a point is never plain here, so it must fail the cast
        quick = pc.replace_substring(pc.replace_substring(array, ".", "_"), ",", ".")
    with contextlib.suppress(pa.ArrowException):
        quick[:64].cast(pa.float64(), safe=False)  # Arrow is slow to give up on a long column
        return quick.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    labels = read_labels(array)
    return labels.spread(_parse(labels, comma, comma_file), np.nan)


def settle_comma(column: pd.Series) -> bool | None:
    """What a reference column implies for `1,234` in later batches; None if it could be either."""
    numbers = read_numbers(column)
    finite = np.isfinite(numbers)
    if not np.array_equal(numbers[finite], read_numbers(column, False)[finite]):
        return True
    small_fractions = (np.abs(numbers[finite]) < 1000) & (numbers[finite] % 1 != 0)
    return None if small_fractions.sum() > finite.sum() / 2 else False


def _parse(labels: Labels, comma: bool | None, comma_file: bool) -> NDArray[np.float64]:
    numbers = np.full(len(labels.texts), np.nan)
    plain = matches(labels.texts, _PLAIN) & (not comma_file)
    numbers[plain] = labels.texts.filter(plain).cast(pa.float64()).to_numpy()
    odd = ~plain & ~is_null_word(labels.texts)
    if not odd.any():
        return numbers
    texts = labels.texts.filter(odd)
    values = np.full(len(texts), np.inf)
    values[matches(texts, r"(?i)^true$")] = 1
    values[matches(texts, r"(?i)^false$")] = 0
    if (durations := matches(texts, _DURATION)).any():
        values[durations] = _seconds(texts.filter(durations))
    bare = _without_separators(
        _undecorated(texts), labels.counts()[odd] / len(labels.indices), comma, comma_file
    )
    readable = matches(bare, _PLAIN)
    values[readable] = bare.filter(readable).cast(pa.float64()).to_numpy()
    numbers[odd] = np.where(pc.ends_with(texts, "%"), values / 100, values)
    return numbers


def _seconds(texts: pa.Array) -> NDArray[np.float64]:
    complete = pc.replace_substring_regex(texts, r"^(\d+:\d\d)$", r"\1:00")
    seconds = pd.to_timedelta(complete.to_pylist(), errors="coerce").total_seconds().to_numpy()
    return np.where(np.isnan(seconds), np.inf, seconds)


def _undecorated(texts: pa.Array) -> pa.Array:
    for pattern, replacement in (
        (r" *[$€£¥₹%] *|^'", ""),
        (r"[ '’](\d{3})", r"\1"),
        ("^[−–]", "-"),
        (r"^\((.+)\)$|^(.+)-$", r"-\1\2"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _without_separators(
    texts: pa.Array, shares: NDArray[np.float64], comma: bool | None, comma_file: bool
) -> pa.Array:
    fits_comma, fits_point = matches(texts, _WITH_DECIMAL_COMMA), matches(texts, _WITH_DECIMAL_POINT)
    only_comma = fits_comma & ~fits_point
    if comma is None:
        comma = shares[only_comma].sum() > max(_TELLING_SHARE, shares[fits_point & ~fits_comma].sum())
    by_comma = fits_comma if comma_file else only_comma | (fits_comma & matches(texts, ",") & comma)
    as_comma = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
    as_point = pc.if_else(fits_point, pc.replace_substring(texts, ",", ""), texts)
    return pc.if_else(by_comma, as_comma, as_point)
