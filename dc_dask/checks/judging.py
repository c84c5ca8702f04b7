"""Runs the signals of one batch through the judge, and makes a result of the verdicts."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dc_dask.causes.contrasts import Past, PastReference, PastWindow
from dc_dask.causes.inquiry import Inquiry
from dc_dask.causes.segments import segment_findings
from dc_dask.checks.columns import column_rows
from dc_dask.checks.results import DriftResult
from dc_dask.checks.signal_rows import SignalRows
from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.layout import Layout, Pair
from dc_dask.report import pictures, reasons, sentences
from dc_dask.scanning.sampling import Sample
from dc_dask.signals.against_reference import reference_signals
from dc_dask.signals.against_window import window_signals
from dc_dask.signals.by_segment import SegmentSignal, segment_signals, struck_segments
from dc_dask.signals.findings import BAD_LINES_SIGNAL, Finding
from dc_dask.signals.judge import Verdict, findings_of, judge, rows_needed
from dc_dask.signals.kernels import Sizes
from dc_dask.signals.reference import Comparison, Reference
from dc_dask.signals.series import Readings, read_timeline
from dc_dask.signals.settings import Settings
from dc_dask.signals.window import LEARNING_BATCHES, Timeline
from dc_dask.stats import fisher
from dc_dask.stats.errors import InsufficientDataError
from dc_dask.summaries.summary import Summary

# Beside a large reference even one null row is significant, but a pass on so few would say nothing.
_FEWEST_ROWS = 3


@dataclass(frozen=True, kw_only=True)
class Case:
    """A batch and what it is held against: a reference, a timeline, or both. It lacks `missing` columns."""

    layout: Layout
    summary: Summary
    reference: Reference | None
    timeline: Timeline | None
    reference_rows: int
    missing: list[str]
    extra: list[str]
    notes: list[str] = field(default_factory=list)
    learns: bool = False

    @cached_property
    def comparison(self) -> Comparison | None:
        return Comparison(self.layout, self.reference, self.summary) if self.reference else None

    @cached_property
    def readings(self) -> Readings | None:
        return read_timeline(self.timeline) if self.timeline else None

    @property
    def past(self) -> Past | None:
        if self.comparison:
            return PastReference(self.comparison)
        if self.timeline and self.readings and self.summary.rows:
            return PastWindow(self.timeline, self.summary, self.readings.calendar)
        return None


@dataclass(frozen=True)
class Judged:
    """A verdict. `faults` are as the signals found them, and `result` has them as far as explained."""

    faults: list[Finding]
    inquiry: Inquiry
    _bare: DriftResult
    _extent: str

    @cached_property
    def result(self) -> DriftResult:
        return self._with(self.inquiry.findings)

    def explained(self, sample: Sample) -> DriftResult:
        """With what the sample of `second_read` adds. One of another size is no longer of this batch."""
        if sample.table_rows != self._bare.rows:
            return self.result
        with np.errstate(over="ignore", invalid="ignore"):  # garbage may be as large as a float can be
            return self._with(self.inquiry.findings_from(sample))

    def _with(self, findings: list[Finding]) -> DriftResult:
        if not findings:
            return self._bare
        pairs = [each.columns for each in self.faults if each.kind == "relationship" and each.columns]
        named = (
            name for each in [*self.faults, *findings] if each.kind != "relationship" for name in each.columns
        )
        return replace(
            self._bare,
            reason=f"{sentences.summary_of(findings)}.{self._extent}",
            findings=findings,
            drifted_columns=list(dict.fromkeys(named)),
            drifted_pairs=[(first, second) for first, second in pairs],
        )


def judge_case(case: Case, settings: Settings) -> Judged:
    signals = reference_signals(case.comparison) if case.comparison else []
    if case.timeline and case.readings:
        signals += window_signals(case.timeline, case.readings)
        signals += segment_signals(case.timeline, case.readings.calendar)
    verdicts = judge(signals, settings)
    judged = findings_of(
        [each for each in verdicts if not isinstance(each.signal, SegmentSignal)], case.layout
    )
    plain = unreadable(case.summary, case.missing, settings) if case.summary.rows or not case.timeline else []
    if any(finding.signal == BAD_LINES_SIGNAL for finding in plain):  # those lines are nulls in every column
        judged = [each for each in judged if each[0].kind != "nulls"]
    judged = [(sentences.worded(finding, case.layout), verdict) for finding, verdict in judged]
    for struck, verdict in struck_segments(verdicts, [*plain, *(finding for finding, _ in judged)]):
        judged += [(finding, verdict) for finding in segment_findings(struck, case.layout)]
    findings = [*plain, *(finding for finding, _ in judged)]
    columns = column_rows(case.layout, case.comparison, case.readings, verdicts, findings)
    reach = _reach(verdicts)
    reason = ""
    if not findings:
        too_small = _too_small(case, verdicts, settings)
        reason = reasons.success(case.summary.rows, reach, columns, too_small, _learning(case))
    bare = DriftResult(
        passed=not findings,
        reason=reason,
        layout=case.layout,
        rows=case.summary.rows,
        reference_rows=case.reference_rows,
        pvalue=min((verdict.pvalue for verdict in verdicts), default=None),
        changed_share=max((float(verdict.outcome.changed_share) for verdict in verdicts), default=None),
        detectable_share=min([1.0, *reach.values()]) if verdicts else None,
        missing_columns=case.missing,
        extra_columns=case.extra,
        notes=case.notes
        + sentences.extra_note(case.extra, case.learns)
        + sentences.bad_lines_note(case.summary.bad_lines),
        charts=[chart for finding in findings[: pictures.MOST_CHARTS] if (chart := _chart(case, finding))],
        _columns=columns,
        _signals=SignalRows.of(verdicts),
        **settings.reported(),
    )
    shares = [1.0] * len(plain) + [float(verdict.outcome.changed_share) for _, verdict in judged]
    layout = case.layout.without_columns(case.summary.heading.missing) if findings else case.layout
    with np.errstate(over="ignore", invalid="ignore"):
        inquiry = Inquiry.of(
            list(zip(findings, shares, strict=True)), layout, case.past if findings else None
        )
    extent = reasons.extent_of(findings, judged[0][1] if judged and not plain else None, settings)
    return Judged(findings, inquiry, bare, extent)


def unreadable(summary: Summary, missing: list[str], settings: Settings) -> list[Finding]:
    """What is wrong with a batch before any signal is judged."""
    if not summary.rows:
        return [sentences.empty_batch()]
    findings = [sentences.missing_columns(missing)] if missing else []
    if summary.bad_lines.count > settings.bad_rows(summary.rows):
        findings.append(sentences.too_many_bad_lines(summary.bad_lines, summary.rows))
    return findings


def _reach(verdicts: list[Verdict]) -> dict[str, float]:
    """By column, the share of foreign rows that fires one of its signals."""
    reach: dict[str, float] = {}
    for verdict in verdicts:
        if verdict.outcome.detectable is not None and len(verdict.signal.columns) == 1:
            (name,) = verdict.signal.columns
            reach[name] = min(reach.get(name, 1.0), float(verdict.outcome.detectable))
    return reach


def _too_small(case: Case, verdicts: list[Verdict], settings: Settings) -> bool:
    """Whether a column that was never null could turn wholly null and pass. Only a learner goes on."""
    watching = next((verdict for verdict in verdicts if verdict.signal.watches_nulls), None)
    if watching is None:
        return not case.summary.rows
    level = watching.signal.log_level(watching.level)
    share = min(settings.share_for([name]) for name in case.layout.by_name)
    tested = case.reference.tested_rows if case.reference else case.reference_rows
    stretch = case.reference_rows / tested

    def notices(batch: float, reference: float) -> bool:
        sizes = Sizes(int(batch), math.floor(reference / stretch + 1e-9), int(reference))
        bad = sizes.bad_rows(share, settings.rows)
        return (
            batch >= _FEWEST_ROWS and fisher.rise_tail(batch, batch, 0.0, float(sizes.tested), *bad) <= level
        )

    if notices(float(case.summary.rows), case.reference_rows):
        return False
    if case.learns:
        return True
    if enough := rows_needed(lambda rows: notices(rows, case.reference_rows)):
        remedy = f"A batch of {enough:,} rows would be enough."
    elif enough := rows_needed(lambda rows: notices(rows, rows)):
        remedy = f"A batch and a reference of {enough:,} rows each would be enough."
    else:
        remedy = f"No number of rows would be enough: the tolerance must be below {1 / stretch:.0%}."
    raise InsufficientDataError(
        f"With {case.summary.rows:,} rows in the batch and {case.reference_rows:,} in the reference, "
        f"even a gross fault could pass at this tolerance and alpha. {remedy}"
    )


def _learning(case: Case) -> reasons.Learning | None:
    if not (case.learns and case.timeline and case.readings):
        return None
    timeline, tracks = case.timeline, case.readings.tracks
    renewed = {name for batch in timeline.batches for cause in batch.renews for name in cause.columns}
    young = [
        name
        for name in case.layout.by_name
        if case.layout.column_of(name) not in case.summary.heading.missing
        and (name not in tracks or (timeline.is_learning(tracks[name].places) and name not in renewed))
    ]
    return reasons.Learning(len(timeline.window.batches), LEARNING_BATCHES, young)


def _chart(case: Case, finding: Finding) -> dict[str, Any] | None:
    if finding.change and finding.change.trace:
        return pictures.trace_chart(finding, case.layout)
    if case.comparison and isinstance(finding.subject, ChannelKey):
        return pictures.column_chart(case.comparison, finding.subject)
    if case.comparison and isinstance(finding.subject, Pair):
        return pictures.pair_chart(case.comparison, finding.subject, case.comparison.table(finding.subject))
    return None
