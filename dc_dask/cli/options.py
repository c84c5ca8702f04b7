"""Options that several commands share, and the parsers of their values."""

import csv
import re
from typing import Annotated, Any

import typer

from dc_dask.stats.shares import parse_share

# The library's own defaults, which are too slow to import here.
DEFAULT_HISTORY, DEFAULT_TOLERANCE = "drift.db", 0.01
TABLE_HELP = "A file, folder, quoted glob or URL; a Delta or Iceberg table; or a database URL?table=NAME."

_ITEM = re.compile(
    r"""[\d.]+%?(?=,.*=)        # a bare share before named ones, as in 2%,delay=30%
      | [^,][^=]*               # a name, which may hold commas
        (?:=[^,]*               # its value
           (?:,\d+%?$)?)?       # a decimal comma stays in the value, to be refused there""",
    re.VERBOSE,
)

BaselineSource = Annotated[
    str,
    typer.Option("--baseline", "-b", metavar="FILE_OR_TABLE", help="A saved baseline, or a reference table."),
]
Tolerance = Annotated[
    list[str] | None,
    typer.Option(
        "--tolerance",
        metavar="SHARE",
        help="The share of rows that may be bad: 1% (the default) or 0.01. "
        "For drift, repeat it to set a column's own: delay=30%.",
    ),
]
Robustness = Annotated[
    int | None,
    typer.Option("--robustness", metavar="ROWS", help="A count of bad rows, in place of --tolerance."),
]
Alpha = Annotated[str, typer.Option("--alpha", metavar="SHARE", help="The chance of a false alarm.")]
Seed = Annotated[int, typer.Option("--seed", metavar="N", help="The same seed gives the same result.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
Html = Annotated[
    str | None,
    typer.Option("--html", metavar="FILE", help="Also write a page with charts, to a path or URL."),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://host:8786."),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        "--encoding", metavar="NAME", help="Of CSV and JSON Lines files, if not UTF-8: cp1252, say."
    ),
]
Columns = Annotated[
    list[str] | None, typer.Option("--columns", metavar="A,B", help="Watch only these columns.")
]
Ignore = Annotated[list[str] | None, typer.Option("--ignore", metavar="A,B", help="Leave these columns out.")]
Types = Annotated[
    list[str] | None,
    typer.Option(
        "--type",
        metavar="COLUMN=KIND",
        help="Override a column's kind: number, category, vector, id or time. Repeat for more.",
    ),
]
Key = Annotated[
    list[str] | None, typer.Option("--key", metavar="A,B", help="The columns that identify a row.")
]
Private = Annotated[
    list[str] | None,
    typer.Option("--private", metavar="A,B", help="Store and show no cell of these columns; '*' means all."),
]
SegmentBy = Annotated[
    list[str] | None,
    typer.Option("--segment-by", metavar="A,B", help="Also judge each segment of these columns by itself."),
]
SuspectRows = Annotated[
    str | None,
    typer.Option(
        "--suspect-rows", metavar="FILE", help="Write the rows behind the findings, as CSV or Parquet."
    ),
]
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
Period = Annotated[
    str | None,
    typer.Option("--period", metavar="PERIOD", help="How long a batch is: h, D (the default), W, M, Q or Y."),
]


def parse_tolerance(values: list[str] | None) -> float | dict[str, float]:
    """One share, or shares by column in which "*" stands for the other columns."""
    shares: dict[str, float] = {}
    for column, share in _assignments(values):
        if (column or "*") in shares:
            raise ValueError(f"--tolerance is given twice for {repr(column) if column else 'all columns'}.")
        shares[column or "*"] = parse_share(share, "--tolerance")
    shares.setdefault("*", DEFAULT_TOLERANCE)
    return shares if len(shares) > 1 else shares["*"]


def parse_limits(tolerance: list[str] | None, robustness: int | None, alpha: str) -> dict[str, Any]:
    """The keyword arguments `tolerance` or `robustness`, and `alpha`, of a check."""
    if tolerance and robustness is not None:
        raise ValueError("Give --tolerance or --robustness, not both.")
    limit = {"tolerance": parse_tolerance(tolerance)} if robustness is None else {"robustness": robustness}
    return {**limit, "alpha": parse_share(alpha, "--alpha")}


def parse_names(values: list[str] | None) -> list[str] | None:
    """Comma-separated column names. One that holds a comma goes in double quotes, as in a CSV header."""
    if not values:
        return None
    return [name.strip() for row in csv.reader(values, skipinitialspace=True) for name in row if name.strip()]


def parse_choices(
    columns: list[str] | None,
    ignore: list[str] | None,
    types: list[str] | None,
    key: list[str] | None,
    private: list[str] | None,
    segment_by: list[str] | None,
) -> dict[str, Any]:
    """The keyword arguments that say which columns are watched, and how."""
    names = {"columns": parse_names(columns), "ignore": parse_names(ignore), "key": parse_names(key)}
    return names | {
        "segment_by": parse_names(segment_by),
        "types": parse_types(types),
        "private": parse_private(private),
    }


def parse_private(values: list[str] | None) -> list[str] | bool | None:
    return True if values == ["*"] else parse_names(values)


def parse_types(values: list[str] | None) -> dict[str, str] | None:
    types = {}
    for column, kind in _assignments(values):
        if not column:
            raise ValueError(f"--type takes COLUMN=KIND, such as zip=category, not {kind!r}.")
        types[column] = kind.lower()
    return types or None


def _assignments(values: list[str] | None) -> list[tuple[str, str]]:
    """(name, value) for each item of "a=1,b=2". A name may hold commas; a bare value has the name ""."""
    pairs = []
    for value in values or []:
        for item in _ITEM.findall(value) or [value]:
            name, _, setting = item.rpartition("=")
            pairs.append((name.strip(), setting.strip()))
    return pairs
