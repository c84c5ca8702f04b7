"""Draws rows from a table and fits a layout to them. Drift, independence and monitors all start here."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd

from dc_dask.measures import pairing
from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.choices import Watched
from dc_dask.measures.cuts import presence_channel
from dc_dask.measures.fitting import Drawn, fit_measures, unfolded
from dc_dask.measures.layout import AnyMeasure, Layout
from dc_dask.measures.linking import choose_links
from dc_dask.measures.measure import PresenceMeasure
from dc_dask.measures.segmenting import Segmenting
from dc_dask.scanning.sampling import Sample, sample_scan
from dc_dask.scanning.scans import Scan, Steps
from dc_dask.signals.reference import Reference, TableChangedError
from dc_dask.stats.errors import InsufficientDataError
from dc_dask.summaries import keys
from dc_dask.summaries.delegates import on_delegates
from dc_dask.summaries.states import BadLines
from dc_dask.summaries.summarizing import Summarizer
from dc_dask.summaries.summary import Summary

FEWEST_ROWS = 20
MOST_ASIDE = 10_000
_SAMPLE_ROWS = (2000, 27_000)  # the larger holds any table whose tested rows are few enough to be kept
_SAMPLE_CELLS = 5_000_000
_MOST_BAD_LINES = 0.05

LayOut = Callable[[list[AnyMeasure], Drawn], Layout]
Fitted = tuple[Layout, Reference, Summary]


def rows_aside(table_rows: int) -> int:
    return min(MOST_ASIDE, table_rows // 4)


def fitting_scan(columns: Sequence[Hashable], seed: int) -> Scan[Sample]:
    columns = list(dict.fromkeys(columns))
    return sample_scan(columns, int(np.clip(_SAMPLE_CELLS // len(columns), *_SAMPLE_ROWS)), seed)


def too_few_rows(rows: int, unit: str = "rows") -> InsufficientDataError:
    return InsufficientDataError(f"The table has {rows or 'no'} {unit}; at least {FEWEST_ROWS} are needed.")


def require_readable(bad: BadLines, rows: int) -> None:
    """Lines that can't be read are null rows, which a baseline would take for normal."""
    if bad.count > max(1, _MOST_BAD_LINES * rows):
        raise ValueError(
            f"{bad.count:,} of the reference's {rows:,} lines could not be read. The first: {bad.first[0]}"
        )


def reference_steps(
    watched: Watched, seed: int, lay_out: LayOut, groups: Hashable | None = None
) -> Steps[Fitted | None]:
    """The layout of a table, its rows as a reference, and the summary of them all. None if it is empty.

    If the column `groups` tells clusters apart, the table is one row of each.
    """
    if groups is None:
        return _row_steps(watched, seed, lay_out, "rows")
    return on_delegates(_row_steps(watched, seed, lay_out, "clusters"), list(watched.names.values()), groups)


def _row_steps(watched: Watched, seed: int, lay_out: LayOut, unit: str) -> Steps[Fitted | None]:
    sample = yield fitting_scan(list(watched.names.values()), seed)
    if not sample.table_rows:
        return None
    if sample.table_rows < FEWEST_ROWS:
        raise too_few_rows(sample.table_rows, unit)
    rows = sample.shuffled()
    columns = {name: rows[own] for name, own in watched.names.items()}
    drawn = Drawn(columns, min(rows_aside(sample.table_rows), len(rows)), sample.table_rows)
    drawn = unfolded(drawn, watched)
    layout = lay_out(fit_measures(drawn, watched, seed), drawn)
    layout = msgspec.structs.replace(layout, fields=drawn.fields, key=watched.key, ignored=watched.ignored)
    layout = with_segments(layout, Segmenting.empty(watched.segment_by), drawn)
    summarizer = Summarizer(layout, watched.names)
    aside = summarizer.summarize(rows.iloc[: drawn.aside_rows])
    if len(rows) < sample.table_rows:
        whole = yield summarizer.scan()
        if whole.rows != sample.table_rows:
            raise TableChangedError
        return layout, Reference.of(layout, whole, aside), whole
    tested = replace(summarizer, keep_rows=True).summarize(rows.iloc[drawn.aside_rows :])
    whole = aside + tested
    reference = Reference.of(layout, whole, aside)
    reference.tested[keys.KEPT_ROWS] = tested.states[keys.KEPT_ROWS]
    return layout, reference, whole


def drift_steps(watched: Watched, groups: Hashable | None, seed: int) -> Steps[Fitted | None]:
    """`reference_steps` for a drift check, on one row of each cluster if the column `groups` names them."""
    if groups is None:
        return (yield from reference_steps(watched, seed, pairing.for_drift))
    if watched.key:
        raise ValueError(
            "With `groups`, one row of each cluster is checked, which can't show a repeated `key`."
        )
    name = str(groups)

    def lay_out(measures: list[AnyMeasure], drawn: Drawn) -> Layout:
        """Every batch has new clusters, so their labels are watched for nulls only."""
        own = next(measure for measure in measures if measure.name == name)
        labels = PresenceMeasure(
            name=name,
            kind="category",
            why="tells the clusters apart",
            channels=[presence_channel(ChannelKey(name, ""))],
            private=own.private,
        )
        return pairing.for_drift([labels if measure is own else measure for measure in measures], drawn)

    ignored = [other for other in watched.ignored if other != name]
    watched = replace(watched, names=watched.names | {name: groups}, ignored=ignored)
    fitted = yield from reference_steps(watched, seed, lay_out, groups)
    if fitted is None:
        return None
    layout, reference, whole = fitted
    return layout, msgspec.structs.replace(reference, groups=name), whole


def with_segments(layout: Layout, known: Segmenting, drawn: Drawn) -> Layout:
    """With the `known` segments, and those others that have enough of the rows drawn."""
    if not known.columns:
        return layout
    block = pd.DataFrame({name: drawn.columns[name] for name in map(layout.column_of, known.columns)})
    cells = [layout.cells_of(name, block, {own: own for own in block}) for name in known.columns]
    private = any(layout.by_name[name].private for name in known.columns)
    return msgspec.structs.replace(layout, segmenting=known.extended(cells, private))


def window_layout(drawn: Drawn, watched: Watched, seed: int, earlier: Layout | None = None) -> Layout:
    """With an `earlier` layout, only the columns that it lacks are fitted, and its links are kept."""
    drawn = unfolded(drawn, watched, earlier)
    assert drawn.batches is not None
    kept = earlier.by_name if earlier else {}
    fresh = replace(drawn, columns={name: cells for name, cells in drawn.columns.items() if name not in kept})
    edition = earlier.edition + 1 if earlier else 1
    fitted = [
        msgspec.structs.replace(measure, edition=edition) for measure in fit_measures(fresh, watched, seed)
    ]
    if drawn.table_rows < FEWEST_ROWS:
        fitted = [msgspec.structs.replace(measure, provisional=True) for measure in fitted]
    here = [*(measure for measure in kept.values() if measure.name in drawn.columns), *fitted]
    cells = {
        channel.key: read
        for measure in here
        if measure.kind in ("number", "category", "vector")
        for channel, read in zip(measure.channels, measure.read(drawn.columns[measure.name]), strict=True)
        if channel.paired
    }
    links = [*(earlier.links if earlier else []), *choose_links(cells, drawn.batches)]
    layout = pairing.for_window(here, drawn.aside)
    lags = {frozenset(lag.columns): lag for lag in [*layout.lags, *(earlier.lags if earlier else [])]}
    elsewhere = {name: each for name, each in earlier.fields.items() if name in kept} if earlier else {}
    return msgspec.structs.replace(
        layout,
        lags=list(lags.values()),
        fields=elsewhere | drawn.fields,
        measures=[*kept.values(), *fitted],
        links=list({frozenset(link.pair): link for link in reversed(links)}.values())[::-1],
        key=watched.key,
        ignored=watched.ignored,
        edition=edition,
    )
