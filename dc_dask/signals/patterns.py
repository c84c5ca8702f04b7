"""Signals for changes that no single event shows: a pattern of cells, and a slight drift of many columns."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import ClassVar

import numpy as np

from dc_dask.measures.channels import GROUP_PLACES, Channel, Codes, Floats
from dc_dask.signals import reference_changes as changes
from dc_dask.signals.findings import Change, Finding
from dc_dask.signals.judge import Family, Outcome, Signal, Terms
from dc_dask.signals.kernels import MmdSignal, Sizes, columns_of
from dc_dask.signals.partial_days import natural_variation
from dc_dask.signals.reference import Comparison
from dc_dask.stats import fisher
from dc_dask.stats.laws import in_canonical_order, row_mmd_law
from dc_dask.stats.patterns import ONE_CELL, Grids, Rises, promising, risen_cells
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, NULL
from dc_dask.summaries.summary import Summary

ALL_NUMBERS = "all numbers"
# Fewer columns than these are seen as well one by one.
_FEWEST_NUMBERS = 5


class PatternSignal(Signal, frozen=True, kw_only=True):
    """Fisher's test on the cells that rose, on the grid where they stand out most."""

    rises: Rises
    sizes: Sizes
    finding: Callable[[], Finding]

    type: ClassVar[str] = "count"

    def run(self, terms: Terms) -> Outcome:
        share, rows = terms.settings.share_for(self.columns), terms.settings.rows
        n, m, (hits, usual, log_rivals) = float(self.sizes.batch), float(self.sizes.tested), self.rises
        bad, levels = self.sizes.bad_rows(share, rows), math.log(terms.level) - log_rivals
        best, least, changed = int(log_rivals.argmin()), 0.0, 0.0
        for grid in promising(np.column_stack([hits, n - hits, usual, m - usual]), log_rivals):
            found = fisher.rise_tail(hits[grid], n, usual[grid], m, *bad) + log_rivals[grid]
            best, least = (grid, found) if found < least else (best, least)
            own = slice(grid, grid + 1)
            changed = max(
                changed,
                fisher.risen_share(hits[own], n, usual[own], m, float(self.sizes.reference), levels[grid]),
            )
        return Outcome(
            statistic=float(hits[best] / n),
            threshold=fisher.firing_rate(n, usual[best], m, *bad, levels[best]),
            pvalue=math.exp(least),
            changed_share=changed,
            tolerance=self.sizes.tolerance(share, rows),
            finding=self.finding,
        )


def _group_counts(summary: Summary, channel: Channel) -> Floats:
    return np.bincount(channel.groups, summary.levels(channel.key), GROUPS).astype(np.float64)


def grids_of(aside: Summary, channel: Channel, *, see_nulls: bool) -> Grids:
    is_used = _group_counts(aside, channel) > 0
    is_used[NULL] &= see_nulls
    return _grids(tuple(is_used.tolist()), channel.ordered)


def pattern_signals(comparison: Comparison) -> Iterator[Signal]:
    layout, sides = comparison.layout, (comparison.batch, comparison.tested)
    grids = {
        key: grids_of(comparison.aside, channel, see_nulls=False)
        for key, channel in layout.channels.items()
        if channel.paired and channel.has_kernel and not natural_variation(comparison, key)
    }
    signal = partial(PatternSignal, family=Family.PATTERNS, sizes=comparison.sizes)
    for key, own in grids.items():
        now, before = (_group_counts(side, layout.channels[key])[:, None] for side in sides)
        name = f"{key}: pattern"
        finding = partial(changes.values_finding, comparison, key, name)
        yield signal(
            name=name, columns=(key.column,), rises=risen_cells(now, before, own, ONE_CELL), finding=finding
        )
    for pair in layout.pairs:
        if pair.first in grids and pair.second in grids:
            now, before = (side.table(pair) for side in sides)
            rises, name = risen_cells(now, before, grids[pair.first], grids[pair.second]), f"{pair}: pattern"
            yield signal(
                name=name, columns=pair.columns, rises=rises, finding=partial(Finding.of_pair, pair, name)
            )
    numbers = [
        layout.channels[key] for key in grids if key in layout.grouped and layout.channels[key].ordered
    ]
    if len(numbers) >= _FEWEST_NUMBERS and (groups := comparison.kept_groups) is not None:
        yield _all_numbers(comparison, numbers, groups[layout.lines(channel.key for channel in numbers)])


@cache
def _grids(is_used: tuple[bool, ...], ordered: bool) -> Grids:
    return Grids.of(np.array(is_used), ordered)


def _all_numbers(comparison: Comparison, numbers: Sequence[Channel], groups: Codes) -> MmdSignal:
    """MMD on the numbers' centred ranks. A row longer than is usual is shortened, which bounds its pull."""
    counts = np.array([_group_counts(comparison.aside, channel)[FIRST_VALUE:] for channel in numbers])
    shares, ranks = counts / np.maximum(1, counts.sum(axis=1, keepdims=True)), GROUP_PLACES.clip(0, 1)
    centred = ranks - (shares @ ranks)[:, None]
    usual_length = math.sqrt((shares * centred**2).sum()) or 1.0
    places = np.pad(centred, ((0, 0), (FIRST_VALUE, 0)))  # a null lies at the centre

    def features(groups: Codes) -> Floats:
        """They lie within √2 of each other, as a kernel's do."""
        rows = np.take_along_axis(places, groups, axis=1).T
        return rows / (math.sqrt(2) * np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), usual_length))

    before, now = np.split(features(groups), [comparison.sizes.tested])
    moved = now.mean(axis=0) - before.mean(axis=0)
    change = Change("Many columns moved a little, though none alone moved enough to show")
    return MmdSignal(
        name=ALL_NUMBERS,
        columns=columns_of(channel.key for channel in numbers),
        family=Family.ALL_NUMBERS,
        statistic=float(np.linalg.norm(moved)),
        sizes=comparison.sizes,
        finding=partial(Finding, "relationship", signal=ALL_NUMBERS, change=change),
        law=lambda: row_mmd_law(features(in_canonical_order(groups)), comparison.sizes.batch),
    )
