"""The commands `baseline`, `drift` and `independence`."""

from typing import Annotated, Any

import typer

import dc_dask
from dc_dask.cli import options
from dc_dask.cli.printing import print_json
from dc_dask.cli.results import describe_baseline, print_baseline, print_result
from dc_dask.cli.running import computing, finish, show_progress
from dc_dask.cli.suspects import Failure, check_suspects_file, write_suspects
from dc_dask.sources.writing import BASELINE, PAGE, check_destination, write_file

Batch = Annotated[
    list[str], typer.Argument(metavar="BATCH...", help=f"{options.TABLE_HELP} Several are read as one table.")
]


def baseline(
    reference: Annotated[
        list[str],
        typer.Argument(metavar="REFERENCE...", help=f"{options.TABLE_HELP} Several are read as one table."),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to save it: a path or URL.")
    ],
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    batch_by: Annotated[
        str | None,
        typer.Option(
            "--batch-by",
            metavar="COLUMN",
            help="The column that tells past batches apart, to learn how much good batches vary.",
        ),
    ] = None,
    period: options.Period = None,
    types: options.Types = None,
    key: options.Key = None,
    private: options.Private = None,
    segment_by: options.SegmentBy = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    encoding: options.Encoding = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit a baseline on known good data, and save it.

    \b
    Example:
      dc-dask baseline 'lake/2013-0[1-3]-*.parquet' -o flights.baseline --batch-by date
    """
    check_destination(output, BASELINE, reference)
    settings = options.parse_choices(columns, ignore, types, key, private, segment_by)
    with computing(scheduler):
        fitted = dc_dask.Baseline.fit(
            reference,
            batch_by=batch_by,
            period=period or "D",
            seed=seed,
            encoding=encoding,
            progress=show_progress(),
            **settings,
        )
        fitted.save(output)
    (print_json if json else print_baseline)(describe_baseline(fitted, output))


def show(
    baseline: Annotated[str, typer.Argument(metavar="BASELINE", help="A saved baseline: a path or URL.")],
    json: options.Json = False,
) -> None:
    """Say what a saved baseline watches in each column.

    \b
    Example:
      dc-dask show flights.baseline
    """
    description = describe_baseline(dc_dask.Baseline.load(baseline), baseline)
    if json:
        print_json(description)
    else:
        print_baseline(description, "Baseline", most=len(description["columns"]))


def drift(
    batch: Batch,
    baseline: options.BaselineSource,
    tolerance: options.Tolerance = None,
    robustness: options.Robustness = None,
    alpha: options.Alpha = "0.05",
    seed: options.Seed = 0,
    html: options.Html = None,
    suspect_rows: options.SuspectRows = None,
    json: options.Json = False,
    encoding: options.Encoding = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Check a batch against a baseline, and say what changed.

    Exits with 0 if the batch passes, 1 if it fails and 2 if the check could not run.

    \b
    Example:
      dc-dask drift today.csv --baseline flights.baseline --tolerance 2% --html drift.html
    """
    if html:
        check_destination(html, PAGE, [*batch, baseline])
    if suspect_rows:
        check_suspects_file(suspect_rows, [*batch, baseline])
    settings = options.parse_limits(tolerance, robustness, alpha)
    with computing(scheduler):
        result = dc_dask.check_drift(
            batch, baseline, seed=seed, encoding=encoding, progress=show_progress(), **settings
        )
    _report(result.to_dict(), html, json)
    if suspect_rows:
        with computing(scheduler):
            write_suspects(suspect_rows, [Failure(None, batch, result)], encoding)
    finish(result.passed)


def independence(
    batch: Batch,
    x: Annotated[list[str], typer.Option("--x", metavar="A,B", help="The columns on one side.")],
    y: Annotated[list[str], typer.Option("--y", metavar="C,D", help="The columns on the other side.")],
    types: options.Types = None,
    private: options.Private = None,
    tolerance: options.Tolerance = None,
    robustness: options.Robustness = None,
    alpha: options.Alpha = "0.05",
    seed: options.Seed = 0,
    html: options.Html = None,
    json: options.Json = False,
    encoding: options.Encoding = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Check that two sets of columns are unrelated.

    Exits with 0 if no dependence is found, 1 if the check fails and 2 if it could not run.

    \b
    Example:
      dc-dask independence scores.parquet --x score --y gender,age
    """
    if html:
        check_destination(html, PAGE, batch)
    settings = options.parse_limits(tolerance, robustness, alpha)
    if isinstance(settings.get("tolerance"), dict):
        raise ValueError("An independence check takes one --tolerance for all columns, such as 1%.")
    settings |= {
        "x": options.parse_names(x),
        "y": options.parse_names(y),
        "private": options.parse_private(private),
        "types": options.parse_types(types),
    }
    with computing(scheduler):
        result = dc_dask.check_independence(
            batch, seed=seed, encoding=encoding, progress=show_progress(), **settings
        )
    _report(result.to_dict(), html, json)
    finish(result.passed)


def _report(result: dict[str, Any], html: str | None, json: bool) -> None:
    # The verdict comes first, so that a page that can't be written does not hide it.
    (print_json if json else print_result)(result)
    if html:
        write_file(html, PAGE, dc_dask.render_html(result))
