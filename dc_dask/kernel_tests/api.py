"""The hypothesis tests on rows of numbers. docs/tests.md is the reference."""

from typing import Any

from dc_dask.kernel_tests.arithmetic.results import TestResult
from dc_dask.kernel_tests.arithmetic.scales import Bandwidth
from dc_dask.kernel_tests.arithmetic.verdicts import Rule
from dc_dask.kernel_tests.graphs.custom import Statistic
from dc_dask.kernel_tests.options import MARGINS, NULLS, Options, kernel_options, one_of, positive
from dc_dask.kernel_tests.running import run_custom_test, run_kernel_test


def dcmmd(
    x: Any,
    y: Any,
    robustness: int,
    *,
    alpha: float = 0.05,
    permutations: int = 500,
    kernel: str = "gaussian",
    bandwidth: Bandwidth = "auto",
    method: str = "auto",
    margin: str = "published",
    seed: int | None = 0,
    progress: bool = False,
) -> TestResult:
    """Test whether x and y come from one distribution, when `robustness` rows may have been corrupted.

    Args:
        x, y: Rows of numbers, 1-D or 2-D: NumPy, pandas, a Dask array or a Dask frame.
        robustness: How many rows, in both samples together, may have been replaced by anything.
        alpha: The most that the chance of a false alarm may be.
        permutations: How many to draw.
        kernel: "gaussian", "laplace" or "imq".
        bandwidth: A number, or "auto" to fit column scales and a bandwidth to the rows.
        method: "exact", "grouped" (the same statistic, cheaper permutations), "nystrom" (linear time), or
            "auto" to choose by size.
        margin: "published" for the paper's rule, or "sharp", which gains power on large samples.
        seed: Fixes the result for any chunking and scheduler. None draws fresh entropy.
        progress: Show a bar on standard error.

    Raises:
        InsufficientDataError: No data could make the test reject with so few rows or permutations.
        ValueError: The test does not reject, but more than `robustness` rows hold NaN or infinity.
    """
    options = kernel_options(
        "mmd",
        robustness=robustness,
        alpha=alpha,
        permutations=permutations,
        kernel=kernel,
        bandwidth=bandwidth,
        method=method,
        margin=one_of("margin", margin, MARGINS),
        seed=seed,
        progress=progress,
    )
    return run_kernel_test(x, y, options)


def dchsic(
    x: Any,
    y: Any,
    robustness: int,
    *,
    alpha: float = 0.05,
    permutations: int = 500,
    kernel: str | tuple[str, str] = "gaussian",
    bandwidth: Bandwidth | tuple[Bandwidth, Bandwidth] = "auto",
    method: str = "auto",
    margin: str = "published",
    seed: int | None = 0,
    progress: bool = False,
) -> TestResult:
    """Test whether x and y are independent, when `robustness` pairs may have been corrupted.

    Rows are paired by position. The arguments are those of `dcmmd`; `kernel` and `bandwidth` also take one
    value for x and one for y.
    """
    options = kernel_options(
        "hsic",
        robustness=robustness,
        alpha=alpha,
        permutations=permutations,
        kernel=kernel,
        bandwidth=bandwidth,
        method=method,
        margin=one_of("margin", margin, MARGINS),
        seed=seed,
        progress=progress,
    )
    return run_kernel_test(x, y, options)


def dpmmd(
    x: Any,
    y: Any,
    robustness: int,
    *,
    alpha: float = 0.05,
    permutations: int = 500,
    kernel: str = "gaussian",
    bandwidth: Bandwidth = "auto",
    method: str = "auto",
    seed: int | None = 0,
    progress: bool = False,
) -> TestResult:
    """The paper's baseline for `dcmmd`: noise in place of a margin, and rejection at `alpha**2`.

    The noise follows from the seed, so the result is robust but not private.
    """
    options = kernel_options(
        "mmd",
        robustness=robustness,
        alpha=alpha,
        permutations=permutations,
        kernel=kernel,
        bandwidth=bandwidth,
        method=method,
        margin=None,
        seed=seed,
        progress=progress,
    )
    return run_kernel_test(x, y, options)


def dphsic(
    x: Any,
    y: Any,
    robustness: int,
    *,
    alpha: float = 0.05,
    permutations: int = 500,
    kernel: str | tuple[str, str] = "gaussian",
    bandwidth: Bandwidth | tuple[Bandwidth, Bandwidth] = "auto",
    method: str = "auto",
    seed: int | None = 0,
    progress: bool = False,
) -> TestResult:
    """The paper's baseline for `dchsic`, built as `dpmmd` is."""
    options = kernel_options(
        "hsic",
        robustness=robustness,
        alpha=alpha,
        permutations=permutations,
        kernel=kernel,
        bandwidth=bandwidth,
        method=method,
        margin=None,
        seed=seed,
        progress=progress,
    )
    return run_kernel_test(x, y, options)


def dc_test(
    x: Any,
    y: Any,
    statistic: Statistic,
    *,
    sensitivity: float,
    robustness: int,
    null: str = "same_distribution",
    alpha: float = 0.05,
    permutations: int = 500,
    seed: int | None = 0,
    progress: bool = False,
) -> TestResult:
    """The DC procedure for any statistic whose large values speak against the null.

    Args:
        statistic: `f(x, y) -> float`. It gets float64 NumPy arrays with the dimensions of x and y.
        sensitivity: The most that replacing one row, by anything, can move the statistic under any
            permutation. The guarantee is void if this is too small.
        null: "same_distribution" permutes the pooled rows, and "independent" permutes y against x.

    The other arguments are those of `dcmmd`.
    """
    if not callable(statistic):
        raise TypeError(f"statistic must be a function f(x, y) -> float, not {statistic!r:.80}.")
    rule = Rule.published(positive("sensitivity", sensitivity))
    paired = one_of("null", null, NULLS) == "independent"
    options = Options.checked(
        robustness=robustness, alpha=alpha, permutations=permutations, seed=seed, progress=progress
    )
    return run_custom_test(x, y, statistic, rule, paired, options)
