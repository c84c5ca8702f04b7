"""Reads lists and records that arrive as text: JSON, or what Python, NumPy and so Dask print for them."""

import datetime
import json
import re
import uuid
from collections import deque
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

# Parentheses need a comma and a space, since (1,234) is a negative amount.
NESTED_TEXT = r"(?s)^(\[.*\]|\{.*\}|\(.*,( .*)?\))$"
_NESTED = re.compile(NESTED_TEXT)

_QUOTED = "|".join(rf"""b?{quote}(?:[^{quote}\\]|\\[\\'"nrtxuU])*+{quote}""" for quote in "'\"")
_NEEDLESS_ARGUMENT = r"dtype=[^)]*+|tz='[^']*+'|tzinfo=(?:<UTC>|datetime\.timezone\.utc|[\w.]+\(key='UTC'\))"
# Commas count as spaces, because NumPy prints none. What is no token takes the rest of the text with it.
_TOKEN = re.compile(rf"(?s){_NEEDLESS_ARGUMENT}|({_QUOTED}|[\w.]*+\(|[\w.+-]++|[][{{}}):]|[^\s,].*)")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*)?(e[+-][0-9]+)?|-?inf|nan")
_WHOLE = re.compile(r"(-?[0-9]+)(\.0*)?")
_LONG_NUMBER = r"[0-9]{16}\.0|[:,[]\s*-?[0-9]{19}"
_WORDS = {"None": None, "True": True, "False": False, "np.True_": True, "np.False_": False, "NaT": None}
_CLOSERS = {"[": "]", "{": "}", "(": ")"}
_CALLS: dict[str, Callable[..., object]] = {
    "Decimal(": Decimal,
    "UUID(": uuid.UUID,
    "datetime.date(": datetime.date,
    "datetime.time(": datetime.time,
    "datetime.datetime(": datetime.datetime,
}
_WRAPPER = re.compile(r"(array|Timestamp|np\.(u?int|float|str_)\d*)\(")


def read_nested(text: str) -> Any:
    """The list, tuple or dict that the text spells, or else the text itself."""
    if not _NESTED.match(bare := text.strip()):
        return text
    for read in (_JSON.decode, _read_printed):
        try:
            return read(bare)
        except ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError:
            continue
    return text


def read_each_nested(texts: pa.Array) -> list[Any]:
    """`read_nested` of each text. Strict JSON, whose numbers floats can hold, has a quicker parser."""

    def read(text: str | None) -> Any:
        try:
            cell = msgspec.json.decode(text or "")
        except msgspec.DecodeError, RecursionError:
            return text and read_nested(text)
        return cell if isinstance(cell, dict | list) else text

    if pc.match_substring_regex(texts, _LONG_NUMBER).true_count:
        return [text and read_nested(text) for text in texts.to_pylist()]
    return list(map(read, texts.to_pylist()))


def _number(text: str) -> int | float:
    """A whole number keeps all its digits, even with zeros after the point."""
    whole = _WHOLE.fullmatch(text)
    return int(whole[1]) if whole else float(text)


_JSON = json.JSONDecoder(parse_float=_number)


def _read_printed(text: str) -> object:
    """Not `ast.literal_eval`, which refuses `[1 2]` and takes `['a' 'b']` for `['ab']`."""
    tokens = deque(filter(None, _TOKEN.findall(text)))
    value = _take_value(tokens)
    if tokens:
        raise ValueError("text follows the value")
    return value


def _take_value(tokens: deque[str]) -> Any:
    opener = tokens.popleft()
    if opener[-1] not in _CLOSERS:
        return _scalar(opener)
    items = []
    while tokens[0] != _CLOSERS[opener[-1]]:
        items.append(_take_value(tokens))
        if opener == "{" and len(items) % 2 and tokens.popleft() != ":":
            raise ValueError("a key lacks its colon")
    tokens.popleft()
    if opener == "{":
        return dict(zip(items[::2], items[1::2], strict=True))
    if opener in _CLOSERS:
        return items if opener == "[" else tuple(items)
    return items[0] if _WRAPPER.fullmatch(opener) else _CALLS[opener](*items)


def _scalar(token: str) -> object:
    if len(token) > 1 and token[-1] in "'\"":
        text = token.removeprefix("b")[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
        return text.encode("latin-1") if token.startswith("b") else text
    return _number(token) if _NUMBER.fullmatch(token) else _WORDS[token]
