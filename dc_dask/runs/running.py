"""One run: each table in turn is read, its standing is recorded, and its notices go out."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dc_dask.monitoring.database import Database, HistoryError
from dc_dask.monitoring.history import History, Row
from dc_dask.monitoring.records import LEARNED, LEFT_OUT, to_frame, to_json
from dc_dask.report.text import explains_itself, shorten
from dc_dask.runs import outbox
from dc_dask.runs.feeding import Fed, feed
from dc_dask.runs.memory import locked
from dc_dask.runs.notices import Wording
from dc_dask.runs.sending import Sender
from dc_dask.runs.standing import Standing, Status
from dc_dask.runs.tables import Checks, Table, UnusableTable
from dc_dask.runs.telling import queue_notices, start_telling
from dc_dask.sources.urls import redact

_LONGEST_ERROR = 1000


@dataclass(frozen=True)
class Outcome:
    """`added` are the checks that were recorded during the run, and `failure` is what stopped the reading.

    If it `is_strict`, a failed batch fails its table until it is repaired or accepted, whatever came after.
    """

    standing: Standing
    wording: Wording
    added: list[Row]
    deliveries: list[outbox.Delivery]
    failure: Exception | None
    is_strict: bool

    @property
    def status(self) -> Status:
        status = self.standing.status
        is_held = self.is_strict and self.standing.failed_earlier and status != Status.ERROR
        return Status.FAILED if is_held else status

    @property
    def failed_earlier(self) -> list[Row]:
        """Of the failed batches that later ones followed, those that this run must tell of."""
        added = {row["id"] for row in self.added}
        return [row for row in self.standing.failed_earlier if self.is_strict or row["id"] in added]

    @property
    def learned(self) -> int:
        return sum(row["status"] == LEARNED for row in self.added)

    @property
    def left_out(self) -> list[Row]:
        return [row for row in self.added if row["status"] == LEFT_OUT]

    @property
    def judged(self) -> list[Row]:
        return [row for row in self.added if row["status"] not in (LEARNED, LEFT_OUT)]

    def to_dict(self) -> dict[str, Any]:
        standing = self.standing
        incidents = [each.to_dict() for each in standing.open_incidents]
        return {
            "name": standing.name,
            "status": self.status,
            "error": standing.memory.error,
            "incidents": [each | {"accept": self.wording.command_for(each["last"])} for each in incidents],
            "failed_earlier": [row["batch_id"] for row in standing.failed_earlier],
            "overdue": list(itertools.chain.from_iterable(standing.overdue)),
            "learned": self.learned,
            "left_out": [row["batch_id"] for row in self.left_out],
            "batches": to_json(to_frame(self.judged)) if self.judged else [],
            "remarks": standing.remarks,
        }


class Run:
    """Refuses what it can before any table is read. `now` is the present, unless it is given."""

    def __init__(
        self, checks: Checks, names: Sequence[str], now: datetime | None, *, progress: bool, strict: bool
    ) -> None:
        self._checks, self._sender, self._progress = checks, Sender(), progress
        self._is_strict = strict
        self._now = now or datetime.now().astimezone()
        self._tables = checks.select(names)
        for table in self._tables:
            for receiver in table.notify:
                self._sender.add(receiver)
        self.database = Database(checks.history, create=True)

    def __iter__(self) -> Iterator[Outcome]:
        return map(self._check, self._tables)

    def _check(self, table: Table | UnusableTable) -> Outcome:
        history, wording = History(self.database, table.name), Wording(table.name, self._checks.history_word)
        before = Standing.of(history)
        if table.notify and before.memory.told is None:
            start_telling(history, before.last_id)
            before = Standing.of(history)
        # What can't be read can't be told from what has not come, so after an error the overdue stay.
        fed, error, failure = Fed(has_read=True, overdue=before.overdue), None, None
        if isinstance(table, UnusableTable):
            error = table.reason
        else:
            try:
                fed = feed(table, history, before, self._now, self._progress)
            except HistoryError:
                raise
            except Exception as caught:  # whatever it is, the other tables must be checked
                error, failure = _describe(caught), caught
        is_news = (error, fed.overdue) != (before.memory.error, before.memory.overdue)
        if is_news:
            with locked(history) as row:
                row.update(error=error, overdue=fed.overdue)
        standing, deliveries = Standing.of(history) if fed.has_read or is_news else before, []
        if table.notify:  # without receivers, the news is left for a run that has some
            queue_notices(history, standing, wording)
            deliveries = list(outbox.deliver(history, table.notify, self._sender))
        added = [row for row in standing.current.values() if row["id"] > before.last_id]
        return Outcome(standing, wording, added, deliveries, failure, self._is_strict)


def _describe(error: Exception) -> str:
    text = redact(error if explains_itself(error) else f"{type(error).__name__}: {error}")
    return shorten(" ".join(text.split()), _LONGEST_ERROR)
