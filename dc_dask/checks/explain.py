"""Says what a drift check found, and what a pass is worth, in the columns' own units."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dc_dask.checks.drift_signals import Comparison
from dc_dask.checks.history import History
from dc_dask.checks.notes import at_least, joined
from dc_dask.checks.profiles import MOST_CHARTS, Profile, column_chart, new_labels, pair_chart
from dc_dask.checks.signals import Signal, worst_first
from dc_dask.core.tallies import FIRST_VALUE, INVALID, LEVELS, NULL
from dc_dask.report.text import number, percent, shorten, visible
from dc_dask.tables.channels import FIRST_RARE, Cause
from dc_dask.tables.encoders import Encoder

WIDE_ALLOWANCE = 0.25
_SMALL_CHANGE = 0.3
_INVALID_WORDS = {
    "number": "values aren't numbers",
    "vector": "vectors are malformed",
    "time": "values aren't times",
}


@dataclass(frozen=True)
class Explanation:
    """`events` holds the strongest event of each count signal; those signals come first."""

    comparison: Comparison
    signals: list[Signal]
    events: list[int]
    history: History | None

    @cached_property
    def drifted(self) -> list[Signal]:
        return worst_first(self.signals, "column")

    @cached_property
    def drifted_pairs(self) -> list[Signal]:
        changed = {signal.columns[0] for signal in self.drifted}
        return [signal for signal in worst_first(self.signals, "pair") if changed.isdisjoint(signal.columns)]

    @cached_property
    def columns(self) -> dict[str, dict[str, Any]]:
        return {encoder.name: self._column(encoder) for encoder in self.comparison.family.layout.encoders}

    def charts(self) -> list[dict[str, Any]]:
        layout, reference, batch = (
            self.comparison.family.layout,
            self.comparison.reference,
            self.comparison.batch,
        )
        return [
            column_chart(*self._profiles(signal.index))
            if signal.scope == "column"
            else pair_chart(
                layout, [reference, batch], signal.index, reference.pairs[signal.index] / reference.rows
            )
            for signal in (self.drifted + self.drifted_pairs)[:MOST_CHARTS]
        ]

    def reason(self, detectable: float | None) -> str:
        fired = self.drifted + self.drifted_pairs + worst_first(self.signals, "row")
        return self._failure(fired[0]) if fired else self._pass(detectable)

    def _failure(self, worst: Signal) -> str:
        names = [signal.columns[0] for signal in self.drifted]
        pairs = [" and ".join(signal.columns) for signal in self.drifted_pairs]
        if names:
            changes = [f"{visible(name)}: {self.columns[name]['change']}" for name in names[:3]]
            found = "; ".join(changes + [f"also {joined(names[3:], 7)}"] * (len(names) > 3))
        elif pairs:
            others = f" (as did {joined([pair.replace(' and ', ' with ') for pair in pairs[1:]], 2)})" * (
                len(pairs) > 1
            )
            found = f"The relationship between {visible(pairs[0])} changed{others}, though no column did by itself"
        else:
            found = "Whole rows changed, though no single column or pair did"
        extent = f"{at_least(worst.changed_share)} of rows changed".capitalize()
        if self.history:
            reached = self.history.reached[self.signals.index(worst)]
            return f"{found}. {extent}; past {self.history.units} reached {percent(reached)}."
        advice = ""
        if len(names) > 1 and worst.changed_share < _SMALL_CHANGE:
            advice = "; if good batches vary this much, fit the baseline with batch_by so that it learns their variation"
        return f"{found}. {extent} (tolerance {percent(worst.tolerance)}){advice}."

    def _pass(self, detectable: float | None) -> str:
        limits = []
        if detectable is not None:
            limits.append(f"foreign rows could go unseen up to {percent(detectable)} of the batch")
        if wide := [name for name in self.columns if self._wide_signals(name)]:
            limits.append(
                f"hardly watched, since past {self.history and self.history.units} varied so much: {joined(wide, 6)}"
            )
        if blind := [name for name, column in self.columns.items() if column["watched"] == "not watched"]:
            limits.append(f"not watched at this tolerance and size: {joined(blind, 6)}")
        caveat = "; ".join(limits)
        return (
            f"No drift in {self.comparison.batch.rows:,} rows. {caveat[:1].upper()}{caveat[1:]}".strip(". ")
            + "."
        )

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, signal in enumerate(self.signals):
            if signal.scope == "column":
                positions[signal.columns[0]].append(position)
        return positions

    def _wide_signals(self, name: str) -> list[Signal]:
        return [
            self.signals[at] for at in self._positions[name] if self.signals[at].allowance >= WIDE_ALLOWANCE
        ]

    def _profiles(self, index: int) -> tuple[Profile, Profile]:
        layout = self.comparison.family.layout
        return Profile(layout, self.comparison.reference, index), Profile(
            layout, self.comparison.batch, index
        )

    def _column(self, encoder: Encoder) -> dict[str, Any]:
        reference, batch = self._profiles(self.comparison.family.layout.first_channel[encoder.name])
        positions = self._positions[encoder.name]
        fired = [at for at in positions if self.signals[at].fired]
        fired.sort(key=lambda at: (self.signals[at].type == "kernel", -self.signals[at].changed_share))
        # The signal that fired, or else the one nearest to it, speaks for the column.
        leading = max(
            (self.signals[at] for at in positions),
            key=lambda signal: (
                signal.fired,
                signal.changed_share - signal.allowance * bool(fired),
                signal.allowance,
            ),
        )
        watched, why = self._watch(encoder, reference)
        return {
            "column": encoder.name,
            "kind": encoder.kind,
            "watched": "values" if fired and watched == "not watched" else watched,
            "why": why,
            "drifted": bool(fired),
            "changed_share": leading.changed_share,
            "tolerance": leading.tolerance,
            "allowance": leading.allowance,
            "change": ", ".join(self._changes(fired)),
            "reference_null_share": reference.share(NULL),
            "null_share": batch.share(NULL),
            "reference_median": reference.median() if encoder.kind == "number" else None,
            "median": batch.median() if encoder.kind == "number" else None,
            "new_labels": list(new_labels(reference, batch))[:10],
        }

    def _watch(self, encoder: Encoder, reference: Profile) -> tuple[str, str]:
        counted = [
            self.signals[at] for at in self._positions[encoder.name] if self.signals[at].type == "count"
        ]
        if encoder.watched == "values":
            tolerance = counted[0].tolerance * self.comparison.stretch
            present = 1 - reference.share(NULL)
            # Levels that are buckets of many labels, or ranges of many numbers, are never this full.
            varied = (
                present
                - int(reference.counts[INVALID : FIRST_RARE if reference.labels else LEVELS].max())
                / reference.summary.rows
            )
            few = varied if varied > 1e-12 else present if present < 1 else 0
            if 0 < few <= tolerance:
                return "not watched", (
                    f"only {percent(few)} of rows are neither null nor the usual value, which the tolerance covers: "
                    "more such rows would be noticed, but not a change in them"
                )
            if not any(np.isfinite(signal.threshold) for signal in counted):
                return (
                    "not watched",
                    "no change could exceed its tolerance and allowance in a batch of this size",
                )
        if wide := self._wide_signals(encoder.name):
            widest = max(wide, key=lambda signal: signal.allowance)
            return (
                encoder.watched,
                f"{encoder.why}; hardly watched: {widest.signal} is allowed {percent(widest.allowance)}",
            )
        return encoder.watched, encoder.why

    def _changes(self, fired: list[int]) -> list[str]:
        """Counts say what changed. A kernel speaks only if none fired, through its channel's strongest event."""
        family = self.comparison.family
        counted = [at for at in fired if at < len(family.counted)]
        if fired and not counted:
            index = family.slots[fired[0]].index
            counted = [
                at
                for at, slot in enumerate(family.counted)
                if (slot.index, slot.cause) == (index, Cause.VALUES)
            ]
            if not counted or family.layout.owners[index].kind == "category":
                return [_label_change(*self._profiles(index))]
        # Nulls, garbage and new labels push the other shares about, so those are the news.
        direct = [at for at in counted if family.slots[at].cause != Cause.VALUES]
        phrases = [self._phrase(at) for at in direct[:2] or counted[:1]]
        if (
            direct
            and counted[0] not in direct
            and self.signals[counted[0]].changed_share > 2 * self.signals[direct[0]].changed_share
        ):
            phrases.insert(0, self._phrase(counted[0]))
        return list(dict.fromkeys(phrases))[:2]

    def _phrase(self, position: int) -> str:
        family, event = self.comparison.family, self.events[position]
        cause, first, stop, _ = family.events[event].tolist()
        index = family.slots[position].index
        reference, batch = self._profiles(index)
        was, now = (percent(side.share(first, stop)) for side in (reference, batch))
        if cause == Cause.NULLS:
            rose = "rose" if first == NULL else "fell"
            return f"null share {rose} from {percent(reference.share(NULL))} to {percent(batch.share(NULL))}"
        if cause == Cause.UNSEEN:
            new = list(new_labels(reference, batch).items())
            if new and new[0][1] > (batch.share(first, stop) - reference.share(first, stop)) / 4:
                others = f" ({now} with others)" * (len(new) > 1 and percent(new[0][1]) != now)
                return f"new label {_quoted(new[0][0])} in {percent(new[0][1])} of rows{others}"
            return f"unseen labels rose from {was} to {now} of rows"
        if first == INVALID:
            return f"{now} of {_INVALID_WORDS.get(family.layout.owners[index].kind, 'values are invalid')} (was {was})"
        if not family.layout.channels[index].ordered:
            return _label_change(reference, batch)
        measure = family.layout.channels[index].measure
        return f"{measure} {_number_change(reference, batch, Cause(cause), first, stop)}".strip()


def _number_change(reference: Profile, batch: Profile, cause: Cause, first: int, stop: int) -> str:
    before, after = reference.median(), batch.median()
    was, now = (percent(side.share(first, stop)) for side in (reference, batch))
    if before is not None and after is not None and number(before) != number(after):
        edges = batch.layout.channels[batch.index].edges
        split = int(edges.searchsorted((before + after) / 2)) + FIRST_VALUE
        below = [
            side.share(FIRST_VALUE, split) / side.share(FIRST_VALUE, LEVELS) for side in (reference, batch)
        ]
        risen = batch.share(first, stop) - reference.share(first, stop)
        if abs(below[0] - below[1]) >= max(0.1, risen / 2) and (cause == Cause.VALUES or risen > 0.4):
            return f"median {number(before)} → {number(after)}"
    if cause == Cause.RANGE:
        side = "below" if first == FIRST_VALUE else "above"
        return f"{now} of rows are far {side} the usual range, around {number(batch.median(first, stop))} (was {was})"
    lows, highs = zip(*(side.span(slice(first, stop)) for side in (reference, batch)), strict=True)
    if min(lows) == max(highs):
        return f"share of {number(min(lows))} went from {was} to {now}"
    where = f"up to {number(max(highs))}" if first == FIRST_VALUE else f"from {number(min(lows))} up"
    return f"share of values {where} went from {was} to {now}"


def _label_change(reference: Profile, batch: Profile) -> str:
    shares = [
        {label: side.share(FIRST_VALUE + index) for index, label in enumerate(side.labels)}
        | {label: count / side.summary.rows for label, count in side.unseen.items()}
        for side in (reference, batch)
    ]
    moves = {
        label: (shares[0].get(label, 0), shares[1].get(label, 0)) for label in sorted(shares[0] | shares[1])
    }
    label = max(moves, key=lambda each: abs(moves[each][1] - moves[each][0]), default=None)
    if label is None:
        return "the mix of labels changed"
    return f"share of {_quoted(label)} went from {percent(moves[label][0])} to {percent(moves[label][1])}"


def _quoted(label: str) -> str:
    return f"'{shorten(label, 40)}'"
