"""The subgroups of grouped and Nyström MMD, which move whole bins of rows between the samples.

Whatever share of a real difference survives a permutation raises the threshold by that share. Shuffling k
bins leaves about 1/√k of it. Samples of nearly one size do better: with a prime number p ≡ 3 (mod 4) of bins
on a ring and x at the quadratic residues, every rotation moves half of x's bins, and none of it survives.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dc_dask.core.kernels import Floats, Indices, spans
from dc_dask.core.permutations import PERMUTATIONS_PER_SLICE, Draw, draw_labels, draw_shifts, generator

FEWEST_BINS = 4

# Leftover rows never move, so their share of a difference survives too.
HARMLESS_LEFTOVER = 0.005
LARGEST_RING_LEFTOVER = 0.04


@dataclass(frozen=True)
class Bins:
    """`counts` bins of one `size` in samples of `rows` rows. After a sample's bins comes its leftover."""

    rows: tuple[int, int]
    size: int
    counts: tuple[int, int]
    ring: bool = False

    @property
    def leftover(self) -> float:
        return 1 - self.size * (self.counts[0] / self.rows[0] + self.counts[1] / self.rows[1]) / 2

    def of(self, slots: Indices, sample: int) -> Indices:
        """Each slot's bin within its sample; negative for a row set aside."""
        return np.minimum(slots // self.size, self.counts[sample])

    def weights(self, permutations: int, seed: int) -> Iterator[Floats]:
        """Slices of the bins × (B + 1) matrix of row weights. Its first column is the observed labelling."""
        (m, n), x_bins = self.rows, self.counts[0]
        for in_x in (self._rotations if self.ring else self._shuffles)(permutations, seed):
            weights = np.zeros((len(in_x) + 2, in_x.shape[1]))
            weights[:x_bins], weights[x_bins], weights[x_bins + 1 : -1] = in_x[:x_bins], 1, in_x[x_bins:]
            weights *= 1 / m + 1 / n
            weights -= 1 / n
            yield weights

    def _shuffles(self, permutations: int, seed: int) -> Iterator[NDArray]:
        for part in spans(permutations + 1, PERMUTATIONS_PER_SLICE):
            chosen = np.full(part.stop - part.start, self.counts[0])
            in_x = draw_labels(generator(seed, Draw.LABELS, part.start), sum(self.counts), chosen, 1, 0)
            if part.start == 0:
                in_x[:, 0] = np.arange(len(in_x)) < self.counts[0]
            yield in_x

    def _rotations(self, permutations: int, seed: int) -> Iterator[NDArray]:
        prime = sum(self.counts)
        residue = np.zeros(prime, bool)
        residue[np.arange(1, prime) ** 2 % prime] = True
        rotated = np.lib.stride_tricks.sliding_window_view(np.tile(residue, 2), prime)
        seats = np.argsort(~residue, kind="stable")
        yield rotated[seats].take(draw_shifts(seed, prime, permutations), axis=1)


@functools.lru_cache
def plan_bins(m: int, n: int, wanted: int, permutations: int) -> Bins:
    """About `wanted` bins, and at most twice as many in either sample."""
    smaller = min(m, n)
    largest = max(1, min(round((m + n) / wanted), smaller // FEWEST_BINS))
    ring = _plan_ring(m, n, max(wanted - wanted // 16, permutations + 1), 2 * wanted) if largest > 1 else None
    if ring:
        return ring
    fewest = smaller // largest
    sizes = [largest, *(smaller // count for count in range(fewest + 1, min(2 * fewest, smaller) + 1))]
    size = min(sizes, key=lambda size: max(smaller % size, 2 * HARMLESS_LEFTOVER * smaller))
    return Bins((m, n), size, (min(m // size, 2 * wanted), min(n // size, 2 * wanted)))


def _plan_ring(m: int, n: int, fewest: int, most: int) -> Bins | None:
    """The smallest ring whose leftover keeps less of a difference than uniform permutations often do."""
    harmless = max(HARMLESS_LEFTOVER, 1.3 / math.sqrt(m + n))
    rings = [
        Bins((m, n), min(m // (prime // 2), n // (prime // 2 + 1)), (prime // 2, prime // 2 + 1), ring=True)
        for prime in range(fewest | 3, most, 4)
        if all(prime % divisor for divisor in range(3, math.isqrt(prime) + 1, 2))
    ]
    usable = [ring for ring in rings if ring.leftover <= LARGEST_RING_LEFTOVER]
    return min(usable, key=lambda ring: max(ring.leftover, harmless), default=None)
