"""Fits column scales and a bandwidth to a sample of rows, and bounds what forged rows did to that fit."""

import math
import sys
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dc_dask.kernel_tests.arithmetic.arrays import Indices, spans
from dc_dask.kernel_tests.arithmetic.kernels import FLOAT64_REACH, Space
from dc_dask.stats.arrays import Floats
from dc_dask.stats.jit import jit

Bandwidth = float | Literal["auto"]

# A scale averages the shortest windows that hold these shares of a column, beyond its commonest value.
# No share is much harder to move. Many windows keep the scale of a discrete column from jumping, so a
# sample gets as many as it can search in about the same time.
LEAST_WINDOW_SHARE, MOST_WINDOW_SHARE = 0.35, 0.7
FEWEST_WINDOWS, MOST_WINDOWS = 8, 128
WINDOW_CELLS = 2**21
# Ties count as at least this share of the rows, so that forging a few of them moves no window.
LEAST_TIED_SHARE = 1 / 8
# A column that leaves its commonest value less often has no scale that a few rows could not forge.
SPARSE_SHARE = 1 / 16

# The bandwidth is √2 to a whole power, so that forged rows can choose among only a few.
LARGEST_BANDWIDTH_STEP = 64
DISTANCE_CELLS = 2**16  # pairs are measured a few at a time, to stay in cache

# A scale that may be further than a factor 2 from the clean one is loose: it counts as freely chosen.
# It is then within that factor of a power of 4, and float64 has only so many of those.
LARGEST_STRETCH = math.log(2)
POWERS_OF_FOUR = 1100
FLOAT64_VALUES = 2.0**64
# The share of α that is kept for fits with loose columns.
LOOSE_WEIGHT = 0.01

# The chance that the sampled pairs mislead about the kernel values of all pairs.
MISLEADING_PAIRS = 1e-5
# The most that a kernel value moves when no scale's logarithm moves by more than 1.
KERNEL_SLOPE = 2 / math.e


@dataclass(frozen=True)
class Leeway:
    """How far forged rows can have moved a fit. The default is none at all.

    They chose one of exp(`log_choices`) kernels that clean rows define, and then changed the logarithm of
    each column's scale by up to its entry in `stretches`.
    """

    log_choices: float = 0.0
    stretches: Floats = field(default_factory=lambda: np.zeros(0))

    def __add__(self, other: Leeway) -> Leeway:
        return Leeway(self.log_choices + other.log_choices, np.append(self.stretches, other.stretches))


class GapBounds(NamedTuple):
    """The most that the mean and the variance of 1 − k can be, over all pairs of clean rows."""

    mean: float
    variance: float


@dataclass(frozen=True)
class SortedColumns:
    """Each row of `values` is a column of the sample, and `ties` counts its commonest value."""

    values: Floats
    ties: Indices

    @classmethod
    def of(cls, rows: Floats) -> SortedColumns:
        values = np.array(rows.T, order="C")
        values[~np.isfinite(values)] = np.inf
        values.sort()
        return cls(values, _longest_runs(values))

    @property
    def rows(self) -> int:
        return self.values.shape[1]

    @property
    def medians(self) -> Floats:
        return np.nan_to_num(self.values[:, (self.rows - 1) // 2], posinf=0)

    def sparse(self, extra_ties: int = 0) -> NDArray[np.bool_]:
        return self.ties + extra_ties > (1 - SPARSE_SHARE) * self.rows

    def log_scales(self, shift: int = 0) -> Floats:
        """With a `shift` of r or −r, the most or the least that replacing r rows could make them."""
        windows = min(max(WINDOW_CELLS // self.values.size, FEWEST_WINDOWS), MOST_WINDOWS)
        shares = np.linspace(LEAST_WINDOW_SHARE, MOST_WINDOW_SHARE, windows)
        tied = np.clip(self.ties + shift, LEAST_TIED_SHARE * self.rows, self.rows)[:, None]
        held = np.floor(tied + shares * (self.rows - tied)).astype(np.int64) + 1 + shift
        with np.errstate(divide="ignore", over="ignore"):
            return np.log(_shortest_windows(self.values, held).mean(axis=1))


@dataclass(frozen=True)
class ScaleFit:
    """`distances` are those of disjoint pairs of scaled rows: the positive ones, in ascending order.

    Of the other pairs, so many are `equal`; the rest hold NaN.
    """

    columns: SortedColumns
    log_scales: Floats
    distances: Floats
    equal: int
    kernel: str

    @classmethod
    def of(cls, rows: Floats, order: Indices, kernel: str) -> ScaleFit:
        """`order` is a random one, and pairs the rows."""
        columns, pairs = SortedColumns.of(rows), order[: len(order) // 2 * 2].reshape(-1, 2)
        log_scales, sparse, distances = columns.log_scales(), columns.sparse(), np.empty(len(pairs))
        with np.errstate(over="ignore", invalid="ignore"):
            factor, commonest = np.where(sparse, 1, np.exp(-log_scales)), columns.medians[sparse]
            for part in spans(len(pairs), max(1, DISTANCE_CELLS // rows.shape[1])):
                ends = rows.take(pairs[part].T, axis=0)
                ends[..., sparse] = np.sign(ends[..., sparse] - commonest)
                steps = (ends[0] - ends[1]) * factor
                distances[part] = np.linalg.norm(steps, ord=1 if kernel == "laplace" else 2, axis=1)
        return cls(
            columns, log_scales, np.sort(distances[distances > 0]), int((distances == 0).sum()), kernel
        )

    def space(self) -> Space:
        """A sparse column counts only as below, at or above its commonest value."""
        bandwidth, sparse = math.sqrt(2) ** self._bandwidth_step(), self.columns.sparse()
        with np.errstate(over="ignore"):
            factor = np.where(sparse, np.inf, np.exp(-self.log_scales) / bandwidth)
        factor = np.clip(factor, sys.float_info.min, sys.float_info.max)
        return Space(
            self.kernel, self.columns.medians, factor, np.where(sparse, 1 / bandwidth, FLOAT64_REACH)
        )

    def leeway(self, forged: int) -> Leeway:
        """Another forgery of the same clean rows differs from this one in up to twice `forged` rows."""
        columns, between_forgeries = self.columns, 2 * forged
        stretches = self._stretches(forged)
        loose_scales = np.count_nonzero(stretches > LARGEST_STRETCH)
        loose_centres = np.count_nonzero(columns.sparse() & (2 * (columns.ties - forged) <= columns.rows))
        either_kind = np.count_nonzero(
            columns.sparse(between_forgeries) != columns.sparse(-between_forgeries)
        )
        stretch = math.inf if loose_centres else float(self._stretches(between_forgeries).max())
        highest = self._bandwidth_step(between_forgeries, stretch)
        bandwidths = highest - self._bandwidth_step(-between_forgeries, -stretch) + 1
        weight = LOOSE_WEIGHT / (2 * len(stretches))  # of each column's loose scale, and of its centre
        log_choices = (
            LOOSE_WEIGHT
            + loose_scales * math.log(POWERS_OF_FOUR / weight)
            + loose_centres * math.log(FLOAT64_VALUES / weight)
            + either_kind * math.log(2)
            + math.log(bandwidths)
        )
        return Leeway(log_choices, np.minimum(stretches, LARGEST_STRETCH))

    def gap_bounds(self, forged: int, stretch: float) -> GapBounds:
        """They hold for a kernel within `stretch` of this one, except with chance MISLEADING_PAIRS."""
        pairs, (known, mean, square) = self.columns.rows // 2, self._centred_gaps
        if not pairs:
            return GapBounds(1.0, 0.25)
        by_chance = 2 * math.sqrt(math.log(3 / MISLEADING_PAIRS) / pairs)
        # Gaps less ½ range over 1, and their squares over ¼. A stretch moves neither more than a gap.
        unknown, stretched = (forged + pairs - known) / pairs + by_chance, KERNEL_SLOPE * stretch
        variance = square + unknown / 4 + stretched - max(0.0, abs(mean) - unknown - stretched) ** 2
        return GapBounds(min(1.0, 0.5 + mean + unknown + stretched), min(0.25, variance))

    @cached_property
    def _centred_gaps(self) -> tuple[int, float, float]:
        """How many pairs are finite; and their part of the mean of ½ − k, and of its square."""
        finite = np.pad(self.distances[np.isfinite(self.distances)], (self.equal, 0))
        with np.errstate(over="ignore", under="ignore"):
            scaled = finite / math.sqrt(2) ** self._bandwidth_step()
            exponents = scaled if self.kernel == "laplace" else scaled**2
            centred = 0.5 - ((1 + exponents) ** -0.5 if self.kernel == "imq" else np.exp(-exponents))
        pairs = max(1, self.columns.rows // 2)
        return len(finite), float(centred.sum()) / pairs, float(centred @ centred) / pairs

    def _stretches(self, forged: int) -> Floats:
        least, most = self.columns.log_scales(-forged), self.columns.log_scales(forged)
        with np.errstate(invalid="ignore"):
            stretches = np.maximum(most - self.log_scales, self.log_scales - least)
        return np.where(self.columns.sparse(), 0, np.where(np.isnan(stretches), np.inf, stretches))

    def _bandwidth_step(self, shift: int = 0, stretch: float = 0.0) -> int:
        """That of the median distance, or of the one `shift` places from it and stretched."""
        index = (len(self.distances) - 1) // 2 + shift
        if math.isinf(stretch) or not 0 <= index < len(self.distances):
            return LARGEST_BANDWIDTH_STEP * int(np.sign(shift))
        step = 2 * (math.log(self.distances[index]) + stretch) / math.log(2)
        return round(min(max(step, -LARGEST_BANDWIDTH_STEP), LARGEST_BANDWIDTH_STEP))


def unscaled_space(rows: Floats, kernel: str, bandwidth: float) -> Space:
    """The rows give only the centre, which affects nothing but rounding."""
    width, factor = rows.shape[1], min(1 / bandwidth, sys.float_info.max)
    return Space(
        kernel, SortedColumns.of(rows).medians, np.full(width, factor), np.full(width, FLOAT64_REACH)
    )


@jit
def _longest_runs(columns: Floats) -> Indices:
    longest = np.ones(len(columns), np.int64)
    for c in range(len(columns)):
        values, following, run, most = columns[c], columns[c, 1:], 1, 1
        for i in range(len(following)):
            run = run + 1 if following[i] - values[i] == 0 else 1  # infinities don't tie
            most = max(most, run)
        longest[c] = most
    return longest


@jit
def _shortest_windows(columns: Floats, held: Indices) -> Floats:
    """For each sorted column, the widths of the shortest intervals with so many of its finite values."""
    # Widths are compared as their bits, which vectorises, and puts NaN after infinity.
    widths = np.zeros(held.shape, np.uint64)
    for c in range(len(columns)):
        values = columns[c]
        for w in range(held.shape[1]):
            ends = values[max(held[c, w], 1) - 1 :]
            shortest = np.float64(np.inf).view(np.uint64)
            for i in range(len(ends)):
                shortest = min(shortest, np.float64(abs(ends[i] - values[i])).view(np.uint64))
            widths[c, w] = shortest
    return widths.view(np.float64)
