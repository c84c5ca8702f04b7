"""Kernel signals against a window: a batch may differ from its pooled past as past batches did."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dc_dask.measures.channels import Channel, ChannelKey, Floats, NumberChannel
from dc_dask.signals.findings import Change, Finding
from dc_dask.signals.judge import Family
from dc_dask.signals.kernels import WHOLE_ROW, ColumnKernel, MmdSignal, PairKernel, Sizes, columns_of
from dc_dask.signals.window import LEARNING_BATCHES, Timeline
from dc_dask.stats import decision
from dc_dask.stats.tallies import FIRST_VALUE
from dc_dask.summaries import keys

# A batch may lie this many times as far from the rest as past batches did, sampling included.
_HEADROOM = 3
# A distance that was reached only once counts up to this many times the next largest.
_ONCE = 2
# The level at which sampling's own part of that distance is taken.
_TYPICAL_LEVEL = 1e-4
# A column that has this share of its window beyond its first or last cut has outgrown them.
_OUTGROWN = 0.1
_OUTER_LEVELS = 2
# One bad row moves a mean of features by at most this, over the rows.
_PER_ROW = math.sqrt(2)


def window_kernels(timeline: Timeline, calendar: Collection[str]) -> Iterator[MmdSignal]:
    layout, unfit = timeline.layout, set(calendar)
    for key, channel in layout.channels.items():
        if channel.has_kernel and (sums := _sums(timeline, [key], keys.levels(key))):
            if key.column in calendar or (timeline.window.rolls and _has_outgrown(channel, sums.pooled)):
                unfit.add(key.column)
                continue
            means = ColumnKernel(channel, sums.pooled).means(sums.means)
            name, change = f"{key}: distribution", Change("its distribution changed")
            finding = partial(Finding.of_channel, layout, key, "values", name, change)
            yield _signal(name, [key], Family.COLUMN_KERNELS, sums.rows, means, finding)
    for pair in layout.pairs:
        if unfit.isdisjoint(pair.columns) and (sums := _sums(timeline, pair, keys.table(pair))):
            kernel = PairKernel(layout.channels[pair.first], layout.channels[pair.second], sums.pooled)
            finding = partial(Finding.of_pair, pair, str(pair))
            yield _signal(str(pair), pair, Family.PAIR_KERNELS, sums.rows, kernel.means(sums.means), finding)
    for block in layout.blocks:
        members = block.members
        if unfit.isdisjoint(columns_of(members)) and (sums := _sums(timeline, members, keys.MOMENTS)):
            means, finding = sums.means @ block.whitening, partial(Finding.of_rows, WHOLE_ROW)
            yield _signal(WHOLE_ROW, members, Family.ROW_KERNEL, sums.rows, means, finding)


@dataclass(frozen=True)
class _Sums:
    """`rows` and `means` have a line for each batch, with today's last. `pooled` sums the past ones."""

    rows: Floats
    means: Floats
    pooled: Floats


def _sums(timeline: Timeline, members: Sequence[ChannelKey], key: str) -> _Sums | None:
    """Of the batches that teach a kernel, and today's. None if too few do."""
    kind, columns = "values" if len(members) == 1 else "relationship", tuple(each.column for each in members)
    spells = timeline.spells(kind, columns, key)
    if not spells:
        return None
    places = spells[-1]
    if key == keys.MOMENTS:  # its findings name no column
        places = np.intersect1d(places, timeline.spells(kind, (), key)[-1])
    places = places[timeline.editions[places] == timeline.layout.edition]
    if len(places) <= (LEARNING_BATCHES if timeline.window.rolls else 1):
        return None
    rows, sums = timeline.rows[places], timeline.sums(key, places).reshape(len(places), -1)
    return _Sums(rows, sums / rows[:, None], sums[:-1].sum(axis=0))


def _has_outgrown(channel: Channel, levels: Floats) -> bool:
    if not isinstance(channel, NumberChannel):
        return False
    values = levels[FIRST_VALUE : FIRST_VALUE + len(channel.edges) + 1]
    return bool(values[:_OUTER_LEVELS].sum() + values[-_OUTER_LEVELS:].sum() > _OUTGROWN * values.sum())


def _signal(
    name: str,
    members: Sequence[ChannelKey],
    family: Family,
    rows: Floats,
    means: Floats,
    finding: Callable[[], Finding],
) -> MmdSignal:
    past, pooled = rows[:-1], int(rows[:-1].sum())
    centre = past @ means[:-1] / pooled
    distances = np.linalg.norm(means - centre, axis=1)
    # From the pool without the batch itself. Small batches lie further off by chance.
    held_out = distances[:-1] * pooled / np.maximum(pooled - past, 1)
    apart = held_out * np.sqrt(np.minimum(1, past / np.median(past)))
    *_, twice, once = sorted([0.0, *apart.tolist()])
    reached = max(twice, min(once, _ONCE * twice)) if len(past) >= LEARNING_BATCHES else once
    by_chance = decision.mmd_ceiling(pooled, int(rows[-1])).at(_TYPICAL_LEVEL)
    return MmdSignal(
        name=name,
        columns=columns_of(members),
        family=family,
        statistic=float(distances[-1]),
        sizes=Sizes(int(rows[-1]), pooled, pooled),
        finding=finding,
        allowance=min(1.0, max(0.0, _HEADROOM * reached - by_chance) / _PER_ROW),
    )
