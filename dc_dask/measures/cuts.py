"""Fits a channel's levels and events to the rows that were set aside."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from dc_dask.cells.text import Labels, hash_texts
from dc_dask.measures.channels import (
    BUCKETS,
    FIRST_RARE,
    FIRST_UNSEEN,
    GROUP_PLACES,
    IS_INVALID,
    LEVEL_PLACES,
    OWN_LEVELS,
    ChannelKey,
    Event,
    LabelChannel,
    NumberChannel,
)
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, INVALID, LEVELS, NULL

FLOAT32_ROUNDING = 2e-7
# A value with this share of the rows is watched by itself, and takes no more room under the kernel.
_HEAVY_SHARE = 0.2
_FEWEST_TO_SPREAD = 10
_COUNTED_LABELS = 20
# A rarer value is still missed when it vanishes, down to this share.
_MISSED_SHARE = 0.002
_COUNTED_QUANTILES = [0, 0.01, 0.05, 0.1, 0.25, 0.375, 0.5, 0.625, 0.75, 0.9, 0.95, 0.99, 1]
# Numbers with this few values may be codes, so each has a level of its own, as labels do.
_MOST_CODES = 120
_CUT_QUANTILES = np.union1d(np.linspace(0, 1, 65), _COUNTED_QUANTILES)
# A number is out of range this many widths of the usual range beyond either end of it.
_USUAL_RANGE = [0.02, 0.98]
_FAR = 3
_LARGEST = 1e290  # leaves room to add the widths
# A private column is cut at round numbers, about this many to its usual range.
_PRIVATE_STEPS = 20


def presence_channel(key: ChannelKey) -> NumberChannel:
    """Tells only null, invalid and present apart."""
    return range_channel(key, np.zeros(0))


def range_channel(key: ChannelKey, bounds: Floats) -> NumberChannel:
    """For times, of which only those outside the two `bounds` are events; or, with none, for presence."""
    codes = np.minimum(np.arange(LEVELS), FIRST_VALUE).astype(np.uint8)
    outside = [Event(FIRST_VALUE, FIRST_VALUE + 1), Event(FIRST_VALUE + 2, LEVELS)] if len(bounds) else []
    return NumberChannel(
        key=key,
        edges=bounds,
        holds="seconds" if len(bounds) else "presence",
        places=codes,
        groups=codes,
        events={"range": [IS_INVALID, *outside]},
        has_kernel=False,
        paired=False,
    )


def duration_channel(key: ChannelKey, seconds: Floats, private: bool) -> NumberChannel:
    channel = number_channel(key, seconds, paired=False, private=private)
    return replace(channel, holds="durations", events={"values": channel.events["values"]})


def label_channel(
    key: ChannelKey, labels: Labels, null_words: set[str], *, learns: bool = True, paired: bool = True
) -> LabelChannel:
    """Unless it `learns`, it knows no label, and sees only how evenly they fall into buckets."""
    is_null = pc.is_in(labels.texts, pa.array(["", *null_words], pa.large_string())).to_numpy(False)
    rows = np.where(is_null, 0, labels.counts()) if learns else np.zeros(len(is_null))
    known, label = np.unique(hash_texts(labels.texts)[rows > 0], return_inverse=True)
    counts = np.bincount(label, rows[rows > 0], len(known))
    commonest = np.argsort(-counts, kind="stable")[:OWN_LEVELS]
    levels = (FIRST_RARE + known % BUCKETS).astype(np.uint8)
    levels[commonest] = FIRST_VALUE + np.arange(len(commonest))

    places = np.arange(LEVELS, dtype=np.uint8)
    # Kernels can't tell rare from unseen, or a batch that shares rows with the reference would stand out.
    places[FIRST_UNSEEN : FIRST_UNSEEN + BUCKETS] = places[FIRST_RARE:FIRST_UNSEEN]
    groups = np.full(LEVELS, INVALID, np.uint8)
    groups[NULL] = NULL
    loads = np.zeros(GROUPS - FIRST_VALUE)
    for index, count in enumerate(counts[commonest]):
        groups[FIRST_VALUE + index] = FIRST_VALUE + loads.argmin()
        loads[loads.argmin()] += count
    if len(known) > len(loads):
        groups[FIRST_RARE:] = FIRST_VALUE + places[FIRST_RARE:] % len(loads)

    own = range(FIRST_VALUE, FIRST_VALUE + len(commonest))
    values = [Event(level, level + 1) for level in own[:_COUNTED_LABELS]]
    missed = max(_COUNTED_LABELS, int(np.count_nonzero(counts >= _MISSED_SHARE * counts.sum())))
    values += [Event(level, level + 1, inverted=True) for level in own[:missed]]
    events = {"unseen": [Event(FIRST_UNSEEN, LEVELS)], "values": values} if learns else {}
    return LabelChannel(
        key=key, known=known, levels=levels, places=places, groups=groups, events=events, paired=paired
    )


def number_channel(
    key: ChannelKey,
    values: Floats,
    *,
    paired: bool = True,
    private: bool = False,
    rounding: float = FLOAT32_ROUNDING,
) -> NumberChannel:
    """Cuts at the quantiles of `values`. A number within relative `rounding` of a cut is on it."""
    values = np.sort(values[np.abs(values) < _LARGEST])
    if not len(values):
        values = np.zeros(1)
    if private:
        values = _rounded(values)
    distinct, counts = np.unique(values, return_counts=True)
    heavy = counts > _HEAVY_SHARE * len(values)
    rest = np.repeat(distinct[~heavy], counts[~heavy])

    def with_heavy(quantiles: Floats | list[float]) -> Floats:
        return np.union1d(distinct[heavy], _at(rest, quantiles))

    cuts = distinct if len(distinct) <= _MOST_CODES else with_heavy(_CUT_QUANTILES)
    slack = _slack(cuts, rounding)
    under, over = np.nextafter(cuts - slack, -np.inf), cuts + slack
    low, high = with_heavy(_USUAL_RANGE)[[0, -1]]
    width = high - low or max(slack[np.searchsorted(cuts, high)], 1e-12)
    far = np.array([low - _FAR * width, high + _FAR * width])
    edges = np.unique(np.r_[under, over, far[np.searchsorted(under, far) == np.searchsorted(over, far)]])

    def levels_above(bounds: Floats) -> list[int]:
        return (np.searchsorted(edges, bounds) + 1 + FIRST_VALUE).tolist()

    far_low, far_high = levels_above(far)
    counted = np.arange(len(cuts))
    if len(cuts) > len(_COUNTED_QUANTILES):
        counted = np.searchsorted(cuts, with_heavy(_COUNTED_QUANTILES))
    repeats = counts[np.searchsorted(distinct, cuts)] > 1
    events: set[Event] = set()
    for split in levels_above(np.r_[over[counted], under[counted[repeats[counted] | (counted == 0)]]]):
        events |= {Event(FIRST_VALUE, split), Event(split, LEVELS)}
    for level in levels_above(under[np.isin(cuts, distinct[heavy])]):
        events |= {Event(level, level + 1), Event(level, level + 1, inverted=True)}
    if len(distinct) <= _MOST_CODES:
        is_missed = counts[np.searchsorted(distinct, cuts)] >= max(
            _FEWEST_TO_SPREAD, _MISSED_SHARE * len(values)
        )
        events |= {Event(level, level + 1, inverted=True) for level in levels_above(under[is_missed])}

    # Heavy values are scaled down, so that the rest of a nearly constant column keeps room to move in.
    rest_share = len(rest) / len(values)
    if len(rest) >= _FEWEST_TO_SPREAD:
        rest_share = max(rest_share, 2 * _HEAVY_SHARE)
    weights = np.where(heavy, _HEAVY_SHARE, counts * rest_share / max(len(rest), 1))
    mass = np.bincount(np.searchsorted(edges, distinct) + FIRST_VALUE, weights / weights.sum(), LEVELS)
    ranks = np.cumsum(mass) - mass / 2
    ranks[:far_low], ranks[far_high:] = LEVEL_PLACES[0], LEVEL_PLACES[-1]
    return NumberChannel(
        key=key,
        edges=edges,
        places=_nearest(LEVEL_PLACES, ranks),
        groups=_nearest(GROUP_PLACES, ranks),
        events={
            "range": [IS_INVALID, Event(FIRST_VALUE, far_low), Event(far_high, LEVELS)],
            "values": sorted(events),
        },
        paired=paired,
    )


def _rounded(ordered: Floats) -> Floats:
    low, high = _at(ordered, _USUAL_RANGE)
    step = 10.0 ** math.floor(math.log10((high - low or abs(high) or 1) / _PRIVATE_STEPS + 1e-300))
    return np.round(ordered.clip(low, high) / step) * step


def _slack(cuts: Floats, rounding: float) -> Floats:
    """How far from each cut a number still counts as on it: never near the next cut or whole number."""
    steps = np.r_[np.inf, np.diff(cuts), np.inf]
    slack = np.minimum(rounding * np.abs(cuts), np.minimum(steps[:-1], steps[1:]) / 4)
    whole = (cuts == np.round(cuts)) & (np.abs(cuts) < 2**53)
    return np.where(whole, np.minimum(slack, 1 / 4), slack)


def _nearest(points: Floats, ranks: Floats) -> NDArray[np.uint8]:
    codes = FIRST_VALUE + np.searchsorted((points[1:] + points[:-1]) / 2, ranks)
    codes[:FIRST_VALUE] = NULL, INVALID
    return codes.astype(np.uint8)


def _at(ordered: Floats, quantiles: Floats | list[float]) -> Floats:
    return ordered[np.rint(np.multiply(quantiles, len(ordered) - 1)).astype(int)] if len(ordered) else ordered
