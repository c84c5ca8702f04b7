"""Gives a table's monitor what is new or changed, and only that."""

import bisect
import itertools
from datetime import datetime

import msgspec
import numpy as np
import pandas as pd

from dc_dask.monitoring.history import History
from dc_dask.monitoring.records import ERROR
from dc_dask.runs.batches import Batches
from dc_dask.runs.memory import Bookmark, move_bookmark
from dc_dask.runs.monitors import Monitors
from dc_dask.runs.splitting import SplitReader
from dc_dask.runs.standing import Standing
from dc_dask.runs.tables import Table
from dc_dask.scanning.periods import bounds_of, label_of, time_in
from dc_dask.sources.opening import open_source
from dc_dask.sources.source import Source


def feed(table: Table, history: History, before: Standing, now: datetime, progress: bool) -> list[list[str]]:
    """Returns the stretches of batches that are overdue."""
    start = before.memory.bookmark
    end = start or Bookmark()
    monitors, clock = Monitors(table, history, end), _clock(table, now)
    source = _open(table)
    stamp = (
        source.stamp() if hasattr(source, "stamp") else None
    )  # before any read, so that a write during one shows next time
    is_unchanged = stamp is not None and (stamp, monitors.settings) == (end.stamp, end.settings)
    if not is_unchanged or (end.until is not None and clock.timestamp() >= end.until):
        if table.batch_by is None:
            end = _take_snapshot(source, monitors, before, clock, progress)
        else:
            batches = Batches.of(source, table.batch_by, monitors.period, progress)
            end = SplitReader(table, batches, monitors, history, before, progress).read(clock.timestamp())
        stamp = stamp if all(end.batches.values()) else None
        end = msgspec.structs.replace(end, stamp=stamp, settings=monitors.settings, given=monitors.given)
        move_bookmark(history, start, end)
    if table.batch_by is None:
        return []
    return _stretches(
        [each for each in monitors.current.overdue(clock) if each not in end.batches], before, end
    )


def _clock(table: Table, now: datetime) -> pd.Timestamp:
    """The wall clock by which the table's periods end."""
    local = now.astimezone(table.timezone) if table.timezone and now.tzinfo else now
    return pd.Timestamp(local.replace(tzinfo=None) - table.delay)


def _open(table: Table) -> Source:
    named = {key: value for key in ("table", "query") if (value := getattr(table, key))}
    wanted = [table.batch_by] if table.batch_by else []
    return open_source(table.source, wanted=wanted, encoding=table.options.get("encoding"), **named)


def _take_snapshot(
    source: Source, monitors: Monitors, before: Standing, clock: pd.Timestamp, progress: bool
) -> Bookmark:
    """The whole table is the batch of the present period, and is checked again whenever it changes."""
    period, moment = monitors.period, np.array([clock.timestamp()])
    (label,), (until,) = label_of(moment, period), bounds_of(moment, period)[1]
    # Today's rows must not replace an earlier period's. Nor must a table in use reopen what was accepted.
    row = before.current.get(label)
    if row is None or not (row["accepted_at"] or label != max(before.current)):
        checked = monitors.reading(source, period).backfill({label: source}, progress=progress)
        if (checked["status"] == ERROR).any():
            return Bookmark(period=period, batches={label: None})
    return Bookmark(until=float(until), period=period)


def _stretches(overdue: list[str], before: Standing, end: Bookmark) -> list[list[str]]:
    """Missing batches belong together unless another batch lies between them."""
    if not overdue:
        return []
    came = sorted(moment for each in {*before.current, *end.batches} if (moment := time_in(each)) is not None)
    groups = itertools.groupby(overdue, key=lambda label: bisect.bisect(came, time_in(label) or 0))
    return [list(group) for _, group in groups]
