"""`Monitor`: drift checks that are recorded once, and share one chance of a false alarm."""

import datetime
import numbers
import os
import time
import uuid
from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

import pandas as pd

from dc_dask.checks.baseline import Baseline
from dc_dask.checks.results import DriftResult
from dc_dask.checks.settings import DEFAULT_TOLERANCE, Tolerance
from dc_dask.monitoring.database import Database, Location
from dc_dask.monitoring.history import History, Ledger, Row
from dc_dask.monitoring.partitions import stamp_partitions
from dc_dask.monitoring.records import ERROR, to_frame
from dc_dask.monitoring.reporting import write_report
from dc_dask.monitoring.schedule import Schedule
from dc_dask.monitoring.summaries import Reading, separate_summaries, split_summaries
from dc_dask.report.text import visible
from dc_dask.sources.urls import redact

COMMIT_SECONDS = 1.0
LONGEST_NAME_BYTES = 200
LONGEST_ID_BYTES = 2000  # with the name, this fits an entry of a PostgreSQL index


class Monitor:
    """Checks batches against a baseline, and keeps the verdicts in `history`: a SQLite path or a URL.

    `alpha` bounds the chance of any false alarm for as long as the baseline is kept. Monitors with
    different names can share a history, and any number of processes can record at once.
    """

    def __init__(
        self,
        baseline: Any,
        history: Location = "drift.db",
        *,
        name: str = "default",
        tolerance: Tolerance = DEFAULT_TOLERANCE,
        robustness: int | None = None,
        alpha: float = 0.05,
        seed: int | None = 0,
    ) -> None:
        self.name = _key(name, "name", LONGEST_NAME_BYTES)
        self.baseline = Baseline.coerce(baseline, seed=seed)
        self._schedule = Schedule(self.baseline, tolerance, robustness, alpha, seed)
        self._history = History(Database(history, create=True), self.name)

    def __repr__(self) -> str:
        return f"Monitor(name={self.name!r}, history={self._history.database.name!r})"

    def check(self, batch: Any, batch_id: Hashable, *, progress: bool = False) -> DriftResult:
        """Check a batch and record the result. A retry with the same data returns the recorded result.

        Other data under a known id is checked anew and supersedes the old row. A batch that is unreadable
        or too small is recorded as an error, which is then raised.
        """
        readings = separate_summaries({_batch_id(batch_id): batch}, self.baseline, progress)
        ((key, reading),) = readings.items()
        with self._recording() as ledger:
            row, error = self._record(ledger, key, reading, None)
            stored = ledger.load(row)
        if error:
            raise error
        return DriftResult.from_dict(stored["result"])

    def backfill(
        self, batches: Any, *, batch_by: Hashable | None = None, period: str = "D", progress: bool = False
    ) -> pd.DataFrame:
        """Check many batches in one Dask computation, and return their rows of the history.

        `batches` is a mapping from ids to tables; or a glob or list of paths, each match being a batch;
        or, with `batch_by`, one table to split by that column (times by `period`). The column `new`
        tells the rows that this call added. A batch that can't be checked has the status "error" and
        does not stop the others.
        """
        known: dict[str, Row] = {}
        stamps: dict[str, str | None] = {}
        if batch_by is not None:
            batches = readings = _by_id(split_summaries(batches, self.baseline, batch_by, period, progress))
        else:
            if not isinstance(batches, Mapping):
                partitions = stamp_partitions(batches)
                batches, stamps = {url: url for url in partitions}, _by_id(partitions)
                known = self._untouched(stamps)
            batches = _by_id(batches)
            unread = {key: source for key, source in batches.items() if key not in known}
            readings = separate_summaries(unread, self.baseline, progress)
        rows = known | dict(self._record_all(readings, stamps))
        return to_frame([rows[key] for key in batches]).assign(new=["new" in rows[key] for key in batches])

    def history(self, *, superseded: bool = False) -> pd.DataFrame:
        """One row for each batch of each period. With `superseded`, also the rows that were replaced."""
        return to_frame(self._history.checks(superseded=superseded))

    def result(self, batch_id: Hashable) -> DriftResult:
        """The full result that stands for a batch under this monitor's baseline."""
        key = _batch_id(batch_id)
        row = self._history.current(self.baseline.digest, [key], result=True).get(key)
        if row is None:
            raise KeyError(f"Batch {key!r} has not been checked against this baseline.")
        if row["status"] == ERROR:
            raise ValueError(f"Batch {key!r} could not be checked. {row['reason']}")
        return DriftResult.from_dict(row["result"])

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the history as one offline HTML page, to a path or any fsspec URL."""
        write_report([self._history], path)

    def _recording(self) -> AbstractContextManager[Ledger]:
        return self._history.recording(self.baseline.digest, self.baseline.rows, self.baseline.notes)

    def _untouched(self, stamps: Mapping[str, str | None]) -> dict[str, Row]:
        """The recorded verdicts of partitions whose files have not been written since."""
        return {
            key: row
            for key, row in self._history.current(self.baseline.digest, list(stamps)).items()
            if row["stamp"] and row["stamp"] == stamps[key] and self._holds(row)
        }

    def _holds(self, row: Row) -> bool:
        return row["status"] != ERROR and row["settings"] == self._schedule.settings

    def _record_all(
        self, readings: Mapping[str, Reading], stamps: Mapping[str, str | None]
    ) -> Iterator[tuple[str, Row]]:
        """Many rows share a commit, but never so many that a kill loses much."""
        waiting = deque(readings)
        while waiting:
            with self._recording() as ledger:
                deadline = time.monotonic() + COMMIT_SECONDS
                while waiting and time.monotonic() < deadline:
                    key = waiting.popleft()
                    yield key, self._record(ledger, key, readings[key], stamps.get(key))[0]

    def _record(
        self, ledger: Ledger, batch_id: str, reading: Reading, stamp: str | None
    ) -> tuple[Row, Exception | None]:
        """The batch's current row once this reading is taken in, and the error that it records, if any.

        The decision is made under the lock, so a step is spent if and only if its verdict is stored.
        """
        versions = ledger.versions(batch_id)
        current = versions[0] if versions else None
        fingerprint = None if isinstance(reading, Exception) else reading.fingerprint
        same = next((row for row in versions if row["fingerprint"] == fingerprint and self._holds(row)), None)
        if same and same is current:
            if stamp and stamp != same["stamp"]:
                ledger.amend(same, stamp=stamp)
            return same, None
        if same:
            # Back to earlier data, and so to its verdict: a later, stricter level could turn it into a pass.
            row, error = ledger.load(same) | {"step": None}, None
        else:
            row, error = self._schedule.judge(reading, ledger.next_step)
        row |= {"batch_id": batch_id, "fingerprint": fingerprint, "stamp": stamp}
        row["settings"] = self._schedule.settings
        # The rows that a small batch would need rise with each step, but it is still the same error.
        cause = ("status", "fingerprint", "settings" if fingerprint else "reason")
        if error and current and all(current[field] == row[field] for field in cause):
            return current, error
        return ledger.append(row, superseding=current) | {"new": True}, error


def _by_id(batches: Mapping[Any, Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for batch_id, batch in batches.items():
        if (key := _batch_id(batch_id)) in named:
            raise ValueError(f"Two batches have the id {key!r}.")
        named[key] = batch
    if not named:
        raise ValueError("There is no batch to check.")
    return named


def _batch_id(value: Any) -> str:
    """The id as text. A day has the same id as a date, a midnight or the label that `batch_by` gives it."""
    if value is pd.NaT or not isinstance(
        value, str | os.PathLike | numbers.Integral | datetime.date | uuid.UUID
    ):
        raise TypeError(f"batch_id must be text, a whole number or a date, not {value!r}.")
    text = str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.date) else str(value)
    return _key(redact(text), "batch_id", LONGEST_ID_BYTES)


def _key(text: str, argument: str, longest: int) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{argument} must be text, not {text!r}.")
    key = visible(text)  # PostgreSQL can't store every character
    if not key.strip() or len(key.encode()) > longest:
        raise ValueError(f"{argument} must not be blank or longer than {longest:,} bytes.")
    return key
