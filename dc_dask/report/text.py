"""How numbers and users' text are written on pages and charts."""

import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

# Control characters, direction overrides and lone surrogates would reorder the text around them or
# make a page unreadable, so they are shown as escapes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(value: Any) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def shorten(value: Any, width: int) -> str:
    """At most `width` characters. The middle goes, since related names tend to differ at their ends."""
    text = visible(value)
    if len(text) <= width:
        return text
    tail = (width - 1) // 2
    return f"{text[: width - 1 - tail]}…{text[-tail:]}"


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def pair_name(columns: Iterable[Any]) -> str:
    return " × ".join(map(str, columns))


def explains_itself(error: Exception) -> bool:
    """Whether its message is written for users, and so needs neither its type nor a traceback."""
    return isinstance(error, ValueError | TypeError | OSError | ImportError) and bool(str(error))


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    if 0 < share < 0.00005:
        return "<0.01%"
    return f"{round(100 * share, 2 if share < 0.01 else 1):g}%"


def number(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, str):
        return value
    if abs(value) < sys.float_info.min:  # the cut just under zero
        return "0"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def duration(seconds: float) -> str:
    units = {"years": 365.25 * 86_400, "days": 86_400, "hours": 3600, "minutes": 60}
    unit = next((name for name, length in units.items() if abs(seconds) >= 2 * length), "seconds")
    return f"{seconds / units.get(unit, 1):.3g} {unit}"


WRITERS: dict[str, Callable[[float], str]] = {
    "share": percent,
    "number": number,
    "rows": "{:,.0f}".format,
    "duration": duration,
}
"""By the unit of a metric."""
