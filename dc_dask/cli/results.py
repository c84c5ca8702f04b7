"""Results and baselines as a person reads them in a terminal."""

import json
from typing import TYPE_CHECKING, Any

from dc_dask.cli.printing import print_line, print_notes, print_table, styled, verdict
from dc_dask.report.text import pair_name, percent
from dc_dask.sources.urls import redact

if TYPE_CHECKING:
    from dc_dask import Baseline

MOST_ROWS = 30
_SMALLEST_PVALUE = 1e-12


def print_result(result: dict[str, Any]) -> None:
    """Print the `to_dict()` of a drift or independence result."""
    print_line(verdict(result["passed"]), result["reason"])
    if result["check"] == "drift":
        for finding in result["findings"]:  # the table below has only those about columns
            if not finding["columns"] and finding["sentence"] not in result["reason"]:
                print_line(finding["sentence"])
    if result["signals"]:
        print_line()
        (_print_columns if result["check"] == "drift" else _print_pairs)(result)
        print_line()
        print_line(styled(_figures(result), "dim"))
    print_notes(result["notes"])


def describe_baseline(baseline: Baseline, path: str) -> dict[str, Any]:
    return {
        "path": redact(path),
        "digest": baseline.digest,
        "rows": baseline.rows,
        "columns": json.loads(baseline.describe().to_json(orient="records")),
        "notes": list(baseline.notes),
    }


def print_baseline(description: dict[str, Any], heading: str = "Saved", most: int = MOST_ROWS) -> None:
    columns = description["columns"]
    print_line(f"{heading} {description['path']}: {description['rows']:,} rows, {len(columns):,} columns.")
    print_line()
    # In a wide table, the columns that are not fully watched are the ones to know about.
    shown = sorted(columns, key=lambda column: column["watched"] == "values")[:most]
    headers = ["column", "kind", "watched", "why"]
    print_table(headers, ([column[header] for header in headers] for column in shown))
    _print_rest(len(columns) - len(shown), "columns")
    print_notes(description["notes"])


def _print_columns(result: dict[str, Any]) -> None:
    by_name = {column["column"]: column for column in result["columns"]}
    rows = [_column_row(by_name.pop(name)) for name in result["drifted_columns"] if name in by_name]
    for pair in result["drifted_pairs"]:
        signals = [signal for signal in result["signals"] if set(signal["columns"]) == set(pair)]
        signal = max(signals, key=lambda signal: signal["changed_share"] or 0)
        rows.append([pair_name(pair), styled("drifted", "red"), *_shares(signal), "their relationship"])
    # In a wide table, the first rows must hold what a pass leaves out and what came close to failing.
    rest = sorted(
        by_name.values(),
        key=lambda column: (column["watched"] != "not watched", -(column["changed_share"] or 0)),
    )
    rows += map(_column_row, rest)
    headers = ["column", "status", "changed", "allowed", "what changed"]
    print_table(headers, rows[:MOST_ROWS], right={"changed", "allowed"})
    _print_rest(len(rows) - MOST_ROWS, "rows")


def _column_row(column: dict[str, Any]) -> list[object]:
    status, remark = styled("ok"), ""
    if column["drifted"]:
        status, remark = styled("drifted", "red"), column["change"]
    elif column["watched"] == "not watched":
        status, remark = styled("not watched"), column["why"]
    elif column["watched"] != "values":
        remark = f"(watched for {column['watched']})"
    return [column["column"], status, *_shares(column), remark]


def _print_pairs(result: dict[str, Any]) -> None:
    signals = sorted(
        result["signals"], key=lambda signal: (not signal["fired"], -(signal["changed_share"] or 0))
    )
    strongest: dict[str, dict[str, Any]] = {}
    for signal in signals:
        name = pair_name(signal["columns"]) if len(signal["columns"]) == 2 else signal["signal"]
        strongest.setdefault(name, signal)
    rows = [
        [name, styled("dependent", "red") if signal["fired"] else "ok", *_shares(signal)]
        for name, signal in list(strongest.items())[:MOST_ROWS]
    ]
    print_table(["columns", "status", "related", "allowed"], rows, right={"related", "allowed"})
    _print_rest(len(strongest) - MOST_ROWS, "rows")


def _shares(entry: dict[str, Any]) -> list[str]:
    changed = entry["changed_share"]
    allowed = None if entry["tolerance"] is None else entry["tolerance"] + (entry.get("allowance") or 0)
    return [f"≥ {percent(changed)}" if changed else "", percent(allowed)]


def _figures(result: dict[str, Any]) -> str:
    figures = [f"{result['rows']:,} rows"]
    if result.get("reference_rows"):
        figures[0] += f" against {result['reference_rows']:,}"
    if result["pvalue"] is not None:
        pvalue = result["pvalue"]
        figures.append(f"p < {_SMALLEST_PVALUE:g}" if pvalue < _SMALLEST_PVALUE else f"p = {pvalue:.2g}")
    if result["detectable_share"] is not None:
        figures.append(f"fails from about {percent(result['detectable_share'])} foreign rows")
    return "; ".join(figures)


def _print_rest(count: int, noun: str) -> None:
    if count > 0:
        print_line(styled(f"and {count:,} more {noun}; --json lists them all", "dim"))
