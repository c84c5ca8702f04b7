"""Labels as version 0.1 spelled them. Its baselines hold only their hashes, which can't be converted.

That spelling rested on a cell's storage, its neighbours and the version of PyArrow, so there are several.
"""

import contextlib
import re
import uuid
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dc_dask.cells import released
from dc_dask.cells.numbers import LARGEST_EXACT_FLOAT
from dc_dask.cells.released import each_printed, objects_in, printed
from dc_dask.cells.released_json import as_read_from_json
from dc_dask.cells.spelling import each_text, is_ascii
from dc_dask.cells.text import Labels, hash_texts, is_text, matches, read_labels, to_arrow
from dc_dask.cells.values import UUID_BYTES

# Arrow prints floats from here on with an exponent.
_FIRST_EXPONENT = 10**10
_LONG_WHOLE = r"^-?[1-9]\d{10,15}$"
_FRACTION = r"^[^A-Za-z.]*\.\d+([eE][+-]?\d+)?[^A-Za-z.]*$"
_UUID = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_JSON = r"^[\[{]"
# ASCII text was spelled as it is today, unless it is nested, or a number that is long or not in bare digits.
_UNUSUAL_ASCII = rf"{_FRACTION}|^\s*([\[{{(]|-?\d[eE][+-]|-?[1-9]\d{{10,15}}\s*$)"
# A JSON file's records got every field that any of them had. Fields and fractions in fewer than this share of
# a batch may be those of bad rows, which the reference did not have.
_STRAY_SHARE = 0.02


def former_labels(column: pd.Series) -> list[Labels]:
    """The column in each way that version 0.1 could have spelled it, and that differs from today's."""
    if _is_ordinary(column):
        return []
    present = read_labels(to_arrow(column))
    seen, ways = {_row_hashes(present)}, []
    with contextlib.suppress(*released.UNREADABLE):
        for printing in _printings(column, present):
            for way in _normalised(printing):
                if (hashes := _row_hashes(way)) not in seen:
                    seen.add(hashes)
                    ways.append(way)
    return ways


def _normalised(printing: Labels) -> Iterator[Labels]:
    yield released.tidied(printing, "NFKC")
    # Older versions of PyArrow decomposed letters, though asked to compose them.
    if not is_ascii(printing.texts):
        yield released.tidied(printing, "NFKD")


def _is_ordinary(column: pd.Series) -> bool:
    """Whether every way is sure to be today's."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _is_ordinary(pd.Series(column.cat.categories))
    if not (
        _is_stored_as_text(column)
        or objects_in(column) in ("integer", "boolean", "empty")
        or column.dtype.kind in "iub"
    ):
        return False
    array = to_arrow(column)
    if is_text(array.type):
        return not (pc.string_is_ascii(array).false_count or matches(array, _UNUSUAL_ASCII).any())
    if pa.types.is_integer(array.type):
        return all(abs(end or 0) < _FIRST_EXPONENT for end in pc.min_max(array).as_py().values())
    return True


def _is_stored_as_text(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        return is_text(column.dtype.pyarrow_dtype)
    return isinstance(column.dtype, pd.StringDtype) or objects_in(column) == "string"


def _row_hashes(labels: Labels) -> bytes:
    return labels.spread(hash_texts(labels.texts), 0).tobytes()


def _printings(column: pd.Series, present: Labels) -> Iterator[Labels]:
    """The column as it is stored, and then as it might have been in the reference."""
    array = released.released_array(column)
    own = printed(array)
    yield own
    yield from _changed(present, _LONG_WHOLE, _as_floats)
    if pa.types.is_timestamp(array.type) or pa.types.is_time64(array.type):
        yield from _in_other_units(array)
    elif pa.types.is_float16(array.type):  # some versions of PyArrow widen these
        halves = array.to_numpy(zero_copy_only=False)
        yield printed(each_printed(list(halves)))
        yield printed(each_printed(halves.tolist()))
    elif pa.types.is_nested(array.type) or objects_in(column) == "mixed":
        yield printed(each_printed(column if column.dtype == object else array.to_pylist(), _swapped_uuid))
    if not _is_stored_as_text(column):
        yield from _changed(present, _UUID, partial(each_text, _uuid_as_bytes))
    if is_text(array.type):
        yield from _changed(own, _FRACTION, partial(pc.replace_substring, pattern=".", replacement=","))
        yield from _changed(own, _FRACTION, partial(each_text, _with_points_between_thousands))
        counts = own.counts()[matches(own.texts, _JSON)].tolist()
        for stray_share in (None, 0, _STRAY_SHARE):
            yield from _changed(own, _JSON, partial(as_read_from_json, counts, stray_share))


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
            yield printed(times.cast(pa.timestamp(unit, times.type.tz) if is_stamp else pa.time64(unit)))


def _with_points_between_thousands(fraction: str) -> str:
    whole, _, rest = fraction.partition(".")
    return re.sub(r"\d{4,18}", lambda digits: f"{int(digits[0]):,}".replace(",", "."), whole) + "," + rest


def _uuid_as_bytes(text: str) -> str:
    return released.as_text(uuid.UUID(text).bytes)


def _swapped_uuid(value: object) -> object:
    """A field is a UUID to some versions of PyArrow, and bytes to others."""
    if isinstance(value, bytes) and len(value) == UUID_BYTES:
        return uuid.UUID(bytes=value)
    return value.bytes if isinstance(value, uuid.UUID) else value
