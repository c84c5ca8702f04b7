"""Kernel signals against a window: a batch may differ from its pooled past as past batches did."""

import math
from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np

from dc_dask.measures.channels import Channel, ChannelKey, Floats, NumberChannel
from dc_dask.measures.layout import Pair
from dc_dask.signals.bands import largest
from dc_dask.signals.findings import Change, Finding
from dc_dask.signals.judge import Family
from dc_dask.signals.kernels import (
    NULL_CELLS,
    NULL_LEVELS,
    WHOLE_ROW,
    MmdSignal,
    Sizes,
    embed_pair,
    filled,
    typical_cell,
)
from dc_dask.signals.window import LEARNING_BATCHES, Places, Timeline
from dc_dask.stats import decision
from dc_dask.stats.tallies import FIRST_VALUE
from dc_dask.summaries import keys

# A batch may lie this many times as far from the rest as past batches did, sampling included.
_HEADROOM = 3
_ONCE = 2
_TYPICAL_LEVEL = 1e-4
# A column that has this share of its window beyond its first or last cut has outgrown them.
_OUTGROWN = 0.1
_OUTER_LEVELS = 2
# One bad row moves a mean of features by at most this, over the rows.
_PER_ROW = math.sqrt(2)


def window_kernels(timeline: Timeline, calendar: Collection[str]) -> Iterator[MmdSignal]:
    layout, unfit = timeline.layout, set(calendar)
    for key, channel in layout.channels.items():
        if channel.has_kernel and (found := _states(timeline, [key], keys.levels(key))):
            places, counts = found
            if key.column in calendar or (
                timeline.window.rolls and _has_outgrown(channel, counts[:-1].sum(axis=0))
            ):
                unfit.add(key.column)
                continue
            means = channel.embed(
                filled(
                    counts / timeline.rows[places, None],
                    typical_cell(counts[:-1].sum(axis=0), NULL_LEVELS),
                    NULL_LEVELS,
                )
            )
            name, change = f"{key}: distribution", Change("its distribution changed")
            finding = partial(Finding.of_channel, layout, key, "values", name, change)
            yield _signal(name, [key], Family.COLUMN_KERNELS, timeline.rows[places], means, finding)
    for pair in layout.pairs:
        if unfit.isdisjoint(pair.columns) and (found := _states(timeline, pair, keys.table(pair))):
            places, counts = found
            shares = filled(
                counts / timeline.rows[places, None],
                typical_cell(counts[:-1].sum(axis=0), NULL_CELLS),
                NULL_CELLS,
            )
            means = embed_pair(layout.channels[pair.first], layout.channels[pair.second], shares)
            finding = partial(Finding.of_pair, pair, str(pair))
            yield _signal(str(pair), list(pair), Family.PAIR_KERNELS, timeline.rows[places], means, finding)
    for block in layout.blocks:
        if unfit.isdisjoint(key.column for key in block.members) and (
            found := _states(timeline, block.members, keys.MOMENTS)
        ):
            places, sums = found
            means = sums / timeline.rows[places, None] @ block.whitening
            finding = partial(Finding.of_rows, WHOLE_ROW)
            yield _signal(WHOLE_ROW, block.members, Family.ROW_KERNEL, timeline.rows[places], means, finding)


def _states(timeline: Timeline, members: list[ChannelKey] | Pair, key: str) -> tuple[Places, Floats] | None:
    """The batches that teach a kernel, and today's, with a line of sums for each. None if too few do."""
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
    return places, timeline.sums(key, places).reshape(len(places), -1)


def _has_outgrown(channel: Channel, levels: Floats) -> bool:
    if not isinstance(channel, NumberChannel):
        return False
    values = levels[FIRST_VALUE : FIRST_VALUE + len(channel.edges) + 1]
    return bool(values[:_OUTER_LEVELS].sum() + values[-_OUTER_LEVELS:].sum() > _OUTGROWN * values.sum())


def _signal(
    name: str,
    members: list[ChannelKey],
    family: Family,
    rows: Floats,
    means: Floats,
    finding: Callable[[], Finding],
) -> MmdSignal:
    past, pooled = rows[:-1], int(rows[:-1].sum())
    centre = past @ means[:-1] / pooled
    distances = np.linalg.norm(means - centre, axis=1)
    # From the pool without the batch itself. Small batches lie further off by chance.
    apart = (
        distances[:-1]
        * pooled
        / np.maximum(pooled - past, 1)
        * np.sqrt(np.minimum(1, past / np.median(past)))
    )
    # As in a band, a distance that was reached only once counts up to some multiple of the typical one.
    once, twice = (float(largest(apart[None], rank)[0]) for rank in (1, 2))
    reached = max(twice, min(once, _ONCE * twice)) if len(past) >= LEARNING_BATCHES else once
    by_chance = decision.mmd_ceiling(pooled, int(rows[-1])).at(_TYPICAL_LEVEL)
    return MmdSignal(
        name=name,
        columns=tuple(dict.fromkeys(key.column for key in members)),
        family=family,
        statistic=float(distances[-1]),
        sizes=Sizes(int(rows[-1]), pooled, pooled),
        finding=finding,
        allowance=min(1.0, max(0.0, _HEADROOM * reached - by_chance) / _PER_ROW),
    )
