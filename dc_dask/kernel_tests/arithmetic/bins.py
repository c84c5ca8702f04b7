"""The subgroups of grouped and Nyström MMD, which move whole bins of rows between the samples.

Whatever share of a real difference survives a permutation raises the threshold by that share. Shuffling k
bins leaves about 1/√k of it. Rotating a ring of bins does better, if x's seats on it overlap every rotation
of themselves about equally. For samples of nearly one size, the quadratic residues of a prime p ≡ 3 (mod 4)
do so exactly, and nothing survives. Other sizes get twice the bins, and seats found by search, on a few
rings that turn together: what one ring keeps of a difference, another can cancel.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dc_dask.kernel_tests.arithmetic.arrays import Indices, spans
from dc_dask.kernel_tests.arithmetic.permutations import (
    PERMUTATIONS_PER_SLICE,
    Purpose,
    draw_labels,
    draw_shifts,
    generator,
)
from dc_dask.stats.arrays import Floats

FEWEST_BINS = 4
MOST_RINGS = 4
SEAT_SEARCH_STEPS = 150
SEATINGS_WEIGHED_EVERY = 4
SEAT_SEARCH_RATE = 0.15
SEAT_SEARCH_DECIMALS = 9  # so that no machine's rounding picks other seats

# Leftover rows never move, so their share of a difference survives too.
HARMLESS_LEFTOVER = 0.005
LARGEST_RING_LEFTOVER = 0.04
# One uniform permutation in five keeps more of a difference than this over the root of the rows.
OFTEN_SURVIVING = 1.3
# A ring may have this share of the bins wanted, which leaves a choice of primes.
SMALLEST_RING_SHARE = 15 / 16


@dataclass(frozen=True)
class Bins:
    """`counts` bins of one `size` in samples of `rows` rows. After a sample's bins comes its leftover.

    If they are on a `ring`, it may be several `rings` of one length.
    """

    rows: tuple[int, int]
    size: int
    counts: tuple[int, int]
    ring: bool = False
    rings: int = 1

    @property
    def leftover(self) -> float:
        return 1 - self.size * (self.counts[0] / self.rows[0] + self.counts[1] / self.rows[1]) / 2

    def of(self, slots: Indices, sample: int) -> Indices:
        """Each slot's bin within its sample."""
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
            in_x = draw_labels(generator(seed, Purpose.LABELS, part.start), sum(self.counts), chosen, 1, 0)
            if part.start == 0:
                in_x[:, 0] = np.arange(len(in_x)) < self.counts[0]
            yield in_x

    def _rotations(self, permutations: int, seed: int) -> Iterator[NDArray]:
        in_x = _seats(*self.counts, self.rings)
        length = in_x.shape[1]
        rotated = np.lib.stride_tricks.sliding_window_view(np.tile(in_x, 2), length, axis=1)
        seats = np.divmod(np.argsort(~in_x.ravel(), kind="stable"), length)
        yield rotated[seats].take(draw_shifts(seed, length, permutations), axis=1)

    def surviving_shares(self) -> Floats:
        """For each rotation of a ring but the identity, the share of a difference that survives it."""
        moved = self.counts[0] - _overlaps(_seats(*self.counts, self.rings))[1:]
        return np.abs(1 - moved * self.size * (1 / self.rows[0] + 1 / self.rows[1]))


def _overlaps(in_x: NDArray[np.bool_]) -> Floats:
    return np.fft.irfft((np.abs(np.fft.rfft(in_x)) ** 2).sum(axis=0), in_x.shape[1]).round()


@functools.lru_cache
def _seats(x_bins: int, y_bins: int, rings: int) -> NDArray[np.bool_]:
    """Which seats of each ring are x's. They depend on the sizes alone, so any choice keeps the level."""
    seats = np.arange(x_bins + y_bins)
    if y_bins == x_bins + 1 and rings == 1 and _is_ring_prime(len(seats)):
        return np.isin(seats, seats[1:] ** 2 % len(seats))[None]
    # Equal overlaps mean a flat spectrum: step between that and having x_bins seats (Douglas-Rachford).
    height, found = math.sqrt(x_bins * y_bins / len(seats)), []
    guess = (np.random.default_rng(0).permutation(seats) < x_bins).astype(np.float64).reshape(rings, -1)
    for step in range(SEAT_SEARCH_STEPS):
        in_x = np.zeros(guess.shape, bool)
        in_x.flat[np.argsort(-guess, axis=None, kind="stable")[:x_bins]] = True
        if step % SEATINGS_WEIGHED_EVERY == 0:
            found.append(in_x)
        spectrum = np.fft.rfft(2 * in_x - guess)
        spectrum *= height / np.maximum(np.linalg.norm(spectrum, axis=0), 10.0**-SEAT_SEARCH_DECIMALS)
        spectrum[:, 0] = x_bins / rings
        guess += SEAT_SEARCH_RATE * (np.fft.irfft(spectrum, guess.shape[1]) - in_x)
        guess = guess.round(SEAT_SEARCH_DECIMALS)
    return min(found, key=lambda in_x: np.square(_overlaps(in_x)).sum())


def _is_ring_prime(count: int) -> bool:
    return count % 4 == 3 and all(count % divisor for divisor in range(3, math.isqrt(count) + 1, 2))


@functools.lru_cache
def plan_bins(m: int, n: int, wanted: int, permutations: int) -> Bins:
    """About `wanted` bins for samples of one size, and otherwise twice that, which no sample exceeds."""
    smaller = min(m, n)
    largest = max(1, min(round((m + n) / wanted), smaller // FEWEST_BINS))
    fewest_seats = max(int(wanted * SMALLEST_RING_SHARE), permutations + 1)
    if largest > 1 and (ring := _plan_ring(m, n, fewest_seats, 2 * wanted)):
        return ring
    # Rounding the size down leaves room for two rings, unless the larger sample would get too many bins.
    ideal = (m + n) / (2 * wanted)
    has_room = ideal >= 2 and max(m, n) // int(ideal) <= 2 * wanted
    largest = max(1, min(largest, int(ideal) if has_room else round(ideal)))
    fewest = smaller // largest
    sizes = [largest, *(smaller // count for count in range(fewest + 1, min(2 * fewest, smaller) + 1))]
    size = min(sizes, key=lambda size: max(smaller % size, 2 * HARMLESS_LEFTOVER * smaller))
    x_bins, y_bins = min(m // size, 2 * wanted), min(n // size, 2 * wanted)
    rings = min((x_bins + y_bins) // (permutations + 1), MOST_RINGS)
    if size == 1 or not rings:
        return Bins((m, n), size, (x_bins, y_bins))
    spare = (x_bins + y_bins) % rings
    counts = (x_bins - spare, y_bins) if x_bins > y_bins else (x_bins, y_bins - spare)
    return Bins((m, n), size, counts, ring=True, rings=rings)


def _plan_ring(m: int, n: int, fewest: int, most: int) -> Bins | None:
    """The smallest ring whose leftover keeps less of a difference than uniform permutations often do."""
    harmless = max(HARMLESS_LEFTOVER, OFTEN_SURVIVING / math.sqrt(m + n))
    rings = [
        Bins((m, n), min(m // (prime // 2), n // (prime // 2 + 1)), (prime // 2, prime // 2 + 1), ring=True)
        for prime in range(fewest | 3, most, 4)
        if _is_ring_prime(prime)
    ]
    usable = [ring for ring in rings if ring.leftover <= LARGEST_RING_LEFTOVER]
    return min(usable, key=lambda ring: max(ring.leftover, harmless), default=None)
