"""Monitors' histories as one page."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from dc_dask.report.incidents import shown_incidents
from dc_dask.report.page import TEMPLATES, render_chart
from dc_dask.report.text import pair_name
from dc_dask.scanning.periods import time_in

# Drawings are slow and large beside tables of bars, and a history can hold a thousand alarms.
MOST_DRAWINGS = 24
FEWEST_DRAWINGS = 4  # for each of many monitors
MOST_BARS = 6
FIRST_COLUMNS = 30
OPEN_ALARMS = 3
_LONGEST_TICK = 16
_UNJUDGED = ("learned", "left out")

_DATE = re.compile(r"(?:19|20)\d\d-[01]\d(?:-\d\d(?:[T ]\d\d(?::\d\d)?)?)?")

Check = dict[str, Any]


def render_history(monitors: Sequence[Mapping[str, Any]]) -> str:
    """One offline page. Each monitor has a `name`, its stored `periods` and `checks`, and its `incidents`.

    An incident's `rows` are the ids of its checks.
    """
    drawings = max(FEWEST_DRAWINGS, MOST_DRAWINGS // len(monitors))
    sections = [_section(monitor, drawings) for monitor in monitors]
    return TEMPLATES.get_template("history.html").render(monitors=sections)


def _section(monitor: Mapping[str, Any], drawings: int) -> dict[str, Any]:
    from dc_dask.report import timeline

    rows = [check for check in monitor["checks"] if not check["superseded"]]
    learned = [check for check in rows if check["status"] in _UNJUDGED]
    checks = _labelled(_in_time_order([check for check in rows if check["status"] not in _UNJUDGED]))
    if not checks:
        return {"name": monitor["name"], "checks": [], "learned": learned}
    names, cells = timeline.column_cells(checks)
    alarms = [check for check in reversed(checks) if check["status"] != "passed"]
    _illustrate(alarms, drawings)
    return {
        "name": monitor["name"],
        "checks": checks,
        "learned": learned,
        "incidents": shown_incidents(monitor, drawings),
        "alarms": alarms,
        "periods": monitor["periods"],
        "shares": Markup(timeline.shares_svg(checks)),
        "heat_maps": [
            (len(names[rows]), Markup(timeline.heat_map_svg(checks, names, cells, rows)))
            for rows in (slice(FIRST_COLUMNS), slice(FIRST_COLUMNS, None))
            if names[rows]
        ],
        "batches_per_cell": timeline.batches_per_cell(len(checks)),
        "culprits": [
            {"name": name, "count": len(failed), "first": checks[failed[0]], "last": checks[failed[-1]]}
            for name, row in zip(names[:FIRST_COLUMNS], cells, strict=False)
            if len(failed := np.flatnonzero(row >= timeline.IN_FAILED_PAIR))
        ],
    }


def _in_time_order(checks: Sequence[Check]) -> Iterator[Check]:
    """As they arrived, unless every id of a period holds a date: late days then fall in place."""
    periods = [list(group) for _, group in itertools.groupby(checks, key=lambda check: check["period"])]
    # A monitor can return to an earlier baseline, whose period is then the latest.
    for period in sorted(periods, key=lambda period: max(check["id"] for check in period)):
        times = {check["id"]: time for check in period if (time := time_in(check["batch_id"])) is not None}
        if len(times) == len(period):
            period.sort(key=lambda check: times[check["id"]])
        yield from period


def _labelled(ordered: Iterator[Check]) -> list[Check]:
    """A label is the id without the folder that all ids share."""
    checks = list(ordered)
    shared = os.path.commonprefix([check["batch_id"].rstrip("/") for check in checks])  # noqa: RUF071
    folder = shared.rfind("/") + 1 if re.match(r"/|\w+:/", shared) else 0
    labels = [check["batch_id"][folder:] for check in checks]
    return [
        check | {"label": label, "tick": _tick(label)} for check, label in zip(checks, labels, strict=True)
    ]


def _tick(label: str) -> str:
    date = _DATE.search(label)
    return date[0] if date and len(label) > _LONGEST_TICK else label


def _illustrate(alarms: list[Check], drawings: int) -> None:
    """Draw the charts of the newest alarm of each cause, then of the rest, while `drawings` last.

    Every other chart becomes a table of bars.
    """
    causes: set[str] = set()
    urgent: list[Check] = []
    repeats: list[Check] = []
    for alarm in alarms:
        cause = repr((alarm["drifted_columns"], alarm["drifted_pairs"]))
        alarm["open"] = cause not in causes and len(causes) < OPEN_ALARMS
        (repeats if cause in causes else urgent).append(alarm)
        causes.add(cause)
    for alarm in urgent + repeats:
        stored = alarm["overview"]["charts"] if alarm["overview"] else []
        charts = [chart for chart in stored if chart["type"] != "trace"]  # its incident draws those
        alarm["drawings"] = [Markup(render_chart(chart)) for chart in charts[:drawings]]
        alarm["bars"] = [_bars(chart) for chart in charts[drawings:]]
        drawings -= len(alarm["drawings"])


def _bars(chart: Mapping[str, Any]) -> dict[str, Any]:
    """The bins that moved most, in their own order."""
    bins = chart["bins"]
    labels = list(map(pair_name, itertools.product(*bins))) if chart["type"] == "pair" else bins
    reference, batch = (
        np.nan_to_num(np.array(chart[side], float)).ravel() for side in ("reference", "batch")
    )
    moved = np.sort(np.argsort(-np.abs(batch - reference), kind="stable")[:MOST_BARS])
    rows = [(labels[index], float(reference[index]), float(batch[index])) for index in moved]
    longest = np.maximum(reference, batch)[moved].max(initial=1e-6)
    return {"title": pair_name(chart["columns"]), "rows": rows, "longest": longest}
