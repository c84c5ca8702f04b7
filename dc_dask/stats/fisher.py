"""Robust tests on counts: Fisher's exact tail, once the tolerated rows are moved the least favourable way.

The tail is monotone in each cell of the table. So a table that is worse in every cell than any which the
tolerated rows could explain has a p-value at least that of the clean rows. P-values here are logarithms.

The compiled functions allocate nothing and call neither `min` nor `max`, which Numba is slow to compile.
"""

import math
from functools import lru_cache

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from dc_dask.stats.arrays import Floats
from dc_dask.stats.jit import jit

# The terms of a tail that are left after these many are bounded by a geometric series.
_MOST_TERMS = 64
_NEGLIGIBLE = 1e-4
# The tolerated rows are split between two samples in this many steps, and among a link's cells in fewer.
_SAMPLE_SPLITS = 256
_LINK_SPLITS = 8
# A search for a share or a count stops once it is known this closely.
_PRECISION = 1e-3
_RATE_PRECISION = 1e-2


@jit(allocates=False)
def log_tail(a: float, b: float, c: float, d: float) -> float:
    """For the table [[a, b], [c, d]]: the chance of a diagonal this heavy. 1 if it is the lighter one."""
    if a <= 0 or d <= 0 or a * d <= b * c:
        return 0.0
    margins = (
        math.lgamma(a + b + 1) + math.lgamma(c + d + 1) + math.lgamma(a + c + 1) + math.lgamma(b + d + 1)
    )
    cells = math.lgamma(a + 1) + math.lgamma(b + 1) + math.lgamma(c + 1) + math.lgamma(d + 1)
    total, term, ratio = 1.0, 1.0, b * c / ((a + 1) * (d + 1))
    for step in range(1, _MOST_TERMS):
        if term * ratio <= _NEGLIGIBLE * total:
            break
        term *= ratio
        total += term
        ratio = (b - step) * (c - step) / ((a + step + 1) * (d + step + 1)) if step < b and step < c else 0.0
    total += term * ratio / (1 - ratio)
    tail = margins - cells - math.lgamma(a + b + c + d + 1) + math.log(total)
    return tail if tail < 0 else 0.0


def log_tails(tables: Floats) -> Floats:
    """For each line (a, b, c, d)."""
    tails = np.empty(len(tables))
    _write_tails(tables, tails)
    return tails


@jit(allocates=False)
def _write_tails(tables: Floats, tails: Floats) -> None:
    for line in range(len(tables)):
        tails[line] = log_tail(tables[line, 0], tables[line, 1], tables[line, 2], tables[line, 3])


@jit(allocates=False)
def _moved_tail(hits: float, n: float, usual: float, m: float, taken: float, added: float) -> float:
    hits, usual = hits - np.floor(taken + 1e-9), usual + np.floor(added + 1e-9)
    return log_tail(hits, n - hits, usual, m - usual)  # 0 if the added rows fill the reference


def rise_tail(hits: float, n: float, usual: float, m: float, bad_n: float, bad_m: float) -> float:
    """Whether an event is commoner in n batch rows (`hits`) than in m reference rows (`usual`).

    Up to `bad_n` rows of the batch may be bad, or `bad_m` of the reference, or any mix of the two.
    """
    return _rise_tail(hits, n, usual, m, bad_n, bad_m, np.nan)


@jit(allocates=False)
def _rise_tail(
    hits: float, n: float, usual: float, m: float, bad_n: float, bad_m: float, level: float
) -> float:
    """Unless `level` is NaN, the search stops as soon as it knows on which side of that the p-value lies."""
    in_batch, in_reference = (
        _moved_tail(hits, n, usual, m, bad_n, 0.0),
        _moved_tail(hits, n, usual, m, 0.0, bad_m),
    )
    worst = in_reference if in_reference > in_batch else in_batch
    # One table covers all the mixes in a stretch. Only stretches that may hold a worse mix are halved.
    start, width = 0, _SAMPLE_SPLITS
    while start < _SAMPLE_SPLITS and worst < 0 and not worst > level:
        taken, added = bad_n * (start + width) / _SAMPLE_SPLITS, bad_m * (1 - start / _SAMPLE_SPLITS)
        bound = _moved_tail(hits, n, usual, m, taken, added)
        if bound > worst and not bound <= level and width > 1:
            width //= 2
            continue
        worst = bound if bound > worst else worst
        start += width
        width = start & -start
    return worst


def rise_reaches(
    hits: float, n: float, usual: float, m: float, bad_n: float, bad_m: float, level: float
) -> bool:
    """Whether `rise_tail` is at most `level`, which is quicker to tell than its value."""
    return _rise_tail(hits, n, usual, m, bad_n, bad_m, level) <= level


def strongest_rise(
    hits: Floats, n: float, usual: Floats, m: float, bad_n: float, bad_m: float
) -> tuple[int, float]:
    """Among several events, the one with the smallest p-value or else the largest rise; and that p-value."""
    return _first_strongest((usual / m - hits / n).argsort(kind="stable"), hits, n, usual, m, bad_n, bad_m)


@jit(allocates=False)
def _first_strongest(
    order: NDArray[np.intp], hits: Floats, n: float, usual: Floats, m: float, bad_n: float, bad_m: float
) -> tuple[int, float]:
    strongest, smallest = order[0], 0.0
    for event in order:
        to_beat = smallest - _PRECISION
        if _rise_tail(hits[event], n, usual[event], m, bad_n, bad_m, to_beat) < to_beat:
            found = _rise_tail(hits[event], n, usual[event], m, bad_n, bad_m, np.nan)
            if found < smallest:
                strongest, smallest = event, found
    return strongest, smallest


@jit(allocates=False)
def risen_share(hits: Floats, n: float, usual: Floats, m: float, whole_m: float, level: float) -> float:
    """The largest tolerance at which some event still reaches `level`. The reference has `whole_m` rows."""
    low = 0.0
    for event in range(len(hits)):
        high = hits[event] / n - usual[event] / m
        if high <= low or _rise_tail(hits[event], n, usual[event], m, low * n, low * whole_m, level) > level:
            continue
        while high - low > _PRECISION * high + 1e-12:
            middle = (low + high) / 2
            if _rise_tail(hits[event], n, usual[event], m, middle * n, middle * whole_m, level) <= level:
                low = middle
            else:
                high = middle
    return low


@lru_cache(maxsize=16)  # column after column asks about an event that the reference never had
@jit(allocates=False)
def firing_rate(n: float, usual: float, m: float, bad_n: float, bad_m: float, level: float) -> float:
    """The share of the batch's rows from which an event reaches `level`; infinity if even all would not."""
    expected = np.floor(usual / m * n)
    # The search starts from a normal tail's answer.
    spread = math.sqrt(-2 * level * (expected * (1 - usual / m) + 1) * (1 + n / m))
    tolerated = bad_m * n / m if bad_m * n / m > bad_n else bad_n
    low, high = expected, np.ceil(expected + tolerated + spread)
    while high < n and _rise_tail(high, n, usual, m, bad_n, bad_m, level) > level:
        low, high = high, 2 * high - expected + 1
    if not high < n:
        high = n
        if _rise_tail(n, n, usual, m, bad_n, bad_m, level) > level:
            return np.inf
    while high - low > 1 and high - low > _RATE_PRECISION * (high - expected):
        middle = np.floor((low + high) / 2)
        if _rise_tail(middle, n, usual, m, bad_n, bad_m, level) <= level:
            high = middle
        else:
            low = middle
    return high / n


class FiringRate(Struct, frozen=True, gc=False):
    """A `firing_rate` that is searched for only once it is read as a float."""

    n: float
    usual: float
    m: float
    bad_n: float
    bad_m: float
    level: float

    def __float__(self) -> float:
        return firing_rate(*astuple(self))


@jit(allocates=False)
def link_tail(table: Floats, bad: float, level: float = 0.0, splits: int = _LINK_SPLITS) -> float:
    """Whether two events go together, from their table (a, b, c, d), if any `bad` rows may be bad.

    The worst case takes rows from a and d and puts them in b and c. Each split of them is covered by a table
    on a grid that is worse in all four cells. The search stops once the p-value is above `level`.
    With more `splits` than bad rows, the grid loses nothing.
    """
    worst, step = -np.inf, np.floor(bad + 1e-9) / splits
    for taken in range(1, splits + 1):
        a, d = table[0] - np.floor(taken * step), table[3] - np.floor((splits + 1 - taken) * step)
        for put in range(1, splits + 1):
            b, c = table[1] + np.floor(put * step), table[2] + np.floor((splits + 1 - put) * step)
            tail = log_tail(a, b, c, d)
            worst = tail if tail > worst else worst
            if worst > level or worst == 0:
                return worst
    return worst


def strongest_link(tables: Floats, bad: float, level: float) -> tuple[int, float, float]:
    """The strongest of the tables, its p-value, and the most bad rows with which any reaches `level`."""
    plain = log_tails(tables)
    return _first_strongest_link(plain.argsort(kind="stable"), tables, plain, bad, level)


@jit(allocates=False)
def _first_strongest_link(
    order: NDArray[np.intp], tables: Floats, plain: Floats, bad: float, level: float
) -> tuple[int, float, float]:
    strongest, smallest, low = order[0], 0.0, 0.0
    for index in order:
        found = link_tail(tables[index], bad, smallest) if plain[index] < smallest else 0.0
        if found < smallest:
            strongest, smallest = index, found
        if plain[index] <= level and link_tail(tables[index], low + 1, level) <= level:
            high = tables[index, 0] + tables[index, 1] + tables[index, 2] + tables[index, 3]
            while high - low > 1 and high - low > _PRECISION * high:
                middle = np.floor((low + high) / 2)
                if link_tail(tables[index], middle, level) <= level:
                    low = middle
                else:
                    high = middle
    return strongest, smallest, low
