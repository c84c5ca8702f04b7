"""The command `run`."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from dc_dask.cli import options
from dc_dask.cli.printing import print_json, print_line, styled
from dc_dask.cli.running import COULD_NOT_RUN, FAILED, PASSED, computing, print_error, show_progress
from dc_dask.sources.urls import hiding, redact
from dc_dask.sources.writing import PAGE, check_destination

if TYPE_CHECKING:
    from dc_dask.runs.running import Outcome
    from dc_dask.runs.secrets import Secrets

_EXIT_STATUS = {
    "error": COULD_NOT_RUN,
    "failed": FAILED,
    "overdue": FAILED,
    "waiting": PASSED,
    "passed": PASSED,
}
_STYLES = {COULD_NOT_RUN: "bold red", FAILED: "bold red", PASSED: "bold green"}
_STATUS_WIDTH = max(map(len, _EXIT_STATUS))
_INDENT = " " * _STATUS_WIDTH
_MOST_LISTED = 10


def run(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The YAML file that lists the tables.")],
    tables: Annotated[
        list[str] | None, typer.Argument(metavar="[TABLE]...", help="Check only these, not all of them.")
    ] = None,
    now: Annotated[
        str | None,
        typer.Option("--now", metavar="TIME", help="Run as at this time, such as 2024-04-02T06:00."),
    ] = None,
    html: Annotated[
        str | None,
        typer.Option("--html", metavar="FOLDER", help="Also write an overview, and each table's report."),
    ] = None,
    json: options.Json = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Check what is new in every table of a file, and send notices.

    Exit status: 2 if a table could not be checked, else 1 if an incident is open or a batch is overdue,
    else 0.

    \b
    Example:
      dc-dask run checks.yml --html /var/www/drift
    """
    from dc_dask.runs.checks_file import read_checks
    from dc_dask.runs.pages import overview_path, write_pages
    from dc_dask.runs.running import Run

    moment, checks = _parse_time(now), read_checks(file)
    with _keeping(checks.secrets):
        if html:
            check_destination(overview_path(html), PAGE)
        with computing(scheduler):
            this_run = Run(checks, tables or [], moment, show_progress())
            outcomes = list(this_run)
        status = max(_EXIT_STATUS[outcome.standing.status] for outcome in outcomes)
        if json:
            notices = [asdict(each) for outcome in outcomes for each in outcome.deliveries]
            found = [outcome.to_dict() for outcome in outcomes]
            print_json({"passed": status == PASSED, "tables": found, "notices": notices})
        else:
            _print_outcomes(outcomes)
        _print_troubles(outcomes)
        if html:
            standings = {outcome.standing.name: outcome.standing for outcome in outcomes}
            for error in write_pages(html, checks, this_run.database, standings):
                print_error(error)
                status = COULD_NOT_RUN
    sys.exit(status)


def _parse_time(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"--now takes a time such as 2024-04-02 or 2024-04-02T06:00, not {text!r}."
        ) from None


@contextmanager
def _keeping(secrets: "Secrets") -> Iterator[None]:
    """Keep the file's secrets out of messages and warnings, and out of an error that ends the command."""

    def redacted(record: logging.LogRecord) -> bool:
        record.msg, record.args = redact(record.getMessage()), ()
        return True

    logger = logging.getLogger("dc_dask")
    logger.addFilter(redacted)
    with hiding(secrets.hide):
        try:
            yield
        except Exception as error:
            print_error(error)
            sys.exit(COULD_NOT_RUN)
        finally:
            logger.removeFilter(redacted)


def _print_outcomes(outcomes: list["Outcome"]) -> None:
    for outcome in outcomes:
        status = outcome.standing.status
        badge = styled(status.upper().ljust(_STATUS_WIDTH), _STYLES[_EXIT_STATUS[status]])
        print_line(badge, f"{outcome.standing.name}: {_activity(outcome)}")
        for line in _details(outcome):
            print_line(_INDENT, line)
    counts = Counter(str(outcome.standing.status) for outcome in outcomes)
    tally = ", ".join(f"{counts[status]:,} {status}" for status in reversed(_EXIT_STATUS) if counts[status])
    sent = sum(each.error is None for outcome in outcomes for each in outcome.deliveries)
    print_line()
    print_line(f"Tables: {tally.replace('error', 'could not be checked')}. Notices sent: {sent:,}.")


def _activity(outcome: "Outcome") -> str:
    from dc_dask.runs.standing import span_of

    past = "1 past batch" if outcome.learned == 1 else f"{outcome.learned:,} past batches"
    done = [f"learned {past}"] if outcome.learned else []
    if outcome.judged:
        done.append(f"checked {span_of([row['batch_id'] for row in outcome.judged])}")
    return ", ".join(done) or ("could not be checked" if outcome.standing.memory.error else "nothing new")


def _details(outcome: "Outcome") -> Iterator[str]:
    from dc_dask.runs.standing import span_of

    standing = outcome.standing
    still_open = {batch for alarm in standing.alarms for batch in alarm.batches}
    ended = [row for row in outcome.judged if row["status"] != "passed" and row["batch_id"] not in still_open]
    for row in outcome.left_out[-_MOST_LISTED:]:
        yield f"{row['batch_id']}: {row['reason']}"
    for row in ended[-_MOST_LISTED:]:
        yield f"{row['batch_id']} failed, in an incident that is not open: {row['reason']}"
    for alarm in standing.alarms:
        yield f"{span_of(alarm.batches)}: {alarm.reason}" if alarm.batches else alarm.reason
        if command := outcome.wording.accept_command(alarm):
            yield f"To accept: {command}"
    if not standing.alarms and (outcome.judged or not standing.judged):
        yield standing.summary
    yield from standing.remarks


def _print_troubles(outcomes: list["Outcome"]) -> None:
    """On standard error, where cron and orchestrators look."""
    for outcome in outcomes:
        standing = outcome.standing
        if outcome.failure and os.environ.get("DC_DASK_TRACEBACK"):
            print_error(outcome.failure)
        if standing.memory.error:
            print_line(f"Error: {standing.name} could not be checked. {standing.memory.error}", stderr=True)
        for each in outcome.deliveries:
            if each.error:
                print_line(
                    f"Warning: The notice {each.title!r} could not be sent to {each.receiver}, and the next "
                    f"run will try again. {each.error}",
                    stderr=True,
                )
