"""The signals of a drift check: kernels on each column, pair and whole row, and counts of events."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from dc_dask.checks.laws import in_canonical_order, mmd_law
from dc_dask.checks.layout import Layout
from dc_dask.checks.settings import Settings
from dc_dask.checks.signals import Law, Signal, Verdict, adjusted, ceiling_share, judge_kernel
from dc_dask.checks.summary import Summary
from dc_dask.measures.channels import Cause
from dc_dask.stats import counts, decision
from dc_dask.stats.tallies import GROUPS, INVALID, LEVELS, NULL

Floats = NDArray[np.float64]

# Evidence is divided by these. The bound needs 2; values and labels get more, as real rows come in clusters.
_DISCOUNTS = {Cause.NULLS: 2, Cause.RANGE: 2, Cause.UNSEEN: 3, Cause.VALUES: 3}
WHOLE_ROW = "whole row"
_NULL_LEVEL = np.arange(LEVELS) == NULL
_NULL_CELLS = np.logical_or.outer(_NULL_LEVEL[:GROUPS], _NULL_LEVEL[:GROUPS])
_KERNEL_WEIGHTS = {"column": 0.5, "pair": 0.4, "row": 0.1}


@dataclass(frozen=True)
class Slot:
    """A signal before any batch is seen. `cause` is None for a kernel; `weight` is its part of alpha."""

    name: str
    scope: str
    index: int
    columns: tuple[str, ...]
    cause: Cause | None
    weight: float


class Family:
    """A layout's signals: first the counts, then the kernels on columns, on pairs and on the row."""

    def __init__(self, layout: Layout, aside: Summary) -> None:
        self.layout = layout
        runs = [
            (index, cause, channel.events[channel.events[:, 0] == cause])
            for index, channel in enumerate(layout.channels)
            for cause in Cause
            if cause != Cause.NULLS or index == layout.first_channel[layout.owners[index].name]
        ]
        runs = [run for run in runs if len(run[2])]
        # A lone null is counted on a channel of its own, which `rates` appends.
        lone = np.array([[Cause.NULLS, NULL, INVALID, False]])
        runs += [(len(layout.channels) + link, Cause.NULLS, lone) for link in range(len(layout.null_links))]
        sizes = [len(events) for _, _, events in runs]
        self.events = np.vstack([events for _, _, events in runs]).astype(np.intp)
        self.event_channels = np.repeat([index for index, _, _ in runs], sizes)
        self.bounds = np.cumsum([0, *sizes])
        self.discounts = np.array([_DISCOUNTS[cause] for _, cause, _ in runs])
        self.kernel_channels = [index for index, channel in enumerate(layout.channels) if channel.has_kernel]
        self.pair_features = layout.pair_features(see_nulls=False)
        # A null counts as the average cell set aside, so a wave of nulls moves no column or pair kernel.
        self.level_fill, self.pair_fill = (
            _average(aside.counts, _NULL_LEVEL),
            _average(aside.pairs, _NULL_CELLS),
        )

        name, owners = layout.channel_name, [owner.name for owner in layout.owners]
        kernels = {
            "column": [(index, f"{name(index)}: distribution", [index]) for index in self.kernel_channels],
            "pair": [(index, " × ".join(map(name, pair)), pair) for index, pair in enumerate(layout.pairs)],
            "row": [(0, WHOLE_ROW, block.members) for block in layout.blocks],
        }
        total = sum(weight for scope, weight in _KERNEL_WEIGHTS.items() if kernels[scope])
        counted = [(index, cause.name.lower(), cause) for index, cause, _ in runs if index < len(owners)]
        for pair, side in layout.null_links:
            partner = owners[layout.pairs[pair, 1 - side]]
            counted.append((int(layout.pairs[pair, side]), f"nulls where {partner} has a value", Cause.NULLS))
        self.counted = [
            Slot(f"{name(index)}: {title}", "column", index, (owners[index],), cause, 0.5 / len(runs))
            for index, title, cause in counted
        ]
        self.kernels = [
            Slot(
                title, scope, index, tuple(dict.fromkeys(owners[member] for member in members)), None, weight
            )
            for scope, signals in kernels.items()
            for index, title, members in signals
            for weight in [0.5 * _KERNEL_WEIGHTS[scope] / total / len(signals)]
        ]
        self.slots = self.counted + self.kernels

    def rates(self, summary: Summary) -> Floats:
        """The share of rows for which each event holds."""
        below = np.zeros((len(summary.counts) + len(self.layout.null_links), LEVELS + 1), np.int64)
        np.cumsum(summary.counts, axis=1, out=below[: len(summary.counts), 1:])
        for row, (pair, side) in enumerate(self.layout.null_links, len(summary.counts)):
            below[row, INVALID] = summary.pairs[pair].take(NULL, axis=side)[INVALID:].sum()
            below[row, LEVELS] = summary.rows
        _, first, stop, inverted = self.events.T
        inside = below[self.event_channels, stop] - below[self.event_channels, first]
        present = below[self.event_channels, LEVELS] - below[self.event_channels, INVALID]
        return np.where(inverted, present - inside, inside) / below[self.event_channels, LEVELS]

    def needed_evidence(self, alpha: float) -> Floats:
        """For each count signal, what one of its events must reach."""
        return self.discounts * np.log(np.diff(self.bounds) / (alpha * self.counted[0].weight))


def _average(counts: NDArray[np.integer], null: NDArray[np.bool_]) -> Floats:
    present = counts * ~null
    return present / np.maximum(1, present.sum(axis=tuple(range(1, counts.ndim)), keepdims=True))


@dataclass(frozen=True)
class Comparison:
    """A batch against the tested rows of the reference, whose table is `stretch` times as long."""

    family: Family
    batch: Summary
    reference: Summary
    stretch: float

    @cached_property
    def rates(self) -> tuple[Floats, Floats]:
        return self.family.rates(self.batch), self.family.rates(self.reference)

    @property
    def sizes(self) -> tuple[float, float]:
        return float(self.batch.rows), float(self.reference.rows)

    @cached_property
    def ceiling(self) -> decision.Ceiling:
        return decision.mmd_ceiling(self.reference.rows, self.batch.rows)

    def tolerated(self, share: float, rows: int | None) -> tuple[float, float]:
        """The share of the batch that may be bad if the reference is clean, and the other way round."""
        return share + (rows or 0) / self.batch.rows, share * self.stretch + (rows or 0) / self.reference.rows

    def margin(self, share: float, rows: int | None = None) -> decision.Margin:
        in_batch, in_reference = self.tolerated(share, rows)
        n, m = self.batch.rows, self.reference.rows
        per_row = decision.mmd_sensitivity(m, n)
        return decision.Margin(
            per_row * min(m, n) * max(in_batch, in_reference), per_row * max(in_batch * n, in_reference * m)
        )

    @cached_property
    def statistics(self) -> Floats:
        """The MMD of each kernel signal."""
        layout, (n, m) = self.family.layout, self.sizes
        levels = self.batch.counts / n - self.reference.counts / m
        levels += levels[:, _NULL_LEVEL] * self.family.level_fill
        cells = self.batch.pairs / n - self.reference.pairs / m
        cells += cells[:, _NULL_CELLS].sum(axis=1)[:, None, None] * self.family.pair_fill
        columns = [layout.channels[index].embed(levels[index]) for index in self.family.kernel_channels]
        first, second = self.family.pair_features
        pairs = first.transpose(0, 2, 1) @ cells @ second
        rows = [
            (self.batch.moments / n - self.reference.moments / m) @ block.whitening for block in layout.blocks
        ]
        squares = [
            [mean @ mean for mean in columns],
            np.square(pairs).sum(axis=(1, 2)),
            [mean @ mean for mean in rows],
        ]
        return np.sqrt(np.concatenate(squares))

    def changed_shares(self, alpha: float) -> Floats:
        """Each signal's changed share without permutations."""
        weights = [slot.weight for slot in self.family.kernels]
        ceilings = {
            weight: self.ceiling.at(decision.CEILING_WEIGHT * alpha * weight) for weight in set(weights)
        }
        kernels = ceiling_share(
            self.statistics, self.margin(1), np.array([ceilings[weight] for weight in weights])
        )
        return np.concatenate([self._risen_shares(alpha), kernels])

    def judge(
        self, settings: Settings, allowances: Mapping[int, float], *, permute: bool
    ) -> tuple[list[Signal], list[int]]:
        """Every signal, and each count signal's strongest event. `allowances` go by position in `slots`."""
        family, alpha = self.family, settings.alpha
        shares = [settings.share_for(slot.columns) for slot in family.slots]
        allowed = [share + allowances.get(position, 0.0) for position, share in enumerate(shares)]
        signals: list[Signal] = []
        changed: set[str] = set()
        slots = self._slots()

        def record(statistic: float, verdict: Verdict) -> None:
            position = len(signals)
            slot = slots[position]
            pvalue = adjusted(verdict.pvalue, alpha * slot.weight, alpha)
            signals.append(
                Signal(
                    signal=slot.name,
                    type="kernel" if slot.cause is None else "count",
                    columns=slot.columns,
                    statistic=statistic,
                    threshold=verdict.threshold,
                    changed_share=verdict.changed_share,
                    tolerance=max(shares[position], (settings.rows or 0) / min(self.sizes)),
                    allowance=allowances.get(position, 0.0),
                    pvalue=pvalue,
                    fired=pvalue <= alpha,
                    scope=slot.scope,
                    index=slot.index,
                )
            )
            if pvalue <= alpha and slot.scope == "column":
                changed.update(slot.columns)

        rates, usual = self.rates
        tolerated = np.array(
            [self.tolerated(share, settings.rows) for share in allowed[: len(family.counted)]]
        )
        events, found = counts.strongest_rises(rates, usual, family.bounds, *self.sizes, tolerated)
        thresholds = counts.firing_rates(usual[events], *self.sizes, tolerated, family.needed_evidence(alpha))
        pvalues = np.diff(family.bounds) * np.exp(-found / family.discounts)
        for rate, *verdict in np.c_[rates[events], pvalues, thresholds, self._risen_shares(alpha)].tolist():
            record(rate, Verdict(*verdict))

        per_share = self.margin(1)
        for slot, statistic in zip(family.kernels, self.statistics.tolist(), strict=True):
            # A column that has changed is named already; its pairs would add nothing for their cost.
            law = partial(self._law, slot) if permute and changed.isdisjoint(slot.columns) else None
            margin = self.margin(allowed[len(signals)], settings.rows)
            seed = [settings.seed, len(signals)]
            record(
                statistic,
                judge_kernel(statistic, margin, per_share, self.ceiling, alpha * slot.weight, law, seed),
            )
        return signals, events.tolist()

    def _slots(self) -> list[Slot]:
        """Lone nulls are their column's fault if it has more nulls; if they only moved, the pair's."""
        layout, slots = self.family.layout, list(self.family.slots)
        rates, usual = self.rates
        for back, (pair, _) in enumerate(reversed(layout.null_links), 1):
            position = len(self.family.counted) - back
            batch, reference = (
                side.counts[slots[position].index, NULL] / side.rows for side in (self.batch, self.reference)
            )
            if batch - reference < (rates[-back] - usual[-back]) / 2:
                columns = tuple(layout.owners[index].name for index in layout.pairs[pair])
                slots[position] = replace(slots[position], scope="pair", index=pair, columns=columns)
        return slots

    def _risen_shares(self, alpha: float) -> Floats:
        needed = self.family.needed_evidence(alpha)
        return counts.risen_shares(*self.rates, self.family.bounds, *self.sizes, needed, self.stretch)

    def _law(self, slot: Slot) -> Law | None:
        layout, reference, batch = self.family.layout, self.reference, self.batch
        if slot.scope == "column":
            features = layout.channels[slot.index].features()
            features[NULL] = self.family.level_fill[slot.index] @ features
            return mmd_law(reference.counts[slot.index], batch.counts[slot.index], features)
        if slot.scope == "pair":
            features = np.kron(*(side[slot.index] for side in self.family.pair_features))
            features[_NULL_CELLS.ravel()] = self.family.pair_fill[slot.index].ravel() @ features
            return mmd_law(reference.pairs[slot.index].ravel(), batch.pairs[slot.index].ravel(), features)
        if reference.groups is None or batch.groups is None:
            return None
        features = layout.blocks[0].features(in_canonical_order(np.hstack([reference.groups, batch.groups])))
        in_batch = (np.arange(len(features)) < batch.rows).astype(np.int64)
        return mmd_law(1 - in_batch, in_batch, features)
