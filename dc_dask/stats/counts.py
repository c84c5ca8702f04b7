"""Robust tests on counts: the DC procedure where the permutation law is hypergeometric.

Evidence is the log likelihood ratio G of a 2 × 2 table. By Hoeffding's bound, applied to each of the
two rows, Fisher's one-sided p-value is at most exp(−G/2). Tolerated rows are first moved the least
favourable way, so the evidence left is never more than the clean rows would give.
"""

import math

import numpy as np
from numpy.typing import NDArray

from dc_dask.stats.jit import jit

Floats = NDArray[np.float64]

_HALVINGS = 24
_GOLDEN = (math.sqrt(5) - 1) / 2
_SPLITS = 8


@jit
def evidence(a: float, b: float, c: float, d: float) -> float:
    """G for the table [[a, b], [c, d]] if the diagonal is heavier than chance would have it, else 0."""
    if a <= 0 or d <= 0 or a * d <= b * c:
        return 0.0
    total = a + b + c + d
    ratio = a * math.log(a * total / ((a + b) * (a + c))) + d * math.log(d * total / ((c + d) * (b + d)))
    if b > 0:
        ratio += b * math.log(b * total / ((a + b) * (b + d)))
    if c > 0:
        ratio += c * math.log(c * total / ((c + d) * (a + c)))
    return max(ratio, 0.0)


@jit
def _rate_evidence(rate: float, usual: float, n: float, m: float) -> float:
    return evidence(rate * n, (1 - rate) * n, usual * m, (1 - usual) * m)


@jit
def rise_evidence(
    rate: float, usual: float, n: float, m: float, in_batch: float, in_reference: float
) -> float:
    """Evidence that an event is more common in n batch rows (`rate`) than in m reference rows (`usual`).

    The tolerance covers a share `in_batch` of the batch, or `in_reference` of the reference, or any mix.
    """
    if rate - usual <= max(in_batch, in_reference):
        return 0.0
    least = min(
        _rate_evidence(rate - in_batch, usual, n, m), _rate_evidence(rate, usual + in_reference, n, m)
    )
    low, high = 0.0, 1.0
    for _ in range(12):  # G is convex in the two rates, so a golden-section search finds the worst mix
        left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
        at_left = _rate_evidence(rate - left * in_batch, usual + (1 - left) * in_reference, n, m)
        at_right = _rate_evidence(rate - right * in_batch, usual + (1 - right) * in_reference, n, m)
        low, high = (low, right) if at_left < at_right else (left, high)
        least = min(least, at_left, at_right)
    return least


@jit
def strongest_rises(
    rates: Floats, usual: Floats, bounds: NDArray[np.int64], n: float, m: float, tolerated: Floats
) -> tuple[NDArray[np.int64], Floats]:
    """For each signal, whose events lie between its `bounds`: its strongest event, and that evidence."""
    strongest, most = bounds[:-1].copy(), np.zeros(len(bounds) - 1)
    for signal in range(len(most)):
        best = (0.0, -np.inf)
        for event in range(bounds[signal], bounds[signal + 1]):
            found = rise_evidence(
                rates[event], usual[event], n, m, tolerated[signal, 0], tolerated[signal, 1]
            )
            if (found, rates[event] - usual[event]) > best:
                best, strongest[signal] = (found, rates[event] - usual[event]), event
        most[signal] = best[0]
    return strongest, most


@jit
def risen_shares(
    rates: Floats,
    usual: Floats,
    bounds: NDArray[np.int64],
    n: float,
    m: float,
    needed: Floats,
    stretch: float,
) -> Floats:
    """For each signal, the largest tolerance at which one of its events keeps the `needed` evidence."""
    shares = np.zeros(len(needed))
    for signal in range(len(needed)):
        for event in range(bounds[signal], bounds[signal + 1]):
            rate, low, high = rates[event], shares[signal], rates[event] - usual[event]
            if high <= low or _rate_evidence(rate, usual[event], n, m) < needed[signal]:
                continue
            if rise_evidence(rate, usual[event], n, m, low, low * stretch) < needed[signal]:
                continue
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                fires = rise_evidence(rate, usual[event], n, m, middle, middle * stretch) >= needed[signal]
                low, high = (middle, high) if fires else (low, middle)
            shares[signal] = low
    return shares


@jit
def firing_rates(usual: Floats, n: float, m: float, tolerated: Floats, needed: Floats) -> Floats:
    """For each event, the rate in the batch from which it fires; infinity if even 1 would not."""
    rates = np.full(len(usual), np.inf)
    for event in range(len(usual)):
        low, high = usual[event], 1.0
        in_batch, in_reference = tolerated[event, 0], tolerated[event, 1]
        if rise_evidence(high, usual[event], n, m, in_batch, in_reference) >= needed[event]:
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                fires = rise_evidence(middle, usual[event], n, m, in_batch, in_reference) >= needed[event]
                low, high = (low, middle) if fires else (middle, high)
            rates[event] = high
    return rates


@jit
def link_evidence(table: Floats, rows: float) -> float:
    """Evidence that two events go together, from their table (a, b, c, d), if any `rows` rows may be bad.

    The worst case takes rows from a and d and puts them in b and c. Each split of them is covered by
    a table on a grid that is worse in all four cells.
    """
    least, step = np.inf, rows / _SPLITS
    for taken in range(1, _SPLITS + 1):
        a, d = table[0] - taken * step, table[3] - (_SPLITS + 1 - taken) * step
        for put in range(1, _SPLITS + 1):
            least = min(least, evidence(a, table[1] + put * step, table[2] + (_SPLITS + 1 - put) * step, d))
            if least == 0:
                return 0.0
    return least


@jit
def strongest_link(tables: Floats, rows: float, needed: float) -> tuple[int, float, float]:
    """The strongest of the tables, its evidence, and the most bad rows with which any keeps `needed`."""
    plain = np.array([evidence(table[0], table[1], table[2], table[3]) for table in tables])
    strongest, most, low = int(np.argmax(plain)), 0.0, 0.0
    for index in np.argsort(-plain):
        found = link_evidence(tables[index], rows) if plain[index] > most else 0.0
        if found > most:
            strongest, most = index, found
        if plain[index] >= needed and link_evidence(tables[index], low) >= needed:
            high = tables[index].sum()
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                low, high = (
                    (middle, high) if link_evidence(tables[index], middle) >= needed else (low, middle)
                )
    return strongest, most, low
