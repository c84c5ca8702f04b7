"""Segments learn from one another: what often befalls some segment of a column is no news in the next.

Arrays are batch × segment × cell, with the cells of a profile's line. Today's batch comes last.
"""

import math

import numpy as np

from dc_dask.measures.channels import Channel, NumberChannel
from dc_dask.signals.forecasts import median
from dc_dask.signals.metrics import FAULT
from dc_dask.stats.arrays import Floats, Mask
from dc_dask.stats.tallies import FIRST_VALUE, INVALID, NULL
from dc_dask.summaries.segments import SEGMENT_RANKS, bounds_of_bins, is_ranked

# A segment's peers are those that had this part of its rows, since smaller ones stray further by nature.
_SMALLEST_PEER = 1 / 4
# Today's stray must be this many times as far as those of past batches, apart from the farthest.
_HEADROOM = 2
# A column that goes wholly null in a segment fails, unless that happened on this many occasions.
_OCCASIONS = 2
_NEARLY_ALL, _HALF = 0.9, math.pi / 4
# Numbers this many times as large fail, unless past ones strayed nearly as far.
_GROSS, _NEARLY = math.log(20), 1.25
# A segment is clumpy if its size varies this many times as much as chance gives. In a few clumps only a gross
# fault tells, and in a small part of one, none.
_CLUMPY, _ENOUGH_CLUMPS, _PART_OF_A_CLUMP = 3, 5, 0.3
# A stray goes on if the step from the batch before is under this part of it.
_GOING_ON = 1 / 4
_MEDIAN = len(SEGMENT_RANKS) // 2
# Fewer changed rows than these can't be told from chance, which moves a share by this over √rows.
_FEWEST_CHANGED, _BY_CHANCE = 2, 1.0


def unusual_cells(channel: Channel, lines: Floats, rows: Floats) -> Mask:
    """Segment × cell: where today's batch strays further from a segment's own past than its peers did."""
    clumps = _clumps(rows)
    if not (is_ranked(channel) and isinstance(channel, NumberChannel)):
        return _unusual_shares(lines, rows, clumps)
    shares = _unusual_shares(lines[..., :FIRST_VALUE], rows, clumps)
    return np.hstack([shares, _unusual_quantiles(channel, lines[..., FIRST_VALUE:], rows, clumps)])


def _clumps(rows: Floats) -> Floats:
    """In how many clumps, such as orders, each segment's rows came today. They make its size vary more."""
    past = np.nan_to_num(rows[:-1])
    expected = past.sum(axis=1, keepdims=True) * past.sum(axis=0) / max(1, past.sum())
    # Steps between batches, so that a segment that grows is not taken for clumpy.
    steps = np.diff(past - expected, axis=0)
    rows_in_one = np.square(steps).sum(axis=0) / 2 / np.maximum(past[1:].sum(axis=0), 1)
    return rows[-1] / np.where(rows_in_one > _CLUMPY, rows_in_one, 1e-9)


def _unusual_shares(counted: Floats, rows: Floats, clumps: Floats) -> Mask:
    sizes = np.where(rows > 0, rows, np.nan)[..., None]
    shares = np.arcsin(np.sqrt(counted / sizes))
    risen = _strays(shares, rises_only=True)
    is_far = risen[-1] > FAULT.floor
    is_far &= counted[-1] - np.sin(_usual(shares)) ** 2 * sizes[-1] >= _FEWEST_CHANGED
    if not is_far.any():
        return is_far
    beyond_chance = risen - _BY_CHANCE / np.sqrt(sizes)
    # If some label of a column often takes over a segment, any may.
    beyond_chance[..., INVALID:] = np.fmax.reduce(beyond_chance[..., INVALID:], axis=2, keepdims=True)
    is_total = (
        (counted[..., NULL] >= _NEARLY_ALL * rows) & (rows > _FEWEST_CHANGED) & (risen[..., NULL] > _HALF)
    )
    is_news = is_total[:-1].any(axis=1).sum() < _OCCASIONS
    is_gross = np.zeros(is_far.shape, bool)
    is_gross[:, NULL] = is_news & (counted[-1, :, NULL] == rows[-1]) & (clumps >= _PART_OF_A_CLUMP)
    is_record = risen[-1] > _HEADROOM * _records(beyond_chance, rows)
    return is_far & (is_gross | (is_record & (clumps >= _ENOUGH_CLUMPS)[:, None]))


def _unusual_quantiles(channel: NumberChannel, bins: Floats, rows: Floats, clumps: Floats) -> Mask:
    bins = np.where(bins > 0, bins, np.nan)
    usual = _usual(bins)
    # A precedence test needs a quantile to have passed the next one.
    has_moved = np.zeros(usual.shape, bool)
    has_moved[:, :-1] |= bins[-1, :, :-1] > usual[:, 1:]
    has_moved[:, 1:] |= bins[-1, :, 1:] < usual[:, :-1]
    has_moved &= rows[-1, :, None] > _FEWEST_CHANGED
    if not has_moved.any():
        return has_moved
    bounds = bounds_of_bins(channel)
    tops = np.interp(bins - FIRST_VALUE + 1, np.arange(len(bounds)), bounds)
    width = float(np.nan_to_num(median(np.abs(_usual(tops)).reshape(1, -1))[0])) / 2 or 1.0
    strays = _strays(np.arcsinh(tops.clip(-1e100, 1e100) / max(width, 1e-100)), rises_only=False)
    records = _records(strays, rows)
    is_gross = (strays[-1] > np.maximum(_GROSS, _NEARLY * records)) & (clumps >= _PART_OF_A_CLUMP)[:, None]
    is_news = (is_gross | (strays[-1] > _HEADROOM * records)) & (clumps >= _ENOUGH_CLUMPS)[:, None]
    is_news[:, _MEDIAN] |= is_gross[:, _MEDIAN]
    return has_moved & is_news


def _usual(readings: Floats) -> Floats:
    return median(readings[:-1].reshape(len(readings) - 1, -1).T).reshape(readings.shape[1:])


def _strays(readings: Floats, *, rises_only: bool) -> Floats:
    """From each segment's usual reading. A past stray that goes on from the batch before is no new one."""
    strays = readings - _usual(readings)
    strays = strays if rises_only else np.abs(strays)
    goes_on = np.abs(readings[1:-1] - readings[:-2]) < _GOING_ON * strays[1:-1]
    strays[1:-1][goes_on] = 0
    return strays


def _records(strays: Floats, rows: Floats) -> Floats:
    """Segment × cell: how far some peer strayed in the second worst of the past batches."""
    worst, second = np.zeros((2, *strays.shape[1:]))
    none = np.zeros((1, strays.shape[2]))
    for own, sizes in zip(strays[:-1], rows[:-1], strict=True):
        largest_first = np.argsort(-sizes)
        peers = np.searchsorted(-sizes[largest_first], -_SMALLEST_PEER * rows[-1], "right")
        farthest = np.fmax.accumulate(np.vstack([none, own[largest_first]]))[peers]
        worst, second = np.maximum(worst, farthest), np.maximum(second, np.minimum(worst, farthest))
    return second
