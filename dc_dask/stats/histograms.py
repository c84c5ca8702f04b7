"""Compiled loops that put sorted numbers into bins on a logarithmic grid."""

import numpy as np
from numpy.typing import NDArray

from dc_dask.stats.jit import jit

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Bins = tuple[Floats, Floats, Integers, int]
"""Each bin's smallest number, largest number and count; and the bits that its numbers may differ in."""

MOST_BINS = 1024
_BITS = 64


@jit
def _starts(ordered: Floats, shift: int) -> tuple[Integers, int]:
    """Where each bin starts, and then the end, at the least shift from this one that leaves `MOST_BINS`."""
    bits, by_length, bins = ordered.view(np.uint64), np.zeros(_BITS + 1, np.int64), 1
    for index in range(1, len(bits)):
        rest, length = (bits[index] ^ bits[index - 1]) >> np.uint64(shift), shift
        if rest:
            while rest >> np.uint64(8):
                rest, length = rest >> np.uint64(8), length + 8
            while rest:
                rest, length = rest >> np.uint64(1), length + 1
            by_length[length] += 1
            bins += 1
            while bins > MOST_BINS:
                shift += 1
                bins -= by_length[shift]
    starts, found = np.zeros(min(bins, len(bits)) + 1, np.int64), 1
    for index in range(1, len(bits)):
        if (bits[index] ^ bits[index - 1]) >> np.uint64(shift):
            starts[found] = index
            found += 1
    starts[-1] = len(bits)
    return starts, shift


@jit
def bins_of(ordered: Floats) -> Bins:
    starts, shift = _starts(ordered, 0)
    return ordered[starts[:-1]], ordered[starts[1:] - 1], starts[1:] - starts[:-1], shift


@jit
def merged_bins(first: Bins, second: Bins) -> Bins:
    size = len(first[0]) + len(second[0])
    lows, highs, counts = np.empty(size), np.empty(size), np.empty(size, np.int64)
    one = other = 0
    for index in range(size):
        if other == len(second[0]) or (one < len(first[0]) and first[0][one] <= second[0][other]):
            lows[index], highs[index], counts[index] = first[0][one], first[1][one], first[2][one]
            one += 1
        else:
            lows[index], highs[index], counts[index] = second[0][other], second[1][other], second[2][other]
            other += 1
    starts, shift = _starts(lows, max(first[3], second[3]))
    for place, start in enumerate(starts[:-1]):
        for index in range(start + 1, starts[place + 1]):
            highs[start] = max(highs[start], highs[index])
            counts[start] += counts[index]
    return lows[starts[:-1]], highs[starts[:-1]], counts[starts[:-1]], shift
