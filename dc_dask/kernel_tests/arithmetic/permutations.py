"""Everything random in a test. Each draw is a function of the seed alone, so any worker can repeat it."""

import enum
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dc_dask.kernel_tests.arithmetic.arrays import Indices
from dc_dask.kernel_tests.arithmetic.kernels import Tile
from dc_dask.stats.jit import jit

PERMUTATIONS_PER_SLICE = 512

# Few bits mix slowly, so a deal of few rows gets more rounds, and never fewer bits than these.
FEW_ROWS = 2**16
ROUNDS, ROUNDS_FOR_FEW_ROWS = 4, 12
FEWEST_BITS = 8


class Purpose(enum.IntEnum):
    """Each has a stream of random numbers of its own."""

    DEAL = 0
    LABEL_COUNTS = 1
    LABELS = 2
    ORDERS = 3
    SHIFTS = 4
    NOISE = 5
    FIT_SAMPLE = 6
    FIT_ORDER = 7


def generator(seed: int, purpose: Purpose, *part: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(purpose), *part)))


@dataclass(frozen=True)
class Deal:
    """A random order of `rows` rows that needs no memory: each position maps to a slot, and back."""

    rows: int
    keys: NDArray[np.uint64]

    @classmethod
    def draw(cls, rows: int, seed: int, sample: int = 0, purpose: Purpose = Purpose.DEAL) -> Deal:
        rounds = ROUNDS if rows > FEW_ROWS else ROUNDS_FOR_FEW_ROWS
        return cls(rows, generator(seed, purpose, sample).bit_generator.random_raw(rounds))

    def slots(self, start: int, stop: int) -> Indices:
        """The slots of the rows at positions `start` to `stop`."""
        return self._walk(start, stop, backward=False)

    def positions(self, start: int, stop: int) -> Indices:
        """The positions of the rows in slots `start` to `stop`."""
        return self._walk(start, stop, backward=True)

    def _walk(self, start: int, stop: int, *, backward: bool) -> Indices:
        bits = max(FEWEST_BITS, (self.rows - 1).bit_length())
        values = _feistel(np.arange(start, stop, dtype=np.uint64), self.keys, bits, backward)
        _walk_into_range(values, self.keys, bits, backward, self.rows)
        return values.view(np.int64)


@jit
def _feistel(values: NDArray[np.uint64], keys: NDArray[np.uint64], bits: int, backward: bool) -> NDArray:
    """A keyed bijection on numbers of `bits` bits, in place. Each round hashes one half into the other."""
    u = np.uint64
    low = (u(1) << u(bits // 2)) - u(1)
    high = ((u(1) << u(bits)) - u(1)) ^ low
    for step in range(len(keys)):
        turn = len(keys) - 1 - step if backward else step
        key = keys[turn]
        read, write = (low, high) if turn % 2 else (high, low)
        for i in range(len(values)):
            mixed = ((values[i] & read) + key) * u(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> u(29))) * u(0x94D049BB133111EB)
            values[i] ^= (mixed ^ (mixed >> u(32))) & write
    return values


@jit
def _walk_into_range(
    values: NDArray[np.uint64], keys: NDArray[np.uint64], bits: int, backward: bool, rows: int
) -> None:
    """Apply the bijection again to values past the last row, which leaves a bijection on the rows."""
    pending, count = np.arange(len(values)), len(values)
    moving = values.copy()
    while count:
        outside = 0
        for i in range(count):
            index, value = pending[i], moving[i]
            values[index] = value
            pending[outside], moving[outside] = index, value
            outside += value >= np.uint64(rows)
        count = outside
        _feistel(moving[:count], keys, bits, backward)


def draw_labels(rng: np.random.Generator, rows: int, chosen: Indices, yes: float, no: float) -> Tile:
    """A rows × len(chosen) matrix whose column b holds `yes` in a uniformly drawn set of chosen[b] rows."""
    cells = rows * len(chosen)
    draws = rng.bit_generator.random_raw((cells + 1) // 2).view(np.uint32)[:cells].reshape(rows, len(chosen))
    labels = np.empty(draws.shape, np.float32)
    _select(draws, chosen.astype(np.uint64), np.float32(yes), np.float32(no), labels)
    return labels


@jit
def _select(draws: NDArray[np.uint32], needed: NDArray[np.uint64], yes: float, no: float, out: Tile) -> None:
    """Selection sampling: a row is chosen with chance (rows still needed) / (rows still to come)."""
    for i in range(len(draws)):
        left = np.uint32(len(draws) - i)
        for b in range(len(needed)):
            taken = (np.uint64(draws[i, b]) * np.uint64(left)) >> np.uint64(32) < needed[b]
            needed[b] -= np.uint64(taken)
            out[i, b] = yes if taken else no


def draw_orders(seed: int, rows: int, part: slice) -> NDArray[np.uint32]:
    """Uniform permutations, one a row, numbered by `part`. Number 0 is the identity."""
    orders = np.tile(np.arange(rows), (part.stop - part.start, 1))
    drawn = orders[1:] if part.start == 0 else orders
    generator(seed, Purpose.ORDERS, part.start).permuted(drawn, axis=1, out=drawn)
    return orders.astype(np.uint32)


def draw_shifts(seed: int, period: int, permutations: int) -> Indices:
    """Shift 0, then distinct others. Drawing the others with replacement would void the level."""
    others = generator(seed, Purpose.SHIFTS).choice(period - 1, permutations, replace=False) + 1
    return np.concatenate([[0], others])
