"""Labels as version 0.1 spelled them. Its baselines hold only their hashes, which can't be converted.

That spelling rested on a cell's storage, its neighbours and the version of PyArrow, so there are several.
"""

import contextlib
import datetime
import json
import re
import unicodedata
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dc_dask.cells.numbers import LARGEST_EXACT_FLOAT
from dc_dask.cells.spelling import each_text
from dc_dask.cells.storage import text_array
from dc_dask.cells.text import Labels, distinct_cells, hash_texts, is_text, matches, read_labels, to_arrow
from dc_dask.cells.values import UUID_BYTES

# Arrow prints floats from here on with an exponent.
_FIRST_EXPONENT = 10**10
_LONG_WHOLE = r"^-?[1-9]\d{10,15}$"
_FRACTION = r"^[^A-Za-z.]*\.\d+([eE][+-]?\d+)?[^A-Za-z.]*$"
_UUID = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_JSON = r"^[\[{]"
# ASCII text was spelled as it is today, unless it is nested, or a number that is long or not in bare digits.
_UNUSUAL_ASCII = rf"{_FRACTION}|^\s*([\[{{(]|-?\d[eE][+-]|-?[1-9]\d{{10,15}}\s*$)"
_JSON_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?(Z|[+-]\d\d:?\d\d)?)?")
# A JSON file's records got every field that any of them had. Fields and fractions in fewer than this share of
# a batch may be those of bad rows, which the reference did not have.
_STRAY_SHARE = 0.02
# Records with more fields than this between them are maps, and would take memory by the square of their rows.
_MOST_FIELDS = 256
# Version 0.1 stopped on a column that raises one of these, so no baseline has labels for it.
_UNREADABLE = (pa.ArrowException, OverflowError, NotImplementedError)


def former_labels(column: pd.Series) -> list[Labels]:
    """The column in each way that version 0.1 could have spelled it, and that differs from today's."""
    if _is_ordinary(column):
        return []
    present = read_labels(to_arrow(column))
    seen, ways = {_row_hashes(present)}, []
    with contextlib.suppress(*_UNREADABLE):
        for printed in _printings(column, present):
            # Older versions of PyArrow decomposed letters, though asked to compose them.
            for form in ("NFKC", "NFKD") if pc.string_is_ascii(printed.texts).false_count else ("NFKC",):
                way = _tidied(printed, form)
                if (hashes := _row_hashes(way)) not in seen:
                    seen.add(hashes)
                    ways.append(way)
    return ways


def released_labels(column: pd.Series) -> Labels:
    """The column as version 0.1 spells it in the storage that it has now, with letters composed."""
    with contextlib.suppress(*_UNREADABLE):
        return _tidied(_printed(_released_array(column)), "NFKC")
    return read_labels(to_arrow(column))


def _is_ordinary(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _is_ordinary(pd.Series(column.cat.categories))
    if not (
        _is_stored_as_text(column)
        or _held(column) in ("integer", "boolean", "empty")
        or column.dtype.kind in "iub"
    ):
        return False
    array = to_arrow(column)
    if is_text(array.type):
        return not (pc.string_is_ascii(array).false_count or matches(array, _UNUSUAL_ASCII).any())
    if pa.types.is_integer(array.type):
        return all(abs(end or 0) < _FIRST_EXPONENT for end in pc.min_max(array).as_py().values())
    return True


def _held(column: pd.Series) -> str | None:
    """What pandas calls the objects in a column of objects."""
    return pd.api.types.infer_dtype(column) if column.dtype == object else None


def _is_stored_as_text(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        return is_text(column.dtype.pyarrow_dtype)
    return isinstance(column.dtype, pd.StringDtype) or _held(column) == "string"


def _row_hashes(labels: Labels) -> bytes:
    return labels.spread(hash_texts(labels.texts), 0).tobytes()


def _printings(column: pd.Series, present: Labels) -> Iterator[Labels]:
    array = _released_array(column)
    printed = _printed(array)
    yield printed
    yield from _changed(present, _LONG_WHOLE, _as_floats)
    if pa.types.is_timestamp(array.type) or pa.types.is_time64(array.type):
        yield from _in_other_units(array)
    elif pa.types.is_float16(array.type):  # some versions of PyArrow widen these
        halves = array.to_numpy(zero_copy_only=False)
        for cells in (list(halves), halves.tolist()):
            yield _printed(_each_printed(pd.Series(cells, dtype=object)))
    elif pa.types.is_nested(array.type) or _held(column) == "mixed":
        nested = column if column.dtype == object else pd.Series(array.to_pylist(), dtype=object)
        yield _printed(_each_printed(nested, swap_uuids=True))
    if not _is_stored_as_text(column):
        yield from _changed(present, _UUID, partial(each_text, lambda text: _str(uuid.UUID(text).bytes)))
    if is_text(array.type):
        yield from _changed(printed, _FRACTION, partial(pc.replace_substring, pattern=".", replacement=","))
        yield from _changed(printed, _FRACTION, partial(each_text, _with_points_between_thousands))
        counts = printed.counts()[matches(printed.texts, _JSON)].tolist()
        for stray_share in (None, 0, _STRAY_SHARE):
            yield from _changed(printed, _JSON, partial(_as_read_from_json, counts, stray_share))


def _changed(labels: Labels, pattern: str, respell: Callable[[pa.Array], pa.Array]) -> Iterator[Labels]:
    """The labels with those that match respelled. Nothing if none does."""
    if (chosen := matches(labels.texts, pattern)).any():
        texts = pc.replace_with_mask(labels.texts, chosen, respell(labels.texts.filter(chosen)))
        yield Labels(texts, labels.indices)


def _as_floats(digits: pa.Array) -> pa.Array:
    """One null turned a column of integers into floats. A code that they would round keeps its own label."""
    whole = digits.cast(pa.int64())
    floats = whole.cast(pa.float64(), safe=False).cast(pa.large_string())
    return pc.if_else(pc.less_equal(pc.abs(whole), LARGEST_EXACT_FLOAT), floats, digits)


def _in_other_units(times: pa.Array) -> Iterator[Labels]:
    """The unit showed, and differs between versions of pandas."""
    is_stamp = pa.types.is_timestamp(times.type)
    for unit in ("s", "ms", "us", "ns") if is_stamp else ("us", "ns"):
        with contextlib.suppress(pa.ArrowInvalid):  # the unit can't hold these times
            yield _printed(times.cast(pa.timestamp(unit, times.type.tz) if is_stamp else pa.time64(unit)))


def _with_points_between_thousands(fraction: str) -> str:
    whole, _, rest = fraction.partition(".")
    return re.sub(r"\d{4,18}", lambda digits: f"{int(digits[0]):,}".replace(",", "."), whole) + "," + rest


def _as_read_from_json(counts: list[int], stray_share: float | None, texts: pa.Array) -> pa.Array:
    """JSON values as Python prints them: each by itself if `stray_share` is None, else all of one type."""
    values = []
    for text in texts.to_pylist():
        try:
            values.append(json.loads(text))
        except (ValueError, RecursionError):
            values.append(text)
    with contextlib.suppress(RecursionError):
        return text_array(
            map(str, values if stray_share is None else _of_one_type(values, counts, stray_share))
        )
    return texts


def _of_one_type(values: list[Any], counts: list[int], stray_share: float) -> list[Any]:
    """What Arrow's JSON reader made of the values of one field, each of which stands for `counts` rows."""
    strays = stray_share * sum(counts)
    values = [_json_time(value) for value in values] if _are_times(values, counts, strays) else list(values)
    if sum(count for value, count in zip(values, counts, strict=True) if type(value) is float) > strays:
        values = [float(str(value)) if type(value) is int else value for value in values]

    lists = [row for row, value in enumerate(values) if isinstance(value, list)]
    if items := [item for row in lists for item in values[row]]:
        typed = iter(_of_one_type(items, [counts[row] for row in lists for _ in values[row]], stray_share))
        for row in lists:
            values[row] = [next(typed) for _ in values[row]]

    records = {row: value for row, value in enumerate(values) if isinstance(value, dict)}
    weights = [counts[row] for row in records]
    names = _usual_names(list(records.values()), weights, strays)
    if 0 < len(names) <= _MOST_FIELDS:
        fields = [
            _of_one_type([each.get(name) for each in records.values()], weights, stray_share)
            for name in names
        ]
        for row, typed_fields in zip(records, zip(*fields, strict=True), strict=True):
            own = {name: value for name, value in records[row].items() if name not in names}
            values[row] = dict(zip(names, typed_fields, strict=True)) | own
    return values


def _usual_names(records: list[dict[str, Any]], counts: list[int], strays: float) -> list[str]:
    """The fields that more than `strays` rows have, in the order first seen. Stray shapes are seen last."""
    shapes: Counter[tuple[str, ...]] = Counter()
    for record, count in zip(records, counts, strict=True):
        shapes[tuple(record)] += count
    names: Counter[str] = Counter()
    for shape in sorted(shapes, key=lambda shape: shapes[shape] <= strays):
        names.update(dict.fromkeys(shape, shapes[shape]))
    return [name for name, rows in names.items() if rows > strays]


def _are_times(values: list[Any], counts: list[int], strays: float) -> bool:
    pairs = zip(values, counts, strict=True)
    return sum(count for value, count in pairs if isinstance(_json_time(value), str)) <= strays


def _json_time(value: Any) -> Any:
    if isinstance(value, str) and _JSON_TIME.fullmatch(value):
        with contextlib.suppress(ValueError, OverflowError):
            time = datetime.datetime.fromisoformat(value)
            return time.replace(tzinfo=None) - (time.utcoffset() or datetime.timedelta(0))
    return value


# The rest is version 0.1's own reading of a column.


def _released_array(column: pd.Series) -> pa.Array:
    if _held(column) in ("mixed", "mixed-integer"):
        return _each_printed(column)
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return _each_printed(column)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if isinstance(array.dictionary if pa.types.is_dictionary(array.type) else array, pa.ExtensionArray):
        return _each_printed(column)
    # It could not read short decimals, but wider ones print alike.
    return to_arrow(column) if is_text(array.type) or pa.types.is_decimal(array.type) else array


def _printed(array: pa.Array) -> Labels:
    if pa.types.is_nested(array.type) or pa.types.is_null(array.type) or pa.types.is_float16(array.type):
        array = _each_printed(pd.Series(array.to_pylist(), dtype=object))
    values, indices = distinct_cells(array)
    try:
        texts = values.cast(pa.large_string())
    except pa.ArrowException:
        texts = _each_printed(values.to_pandas())
    return Labels(pc.utf8_trim_whitespace(texts.fill_null("")), indices)


def _tidied(printed: Labels, form: Any) -> Labels:
    texts = printed.texts
    if pc.string_is_ascii(texts).false_count:
        texts = each_text(partial(unicodedata.normalize, form), texts)
    texts = pc.replace_substring_regex(texts, r"^(-?\d+)\.00?$", r"\1")
    truths = matches(texts, r"^(True|TRUE|False|FALSE)$")
    return Labels(pc.if_else(truths, pc.ascii_lower(texts), texts), printed.indices)


def _each_printed(column: pd.Series, *, swap_uuids: bool = False) -> pa.Array:
    cells = zip(column, column.isna(), strict=True)
    return text_array(None if missing else _str(_as_lists(cell, swap_uuids)) for cell, missing in cells)


def _str(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _as_lists(value: object, swap_uuids: bool) -> object:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _as_lists(item, swap_uuids) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_lists(item, swap_uuids) for item in value]
    # A field is a UUID to some versions of PyArrow, and bytes to others.
    if swap_uuids and isinstance(value, bytes) and len(value) == UUID_BYTES:
        return uuid.UUID(bytes=value)
    return value.bytes if swap_uuids and isinstance(value, uuid.UUID) else value
