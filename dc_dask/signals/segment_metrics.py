"""The metrics of segments. Those of a column are declared only for segments in which they could fire."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from dc_dask.measures.channels import FIRST_RARE, Channel, LabelChannel, NumberChannel
from dc_dask.signals import column_metrics
from dc_dask.signals.metrics import MIX, Leeway, Metric, Share, Side
from dc_dask.signals.tracks import Track
from dc_dask.signals.window import Places, Timeline
from dc_dask.stats.arrays import Floats, Mask
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, INVALID, NULL
from dc_dask.summaries.profile import RANKS
from dc_dask.summaries.segments import SEGMENT_RANKS, bounds_of_bins, is_ranked

_OF_NUMBERS = [column_metrics.median, column_metrics.out_of_range, column_metrics.other_quantiles]
# A profile lacks most ranks. Such a quantile lies between those at the nearest ranks that it has.
_RANK_BELOW = SEGMENT_RANKS.searchsorted(RANKS + 1e-9) - 1
_RANK_ABOVE = SEGMENT_RANKS.searchsorted(RANKS - 1e-9)
# In roots of the segment's usual share: it may always lose a third of its rows, or double them.
_LOSS, _GAIN = 0.2, 0.4
_GONE_HEADROOM = 1.5
# The size of a segment that fewer of the past batches had is not judged.
_REGULAR = 0.5
_GONE_PART = 0.1
_SURE_TO_COME = 5  # rows
# A segment that is all but gone gets most of its size's level, and any other change one part in this many.
_OTHER_SIZES = 10


@dataclass(frozen=True)
class SegmentTimeline(Timeline):
    """As one segment sees it, so that the tolerance is a share of that segment."""

    own_rows: Floats

    @cached_property
    def rows(self) -> Floats:
        return self.own_rows


@dataclass(frozen=True)
class SegmentTrack(Track):
    """`lines` has the segment's line in the profile at each of the places."""

    lines: Floats
    bounds: Floats

    @cached_property
    def lows(self) -> Floats:
        return self._bounds(_RANK_BELOW, 0)

    @cached_property
    def highs(self) -> Floats:
        return self._bounds(_RANK_ABOVE, 1)

    @cached_property
    def _cells(self) -> Floats:
        return self.lines

    def _bounds(self, ranks: Places, side: int) -> Floats:
        bins = self.lines[:, FIRST_VALUE + ranks].astype(np.intp) - FIRST_VALUE
        return np.where(bins >= 0, self.bounds[bins + side], np.nan)


def most_metrics(channel: Channel) -> int:
    """In one segment: those of nulls and invalid cells, and of five quantiles and the range, or of groups."""
    return FIRST_VALUE + 7 if is_ranked(channel) else GROUPS


def track_of(timeline: SegmentTimeline, channel: Channel, places: Places, lines: Floats) -> SegmentTrack:
    bounds = bounds_of_bins(channel) if isinstance(channel, NumberChannel) else np.zeros(0)
    return SegmentTrack(timeline, channel, places, lines, bounds)


def metrics_of(track: SegmentTrack, unusual: Mask, texts: dict[int, str]) -> Iterator[Metric]:
    """Of the `unusual` cells, in the order in which they explain a fault best. `texts` are of the labels."""
    if unusual[NULL]:
        yield from (replace(metric, side=Side.RISE) for metric in column_metrics.nulls(track))
    if unusual[INVALID]:
        yield from column_metrics.invalid_cells(track)
    if isinstance(track.channel, LabelChannel):
        yield from _groups(track, track.channel, unusual, texts)
    elif not unusual[FIRST_VALUE:].any():
        return
    elif is_ranked(track.channel):
        yield from (metric for declare in _OF_NUMBERS for metric in declare(track))
    elif track.holds == "seconds":
        before, _, after = track.lines[:, FIRST_VALUE : FIRST_VALUE + 3].T
        yield column_metrics.decades_away(before + after, track)


def _groups(
    track: SegmentTrack, channel: LabelChannel, unusual: Mask, texts: dict[int, str]
) -> Iterator[Metric]:
    for group in range(INVALID, GROUPS):
        if unusual[group]:
            labels = channel.known[channel.groups[channel.levels] == group]
            is_one = len(labels) == 1 and (channel.groups[FIRST_RARE:] != group).all()
            value = texts.get(int(labels[0])) if is_one else None
            what = "{value}" if is_one else f"{'new' if group == INVALID else 'some'} {track.noun}s"
            yield Share(
                name=f"group {group}",
                kind="labels",
                says=f"share of {what} went from {{before}} to {{after}}",
                leeway=MIX,
                side=Side.RISE,
                value=value,
                hits=track.lines[:, group],
                trials=track.lines[:, INVALID:].sum(axis=1),
            )


def size_of(rows: Floats, table_rows: Floats, *, by_share: bool) -> Metric | None:
    """A segment's share of the rows. A tolerance `by_share` is one of the segment's usual rows."""
    shares = rows / np.maximum(table_rows, 1)
    if np.mean(shares[:-1] > 0) < _REGULAR:
        return None
    usual = float(shares[:-1].mean())
    root = math.sqrt(usual)
    size = Share(
        name="rows",
        kind="volume",
        says="share of rows went from {before} to {after}",
        leeway=Leeway(MIX.headroom, floor=root * _LOSS, gross=math.inf, rise_floor=root * _GAIN),
        rivals=_OTHER_SIZES,
        hits=rows,
        trials=table_rows,
        exposure=usual if by_share else 1.0,
    )
    if shares[-1] > _GONE_PART * usual:
        return size
    # For a segment that always came, only chance could excuse a batch without it.
    always_came = rows[:-1][usual * table_rows[:-1] >= _SURE_TO_COME].all()
    leeway = Leeway(0 if always_came and not rows[-1] else _GONE_HEADROOM, floor=root * _LOSS, gross=root)
    return replace(size, leeway=leeway, side=Side.FALL, least=0.0, rivals=1 / (1 - 1 / _OTHER_SIZES))
