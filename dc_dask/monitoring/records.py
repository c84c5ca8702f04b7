"""Results as rows of the history, and those rows as a frame."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from dc_dask.checks.judging import Judged
from dc_dask.checks.results import DriftResult
from dc_dask.measures.layout import Layout
from dc_dask.report.text import visible
from dc_dask.signals.findings import Cause
from dc_dask.sources.urls import redact
from dc_dask.summaries.criteria import Suspects
from dc_dask.summaries.encoding import decode, encode

PASSED, FAILED, ERROR = "passed", "failed", "error"
LEARNED, LEFT_OUT = "learned", "left out"
ACCEPTED = "accepted"
MOST_CHARTS = 4
# Marks on a row in memory: that this call added it, and a verdict that its rows could explain further.
NEW, UNEXPLAINED = "new", "unexplained"
_SUSPECTS = "suspects"

_COPIED = (
    "rows",
    "changed_share",
    "detectable_share",
    "tolerance",
    "pvalue",
    "drifted_columns",
    "drifted_pairs",
)
_FRAME_TYPES = {
    "batch_id": "object",
    "passed": "bool",
    "status": "object",
    "reason": "object",
    "rows": "Int64",
    "changed_share": "float64",
    "tolerance": "float64",
    "detectable_share": "float64",
    "pvalue": "float64",
    "drifted_columns": "object",
    "drifted_pairs": "object",
    "period": "int64",
    "step": "Int64",
    "level": "float64",
    "checked_at": "datetime64[us, UTC]",
    "superseded": "bool",
}


def describe_verdict(judged: Judged, step: int | None) -> dict[str, Any]:
    faults = [
        {"kind": each.kind, "columns": list(each.columns), "sentence": visible(each.sentence)}
        for each in judged.faults
    ]
    row = describe_result(_stored(judged.result), step)
    return row | {"faults": faults, UNEXPLAINED: judged if judged.inquiry.search else None}


def describe_result(result: Mapping[str, Any], step: int | None) -> dict[str, Any]:
    """A row for a result's `to_dict()`. An empty batch or a missing column fails untested, at no step."""
    tested = result["pvalue"] is not None
    return {name: result[name] for name in _COPIED} | {
        "status": PASSED if result["passed"] else FAILED,
        "reason": visible(result["reason"]),
        "step": step if tested else None,
        "level": result["alpha"] if tested else None,
        "overview": _overview(result),
        "result": result,
    }


def describe_explanation(result: DriftResult) -> dict[str, Any]:
    """The part of a row that changes when its findings are explained."""
    return {
        "reason": visible(result.reason),
        "drifted_columns": result.drifted_columns,
        "result": _stored(result),
    }


def _stored(result: DriftResult) -> dict[str, Any]:
    return result.to_dict() | {_SUSPECTS: encode([each.suspects for each in result.findings]).decode()}


def result_of(stored: dict[str, Any], layout: Layout) -> DriftResult:
    result = DriftResult.from_dict(stored)
    findings = result.findings
    if _SUSPECTS in stored:
        suspects = decode(stored[_SUSPECTS].encode(), list[tuple[Suspects, ...]])
        findings = [replace(each, suspects=own) for each, own in zip(findings, suspects, strict=True)]
    return replace(result, findings=findings, layout=layout)


def describe_error(error: Exception, rows: int | None) -> dict[str, Any]:
    reason = " ".join(redact(error).split()) or type(error).__name__
    return {
        "status": ERROR,
        "reason": visible(reason),
        "rows": rows,
        "drifted_columns": [],
        "drifted_pairs": [],
    }


def cause_of(fault: Mapping[str, Any]) -> Cause:
    return Cause(fault["kind"], tuple(fault["columns"]))


def causes_of(row: Mapping[str, Any]) -> list[Cause]:
    """What a batch failed on, or was left out for."""
    if row["status"] in (PASSED, LEARNED):
        return []
    if row["faults"]:
        return list(dict.fromkeys(map(cause_of, row["faults"])))
    # An error has no findings, nor has a row of version 1.
    causes = [Cause("values", (name,)) for name in row["drifted_columns"]]
    causes += [Cause("relationship", tuple(pair)) for pair in row["drifted_pairs"]]
    return causes or [Cause(row["status"], ())]


def to_frame(rows: Sequence[Mapping[str, Any]], without: Collection[str] = ()) -> pd.DataFrame:
    types = {name: dtype for name, dtype in _FRAME_TYPES.items() if name not in without}
    statuses = [ACCEPTED if row.get("accepted_at") else row["status"] for row in rows]
    filled = [
        {**row, "status": status, "passed": status not in (FAILED, ERROR)}
        for row, status in zip(rows, statuses, strict=True)
    ]
    return pd.DataFrame(filled, columns=list(types)).astype(types)


def to_json(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as strict JSON values. `DataFrame.to_json` would round small p-values and levels to zero."""
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return json.loads(json.dumps(rows, default=pd.Timestamp.isoformat))


def _overview(result: Mapping[str, Any]) -> dict[str, Any]:
    """What reports need. It is stored apart from the result, whose signals are many in a wide table.

    `net_share` is the changed share less what a signal is allowed above the general tolerance.
    So it exceeds the tolerance exactly when the batch fails, which the plain changed share need not.
    """
    general = result["tolerance"]  # None under a count of rows, which no single share stands for
    nets = [
        signal["changed_share"]
        - signal["allowance"]
        - (0 if general is None else signal["tolerance"] - general)
        for signal in result["signals"]
        if signal["changed_share"]
    ]
    return {
        "net_share": max([0, *nets]) if result["signals"] else None,
        "shares": {
            str(column["column"]): round(column["changed_share"] or 0, 4)
            for column in result["columns"]
            if result["signals"] and column["watched"] != "not watched"
        },
        "missing_columns": result["missing_columns"],
        "charts": result["charts"][:MOST_CHARTS],
    }
