"""The tests that need no kernel. docs/tests.md is the reference."""

from dataclasses import dataclass
from typing import Any

from dc_dask.kernel_tests.graphs.inputs import column_names
from dc_dask.learned_tests.running import checked_options, run_test


@dataclass(frozen=True)
class LearnedResult:
    """The outcome of a learned test. Columns are named by a frame's labels, and otherwise by position.

    Attributes:
        reject: Whether the null is rejected: `pvalue <= alpha`.
        pvalue: Valid whatever was done to `robustness` tested rows.
        max_robustness: The largest `robustness` that still rejects. None if none does.
    """

    reject: bool
    pvalue: float
    max_robustness: int | None


@dataclass(frozen=True)
class TwoSampleTestResult(LearnedResult):
    """`columns` carry the difference, strongest first. It is empty unless the test rejects."""

    columns: tuple[Any, ...]


@dataclass(frozen=True)
class IndependenceTestResult(LearnedResult):
    """`x_columns` and `y_columns` carry the dependence, strongest first. A pass has none."""

    x_columns: tuple[Any, ...]
    y_columns: tuple[Any, ...]

    @property
    def columns(self) -> tuple[Any, ...]:
        return self.x_columns + self.y_columns


def two_sample_test(
    x: Any,
    y: Any,
    robustness: int,
    *,
    alpha: float = 0.05,
    groups: tuple[Any, Any] | None = None,
    seed: int | None = 0,
    progress: bool = False,
) -> TwoSampleTestResult:
    """Test whether x and y come from one distribution, when `robustness` rows may have been corrupted.

    It learns how the samples differ from some rows set aside, and tests that on the others. Bad rows among
    those set aside must have been made without sight of the tested ones; `dcmmd` has no such condition.

    Args:
        x, y: Rows of numbers, 1-D or 2-D: NumPy, pandas, a Dask array or a Dask frame.
        robustness: How many rows, in both samples together, may have been replaced by anything.
        alpha: The most that the chance of a false alarm may be.
        groups: For rows that come in clusters, a pair of arrays: the cluster of each row of x, and of y.
            `robustness` then counts clusters.
        seed: Fixes the result for any chunking and scheduler. None draws fresh entropy.
        progress: Show a bar on standard error.

    Raises:
        InsufficientDataError: No data could make the test reject with so few rows.
        ValueError: The test does not reject, but more than `robustness` rows hold NaN or infinity.
    """
    options = checked_options(robustness, alpha, seed, progress)
    if groups is not None and not (isinstance(groups, tuple | list) and len(groups) == 2):
        raise ValueError(
            "groups must be a pair of arrays: the cluster of each row of x, and of each row of y."
        )
    found = run_test(x, y, groups, options, paired=False)
    return TwoSampleTestResult(
        found.reject, found.pvalue, found.max_robustness, column_names(x, found.columns[0])
    )


def independence_test(
    x: Any,
    y: Any,
    robustness: int,
    *,
    alpha: float = 0.05,
    groups: Any = None,
    seed: int | None = 0,
    progress: bool = False,
) -> IndependenceTestResult:
    """Test whether x and y are independent, when `robustness` pairs may have been corrupted.

    Rows are paired by position. The arguments and the promise are those of `two_sample_test`, except that
    `groups` is one array, with the cluster of each pair.
    """
    options = checked_options(robustness, alpha, seed, progress)
    found = run_test(x, y, None if groups is None else [groups], options, paired=True)
    names = map(column_names, (x, y), found.columns, strict=True)
    return IndependenceTestResult(found.reject, found.pvalue, found.max_robustness, *names)
