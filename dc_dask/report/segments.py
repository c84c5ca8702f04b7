"""Segments, as a finding holds them and in words."""

from collections.abc import Mapping
from typing import Any

from dc_dask.report.text import shorten, visible

HIDDEN = "(hidden)"
"""Stands for a value that is private, or too rare to be shown."""
OTHERS = "(others)"
"""Stands for the values of `segment_by` that are too rare to be judged one by one."""
FILE = "(file)"
"""Stands in place of a column, for the file that rows came from."""

_LONGEST_VALUE, _LONGEST_PATH = 40, 120


def where(segment: Mapping[str, Any]) -> str:
    """A stretch of time is a list of its two ends."""
    if FILE in segment:
        return f"in the file {shorten(segment[FILE], _LONGEST_PATH)}"
    return "where " + " and ".join(f"{visible(name)} {_is(value)}" for name, value in segment.items())


def _is(value: Any) -> str:
    if isinstance(value, list):
        return f"is {value[0]}" if value[0] == value[1] else f"is from {value[0]} to {value[1]}"
    if value == OTHERS:
        return "has one of its rare values"
    if value == HIDDEN:
        return "has a value that is not shown"
    return f"is {'null' if value is None else shorten(value, _LONGEST_VALUE)}"
