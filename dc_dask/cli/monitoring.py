"""The commands `monitor` and `backtest`."""

import shlex
import sys
from typing import Annotated

import typer

import dc_dask
from dc_dask.cli import options
from dc_dask.cli.batches import Rows, left_out_lines, print_backtest, print_batches, tally
from dc_dask.cli.printing import print_json, print_line
from dc_dask.cli.running import COULD_NOT_RUN, computing, finish, show_progress
from dc_dask.cli.suspects import check_suspects_file, recorded_failures, write_suspects
from dc_dask.report.commands import accept_command
from dc_dask.report.text import counted
from dc_dask.sources.urls import redact
from dc_dask.sources.writing import PAGE, check_destination

_BATCH_BY = typer.Option("--batch-by", metavar="COLUMN", help="Split one table into batches by this column.")


def monitor(
    batch: Annotated[
        list[str], typer.Argument(metavar="BATCH...", help=f"{options.TABLE_HELP} Each match is one batch.")
    ],
    baseline: Annotated[
        str | None,
        typer.Option(
            "--baseline",
            "-b",
            metavar="FILE_OR_TABLE",
            help="Hold batches against this fixed baseline, and not against their own past.",
        ),
    ] = None,
    learn: Annotated[
        bool, typer.Option("--learn", help="Take the batches as the table's past, and raise no alarm.")
    ] = False,
    history: options.History = options.DEFAULT_HISTORY,
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="Tells apart monitors that share a history.")
    ] = "default",
    batch_id: Annotated[
        str | None,
        typer.Option("--batch-id", metavar="ID", help="Read all matches as one batch, with this id."),
    ] = None,
    batch_by: Annotated[str | None, _BATCH_BY] = None,
    period: options.Period = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    types: options.Types = None,
    key: options.Key = None,
    private: options.Private = None,
    segment_by: options.SegmentBy = None,
    tolerance: options.Tolerance = None,
    robustness: options.Robustness = None,
    alpha: Annotated[
        str,
        typer.Option(
            "--alpha",
            metavar="SHARE",
            help="The chance of a false alarm: in a batch, or with a baseline ever.",
        ),
    ] = "0.05",
    seed: options.Seed = 0,
    html: options.Html = None,
    suspect_rows: options.SuspectRows = None,
    json: options.Json = False,
    encoding: options.Encoding = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Check the batches that are new or changed, and record the verdicts.

    The exit status covers every matched batch, recorded ones included: 2 if any could not be checked,
    else 1 if any failed and was not accepted, else 0.

    \b
    Examples:
      dc-dask monitor 'lake/flights/date=2013-0[1-3]-*' --history drift.db --learn
      dc-dask monitor 'lake/flights/date=*' --history drift.db
    """
    if batch_id is not None and batch_by is not None:
        raise ValueError("Give --batch-id or --batch-by, not both.")
    inputs = [*batch, *filter(None, [baseline]), history]
    if html:
        check_destination(html, PAGE, inputs)
    if suspect_rows and learn:
        raise ValueError("--learn raises no alarm, so it has no --suspect-rows.")
    if suspect_rows:
        check_suspects_file(suspect_rows, inputs)
    settings = options.parse_limits(tolerance, robustness, alpha)
    settings |= options.parse_choices(columns, ignore, types, key, private, segment_by)
    batches = batch if batch_id is None else {batch_id: batch}
    with computing(scheduler):
        watcher = dc_dask.Monitor(
            baseline, history, name=name, period=period, seed=seed, encoding=encoding, **settings
        )
        if learn:
            left_out = watcher.learn(batches, batch_by=batch_by, progress=show_progress())
        else:
            frame = watcher.backfill(batches, batch_by=batch_by, progress=show_progress())

    from dc_dask.monitoring.records import to_json

    if learn:
        _print_learned(watcher, left_out, json)
        if html:
            watcher.report(html)
        return
    rows, passed = to_json(frame), bool(frame["passed"].all())
    if json:
        print_json({"passed": passed, "batches": rows})
    else:
        _print_checked(rows, name, history)
    if html:
        watcher.report(html)
    if suspect_rows:
        failed = [row["batch_id"] for row in rows if row["status"] == "failed"]
        with computing(scheduler):
            tables = watcher.tables_of(failed, batches, batch_by=batch_by)
            write_suspects(suspect_rows, recorded_failures(watcher, tables), encoding)
    if errors := [row for row in rows if row["status"] == "error"]:
        print_line(f"Error: {len(errors):,} could not be checked. {errors[0]['reason']}", stderr=True)
        sys.exit(COULD_NOT_RUN)
    finish(passed)


def backtest(
    table: Annotated[
        list[str],
        typer.Argument(metavar="TABLE...", help=f"{options.TABLE_HELP} Several are read as one table."),
    ],
    batch_by: Annotated[str, _BATCH_BY],
    until: Annotated[
        str | None,
        typer.Option(
            "--until", metavar="DATE", help="Fit a baseline up to this batch. Without it, the monitor learns."
        ),
    ] = None,
    learn: Annotated[
        bool, typer.Option("--learn", help="Learn from the batches up to --until, and fit no baseline.")
    ] = False,
    period: options.Period = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    types: options.Types = None,
    key: options.Key = None,
    private: options.Private = None,
    segment_by: options.SegmentBy = None,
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
      dc-dask backtest flights.parquet --batch-by date
    """
    settings = options.parse_limits(tolerance, robustness, alpha)
    settings |= options.parse_choices(columns, ignore, types, key, private, segment_by)
    with computing(scheduler):
        trial = dc_dask.backtest(
            table,
            batch_by=batch_by,
            until=until,
            learn=learn or None,
            period=period or "D",
            encoding=encoding,
            seed=seed,
            progress=show_progress(),
            **settings,
        ).to_dict()
    if json:
        print_json(trial)
    else:
        print_backtest(trial, until)


def _print_learned(watcher: dc_dask.Monitor, left_out: list[str], json: bool) -> None:
    from dc_dask.monitoring.records import ERROR, LEARNED, LEFT_OUT, to_json

    rows = to_json(watcher.history())
    broken = [row for row in rows if row["batch_id"] in left_out and row["status"] in (LEFT_OUT, ERROR)]
    learned = sum(row["status"] == LEARNED for row in rows)
    if json:
        print_json({"learned": learned, "left_out": broken})
        return
    for line in left_out_lines(broken):
        print_line(line)
    print_line(f"Learned from {counted(learned, 'batch', 'batches')}, and left out {len(broken):,}.")


def _print_checked(rows: Rows, name: str, history: str) -> None:
    print_batches([row for row in rows if row["new"] or not row["passed"]])
    print_line(f"{tally(rows)}; {sum(not row['new'] for row in rows):,} already recorded.")
    if failed := [row["batch_id"] for row in rows if row["status"] == "failed"]:
        print_line("If the data is right:", accept_command(name, failed[-1], shlex.quote(redact(history))))
