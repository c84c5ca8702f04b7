"""Runs of failures with one cause, and accepting a failed batch."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from dc_dask.monitoring.history import History, Period, Row
from dc_dask.monitoring.ids import BatchId
from dc_dask.monitoring.learning import LEARNING
from dc_dask.monitoring.overdue import NEVER_CAME
from dc_dask.monitoring.records import ACCEPTED, ERROR, FAILED, LEFT_OUT, cause_of, causes_of
from dc_dask.report.text import visible
from dc_dask.scanning.periods import time_in
from dc_dask.signals.findings import Cause

OPEN, ENDED = "open", "ended"
_FRAME_COLUMNS = ["first", "last", "batches", "columns", "reason", "status", "note"]


@dataclass(eq=False)
class Incident:
    """`rows` are its failed batches in order, and `reason` is that of the first."""

    causes: list[Cause]
    reason: str
    rows: list[Row] = field(default_factory=list)
    status: str = OPEN

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for cause in self.causes for name in cause.columns))

    def shares(self, cause: Cause) -> bool:
        return any(own.covers(*cause) or cause.covers(*own) for own in self.causes)

    @property
    def acceptance(self) -> Row | None:
        """The accepted batch that settles it: its last, or any that was accepted as lasting since."""
        last = self.rows[-1]
        if last["accepted_at"]:
            return last
        lasting = (row for row in reversed(self.rows) if row["accepted_at"] and row["lasting"])
        return next((row for row in lasting if row["accepted_at"] >= last["checked_at"]), None)

    def was_accepted_before(self, row: Row) -> bool:
        acceptance = self.acceptance
        return acceptance is not None and acceptance["accepted_at"] < row["checked_at"]

    def to_dict(self) -> dict[str, Any]:
        return {
            "first": self.rows[0]["batch_id"],
            "last": self.rows[-1]["batch_id"],
            "batches": len(self.rows),
            "columns": self.columns,
            "reason": self.reason,
            "status": self.status,
            "note": (self.acceptance or {}).get("note"),
        }


def find_incidents(rows: Sequence[Row]) -> list[Incident]:
    """From a monitor's rows, superseded ones included, in the order of its history."""
    periods = [list(group) for _, group in itertools.groupby(rows, key=lambda row: row["period"])]
    periods.sort(key=lambda period: max(row["id"] for row in period))
    found: list[Incident] = []
    for period in periods:
        for incident in found:  # another baseline has taken over
            incident.status = ENDED if incident.status == OPEN else incident.status
        found += _incidents_of(period)
    return found


def to_frame(incidents: Iterable[Incident]) -> pd.DataFrame:
    return pd.DataFrame([incident.to_dict() for incident in incidents], columns=_FRAME_COLUMNS)


def accept(history: History, period: Period, batch: BatchId, *, lasting: bool, note: str | None) -> Row:
    if lasting and period.baseline != LEARNING.baseline:
        raise ValueError(
            "A baseline stands still, so no change can be lasting under it. Fit a new one on the changed "
            "data, or accept the batch without `lasting`."
        )
    overdue = _overdue_up_to(batch, history, period)
    with history.recording(period) as ledger:
        if found := ledger.find(batch):
            rows = [found]
        else:
            rows = [ledger.append_unchecked(each, NEVER_CAME) for each in overdue if not ledger.find(each)]
        if not rows:
            raise KeyError(f"Batch {batch.shown!r} has not been checked by the monitor {history.monitor!r}.")
        now = datetime.now(UTC)
        for row in rows:
            if row["status"] in (FAILED, ERROR, LEFT_OUT):
                kept_note = row["note"] if note is None else visible(note)
                ledger.amend(row, accepted_at=now, lasting=lasting, note=kept_note)
        return rows[-1]


def accept_recorded(history: History, batch_id: str, *, lasting: bool, note: str | None) -> Row:
    """For a caller that has only the history, and so looks for the batch under any baseline."""
    for by_time in (True, False):
        batch = BatchId.of(batch_id, by_time=by_time)
        if period := history.period_of(batch):
            return accept(history, period, batch, lasting=lasting, note=note)
    if (period := history.period_of(None)) and _overdue_up_to(batch, history, period):
        return accept(history, period, batch, lasting=lasting, note=note)
    # A file's id is its whole path, but people name it by its date or by the end of that.
    meant = {
        row["batch_id"]
        for row in history.current("batch_id")
        if (
            time_in(row["batch_id"]) == batch.time if batch.is_time else row["batch_id"].endswith(batch.shown)
        )
    }
    if len(meant) != 1:
        found = f"{len(meant):,} batches" if meant else "no batch"
        raise ValueError(f"The monitor {history.monitor!r} has {found} that {batch.shown!r} could mean.")
    return accept_recorded(history, meant.pop(), lasting=lasting, note=note)


def _overdue_up_to(batch: BatchId, history: History, period: Period) -> list[BatchId]:
    """The batch and those that are missing just before it, if a run has found it overdue."""
    for stretch in history.overdue() if batch.is_time else ():
        missing = [BatchId.of(label, by_time=period.baseline == LEARNING.baseline) for label in stretch]
        times = [each.time for each in missing]
        if batch.time in times:
            return missing[: times.index(batch.time) + 1]
    return []


def _incidents_of(rows: list[Row]) -> list[Incident]:
    batches = [list(versions) for _, versions in itertools.groupby(rows, key=lambda row: row["batch_id"])]
    # Rows of version 1 have no position, and come first in their order of arrival.
    batches.sort(key=lambda versions: versions[-1]["position"] or 0)
    found: list[Incident] = []
    running: list[Incident] = []
    for versions in batches:
        failures = [row for row in versions if row["status"] in (FAILED, ERROR)]
        earlier, running = running, _running_after(failures[-1], running) if failures else []
        found += [incident for incident in running if incident not in earlier]
    for incident in found:
        is_open = incident in running and not incident.rows[-1]["superseded"]
        incident.status = ACCEPTED if incident.acceptance else OPEN if is_open else ENDED
    return found


def _running_after(failed: Row, running: list[Incident]) -> list[Incident]:
    """Adds the batch to the incidents that it continues, and starts one for its other causes."""
    causes = causes_of(failed)
    # Whatever failed again after it was accepted is news.
    unsettled = [each for each in running if not each.was_accepted_before(failed)]
    going_on = [each for each in unsettled if any(map(each.shares, causes))]
    # A batch that could not be checked says nothing of the other incidents.
    is_unchecked = failed["status"] == ERROR and not failed["superseded"]
    waiting = [each for each in unsettled if each not in going_on] if is_unchecked else []
    if fresh := [cause for cause in causes if not any(each.shares(cause) for each in going_on)]:
        going_on.append(Incident(fresh, _reason(failed, fresh) if going_on else failed["reason"]))
    for incident in going_on:
        incident.rows.append(failed)
    return going_on + waiting


def _reason(row: Row, causes: list[Cause]) -> str:
    """What a batch that failed for several causes says of these."""
    sentences = [fault["sentence"] for fault in row["faults"] or () if cause_of(fault) in causes]
    return f"{'. '.join(sentences)}." if sentences else row["reason"]
