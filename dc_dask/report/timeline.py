"""A monitor's batches over time: the changed share, and a heat map of the columns."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dc_dask.report.svg import (
    ALARM,
    BATCH,
    INK,
    REFERENCE,
    place_axes,
    resize,
    step_edges,
    text_width,
    to_svg,
)
from dc_dask.report.text import percent, shorten

WIDTH, LEFT, PLOT_WIDTH = 780, 128, 636
# Narrower cells would fall between a screen's pixels, and a lone alarm could vanish.
MOST_CELLS = 400
PAIR, UNCHECKED = "#f0a13a", "#6b7280"
# A cell holds a share, or one of these; where batches share a cell, the largest value shows.
NOT_WATCHED, NOT_CHECKED, IN_FAILED_PAIR, FAILED = -1.0, 2.0, 3.0, 4.0
_ROUND_SHARES = (0.002, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1)
_TICK_GAP = 0.07  # of the plot's height
_MOST_DOTTED = 60

Checks = Sequence[Mapping[str, Any]]


def shares_svg(checks: Checks) -> str:
    return to_svg(partial(_draw_shares, checks), "Changed share of each batch against the tolerance")


def heat_map_svg(checks: Checks, names: Sequence[str], cells: np.ndarray, rows: slice) -> str:
    """Some rows of `column_cells`, on the colour scale of them all."""
    scale = PowerNorm(0.5, 0, cells[cells <= 1].max(initial=0.05), clip=True)
    draw = partial(_draw_heat_map, checks, names[rows], cells[rows], scale)
    return to_svg(draw, "Changed share by column and batch")


def column_cells(checks: Checks) -> tuple[list[str], np.ndarray]:
    """Column names, those that failed most first, and a columns-by-batches matrix."""
    by_batch = []
    for check in checks:
        overview = check["overview"] or {"shares": {}, "missing_columns": []}
        paired = (name for pair in check["drifted_pairs"] for name in pair)
        failed = (*check["drifted_columns"], *overview["missing_columns"])
        by_batch.append(
            overview["shares"]
            | dict.fromkeys(map(str, paired), IN_FAILED_PAIR)
            | dict.fromkeys(map(str, failed), FAILED)
        )
    names = list(dict.fromkeys(name for values in by_batch for name in values))
    cells = np.empty((len(names), len(checks)))
    for index, (check, values) in enumerate(zip(checks, by_batch, strict=True)):
        absent = NOT_CHECKED if check["changed_share"] is None else NOT_WATCHED
        cells[:, index] = [values.get(name, absent) for name in names]
    largest = np.where(cells <= 1, cells, 0).max(axis=1, initial=0)
    order = np.lexsort((-largest, -(cells >= IN_FAILED_PAIR).sum(axis=1)))
    return [names[index] for index in order], cells[order]


def batches_per_cell(batches: int) -> int:
    return math.ceil(batches / MOST_CELLS)


def _draw_shares(checks: Checks, figure: Figure) -> None:
    def series(values: Any) -> np.ndarray:
        return np.array(list(values), dtype=float)

    changed = series(check["changed_share"] for check in checks)
    tolerance = series(check["tolerance"] for check in checks)
    net = series((check["overview"] or {}).get("net_share") for check in checks)
    failed = np.array([check["status"] != "passed" for check in checks])
    untested = failed & np.isnan(net)
    places = np.arange(len(checks))
    top = 1.15 * np.nanmax([0.02, *changed, *net, *(2 * tolerance)])

    resize(figure, WIDTH, 236)
    axes = place_axes(figure, LEFT, 26, PLOT_WIDTH, 186)
    # On a root scale, a tolerance of 1% stays readable beside an alarm at 60%.
    axes.set_yscale(
        "function", functions=(lambda y: np.sign(y) * np.sqrt(np.abs(y)), lambda y: y * np.abs(y))
    )
    dots = 4 if len(checks) <= _MOST_DOTTED else 0
    if not np.allclose(changed, net, equal_nan=True):
        axes.plot(
            places, changed, color=REFERENCE, lw=0.8, marker="o" if dots else "", ms=3, label="Changed share"
        )
        label = "Less allowances"
    else:
        label = "Changed share"
    axes.plot(places, net, color=BATCH, lw=1.2, marker="o" if dots else "", ms=dots, label=label)
    if np.isfinite(tolerance).any():
        axes.plot(
            step_edges(len(checks)), np.repeat(tolerance, 2), color=INK, lw=0.9, ls="--", label="Tolerance"
        )
    marks = (
        (failed & ~untested, net, "D", ALARM, "Alarm"),
        (untested, np.full(len(checks), top), "v", UNCHECKED, "Alarm, not tested"),
    )
    for chosen, heights, marker, colour, name in marks:
        if chosen.any():
            axes.plot(
                places[chosen],
                heights[chosen],
                marker,
                color=colour,
                ms=dots + 1 if dots else 3.5,
                mew=0,
                label=name,
            )
    ticks = _share_ticks(top)
    axes.set_yticks(ticks, map(percent, ticks))
    axes.set_ylim(-top / 2500, top * 1.05)
    axes.grid(axis="y")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1.02), ncols=5, borderaxespad=0, borderpad=0)
    _label_batches(axes, checks)


def _share_ticks(top: float) -> list[float]:
    """Round shares up to `top`, as many as have room on the root scale."""
    ticks = [0.0]
    for share in _ROUND_SHARES:
        if share <= top and math.sqrt(share) - math.sqrt(ticks[-1]) >= _TICK_GAP * math.sqrt(top):
            ticks.append(share)
    return ticks


def _draw_heat_map(
    checks: Checks, names: Sequence[str], cells: np.ndarray, scale: Any, figure: Figure
) -> None:
    pooled = batches_per_cell(len(checks))
    cells = np.maximum.reduceat(cells, np.arange(0, len(checks), pooled), axis=1)
    height = len(names) * (18 if len(names) <= 12 else 12)
    resize(figure, WIDTH, height + 54)
    axes = place_axes(figure, LEFT, 30, PLOT_WIDTH, height, yticks=[])
    blues = LinearSegmentedColormap.from_list("shares", ["#eef3f8", BATCH])
    colours = blues(scale(cells))
    kinds = (
        (FAILED, ALARM, "Column failed"),
        (IN_FAILED_PAIR, PAIR, "In a pair that failed"),
        (NOT_CHECKED, UNCHECKED, "Not tested"),
        (NOT_WATCHED, "white", "Not watched"),
    )
    key = [
        Patch(color=blues(scale(share)), label=percent(share)) for share in (0, scale.vmax / 4, scale.vmax)
    ]
    for value, colour, name in kinds:
        colours[cells == value] = to_rgba(colour)
        if (cells == value).any():
            key.append(Patch(facecolor=colour, edgecolor=REFERENCE, lw=0.3, label=name))
    extent = (-0.5, len(checks) - 0.5, len(names) - 0.5, -0.5)
    axes.imshow(colours, aspect="auto", interpolation="none", extent=extent)
    axes.hlines(np.arange(len(names) - 1) + 0.5, *extent[:2], color="white", lw=1)
    for row, name in enumerate(names):  # plain text is several times quicker to draw than ticks
        axes.text(
            -0.008, row, shorten(name, 22), ha="right", va="center", transform=axes.get_yaxis_transform()
        )
    axes.legend(
        handles=key,
        loc="lower left",
        bbox_to_anchor=(0, 1 + 6 / height),
        ncols=7,
        borderaxespad=0,
        borderpad=0,
        handlelength=1,
    )
    _label_batches(axes, checks)


def _label_batches(axes: Axes, checks: Checks) -> None:
    labels = [shorten(check["tick"], 24) for check in checks]
    stride = math.ceil(len(labels) / max(1, PLOT_WIDTH // (text_width(labels) + 22)))
    # A label is centred on its batch, so one too near the right edge would be cut off.
    last = len(labels) * (WIDTH - LEFT - text_width(labels) / 2) / PLOT_WIDTH - 0.5
    places = [place for place in range(0, len(labels), stride) if place <= last]
    axes.set_xticks(places, [labels[place] for place in places])
    axes.tick_params(axis="x", length=3, color=REFERENCE)
    axes.set_xlim(-0.5, len(checks) - 0.5)
    for place in range(1, len(checks)):
        if (period := checks[place]["period"]) != checks[place - 1]["period"]:
            axes.axvline(place - 0.5, color=INK, lw=0.9)
            axes.annotate(
                f"period {period}",
                (place - 0.5, 1),
                xycoords=axes.get_xaxis_transform(),
                xytext=(3, -9),
                textcoords="offset points",
                color=INK,
            )
