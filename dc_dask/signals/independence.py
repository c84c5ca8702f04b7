"""The signals of an independence check: counts and a kernel on each pair, and a kernel on the two sides."""

import bisect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import ClassVar

import numpy as np

from dc_dask.measures.layout import Layout, Pair
from dc_dask.signals.findings import Change, Finding
from dc_dask.signals.judge import Family, Outcome, Signal, Terms
from dc_dask.signals.kernels import columns_of
from dc_dask.signals.patterns import grids_of, group_counts
from dc_dask.signals.reference import Reference
from dc_dask.signals.settings import Settings
from dc_dask.stats import decision, fisher
from dc_dask.stats.arrays import Floats
from dc_dask.stats.kernel_rule import KernelRule, MakeLaw
from dc_dask.stats.laws import Law, in_canonical_order, row_hsic_law, table_hsic_law
from dc_dask.stats.patterns import Links, linked_cells, promising
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, INVALID
from dc_dask.summaries import keys
from dc_dask.summaries.summary import Summary

BOTH_SIDES = "all of x × all of y"
_TRIED_SHARES = np.geomspace(1e-5, 1, 600)


@dataclass(frozen=True)
class Association:
    """The tested rows of a table, with their two sides. Unless nulls count, rows with one are left out."""

    layout: Layout
    reference: Reference
    count_nulls: bool

    @cached_property
    def tested(self) -> Summary:
        return self.reference.tested_summary()

    def table(self, pair: Pair) -> Floats:
        table = self.tested.table(pair)
        if not self.count_nulls:
            # Among labels, the group after null's holds the rare ones; among numbers, the invalid.
            first, second = (FIRST_VALUE if self.layout.channels[key].ordered else INVALID for key in pair)
            table[:first] = table[:, :second] = 0
        return table


class _OnTable(Signal, frozen=True, kw_only=True):
    table_rows: int
    finding: Callable[[], Finding]

    def bad_rows(self, settings: Settings) -> float:
        """Every bad row of the table may lie among the tested ones."""
        return settings.bad_rows(self.table_rows)


class LinkSignal(_OnTable, frozen=True, kw_only=True):
    """Fisher's test on every two events of a pair. Its statistic is −log p, once tolerated rows are moved."""

    table: Floats
    events: tuple[Floats, Floats]

    type: ClassVar[str] = "count"

    def run(self, terms: Terms) -> Outcome:
        bad, level = self.bad_rows(terms.settings), self.log_level(terms.level)
        tables = self._event_tables(self.table)
        _, found, rows = fisher.strongest_link(tables, bad, level)
        return Outcome(
            statistic=abs(found),
            threshold=-level,
            pvalue=len(tables) * math.exp(found),
            changed_share=rows / self.table_rows,
            tolerance=bad / self.table_rows,
            finding=self.finding,
            detectable=self._detectable(bad, level),
        )

    def log_level(self, level: float) -> float:
        return math.log(level / (2 * len(self.events[0]) * len(self.events[1])))

    def _detectable(self, bad: float, level: float) -> float:
        """The share of rows that must tie the pair together, in the order of their groups."""
        down, across = self.table.sum(axis=1), self.table.sum(axis=0)
        tops = np.minimum.outer(down.cumsum(), across.cumsum())
        bottoms = np.maximum.outer(down.cumsum() - down, across.cumsum() - across)
        tied = self._event_tables(np.maximum(tops - bottoms, 0))
        free = self._event_tables(np.outer(down, across) / max(1, down.sum()))
        best = fisher.strongest_link(tied, bad, -math.inf)[0]

        def fires(share: float) -> bool:
            return fisher.link_tail(share * tied[best] + (1 - share) * free[best], bad, level) <= level

        found = bisect.bisect_left(_TRIED_SHARES, True, key=fires)
        return float(_TRIED_SHARES[found]) if found < len(_TRIED_SHARES) else math.inf

    def _event_tables(self, table: Floats) -> Floats:
        """A 2 × 2 table for every two events, and one for the first with the opposite of the second."""
        first, second = self.events
        both = first @ table @ second.T
        only_first, only_second = (
            (first @ table.sum(axis=1))[:, None] - both,
            second @ table.sum(axis=0) - both,
        )
        neither = table.sum() - both - only_first - only_second
        tables = np.stack([both, only_first, only_second, neither], axis=-1).reshape(-1, 4).clip(0)
        return np.vstack([tables, tables[:, [1, 0, 3, 2]]])


class PatternLinkSignal(_OnTable, frozen=True, kw_only=True):
    """Fisher's test on the two sets of a pair's groups that go together most, as in a wave or a ring."""

    links: Links

    type: ClassVar[str] = "count"

    def run(self, terms: Terms) -> Outcome:
        bad, level, (tables, log_rivals) = self.bad_rows(terms.settings), math.log(terms.level), self.links
        least, rows = 0.0, 0.0
        for grid in promising(tables[None], log_rivals[None])[0]:
            _, found, most = fisher.strongest_link(tables[grid : grid + 1], bad, level - log_rivals[grid])
            least, rows = min(least, found + log_rivals[grid]), max(rows, most)
        return Outcome(
            statistic=abs(least),
            threshold=-level,
            pvalue=math.exp(least),
            changed_share=rows / self.table_rows,
            tolerance=bad / self.table_rows,
            finding=self.finding,
        )


class HsicSignal(_OnTable, frozen=True, kw_only=True):
    statistic: float
    rows: int
    law: MakeLaw

    type: ClassVar[str] = "kernel"

    def run(self, terms: Terms) -> Outcome:
        bad, per_row = self.bad_rows(terms.settings), decision.hsic_sharp_margin(self.rows)
        rule = KernelRule(per_row * bad, per_row * self.table_rows, decision.hsic_ceiling(self.rows))
        found = rule.decide(self.statistic, terms.level, terms.unless_settled(self, self.law), terms.seed)
        return Outcome(
            self.statistic,
            found.threshold,
            found.pvalue,
            found.changed_share,
            bad / self.table_rows,
            self.finding,
        )


def independence_signals(association: Association) -> Iterator[Signal]:
    layout, table_rows = association.layout, association.reference.rows
    everyone = list(layout.channels.values())
    aside = group_counts(association.reference.aside_summary().stacked_levels(layout.channels), everyone)
    grids = dict(zip(layout.channels, grids_of(aside, everyone, see_nulls=True), strict=True))
    for pair in layout.pairs:
        table, channels = association.table(pair), [layout.channels[key] for key in pair]
        finding = partial(Finding.of_pair, pair, str(pair), Change("related"))
        yield LinkSignal(
            name=f"{pair}: events",
            columns=pair.columns,
            family=Family.COUNTS,
            table_rows=table_rows,
            finding=finding,
            table=table,
            events=(_events(channels[0].ordered), _events(channels[1].ordered)),
        )
        yield PatternLinkSignal(
            name=f"{pair}: pattern",
            columns=pair.columns,
            family=Family.PATTERNS,
            table_rows=table_rows,
            finding=finding,
            links=linked_cells(table, grids[pair.first], grids[pair.second]),
        )
        if (rows := int(table.sum())) > 1:
            features = [channel.group_features(see_nulls=True) for channel in channels]
            first, second = (
                side - table.sum(axis=1 - axis) @ side / rows for axis, side in enumerate(features)
            )
            yield HsicSignal(
                name=str(pair),
                columns=pair.columns,
                family=Family.PAIR_KERNELS,
                table_rows=table_rows,
                finding=finding,
                statistic=float(np.linalg.norm(first.T @ table @ second)) / rows,
                rows=rows,
                law=partial(table_hsic_law, table, first, second),
            )
    if layout.blocks and (association.count_nulls or not _shares_nulls(association)):
        yield _both_sides(association)


def _shares_nulls(association: Association) -> bool:
    """Sums over whole rows can't leave out those with nulls, which matters if both sides have some."""
    return all(
        any(association.tested.levels(key)[:FIRST_VALUE].any() for key in block.members)
        for block in association.layout.blocks
    )


def _both_sides(association: Association) -> HsicSignal:
    tested, (x, y) = association.tested, association.layout.blocks
    means = tested.states[keys.MOMENTS].values / tested.rows
    covariance = means[1:, 1:] - np.outer(means[1:, 0], means[0, 1:])
    return HsicSignal(
        name=BOTH_SIDES,
        columns=columns_of([*x.members, *y.members]),
        family=Family.ROW_KERNEL,
        table_rows=association.reference.rows,
        finding=partial(Finding, "relationship", signal=BOTH_SIDES),
        statistic=float(np.linalg.norm(x.whitening.T @ covariance @ y.whitening)),
        rows=tested.rows,
        law=partial(_row_law, association),
    )


def _row_law(association: Association) -> Law | None:
    kept, layout = association.tested.states.get(keys.KEPT_ROWS), association.layout
    if kept is None or kept.groups is None:
        return None
    groups = in_canonical_order(kept.groups)
    return row_hsic_law(*(block.features(groups[layout.lines(block.members)]) for block in layout.blocks))


@cache
def _events(ordered: bool) -> Floats:
    """Sets of groups: each label's; or null, invalid, and each run of the lowest numbers."""
    if not ordered:
        return np.eye(GROUPS)
    runs = np.tri(GROUPS)[FIRST_VALUE:-1] * (np.arange(GROUPS) >= FIRST_VALUE)
    return np.vstack([np.eye(FIRST_VALUE, GROUPS), runs])
