"""Has a batch drifted from its baseline? A summary of the batch, then a decision on that summary."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from dc_dask.checks.baseline import Baseline
from dc_dask.checks.drift_signals import Comparison
from dc_dask.checks.explain import Explanation
from dc_dask.checks.notes import joined, unusable_batch
from dc_dask.checks.results import DriftResult
from dc_dask.checks.settings import DEFAULT_TOLERANCE, Settings, Tolerance, read_settings
from dc_dask.checks.signals import Signal, rows_needed
from dc_dask.checks.summary import Summary
from dc_dask.measures.channels import Cause
from dc_dask.scanning.executor import run_job
from dc_dask.scanning.scans import Job, Steps
from dc_dask.sources.opening import open_source
from dc_dask.stats import counts
from dc_dask.stats.errors import InsufficientDataError


def check_drift(
    batch: Any,
    baseline: Any,
    *,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    robustness: int | None = None,
    alpha: float = 0.05,
    seed: int | None = 0,
    progress: bool = False,
) -> DriftResult:
    """Check a table against a `Baseline`, the path of a saved one, or a reference table.

    The batch fails if it differs by more than the bad rows that are tolerated could explain: a share
    `tolerance` (also by column, as `{"delay": 0.3, "*": 0.01}`) or a count `robustness`. A batch from
    the reference's distribution then fails with chance at most `alpha`. The batch is read once.
    """
    fitted = Baseline.coerce(baseline, seed=seed)
    job = drift_job(fitted, tolerance=tolerance, robustness=robustness, alpha=alpha, seed=seed)
    return run_job(open_source(batch, wanted=fitted.columns), job, progress=progress)


def drift_job(
    baseline: Any,
    *,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    robustness: int | None = None,
    alpha: float = 0.05,
    seed: int | None = 0,
) -> Job[DriftResult]:
    """`check_drift` as a job, which can share its read of the table with others."""
    fitted = Baseline.coerce(baseline, seed=seed)
    settings = read_settings(tolerance, robustness, alpha, seed, fitted.columns)

    def job(columns: Sequence[Hashable]) -> Steps[DriftResult]:
        return _decide((yield fitted.scan(columns)), fitted, settings)

    return job


def decide_drift(
    summary: Summary,
    baseline: Baseline,
    *,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    robustness: int | None = None,
    alpha: float = 0.05,
    seed: int | None = 0,
) -> DriftResult:
    """The verdict on a summary made by `baseline.scan`. Reads no data."""
    if summary.baseline != baseline.digest:
        raise ValueError("This summary was made by another baseline.")
    return _decide(summary, baseline, read_settings(tolerance, robustness, alpha, seed, baseline.columns))


def _decide(summary: Summary, baseline: Baseline, settings: Settings) -> DriftResult:
    extra = [f"Not in the baseline, so ignored: {joined(summary.extra, 10)}."] * bool(summary.extra)
    facts: dict[str, Any] = settings.reported() | {
        "rows": summary.rows,
        "reference_rows": baseline.rows,
        "extra_columns": list(summary.extra),
        "missing_columns": list(summary.missing),
    }
    if reason := unusable_batch(summary.rows, summary.missing):
        return DriftResult(passed=False, reason=reason, notes=extra, **facts)

    history = baseline.history
    comparison = Comparison(baseline.family, summary, baseline.reference, baseline.stretch)
    # Allowances were learned under the ceiling, so a baseline with a history is judged under it too.
    allowances = dict(enumerate(history.allowances.tolist())) if history else {}
    signals, events = comparison.judge(settings, allowances, permute=history is None)
    passed = not any(signal.fired for signal in signals)
    if passed:
        _require_enough_rows(comparison, settings)
    explanation = Explanation(comparison, signals, events, history, settings)
    detectable = _detectable_share(comparison, signals, settings)
    return DriftResult(
        passed=passed,
        reason=explanation.reason(detectable),
        pvalue=min(signal.pvalue for signal in signals),
        changed_share=max(signal.changed_share for signal in signals),
        detectable_share=detectable,
        drifted_columns=[signal.columns[0] for signal in explanation.drifted],
        drifted_pairs=[(signal.columns[0], signal.columns[1]) for signal in explanation.drifted_pairs],
        notes=baseline.notes + extra,
        charts=explanation.charts(),
        _columns=list(explanation.columns.values()),
        _signals=[signal.to_dict() for signal in signals],
        **facts,
    )


def _require_enough_rows(comparison: Comparison, settings: Settings) -> None:
    """Raise if a column that was never null could turn wholly null and pass."""
    needed = comparison.family.needed_evidence(settings.alpha)[0]  # the first signal counts nulls
    share = min(settings.share_for([encoder.name]) for encoder in comparison.family.layout.encoders)
    batch, reference, stretch, count = *comparison.sizes, comparison.stretch, settings.rows or 0

    def notices(n: float, m: float) -> bool:
        return counts.rise_evidence(1.0, 0.0, n, m, share + count / n, share * stretch + count / m) >= needed

    if notices(batch, reference):
        return
    if enough := rows_needed(lambda n: notices(n, reference)):
        remedy = f"A batch of {enough:,} rows would be enough."
    elif enough := rows_needed(lambda n: notices(n, n / stretch)):
        remedy = f"A batch and a reference of {enough:,} rows each would be enough."
    else:
        remedy = f"No number of rows would be enough: the tolerance must be below {1 / stretch:.0%}."
    raise InsufficientDataError(
        f"With {batch:,.0f} rows in the batch and {reference * stretch:,.0f} in the reference, "
        f"even a wholly null column would pass at this tolerance and alpha. {remedy}"
    )


def _detectable_share(comparison: Comparison, signals: list[Signal], settings: Settings) -> float:
    """Foreign rows are out of range or unseen in every column, so the first such count to fire decides."""
    family, usual = comparison.family, comparison.rates[1]
    foreign = [at for at, slot in enumerate(family.counted) if slot.cause in (Cause.RANGE, Cause.UNSEEN)]
    # The last event of a range signal is "far above", or "invalid" for a column that has no range.
    rates = usual[family.bounds[1:][foreign] - 1]
    shares = [settings.share_for(signals[at].columns) + signals[at].allowance for at in foreign]
    tolerated = np.array([comparison.tolerated(share, settings.rows) for share in shares])
    firing = counts.firing_rates(
        rates, *comparison.sizes, tolerated, family.needed_evidence(settings.alpha)[foreign]
    )
    return min(1.0, float(((firing - rates) / np.maximum(1 - rates, 1e-12)).min()))
