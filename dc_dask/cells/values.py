"""One cell as a plain Python value and as text, the same whichever library made the cell.

Stored hashes rest on these spellings, so none may change.
"""

import contextlib
import datetime
import json
import math
import re
import uuid
from collections.abc import Mapping
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dc_dask.cells.printed import read_nested

type Plain = bool | int | float | str | list[Plain] | dict[str, Plain] | None

UUID_BYTES = 16
# Numbers are written out in full within these powers of ten. Above them, one cell could fill the memory.
_FULL_POWERS = range(-6, 4300)
# A float32 shows up to 17 digits once widened. One that prints shorter than this may be meant exactly.
_WIDENED_LENGTH = 15
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?")
_JSON = json.JSONEncoder(ensure_ascii=False, check_circular=False)


def plain_value(cell: object) -> Plain:
    """The cell in JSON's types; None if it is null. Text that spells a list or a record is read as one.

    A struct, map, dict or Spark `Row` is a dict with sorted keys and no null fields. A whole number is an
    int. A time is text, in UTC, and a duration is its seconds.
    """
    return _plain(read_nested(cell) if isinstance(cell, str) else cell)


def members(cell: Any) -> Any:
    """One level of a nested cell or of text that spells one: a dict with text keys, or a list.

    Any other cell comes back as it is.
    """
    if isinstance(cell, str):
        cell = read_nested(cell)
    if isinstance(cell, tuple) and (names := _field_names(cell)):
        cell = dict(zip(names, cell, strict=False))
    elif isinstance(cell, list) and _is_map(cell):
        cell = dict(cell)
    if isinstance(cell, dict | Mapping):
        return {key if type(key) is str else spell(key) or "": value for key, value in cell.items()}
    is_sequence = isinstance(cell, list | tuple | set | frozenset) or (
        isinstance(cell, np.ndarray) and cell.ndim
    )
    return list(cell) if is_sequence else cell


def members_of_each(cells: list[Any]) -> list[Any]:
    """`members` of each cell. What JSON gives is already so, which a look at the types alone shows."""
    kinds = set(map(type, cells)) - {type(None)}
    inside = chain.from_iterable(filter(None, cells))
    if kinds == {dict} and set(map(type, inside)) <= {str}:
        return cells
    if kinds == {list} and tuple not in set(map(type, inside)):
        return [{} if cell == [] else cell for cell in cells]  # pandas holds an empty map so
    return list(map(members, cells))


def spell(cell: object) -> str | None:
    """The cell as text; None if it is null. A time is spelled by its wall clock, and text stays as it is."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, datetime.datetime):
        cell = cell.replace(tzinfo=None)
    if isinstance(cell, np.floating):
        cell = float(cell if cell.is_integer() else str(cell))  # the fewest digits for its own width
    value = cell if isinstance(cell, float | Decimal) else _plain(cell)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return _spell_number(value)
    return value if value is None or isinstance(value, str) else _JSON.encode(value)


def is_record(cell: object) -> bool:
    """Whether the cell is a tuple whose items have names, as a Spark `Row` and a named tuple are."""
    return isinstance(cell, tuple) and _field_names(cell) is not None


def _plain(cell: Any) -> Plain:
    match cell:
        case None:
            return None
        case str():
            return _plain_time_text(cell) if _ISO_TIME.fullmatch(cell) else cell
        case int():
            return cell if isinstance(cell, bool) else int(cell)
        case float() | Decimal():
            return _plain_number(cell)
        case list() | tuple() | Mapping():
            return _plain_nested(cell)
        case set() | frozenset():
            return sorted(map(_plain, cell), key=_JSON.encode)
        case bytes() | bytearray() | memoryview():
            return _spell_bytes(bytes(cell))
        case np.datetime64():
            return None if np.isnat(cell) else _spell_time(str(cell.astype(np.result_type(cell, "M8[s]"))))
        case np.timedelta64() if np.can_cast(cell.dtype, "m8[s]", "same_kind"):  # months have no length
            return _plain_number(float(cell / np.timedelta64(1, "s")))
        case np.floating():
            return _plain_number(float(cell))
        case np.ndarray() if cell.ndim and cell.dtype.kind in "mM":  # `tolist` would give bare ticks
            return _plain(list(cell))
        case np.ndarray() | np.bool_() | np.integer():
            return _plain(cell.tolist())
        case _ if cell is pd.NA or cell is pd.NaT:
            return None
        case pd.Timestamp() | pd.Timedelta():
            return _plain(cell.to_numpy())
        case pd.Period():
            return _plain(np.datetime64(cell.asfreq("us", "start").ordinal, "us"))
        case datetime.datetime():
            offset = np.timedelta64(cell.utcoffset() or 0, "us")
            return _plain(np.datetime64(cell.replace(tzinfo=None)) - offset)
        case datetime.time():
            return _spell_time(cell.replace(tzinfo=None).isoformat())
        case datetime.timedelta():
            return _plain_number(cell.total_seconds())
        case _ if type(cell) is pd.DateOffset:  # how pandas holds Arrow's months, days and nanoseconds
            return list(pa.scalar(cell, pa.month_day_nano_interval()).as_py())
    return str(cell)


def _plain_time_text(time: str) -> Plain:
    """JSON has no times, so it holds as text those that a struct holds as timestamps."""
    try:
        return _plain(pd.Timestamp(time))
    except ValueError:
        return time


def _plain_number(number: float | Decimal) -> int | float | None:
    if _is_nan(number):
        return None
    rounded = float(number)
    if math.isinf(rounded):
        return rounded
    if rounded.is_integer():
        return int(number if number == int(number) else rounded)
    if len(repr(rounded)) >= _WIDENED_LENGTH and float(narrow := np.float32(rounded)) == rounded:
        return float(str(narrow))  # Arrow and Spark widen the float32 0.1 to 0.10000000149011612
    return rounded


def _plain_nested(cell: list[Any] | tuple[Any, ...] | Mapping[Any, Any]) -> Plain:
    opened = members(cell)
    if isinstance(opened, list):
        return [_plain(item) for item in opened]
    values = {key: _plain(value) for key, value in opened.items()}
    # With nothing in it, a map can't be told from a list once pandas has read it.
    return {key: values[key] for key in sorted(values) if values[key] is not None} or []


def _field_names(cell: tuple[Any, ...]) -> Any:
    return getattr(cell, "__fields__", None) or getattr(cell, "_fields", None)


def _is_map(items: list[Any]) -> bool:
    """pandas holds a map that it read from Parquet as a list of pairs."""
    are_pairs = all(type(item) is tuple and len(item) == 2 and isinstance(item[0], str) for item in items)
    return are_pairs and len(dict(items)) == len(items)


def _is_nan(number: float | Decimal) -> bool:
    return number.is_nan() if isinstance(number, Decimal) else number != number


def _spell_number(number: int | float | Decimal) -> str | None:
    """Every digit of a whole number, and of a fraction the fewest that tell it from any other."""
    if _is_nan(number):
        return None
    exact = Decimal(repr(number) if isinstance(number, float) and not number.is_integer() else number)
    if exact.is_infinite():
        return str(float(exact))
    if exact.is_zero():
        return "0"
    digits, e, power = format(exact, "f" if exact.adjusted() in _FULL_POWERS else "e").partition("e")
    return _without_last_zeros(digits) + e + power


def _spell_time(iso: str) -> str:
    """No unit shows, and midnight is spelled as its date is."""
    return _without_last_zeros(iso).replace("T", " ").removesuffix(" 00:00:00")


def _without_last_zeros(text: str) -> str:
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _spell_bytes(data: bytes) -> str:
    """Sixteen bytes that are not text are a UUID: some readers of Parquet say so, and others don't."""
    if len(data) != UUID_BYTES:
        return data.decode(errors="backslashreplace")
    if not _CONTROL_BYTE.search(data):
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode()
    return str(uuid.UUID(bytes=data))
