"""The decision rule, shared by every test and check. docs/method.md has the proofs."""

import math
import sys
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SMALLEST_PVALUE = sys.float_info.min
# The sharp rule's split of α. The ceiling gets little, since it rises only slowly as its level falls.
PERMUTATION_WEIGHT = 0.8
CEILING_WEIGHT = 0.2


@dataclass(frozen=True)
class Margin:
    """The most that the tolerated rows can raise the observed statistic, and lower a permuted one."""

    observed: float
    permuted: float

    @property
    def total(self) -> float:
        return self.observed + self.permuted

    def __add__(self, other: Margin) -> Margin:
        return Margin(self.observed + other.observed, self.permuted + other.permuted)

    def __mul__(self, factor: float) -> Margin:
        return Margin(self.observed * factor, self.permuted * factor)


@dataclass(frozen=True)
class Ceiling:
    """A tail bound on the statistic of clean rows under the null, which needs no permutations."""

    scale: float
    spread: float

    def at(self, level: float) -> float:
        """The value that the clean statistic exceeds with chance at most `level`."""
        return self.scale * (1 + math.sqrt(self.spread * math.log(1 / level)))

    def pvalue(self, statistic: float) -> float:
        excess = max(0.0, statistic / self.scale - 1)
        return max(SMALLEST_PVALUE, math.exp(-(excess**2) / self.spread))


def mmd_sensitivity(m: int, n: int) -> float:
    return math.sqrt(2) / min(m, n)


def hsic_sensitivity(n: int) -> float:
    return 4 * (n - 1) / n**2


def published_margin(sensitivity: float) -> Margin:
    """The paper's margin for one corrupted row; multiply it by the number of rows."""
    return Margin(sensitivity, sensitivity)


def hsic_sharp_margin(n: int) -> Margin:
    """The sharp margin for one corrupted pair. For MMD the published margin is already sharp."""
    return Margin(math.sqrt(6) * (n - 1) / n**2, hsic_sensitivity(n))


def mmd_ceiling(m: int, n: int) -> Ceiling:
    return Ceiling(math.sqrt(1 / m + 1 / n), 1 + 1 / min(m, n))


def hsic_ceiling(n: int) -> Ceiling:
    return Ceiling(1 / math.sqrt(n), 2.0)


def count_reaching(statistic: float, permuted: NDArray[np.float64], margin: Margin, rounding: float) -> int:
    """How many permuted statistics reach the observed one once the margin is added.

    `rounding` bounds the arithmetic error of the statistics: values that close count as ties.
    """
    return int(np.count_nonzero(~(permuted + margin.total + rounding < statistic)))


def permutation_pvalue(
    statistic: float, permuted: NDArray[np.float64], margin: Margin, rounding: float
) -> float:
    return (1 + count_reaching(statistic, permuted, margin, rounding)) / (len(permuted) + 1)


def permutation_quantile(statistic: float, permuted: NDArray[np.float64], level: float) -> float:
    """The ⌈(B+1)(1−level)⌉-th smallest of the observed and the B permuted statistics."""
    values = np.sort(np.append(permuted, statistic))
    # Counted as the p-value is, so that the two can't disagree by rounding.
    above = int(np.count_nonzero(np.arange(1, len(values)) / len(values) <= level))
    return float(values[len(values) - 1 - above])


def sharp_pvalue(statistic: float, margin: Margin, ceiling: Ceiling, by_permutation: float = 1.0) -> float:
    """The sharp rule's p-value. Leave `by_permutation` at 1 when no permutations were drawn."""
    by_ceiling = ceiling.pvalue(statistic - margin.observed)
    return min(1.0, by_permutation / PERMUTATION_WEIGHT, by_ceiling / CEILING_WEIGHT)


def sharp_threshold(margin: Margin, ceiling: Ceiling, alpha: float, quantile: float = math.inf) -> float:
    """Where the sharp rule starts to reject; `quantile` is the permutations' at 0.8 alpha."""
    return margin.observed + min(quantile + margin.permuted, ceiling.at(CEILING_WEIGHT * alpha))
