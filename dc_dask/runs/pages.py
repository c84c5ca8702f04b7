"""A folder of pages: one overview, and each table's report."""

import hashlib
import re
from collections.abc import Mapping

from dc_dask.monitoring.database import Database
from dc_dask.monitoring.history import History
from dc_dask.monitoring.records import ACCEPTED
from dc_dask.monitoring.reporting import refresh_report
from dc_dask.report.overview import RECENT_BATCHES, Mark, Problem, TableLine, render_overview
from dc_dask.runs.notices import Wording
from dc_dask.runs.standing import Standing, Status, span_of
from dc_dask.runs.tables import Checks
from dc_dask.sources.writing import PAGE, write_file

_OVERVIEW = "index"
_LONGEST_STEM = 60
_DIGEST_DIGITS = 12
_RESERVED = re.compile(rf"{_OVERVIEW}|con|prn|aux|nul|com\d|lpt\d")  # the others are devices on Windows


def overview_path(folder: str) -> str:
    return _within(folder, f"{_OVERVIEW}.html")


def page_name(table: str) -> str:
    """A file name that is safe everywhere, and no other table's even where case is ignored."""
    stem = re.sub(r"[^a-z0-9_-]+", "-", table.lower()).strip("-")[:_LONGEST_STEM]
    if stem == table and not _RESERVED.fullmatch(stem):
        return f"{stem}.html"
    return f"{stem or 'table'}.{hashlib.sha256(table.encode()).hexdigest()[:_DIGEST_DIGITS]}.html"


def write_pages(
    folder: str, checks: Checks, database: Database, known: Mapping[str, Standing]
) -> list[Exception]:
    """Of every table in the file, also those that are not `known` from this run.

    A report that can't be written loses its link and stops no other; its error is returned.
    """
    lines, errors = [], list[Exception]()
    histories = {name: History(database, name) for name in checks.tables}
    standings = [known.get(name) or Standing.of(history) for name, history in histories.items()]
    for standing in sorted(standings, key=_urgency):
        link = page_name(standing.name) if standing.rows else None
        try:
            if link:
                state = [(row["id"], row["checked_at"], row["accepted_at"]) for row in standing.rows]
                refresh_report(histories[standing.name], _within(folder, link), repr(state))
        except (OSError, ValueError) as error:
            link = None
            errors.append(error)
        lines.append(_line(standing, link, Wording(standing.name, checks.history_word)))
    write_file(overview_path(folder), PAGE, render_overview(lines))
    return errors


def _urgency(standing: Standing) -> tuple[int, int]:
    return list(Status).index(standing.status), -sum(len(alarm.batches) for alarm in standing.alarms)


def _line(standing: Standing, link: str | None, wording: Wording) -> TableLine:
    problems = [
        Problem(
            span_of(alarm.batches) if alarm.batches else None, alarm.reason, wording.accept_command(alarm)
        )
        for alarm in standing.alarms
    ]
    recent = [
        Mark(row["batch_id"], ACCEPTED if row["id"] in standing.accepted else row["status"], row["rows"])
        for row in list(standing.current.values())[-RECENT_BATCHES:]
    ]
    checked_at = max((row["checked_at"] for row in standing.rows), default=None)
    summary = None if problems else standing.summary
    return TableLine(
        standing.name, standing.status, link, summary, problems, standing.remarks, recent, checked_at
    )


def _within(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"
