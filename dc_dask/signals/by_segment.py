"""Judges each segment against its own past. One signal covers a column, and the segments share its level."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from msgspec import structs

from dc_dask.measures.channels import Channel
from dc_dask.measures.segmenting import POOL
from dc_dask.signals.against_window import BandSignal
from dc_dask.signals.bands import draw_bands
from dc_dask.signals.findings import Finding
from dc_dask.signals.judge import Family, Outcome, Signal, Terms, Verdict
from dc_dask.signals.segment_metrics import (
    SegmentTimeline,
    SegmentTrack,
    metrics_of,
    most_metrics,
    size_of,
    track_of,
)
from dc_dask.signals.segment_peers import unusual_cells
from dc_dask.signals.series import Series
from dc_dask.signals.window import Places, Timeline
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import INVALID
from dc_dask.summaries import keys
from dc_dask.summaries.segments import stored_key, watched_channels
from dc_dask.summaries.states import Counts


@dataclass(frozen=True)
class Struck:
    """A finding in the segment at a `place`, which has `share` of today's rows. `track` is its column's."""

    finding: Finding
    place: int
    share: float
    track: SegmentTrack | None


class SegmentOutcome(Outcome, frozen=True, kw_only=True):
    """That of the segment that changed most. `struck` has all that fired, in that order."""

    struck: list[Struck]


@dataclass(frozen=True)
class _Line:
    """One metric in one segment, which gets this `part` of the signal's level."""

    series: Series
    timeline: Timeline
    place: int
    part: float
    track: SegmentTrack | None = None


class SegmentSignal(Signal, frozen=True, kw_only=True):
    """`rows` is batch × segment along the timeline, and NaN before a segment had a place."""

    timeline: Timeline
    places: Places
    rows: Floats

    type: ClassVar[str] = "segments"

    def run(self, terms: Terms) -> Outcome:
        lines, tolerance = list(self._lines(terms)), terms.settings.share_for(self.columns)
        quiet = Outcome(0.0, math.inf, 1.0, 0.0, tolerance, lambda: Finding("values"))
        if not lines:
            return quiet
        bands = draw_bands([line.series for line in lines], self.timeline)
        least, fired = 1.0, dict[int, tuple[Outcome, Struck]]()
        for index, line in enumerate(lines):
            if line.place in fired or not math.isfinite(bands.forecasts.expected[index, -1]):
                continue
            inner = BandSignal(
                name=self.name,
                columns=self.columns,
                family=self.family,
                series=line.series,
                timeline=line.timeline,
                bands=bands,
                line=index,
            )
            outcome = inner.run(structs.replace(terms, level=terms.level * line.part))
            least = min(least, outcome.pvalue / line.part)
            if outcome.pvalue <= terms.level * line.part:
                share = float(self.rows[-1, line.place] / self.timeline.rows[-1])
                finding = replace(outcome.finding(), signal=self.name)
                fired[line.place] = outcome, Struck(finding, line.place, share, line.track)
        ranked = sorted(fired.values(), key=lambda each: -each[0].changed_share * each[1].share)
        if not ranked:
            return structs.replace(quiet, pvalue=least)
        worst = structs.replace(ranked[0][0], pvalue=least, detectable=None)
        return SegmentOutcome(*structs.astuple(worst), struck=[each for _, each in ranked])

    def _lines(self, terms: Terms) -> Iterator[_Line]:
        raise NotImplementedError

    def _parts(self) -> Floats:
        """Half of the level is spread evenly, and half by the segments' usual sizes."""
        usual = np.nansum(self.rows[self.places[:-1]], axis=0)
        return (1 / len(usual) + usual / max(1, usual.sum())) / 2


class SizesSignal(SegmentSignal, frozen=True, kw_only=True):
    def _lines(self, terms: Terms) -> Iterator[_Line]:
        for place, part in enumerate(self._parts().tolist()):
            known = self.places[np.isfinite(self.rows[self.places, place])]
            if place == POOL or len(known) < 2:
                continue
            by_share = terms.settings.rows is None
            if metric := size_of(self.rows[known, place], self.timeline.rows[known], by_share=by_share):
                yield _Line(Series(metric, known, self.columns, None, None), self.timeline, place, part)


class ColumnSignal(SegmentSignal, frozen=True, kw_only=True):
    channel: Channel
    key: str
    only_nulls: bool

    def _lines(self, terms: Terms) -> Iterator[_Line]:
        whole, rows, parts = self.timeline, self.rows[self.places], self._parts() / most_metrics(self.channel)
        lines = _stacked(whole, self.places, self.key)
        counts = whole.today.profile.states.get(keys.counts(self.channel.key))
        unusual = unusual_cells(self.channel, lines, rows)
        if self.only_nulls:
            unusual[:, INVALID:] = False
        for place in np.flatnonzero(unusual.any(axis=1)).tolist():
            has_rows = rows[:, place] > 0
            timeline = SegmentTimeline(whole.layout, whole.window, whole.today, self.rows[:, place])
            track = track_of(timeline, self.channel, self.places[has_rows], lines[has_rows, place])
            for metric in metrics_of(
                track, unusual[place], counts.texts if isinstance(counts, Counts) else {}
            ):
                series = Series(metric, track.places, self.columns, self.channel.key, None)
                yield _Line(series, timeline, place, float(parts[place]), track)


def segment_signals(timeline: Timeline, calendar: set[str]) -> Iterator[Signal]:
    segmenting = timeline.layout.segmenting
    if segmenting is None or (key := keys.segments(segmenting.number)) not in timeline.today.profile.states:
        return
    known = np.flatnonzero([key in batch.profile.states for batch in timeline.batches])
    rows = np.full((len(timeline.batches), segmenting.count), np.nan)
    rows[known] = _stacked(timeline, known, key)
    columns = tuple(segmenting.columns)
    if len(places := _teaching(timeline, "volume", columns, key)) > 1:
        name = f"{', '.join(columns)}: rows by segment"
        yield SizesSignal(
            name=name,
            columns=columns,
            family=Family.SEGMENT_SIZES,
            timeline=timeline,
            places=places,
            rows=rows,
        )
    for channel in watched_channels(timeline.layout):
        column, key = channel.key.column, stored_key(segmenting, channel.key)
        measure = timeline.layout.by_name[column]
        if len(places := _teaching(timeline, "values", (column,), key)) > 1:
            yield ColumnSignal(
                name=f"{channel.key}: by segment",
                columns=(column,),
                family=Family.SEGMENTS,
                timeline=timeline,
                places=places,
                rows=rows,
                channel=channel,
                key=key,
                # Identifiers move on, and so do columns that have one value in each batch.
                only_nulls=column in calendar
                or measure.kind == "id"
                or not (channel.has_kernel or measure.kind == "time"),
            )


def struck_segments(
    verdicts: Sequence[Verdict], found: Sequence[Finding]
) -> list[tuple[list[Struck], Verdict]]:
    """For each signal by segment that fired, unless the whole table's findings have its columns already."""
    named = {name for finding in found if finding.kind != "relationship" for name in finding.columns}
    return [
        (verdict.outcome.struck, verdict)
        for verdict in verdicts
        if verdict.fired
        and isinstance(verdict.outcome, SegmentOutcome)
        and named.isdisjoint(verdict.signal.columns)
    ]


def _teaching(timeline: Timeline, kind: str, columns: tuple[str, ...], key: str) -> Places:
    spells = timeline.spells(kind, columns, key)
    return spells[-1] if spells else np.zeros(0, np.intp)


def _stacked(timeline: Timeline, places: Places, key: str) -> Floats:
    """Batch × segment. Another writer's profile may have segments that today's layout does not know yet."""
    segmenting = timeline.layout.segmenting
    assert segmenting
    states = timeline.states(key, places)
    stacked = np.full((len(states), segmenting.count, *states[-1].values.shape[1:]), np.nan)
    for line, state in zip(stacked, states, strict=True):
        line[: len(state.values)] = state.values[: segmenting.count]
    return stacked
