"""Loads that never came."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dc_dask.monitoring.history import Row
from dc_dask.monitoring.records import LEARNED, LEFT_OUT
from dc_dask.scanning.batches import MAX_BATCHES
from dc_dask.scanning.periods import SECONDS, guess_period, label_of, periods_of, time_in
from dc_dask.signals.window import window_size

NEVER_CAME = "It never came."
OVERDUE_COLUMNS = ("batch_id", "batch_time", "status", "reason", "superseded")
# A weekday or an hour is expected if it came at least this often, beside the one that came most reliably.
_EXPECTED_PART = 1 / 2


def overdue_batches(rows: Sequence[Row], past: Sequence[float], period: str | None, now: Any) -> list[str]:
    """From the `OVERDUE_COLUMNS` of a monitor's checks, and the times of the batches in its baseline."""
    current = [row for row in rows if not row["superseded"]]
    # An absence that was accepted is not overdue, but nor does it show that such batches come.
    excused = {row["batch_id"] for row in current if row["reason"] == NEVER_CAME}
    came = [row for row in current if row["batch_id"] not in excused]
    dated = [(row["batch_time"] or time_in(row["batch_id"]), row["status"]) for row in came]
    times = [moment for moment, _ in dated if moment is not None]
    # Gaps among the batches that were only learned from are history.
    learned = [moment for moment, status in dated if moment is not None and status in (LEARNED, LEFT_OUT)]
    since = max(learned, default=min(times, default=max(past, default=None)))
    return [batch for batch in overdue_ids([*past, *times], since, period, now) if batch not in excused]


def overdue_ids(came: Sequence[float], watched_from: float | None, period: str | None, now: Any) -> list[str]:
    """The periods after `watched_from` that have ended by `now`, and in which nothing `came`."""
    period = period or guess_period(came)
    if period is None or watched_from is None:
        return []
    moment = (pd.Timestamp.now() if now is None else pd.Timestamp(now)).tz_localize(None)
    arrived = periods_of(np.array(came), period).unique()
    first, ongoing = periods_of(np.array([watched_from, moment.timestamp()]), period)
    due = pd.period_range(first + 1, min(ongoing - 1, arrived.max() + MAX_BATCHES), freq=period)
    due = due[~due.isin(arrived)]
    known = pd.period_range(arrived.min(), arrived.max(), freq=period)[-2 * window_size(period) :]
    rates = pd.Series(np.nan, index=range(len(due)))
    for known_groups, due_groups in zip(_seasons(known, period), _seasons(due, period), strict=True):
        groups = pd.Series(known.isin(arrived)).groupby(known_groups)
        # A period that is missing is no evidence that it never comes: only the others of its season are.
        others = pd.Series(due_groups).map(groups.size()) - due.isin(known)
        rates = rates.fillna(pd.Series(due_groups).map(groups.sum()) / others / groups.mean().max())
    expected = due[(rates.fillna(1) >= _EXPECTED_PART).to_numpy()]
    return label_of(expected.asfreq("h", "start").asi8 * SECONDS["h"], period)


def _seasons(periods: pd.PeriodIndex, period: str) -> list[Any]:
    """Ways to group them, finest first."""
    if period == "h":
        return [(periods.day_of_week * 24 + periods.hour).to_numpy(), periods.hour.to_numpy()]
    return [periods.day_of_week.to_numpy()] if period == "D" else []
