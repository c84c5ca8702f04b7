"""Looks at a window's own batches: which were broken, and how far the rest strayed."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from dc_dask.measures.layout import Layout
from dc_dask.signals.against_window import finding_of
from dc_dask.signals.bands import draw_bands, stack
from dc_dask.signals.findings import Change, Finding
from dc_dask.signals.forecasts import RECENT, forecast, quantile
from dc_dask.signals.series import Series, read_timeline
from dc_dask.signals.window import Timeline, Window
from dc_dask.stats.arrays import Floats, Mask

# Among fewer batches there is no telling which is the odd one.
_FEWEST_TO_COMPARE = 5
# A batch is broken if it strays this many times as far as the middle one, and grossly or by many floors.
_MIDDLE_ERRORS = 15
_FLOORS = 5
_FEWEST_ROWS = 20
# With fewer others in its season, such as other Sundays, only a gross difference in size tells.
_FEWEST_PEERS = 2


def broken_batches(layout: Layout, window: Window) -> dict[str, list[Finding]]:
    """By batch, its faults: what lies far from how most batches are, in their seasons."""
    if len(window.batches) < _FEWEST_TO_COMPARE:
        return {}
    timeline, series = _looking_back(layout, window)
    series = [each for each in series if each.metric.tells_broken]
    readings, counted = stack(series, timeline)
    expected = forecast(readings, counted, timeline.positions, timeline.seasons, follow=False).expected
    errors = (readings - expected)[:, :-1]
    found: dict[str, dict[tuple[str, ...] | str, Finding]] = {}
    for line, (each, middle) in enumerate(zip(series, quantile(np.abs(errors), 1 / 2), strict=True)):
        metric = each.metric
        for place in np.flatnonzero(_is_broken(each, errors[line], middle, timeline)):
            before, after = metric.unscaled(np.array([expected[line, place], readings[line, place]])).tolist()
            value = None if metric.kind == "stale" else metric.value  # that one is today's
            finding = finding_of(each, timeline, Change(metric.says, before, after, metric.unit, value))
            found.setdefault(window.batches[place].id, {}).setdefault(
                finding.columns or finding.kind, finding
            )
    return {batch.id: list(found[batch.id].values()) for batch in window.batches if batch.id in found}


def _is_broken(series: Series, errors: Floats, middle_error: float, timeline: Timeline) -> Mask:
    metric, leeway = series.metric, series.metric.leeway
    outward = metric.side.outward(errors, -errors)
    groups = timeline.seasons[0].groups[:-1] if timeline.seasons else np.zeros(len(errors), np.intp)
    members = np.bincount(groups)[groups]
    is_comparable = (members > _FEWEST_PEERS) | (metric.kind != "volume")
    least = np.where(is_comparable, _FLOORS * leeway.floor, np.inf)
    is_far = outward > np.maximum(_MIDDLE_ERRORS * middle_error, np.minimum(leeway.gross, least))
    is_seasonal = (members > 1) & (np.bincount(groups, is_far)[groups] == members)
    sizes = np.zeros(len(timeline.batches))
    sizes[series.places] = metric.sizes  # in a sparse column, far fewer than the rows
    is_broken = is_far & ~is_seasonal & ((sizes[:-1] >= _FEWEST_ROWS) | (not series.columns))
    # A change that is not gross, and that has lasted up to the last batch, is how things are now.
    is_lasting = np.logical_and.accumulate((is_broken & (outward < leeway.gross))[::-1])[::-1]
    return is_broken & ~is_lasting if is_lasting.sum() >= RECENT else is_broken


class Allowance(NamedTuple):
    """The share that a signal lets change, the most that one past batch did, and which one."""

    signal: str
    columns: list[str]
    allowance: float
    reached: float
    batch: str | None


def allowances_of(layout: Layout, window: Window) -> Iterator[Allowance]:
    """Of each metric that is a share."""
    timeline, series = _looking_back(layout, window)
    bands = draw_bands(series, timeline)
    for line, each in enumerate(series):
        metric, expected = each.metric, each.metric.unscaled(bands.forecasts.expected[line])
        if metric.unit == "share" and np.isfinite(expected[-1]):
            strayed = np.nan_to_num(np.abs(metric.unscaled(bands.readings[line]) - expected))[:-1]
            low, high = metric.unscaled(np.array([bands.low[line], bands.high[line]]))
            reach = float(metric.side.outward(high - expected[-1], expected[-1] - low))
            batch = window.batches[int(strayed.argmax())].id if strayed.any() else None
            yield Allowance(each.name, list(each.columns), reach, float(strayed.max()), batch)


def _looking_back(layout: Layout, window: Window) -> tuple[Timeline, list[Series]]:
    """A timeline needs a batch for today, and the latest one that has rows stands in."""
    latest = next((batch for batch in reversed(window.batches) if batch.profile.rows), window.batches[-1])
    still = msgspec.structs.replace(window, rolls=False)
    timeline = Timeline(layout, still, msgspec.structs.replace(latest, faults=[], odd=[], renews=[]))
    return timeline, read_timeline(timeline).series
