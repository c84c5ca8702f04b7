"""The signals of a batch against a reference: counts of events here, and then kernels and patterns."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from dc_dask.measures.channels import IS_NULL, IS_PRESENT, Channel, ChannelKey, Event
from dc_dask.measures.layout import Pair
from dc_dask.signals import reference_changes as changes
from dc_dask.signals.findings import Change, Finding, Kind
from dc_dask.signals.judge import Family, Outcome, Signal, Terms
from dc_dask.signals.kernels import Sizes
from dc_dask.signals.partial_days import natural_variation
from dc_dask.signals.patterns import pattern_signals
from dc_dask.signals.reference import Comparison
from dc_dask.signals.reference_kernels import kernel_signals
from dc_dask.stats import fisher
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import INVALID, NULL, rows_with

Events = NDArray[np.int64]

_NULL_EVENTS = np.array([IS_NULL, IS_PRESENT], np.int64)


@dataclass(frozen=True)
class Counted:
    """Declares a count signal. It runs on each channel that has `events` for it, and fires if one rises."""

    name: str
    kind: Kind
    events: Callable[[Comparison, Channel], Events | None]
    change: Callable[[Comparison, ChannelKey, Event], Change]
    sees_foreign_rows: bool = False


def _null_events(comparison: Comparison, channel: Channel) -> Events | None:
    is_first = channel is comparison.layout.by_name[channel.key.column].channels[0]
    return _NULL_EVENTS if is_first else None


def _fitted(name: str) -> Callable[[Comparison, Channel], Events | None]:
    return lambda comparison, channel: channel.event_lines.get(name)


COUNTED = [
    Counted("nulls", "nulls", _null_events, changes.null_change),
    Counted("range", "range", _fitted("range"), changes.range_change, sees_foreign_rows=True),
    Counted("unseen", "labels", _fitted("unseen"), changes.unseen_change, sees_foreign_rows=True),
    Counted("values", "values", _fitted("values"), changes.values_change),
]


def reference_signals(comparison: Comparison) -> list[Signal]:
    layout, signals = comparison.layout, list[Signal]()
    steady: dict[int, Channel] = {}  # those that kernels and patterns may watch, by their lines
    for line, channel in enumerate(layout.channels.values()):
        natural = natural_variation(comparison, channel.key)
        if natural < 1:
            signals += _counts(comparison, channel, line, natural)
        if channel.has_kernel and not natural:
            steady[line] = channel
    signals += (_lone_nulls(comparison, link) for link in layout.null_links)
    signals += kernel_signals(comparison, steady)
    if comparison.reference.has_patterns:
        signals += pattern_signals(comparison, steady)
    return signals


class CountSignal(Signal, frozen=True, kw_only=True):
    """Fisher's test on some events, which hold for `hits` rows of the batch and `usual` tested ones."""

    hits: Floats
    usual: Floats
    sizes: Sizes
    finding: Callable[[int], Finding]
    allowance: float
    caution: float | None
    sees_foreign_rows: bool = False

    type: ClassVar[str] = "count"

    def run(self, terms: Terms) -> Outcome:
        share, rows = terms.settings.share_for(self.columns), terms.settings.rows
        n, m = float(self.sizes.batch), float(self.sizes.tested)
        bad = self.sizes.bad_rows(share + self.allowance, rows)
        level = self.log_level(terms.level)
        event, found = fisher.strongest_rise(self.hits, n, self.usual, m, *bad)
        detectable = None
        if self.sees_foreign_rows:  # they fall in the last event: far above, invalid or unseen
            rate, usual = fisher.firing_rate(n, self.usual.item(-1), m, *bad, level), self.usual.item(-1) / m
            detectable = (rate - usual) / max(1 - usual, 1e-12)
        # On the scale of the level, so that the p-value reaches it exactly when the tail does.
        pvalue = len(self.hits) * math.exp(found * math.log(terms.level / len(self.hits)) / level)
        return Outcome(
            statistic=self.hits.item(event) / n,
            threshold=fisher.FiringRate(n, self.usual.item(event), m, *bad, level),
            pvalue=pvalue,
            changed_share=fisher.risen_share(self.hits, n, self.usual, m, float(self.sizes.reference), level),
            tolerance=self.sizes.tolerance(share, rows),
            finding=partial(self.finding, event),
            allowance=self.allowance,
            detectable=detectable,
        )

    def log_level(self, level: float) -> float:
        plain = math.log(level / len(self.hits))
        if self.caution is None:
            return plain
        # Format 1 asked for a log likelihood ratio of `caution` times this. A normal tail has it here.
        return self.caution * plain - math.log(-4 * math.pi * self.caution * plain) / 2


def _counts(comparison: Comparison, channel: Channel, line: int, natural: float) -> Iterator[CountSignal]:
    batch, tested = comparison.levels.batch[line], comparison.levels.tested[line]
    subject, columns = str(channel.key), comparison.layout.names_behind(channel.key)
    for counted in COUNTED:
        if (events := counted.events(comparison, channel)) is not None and len(events):
            name = f"{subject}: {counted.name}"
            yield CountSignal(
                name=name,
                columns=columns,
                family=Family.COUNTS,
                hits=rows_with(batch, events),
                usual=rows_with(tested, events),
                sizes=comparison.sizes,
                finding=partial(_count_finding, comparison, counted, channel.key, events),
                allowance=comparison.reference.allowances.get(name, natural),
                caution=comparison.reference.caution.get(counted.name),
                sees_foreign_rows=counted.sees_foreign_rows,
            )


def _count_finding(
    comparison: Comparison, counted: Counted, key: ChannelKey, events: Events, event: int
) -> Finding:
    change = counted.change(comparison, key, Event(*events[event].tolist()))
    return Finding.of_channel(comparison.layout, key, counted.kind, f"{key}: {counted.name}", change)


def _lone_nulls(comparison: Comparison, link: Pair) -> CountSignal:
    name = f"{link.first}: nulls where {link.second.column} has a value"
    hits, usual = (side.table(link)[NULL, INVALID:].sum() for side in (comparison.batch, comparison.tested))

    def finding(event: int) -> Finding:
        """Lone nulls are their column's fault if it has more nulls; if they only moved, the pair's."""
        change = changes.null_change(comparison, link.first, IS_NULL)
        risen = hits / comparison.sizes.batch - usual / comparison.sizes.tested
        if change.after - change.before >= risen / 2:
            return Finding.of_channel(comparison.layout, link.first, "nulls", name, change)
        return replace(Finding.of_pair(link, name), subject=None)

    return CountSignal(
        name=name,
        columns=(link.first.column,),
        family=Family.COUNTS,
        hits=np.array([hits]),
        usual=np.array([usual]),
        sizes=comparison.sizes,
        finding=finding,
        allowance=comparison.reference.allowances.get(name, 0.0),
        caution=comparison.reference.caution.get("nulls"),
    )
