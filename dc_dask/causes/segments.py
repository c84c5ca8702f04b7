"""Findings of the signals that judge each segment by itself, with their words and their rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dc_dask.causes.shifts import shift_of
from dc_dask.measures.channels import NumberChannel
from dc_dask.measures.layout import Layout
from dc_dask.measures.segmenting import POOL, Segmenting
from dc_dask.report.segments import HIDDEN, OTHERS, where
from dc_dask.report.sentences import worded
from dc_dask.report.text import percent, visible
from dc_dask.signals.by_segment import Struck
from dc_dask.signals.findings import Finding
from dc_dask.signals.segment_metrics import SegmentTrack
from dc_dask.summaries.criteria import (
    AnyCriterion,
    IsBetween,
    IsInSegment,
    IsInvalid,
    IsNull,
    IsPresent,
    Suspects,
)
from dc_dask.summaries.profile import MEDIAN
from dc_dask.summaries.segments import is_ranked

# Of more segments that changed in one column, the last finding speaks for the rest.
MOST_NAMED = 5


def segment_findings(struck: Sequence[Struck], layout: Layout) -> list[Finding]:
    findings = [_finding(each, layout) for each in struck]
    if rest := findings[MOST_NAMED:]:
        last = findings[MOST_NAMED - 1]
        findings[MOST_NAMED - 1] = replace(
            last,
            sentence=f"{last.sentence}, and {len(rest):,} more of its segments changed",
            suspects=tuple(each for finding in (last, *rest) for each in finding.suspects),
        )
    return findings[:MOST_NAMED]


def _finding(struck: Struck, layout: Layout) -> Finding:
    segmenting, finding, track = layout.segmenting, struck.finding, struck.track
    assert segmenting
    segment = _named(segmenting, struck.place)
    finding = replace(finding, segment=segment)
    assert finding.change
    if track is None:
        usual = percent(finding.change.before)
        state = f"are {percent(struck.share)} of rows" if struck.share else "are missing"
        return replace(
            finding, sentence=f"The rows {where(segment)} {state}; they are usually {usual} of rows"
        )
    name, place = visible(track.channel.key.column), f"{where(segment)} ({percent(struck.share)} of rows)"
    sentence = f"{worded(finding, layout).sentence}; among the rows {place}"
    words, criteria = _odd_cells(finding, track)
    if finding.kind != "nulls" and is_ranked(track.channel) and np.isfinite(track.middles[-1]).all():
        shift = shift_of(track.usual_quantiles, track.middles[-1], track.holds, private=track.measure.private)
        if shift:
            words, criteria = f"is {shift.words(track.holds)}", [IsPresent(track.channel.key)]
            sentence = f"{name} {words} {place}"
    is_pool = struck.place == POOL
    inside = IsInSegment(
        segmenting.columns,
        (segmenting.ids if is_pool else segmenting.ids[[struck.place - 1]]).tolist(),
        is_pool,
    )
    suspects = [Suspects(f"{name} {words} {where(segment)}", [inside, each]) for each in criteria]
    return replace(finding, sentence=sentence, suspects=tuple(suspects))


def _named(segmenting: Segmenting, place: int) -> dict[str, Any]:
    if place == POOL:
        return dict.fromkeys(segmenting.columns, OTHERS)
    values = segmenting.values[place - 1]
    return dict(zip(segmenting.columns, values or [HIDDEN] * len(segmenting.columns), strict=True))


def _odd_cells(finding: Finding, track: SegmentTrack) -> tuple[str, list[AnyCriterion]]:
    """What is wrong with the segment's suspect rows, and the criteria of which each meets one."""
    assert finding.change
    key, channel = track.channel.key, track.channel
    if finding.kind == "nulls":
        return "is null", [IsNull(key)]
    if track.measure.invalid_cells in finding.change.says:
        return "is not valid", [IsInvalid(key)]
    if isinstance(channel, NumberChannel) and channel.holds == "seconds":
        first, last = channel.edges.tolist()
        return "is decades from the usual times", [IsBetween(key, None, first), IsBetween(key, last, None)]
    if is_ranked(channel):
        low, high = (float(bound[-1]) for bound in track.usual_range)
        if low <= track.middles[-1, MEDIAN] <= high:  # only some of its rows changed
            margin = (high - low) / 2
            return "is out of its usual range", [
                IsBetween(key, None, low - margin),
                IsBetween(key, high + margin, None),
            ]
    return "is unusual", [IsPresent(key)]
