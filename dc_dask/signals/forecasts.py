"""Forecasts each metric from its own past, in whichever way has done best.

Arrays are metric × batch, with NaN where a batch has no reading. The last is today's, and is never used.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dc_dask.signals.window import Season
from dc_dask.stats.arrays import Floats, Mask

# The median of this many recent readings follows a change in two batches, and ignores a single odd one.
RECENT = 3
# A trend is followed if this share of all steps go one way, at the pace of the last few.
_STEADY_SHARE = 0.75
_SLOPE_STEPS = 9
_FEWEST_IN_SEASON = 2
_FEWEST_ERRORS = 5
# In a larger group a batch hardly moves the median that it is compared with.
_LARGEST_GROUP_HELD_OUT = 20
# Seasons, and following, must each lower the errors by this factor to be used.
_NEEDED_GAIN = 1.1
# Errors are cut off at this quantile, so that a few odd batches don't choose the forecast.
_USUAL_ERRORS = 0.9


@dataclass(frozen=True)
class Forecasts:
    """`season` is the position of the one that each metric uses, or −1."""

    expected: Floats
    season: NDArray[np.intp]


def forecast(
    readings: Floats, counted: Mask, positions: Floats, seasons: list[Season], *, follow: bool
) -> Forecasts:
    """It tries the usual level, each season's, and with `follow` those moved to the recent readings."""
    past = readings.copy()
    past[:, -1] = np.nan
    levels = [
        np.broadcast_to(median(past)[:, None], past.shape),
        *(_seasonal(past, each.groups) for each in seasons),
    ]
    candidates, handicaps = list(levels), [1.0, *(_NEEDED_GAIN for _ in seasons)]
    if follow:
        candidates += [level + _followed(past - level, positions) for level in levels]
        handicaps += [handicap * _NEEDED_GAIN for handicap in handicaps]
    expected = np.array(candidates)
    errors = np.where(counted, np.abs(past - expected), np.nan)
    errors = np.minimum(errors, np.fmax.reduce(quantile(errors, _USUAL_ERRORS), axis=0)[:, None])
    known = np.isfinite(errors).sum(axis=-1)
    losses = np.nansum(errors, axis=-1) / np.maximum(known, 1) * np.array(handicaps)[:, None]
    usable = np.isfinite(expected[..., -1]) & (2 * known >= known[0]) & (known >= _FEWEST_ERRORS)
    usable[0] = True
    best = np.where(usable, losses, np.inf).argmin(axis=0)
    return Forecasts(expected[best, np.arange(len(past))], best % len(levels) - 1)


def quantile(values: Floats, share: float) -> Floats:
    """Along the last axis, leaving out NaN; the lower of two neighbours. NumPy's own is slow with NaN."""
    ordered = np.sort(values, axis=-1)
    at = (share * (np.isfinite(ordered).sum(axis=-1, keepdims=True) - 1)).clip(0).astype(np.intp)
    return np.take_along_axis(ordered, at, axis=-1)[..., 0]


def median(values: Floats) -> Floats:
    ordered = np.sort(values, axis=-1)
    count = (~np.isnan(ordered)).sum(axis=-1, keepdims=True)
    low, high = (
        np.take_along_axis(ordered, at, axis=-1)[..., 0] for at in ((count - 1).clip(0) // 2, count // 2)
    )
    return low / 2 + high / 2


def last_of(values: Floats, count: int) -> Floats:
    """Each line's last few that are not NaN."""
    return np.take_along_axis(
        values, np.argsort(np.isfinite(values), axis=1, kind="stable")[:, -count:], axis=1
    )


def _seasonal(past: Floats, groups: NDArray[np.integer]) -> Floats:
    """The median of the other batches of each one's group."""
    expected = np.full(past.shape, np.nan)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        others = past[:, None, members]
        if len(members) <= _LARGEST_GROUP_HELD_OUT:
            others = np.where(np.eye(len(members), dtype=bool), np.nan, others)
        expected[:, members] = np.where(
            np.isfinite(others).sum(axis=-1) >= _FEWEST_IN_SEASON, median(others), np.nan
        )
    return expected


def _followed(past: Floats, positions: Floats) -> Floats:
    """The median of the last few readings before each batch, carried forward along any steady trend."""
    is_read = np.isfinite(past)
    is_read[:, -1] = True
    order = np.argsort(is_read, axis=1, kind="stable")  # each line's readings move to its end
    values, at = np.take_along_axis(past, order, axis=1), positions[order]
    gaps = np.diff(at, prepend=np.nan)
    slopes = np.diff(values, prepend=np.nan) / np.where(gaps > 0, gaps, np.nan)
    one_way = np.maximum((slopes > 0).sum(axis=1), (slopes < 0).sum(axis=1))
    is_steady = one_way > _STEADY_SHARE * np.isfinite(slopes).sum(axis=1)
    slope = np.zeros(past.shape)
    slope[is_steady] = np.nan_to_num(median(_before(slopes[is_steady], _SLOPE_STEPS)))
    carried = _before(values, RECENT) + slope[..., None] * (at[..., None] - _before(at, RECENT))
    expected = np.empty(past.shape)
    np.put_along_axis(expected, order, median(carried), axis=1)
    return expected


def _before(values: Floats, count: int) -> Floats:
    """For each batch, the `count` values before it."""
    padded = np.hstack([np.full((len(values), count), np.nan), values[:, :-1]])
    return np.lib.stride_tricks.sliding_window_view(padded, count, axis=1)
