"""Has a batch drifted from its baseline? A summary of the batch, then a decision on that summary."""

from collections.abc import Hashable, Sequence
from typing import Any

from dc_dask.baseline.baseline import Baseline
from dc_dask.causes.inquiry import second_read
from dc_dask.checks.judging import Case, Judged, judge_case
from dc_dask.checks.results import DriftResult
from dc_dask.scanning.executor import UNREADABLE, run_job
from dc_dask.scanning.scans import Job, Steps
from dc_dask.signals.settings import DEFAULT_TOLERANCE, Settings, Tolerance, read_settings
from dc_dask.signals.window import PastBatch, Timeline, middle_time
from dc_dask.sources.opening import open_source
from dc_dask.summaries.delegates import settled
from dc_dask.summaries.profile import Profile
from dc_dask.summaries.summary import Summary


def check_drift(
    batch: Any,
    baseline: Any,
    *,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    robustness: int | None = None,
    alpha: float = 0.05,
    seed: int | None = 0,
    encoding: str | None = None,
    progress: bool = False,
) -> DriftResult:
    """Check a table against a `Baseline`, the path of a saved one, or a reference table.

    The batch fails if it differs by more than the bad rows that are tolerated could explain: a share
    `tolerance` (also by column, as `{"delay": 0.3, "*": 0.01}`) or a count `robustness`. A batch from
    the reference's distribution then fails with chance at most `alpha`. A batch that passes is
    read once; one that fails may be read again, to name the segment.
    """
    fitted = Baseline.coerce(baseline, seed=seed, encoding=encoding)
    job = drift_job(fitted, tolerance=tolerance, robustness=robustness, alpha=alpha, seed=seed)
    return run_job(open_source(batch, expected=fitted.columns, encoding=encoding), job, progress=progress)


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
    settings = read_settings(tolerance, robustness, alpha, seed).for_layout(fitted.contents.layout)

    def job(columns: Sequence[Hashable]) -> Steps[DriftResult]:
        judged = against_baseline((yield fitted.scan(columns)), fitted, settings)
        if not judged.inquiry.search:
            return judged.result
        try:
            sample = yield second_read([judged.inquiry], columns)
        except UNREADABLE:  # the verdict stands, even if the table can be read only once
            return judged.result
        return judged.explained(sample)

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
    if summary.heading.baseline != baseline.digest:
        raise ValueError("This summary was made by another baseline.")
    return against_baseline(
        summary,
        baseline,
        read_settings(tolerance, robustness, alpha, seed).for_layout(baseline.contents.layout),
    ).result


def against_baseline(summary: Summary, baseline: Baseline, settings: Settings) -> Judged:
    contents, timeline, summary = baseline.contents, None, settled(summary)
    is_whole = summary.rows and not summary.heading.missing
    if contents.window and is_whole:
        profile = Profile.of(summary, contents.layout)
        # A baseline is told no id, so the batch's own times place it in the calendar.
        time = (
            middle_time(profile, contents.layout, contents.window.time_column)
            if contents.window.period
            else None
        )
        today = PastBatch("this batch", time, contents.window.batches[-1].position + 1, profile)
        timeline = Timeline(contents.layout, contents.window, today)
    case = Case(
        layout=contents.layout,
        summary=summary,
        reference=contents.reference if is_whole else None,
        timeline=timeline,
        reference_rows=contents.rows,
        missing=list(summary.heading.missing),
        # With none of its columns, a file may well have a row of cells where its header should be.
        extra=list(summary.heading.extra) if len(summary.heading.missing) < len(baseline.columns) else [],
        notes=baseline.notes,
    )
    return judge_case(case, settings)
