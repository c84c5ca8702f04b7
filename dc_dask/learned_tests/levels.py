"""Cuts each column into 256 levels at its quantiles. Later steps see only levels, so units don't matter."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dc_dask.kernel_tests.arithmetic.arrays import Indices
from dc_dask.stats.arrays import Floats
from dc_dask.stats.jit import jit
from dc_dask.stats.tallies import LEVELS

Levels = NDArray[np.uint8]
"""A line for each column, and an entry in it for each row."""

NAN_LEVEL = LEVELS - 1
_ROWS_IN_CACHE = 512


@dataclass(frozen=True)
class Quantiles:
    """A value's level is the number of its column's `edges` below it. Level 0 lies under all fitted rows."""

    edges: Floats

    @classmethod
    def fit(cls, rows: NDArray[Any]) -> Self:
        ordered = np.sort(rows.T.astype(np.float64))
        quantiles = ordered[:, np.linspace(0, len(rows) - 1, NAN_LEVEL - 1).round().astype(int)]
        edges = np.full((len(ordered), NAN_LEVEL), np.inf)
        edges[:, :-1] = np.where(np.isnan(quantiles), np.inf, quantiles)
        # The least value and each common one also get an edge just below them, and so a level of their own.
        repeats = edges[:, 1:] == edges[:, :-1]
        opens = repeats & ~np.pad(repeats[:, :-1], ((0, 0), (1, 0)))
        opens[:, 0] = True
        with np.errstate(over="ignore", under="ignore"):
            edges[:, :-1][opens] = np.nextafter(edges[:, :-1][opens], -np.inf)
        return cls(edges)

    def levels(self, rows: NDArray[Any]) -> Levels:
        values = np.ascontiguousarray(rows, np.float64).view()
        values.flags.writeable = False  # always one array type, so that the loop is compiled once
        return _search(values, self.edges)


def own_levels(rows: NDArray[Any]) -> Levels:
    """The levels of rows at their own quantiles."""
    return Quantiles.fit(rows).levels(rows)


def level_shares(levels: Levels) -> Floats:
    return count_levels(levels) / levels.shape[1]


def middle_ranks(shares: NDArray[Any]) -> NDArray[Any]:
    """For each column and level, the share of rows below it plus half of those in it."""
    return shares.cumsum(axis=1) - shares / 2


def look_up(tables: NDArray[Any], levels: Levels) -> NDArray[Any]:
    """For each column and row, the entry of the column's table at the row's level."""
    cells = tables.reshape(-1, *tables.shape[2:])
    return cells.take(levels + LEVELS * np.arange(len(levels))[:, None], axis=0)


def count_levels(levels: Levels) -> Indices:
    return _count(np.ascontiguousarray(levels))


@jit
def _count(levels: Levels) -> Indices:
    counts = np.zeros((len(levels), LEVELS), np.int64)
    for column in range(len(levels)):
        for level in levels[column]:
            counts[column, level] += 1
    return counts


@jit
def _search(rows: Floats, edges: Floats) -> Levels:
    """A binary search without branches, a step at a time for many rows, whose loads then overlap."""
    levels = np.zeros((rows.shape[1], len(rows)), np.uint8)
    for start in range(0, len(rows), _ROWS_IN_CACHE):
        for column in range(rows.shape[1]):
            values, own = rows[start : start + _ROWS_IN_CACHE, column].copy(), edges[column]
            found, step = np.zeros(len(values), np.uint64), np.uint64(LEVELS // 2)
            while step:
                for row in range(len(values)):
                    found[row] += step * np.uint64(own[found[row] + step - np.uint64(1)] < values[row])
                step >>= np.uint64(1)
            for row in range(len(values)):
                levels[column, start + row] = NAN_LEVEL if np.isnan(values[row]) else found[row]
    return levels
