"""The row that a drift result has for each column."""

import math
from collections import defaultdict

import numpy as np
from msgspec import Struct

from dc_dask.measures.channels import FIRST_RARE, LabelChannel
from dc_dask.measures.layout import Layout
from dc_dask.measures.measure import Measure
from dc_dask.report.reasons import HARDLY_WATCHED, NOT_WATCHED, ColumnRow
from dc_dask.report.sentences import change_text
from dc_dask.report.text import percent
from dc_dask.signals.findings import Finding
from dc_dask.signals.judge import Family, Verdict
from dc_dask.signals.reference import Comparison
from dc_dask.signals.reference_changes import new_labels
from dc_dask.signals.series import Readings
from dc_dask.signals.tracks import Track
from dc_dask.stats.tallies import INVALID, LEVELS
from dc_dask.summaries.profile import MEDIAN
from dc_dask.summaries.summarizing import Cell

_WIDE_ALLOWANCE = 0.25
_NEW_LABELS = 10
_TELLING = (Family.COUNTS, Family.COLUMN_KERNELS)


class _Figures(Struct, frozen=True):
    """Pairs are of the reference and the batch. `varied` is the reference's share of unusual values."""

    null_shares: tuple[float | None, float | None] = (None, None)
    medians: tuple[float | None, float | None] = (None, None)
    new_labels: list[str] = []
    varied: float = 1.0


def column_rows(
    layout: Layout,
    comparison: Comparison | None,
    readings: Readings | None,
    verdicts: list[Verdict],
    findings: list[Finding],
) -> list[ColumnRow]:
    own_verdicts, changes = defaultdict(list), defaultdict(list)
    for verdict in verdicts:
        if len(verdict.signal.columns) == 1:
            own_verdicts[verdict.signal.columns[0]].append(verdict)
    for finding in findings:
        for name in finding.columns if finding.change and finding.kind != "relationship" else ():
            changes[name].append(change_text(finding, layout))
    rows = []
    for measure in layout.measures if verdicts else ():
        figures, own = _Figures(), own_verdicts[measure.name]
        if comparison:
            figures = _against_reference(comparison, measure)
        elif readings and measure.name in readings.tracks:
            figures = _against_window(readings.tracks[measure.name])
        is_calendar = readings is not None and measure.name in readings.calendar
        watched, why = (
            ("nulls", "spells out the batch's date") if is_calendar else _watch(measure, figures, own)
        )
        # The signal that fired, or else the one nearest to it, speaks for the column.
        leading = max(
            own, key=lambda each: (each.fired, each.outcome.changed_share, _width(each)), default=None
        )
        before, after = figures.medians if _shows_medians(measure) else (None, None)
        rows.append(
            ColumnRow(
                column=measure.name,
                kind=measure.kind,
                watched="values" if changes[measure.name] and watched == NOT_WATCHED else watched,
                why=why,
                drifted=bool(changes[measure.name]),
                changed_share=leading.outcome.changed_share if leading else None,
                tolerance=leading.outcome.tolerance if leading else None,
                allowance=leading.outcome.allowance if leading else None,
                change=", ".join(changes[measure.name]),
                reference_null_share=figures.null_shares[0],
                null_share=figures.null_shares[1],
                reference_median=before,
                median=after,
                new_labels=figures.new_labels[:_NEW_LABELS],
            )
        )
    return rows


def _shows_medians(measure: Measure) -> bool:
    return measure.kind == "number" and not measure.private


def _against_reference(comparison: Comparison, measure: Measure) -> _Figures:
    channel = measure.channels[0]
    reference, batch = comparison.sides(channel.key)
    # A bucket of many labels is no usual value.
    usual = reference.levels[INVALID : FIRST_RARE if isinstance(channel, LabelChannel) else LEVELS].max()
    return _Figures(
        (reference.null_share, batch.null_share),
        (reference.median(), batch.median()) if _shows_medians(measure) else (None, None),
        list(new_labels(reference, batch)) if measure.kind == "category" else [],
        _varied(reference.null_share, usual / reference.levels.sum()),
    )


def _against_window(track: Track) -> _Figures:
    nulls, rows = track.cells(Cell.NULL), track.rows
    null_shares = float(nulls[:-1].sum() / rows[:-1].sum()), float(nulls[-1] / rows[-1])
    medians: list[float | None] = [None, None]
    if track.has_quantiles:
        found = track.usual_quantiles[MEDIAN], track.middles[-1, MEDIAN]
        medians = [float(each) if math.isfinite(each) else None for each in found]
    if not track.has_values:
        return _Figures(null_shares, (medians[0], medians[1]), varied=_varied(null_shares[0], 0))
    values, labels = track.values, []
    if track.is_label and not values.unlisted[:-1].any():
        fresh = np.flatnonzero(~values.rows[:-1].any(axis=0))
        labels = [
            text
            for at in fresh[np.argsort(-values.rows[-1, fresh])]
            if isinstance(text := track.text_of(at), str)
        ]
    usual = values.rows[:-1].sum(axis=0).max() / rows[:-1].sum()
    return _Figures(null_shares, (medians[0], medians[1]), labels, _varied(null_shares[0], usual))


def _varied(null_share: float, usual_share: float) -> float:
    """0 for a constant or empty column, in which any change shows."""
    present = 1 - null_share
    if present - usual_share > 1e-12:
        return present - usual_share
    return present if null_share else 0.0


def _width(verdict: Verdict) -> float:
    """How much a signal lets pass, if it is one that speaks for its whole column."""
    signal, allowance = verdict.signal, verdict.outcome.allowance
    return allowance if allowance and (signal.family in _TELLING or signal.watches_nulls) else 0.0


def _watch(measure: Measure, figures: _Figures, verdicts: list[Verdict]) -> tuple[str, str]:
    if not verdicts:
        return NOT_WATCHED, "no past batch has it yet"
    if measure.watched == "values":
        if 0 < figures.varied <= verdicts[0].outcome.tolerance:
            return NOT_WATCHED, (
                f"only {percent(figures.varied)} of rows are neither null nor the usual value, which the "
                "tolerance covers: more such rows would be noticed, but not a change in them"
            )
        if not any(
            math.isfinite(each.outcome.threshold) for each in verdicts if each.signal.type != "kernel"
        ):
            return NOT_WATCHED, "no change in a batch of this size could exceed its tolerance"
    widest = max(verdicts, key=_width)
    if _width(widest) >= _WIDE_ALLOWANCE and measure.kind != "time":
        allowed = f"{widest.signal.name} is allowed {percent(_width(widest))}"
        return measure.watched, f"{measure.why}; {HARDLY_WATCHED}: {allowed}"
    return measure.watched, measure.why
