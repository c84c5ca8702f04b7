"""Judges many 2 × 2 tables at once, each at its own part of α, whatever the tolerated rows hold."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dc_dask.kernel_tests.arithmetic.arrays import Indices
from dc_dask.stats import fisher
from dc_dask.stats.arrays import Floats
from dc_dask.stats.decision import SMALLEST_PVALUE

_MOST_SPLITS = 32

Tail = Callable[[Floats, float, float], float]
"""A table's log p-value with so many bad rows. It may stop once it knows that this exceeds a level."""


def between_samples(table: Floats, bad: float, level: float) -> float:
    """The table has y's rows in and out of an event, then x's. A bad row stays in its sample."""
    hits, misses, usual, others = table
    return fisher.rise_tail(hits, hits + misses, usual, usual + others, bad, bad)


def between_sides(table: Floats, bad: float, level: float) -> float:
    """The table has an event of x against one of y."""
    return fisher.link_tail(table, bad, level, min(int(bad) + 1, _MOST_SPLITS))


@dataclass(frozen=True)
class Tables:
    """A line (a, b, c, d) for each event, whose diagonal is heavy under an effect. `weights` add up to 1."""

    cells: Floats
    weights: Floats
    tail: Tail

    def pvalue(self, robustness: int) -> float:
        least = 0.0
        for event in self._order:
            if self._plain[event] >= least:
                break
            least = min(least, self._adjusted(event, robustness, least))
        return max(SMALLEST_PVALUE, math.exp(least))

    def firing(self, robustness: int, alpha: float) -> Indices:
        """The events that reject, strongest first."""
        level = math.log(alpha)
        likely = self._order[self._plain[self._order] <= level]
        return likely[[self._adjusted(event, robustness, level) <= level for event in likely]]

    def max_robustness(self, alpha: float) -> int:
        """The most bad rows with which an event still rejects, or 0 if none does."""
        most, level = 0, math.log(alpha)
        for event in self.firing(1, alpha):
            passes = partial(self._passes, event, level)
            if not passes(most + 1):
                counts = range(int(self.cells[event].sum()) + 1)
                most = bisect.bisect_left(counts, True, lo=most + 1, key=passes) - 1
        return most

    @cached_property
    def _plain(self) -> Floats:
        """Bad rows can only raise these."""
        return fisher.log_tails(self.cells) - np.log(self.weights)

    @cached_property
    def _order(self) -> Indices:
        return np.argsort(self._plain, kind="stable")

    def _passes(self, event: int, level: float, bad: int) -> bool:
        return self._adjusted(event, bad, level) > level

    def _adjusted(self, event: int, bad: int, level: float) -> float:
        log_weight = math.log(self.weights[event])
        return self.tail(self.cells[event], float(bad), level + log_weight) - log_weight
