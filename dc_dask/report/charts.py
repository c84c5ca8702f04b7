"""Draws a finding: reference against batch for a column or a pair, or a metric inside its band."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from dc_dask.report.svg import (
    ALARM,
    BATCH,
    MUTED,
    REFERENCE,
    place_axes,
    resize,
    step_edges,
    text_width,
    to_svg,
)
from dc_dask.report.text import WRITERS, percent, shorten

WIDTH = 350
LABEL_LENGTH = 26
_TRACE_LEFT, _TRACE_WIDTH, _TRACE_HEIGHT = 62, 300, 110
# Past this factor between a trace's ends, a linear scale would flatten its band.
_LOGARITHMIC_FROM = 20


def chart_svg(chart: Mapping[str, Any], sides: tuple[str, str]) -> str:
    if chart["type"] == "trace":
        return to_svg(partial(_draw_trace, chart), f"{chart['signal']}: each batch inside its band")
    draw = _draw_pair if chart["type"] == "pair" else _draw_column
    names = " and ".join(map(str, chart["columns"]))
    return to_svg(partial(draw, chart, sides), f"{names}: {sides[0].lower()} against {sides[1].lower()}")


def _shares(chart: Mapping[str, Any]) -> np.ndarray:
    return np.nan_to_num(np.array([chart["reference"], chart["batch"]], dtype=float))


def _title(figure: Figure, text: str) -> None:
    figure.text(4, figure.bbox.height - 13, text, size=10.5, weight="bold", transform=None)


def _draw_trace(chart: Mapping[str, Any], figure: Figure) -> None:
    values, lows, highs = (np.array(chart[name], dtype=float) for name in ("values", "lows", "highs"))
    places, failed = np.arange(len(values)), slice(-chart["failed"], None)
    resize(figure, _TRACE_LEFT + _TRACE_WIDTH + 10, _TRACE_HEIGHT + 60)
    _title(figure, shorten(chart["signal"], 56))
    axes = place_axes(figure, _TRACE_LEFT, 38, _TRACE_WIDTH, _TRACE_HEIGHT)
    # Each batch's band is as wide as the batch, so that a single one shows too.
    edges = step_edges(len(places))
    axes.fill_between(
        edges, lows.repeat(2), highs.repeat(2), color=REFERENCE, alpha=0.4, lw=0, label="Expected"
    )
    axes.plot(places, values, color=BATCH, lw=1.1, label="Observed")
    axes.plot(places[failed], values[failed], "D", color=ALARM, ms=4, mew=0, label="Failed")
    if chart["unit"] != "share" and 0 < _LOGARITHMIC_FROM * values.min() < values.max():
        axes.set(yscale="log", ylim=(values.min() / 2, values.max() * 2))
        axes.minorticks_off()
    low, high = axes.get_ylim()
    ticks = [tick for tick in axes.get_yticks() if low <= tick <= high]
    axes.set_yticks(ticks, map(WRITERS[chart["unit"]], ticks))
    for place, side in {0: "left", len(places) - 1: "right"}.items():
        label = shorten(chart["batches"][place], LABEL_LENGTH)
        axes.text(place, -0.13, label, ha=side, color=MUTED, transform=axes.get_xaxis_transform())
    axes.set(xticks=[], xlim=(-1, len(places)))
    axes.grid(axis="y")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0, handlelength=1)


def _draw_column(chart: Mapping[str, Any], sides: tuple[str, str], figure: Figure) -> None:
    labels = [shorten(label, LABEL_LENGTH) for label in chart["bins"]]
    shares, rows = _shares(chart), np.arange(len(labels))
    left, height = min(text_width(labels) + 10, WIDTH - 110), 20 * max(len(labels), 1)
    resize(figure, WIDTH, height + 44)
    _title(figure, shorten(chart["columns"][0], 48))
    axes = place_axes(figure, left, 38, WIDTH - left - 40, height, xticks=[])
    for side, values, offset, colour in zip(sides, shares, (-0.21, 0.21), (REFERENCE, BATCH), strict=True):
        bars = axes.barh(rows + offset, values, height=0.38, color=colour, label=side)
        written = [percent(value) for value in values]
        axes.bar_label(bars, written, padding=3, size=7, color=MUTED if offset < 0 else colour)
    axes.set(xlim=(0, shares.max(initial=1e-6) * 1.001), ylim=(height / 20 - 0.5, -0.5))
    axes.set_yticks(rows, labels)
    axes.spines["bottom"].set_visible(False)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0, handlelength=1)


def _draw_pair(chart: Mapping[str, Any], sides: tuple[str, str], figure: Figure) -> None:
    down, across = ([shorten(label, LABEL_LENGTH) for label in labels] for labels in chart["bins"])
    first, second = (shorten(name, 32) for name in chart["columns"])
    shares = _shares(chart)
    # The first slanted label reaches to the left of its panel.
    left = max(text_width(down), 0.71 * text_width(across[:1])) + 26
    width, height = max(130, 17 * len(across)), max(90, 14 * len(down))
    resize(figure, left + 2 * width + 78, height + 0.71 * text_width(across) + 72)
    _title(figure, f"{first} × {second}")
    # The root scale keeps thin cells visible beside one that holds most of the rows.
    scale = PowerNorm(0.5, 0, shares.max(initial=1e-6))
    for index, (side, values) in enumerate(zip(sides, shares, strict=True)):
        axes = place_axes(figure, left + index * (width + 16), 40, width, height, title=side, yticks=[])
        image = axes.imshow(values, cmap="Blues", norm=scale, aspect="auto", interpolation="none")
        axes.set_xticks(range(len(across)), across, rotation=45, ha="right", rotation_mode="anchor")
        if index == 0:
            axes.set_yticks(range(len(down)), down)
    middle = figure.bbox.height - 40 - height / 2
    style: dict[str, Any] = {"ha": "center", "color": MUTED, "transform": None, "rotation_mode": "anchor"}
    figure.text(12, middle, shorten(first, 24), rotation=90, **style)
    figure.text(left + width + 8, 6, second, **style)
    key = place_axes(figure, left + 2 * width + 26, 40, 7, height)
    ticks = shares.max(initial=1e-6) * np.array([0, 0.25, 1])
    figure.colorbar(image, cax=key).set_ticks(ticks.tolist(), labels=[percent(tick) for tick in ticks])
