"""The commands `accept` and `report`, which need a history and no table."""

from typing import TYPE_CHECKING, Annotated

import typer

from dc_dask.cli import options
from dc_dask.cli.printing import print_line
from dc_dask.report.text import counted
from dc_dask.sources.urls import redact

if TYPE_CHECKING:
    from dc_dask.monitoring.history import History


def accept(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The monitor's: default, unless it was named.")],
    batch_id: Annotated[
        str, typer.Argument(metavar="BATCH_ID", help="The id, its date, or the end of its path.")
    ],
    history: options.History = options.DEFAULT_HISTORY,
    lasting: Annotated[bool, typer.Option("--lasting", help="What it changed is the new normal.")] = False,
    incident: Annotated[
        bool, typer.Option("--incident", help="Also accept the other failed batches of its incident.")
    ] = False,
    note: Annotated[str | None, typer.Option("--note", metavar="TEXT", help="Why, for the report.")] = None,
) -> None:
    """Say that a failed batch was fine.

    \b
    Example:
      dc-dask accept flights 2013-07-04 --history drift.db --note 'A holiday'
    """
    from dc_dask.monitoring.incidents import accept_recorded
    from dc_dask.monitoring.reporting import open_histories

    (recorded,) = open_histories(history, name, to_write=True)
    row = accept_recorded(recorded, batch_id, lasting=lasting, note=note)
    if row["status"] in ("passed", "learned"):
        print_line(f"{row['batch_id']} did not fail, so there is nothing to accept.")
        return
    print_line(f"Accepted {row['batch_id']}{' as the new normal' if lasting else ''}.")
    others = _rest_of_incident(recorded, row["id"])
    rest = counted(len(others), "other failed batch", "other failed batches")
    if incident:
        for other in others:
            accept_recorded(recorded, other, lasting=False, note=note)
        print_line(f"Accepted {rest} of its incident.")
    elif others:
        print_line(f"Its incident has {rest}, which --incident accepts too.")


def _rest_of_incident(history: History, check_id: int) -> list[str]:
    """The batches that failed with this check and still do, unless they are in another incident too."""
    from dc_dask.monitoring.incidents import find_incidents

    own, elsewhere = set[str](), set[str]()
    for incident in find_incidents(history.checks(superseded=True)):
        failing = {row["batch_id"] for row in incident.rows if not (row["accepted_at"] or row["superseded"])}
        is_own = any(row["id"] == check_id for row in incident.rows)
        (own if is_own else elsewhere).update(failing)
    return sorted(own - elsewhere)


def report(
    history: options.History = options.DEFAULT_HISTORY,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to write the page: a path or URL.")
    ] = "drift.html",
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Show only this monitor, not all of them.")
    ] = None,
) -> None:
    """Write a history as one offline HTML page.

    \b
    Example:
      dc-dask report --history drift.db -o drift.html
    """
    from dc_dask.monitoring.reporting import open_histories, write_report

    write_report(open_histories(history, name), output)
    print_line(f"Wrote {redact(output)}.")
