"""The loops that touch every cell of a table: hashing, binning and counting.

They are written out cell by cell and allocate nothing, since Numba is slow to compile NumPy's functions.
"""

import numpy as np
from numpy.typing import NDArray

from dc_dask.stats.jit import jit

LEVELS = 256
GROUPS = 16
NULL, INVALID, FIRST_VALUE = 0, 1, 2
_CHUNK = 2048
_ROWS_IN_CACHE = 64
_CACHE_LINE = 64  # bytes
# A float32 or a sum of cents is whole if it is this close, relative to its size.
_WHOLE_SLACK = 1e-9


def scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A one-to-one map whose outputs pass for random, even on consecutive inputs."""
    scrambled = np.zeros(len(values), np.uint64)
    stir(scrambled, values)
    return scrambled


@jit(allocates=False)
def stir(totals: NDArray[np.uint64], values: NDArray[np.uint64]) -> None:
    """Replace each total by the `scramble` of its sum with a value."""
    for index in range(len(totals)):
        totals[index] = _mixed((totals[index] + values[index]) * np.uint64(0x9E3779B97F4A7C15))


def hash_bytes(data: NDArray[np.uint8], bounds: NDArray[np.int64]) -> NDArray[np.uint64]:
    """FNV-1a of each slice of `data`, mixed."""
    hashes = np.empty(len(bounds) - 1, np.uint64)
    _write_hashes(data, bounds.view(np.uint64), hashes)  # unsigned, so no position is checked for its sign
    return hashes


@jit(no_cpython_wrapper=True, allocates=False)
def _mixed(value: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser. Stored baselines and histories hold its output, so it must never change."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@jit(allocates=False)
def _write_hashes(data: NDArray[np.uint8], bounds: NDArray[np.uint64], hashes: NDArray[np.uint64]) -> None:
    for index in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for position in range(bounds[index], bounds[index + 1]):
            state = (state ^ data[position]) * np.uint64(0x100000001B3)
        hashes[index] = _mixed(state)


def has_decimals(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    found = np.empty(len(values), bool)
    _write_has_decimals(values, found)
    return found


@jit(allocates=False)
def _write_has_decimals(values: NDArray[np.float64], found: NDArray[np.bool_]) -> None:
    for index in range(len(values)):
        found[index] = abs(values[index] - np.rint(values[index])) > _WHOLE_SLACK * abs(values[index])


def group_values(
    values: NDArray[np.float64], edges: NDArray[np.float64], codes: NDArray[np.uint8]
) -> NDArray[np.uint8]:
    """Each value's group: `codes[k]` if k of the few `edges` lie below it."""
    values = np.ascontiguousarray(values, np.float64).view()
    values.flags.writeable = False  # always one array type, so that the loop is compiled once
    groups = np.zeros(len(values), np.uint8)
    _write_groups(values, edges, codes, groups)
    return groups


@jit(allocates=False)
def _write_groups(
    values: NDArray[np.float64],
    edges: NDArray[np.float64],
    codes: NDArray[np.uint8],
    groups: NDArray[np.uint8],
) -> None:
    for start in range(0, len(values), _CHUNK):
        chunk, below = values[start : start + _CHUNK], groups[start : start + _CHUNK]
        for edge in edges:  # comparing all values with one edge at a time has no branch to mispredict
            for row in range(len(chunk)):
                below[row] += chunk[row] > edge
        for row in range(len(chunk)):
            if np.isfinite(chunk[row]):
                below[row] = codes[below[row]]
            else:
                below[row] = NULL if np.isnan(chunk[row]) else INVALID


def count_pairs(groups: NDArray[np.uint8], pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each pair of channels' table of groups against groups."""
    tables = np.zeros((len(pairs), GROUPS * GROUPS), np.int64)
    _add_pairs(groups, pairs, tables, np.empty(4 * _CHUNK, np.uint8))
    return tables.reshape(len(pairs), GROUPS, GROUPS)


@jit(allocates=False)
def _add_pairs(
    groups: NDArray[np.uint8], pairs: NDArray[np.int64], tables: NDArray[np.int64], cells: NDArray[np.uint8]
) -> None:
    for start in range(0, groups.shape[1], len(cells)):
        for pair in range(len(pairs)):
            first = groups[pairs[pair, 0]][start : start + len(cells)]
            second = groups[pairs[pair, 1]][start : start + len(cells)]
            for row in range(len(first)):
                cells[row] = first[row] * np.uint8(GROUPS) + second[row]
            table = tables[pair]
            for row in range(len(first)):
                table[cells[row]] += 1


def aligned(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """A copy that starts on a cache line. Vector loads that straddle two lines take half as long again."""
    room = np.empty(values.size + _CACHE_LINE // values.itemsize, np.float32)
    start = -room.ctypes.data % _CACHE_LINE // values.itemsize
    copy = room[start : start + values.size].reshape(values.shape)
    copy[...] = values
    return copy


def multiply_factors(groups: NDArray[np.uint8], factors: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each row and landmark, the product over channels of `factors[channel, group, landmark]`."""
    products = np.empty((groups.shape[1], factors.shape[2]), np.float32)
    _add_products(groups, factors, products, np.zeros(factors.shape[2]))
    return products


def sum_products(groups: NDArray[np.uint8], factors: NDArray[np.float32]) -> NDArray[np.float64]:
    """The sums of `multiply_factors` over the rows, without holding more than a few of them."""
    sums = np.zeros(factors.shape[2])
    _add_products(groups, factors, aligned(np.zeros((_ROWS_IN_CACHE, len(sums)), np.float32)), sums)
    return sums


@jit(allocates=False)
def _add_products(
    groups: NDArray[np.uint8],
    factors: NDArray[np.float32],
    products: NDArray[np.float32],
    sums: NDArray[np.float64],
) -> None:
    """`products` has room for all the rows, or for `_ROWS_IN_CACHE` that are written over and over."""
    for first in range(0, groups.shape[1], _ROWS_IN_CACHE):
        left = groups.shape[1] - first
        held = products[first % len(products) :][: left if left < _ROWS_IN_CACHE else _ROWS_IN_CACHE]
        for row in range(len(held)):
            for landmark in range(len(sums)):
                held[row, landmark] = 1
        for channel in range(len(groups)):
            for row in range(len(held)):
                group = groups[channel, first + row]
                for landmark in range(len(sums)):
                    held[row, landmark] *= factors[channel, group, landmark]
        for row in range(len(held)):
            for landmark in range(len(sums)):
                sums[landmark] += held[row, landmark]


def rows_with(levels: NDArray[np.float64], events: NDArray[np.int64]) -> NDArray[np.float64]:
    """How many rows each event holds for. An event is a line of (first, stop, inverted)."""
    rows = np.empty(len(events))
    _write_rows_with(levels, events, np.zeros(LEVELS + 1), rows)
    return rows


@jit(allocates=False)
def _write_rows_with(
    levels: NDArray[np.float64],
    events: NDArray[np.int64],
    below: NDArray[np.float64],
    rows: NDArray[np.float64],
) -> None:
    for level in range(LEVELS):
        below[level + 1] = below[level] + levels[level]
    for index in range(len(events)):
        inside = below[events[index, 1]] - below[events[index, 0]]
        rows[index] = below[LEVELS] - below[INVALID] - inside if events[index, 2] else inside
