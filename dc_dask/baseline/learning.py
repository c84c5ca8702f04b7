"""Turns past batches into a window, and finds those among them that were broken."""

import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from dc_dask.baseline.contents import Contents, Past, Unusual
from dc_dask.baseline.fitting import (
    FEWEST_ROWS,
    MOST_ASIDE,
    fitting_scan,
    too_few_rows,
    window_layout,
    with_segments,
)
from dc_dask.measures.choices import Watched
from dc_dask.measures.fitting import Drawn
from dc_dask.measures.layout import Layout
from dc_dask.measures.segmenting import Segmenting
from dc_dask.report.sentences import worded
from dc_dask.scanning.batches import NO_BATCH, Batching, Held, label_order
from dc_dask.scanning.executor import run_job
from dc_dask.scanning.periods import time_in
from dc_dask.scanning.scans import as_job
from dc_dask.signals.broken import broken_batches
from dc_dask.signals.window import LEARNING_BATCHES, PastBatch, Window
from dc_dask.sources.source import Source
from dc_dask.summaries.profile import Profile
from dc_dask.summaries.states import is_small
from dc_dask.summaries.summarizing import Summarizer
from dc_dask.summaries.summary import Summary

# A baseline keeps enough of its latest batches to cover a year of days, or fewer of a wide table.
_MOST_KEPT = 400
_KEPT_CHANNEL_BATCHES = 20_000
# A summary takes up to 50 kB for each channel of each batch, so only so many are held at once.
_HELD_CHANNEL_BATCHES = 30_000
_PERIOD_LABEL = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:00)?")
_PROFILE = "profile"


@dataclass(frozen=True)
class Survey:
    """A random sample of a table's rows, and what it tells of the batches: their labels, in order."""

    drawn: Drawn
    batching: Batching
    labels: list[str]

    @classmethod
    def of(
        cls, source: Source, names: Mapping[str, Hashable], batching: Batching, seed: int, progress: bool
    ) -> Survey:
        sample = run_job(
            source, as_job(fitting_scan([*names.values(), batching.column], seed)), progress=progress
        )
        rows = sample.shuffled()
        batching = batching.settled(rows)
        batches, labels = batching.labels(rows)
        columns = {name: rows[own] for name, own in names.items()}
        drawn = Drawn(columns, min(MOST_ASIDE, len(rows)), sample.table_rows, batches, str(batching.column))
        return cls(
            drawn, batching, sorted({labels[at] for at in np.unique(batches)} - {NO_BATCH}, key=label_order)
        )

    @property
    def is_dated(self) -> bool:
        """Whether the batches are periods. A label such as `load 2024-01-01` only holds a date."""
        return bool(self.labels) and all(_PERIOD_LABEL.fullmatch(label) for label in self.labels)

    def since(self, count: int) -> str | None:
        """The label from which there are about this many batches."""
        return self.labels[-count] if len(self.labels) > count else None


def kept_batches(layout: Layout) -> int:
    return int(np.clip(_KEPT_CHANNEL_BATCHES // max(1, len(layout.channels)), LEARNING_BATCHES, _MOST_KEPT))


def held_batches(layout: Layout) -> int:
    return max(LEARNING_BATCHES, _HELD_CHANNEL_BATCHES // max(1, len(layout.channels)))


def fit_window(source: Source, watched: Watched, batching: Batching, seed: int, progress: bool) -> Contents:
    survey = Survey.of(source, watched.names, batching, seed, progress)
    if survey.drawn.table_rows < FEWEST_ROWS:
        raise too_few_rows(survey.drawn.table_rows)
    layout = window_layout(survey.drawn, watched, seed)
    layout = with_segments(layout, Segmenting.empty(watched.segment_by), survey.drawn)
    kept = kept_batches(layout)
    scan = survey.batching.split(
        Summarizer(layout, watched.names).scan(), Held(kept + 1, survey.since(kept), latest=True)
    )
    batches = run_job(source, as_job(scan), progress=progress)
    labels = sorted(batches.keys() - {NO_BATCH}, key=label_order)
    if len(labels) < 2:
        raise ValueError(
            f"`batch_by` finds {len(labels)} past {'batch' if labels else 'batches'} in the reference, "
            "and variation shows only between two or more. Give a longer history or a shorter `period`."
        )
    summaries = {label: summary for label in labels[-kept:] if (summary := batches[label].summary)}
    is_dated = survey.is_dated
    window = Window(
        past_batches(summaries, layout, is_dated), batching.period if is_dated else None, str(batching.column)
    )
    window, unusual = without_broken(layout, window)
    rows = sum(batch.rows for batch in batches.values())
    return Contents(layout, rows, window=window, past=Past(window.unit, list(summaries), unusual))


def past_batches(summaries: Mapping[str, Summary], layout: Layout, is_dated: bool) -> list[PastBatch]:
    times = [time_in(label) if is_dated else None for label in summaries]
    profiles = profiles_of(summaries.values(), layout)
    return [
        PastBatch(label, time, float(place) if time is None else time, profile)
        for place, (label, time, profile) in enumerate(zip(summaries, times, profiles, strict=True))
    ]


def profiled(layout: Layout, summary: Summary) -> Summary:
    """The summary cut down to its profile, for `profiles_of`. A small batch's needs the earlier ones."""
    if is_small(summary.rows):
        return summary
    return replace(summary, states={_PROFILE: Profile.of(summary, layout)})


def profiles_of(summaries: Iterable[Summary], layout: Layout) -> list[Profile]:
    profiles: list[Profile] = []
    for summary in summaries:
        profiles.append(summary.states.get(_PROFILE) or Profile.of(summary, layout, profiles))
    return profiles


def without_broken(layout: Layout, window: Window) -> tuple[Window, list[Unusual]]:
    """The window in which gross faults teach nothing, and the batches that have them."""
    found = broken_batches(layout, window)
    batches = [
        msgspec.structs.replace(
            batch, faults=list(dict.fromkeys(finding.cause for finding in found[batch.id]))
        )
        if batch.id in found
        else batch
        for batch in window.batches
    ]
    unusual = [Unusual(batch, worded(findings[0], layout).sentence) for batch, findings in found.items()]
    return msgspec.structs.replace(window, batches=batches), unusual
