"""What a finding's chart shows, as the plain data that a result stores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dc_dask.measures.channels import FIRST_RARE, ChannelKey, LabelChannel, NumberChannel
from dc_dask.measures.layout import Layout, Pair
from dc_dask.report.sentences import shows_cells
from dc_dask.report.text import duration, number
from dc_dask.signals.findings import Finding
from dc_dask.signals.reference import Comparison, bounds_of
from dc_dask.signals.reference_changes import label_shares
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, INVALID

Chart = dict[str, Any]

MOST_CHARTS = 12
_CHARTED_LABELS = 12


def trace_chart(finding: Finding, layout: Layout) -> Chart | None:
    """The metric that fired, inside its band over time. The last `failed` batches left it."""
    if not (finding.change and (trace := finding.change.trace) and shows_cells(finding, layout)):
        return None
    lines = {
        name: [float(f"{value:.6g}") for value in getattr(trace, name)]
        for name in ("values", "lows", "highs")
    }
    heading = {"type": "trace", "columns": list(finding.columns), "signal": finding.signal}
    return heading | {"unit": finding.change.unit, "batches": trace.batches, "failed": 1} | lines


def column_chart(comparison: Comparison, key: ChannelKey) -> Chart:
    channel, sides = comparison.layout.channels[key], comparison.sides(key)
    if isinstance(channel, NumberChannel):
        names = _group_names(comparison, key)
        shares = np.array(
            [np.bincount(channel.groups, side.levels, GROUPS) / side.levels.sum() for side in sides]
        )
    else:
        labels = label_shares(*sides)
        moved = sorted(labels, key=lambda text: -abs(labels[text][1] - labels[text][0]))[:_CHARTED_LABELS]
        moved.sort(key=lambda text: -labels[text][0])
        names = ["(null)", "(other)", *moved]
        shares = np.array([[side.null_share for side in sides], (0, 0), *map(labels.get, moved)]).T
        shares[:, INVALID] = np.maximum(0, 1 - shares.sum(axis=1)).round(12)
    order = _in_reading_order(shares.any(axis=0))
    return {
        "type": "column",
        "columns": [key.column],
        "bins": [f"{key.aspect} {names[index]}".strip() for index in order],
        "reference": shares[0, order].tolist(),
        "batch": shares[1, order].tolist(),
    }


def pair_chart(comparison: Comparison, pair: Pair, expected: Floats) -> Chart:
    """The batch's table for a pair, against an `expected` one."""
    observed = comparison.batch.table(pair) / comparison.batch.rows
    expected = expected / expected.sum()
    orders = [_in_reading_order((observed + expected).any(axis=axis)) for axis in (1, 0)]
    names = [_group_names(comparison, key) for key in pair]
    return {
        "type": "pair",
        "columns": list(pair.columns),
        "bins": [[side[group] for group in order] for side, order in zip(names, orders, strict=True)],
        "reference": expected[np.ix_(*orders)].round(6).tolist(),
        "batch": observed[np.ix_(*orders)].round(6).tolist(),
    }


def _group_names(comparison: Comparison, key: ChannelKey) -> list[str]:
    channel, (reference, batch) = comparison.layout.channels[key], comparison.sides(key)
    measure, occupied = comparison.layout.by_name[key.column], reference.levels + batch.levels > 0
    names = ["(null)", "(other)" if isinstance(channel, LabelChannel) else "(invalid)"]
    for group in range(FIRST_VALUE, GROUPS):
        levels = np.flatnonzero((channel.groups == group) & occupied)
        name = f"group {group - INVALID}"
        if isinstance(channel, LabelChannel):
            hashes = (
                channel.known[channel.levels == levels[0]] if len(levels) and levels[0] < FIRST_RARE else []
            )
            if len(hashes) and reference.counts and (text := reference.counts.texts.get(int(hashes[0]))):
                name = f"{text} and others" if len(levels) > 1 else text
        elif channel.holds in ("seconds", "presence"):
            name = "(present)"
        elif len(levels) and not measure.private and not key.aspect.startswith("ordered by"):
            write = duration if channel.holds == "durations" else number
            name = _span(write, *bounds_of(channel, levels[0], levels[-1] + 1))
        names.append(name)
    return names


def _span(write: Callable[[float], str], low: float, high: float) -> str:
    if np.isinf(low) or np.isinf(high):
        return f"under {write(high)}" if np.isinf(low) else f"over {write(low)}"
    return " to ".join(dict.fromkeys([write(low), write(high)]))


def _in_reading_order(occupied: Any) -> list[int]:
    """Occupied bins, with null and invalid moved to the end."""
    return [index for index in (*range(FIRST_VALUE, len(occupied)), *range(FIRST_VALUE)) if occupied[index]]
