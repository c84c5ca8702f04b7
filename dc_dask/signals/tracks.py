"""A track is one channel's states in a run of batches, stacked so that a metric is an array expression."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dc_dask.measures.channels import Channel, LabelChannel, NumberChannel
from dc_dask.measures.measure import Measure
from dc_dask.signals.window import Places, Timeline
from dc_dask.stats.arrays import Floats, Hashes
from dc_dask.summaries import keys
from dc_dask.summaries.profile import RANKS, fewest_rows_kept, rank_of
from dc_dask.summaries.states import Counts
from dc_dask.summaries.summarizing import Cell

# A value that never has this share of a batch could not be seen to come or go.
COMMON_SHARE = 0.01
_RECENT = 9
# A column's usual range lies between the quantiles at these ranks.
RANGE_START, RANGE_END = rank_of(0.02), rank_of(0.98)
_NO_COUNTS = Counts(np.zeros(0, np.uint64), np.zeros(0, np.int64), 0, {})
_NO_QUANTILES = np.full(len(RANKS), np.nan)
_RANKS_FROM_0 = np.r_[0, RANKS]


@dataclass(frozen=True)
class Values:
    """The values that are common in some batch. `rows` is batch × value, where a 0 hides up to `unlisted`."""

    hashes: Hashes
    rows: Floats
    unlisted: Floats
    first_seen: Floats
    """For each batch, its rows with any value, common or not, that no batch before it listed."""


@dataclass(frozen=True)
class Track:
    """Each array has a line for each of the `places`, in order."""

    timeline: Timeline
    channel: Channel
    places: Places

    @property
    def measure(self) -> Measure:
        return self.timeline.layout.by_name[self.channel.key.column]

    @property
    def is_first(self) -> bool:
        """Whether this is the channel that tells its column's nulls."""
        return self.channel is self.measure.channels[0]

    @property
    def holds(self) -> str:
        return self.channel.holds if isinstance(self.channel, NumberChannel) else "labels"

    @property
    def is_label(self) -> bool:
        return isinstance(self.channel, LabelChannel)

    @property
    def noun(self) -> str:
        return self.measure.noun(self.channel.key)

    @property
    def has_values(self) -> bool:
        return self.holds in ("amounts", "labels") and len(self.values.hashes) > 0

    @property
    def has_quantiles(self) -> bool:
        return self.holds in ("amounts", "seconds", "durations") and math.isfinite(self.usual_quantiles[0])

    @property
    def has_amounts(self) -> bool:
        """Whether its numbers are the column's own."""
        return self.holds == "amounts" and not self.channel.key.aspect and self.has_quantiles

    @cached_property
    def rows(self) -> Floats:
        return self.timeline.rows[self.places]

    @cached_property
    def present(self) -> Floats:
        """The rows that hold a sound value."""
        return self.rows - self.cells(Cell.NULL) - self.cells(Cell.INVALID)

    def cells(self, cell: Cell) -> Floats:
        return self._cells[:, cell]

    @cached_property
    def lows(self) -> Floats:
        """The least that each quantile can be. Times count from their batch's origin."""
        return self._from_origins([each.lows if each else _NO_QUANTILES for each in self._quantiles])

    @cached_property
    def highs(self) -> Floats:
        return self._from_origins([each.highs if each else _NO_QUANTILES for each in self._quantiles])

    @cached_property
    def middles(self) -> Floats:
        return self.lows / 2 + self.highs / 2

    @cached_property
    def usual_quantiles(self) -> Floats:
        """Those of the past batches or, if the window rolls, of the last few."""
        past = self.middles[:-1][np.isfinite(self.middles[:-1, 0])]
        past = past[-_RECENT:] if self.timeline.window.rolls else past
        return np.sort(past, axis=0)[(len(past) - 1) // 2] if len(past) else _NO_QUANTILES

    @cached_property
    def shares(self) -> Floats:
        """Batch × value, of the rows that are present."""
        return self.values.rows / np.maximum(self.present, 1)[:, None]

    @cached_property
    def usual_shares(self) -> Floats:
        """Of each of the `values`, in the middle past batch."""
        return np.median(self.shares[:-1], axis=0)

    @cached_property
    def usual_range(self) -> tuple[Floats, Floats]:
        """For each batch, what those before it spanned, apart from their tails."""
        return -runner_up(-self.lows[:, RANGE_START]), runner_up(self.highs[:, RANGE_END])

    def above(self, bounds: Any) -> Floats:
        """The rows that surely lie above a number, or above one for each batch."""
        return self.present * _RANKS_FROM_0[(self.lows > np.asarray(bounds)[..., None]).sum(axis=1)]

    def below(self, bounds: Any) -> Floats:
        return self.present * _RANKS_FROM_0[(self.highs < np.asarray(bounds)[..., None]).sum(axis=1)]

    @cached_property
    def values(self) -> Values:
        sizes = [len(each.hashes) for each in self.counts]
        batch = np.arange(len(sizes)).repeat(sizes)
        counts = np.concatenate([each.counts for each in self.counts])
        hashes = np.concatenate([each.hashes for each in self.counts])
        distinct, firsts, value = np.unique(hashes, return_index=True, return_inverse=True)
        is_common = np.zeros(len(distinct), bool)
        is_common[value[(counts >= COMMON_SHARE * self.present[batch]) & (counts > 1)]] = True
        rows, listed = np.zeros((len(sizes), is_common.sum())), is_common[value]
        rows[batch[listed], is_common.cumsum()[value[listed]] - 1] = counts[listed]
        rarest = np.full(len(sizes), np.inf)
        if not self.is_label:  # a batch that lists no number has none that is common enough
            rarest[np.equal(sizes, 0)] = fewest_rows_kept(self.measure.private) - 1
        np.minimum.at(rarest, batch, counts.astype(np.float64))
        unlisted = np.minimum(rarest, self.present - np.bincount(batch, counts, len(sizes)))
        first_seen = np.bincount(batch[firsts], counts[firsts], len(sizes)).astype(np.float64)
        return Values(distinct[is_common], rows, unlisted, first_seen)

    def text_of(self, position: int) -> str | float | None:
        """One of the `values` as a label's text or a number, if some batch had enough of it to show it."""
        value = int(self.values.hashes[position])
        text = next((each.texts[value] for each in reversed(self.counts) if value in each.texts), None)
        if text is None or self.measure.private:
            return None
        return text if self.is_label else float(text)

    @cached_property
    def _cells(self) -> Floats:
        return self.timeline.sums(keys.cells(self.channel.key), self.places)

    @cached_property
    def _quantiles(self) -> list[Any]:
        return self.timeline.states(keys.quantiles(self.channel.key), self.places)

    @cached_property
    def counts(self) -> list[Counts]:
        states = self.timeline.states(keys.counts(self.channel.key), self.places)
        return [each or _NO_COUNTS for each in states]

    def _from_origins(self, lines: list[Floats]) -> Floats:
        stacked = np.array(lines)
        return stacked - self.timeline.origins[self.places, None] if self.holds == "seconds" else stacked


def before_each(running: Floats) -> Floats:
    """Each batch's line becomes that of the batch before it."""
    shifted = np.empty_like(running)
    shifted[:1], shifted[1:] = np.nan, running[:-1]
    return shifted


def runner_up(readings: Floats) -> Floats:
    """The second largest reading of the batches before each, so that one odd batch excuses nothing."""
    largest = before_each(np.fmax.accumulate(readings))
    second = before_each(np.fmax.accumulate(np.minimum(readings, largest)))
    return np.where(np.isnan(second), largest, second)
