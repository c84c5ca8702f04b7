"""Lays each declared metric along a timeline."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from dc_dask.measures.channels import Channel, ChannelKey
from dc_dask.measures.layout import Pair
from dc_dask.signals import batch_metrics
from dc_dask.signals.calendar import off_the_date
from dc_dask.signals.column_metrics import METRICS, invalid_cells, nulls
from dc_dask.signals.metrics import Metric
from dc_dask.signals.tracks import Track
from dc_dask.signals.window import Places, Timeline
from dc_dask.summaries import keys

Subject = ChannelKey | Pair | None


class Series(Struct, frozen=True, gc=False):
    """A metric at its `places` on the timeline, and as it was `before` a change was accepted as lasting."""

    metric: Metric
    places: Places
    columns: tuple[str, ...]
    subject: Subject
    before: Series | None

    @property
    def name(self) -> str:
        subject = self.subject or ", ".join(self.columns)
        return f"{subject}: {self.metric.name}" if subject else self.metric.name


@dataclass(frozen=True)
class Readings:
    """`tracks` has each column's first channel. `calendar` names the columns that only spell out the date."""

    series: list[Series]
    tracks: dict[str, Track]
    calendar: set[str]


def read_timeline(timeline: Timeline) -> Readings:
    layout, readings = timeline.layout, Readings([], {}, set())

    def add(
        declare: Callable[[Timeline, Places], Metric],
        kind: str,
        columns: tuple[str, ...],
        key: str | None,
        subject: Subject = None,
    ) -> None:
        series = None
        for places in timeline.spells(kind, columns, key):
            series = Series(declare(timeline, places), places, columns, subject, series)
        if series:
            readings.series.append(series)

    for identity in layout.identities:
        add(partial(batch_metrics.repeats, identity), "duplicates", identity, keys.repeats(identity))
    if not layout.for_window:
        return readings
    main = layout.identities[0]
    add(partial(batch_metrics.twins, main), "duplicates", main, keys.twins(main))
    add(batch_metrics.size, "volume", (), None)
    add(batch_metrics.stale_rows, "stale", (), keys.CONTENTS)
    for channel in layout.channels.values():
        readings.series.extend(_channel_series(timeline, channel, readings))
    for pair in layout.null_links:
        table = keys.table(pair if pair in layout.pairs else Pair(pair.second, pair.first))
        add(partial(batch_metrics.lone_nulls, pair), "relationship", pair.columns, table, pair.first)
    for link in layout.links:
        add(
            partial(batch_metrics.relationship, link),
            "relationship",
            link.pair.columns,
            keys.signs(link),
            link.pair,
        )
    return readings


def _channel_series(timeline: Timeline, channel: Channel, readings: Readings) -> list[Series]:
    name, columns = channel.key.column, timeline.layout.names_behind(channel.key)
    spells = timeline.spells(
        "values" if len(columns) == 1 else "relationship", columns, keys.cells(channel.key)
    )
    tracks = [Track(timeline, channel, places) for places in spells if len(places) > 1]
    if not tracks or tracks[-1].places[-1] != len(timeline.window.batches):
        return []
    strays = None
    if tracks[-1].is_first:
        readings.tracks[name] = tracks[-1]
        if strays := off_the_date(tracks[-1]):
            readings.calendar.add(name)
    declared = [nulls, invalid_cells] if name in readings.calendar else METRICS
    found: dict[str, Series] = {}
    for track in tracks:
        metrics = [metric for declare in declared for metric in declare(track)]
        if len(columns) > 1:
            metrics = [replace(metric, kind="relationship") for metric in metrics]
        found = {
            each.name: Series(each, track.places, columns, channel.key, found.get(each.name))
            for each in metrics
        }
    if strays:
        found[strays.name] = Series(strays, tracks[-1].places, columns, channel.key, None)
    return list(found.values())
