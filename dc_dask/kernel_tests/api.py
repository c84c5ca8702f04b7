"""The hypothesis tests on rows of numbers. docs/tests.md is the reference."""

import bisect
import math
import numbers
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import dask

from dc_dask.kernel_tests.arithmetic import verdicts
from dc_dask.kernel_tests.arithmetic.kernels import KERNELS
from dc_dask.kernel_tests.arithmetic.results import TestResult
from dc_dask.kernel_tests.arithmetic.scales import Bandwidth
from dc_dask.kernel_tests.arithmetic.verdicts import MARGINS, Rule
from dc_dask.kernel_tests.graphs.custom import Statistic, compute_custom
from dc_dask.kernel_tests.graphs.fitting import OrderChangedError
from dc_dask.kernel_tests.graphs.hsic import compute_hsic
from dc_dask.kernel_tests.graphs.mmd import compute_mmd
from dc_dask.kernel_tests.graphs.plan import METHODS, Plan, make_plan, require_feasible
from dc_dask.kernel_tests.graphs.rows import open_samples
from dc_dask.stats.errors import InsufficientDataError

MAX_PERMUTATIONS = 100_000
NULLS = ("same_distribution", "independent")
LARGEST_STATISTIC = {"mmd": math.sqrt(2), "hsic": 0.5}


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
        bandwidth: A number, or "auto" to fit column scales and a bandwidth to rows that are then not tested.
        method: "exact", "grouped" (the same statistic, cheaper permutations), "nystrom" (linear time), or
            "auto" to choose by size.
        margin: "published" for the paper's rule, or "sharp", which gains power on large samples.
        seed: Fixes the result for any chunking and scheduler. None draws fresh entropy.
        progress: Show a bar on standard error.

    Raises:
        InsufficientDataError: No data could make the test reject with so few rows or permutations.
        ValueError: The test does not reject, but more than `robustness` rows hold NaN or infinity.
    """
    _choice("margin", margin, MARGINS)
    return _kernel_test(
        "mmd", x, y, robustness, alpha, permutations, kernel, bandwidth, method, margin, seed, progress
    )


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
    _choice("margin", margin, MARGINS)
    return _kernel_test(
        "hsic", x, y, robustness, alpha, permutations, kernel, bandwidth, method, margin, seed, progress
    )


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
    return _kernel_test(
        "mmd", x, y, robustness, alpha, permutations, kernel, bandwidth, method, None, seed, progress
    )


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
    return _kernel_test(
        "hsic", x, y, robustness, alpha, permutations, kernel, bandwidth, method, None, seed, progress
    )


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
    rule = Rule.published(_positive("sensitivity", sensitivity))
    paired = _choice("null", null, NULLS) == "independent"
    robustness, alpha, permutations, seed = _common(robustness, alpha, permutations, seed)
    verdicts.require_permutations(permutations, alpha)
    first, second = open_samples(x, y, paired=paired, progress=progress)

    def can_reject(rows: tuple[int, ...], robustness: int) -> bool:
        few = [min(count, MAX_PERMUTATIONS if not paired else 20) for count in rows]
        orders = math.factorial(few[0]) if paired else math.comb(sum(few), min(*few, 20))
        return 1 / orders <= alpha and robustness < sum(rows)

    _require_rows((len(first),) if paired else (len(first), len(second)), robustness, can_reject)
    values, nonfinite = compute_custom(
        first, second, statistic, paired=paired, permutations=permutations, seed=seed, progress=progress
    )
    return _unless_hidden(rule.decide(values, robustness, alpha, "exact"), nonfinite, robustness)


def _kernel_test(
    statistic: str,
    x: Any,
    y: Any,
    robustness: int,
    alpha: float,
    permutations: int,
    kernel: Any,
    bandwidth: Any,
    method: str,
    margin: str | None,
    seed: int | None,
    progress: bool,
) -> TestResult:
    """A dc test, or with no `margin` a dp test."""
    paired = statistic == "hsic"
    robustness, alpha, permutations, seed = _common(robustness, alpha, permutations, seed)
    kernels = _for_each_side("kernel", kernel, paired, lambda name: _choice("kernel", name, KERNELS))
    bandwidths = _for_each_side("bandwidth", bandwidth, paired, _bandwidth)
    _choice("method", method, METHODS)
    if margin != "sharp":  # the ceiling can reject without any permutations
        verdicts.require_permutations(
            permutations, alpha if margin else verdicts.private_level(robustness, alpha)
        )
    first, second = open_samples(x, y, paired=paired, progress=progress)

    def plan_for(rows: tuple[int, ...], method: str) -> Plan:
        widths = (first.width, second.width)
        return make_plan(statistic, method, rows, widths, kernels, bandwidths, permutations, seed)

    def can_reject(rows: tuple[int, ...], robustness: int) -> bool:
        return _can_reject(plan_for(rows, method), robustness, alpha, margin)

    rows = (len(first),) if paired else (len(first), len(second))
    plan = require_feasible(plan_for(rows, method))
    _require_rows(rows, robustness, can_reject)
    compute = compute_hsic if paired else compute_mmd
    try:
        values, nonfinite = compute(first, second, plan, progress)
    except OrderChangedError:  # as after a shuffle; rows that were fitted on must not be tested
        values, nonfinite = compute(
            *open_samples(*dask.persist(x, y), paired=paired, progress=progress), plan, progress
        )
    rule = _rule(plan, margin)
    if margin is None:
        result = verdicts.decide_privately(values, rule.sensitivity, robustness, alpha, plan.method, seed)
    else:
        result = rule.decide(values, robustness, alpha, plan.method)
    return _unless_hidden(result, nonfinite, robustness)


def _rule(plan: Plan, margin: str | None) -> Rule:
    if plan.statistic == "mmd":
        return Rule.for_mmd(*plan.tested, sharp=margin == "sharp")
    return Rule.for_hsic(*plan.tested, sharp=margin == "sharp")


def _can_reject(plan: Plan, robustness: int, alpha: float, margin: str | None) -> bool:
    """Whether the plainest data of this size would be rejected."""
    if min(plan.tested) < 1:
        return False
    rule, largest = _rule(plan, margin), LARGEST_STATISTIC[plan.statistic]
    relative_margin = (rule.margin * robustness).total / largest if margin else 0.0
    if plan.statistic == "hsic":
        by_permutation = verdicts.paired_pvalue(plan.tested[0], relative_margin)
    elif plan.bins.ring:
        by_permutation = float((plan.bins.surviving_shares() + relative_margin >= 1).mean())
    else:
        by_permutation = verdicts.separated_pvalue(*plan.bins.counts, relative_margin)
    by_permutation = max(by_permutation, 1 / (plan.permutations + 1))
    return rule.combine(largest, robustness, by_permutation) <= alpha


def _require_rows(
    rows: tuple[int, ...], robustness: int, can_reject: Callable[[tuple[int, ...], int], bool]
) -> None:
    if can_reject(rows, robustness):
        return
    enough = bisect.bisect_left(
        range(2**62),
        True,
        key=lambda least: can_reject(tuple(max(count, least) for count in rows), robustness),
    )
    advice = f"at least {enough:,} {'pairs' if len(rows) == 1 else 'rows in each sample'}"
    if can_reject(rows, 0):
        most = bisect.bisect_left(range(robustness), True, key=lambda count: not can_reject(rows, count)) - 1
        advice += f", or robustness of at most {most:,}"
    sizes = " and ".join(f"{count:,}" for count in rows)
    raise InsufficientDataError(
        f"With {sizes} rows and robustness={robustness}, no data could make the test reject. "
        f"It needs {advice}."
    )


def _unless_hidden(result: TestResult, nonfinite: int, robustness: int) -> TestResult:
    if nonfinite > robustness and not result.reject:
        raise ValueError(
            f"{nonfinite:,} row(s) hold NaN or infinity, more than robustness={robustness}, and could hide a "
            "real effect. Drop or repair those rows or their columns, or raise robustness."
        )
    return result


def _common(robustness: Any, alpha: Any, permutations: Any, seed: Any) -> tuple[int, float, int, int]:
    if not 0 < _real("alpha", alpha) < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha}.")
    return (
        _count("robustness", robustness, 0, 2**53),
        float(alpha),
        _count("permutations", permutations, 1, MAX_PERMUTATIONS),
        secrets.randbits(128) if seed is None else _count("seed", seed, 0, math.inf),
    )


def _real(name: str, value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r:.80}.")
    return value


def _count(name: str, value: Any, least: int, most: float) -> int:
    if not least <= _real(name, value) < math.inf or value != int(value):
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value}.")
    if value > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value:,}.")
    return int(value)


def _positive(name: str, value: Any) -> float:
    if not 0 < _real(name, value) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}.")
    return float(value)


def _choice(name: str, value: Any, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"Unknown {name} {value!r:.80}. Use one of: {', '.join(map(repr, options))}.")
    return value


def _bandwidth(value: Any) -> Bandwidth:
    if not isinstance(value, str):
        return _positive("bandwidth", value)
    if value != "auto":
        raise ValueError(f"bandwidth must be a positive number or 'auto', not {value!r:.80}.")
    return "auto"


def _for_each_side(name: str, value: Any, paired: bool, check: Callable[[Any], Any]) -> tuple[Any, Any]:
    if not isinstance(value, tuple | list):
        return check(value), check(value)
    if not paired:
        raise ValueError(f"A two-sample test takes one {name} for both samples, not {value!r:.80}.")
    if len(value) != 2:
        raise ValueError(f"{name} must be one value or an (x, y) pair, not {value!r:.80}.")
    return check(value[0]), check(value[1])
