"""What a file's statistics or partition say of one column, and so which rows and batches it may hold."""

import bisect
import datetime
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from dc_dask.cells.times import compact_dates, epoch_ticks, needs_day_order, read_seconds
from dc_dask.sources.calendar import (
    HOUR,
    MAX_BATCHES,
    NO_BATCH,
    are_times,
    is_time,
    label_of,
    period_labels,
    periods_of,
    value_labels,
)
from dc_dask.sources.conditions import Among, Condition, NumberRange, TimeRange
from dc_dask.sources.stamps import Stamps, digest
from dc_dask.stats.arrays import Floats, Mask

_AMOUNTS = (int, float, Decimal)


@dataclass(frozen=True)
class Extent:
    """Every cell is from `low` to `high`, or null if it `has_nulls`. Both are None if all cells are null.

    If it `is_constant`, every cell that is not null is `low`.
    """

    low: Any
    high: Any
    has_nulls: bool
    is_constant: bool

    @classmethod
    def constant(cls, cell: Any) -> Extent:
        return cls(cell, cell, has_nulls=cell is None, is_constant=True)

    @classmethod
    def of(cls, low: Any, high: Any, *, has_nulls: bool) -> Extent | None:
        """From statistics, which may cut times to the millisecond, and may leave out or be spoilt by NaN."""
        if low is None and high is None:
            return cls.constant(None)
        if not all(isinstance(end, (*_AMOUNTS, str, datetime.date)) and end == end for end in (low, high)):
            return None
        if isinstance(low, float):  # a narrow one has been widened, and no longer reads as its cells do
            return cls(low, high, has_nulls=True, is_constant=False)
        return cls(low, high, has_nulls, is_constant=low == high and not isinstance(low, datetime.datetime))


def may_meet(condition: Condition, extents: Sequence[Extent | None]) -> Mask:
    """False for the files in which no row can meet the condition. None is a file that tells nothing."""
    wanted = np.ones(len(extents), bool)
    constants = {at: extent for at, extent in enumerate(extents) if extent and extent.is_constant}
    ranges = {at: extent for at, extent in enumerate(extents) if extent and not extent.is_constant}
    if constants:
        cells = _cells([extent.low for extent in constants.values()]).rename(condition.column)
        wanted[list(constants)] = condition.keeps(cells)
    if ranges:
        wanted[list(ranges)] = _overlap(condition, list(ranges.values()))
    if isinstance(condition, Among) and condition.wants_nulls:
        wanted |= np.array([extent is None or extent.has_nulls for extent in extents], bool)
    return wanted


def stamp_batches(extents: Sequence[Extent | None], marks: Sequence[str], period: str) -> Stamps | None:
    """Each batch's stamp, from the marks of the files that may hold it. None unless every file tells."""
    known = [extent for extent in extents if extent]
    if len(known) < len(extents) or (batches := _batches(known, period)) is None:
        return None
    held = defaultdict(set)
    for extent, labels, mark in zip(known, batches, marks, strict=True):
        for label in [*labels, NO_BATCH] if extent.has_nulls else labels:
            held[label].add(mark)
    return (
        {label: digest(sorted(found)) for label, found in held.items()} if len(held) <= MAX_BATCHES else None
    )


def _overlap(condition: Condition, ranges: list[Extent]) -> Sequence[bool] | Mask:
    match condition:
        case TimeRange():
            first, last = _hours(ranges)
            return ~((last + HOUR <= condition.start) | (first >= condition.stop))  # true where they are NaN
        case NumberRange():
            return [not isinstance(each.low, _AMOUNTS) or _shares_amounts(condition, each) for each in ranges]
        case Among() if all(isinstance(each.low, datetime.date) for each in ranges):
            return _overlap(condition.times, ranges)
        case Among() if all(type(each.low) is int for each in ranges):
            codes = condition.integers
            return [
                bisect.bisect_left(codes, each.low) < bisect.bisect_right(codes, each.high) for each in ranges
            ]
    # Cells of text are tidied before they are compared, which changes their order.
    return [True] * len(ranges)


def _shares_amounts(amounts: NumberRange, extent: Extent) -> bool:
    """Cells are compared as floats, or by their digits if long. The decimal 0.10 is below the float 0.1."""
    low, high = min(extent.low, float(extent.low)), max(extent.high, float(extent.high))
    return high >= amounts.start and low < amounts.stop


def _hours(ranges: list[Extent]) -> tuple[Floats, Floats]:
    """The starts of the first and last hour of each range. NaN where its cells may not be times in order.

    By whole hours, since the wall clock runs backwards when summer time ends.
    """
    ends = [end for each in ranges for end in (each.low, each.high)]
    seconds = read_seconds(_cells([None if isinstance(end, str) else end for end in ends])).reshape(-1, 2)
    amounts = np.array([float(end) if isinstance(end, _AMOUNTS) else np.nan for end in ends])
    units = np.where(np.isnan(compact_dates(amounts)), np.nan_to_num(epoch_ticks(amounts)), -1).reshape(-1, 2)
    is_sound = is_time(seconds).all(axis=1) & (units[:, 0] == units[:, 1])
    hours = np.where(is_sound[:, None], seconds, np.nan) // HOUR * HOUR
    return hours[:, 0], hours[:, 1]


def _batches(extents: list[Extent], period: str) -> list[Sequence[str]] | None:
    lows = _cells([extent.low for extent in extents])
    if needs_day_order(lows):
        return None
    seconds = read_seconds(lows)
    ranges = [extent for extent in extents if not extent.is_constant]
    if are_times(seconds):
        indices, labels = period_labels(seconds, period)
        spanned = [_periods_from(first, last, period) for first, last in zip(*_hours(ranges), strict=True)]
    else:
        indices, labels = value_labels(lows)
        spanned = [_codes_in(extent) for extent in ranges]
    if not all(spanned):
        return None
    rest = iter(spanned)
    return [
        [labels[at]] if each.is_constant else next(rest) for each, at in zip(extents, indices, strict=True)
    ]


def _periods_from(first: float, last: float, period: str) -> list[str]:
    """Empty if they are unknown or too many."""
    if np.isnan(first):
        return []
    start, end = periods_of(np.array([first, last]), period)
    if (end - start).n >= MAX_BATCHES:
        return []
    return label_of(pd.period_range(start, end).asfreq("h", "start").asi8 * HOUR, period)


def _codes_in(extent: Extent) -> list[str]:
    """Empty if they are unknown or too many."""
    if type(extent.low) is not int or extent.high - extent.low >= MAX_BATCHES:
        return []
    return list(map(str, range(extent.low, extent.high + 1)))


def _cells(values: list[Any]) -> pd.Series:
    return pd.Series(values, dtype=object)
