"""A channel is one measure of a column, cut into at most 256 levels. All that a check needs are their counts.

Each level has a *place* under the channel's kernel and belongs to one of 16 *groups*, on which pairs
and whole rows are measured. An *event* is a run of levels whose share is watched.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, INVALID, LEVELS, NULL

COLUMN_KERNEL_WIDTH = 0.2
PAIR_KERNEL_WIDTH = 0.25
NAMED_LABELS = 120
BUCKETS = 64
FIRST_RARE = FIRST_VALUE + NAMED_LABELS
FIRST_UNSEEN = FIRST_RARE + BUCKETS

_HEAVY_SHARE = 0.2
_COUNTED_LABELS = 20
_COUNTED_QUANTILES = [0, 0.01, 0.05, 0.1, 0.25, 0.375, 0.5, 0.625, 0.75, 0.9, 0.95, 0.99, 1]
_CUT_QUANTILES = np.union1d(np.linspace(0, 1, 65), _COUNTED_QUANTILES)
_FAR = 3  # times the reference's range, beyond either end
# Levels beyond the reference exist so that a median out there can be reported.
_LADDER = _FAR * 1.5 ** np.arange(-10, 40)
_PLACES = np.linspace(-0.5, 1.5, LEVELS - FIRST_VALUE)
_INNER_GROUPS = GROUPS - FIRST_VALUE - 2
_GROUP_PLACES = np.r_[-0.5, (np.arange(_INNER_GROUPS) + 0.5) / _INNER_GROUPS, 1.5]


class Cause(IntEnum):
    NULLS = 0
    RANGE = 1
    UNSEEN = 2
    VALUES = 3


@dataclass(frozen=True)
class Channel:
    """`events` has a row (cause, first level, stop level, inverted) for each event whose rise is watched.

    An inverted event holds for the rows that are not null and lie outside the run.
    """

    measure: str
    ordered: bool
    edges: NDArray[np.float64]
    places: NDArray[np.uint8]
    groups: NDArray[np.uint8]
    events: NDArray[np.int16]
    has_kernel: bool = True
    paired: bool = True

    def __post_init__(self) -> None:
        sound = (
            self.places.shape == self.groups.shape == (LEVELS,)
            and self.places.dtype == self.groups.dtype == np.uint8
            and self.groups.max() < GROUPS
            and len(self.edges) < LEVELS - FIRST_VALUE
            and self.events.shape[1:] == (4,)
        )
        if not sound:
            raise ValueError("a column's levels are inconsistent")

    def features(self) -> NDArray[np.float64]:
        """A vector for each level, whose inner products are the kernel. Null has the zero vector."""
        return _features(self.ordered, coarse=False)[self.places]

    def embed(self, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        """`shares @ features()`, without the copy."""
        return np.bincount(self.places, shares, LEVELS) @ _features(self.ordered, coarse=False)

    def group_features(self, *, see_nulls: bool = False) -> NDArray[np.float64]:
        return _features(self.ordered, coarse=True, see_nulls=see_nulls)


@cache
def _features(ordered: bool, coarse: bool, see_nulls: bool = False) -> NDArray[np.float64]:
    places, width = (_GROUP_PLACES, PAIR_KERNEL_WIDTH) if coarse else (_PLACES, COLUMN_KERNEL_WIDTH)
    gram = np.eye(FIRST_VALUE + len(places))
    gram[NULL, NULL] = see_nulls
    if not ordered:
        return gram
    gram[FIRST_VALUE:, FIRST_VALUE:] = np.exp(-0.5 * (np.subtract.outer(places, places) / width) ** 2)
    weights, vectors = np.linalg.eigh(gram)
    kept = slice(None) if coarse else weights > 1e-10
    return vectors[:, kept] * np.sqrt(np.maximum(weights[kept], 0))


def _events(*events: tuple[int, int, int, bool]) -> NDArray[np.int16]:
    always = [(Cause.NULLS, NULL, INVALID, False), (Cause.NULLS, INVALID, LEVELS, False)]
    return np.array(sorted({*always, *events}), np.int16)


def presence_channel() -> Channel:
    """Tells only null, invalid and present apart."""
    levels = np.minimum(np.arange(LEVELS), FIRST_VALUE).astype(np.uint8)
    events = _events((Cause.RANGE, INVALID, FIRST_VALUE, False))
    return Channel("", False, np.zeros(0), levels, levels, events, has_kernel=False, paired=False)


def label_channel(counts: NDArray[np.integer], *, many: bool) -> Channel:
    """For labels with these falling counts. Rarer and unseen labels follow, hashed into buckets."""
    places = np.arange(LEVELS, dtype=np.uint8)
    # Kernels can't tell rare from unseen, or a batch that shares rows with the reference would stand out.
    places[FIRST_UNSEEN : FIRST_UNSEEN + BUCKETS] = places[FIRST_RARE:FIRST_UNSEEN]
    groups = np.full(LEVELS, INVALID, np.uint8)
    groups[NULL] = NULL
    loads = np.zeros(GROUPS - FIRST_VALUE)
    for index, count in enumerate(counts):
        groups[FIRST_VALUE + index] = FIRST_VALUE + loads.argmin()
        loads[loads.argmin()] += count
    if many:
        groups[FIRST_RARE:] = FIRST_VALUE + places[FIRST_RARE:] % len(loads)
    labels = range(FIRST_VALUE, FIRST_VALUE + min(len(counts), _COUNTED_LABELS))
    events = [(Cause.VALUES, level, level + 1, inverted) for level in labels for inverted in (False, True)]
    return Channel(
        "", False, np.zeros(0), places, groups, _events((Cause.UNSEEN, FIRST_UNSEEN, LEVELS, False), *events)
    )


def number_channel(
    values: NDArray[np.float64], measure: str = "", *, paired: bool = True, rounding: float = 2e-7
) -> Channel:
    """Cuts at the quantiles of `values`. A number within relative `rounding` of a cut is on it."""
    values = np.sort(values[np.abs(values) < 1e290])
    if not len(values):
        values = np.zeros(1)
    distinct, counts = np.unique(values, return_counts=True)
    heavy = counts > _HEAVY_SHARE * len(values)
    rest = np.repeat(distinct[~heavy], counts[~heavy])
    cuts = (
        distinct
        if len(distinct) <= len(_CUT_QUANTILES)
        else np.union1d(distinct[heavy], _at(rest, _CUT_QUANTILES))
    )
    slack = np.minimum(rounding * np.abs(cuts), _gaps(cuts) / 4)
    whole = (cuts == np.round(cuts)) & (np.abs(cuts) < 2**53)
    slack[whole] = np.minimum(slack[whole], 0.25)  # the next whole number is never a rounding of this one
    under, over = np.nextafter(cuts - slack, -np.inf), cuts + slack

    low, high = _at(np.union1d(distinct[heavy], _at(rest, [0.02, 0.98])), [0, 1])
    reach = max(high - low, slack[np.searchsorted(cuts, high).clip(max=len(cuts) - 1)], 1e-12 * (high == low))
    ladder = np.r_[low - reach * _LADDER, high + reach * _LADDER]
    between_cuts = np.searchsorted(under, ladder) == np.searchsorted(over, ladder)
    edges = np.unique(np.r_[under, over, ladder[between_cuts]])

    def level_above(edge: NDArray[np.float64] | float) -> NDArray[np.intp]:
        return np.searchsorted(edges, edge) + 1 + FIRST_VALUE

    far_low, far_high = (
        int(level_above(low - reach * _FAR)),
        int(level_above(high + reach * _FAR)),
    )
    events = [
        (Cause.RANGE, *run, False)
        for run in ((INVALID, FIRST_VALUE), (FIRST_VALUE, far_low), (far_high, LEVELS))
    ]
    counted = np.searchsorted(cuts, np.union1d(distinct[heavy], _at(rest, _COUNTED_QUANTILES)))
    if len(cuts) <= len(_COUNTED_QUANTILES):
        counted = np.arange(len(cuts))
    repeats = counts[np.searchsorted(distinct, cuts)] > 1
    for split in level_above(
        np.r_[over[counted], under[counted[repeats[counted] | (counted == 0)]]]
    ).tolist():
        events += [(Cause.VALUES, FIRST_VALUE, split, False), (Cause.VALUES, split, LEVELS, False)]
    for level in level_above(under[np.isin(cuts, distinct[heavy])]).tolist():
        events += [(Cause.VALUES, level, level + 1, False), (Cause.VALUES, level, level + 1, True)]

    # Heavy values are scaled down, so that the rest of a nearly constant column keeps room to move in.
    rest_share = max(len(rest) / len(values), 2 * _HEAVY_SHARE * (len(rest) >= 10))
    weights = np.where(heavy, _HEAVY_SHARE, counts * rest_share / max(len(rest), 1))
    mass = np.bincount(np.searchsorted(edges, distinct) + FIRST_VALUE, weights / weights.sum(), LEVELS)
    ranks = np.cumsum(mass) - mass / 2
    ranks[:far_low], ranks[far_high:] = _PLACES[0], _PLACES[-1]
    places, groups = (
        FIRST_VALUE + np.searchsorted((points[1:] + points[:-1]) / 2, ranks)
        for points in (_PLACES, _GROUP_PLACES)
    )
    places[:FIRST_VALUE] = groups[:FIRST_VALUE] = NULL, INVALID
    return Channel(
        measure,
        True,
        edges,
        places.astype(np.uint8),
        groups.astype(np.uint8),
        _events(*events),
        paired=paired,
    )


def _at(ordered: NDArray[np.float64], quantiles: NDArray[np.float64] | list[float]) -> NDArray[np.float64]:
    return ordered[np.rint(np.multiply(quantiles, len(ordered) - 1)).astype(int)] if len(ordered) else ordered


def _gaps(cuts: NDArray[np.float64]) -> NDArray[np.float64]:
    steps = np.r_[np.inf, np.diff(cuts), np.inf]
    return np.minimum(steps[:-1], steps[1:])
