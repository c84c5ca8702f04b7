"""The commands `monitor`, `accept`, `backtest` and `report`."""

import sys
from collections import Counter
from typing import Annotated, Any

import typer

import dc_dask
from dc_dask.cli import options
from dc_dask.cli.printing import print_json, print_line, print_table, styled, verdict
from dc_dask.cli.running import COULD_NOT_RUN, computing, finish, show_progress
from dc_dask.cli.suspects import Failure, check_suspects_file, write_suspects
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
    history: History = "drift.db",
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
    if html:
        check_destination(html, PAGE, [*batch, *filter(None, [baseline]), history])
    if suspect_rows and learn:
        raise ValueError("--learn raises no alarm, so it has no --suspect-rows.")
    if suspect_rows:
        check_suspects_file(suspect_rows, [*batch, *filter(None, [baseline]), history])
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
        _print_learned(to_json(watcher.history()), left_out, json)
        if html:
            watcher.report(html)
        return
    rows, passed = to_json(frame), bool(frame["passed"].all())
    if json:
        print_json({"passed": passed, "batches": rows})
    else:
        _print_batches([row for row in rows if row["new"] or not row["passed"]])
        print_line(f"{_tally(rows)}; {sum(not row['new'] for row in rows):,} already recorded.")
    if html:
        watcher.report(html)
    if suspect_rows:
        failed = [row["batch_id"] for row in rows if row["status"] == "failed"]
        with computing(scheduler):
            tables = watcher.tables_of(failed, batches, batch_by=batch_by)
            failures = [Failure(each, table, watcher.result(each)) for each, table in tables.items()]
            write_suspects(suspect_rows, failures, encoding)
    if errors := [row for row in rows if row["status"] == "error"]:
        print_line(f"Error: {len(errors):,} could not be checked. {errors[0]['reason']}", stderr=True)
        sys.exit(COULD_NOT_RUN)
    finish(passed)


def accept(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The monitor's: default, unless it was named.")],
    batch_id: Annotated[
        str, typer.Argument(metavar="BATCH_ID", help="The id, its date, or the end of its path.")
    ],
    history: History = "drift.db",
    lasting: Annotated[bool, typer.Option("--lasting", help="What it changed is the new normal.")] = False,
    note: Annotated[str | None, typer.Option("--note", metavar="TEXT", help="Why, for the report.")] = None,
) -> None:
    """Say that a failed batch was fine.

    \b
    Example:
      dc-dask accept flights 2013-07-04 --history drift.db --note 'A holiday'
    """
    from dc_dask.monitoring.incidents import accept_recorded
    from dc_dask.monitoring.reporting import open_histories

    (monitors,) = open_histories(history, name, to_write=True)
    row = accept_recorded(monitors, batch_id, lasting=lasting, note=note)
    if row["status"] in ("passed", "learned"):
        print_line(f"{row['batch_id']} did not fail, so there is nothing to accept.")
    else:
        print_line(f"Accepted {row['batch_id']}{' as the new normal' if lasting else ''}.")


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
        outcome = dc_dask.backtest(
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
        print_json(outcome)
        return
    _print_batches([row for row in outcome["batches"] if not row["passed"]])
    if outcome["reference_rows"] is not None:
        print_line(f"Fitted on {outcome['reference_rows']:,} rows up to {until}.")
    tally = f"{'After that, ' if until else ''}{_tally(outcome['batches'])}"
    print_line(f"{tally}. Alarm rate: {percent(outcome['alarm_rate'])}.")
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


def _print_learned(rows: list[dict[str, Any]], left_out: list[str], json: bool) -> None:
    broken = [row for row in rows if row["batch_id"] in left_out and row["status"] in ("left out", "error")]
    learned = sum(row["status"] == "learned" for row in rows)
    if json:
        print_json({"learned": learned, "left_out": broken})
        return
    for row in broken:
        print_line(f"{row['batch_id']}: {row['reason']}")
    print_line(f"Learned from {learned:,} batches, and left out {len(broken):,}.")


def _print_batches(rows: list[dict[str, Any]]) -> None:
    for row in rows:
        status = styled("ERROR ", "bold red") if row["status"] == "error" else verdict(row["passed"])
        label = row["batch_id"] + ("" if row.get("new", True) else " (recorded)")
        print_line(status, label if row["passed"] and len(rows) > 1 else f"{label}: {row['reason']}")
    if rows:
        print_line()


def _tally(rows: list[dict[str, Any]]) -> str:
    counts = Counter(row["status"] for row in rows)
    learned = counts["learned"] + counts["left out"]
    others = {"learned": learned, "accepted": counts["accepted"], "could not be checked": counts["error"]}
    rest = "".join(f", {count:,} {words}" for words, count in others.items() if count)
    batches = "1 batch" if len(rows) == 1 else f"{len(rows):,} batches"
    return f"{batches}: {counts['passed']:,} passed, {counts['failed']:,} failed{rest}"
