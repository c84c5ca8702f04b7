"""The metrics of segments. Those of a column are declared only for segments in which they could fire."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dc_dask.measures.channels import FIRST_RARE, Channel, Floats, LabelChannel, NumberChannel
from dc_dask.signals import column_metrics
from dc_dask.signals.forecasts import Mask, median
from dc_dask.signals.metrics import FAULT, MIX, Leeway, Metric, Share, Side
from dc_dask.signals.tracks import Track
from dc_dask.signals.window import Places, Timeline
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, INVALID
from dc_dask.summaries.profile import RANKS
from dc_dask.summaries.segments import SEGMENT_RANKS, bounds_of_bins, is_ranked

_OF_NUMBERS = [column_metrics.median, column_metrics.out_of_range, column_metrics.other_quantiles]
# A profile lacks most ranks. Such a quantile lies between those at the nearest ranks that it has.
_RANK_BELOW = SEGMENT_RANKS.searchsorted(RANKS + 1e-9) - 1
_RANK_ABOVE = SEGMENT_RANKS.searchsorted(RANKS - 1e-9)
# Segments are many and small, and their rows often come in clumps, so their bands are this much wider.
_WIDER = 1.5
# Fewer changed rows than these can't be told from chance.
_FEWEST_CHANGED = 2
# In roots of the segment's usual share: it may always lose a third of its rows.
_SIZE = Leeway(headroom=2, floor=0.2, gross=1.0, rise_floor=0.4)
_GONE_PART = 0.1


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


def could_fire(channel: Channel, lines: Floats, rows: Floats) -> Mask:
    """By segment, from batch × segment arrays. No band is narrower than what this lets pass."""
    counted = lines[..., :FIRST_VALUE] if is_ranked(channel) else lines
    shares = np.arcsin(np.sqrt(counted / np.where(rows > 0, rows, np.nan)[..., None]))
    usual = _usual(shares)
    is_far = np.abs(shares[-1] - usual) > FAULT.floor
    is_far &= np.abs(counted[-1] - np.sin(usual) ** 2 * rows[-1, :, None]) >= _FEWEST_CHANGED
    if not is_ranked(channel):
        return (is_far & _is_record(shares)).any(axis=1)
    bins = np.where(lines[..., FIRST_VALUE:] > 0, lines[..., FIRST_VALUE:], np.nan)
    usual = _usual(bins)
    # A precedence test needs a quantile to have passed the next one.
    has_moved = np.zeros(usual.shape, bool)
    has_moved[:, :-1] |= bins[-1, :, :-1] > usual[:, 1:]
    has_moved[:, 1:] |= bins[-1, :, 1:] < usual[:, :-1]
    return is_far.any(axis=1) | ((has_moved & _is_record(bins)).any(axis=1) & (rows[-1] > _FEWEST_CHANGED))


def _usual(readings: Floats) -> Floats:
    past = readings[:-1].reshape(len(readings) - 1, -1)
    return median(past.T).reshape(readings.shape[1:])


def _is_record(readings: Floats) -> Mask:
    """Whether at most one past batch went as far as today's."""
    as_high, as_low = (readings[:-1] >= readings[-1]).sum(axis=0), (readings[:-1] <= readings[-1]).sum(axis=0)
    return np.minimum(as_high, as_low) <= 1


def track_of(timeline: SegmentTimeline, channel: Channel, places: Places, lines: Floats) -> SegmentTrack:
    bounds = bounds_of_bins(channel) if isinstance(channel, NumberChannel) else np.zeros(0)
    return SegmentTrack(timeline, channel, places, lines, bounds)


def metrics_of(track: SegmentTrack, texts: dict[int, str], *, only_nulls: bool) -> Iterator[Metric]:
    """In the order in which they explain a fault best. `texts` are those of the channel's labels."""
    yield from column_metrics.nulls(track)
    if only_nulls:
        return
    yield from column_metrics.invalid_cells(track)
    if is_ranked(track.channel):
        yield from (_widened(metric) for declare in _OF_NUMBERS for metric in declare(track))
    elif isinstance(track.channel, LabelChannel):
        yield from map(_widened, _groups(track, track.channel, texts))
    elif track.holds == "seconds":
        yield Share(
            name="decades away",
            kind="time",
            says="{after} of times are decades from the usual ones",
            leeway=FAULT,
            side=Side.RISE,
            hits=track.lines[:, FIRST_VALUE] + track.lines[:, FIRST_VALUE + 2],
            trials=track.present,
        )


def _widened(metric: Metric) -> Metric:
    leeway = metric.leeway
    return replace(
        metric, leeway=replace(leeway, headroom=_WIDER * leeway.headroom, floor=_WIDER * leeway.floor)
    )


def _groups(track: SegmentTrack, channel: LabelChannel, texts: dict[int, str]) -> Iterator[Metric]:
    for group in range(INVALID, GROUPS):
        if track.lines[-1, group]:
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
    """A segment's share of the rows. If tolerance goes `by_share`, it is a share of the segment's usual rows."""
    shares = rows / np.maximum(table_rows, 1)
    if not (usual := float(shares[:-1].mean())):
        return None
    root, is_gone = math.sqrt(usual), shares[-1] <= _GONE_PART * usual
    return Share(
        name="rows",
        kind="volume",
        says="share of rows went from {before} to {after}",
        leeway=Leeway(_SIZE.headroom, root * _SIZE.floor, root * _SIZE.gross, root * (_SIZE.rise_floor or 0))
        if is_gone
        else Leeway(MIX.headroom, root * _SIZE.floor, math.inf, root * (_SIZE.rise_floor or 0)),
        hits=rows,
        trials=table_rows,
        exposure=usual if by_share else 1.0,
        least=0.0 if is_gone else None,
    )
