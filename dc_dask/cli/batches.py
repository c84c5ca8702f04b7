"""Rows of a history, and backtests, as a person reads them in a terminal."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from dc_dask.cli.printing import print_line, print_notes, print_table, styled, verdict
from dc_dask.report.text import counted, pair_name, percent

Rows = Sequence[Mapping[str, Any]]

_MOST_LEFT_OUT = 5


def print_batches(rows: Rows) -> None:
    for row in rows:
        status = styled("ERROR ", "bold red") if row["status"] == "error" else verdict(row["passed"])
        label = row["batch_id"] + ("" if row.get("new", True) else " (recorded)")
        print_line(status, label if row["passed"] and len(rows) > 1 else f"{label}: {row['reason']}")
    if rows:
        print_line()


def tally(rows: Rows) -> str:
    counts = Counter(row["status"] for row in rows)
    learned = counts["learned"] + counts["left out"]
    others = {"learned": learned, "accepted": counts["accepted"], "could not be checked": counts["error"]}
    rest = "".join(f", {count:,} {words}" for words, count in others.items() if count)
    batches = counted(len(rows), "batch", "batches")
    return f"{batches}: {counts['passed']:,} passed, {counts['failed']:,} failed{rest}"


def left_out_lines(rows: Rows) -> list[str]:
    """The latest few. A table's early life can differ so much that dozens are left out."""
    lines = [f"{row['batch_id']}: {row['reason']}" for row in rows[-_MOST_LEFT_OUT:]]
    if earlier := len(rows) - len(lines):
        lines.append(f"And {earlier:,} earlier; --json lists them all.")
    return lines


def print_backtest(trial: Mapping[str, Any], until: str | None) -> None:
    """Print the `to_dict()` of a backtest."""
    print_batches([row for row in trial["batches"] if not row["passed"]])
    if trial["reference_rows"] is not None:
        print_line(f"Fitted on {trial['reference_rows']:,} rows up to {until}.")
    opening = f"After {until}, " if until else ""
    print_line(f"{opening}{tally(trial['batches'])}. Alarm rate: {percent(trial['alarm_rate'])}.")
    if trial["causes"]:
        print_line()
        causes = [
            (pair_name(cause["columns"]), cause["batches"], percent(cause["share"]))
            for cause in trial["causes"]
        ]
        print_table(["column or pair", "failed", "of batches"], causes, right={"failed", "of batches"})
    print_notes(trial["notes"])
