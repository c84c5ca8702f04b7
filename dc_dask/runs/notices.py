"""The words of notices."""

from dataclasses import dataclass
from typing import Literal

from dc_dask.monitoring.history import Row
from dc_dask.monitoring.records import ERROR
from dc_dask.report.commands import accept_command, inert
from dc_dask.report.text import shorten
from dc_dask.runs.memory import Alarm
from dc_dask.runs.standing import span_of

# Services cut a long message, and the command comes last.
_LONGEST_REASON = 600
_MOST_LISTED = 5
_BEGINS = {"incident": "failed", "overdue": "is overdue", "error": "could not be checked"}
_ENDS = {"incident": "incident ended", "overdue": "no longer overdue", "error": "can be checked again"}
_HOW_IT_ENDED = {
    "incident": "The batch was repaired, or a later one does not have this fault.",
    "overdue": "It has come, or is no longer expected.",
    "error": "The table has been read again.",
}


@dataclass(frozen=True)
class Notice:
    """`severity` is a type of Apprise's, which sets the colour."""

    severity: Literal["failure", "warning", "success"]
    title: str
    body: str


@dataclass(frozen=True)
class Wording:
    table: str
    history_word: str

    def beginning(self, alarm: Alarm) -> Notice:
        lines = [self._about(alarm)]
        if command := self.accept_command(alarm):
            lines += ["If none is to come:" if alarm.kind == "overdue" else "If the data is right:", command]
        severity: Literal["failure", "warning"] = "warning" if alarm.kind == "overdue" else "failure"
        kind = "error" if any(cause.kind == ERROR for cause in alarm.causes) else alarm.kind
        return Notice(severity, inert(f"dc-dask: {self.table} {_BEGINS[kind]}"), "\n".join(lines))

    def ending(self, alarm: Alarm, acceptance: Row | None) -> Notice:
        how = "Accepted." if acceptance else _HOW_IT_ENDED[alarm.kind]
        if acceptance and acceptance["note"]:
            how += f" Note: {inert(shorten(acceptance['note'], _LONGEST_REASON))}"
        title = inert(f"dc-dask: {self.table}: {_ENDS[alarm.kind]}")
        return Notice("success", title, f"{how}\nIt was: {self._about(alarm)}")

    def digest(self, alarms: list[Alarm]) -> Notice:
        """Of many incidents that began and ended between two runs, as when old batches are rewritten."""
        title = inert(f"dc-dask: {self.table} failed in {len(alarms):,} incidents that have ended")
        lines = ["Later batches passed. The table's report lists them all; the latest are:"]
        lines += [self._about(alarm) for alarm in alarms[-_MOST_LISTED:]]
        return Notice("failure", title, "\n".join(lines))

    def accept_command(self, alarm: Alarm) -> str | None:
        return self.command_for(alarm.batches[-1]) if alarm.batches else None

    def command_for(self, batch_id: str) -> str:
        return accept_command(self.table, batch_id, self.history_word)

    def _about(self, alarm: Alarm) -> str:
        subject = f"{self.table}, {span_of(alarm.batches)}" if alarm.batches else self.table
        return inert(f"{subject}: {shorten(alarm.reason, _LONGEST_REASON)}")
