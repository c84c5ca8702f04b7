"""Takes a test from its input to its result."""

from dataclasses import dataclass
from typing import Any

from dc_dask.kernel_tests import sufficiency
from dc_dask.kernel_tests.arithmetic import verdicts
from dc_dask.kernel_tests.arithmetic.columns import ColumnCounts
from dc_dask.kernel_tests.arithmetic.results import Statistics, TestResult
from dc_dask.kernel_tests.arithmetic.scales import ScaleFit
from dc_dask.kernel_tests.arithmetic.verdicts import Rule
from dc_dask.kernel_tests.graphs.custom import Statistic, compute_custom
from dc_dask.kernel_tests.graphs.fitting import fit_kernels
from dc_dask.kernel_tests.graphs.hsic import compute_hsic
from dc_dask.kernel_tests.graphs.inputs import open_inputs
from dc_dask.kernel_tests.graphs.mmd import compute_mmd
from dc_dask.kernel_tests.graphs.plan import KernelPlan, make_plan, require_feasible
from dc_dask.kernel_tests.options import KernelOptions, Options
from dc_dask.stats.errors import InsufficientDataError


@dataclass(frozen=True)
class Measurement:
    """All that a kernel test learns from the rows. Any robustness and margin can be judged from it."""

    plan: KernelPlan
    scales: list[ScaleFit]
    columns: ColumnCounts | None
    statistics: Statistics
    nonfinite: int


def run_kernel_test(x: Any, y: Any, options: KernelOptions) -> TestResult:
    found = measure(x, y, options)
    rule, values = found.plan.rule(found.scales, found.columns), found.statistics
    robustness, alpha = options.robustness, options.alpha
    if options.margin is None:
        result = rule.decide_privately(values, robustness, alpha, found.plan.method, options.seed)
    else:
        result = rule.decide(values, robustness, alpha, found.plan.method)
    sufficiency.refuse_hidden_effect(result.reject, found.nonfinite, robustness)
    if not result.reject:
        _refuse_loose_scales(found, rule)
    return result


def measure(x: Any, y: Any, options: KernelOptions) -> Measurement:
    if options.margin is None:
        level = verdicts.private_level(options.robustness, options.alpha)
        sufficiency.require_permutations(options.permutations, level)
    elif options.margin == "published":  # the sharp rule can reject without any permutations
        sufficiency.require_permutations(options.permutations, options.alpha)
    first, second = open_inputs(x, y, paired=options.paired, progress=options.progress)
    rows = (len(first),) if options.paired else (len(first), len(second))
    plan = require_feasible(make_plan(options, rows, (first.width, second.width)))
    sufficiency.require_rows_for_kernel(plan)
    fits = fit_kernels(first, second, plan)
    compute = compute_hsic if options.paired else compute_mmd
    values, nonfinite = compute(first, second, [fit.model for fit in fits], plan)
    return Measurement(plan, [fit.scales for fit in fits if fit.scales], fits[0].columns, values, nonfinite)


def run_custom_test(
    x: Any, y: Any, statistic: Statistic, rule: Rule, paired: bool, options: Options
) -> TestResult:
    sufficiency.require_permutations(options.permutations, options.alpha)
    first, second = open_inputs(x, y, paired=paired, progress=options.progress)
    sufficiency.require_rows_to_permute((len(first),) if paired else (len(first), len(second)), options)
    values, nonfinite = compute_custom(first, second, statistic, paired, options)
    result = rule.decide(values, options.robustness, options.alpha, "exact")
    sufficiency.refuse_hidden_effect(result.reject, nonfinite, options.robustness)
    return result


def _refuse_loose_scales(found: Measurement, rule: Rule) -> None:
    """A pass means nothing if it was the guard's, and the guard would have passed anything."""
    robustness, alpha = found.plan.options.robustness, found.plan.options.alpha
    if (
        rule.guard
        and rule.unguarded_pvalue(found.statistics, robustness) <= alpha
        and rule.guard.threshold(found.statistics, robustness, alpha) >= found.plan.largest_statistic
    ):
        raise InsufficientDataError(
            f"With so few rows for their columns, robustness={robustness} forged rows could set the "
            'scales of bandwidth="auto", and no effect would be large enough to reject. '
            "Lower robustness, or scale the columns by known units and give a numeric bandwidth."
        )
