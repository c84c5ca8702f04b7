"""How numbers and users' text are written on pages and charts."""

import re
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
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
