"""What a learning monitor measures: fitted on its first batches, and kept up as columns come and change."""

from collections.abc import Callable
from typing import Any

import msgspec

from dc_dask.baseline.fitting import FEWEST_ROWS, window_layout, with_segments
from dc_dask.measures import segmenting
from dc_dask.measures.choices import Choices, Watched
from dc_dask.measures.fields import is_within
from dc_dask.measures.fitting import Drawn
from dc_dask.measures.kinds import NESTED
from dc_dask.measures.layout import AnyMeasure, Layout
from dc_dask.measures.segmenting import MOST_SEGMENTS, Segmenting
from dc_dask.monitoring.arrivals import Arrivals
from dc_dask.signals.window import PastBatch
from dc_dask.sources.names import listed, match_columns
from dc_dask.summaries import keys
from dc_dask.summaries.states import Sum
from dc_dask.summaries.summarizing import Cell

Draw = Callable[[list[str]], Drawn]

# A sample of a large batch is sure to have enough rows of a segment with this share.
_SMALLEST_SAMPLED_SHARE = 0.001


class Setup(msgspec.Struct, frozen=True):
    """The stored part of a learning monitor. Its choices hold until others are given."""

    layout: Layout | None = None
    period: str | None = None
    columns: list[str] | None = None
    ignore: list[str] = []
    types: dict[str, str] = {}
    key: list[str] = []
    private: list[str] | bool = False
    segment_by: list[str] = []
    segmentings: int = 0

    def choosing(self, given: Choices, period: str | None) -> Setup:
        changes: dict[str, Any] = {"period": period or self.period}
        for name in ("columns", "ignore", "key", "segment_by", "private"):
            if (value := getattr(given, name)) is not None:
                is_switch = name == "private" and isinstance(value, bool)
                changes[name] = value if is_switch else list(map(str, listed(value)))
        if given.types is not None:
            changes["types"] = {str(name): kind for name, kind in given.types.items()}
        return msgspec.structs.replace(self, **changes)

    def fitted(self, arrivals: Arrivals, latest: PastBatch | None, seed: int) -> Setup:
        """With a layout that covers the arrivals' columns. `latest` is the last batch that was good."""
        draws: list[Drawn] = []

        def draw(names: list[str]) -> Drawn:
            if not (draws and draws[-1].columns.keys() >= set(names)):
                draws.append(arrivals.draw(names, seed))
            return draws[-1]

        layout = self._measured(arrivals, draw, latest, seed)
        return self if layout is None else self._segmented(layout, arrivals, draw, latest)

    def _segmented(self, layout: Layout, arrivals: Arrivals, draw: Draw, latest: PastBatch | None) -> Setup:
        """A segment gets a place of its own once a good batch has had enough of it."""
        columns = (
            Watched.of(self.choices, [*layout.columns, *layout.ignored]).segment_by if self.segment_by else []
        )
        known = self.layout.segmenting if self.layout else None
        if known is None or known.columns != columns:
            known, is_due = Segmenting.empty(columns, self.segmentings + 1), True
        else:
            is_private = any(layout.by_name[name].private for name in columns)
            is_due = _has_new_segment(known, latest) or (is_private and any(known.values))
        layout = msgspec.structs.replace(
            layout, segmenting=known if known.number <= self.segmentings else None
        )
        names = list(dict.fromkeys(map(layout.column_of, columns)))
        if columns and is_due and len(match_columns(names, arrivals.columns)) == len(names):
            drawn = draw(names)
            layout = with_segments(layout, known, drawn) if drawn.table_rows else layout
        number = layout.segmenting.number if layout.segmenting else self.segmentings
        return msgspec.structs.replace(self, layout=layout, segmentings=number)

    def _measured(self, arrivals: Arrivals, draw: Draw, latest: PastBatch | None, seed: int) -> Layout | None:
        """The layout with measures for the columns that are new or stale. None until any rows have come."""
        earlier = self.layout
        if earlier is None and not arrivals.columns:
            return None
        known = [*earlier.columns, *earlier.ignored] if earlier else []
        here = match_columns(known, arrivals.columns)
        new = [str(name) for name in arrivals.columns if name not in here.values()]
        watched, present = Watched.of(self.choices, [*known, *new]), {*here, *new}
        if earlier:
            stale = {
                each.name
                for each in earlier.measures
                if earlier.column_of(each.name) in present and _is_stale(each, earlier, watched, latest)
            }
            unwanted = {
                name
                for name, field in earlier.fields.items()
                if watched.ignores(name) or (field.column in watched.kinds and field.column in present)
            }
            earlier = earlier.without(stale | unwanted).without_columns(watched.ignored)
            earlier = msgspec.structs.replace(earlier, key=watched.key, ignored=watched.ignored)
            if not stale and present.isdisjoint(watched.names.keys() - earlier.by_name.keys()):
                return earlier
        drawn = draw([name for name in watched.names if name in present])
        return window_layout(drawn, watched, seed, earlier) if drawn.table_rows else self.layout

    @property
    def choices(self) -> Choices:
        return Choices(self.columns, self.ignore, self.types, self.key, self.private, self.segment_by)


def _has_new_segment(known: Segmenting, latest: PastBatch | None) -> bool:
    pooled = latest.profile.states.get(keys.POOLED) if latest else None
    if latest is None or not isinstance(pooled, Sum) or len(known.ids) >= MOST_SEGMENTS:
        return False
    return int(pooled.values[0]) >= max(segmenting.FEWEST_ROWS, _SMALLEST_SAMPLED_SHARE * latest.profile.rows)


def _is_stale(measure: AnyMeasure, layout: Layout, watched: Watched, latest: PastBatch | None) -> bool:
    """Whether to fit a column again: the user chose anew, or a good batch showed it to be otherwise."""
    private = watched.is_private(measure.name, layout.column_of(measure.name))
    kind = watched.kind_of(measure.name)
    if measure.private != private or kind not in (None, measure.kind):
        return True
    cells = latest.profile.states.get(keys.cells(measure.channels[0].key)) if latest else None
    if latest is None or not isinstance(cells, Sum) or latest.profile.edition < measure.edition:
        return False
    filled, invalid = latest.profile.rows - int(cells.values[Cell.NULL]), int(cells.values[Cell.INVALID])
    if filled < FEWEST_ROWS:
        return False
    # Fields are found for a whole column at once.
    is_renewed = any(is_within(name, measure.name) for cause in latest.renews for name in cause.columns)
    return measure.provisional or (
        is_renewed and not kind and (measure.kind == NESTED or 2 * invalid > filled)
    )
