"""Signals for changes that no single event shows: a pattern of cells, and a slight drift of many columns."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import ClassVar

import numpy as np

from dc_dask.measures.channels import GROUP_PLACES, Channel, ChannelKey, Codes
from dc_dask.measures.layout import Pair
from dc_dask.signals import reference_changes as changes
from dc_dask.signals.chunks import in_chunks
from dc_dask.signals.findings import Change, Finding
from dc_dask.signals.judge import Family, Outcome, Signal, Terms
from dc_dask.signals.kernels import MmdSignal, Sizes, columns_of
from dc_dask.signals.reference import Comparison, Stacks
from dc_dask.stats import fisher
from dc_dask.stats.arrays import Floats
from dc_dask.stats.laws import in_canonical_order, row_mmd_law
from dc_dask.stats.patterns import ONE_CELL, Grids, Rises, promising, risen_cells
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, NULL

ALL_NUMBERS = "all numbers"
# Fewer columns than these are seen as well one by one.
_FEWEST_NUMBERS = 5

_Subject = tuple[ChannelKey | Pair, tuple[str, ...], Callable[..., Finding]]
"""A channel or a pair, its columns, and what makes a finding of it and a signal's name."""


class PatternSignal(Signal, frozen=True, kw_only=True):
    """Fisher's test on the cells that rose, on the one of its `promising` grids where they stand out most.

    It has one `line` of the `rises`.
    """

    rises: Rises
    line: int
    promising: Sequence[int]
    sizes: Sizes
    finding: Callable[[], Finding]

    type: ClassVar[str] = "count"

    def run(self, terms: Terms) -> Outcome:
        share, rows = terms.settings.share_for(self.columns), terms.settings.rows
        n, m, whole = float(self.sizes.batch), float(self.sizes.tested), float(self.sizes.reference)
        hits, usual, log_rivals = (each[self.line] for each in self.rises)
        bad, level = self.sizes.bad_rows(share, rows), math.log(terms.level)
        best, least, changed = int(log_rivals.argmin()), 0.0, 0.0
        for grid in self.promising:
            found = fisher.rise_tail(hits.item(grid), n, usual.item(grid), m, *bad) + log_rivals.item(grid)
            best, least = (grid, found) if found < least else (best, least)
        # The search for a share is slow, and the surest grid's leaves few others in the race.
        for grid in sorted(self.promising, key=lambda grid: grid != best):
            own, own_level = slice(grid, grid + 1), level - log_rivals.item(grid)
            if fisher.rise_reaches(
                hits.item(grid), n, usual.item(grid), m, changed * n, changed * whole, own_level
            ):
                changed = max(changed, fisher.risen_share(hits[own], n, usual[own], m, whole, own_level))
        return Outcome(
            statistic=hits.item(best) / n,
            threshold=fisher.FiringRate(n, usual.item(best), m, *bad, level - log_rivals.item(best)),
            pvalue=math.exp(least),
            changed_share=changed,
            tolerance=self.sizes.tolerance(share, rows),
            finding=self.finding,
        )


def group_counts(levels: Floats, channels: Sequence[Channel]) -> Floats:
    """Channel × group, from channel × level."""
    cells = np.array([channel.groups for channel in channels]) + GROUPS * np.arange(len(channels))[:, None]
    counts = np.bincount(cells.ravel(), levels.ravel(), GROUPS * len(channels))
    return counts.astype(np.float64).reshape(-1, GROUPS)


def grids_of(aside: Floats, channels: Sequence[Channel], *, see_nulls: bool) -> list[Grids]:
    """For each channel, from its `group_counts` in the rows set aside."""
    is_used = aside > 0
    is_used[:, NULL] &= see_nulls
    return [
        _grids(tuple(own), channel.ordered) for own, channel in zip(is_used.tolist(), channels, strict=True)
    ]


def pattern_signals(comparison: Comparison, steady: Mapping[int, Channel]) -> Iterator[Signal]:
    """`steady` has the channels that may be watched, by their lines in the comparison's levels."""
    layout, lines = comparison.layout, [line for line, channel in steady.items() if channel.paired]
    if not lines:
        return
    channels = [steady[line] for line in lines]
    counts = Stacks(*(group_counts(side, channels) for side in comparison.levels.take(lines)))
    grids = Grids.stack(grids_of(counts.aside, channels, see_nulls=False))
    places = {channel.key: place for place, channel in enumerate(channels)}

    def signals(subjects: Sequence[_Subject], rises: Rises) -> Iterator[PatternSignal]:
        (hits, usual, log_rivals), sizes = rises, comparison.sizes
        tables = np.stack([hits, sizes.batch - hits, usual, sizes.tested - usual], axis=-1)
        for line, chosen in enumerate(promising(tables, log_rivals)):
            subject, columns, finding = subjects[line]
            name = f"{subject}: pattern"
            yield PatternSignal(
                name=name,
                columns=columns,
                family=Family.PATTERNS,
                rises=rises,
                line=line,
                promising=chosen,
                sizes=sizes,
                finding=partial(finding, subject, name),
            )

    of_channel = partial(changes.values_finding, comparison)
    rises = risen_cells(counts.batch[..., None], counts.tested[..., None], grids, ONE_CELL)
    yield from signals([(key, (key.column,), of_channel) for key in places], rises)
    watched = [
        line for line, pair in enumerate(layout.pairs) if pair.first in places and pair.second in places
    ]
    for chunk in in_chunks(watched):
        pairs, (now, before, _) = [layout.pairs[line] for line in chunk], comparison.tables.take(chunk)
        down, across = (grids.take([places[key] for key in side]) for side in zip(*pairs, strict=True))
        rises = risen_cells(now, before, down, across)
        yield from signals([(pair, pair.columns, Finding.of_pair) for pair in pairs], rises)
    numbers = [channel.key for channel in channels if channel.ordered and channel.key in layout.grouped]
    if len(numbers) >= _FEWEST_NUMBERS and (groups := comparison.kept_groups) is not None:
        aside = counts.aside[[places[key] for key in numbers]]
        yield _all_numbers(comparison, numbers, aside, groups[layout.lines(numbers)])


@cache
def _grids(is_used: tuple[bool, ...], ordered: bool) -> Grids:
    return Grids.of(np.array(is_used), ordered)


def _all_numbers(
    comparison: Comparison, numbers: Sequence[ChannelKey], aside: Floats, groups: Codes
) -> MmdSignal:
    """MMD on the numbers' centred ranks. A row longer than is usual is shortened, which bounds its pull."""
    counts = aside[:, FIRST_VALUE:]
    shares, ranks = counts / np.maximum(1, counts.sum(axis=1, keepdims=True)), GROUP_PLACES.clip(0, 1)
    centred = ranks - (shares @ ranks)[:, None]
    usual_length = math.sqrt((shares * centred**2).sum()) or 1.0
    places = np.hstack([np.zeros((len(numbers), FIRST_VALUE)), centred])  # a null lies at the centre

    def features(groups: Codes) -> Floats:
        """Number × row. Rows lie within √2 of each other, as a kernel's features do."""
        placed = np.empty(groups.shape)
        for own, cells, line in zip(places, groups, placed, strict=True):
            own.take(cells, out=line, mode="clip")  # the default mode writes to a copy first
        lengths = np.sqrt(np.einsum("nr,nr->r", placed, placed))
        placed *= math.sqrt(1 / 2) / np.maximum(lengths, usual_length)
        return placed

    before, now = np.split(features(groups), [comparison.sizes.tested], axis=1)
    moved = now.mean(axis=1) - before.mean(axis=1)
    change = Change("Many columns moved a little, though none alone moved enough to show")
    return MmdSignal(
        name=ALL_NUMBERS,
        columns=columns_of(numbers),
        family=Family.ALL_NUMBERS,
        statistic=float(np.linalg.norm(moved)),
        sizes=comparison.sizes,
        finding=partial(Finding, "relationship", signal=ALL_NUMBERS, change=change),
        law=lambda: row_mmd_law(features(in_canonical_order(groups)).T, comparison.sizes.batch),
    )
