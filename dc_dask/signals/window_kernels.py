"""Kernel signals against a window: a batch may differ from its pooled past as past batches did."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dc_dask.measures.channels import Channel, ChannelKey, NumberChannel
from dc_dask.signals.chunks import in_chunks
from dc_dask.signals.findings import Change, Finding
from dc_dask.signals.judge import Family
from dc_dask.signals.kernels import WHOLE_ROW, ColumnKernels, MmdSignal, PairKernels, Sizes, columns_of
from dc_dask.signals.window import LEARNING_BATCHES, Timeline
from dc_dask.stats import decision
from dc_dask.stats.arrays import Floats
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
    layout, unfit, change = timeline.layout, set(calendar), Change("its distribution changed")

    def columns() -> Iterator[_Subject]:
        for key, channel in layout.channels.items():
            if channel.has_kernel and (sums := _sums(timeline, [key], keys.levels(key))):
                if key.column in calendar or (timeline.window.rolls and _has_outgrown(channel, sums.pooled)):
                    unfit.add(key.column)
                    continue
                name = f"{key}: distribution"
                yield _Subject(
                    name, [key], sums, partial(Finding.of_channel, layout, key, "values", name, change)
                )

    def pairs() -> Iterator[_Subject]:
        for pair in layout.pairs:
            if unfit.isdisjoint(pair.columns) and (sums := _sums(timeline, pair, keys.table(pair))):
                yield _Subject(str(pair), pair, sums, partial(Finding.of_pair, pair, str(pair)))

    for family, kind, subjects in (
        (Family.COLUMN_KERNELS, ColumnKernels, columns()),
        (Family.PAIR_KERNELS, PairKernels, pairs()),
    ):
        for _, alike in groupby(subjects, lambda each: each.sums.rows.tobytes()):
            for chunk in in_chunks(alike):
                channels = [[layout.channels[key] for key in each.members] for each in chunk]
                kernels = kind(channels, np.array([each.sums.pooled for each in chunk]))
                yield from _signals(
                    chunk, family, kernels.lengths(np.array([each.sums.moves for each in chunk]))
                )
    for block in layout.blocks:
        members = block.members
        if unfit.isdisjoint(columns_of(members)) and (sums := _sums(timeline, members, keys.MOMENTS)):
            subject = _Subject(WHOLE_ROW, members, sums, partial(Finding.of_rows, WHOLE_ROW))
            distances = np.linalg.norm(sums.moves @ block.whitening, axis=1)
            yield from _signals([subject], Family.ROW_KERNEL, distances[None])


class _Sums(NamedTuple):
    """`rows` and `sums` have a line for each batch, with today's last. `pooled` sums the past ones."""

    rows: Floats
    sums: Floats
    pooled: Floats

    @property
    def moves(self) -> Floats:
        """How far each batch's means lie from those of the pooled past."""
        return self.sums / self.rows[:, None] - self.pooled / self.rows[:-1].sum()


class _Subject(NamedTuple):
    name: str
    members: Sequence[ChannelKey]
    sums: _Sums
    finding: Callable[[], Finding]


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
    return _Sums(rows, sums, sums[:-1].sum(axis=0))


def _has_outgrown(channel: Channel, levels: Floats) -> bool:
    if not isinstance(channel, NumberChannel):
        return False
    values = levels[FIRST_VALUE : FIRST_VALUE + len(channel.edges) + 1]
    return bool(values[:_OUTER_LEVELS].sum() + values[-_OUTER_LEVELS:].sum() > _OUTGROWN * values.sum())


def _signals(subjects: Sequence[_Subject], family: Family, distances: Floats) -> Iterator[MmdSignal]:
    """The subjects' batches are of the same sizes. `distances` is subject × batch, from the pooled past."""
    rows = subjects[0].sums.rows
    past, pooled = rows[:-1], int(rows[:-1].sum())
    # From the pool without the batch itself. Small batches lie further off by chance.
    held_out = distances[:, :-1] * pooled / np.maximum(pooled - past, 1)
    apart = np.sort(held_out * np.sqrt(np.minimum(1, past / np.median(past))))
    reached = apart[:, -1]
    if len(past) >= LEARNING_BATCHES:
        reached = np.minimum(reached, _ONCE * apart[:, -2])
    sizes = Sizes(int(rows[-1]), pooled, pooled)
    by_chance = decision.mmd_ceiling(pooled, sizes.batch).at(_TYPICAL_LEVEL)
    for subject, today, most in zip(subjects, distances[:, -1].tolist(), reached.tolist(), strict=True):
        yield MmdSignal(
            name=subject.name,
            columns=columns_of(subject.members),
            family=family,
            statistic=today,
            sizes=sizes,
            finding=subject.finding,
            allowance=min(1.0, max(0.0, _HEADROOM * most - by_chance) / _PER_ROW),
        )
