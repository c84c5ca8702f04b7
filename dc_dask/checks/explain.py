"""Says what a drift check found, and what a pass is worth, in the columns' own units."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dc_dask.checks.changes import describe_change, profiles
from dc_dask.checks.drift_signals import Comparison
from dc_dask.checks.history import History
from dc_dask.checks.notes import at_least, joined, tolerated
from dc_dask.checks.profiles import MOST_CHARTS, Profile, column_chart, new_labels, pair_chart
from dc_dask.checks.settings import Settings
from dc_dask.checks.signals import Signal, worst_first
from dc_dask.measures.channels import FIRST_RARE, Cause
from dc_dask.measures.encoders import Encoder
from dc_dask.report.text import percent, visible
from dc_dask.stats.tallies import INVALID, LEVELS, NULL

WIDE_ALLOWANCE = 0.25
_SMALL_CHANGE = 0.3


@dataclass(frozen=True)
class Explanation:
    """`events` holds the strongest event of each count signal; those signals come first."""

    comparison: Comparison
    signals: list[Signal]
    events: list[int]
    history: History | None
    settings: Settings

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
            column_chart(*profiles(self.comparison, signal.index))
            if signal.scope == "column"
            else pair_chart(
                layout, [reference, batch], signal.index, reference.pairs[signal.index] / reference.rows
            )
            for signal in (self.drifted + self.drifted_pairs)[:MOST_CHARTS]
        ]

    def reason(self, detectable: float) -> str:
        fired = self.drifted + self.drifted_pairs + worst_first(self.signals, "row")
        return self._failure(fired[0]) if fired else self._pass(detectable)

    def _failure(self, worst: Signal) -> str:
        names = [signal.columns[0] for signal in self.drifted]
        pairs = [signal.columns for signal in self.drifted_pairs]
        if names:
            changes = [f"{visible(name)}: {self.columns[name]['change']}" for name in names[:3]]
            found = "; ".join(changes + [f"also {joined(names[3:], 7)}"] * (len(names) > 3))
        elif pairs:
            others = f" (as did {joined([' with '.join(pair) for pair in pairs[1:]], 2)})" * (len(pairs) > 1)
            found = f"The relationship between {joined(pairs[0])} changed{others}, though no column alone did"
        else:
            found = "Whole rows changed, though no single column or pair did"
        extent = f"{at_least(worst.changed_share)} of rows changed".capitalize()
        position = self.signals.index(worst)
        if self.history:
            reached = self.history.reached[position]
            return f"{found}. {extent}; past {self.history.units} reached {percent(reached)}."
        advice = ""
        garbage = self.comparison.family.slots[position].cause == Cause.RANGE
        if len(names) > 1 and worst.changed_share < _SMALL_CHANGE and not garbage:
            advice = (
                "; if good batches vary this much, fit the baseline with batch_by to learn their variation"
            )
        return f"{found}. {extent} ({tolerated(worst.tolerance, self.settings.rows)}){advice}."

    def _pass(self, detectable: float) -> str:
        limits = [f"Foreign rows could go unseen up to {percent(detectable)} of the batch"]
        if wide := [name for name in self.columns if self._wide_signals(name)]:
            limits.append(f"hardly watched, since past batches varied so much: {joined(wide, 6)}")
        if blind := [name for name, column in self.columns.items() if column["watched"] == "not watched"]:
            limits.append(f"not watched at this tolerance and size: {joined(blind, 6)}")
        return f"No drift in {self.comparison.batch.rows:,} rows. {'; '.join(limits)}."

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

    def _column(self, encoder: Encoder) -> dict[str, Any]:
        reference, batch = profiles(
            self.comparison, self.comparison.family.layout.first_channel[encoder.name]
        )
        positions = self._positions[encoder.name]
        fired = {at: self.signals[at] for at in positions if self.signals[at].fired}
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
            "change": describe_change(self.comparison, fired, self.events),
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
            # A bucket of many labels is no usual value.
            usual = int(reference.counts[INVALID : FIRST_RARE if reference.labels else LEVELS].max())
            varied = present - usual / reference.summary.rows
            few = varied if varied > 1e-12 else present if present < 1 else 0
            if 0 < few <= tolerance:
                return "not watched", (
                    f"only {percent(few)} of rows are neither null nor the usual value, which the tolerance "
                    "covers: more such rows would be noticed, but not a change in them"
                )
            if not any(np.isfinite(signal.threshold) for signal in counted):
                return (
                    "not watched",
                    "no change in a batch of this size could exceed its tolerance",
                )
        if wide := self._wide_signals(encoder.name):
            widest = max(wide, key=lambda signal: signal.allowance)
            return (
                encoder.watched,
                f"{encoder.why}; hardly watched: {widest.signal} is allowed {percent(widest.allowance)}",
            )
        return encoder.watched, encoder.why
