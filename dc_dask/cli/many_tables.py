"""The command `run`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from dc_dask.cli import options
from dc_dask.cli.printing import print_json
from dc_dask.cli.running import COULD_NOT_RUN, PASSED, computing, print_error, show_progress
from dc_dask.cli.suspects import check_suspects_file, recorded_failures, write_suspects
from dc_dask.sources.urls import hiding, redact
from dc_dask.sources.writing import PAGE, check_destination

if TYPE_CHECKING:
    from dc_dask.runs.secrets import Secrets
    from dc_dask.runs.tables import Table, UnusableTable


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
    strict: Annotated[
        bool,
        typer.Option("--strict", help="Exit with 1 until every failed batch is repaired or accepted."),
    ] = False,
    suspect_rows: Annotated[
        str | None,
        typer.Option(
            "--suspect-rows",
            metavar="FILE",
            help="Write the rows behind one table's failed batches, as CSV or Parquet.",
        ),
    ] = None,
    json: options.Json = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Check what is new in every table of a file, and send notices.

    Exit status: 2 if a table could not be checked, else 1 if an incident is open or a batch is overdue,
    else 0. An incident ends when a later batch passes.

    \b
    Examples:
      dc-dask run checks.yml --html /var/www/drift
      dc-dask run checks.yml orders --suspect-rows rows.csv
    """
    from dc_dask.cli.outcomes import EXIT_STATUS, print_outcomes, print_troubles
    from dc_dask.runs.checks_file import read_checks
    from dc_dask.runs.pages import overview_path, write_pages
    from dc_dask.runs.running import Run
    from dc_dask.runs.suspects import failing_batches

    moment, checks = _parse_time(now), read_checks(file)
    with _keeping(checks.secrets):
        if html:
            check_destination(overview_path(html), PAGE)
        suspected = _one_table(checks.select(tables or []), suspect_rows) if suspect_rows else None
        with computing(scheduler):
            this_run = Run(checks, tables or [], moment, progress=show_progress(), strict=strict)
            outcomes = list(this_run)
        status = max(EXIT_STATUS[outcome.status] for outcome in outcomes)
        if json:
            notices = [asdict(each) for outcome in outcomes for each in outcome.deliveries]
            found = [outcome.to_dict() for outcome in outcomes]
            print_json({"passed": status == PASSED, "tables": found, "notices": notices})
        else:
            print_outcomes(outcomes)
        print_troubles(outcomes)
        if html:
            standings = {outcome.standing.name: outcome.standing for outcome in outcomes}
            for error in write_pages(html, checks, this_run.database, standings):
                print_error(error)
                status = COULD_NOT_RUN
        if suspect_rows and suspected and not outcomes[0].failure:
            with computing(scheduler):
                monitor, batches = failing_batches(suspected, this_run.database, outcomes[0].standing)
                write_suspects(suspect_rows, recorded_failures(monitor, batches), suspected.encoding)
    sys.exit(status)


def _one_table(tables: list[Table | UnusableTable], suspect_rows: str) -> Table:
    """The table whose suspect rows are wanted. Raises unless they can be written to that file."""
    from dc_dask.runs.tables import UnusableTable
    from dc_dask.sources.names import listed

    table, *others = tables
    if others:
        raise ValueError(f"--suspect-rows is for one table. Name it after the file, such as {table.name!r}.")
    if isinstance(table, UnusableTable):
        raise ValueError(table.reason)
    inputs = [*listed(table.source), *listed(table.options.get("baseline"))]
    check_suspects_file(suspect_rows, list(map(str, inputs)))
    return table


def _parse_time(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"--now takes a time such as 2024-04-02 or 2024-04-02T06:00, not {text!r}."
        ) from None


@contextmanager
def _keeping(secrets: Secrets) -> Iterator[None]:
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
