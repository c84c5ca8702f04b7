"""Decides what a batch adds to a history: a new verdict, an earlier one again, or nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from dc_dask.monitoring.arrivals import Arrival
from dc_dask.monitoring.fixed import FixedStandard
from dc_dask.monitoring.history import Ledger, Row
from dc_dask.monitoring.ids import BatchId
from dc_dask.monitoring.learning import Learner
from dc_dask.monitoring.records import ERROR, FAILED, LEARNED, LEFT_OUT, NEW, UNEXPLAINED, describe_error
from dc_dask.stats.errors import InsufficientDataError
from dc_dask.summaries.summary import Summary

_UNJUDGED = (LEARNED, LEFT_OUT)


@dataclass(frozen=True)
class Recorder:
    """Under the history's lock, so that a step is spent if and only if its verdict is stored.

    `settings` are what a verdict depends on besides the data.
    """

    ledger: Ledger
    judge: FixedStandard | Learner
    settings: dict[str, Any]

    @staticmethod
    def untouched(
        ledger: Ledger, stamps: Mapping[BatchId, str | None], settings: dict[str, Any]
    ) -> dict[BatchId, Row]:
        """The rows of the partitions whose files have not been written since they were recorded."""
        rows = ledger.current([key.identity for key in stamps])
        return {
            key: row
            for key, stamp in stamps.items()
            if stamp and (row := rows.get(key.identity)) and row["stamp"] == stamp and _holds(row, settings)
        }

    def check(self, batch: BatchId, arrival: Arrival, *, record: bool) -> tuple[Row, Exception | None]:
        """The batch's row with its result, and the error that it records, if any."""
        row, error = self._take(batch, arrival, None, record=record)
        if row["status"] in _UNJUDGED:  # it stays among the past batches, but the caller wants a verdict
            assert isinstance(arrival, Summary)
            return self.judge.judge(arrival, row, self.ledger) | {"accepted_at": row["accepted_at"]}, None
        if not error and "result" not in row:
            row |= self.ledger.load(row)
        return row, error

    def backfill(self, batch: BatchId, arrival: Arrival, stamp: str | None, *, accepting: bool) -> Row:
        row, _ = self._take(batch, arrival, stamp, record=True)
        if accepting and row["status"] == FAILED:
            self.ledger.amend(row, accepted_at=datetime.now(UTC))
        return row

    def learn(self, arrivals: Mapping[BatchId, Arrival], stamps: Mapping[BatchId, str | None]) -> list[Row]:
        """Each batch's row. One that was judged, or learned with the same data, stays as it is."""
        assert isinstance(self.judge, Learner)
        rows: list[Row] = []
        summarized: list[tuple[Summary, Row]] = []
        for batch, arrival in arrivals.items():
            versions = self.ledger.versions(batch)
            current = versions[0] if versions else None
            if current and (_has_data(current, arrival) or current["status"] not in (*_UNJUDGED, ERROR)):
                rows.append(current)
                continue
            row = self.ledger.place(batch, versions) | self._marks(arrival, stamps.get(batch))
            if isinstance(arrival, Exception):
                row |= describe_error(arrival, None)
            else:
                # Those that have a summary are amended below.
                row |= {"status": LEARNED, "reason": "Too old to learn from.", "rows": _rows_of(arrival)}
            rows.append(self.ledger.append({"drifted_columns": [], "drifted_pairs": []} | row, current))
            if isinstance(arrival, Summary):
                summarized.append((arrival, rows[-1]))
        for (_, row), learned in zip(summarized, self.judge.learn(summarized, self.ledger), strict=True):
            self.ledger.amend(row, **learned)
            row.update(learned)
        return rows

    def _take(
        self, batch: BatchId, arrival: Arrival, stamp: str | None, *, record: bool
    ) -> tuple[Row, Exception | None]:
        marks = self._marks(arrival, stamp)
        versions = self.ledger.versions(batch, marks["fingerprint"])
        current = versions[0] if versions else None
        same = next((row for row in versions if _has_data(row, arrival) and _holds(row, self.settings)), None)
        if same and same is current:
            if record and stamp and stamp != same["stamp"]:
                self.ledger.amend(same, stamp=stamp)
            return same, None
        placed = self.ledger.place(batch, versions)
        if same:
            # Back to earlier data, and so to its verdict: a later, stricter level could turn it into a pass.
            row, error = self.ledger.load(same) | {"step": None}, None
        else:
            row, error = self._judged(arrival, placed)
        row |= placed | marks
        # The rows that a small batch would need rise with each step, but it is still the same error.
        cause = ("status", "fingerprint", "settings" if marks["fingerprint"] else "reason")
        if error and current and all(current[field] == row[field] for field in cause):
            return current, error
        if not record:
            return row, error
        verdict = row.pop(UNEXPLAINED, None)
        return self.ledger.append(row, superseding=current) | {NEW: True, UNEXPLAINED: verdict}, error

    def _judged(self, arrival: Arrival, placed: Row) -> tuple[Row, Exception | None]:
        if isinstance(arrival, Exception):
            return describe_error(arrival, None), arrival
        assert isinstance(arrival, Summary)
        try:
            return self.judge.judge(arrival, placed, self.ledger), None
        except InsufficientDataError as error:
            return describe_error(error, arrival.rows), error

    def _marks(self, arrival: Arrival, stamp: str | None) -> Row:
        fingerprint = arrival.fingerprint if isinstance(arrival, Summary) else None
        return {"fingerprint": fingerprint, "stamp": stamp, "settings": self.settings}


def _has_data(row: Row, arrival: Arrival) -> bool:
    if isinstance(arrival, Exception):
        return False
    if isinstance(arrival, Summary) and row["fingerprint"]:
        return row["fingerprint"] == arrival.fingerprint
    # Of a batch that was too old to learn from, at most the size is known.
    sizes = {row["rows"], _rows_of(arrival)} - {None}
    return row["status"] in _UNJUDGED and len(sizes) <= 1


def _rows_of(arrival: Summary | int | None) -> int | None:
    return arrival.rows if isinstance(arrival, Summary) else arrival


def _holds(row: Row, settings: dict[str, Any]) -> bool:
    return row["status"] in _UNJUDGED or (row["status"] != ERROR and row["settings"] == settings)
