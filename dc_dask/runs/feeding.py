"""Gives a table's monitor what is new or changed, and only that."""

import bisect
import itertools
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import msgspec
import numpy as np
import pandas as pd

from dc_dask.monitoring.history import History
from dc_dask.monitoring.overdue import overdue_batches
from dc_dask.monitoring.records import ERROR
from dc_dask.runs.memory import Bookmark, move_bookmark
from dc_dask.runs.monitors import Monitors
from dc_dask.runs.splitting import SplitReader
from dc_dask.runs.stamping import stamp_table
from dc_dask.runs.standing import Standing
from dc_dask.runs.tables import Table
from dc_dask.scanning.periods import time_in
from dc_dask.sources.calendar import bounds_of, label_of
from dc_dask.sources.source import Source

_AT_ONCE = 0.0


@dataclass(frozen=True)
class Fed:
    """`overdue` has the stretches of batches that are missing."""

    has_read: bool
    overdue: list[list[str]]


def feed(table: Table, history: History, before: Standing, now: datetime, progress: bool) -> Fed:
    start = before.memory.bookmark
    end = start or Bookmark()
    monitors, clock = Monitors(table, history, end), _clock(table, now)
    stamped = stamp_table(table)  # before any read, so that a write during one shows next time
    is_unchanged = stamped.stamp is not None and stamped.stamp == end.stamp
    has_period_ended = end.until is not None and clock.timestamp() >= end.until
    must_read = not is_unchanged or monitors.settings != end.settings or has_period_ended
    if must_read:
        source = stamped.open()
        if table.batch_by is None:
            end = _take_snapshot(source, monitors, before, clock, progress)
        else:
            end = SplitReader(table, source, monitors, history, before, clock.timestamp(), progress).read()
        stamp = stamped.stamp if all(seen.checksum for seen in end.batches.values()) else None
        end = msgspec.structs.replace(end, stamp=stamp, settings=monitors.settings, given=monitors.given)
        move_bookmark(history, start, end)
    if table.batch_by is None:  # a snapshot that was missed can't be made up for
        return Fed(must_read, [])
    if must_read or not monitors.learns:
        missing = monitors.current.overdue(clock)
    else:  # the same, without another look at the history
        missing = overdue_batches(before.rows, [], end.period, clock)
    came = {*before.current, *(label for label, seen in end.batches.items() if seen.rows)}
    return Fed(must_read, _stretches([label for label in missing if label not in came], came))


def _clock(table: Table, now: datetime) -> pd.Timestamp:
    """The wall clock by which the table's periods end."""
    local = now.astimezone(table.timezone) if table.timezone and now.tzinfo else now
    return pd.Timestamp(local.replace(tzinfo=None) - table.delay)


def _take_snapshot(
    source: Source, monitors: Monitors, before: Standing, clock: pd.Timestamp, progress: bool
) -> Bookmark:
    """The whole table is the batch of the present period, and is checked again whenever it changes."""
    period, moment = monitors.period, np.array([clock.timestamp()])
    (label,), (until,) = label_of(moment, period), bounds_of(moment, period)[1]
    # Today's rows must not replace an earlier period's. Nor must a table in use reopen what was accepted.
    row = before.current.get(label)
    if row is None or (label == max(before.current) and not row["accepted_at"]):
        checked = monitors.reading(source, period).backfill({label: source}, progress=progress)
        if (checked["status"] == ERROR).any():
            return Bookmark(until=_AT_ONCE, period=period)
    return Bookmark(until=float(until), period=period)


def _stretches(overdue: list[str], came: Collection[str]) -> list[list[str]]:
    """Missing batches belong together unless another batch lies between them."""
    times = sorted(moment for label in came if (moment := time_in(label)) is not None) if overdue else []
    groups = itertools.groupby(overdue, key=lambda label: bisect.bisect(times, time_in(label) or 0))
    return [list(group) for _, group in groups]
