"""Reads any column as float64: NaN for a null cell, infinity for one that is not a number.

The guarantee needs a bad cell to leave its neighbours alone. So `1,234`, which can be read two ways, is
settled by the baseline wherever that can tell.
"""

import contextlib
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.cells.text import Labels, is_null_word, is_text, matches, read_labels, to_arrow

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MOMENTS = ("date", "datetime", "datetime64")
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# With `_PLAIN`, all that Arrow's cast takes. A cell must read alike when a neighbour makes that cast fail.
_NOT_FINITE = r"(?i)^[+-]?(inf|infinity|nan(\(\w*\))?)$"
_CLOCK_DURATION = r"(-?\d+ days?,? \+?)?\d+:\d\d(:\d\d(\.\d+)?)?"
_ISO_DURATION = r"-?P(\d+[WD]|(\d+D)?T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)"
_SHORT_DURATION = r"(\d+h ?\d+m|(\d+h ?)?(\d+m ?)?\d+(\.\d+)?s)"
_DURATION = f"^({_CLOCK_DURATION}|{_ISO_DURATION}|{_SHORT_DURATION})$"
# T stands for the mark between thousands, and D for the decimal mark.
_NUMBER = r"^[+-]?([1-9]\d{0,2}(T\d\d)*(T\d{3})+(D\d*)?|\d*D\d+([eE][+-]?\d+)?)$"
_WITH_DECIMAL_COMMA = _NUMBER.replace("D", ",").replace("T", r"\.")
_WITH_DECIMAL_POINT = _NUMBER.replace("D", r"\.").replace("T", ",")
# Far above the default tolerance, so that a few bad cells can't decide how the others are read.
_TELLING_SHARE = 0.05
# Arrow is slow to give up a cast of a long column, so it tries this many cells first.
_TRIAL_CELLS = 64
# Floats hold every whole number up to this one, and beyond it only some.
LARGEST_EXACT_FLOAT = 2**53
_EXACT_POWERS_OF_TEN = range(23)
_LONG_WHOLE = r"^\s*[+-]?0*([1-9]\d{15,})(\.0*)?\s*$"


def read_numbers(column: pd.Series, comma: bool | None = None) -> NDArray[np.float64]:
    """Booleans are 0 and 1; durations, times of day and timestamps are seconds. A year is its number.

    `comma` says whether `1,234` is a decimal. If None, it is one when enough cells are such as `3,5`.
    """
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return column.to_numpy().astype(np.float64, copy=False)
    if isinstance(column.dtype, pd.PeriodDtype) and column.dtype.name.startswith("period[Y"):
        return np.where(column.isna(), np.nan, column.dt.year)
    array = to_arrow(column)
    if column.dtype == object and is_text(array.type) and pd.api.types.infer_dtype(column) in _MOMENTS:
        array = to_arrow(pd.to_datetime(column, utc=True, errors="coerce"))  # of several zones or types
    return numbers_in(array, comma)


def numbers_in(array: pa.Array, comma: bool | None = None) -> NDArray[np.float64]:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return numbers_in(array.dictionary_decode(), comma)
    if pa.types.is_date(kind):
        return numbers_in(array.cast(pa.timestamp("ms")))
    if pa.types.is_temporal(kind) and hasattr(kind, "unit"):
        ticks = array.view(pa.int64() if kind.bit_width == 64 else pa.int32())
        return numbers_in(ticks) / _PER_SECOND[kind.unit]
    if pa.types.is_decimal(kind):
        return _from_decimals(array)
    with contextlib.suppress(pa.ArrowException):
        array[:_TRIAL_CELLS].cast(pa.float64(), safe=False)
        return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    labels = read_labels(array)
    return labels.spread(_parse(labels, comma), np.nan)


def _from_decimals(array: pa.Array) -> NDArray[np.float64]:
    """The nearest floats. Arrow's cast misses them by a bit, so that a stored 0.10 is not the 0.1 typed."""
    kind = array.type
    if kind.bit_width != 128 or kind.scale not in _EXACT_POWERS_OF_TEN or not len(array):
        return numbers_in(array.cast(pa.large_string()))
    words = np.frombuffer(array.buffers()[1], np.int64, 2 * (array.offset + len(array)))
    low, high = words.reshape(-1, 2)[array.offset :].T
    numbers = low / 10.0**kind.scale
    if 10**kind.precision > LARGEST_EXACT_FLOAT:
        is_long = (high != low >> 63) | (low > LARGEST_EXACT_FLOAT) | (low < -LARGEST_EXACT_FLOAT)
        numbers[is_long] = numbers_in(array.filter(is_long).cast(pa.large_string()))
    if array.null_count:
        numbers[array.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return numbers


def is_long_code(column: pd.Series) -> NDArray[np.bool_]:
    """Which cells hold every digit of a whole number beyond ±2⁵³. As numbers they would lose some."""
    if column.dtype == object:  # a float has lost them already
        column = column.mask(np.array([isinstance(cell, float | np.floating) for cell in column], bool))
    return _long_codes_in(to_arrow(column))


def _long_codes_in(array: pa.Array) -> NDArray[np.bool_]:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _long_codes_in(array.dictionary_decode())
    if pa.types.is_integer(kind):
        whole = array.fill_null(0).to_numpy()
        return (whole > LARGEST_EXACT_FLOAT) | (whole < -LARGEST_EXACT_FLOAT)
    if pa.types.is_decimal(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        labels = read_labels(array)
        return labels.spread(_long_codes_in(labels.texts), False)
    if not is_text(kind):
        return np.zeros(len(array), bool)
    is_long = matches(array, _LONG_WHOLE)
    digits = pc.replace_substring_regex(array.filter(is_long), _LONG_WHOLE, r"\1")
    limit = str(LARGEST_EXACT_FLOAT)
    beyond = pc.or_(pc.greater(pc.binary_length(digits), len(limit)), pc.greater(digits, limit))
    return pc.replace_with_mask(is_long, is_long, beyond).to_numpy(zero_copy_only=False)


def settle_comma(column: pd.Series, read: Callable[..., NDArray[np.float64]] = read_numbers) -> bool | None:
    """What a reference column implies for `1,234` in later batches; None if it could be either."""
    numbers = read(column)
    finite = np.isfinite(numbers)
    if not np.array_equal(numbers[finite], read(column, False)[finite]):
        return True
    # Only a fraction below 1000 can be written as 1,234 with a decimal comma.
    small_fractions = (np.abs(numbers[finite]) < 1000) & (numbers[finite] % 1 != 0)
    return None if small_fractions.sum() > finite.sum() / 2 else False


def _parse(labels: Labels, comma: bool | None) -> NDArray[np.float64]:
    numbers = np.full(len(labels.texts), np.nan)
    plain = matches(labels.texts, f"{_PLAIN}|{_NOT_FINITE}")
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
    bare = _without_separators(_undecorated(texts), labels.counts()[odd] / len(labels.indices), comma)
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
        (r" *[$€£¥₹%] *|^'", ""),  # units, and the quote that keeps a spreadsheet's cell as text
        (r"[ '’](\d{3})", r"\1"),  # marks between thousands
        ("^[−–]", "-"),
        (r"^\((.+)\)$|^(.+)-$", r"-\1\2"),  # an accountant's minus
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _without_separators(texts: pa.Array, shares: NDArray[np.float64], comma: bool | None) -> pa.Array:
    fits_comma, fits_point = matches(texts, _WITH_DECIMAL_COMMA), matches(texts, _WITH_DECIMAL_POINT)
    only_comma = fits_comma & ~fits_point
    if comma is None:
        comma = bool(shares[only_comma].sum() > max(_TELLING_SHARE, shares[fits_point & ~fits_comma].sum()))
    by_comma = only_comma | (fits_comma & matches(texts, ",") & comma)
    as_comma = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
    as_point = pc.if_else(fits_point, pc.replace_substring(texts, ",", ""), texts)
    return pc.if_else(by_comma, as_comma, as_point)
