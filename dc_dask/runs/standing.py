"""How a table stands, by its history and by what the last run found."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Self

from dc_dask.monitoring.history import History, Row
from dc_dask.monitoring.incidents import OPEN, Incident, find_incidents
from dc_dask.monitoring.records import ERROR, LEARNED, LEFT_OUT, PASSED
from dc_dask.report.overview import RECENT_BATCHES
from dc_dask.report.sentences import joined
from dc_dask.runs.memory import Alarm, Bookmark, Memory, recall

_MOST_NAMED = 5


class Status(StrEnum):
    """Worst first."""

    ERROR = "error"
    FAILED = "failed"
    OVERDUE = "overdue"
    WAITING = "waiting"
    PASSED = "passed"


@dataclass(frozen=True)
class Standing:
    """`rows` are all of the table's checks, superseded ones included."""

    name: str
    memory: Memory
    rows: list[Row]

    @classmethod
    def of(cls, history: History) -> Self:
        # In this order, so that the checks are never older than what was told of them.
        memory = recall(history)
        return cls(history.monitor, memory, history.checks(superseded=True))

    @cached_property
    def incidents(self) -> list[Incident]:
        return find_incidents(self.rows)

    @cached_property
    def open_incidents(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.status == OPEN]

    @cached_property
    def current(self) -> dict[str, Row]:
        """Each batch's row, in the calendar's order."""
        rows = sorted(self.rows, key=lambda row: (row["position"] or 0, row["id"]))
        return {row["batch_id"]: row for row in rows if not row["superseded"]}

    @cached_property
    def judged(self) -> list[Row]:
        return [row for row in self.current.values() if row["status"] not in (LEARNED, LEFT_OUT)]

    @cached_property
    def accepted(self) -> set[int]:
        """The ids of the rows that were accepted, alone or with every incident that they are in."""
        settled = {row["id"] for each in self.incidents if each.acceptance for row in each.rows}
        unsettled = {row["id"] for each in self.incidents if not each.acceptance for row in each.rows}
        return {row["id"] for row in self.rows if row["accepted_at"]} | (settled - unsettled)

    @cached_property
    def failing(self) -> list[Row]:
        """The batches that failed or could not be checked, and were neither repaired nor accepted."""
        return [row for row in self.judged if row["status"] != PASSED and row["id"] not in self.accepted]

    @cached_property
    def failed_earlier(self) -> list[Row]:
        """Those of them that raise no alarm now, since later batches passed."""
        alarming = {row["id"] for incident in self.open_incidents for row in incident.rows}
        return [row for row in self.failing if row["id"] not in alarming]

    @cached_property
    def last_id(self) -> int:
        return max((row["id"] for row in self.rows), default=0)

    @property
    def overdue(self) -> list[list[str]]:
        """Stretches of missing batches, less those that have come or been accepted since the last run."""
        left = (
            [each for each in stretch if each not in self.current] for stretch in self.memory.overdue or ()
        )
        return [stretch for stretch in left if stretch]

    @cached_property
    def alarms(self) -> list[Alarm]:
        errors = [Alarm("error", self.memory.error)] if self.memory.error else []
        overdue = [Alarm("overdue", _overdue_reason(stretch), stretch) for stretch in self.overdue]
        return [*errors, *map(alarm_of, self.open_incidents), *overdue]

    @property
    def status(self) -> Status:
        if self.memory.error or any(each.rows[-1]["status"] == ERROR for each in self.open_incidents):
            return Status.ERROR
        if self.alarms:
            return Status.FAILED if self.open_incidents else Status.OVERDUE
        return Status.PASSED if self.judged else Status.WAITING

    @property
    def summary(self) -> str:
        """What to say of a table without alarms."""
        if not self.judged:
            return "No finished batch has been checked yet."
        latest = self.judged[-1]
        return f"{latest['batch_id']}: {'Accepted.' if latest['accepted_at'] else latest['reason']}"

    @property
    def remarks(self) -> list[str]:
        """What needs no alarm now, but must not pass in silence."""
        remarks = []
        recent = {row["id"] for row in self.judged[-RECENT_BATCHES:]}
        if failed := [row["batch_id"] for row in self.failed_earlier if row["id"] in recent]:
            remarks.append(
                f"Failed earlier, and neither repaired nor accepted: {joined(failed, _MOST_NAMED)}."
            )
        bookmark = self.memory.bookmark or Bookmark()
        if bookmark.stray_rows:
            remarks.append(f"Rows in no batch, which are not checked: {bookmark.stray_rows:,}.")
        if bookmark.rewritten:
            remarks.append(
                f"The table was rewritten. Older batches not checked again: {bookmark.rewritten:,}."
            )
        return remarks


def alarm_of(incident: Incident) -> Alarm:
    return Alarm("incident", incident.reason, [row["batch_id"] for row in incident.rows], incident.causes)


def span_of(batches: list[str]) -> str:
    return batches[0] if len(batches) == 1 else f"{batches[0]} to {batches[-1]} ({len(batches):,} batches)"


def _overdue_reason(stretch: list[str]) -> str:
    return "Its period has ended, and no rows have come." if len(stretch) == 1 else "No rows have come."
