"""Segments learn from one another: what often befalls some segment of a column is no news in the next.

Arrays are batch × segment × cell, with the cells of a profile's line. Today's batch comes last.
"""

import math

import numpy as np

from dc_dask.measures.channels import Channel, Floats, NumberChannel
from dc_dask.signals.bands import largest
from dc_dask.signals.forecasts import Mask, median
from dc_dask.signals.metrics import FAULT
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
    beyond_chance = risen - _BY_CHANCE / np.sqrt(sizes)
    # If some label of a column often takes over a segment, any may.
    beyond_chance[..., INVALID:] = np.fmax.reduce(beyond_chance[..., INVALID:], axis=2, keepdims=True)
    is_total = (
        (counted[..., NULL] >= _NEARLY_ALL * rows) & (rows > _FEWEST_CHANGED) & (risen[..., NULL] > _HALF)
    )
    is_news = is_total[:-1].any(axis=1).sum() < _OCCASIONS
    for place, cell in np.argwhere(is_far).tolist():
        record = _ranked(_records(beyond_chance[..., cell], rows, place), 2)
        is_gross = cell == NULL and is_news and counted[-1, place, NULL] == rows[-1, place]
        is_record = risen[-1, place, cell] > _HEADROOM * record and clumps[place] >= _ENOUGH_CLUMPS
        is_far[place, cell] = is_record or (is_gross and clumps[place] >= _PART_OF_A_CLUMP)
    return is_far


def _unusual_quantiles(channel: NumberChannel, bins: Floats, rows: Floats, clumps: Floats) -> Mask:
    bins = np.where(bins > 0, bins, np.nan)
    usual = _usual(bins)
    # A precedence test needs a quantile to have passed the next one.
    has_moved = np.zeros(usual.shape, bool)
    has_moved[:, :-1] |= bins[-1, :, :-1] > usual[:, 1:]
    has_moved[:, 1:] |= bins[-1, :, 1:] < usual[:, :-1]
    has_moved &= rows[-1, :, None] > _FEWEST_CHANGED
    bounds = bounds_of_bins(channel)
    tops = np.interp(bins - FIRST_VALUE + 1, np.arange(len(bounds)), bounds)
    width = float(np.nan_to_num(median(np.abs(_usual(tops)).reshape(1, -1))[0])) / 2 or 1.0
    strays = _strays(np.arcsinh(tops.clip(-1e100, 1e100) / max(width, 1e-100)), rises_only=False)
    for place, rank in np.argwhere(has_moved).tolist():
        record = _ranked(_records(strays[..., rank], rows, place), 2)
        is_gross = (
            strays[-1, place, rank] > max(_GROSS, _NEARLY * record) and clumps[place] >= _PART_OF_A_CLUMP
        )
        is_record = strays[-1, place, rank] > _HEADROOM * record and clumps[place] >= _ENOUGH_CLUMPS
        has_moved[place, rank] = is_record or (
            is_gross and (rank == _MEDIAN or clumps[place] >= _ENOUGH_CLUMPS)
        )
    return has_moved


def _usual(readings: Floats) -> Floats:
    return median(readings[:-1].reshape(len(readings) - 1, -1).T).reshape(readings.shape[1:])


def _strays(readings: Floats, *, rises_only: bool) -> Floats:
    """From each segment's usual reading. A past stray that goes on from the batch before is no new one."""
    strays = readings - _usual(readings)
    strays = strays if rises_only else np.abs(strays)
    goes_on = np.abs(readings[1:-1] - readings[:-2]) < strays[1:-1] / 4
    strays[1:-1][goes_on] = 0
    return strays


def _records(strays: Floats, rows: Floats, place: int) -> Floats:
    """The farthest stray of a segment's peers in each past batch."""
    is_peer = rows[:-1] >= _SMALLEST_PEER * rows[-1, place]
    return np.fmax.reduce(np.where(is_peer, strays[:-1], 0), axis=1)


def _ranked(records: Floats, rank: int) -> float:
    return float(largest(records[None], rank)[0])
