"""Counts sorted numbers: in runs of equal ones, or in bins on a logarithmic grid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dc_dask.stats.arrays import Floats, Integers
from dc_dask.stats.jit import jit

Bins = tuple[Floats, Floats, Integers, int]
"""Each bin's smallest number, largest number and count; and the bits that its numbers may differ in."""

MOST_BINS = 1024
_BITS = 64


def runs_of(ordered: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """The distinct values of a sorted array, and how often each occurs."""
    is_bound = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_bound[1:-1])
    if np.count_nonzero(is_bound) == len(is_bound):
        return ordered, np.ones(len(ordered), np.int64)
    (bounds,) = is_bound.nonzero()
    return ordered[bounds[:-1]], bounds[1:] - bounds[:-1]


def bins_of(ordered: Floats) -> Bins:
    starts, shift = _starts(ordered, 0)
    return ordered[starts[:-1]], ordered[starts[1:] - 1], starts[1:] - starts[:-1], shift


def merged_bins(first: Bins, second: Bins) -> Bins:
    lows, highs = np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]])
    counts = np.concatenate([first[2], second[2]])
    order = lows.argsort(kind="stable")
    lows = lows[order]
    starts, shift = _starts(lows, max(first[3], second[3]))
    starts = starts[:-1]
    return (
        lows[starts],
        np.maximum.reduceat(highs[order], starts),
        np.add.reduceat(counts[order], starts),
        shift,
    )


def _starts(ordered: Floats, shift: int) -> tuple[Integers, int]:
    """Where each bin starts, and then the end, at the least shift from this one that leaves `MOST_BINS`."""
    bits, starts = ordered.view(np.uint64), np.zeros(MOST_BINS + 1, np.int64)
    bins, shift = _write_starts(bits, shift, starts) if len(bits) else (0, shift)
    starts[bins] = len(ordered)
    return starts[: bins + 1], shift


@jit(allocates=False)
def _write_starts(bits: NDArray[np.uint64], shift: int, starts: Integers) -> tuple[int, int]:
    """Returns the number of bins, and the shift. No loop over the numbers has a branch to mispredict."""
    enough, tried = _BITS - 1, shift
    while shift < enough:
        bins = 1
        for index in range(len(bits) - 1):
            bins += (bits[index] ^ bits[index + 1]) >> np.uint64(tried) != 0
        if bins > MOST_BINS:
            shift = tried + 1
        else:
            enough = tried
        tried = (shift + enough) >> 1
    bins = 1
    for index in range(len(bits) - 1):
        starts[np.uint64(bins)] = index + 1
        bins += (bits[index] ^ bits[index + 1]) >> np.uint64(shift) != 0
    return bins, shift
