"""A monitor's incidents, as the top of its report shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from dc_dask.report.commands import accept_command
from dc_dask.report.page import render_chart

_LINES = ("batches", "values", "lows", "highs")
_MOST_FAILED_POINTS = 90
_CHARTS_AN_INCIDENT = 4


def shown_incidents(monitor: Mapping[str, Any], drawings: int) -> list[dict[str, Any]]:
    """The open ones and then the newest, with their charts while `drawings` last."""
    overviews = {check["id"]: check["overview"] for check in monitor["checks"]}
    shown = []
    for incident in sorted(
        monitor["incidents"], key=lambda each: (each["status"] != "open", -each["rows"][-1])
    ):
        charts = [chart for row in incident["rows"] for chart in (overviews.get(row) or {}).get("charts", ())]
        traces = _joined_traces(charts, incident["columns"])[: min(drawings, _CHARTS_AN_INCIDENT)]
        drawings -= len(traces)
        command = accept_command(monitor["name"], incident["last"], "HISTORY")
        shown.append(
            incident | {"drawings": [Markup(render_chart(each)) for each in traces], "accept": command}
        )
    return shown


def _joined_traces(charts: Sequence[Mapping[str, Any]], columns: list[str]) -> list[dict[str, Any]]:
    """For each metric, its trace up to its first failure, and then the later failures."""
    traces: dict[str, dict[str, Any]] = {}
    for chart in charts:
        if chart["type"] != "trace" or not set(chart["columns"]) <= set(columns):
            continue
        if (trace := traces.get(chart["signal"])) is None:
            traces[chart["signal"]] = dict(chart)
        elif trace["failed"] < _MOST_FAILED_POINTS:
            trace |= {line: [*trace[line], chart[line][-1]] for line in _LINES}
            trace["failed"] += 1
    return list(traces.values())
