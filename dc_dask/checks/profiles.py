"""Reads a channel's counts back in the column's own units: medians, labels, and the bins of charts."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dc_dask.checks.layout import Layout
from dc_dask.checks.summary import Summary
from dc_dask.measures.channels import FIRST_RARE
from dc_dask.measures.encoders import CategoryEncoder
from dc_dask.report.text import number
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, INVALID, LEVELS, NULL

MOST_CHARTS = 12
_CHARTED_LABELS = 10
_CHARTED_NEW_LABELS = 3


@dataclass(frozen=True)
class Profile:
    """One channel of one summary."""

    layout: Layout
    summary: Summary
    index: int

    @property
    def counts(self) -> NDArray[np.integer]:
        return self.summary.counts[self.index]

    @property
    def labels(self) -> list[str]:
        owner = self.layout.owners[self.index]
        return owner.labels if isinstance(owner, CategoryEncoder) else []

    @property
    def unnamed(self) -> dict[str, int]:
        return self.summary.unnamed.get(self.layout.owners[self.index].name, {})

    def share(self, first: int, stop: int | None = None) -> float:
        return float(self.counts[first : first + 1 if stop is None else stop].sum() / self.summary.rows)

    def span(self, levels: Any) -> tuple[float, float]:
        """The smallest and largest value in some levels; infinite if they are empty."""
        low, negated_high = self.summary.spans[self.index][levels].min(axis=0, initial=np.inf)
        return float(low), float(-negated_high)

    def median(self, first: int = FIRST_VALUE, stop: int = LEVELS) -> float | None:
        """Exact if its level holds one value, otherwise interpolated within the level."""
        running = self.counts[first:stop].cumsum()
        if not running[-1] or not self.layout.channels[self.index].ordered:
            return None
        level = int(running.searchsorted(running[-1] / 2))
        low, negated_high = self.summary.spans[self.index, first + level].tolist()
        above = float((running[level] - running[-1] / 2) / self.counts[first + level])
        high = -negated_high
        if not low < high:
            return low
        # No more digits than the level's width supports, and none if its values look whole.
        digits = (
            0
            if low.is_integer() and high.is_integer()
            else 1 - math.floor(math.log10(high / 2 - low / 2 + 5e-324))
        )
        return min(max(round(above * low + (1 - above) * high, digits), low), high)


def new_labels(reference: Profile, batch: Profile) -> dict[str, float]:
    """Labels of the batch that the reference does not have, with their shares, commonest first."""
    owner = batch.layout.owners[batch.index]
    if not (batch.unnamed and isinstance(owner, CategoryEncoder)):
        return {}
    # Once either list has been cut short, only a common label is surely new.
    complete = all(
        sum(side.unnamed.values()) == side.counts[FIRST_RARE:].sum() for side in (reference, batch)
    )
    shares = {
        label: count / batch.summary.rows
        for (label, count), known in zip(batch.unnamed.items(), owner.knows(list(batch.unnamed)), strict=True)
        if not known and label not in reference.unnamed
    }
    least = 0 if complete else max(0.01, 5 / batch.summary.rows)
    return {
        label: shares[label]
        for label in sorted(shares, key=lambda label: (-shares[label], label))
        if shares[label] >= least
    }


def column_chart(reference: Profile, batch: Profile) -> dict[str, Any]:
    channel = batch.layout.channels[batch.index]
    sides = (reference, batch)
    if channel.ordered or not channel.has_kernel:
        names = group_names(*sides)
        shares = np.array(
            [np.bincount(channel.groups, side.counts, GROUPS) / side.summary.rows for side in sides]
        )
    else:
        known = np.array(
            [side.counts[FIRST_VALUE : FIRST_VALUE + len(batch.labels)] / side.summary.rows for side in sides]
        )
        shown = np.sort(np.argsort(-np.abs(known[0] - known[1]), kind="stable")[:_CHARTED_LABELS])
        new = dict(list(new_labels(*sides).items())[:_CHARTED_NEW_LABELS])
        names = ["(null)", *(batch.labels[index] for index in shown), *new, "(other)"]
        shares = np.c_[
            [side.share(NULL) for side in sides], known[:, shown], [[0] * len(new), list(new.values())]
        ]
        shares = np.c_[shares, np.maximum(0, 1 - shares.sum(axis=1)).round(12)]
    order = _in_reading_order(shares.any(axis=0), 1 + channel.ordered)
    return {
        "type": "column",
        "columns": [batch.layout.owners[batch.index].name],
        "bins": [f"{channel.measure} {names[index]}".strip() for index in order],
        "reference": shares[0, order].tolist(),
        "batch": shares[1, order].tolist(),
    }


def pair_chart(
    layout: Layout, summaries: list[Summary], pair: int, expected: NDArray[np.float64]
) -> dict[str, Any]:
    """The last summary's table for a pair, against the `expected` shares."""
    observed = summaries[-1].pairs[pair] / summaries[-1].rows
    orders = [_in_reading_order((observed + expected).any(axis=axis), FIRST_VALUE) for axis in (1, 0)]
    names = [
        group_names(*(Profile(layout, summary, index) for summary in summaries))
        for index in layout.pairs[pair]
    ]
    return {
        "type": "pair",
        "columns": [layout.owners[index].name for index in layout.pairs[pair]],
        "bins": [[side[group] for group in order] for side, order in zip(names, orders, strict=True)],
        "reference": expected[np.ix_(*orders)].round(6).tolist(),
        "batch": observed[np.ix_(*orders)].round(6).tolist(),
    }


def group_names(*sides: Profile) -> list[str]:
    first = sides[0]
    channel = first.layout.channels[first.index]
    names = ["(null)", "(invalid)" if channel.ordered or not channel.has_kernel else "(other)"]
    for group in range(FIRST_VALUE, GROUPS):
        levels = np.flatnonzero(channel.groups == group)
        if channel.ordered and first.labels:
            names.append(f"group {group - INVALID}")
        elif channel.ordered:
            lows, highs = zip(*(side.span(levels) for side in sides), strict=True)
            names.append(" to ".join(dict.fromkeys([number(min(lows)), number(max(highs))])))
        else:
            labels = [
                first.labels[level - FIRST_VALUE]
                for level in levels
                if level - FIRST_VALUE < len(first.labels)
            ]
            others = len(labels) > 1 or any(side.counts[levels[1:]].any() for side in sides)
            names.append(labels[0] + " and others" * others if labels else "(present)")
    return names


def _in_reading_order(occupied: Any, special: int) -> list[int]:
    """Occupied bins, with the first few (null, invalid) moved to the end."""
    return [index for index in np.roll(np.arange(len(occupied)), -special).tolist() if occupied[index]]
