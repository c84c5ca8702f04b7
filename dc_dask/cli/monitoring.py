"""The commands `monitor`, `backtest` and `report`."""

import sys
from collections import Counter
from typing import Annotated, Any

import typer

import dc_dask
from dc_dask.cli import options
from dc_dask.cli.printing import print_json, print_line, print_table, styled, verdict
from dc_dask.cli.running import COULD_NOT_RUN, computing, finish, show_progress
from dc_dask.report.text import percent
from dc_dask.sources.urls import redact
from dc_dask.sources.writing import PAGE, check_destination

History = Annotated[
    str,
    typer.Option(
        "--history",
        metavar="FILE_OR_URL",
        envvar="DC_DASK_HISTORY",
        show_envvar=True,
        help="A SQLite file, or the SQLAlchemy URL of a PostgreSQL database.",
    ),
]
_BATCH_BY = typer.Option("--batch-by", metavar="COLUMN", help="Split one table into batches by this column.")


def monitor(
    batch: Annotated[
        list[str], typer.Argument(metavar="BATCH", help=f"{options.TABLE_HELP} Each match is one batch.")
    ],
    baseline: options.BaselineSource,
    history: History = "drift.db",
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="Tells apart monitors that share a history.")
    ] = "default",
    batch_id: Annotated[
        str | None,
        typer.Option("--batch-id", metavar="ID", help="Read all matches as one batch, with this id."),
    ] = None,
    batch_by: Annotated[str | None, _BATCH_BY] = None,
    period: options.Period = "D",
    tolerance: options.Tolerance = None,
    robustness: options.Robustness = None,
    alpha: Annotated[
        str, typer.Option("--alpha", metavar="SHARE", help="The chance of any false alarm, ever.")
    ] = "0.05",
    seed: options.Seed = 0,
    html: options.Html = None,
    json: options.Json = False,
    encoding: options.Encoding = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Check the batches that are new or changed, and record the verdicts.

    The exit status covers every matched batch, recorded ones included: 2 if any could not be checked,
    else 1 if any failed, else 0.

    \b
    Example:
      dc-dask monitor 'lake/flights/date=*' --baseline flights.baseline --history drift.db
    """
    if batch_id is not None and batch_by is not None:
        raise ValueError("Give --batch-id or --batch-by, not both.")
    if html:
        check_destination(html, PAGE, [*batch, baseline, history])
    settings = options.parse_limits(tolerance, robustness, alpha) | options.reading(encoding)
    with computing(scheduler):
        watcher = dc_dask.Monitor(baseline, history, name=name, seed=seed, **settings)
        batches = batch if batch_id is None else {batch_id: batch}
        frame = watcher.backfill(batches, batch_by=batch_by, period=period, progress=show_progress())

    from dc_dask.monitoring.records import to_json

    rows, passed = to_json(frame), bool(frame["passed"].all())
    if json:
        print_json({"passed": passed, "batches": rows})
    else:
        _print_batches([row for row in rows if row["new"] or not row["passed"]])
        print_line(f"{_tally(rows)}; {sum(not row['new'] for row in rows):,} already recorded.")
    if html:
        watcher.report(html)
    if errors := [row for row in rows if row["status"] == "error"]:
        print_line(f"Error: {len(errors):,} could not be checked. {errors[0]['reason']}", stderr=True)
        sys.exit(COULD_NOT_RUN)
    finish(passed)


def backtest(
    table: Annotated[
        list[str],
        typer.Argument(metavar="TABLE", help=f"{options.TABLE_HELP} Several are read as one table."),
    ],
    batch_by: Annotated[str, _BATCH_BY],
    until: Annotated[
        str, typer.Option("--until", metavar="DATE", help="The last batch that the baseline is fitted on.")
    ],
    period: options.Period = "D",
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    types: options.Types = None,
    tolerance: options.Tolerance = None,
    robustness: options.Robustness = None,
    alpha: options.Alpha = "0.05",
    seed: options.Seed = 0,
    json: options.Json = False,
    encoding: options.Encoding = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Say how often, and why, a monitor would have failed on past batches.

    Records nothing, and exits with 0 however many would have failed.

    \b
    Example:
      dc-dask backtest flights.parquet --batch-by date --until 2013-03-31
    """
    settings = options.parse_limits(tolerance, robustness, alpha) | options.reading(encoding)
    settings |= {
        "columns": options.parse_names(columns),
        "ignore": options.parse_names(ignore),
        "types": options.parse_types(types),
    }
    with computing(scheduler):
        outcome = dc_dask.backtest(
            table,
            batch_by=batch_by,
            until=until,
            period=period,
            seed=seed,
            progress=show_progress(),
            **settings,
        ).to_dict()
    if json:
        print_json(outcome)
        return
    _print_batches([row for row in outcome["batches"] if not row["passed"]])
    print_line(f"Fitted on {outcome['reference_rows']:,} rows up to {until}.")
    print_line(f"After that, {_tally(outcome['batches'])}. Alarm rate: {percent(outcome['alarm_rate'])}.")
    if outcome["causes"]:
        print_line()
        causes = [
            (" × ".join(map(str, cause["columns"])), cause["batches"], percent(cause["share"]))
            for cause in outcome["causes"]
        ]
        print_table(["column or pair", "failed", "of batches"], causes, right={"failed", "of batches"})
    for note in outcome["notes"]:
        print_line(styled("Note:", "yellow"), note)


def report(
    history: History = "drift.db",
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


def _print_batches(rows: list[dict[str, Any]]) -> None:
    for row in rows:
        status = styled("ERROR ", "bold red") if row["status"] == "error" else verdict(row["passed"])
        label = row["batch_id"] + ("" if row.get("new", True) else " (recorded)")
        print_line(status, label if row["passed"] and len(rows) > 1 else f"{label}: {row['reason']}")
    if rows:
        print_line()


def _tally(rows: list[dict[str, Any]]) -> str:
    counts = Counter(row["status"] for row in rows)
    errors = f", {counts['error']:,} could not be checked" if counts["error"] else ""
    batches = "1 batch" if len(rows) == 1 else f"{len(rows):,} batches"
    return f"{batches}: {counts['passed']:,} passed, {counts['failed']:,} failed{errors}"
