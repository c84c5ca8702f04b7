"""What a summary holds of each segment, and the few numbers that a profile keeps of that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dc_dask.measures.channels import Cells, Channel, ChannelKey, NumberChannel
from dc_dask.measures.layout import Layout
from dc_dask.measures.segmenting import POOL, Segmenting
from dc_dask.stats.arrays import Floats, Hashes, Integers
from dc_dask.stats.histograms import runs_of
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, INVALID, NULL
from dc_dask.summaries import keys
from dc_dask.summaries.states import Counts, Sum

SEGMENT_RANKS = np.array([0.005, 0.05, 0.1, 0.25, 0.375, 0.5, 0.625, 0.75, 0.9, 0.95, 0.995])
# A segment may lie anywhere in its column's range, or beyond, so a grid in steps of 9% joins the cuts.
_STEPS = 2.0 ** (np.arange(-30 * 8, 64 * 8) / 8)
_GRID = np.r_[-_STEPS[::-1], -np.finfo(np.float64).tiny, 0, _STEPS]
_MOST_BINS = 2048
_FARTHEST = 1e300


@dataclass(frozen=True)
class Tally:
    """Rows by `codes`, each of which is a segment's place times `_MOST_BINS`, plus a bin."""

    codes: Integers
    counts: Integers

    def merge(self, other: Self) -> Tally:
        codes, places = np.unique(np.r_[self.codes, other.codes], return_inverse=True)
        return Tally(codes, np.bincount(places, np.r_[self.counts, other.counts]).astype(np.int64))


def watched_channels(layout: Layout) -> Iterator[Channel]:
    """Each column's own value and its unit, apart from the columns that make the segments."""
    for measure in layout.measures if layout.segmenting else ():
        if layout.segmenting and measure.name not in layout.segmenting.columns:
            yield from (
                each for each in measure.channels if each is measure.channels[0] or each.key.aspect == "unit"
            )


def is_ranked(channel: Channel) -> bool:
    """Whether segments keep its quantiles, and not its rows by group."""
    return isinstance(channel, NumberChannel) and channel.holds == "amounts"


def bounds_of_bins(channel: NumberChannel) -> Floats:
    """Bin `FIRST_VALUE + n` holds the numbers above bound n, up to the next."""
    return np.r_[-_FARTHEST, np.union1d(channel.edges, _GRID), _FARTHEST]


class SegmentCounter:
    """Gathers a block's states, channel by channel."""

    def __init__(self, layout: Layout, ids: Hashes) -> None:
        assert layout.segmenting
        self._watched = {channel.key for channel in watched_channels(layout)}
        places = layout.segmenting.places(ids)
        self._starts = places.astype(np.int32) * _MOST_BINS
        self.states: dict[str, Tally | Counts] = {
            keys.SEGMENT_ROWS: Tally(*runs_of(np.sort(self._starts))),
            keys.POOLED: Counts.of(*runs_of(np.sort(ids[places == POOL])), lambda _: []),
        }

    def add(self, channel: Channel, cells: Cells) -> None:
        if channel.key in self._watched:
            self.states[keys.segment_bins(channel.key)] = Tally(
                *runs_of(np.sort(self._starts + _bins(channel, cells)))
            )


def _bins(channel: Channel, cells: Cells) -> NDArray[np.integer]:
    if not isinstance(channel, NumberChannel):
        return channel.groups_of(cells)
    numbers = np.asarray(cells)
    cuts = bounds_of_bins(channel)[1:-1] if is_ranked(channel) else channel.edges
    bins = (FIRST_VALUE + cuts.searchsorted(numbers)).astype(np.int32)
    bins[np.isinf(numbers)], bins[np.isnan(numbers)] = INVALID, NULL
    return bins


def segment_profile(states: dict[str, Tally], layout: Layout) -> dict[str, Sum]:
    """A line for each segment: its rows by group; or its nulls, invalid cells and quantiles' bins."""
    segmenting = layout.segmenting
    if segmenting is None or keys.SEGMENT_ROWS not in states:
        return {}
    kept = {keys.segments(segmenting.number): _by_group(states[keys.SEGMENT_ROWS], segmenting)[:, 0]}
    for channel in watched_channels(layout):
        if tally := states.get(keys.segment_bins(channel.key)):
            lines = _by_rank(tally, segmenting) if is_ranked(channel) else _by_group(tally, segmenting)
            kept[stored_key(segmenting, channel.key)] = lines
    return {key: Sum(lines).compact() for key, lines in kept.items()}


def stored_key(segmenting: Segmenting, channel: ChannelKey) -> str:
    return keys.segments(segmenting.number, *channel)


def _by_group(tally: Tally, segmenting: Segmenting) -> Integers:
    places, bins = np.divmod(tally.codes, _MOST_BINS)
    lines = np.zeros((segmenting.count, GROUPS), np.int64)
    lines[places[bins < GROUPS], bins[bins < GROUPS]] = tally.counts[bins < GROUPS]
    return lines


def _by_rank(tally: Tally, segmenting: Segmenting) -> Integers:
    places, bins = np.divmod(tally.codes, _MOST_BINS)
    is_value = bins >= FIRST_VALUE
    present = np.bincount(places[is_value], tally.counts[is_value], segmenting.count)
    rows_below = (present.cumsum() - present)[:, None] + np.ceil(present[:, None] * SEGMENT_RANKS)
    at_ranks = np.r_[bins[is_value], 0][tally.counts[is_value].cumsum().searchsorted(rows_below)]
    return np.hstack([_by_group(tally, segmenting)[:, :FIRST_VALUE], np.where(present[:, None], at_ranks, 0)])
