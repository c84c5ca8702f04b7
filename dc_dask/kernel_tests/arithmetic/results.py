"""What a test computes, and what it returns."""

import math
from dataclasses import dataclass, field

import numpy as np

from dc_dask.stats.arrays import Floats


@dataclass(frozen=True)
class Statistics:
    """The observed statistic and the permuted ones. Values within `rounding` of the observed are ties."""

    observed: float
    permuted: Floats
    rounding: float

    @classmethod
    def from_squares(cls, squares: Floats, error: float) -> Statistics:
        """`squares` starts with the observed one. Ties are judged on squares, as a root magnifies error."""
        roots = np.sqrt(np.maximum(squares, 0.0)) + 0.0  # adding zero turns −0.0 into 0.0
        observed = float(roots[0])
        return cls(observed, roots[1:], observed - math.sqrt(max(0.0, observed**2 - error)))


@dataclass(frozen=True)
class TestResult:
    """The outcome of a test.

    Attributes:
        reject: Whether the null is rejected: `pvalue <= alpha`, or `alpha**2` for a dp test with noise.
        statistic: The statistic on the data. A dp test's includes its noise.
        quantile: The permutation quantile, before any margin.
        threshold: The value that the statistic must exceed.
        pvalue: Valid whatever was done to `robustness` rows.
        sensitivity: The most that one row can move the statistic.
        null_distribution: The statistic under each permutation, read-only.
        method: The method that ran.
        max_robustness: The largest `robustness` that still rejects. None if none does, and for dp tests.
    """

    __test__ = False  # the name would make pytest collect it

    reject: bool
    statistic: float
    quantile: float
    threshold: float
    pvalue: float
    sensitivity: float
    null_distribution: Floats = field(repr=False, compare=False)
    method: str
    max_robustness: int | None

    def __post_init__(self) -> None:
        self.null_distribution.setflags(write=False)
