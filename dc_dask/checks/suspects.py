"""The rows behind a failed check's findings."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from dc_dask.checks.results import DriftResult
from dc_dask.execution.graph import Graph
from dc_dask.execution.run import on_cluster
from dc_dask.measures.layout import Layout
from dc_dask.scanning.scans import Scan
from dc_dask.sources.frames import PandasSource, is_dask_frame
from dc_dask.sources.names import match_columns
from dc_dask.sources.opening import open_source
from dc_dask.sources.source import BAD_LINE, IN_FILE, Source
from dc_dask.stats.arrays import Hashes
from dc_dask.summaries.criteria import Rows, Suspects

REASON = "dc_reason"
_NO_IDENTITY = np.uint64(0)


class NoParticularRowsWarning(UserWarning):
    """Some findings are about a batch or a column as a whole, so holding rows back does not mend them."""


def suspect_rows(batch: Any, result: DriftResult, *, encoding: str | None = None) -> Any:
    """The rows of `batch` behind the findings of its `result`, with their index and a column `dc_reason`.

    A pandas frame for a pandas frame, and a lazy Dask frame for any other table. Findings that have no
    particular rows are named in a `NoParticularRowsWarning`.
    """
    layout = _layout_of(result)
    source = open_source(batch, expected=layout.columns, encoding=encoding)
    if REASON in source.columns:
        raise ValueError(f"The batch has a column {REASON!r} already. Rename or drop it.")
    marker = _Marker.of(result, source.columns)
    if note := rowless_note(result):
        warnings.warn(note, NoParticularRowsWarning, stacklevel=2)
    if isinstance(batch, pd.DataFrame):
        return marker.kept(batch)
    marked = _marked_frame(batch, marker) if is_dask_frame(batch) else _marked_source(source, marker)
    for place in range(len(marker.repeats)):
        if marked.npartitions > 1:  # copies of a row must meet in one partition
            marked = marked.shuffle(_identity(place))
        marked = marked.map_partitions(
            marker.with_repeats, place, meta=marker.with_repeats(marked._meta, place)
        )
    return marked.map_partitions(_with_reasons, meta=marked._meta)


def rowless_note(result: DriftResult) -> str | None:
    sentences = [finding.sentence for finding in result.findings if not finding.has_rows]
    return f"No particular rows are behind this: {'. '.join(sentences)}." if sentences else None


@dataclass(frozen=True)
class SuspectRows:
    """Of `count` rows, the first."""

    count: int
    rows: pd.DataFrame


def suspects_scan(
    result: DriftResult, columns: Sequence[Hashable], most: int | None = None
) -> Scan[SuspectRows]:
    """`suspect_rows` as a scan of a table with these columns. It judges each row alone, so misses repeats."""
    marker = replace(_Marker.of(result, columns), repeats=[])

    def summarize(block: pd.DataFrame) -> SuspectRows:
        rows = marker.kept(block)
        return SuspectRows(len(rows), rows.iloc[:most])

    def merge(earlier: SuspectRows, later: SuspectRows) -> SuspectRows:
        filled = [each.rows for each in (earlier, later) if len(each.rows)] or [earlier.rows]
        return SuspectRows(earlier.count + later.count, pd.concat(filled).iloc[:most])

    return Scan([*columns, IN_FILE], summarize, merge)


@dataclass(frozen=True)
class _Marker:
    layout: Layout
    names: dict[str, Hashable]
    suspects: list[Suspects]
    repeats: list[Suspects]

    @classmethod
    def of(cls, result: DriftResult, columns: Sequence[Hashable]) -> Self:
        layout = _layout_of(result)
        suspects = [each for finding in result.findings for each in finding.suspects]
        repeats = [each for each in suspects if each.repeating]
        suspects = [each for each in suspects if not each.repeating]
        keys = [key for each in suspects for key in each.channels]
        if changed := [key.column for key in keys if key not in layout.channels]:
            raise ValueError(f"The monitor no longer reads {changed[0]!r} as it did. Check the batch again.")
        names = match_columns(layout.columns, columns)
        needed = [*(key.column for key in keys), *(name for each in repeats for name in each.repeating or [])]
        if lacking := [name for name in needed if layout.column_of(name) not in names]:
            raise ValueError(
                f"The batch has no column {lacking[0]!r}, so it is not the one that was checked."
            )
        return cls(layout, names, suspects, repeats)

    def marked(self, block: pd.DataFrame) -> pd.DataFrame:
        """With each row's reasons, and what identifies it if repeats are wanted."""
        rows = Rows(PandasSource(block).table(), self.layout, self.names)
        reasons = np.full(len(block), "", object)
        for suspects in self.suspects if len(block) else ():
            _add_reason(reasons, suspects.holds(rows), suspects.reason)
        marks = {REASON: pd.array(reasons, "string")}
        for place, repeats in enumerate(self.repeats):
            marks[_identity(place)] = _identities(rows, repeats.repeating or [])
        return block.drop(columns=[BAD_LINE, IN_FILE], errors="ignore").assign(**marks)

    def with_repeats(self, marked: pd.DataFrame, place: int) -> pd.DataFrame:
        """With the reason of one of the `repeats`. Later ones skip its rows, so that one copy is left."""
        reasons, identities = marked[REASON].to_numpy(object, copy=True), marked[_identity(place)]
        is_repeat = (identities.duplicated() & (identities != _NO_IDENTITY)).to_numpy()
        _add_reason(reasons, is_repeat, self.repeats[place].reason)
        marks = {REASON: pd.array(reasons, "string")}
        for later in map(_identity, range(place + 1, len(self.repeats))):
            marks[later] = np.where(is_repeat, _NO_IDENTITY, marked[later].to_numpy())
        return marked.drop(columns=_identity(place)).assign(**marks)

    def kept(self, table: pd.DataFrame) -> pd.DataFrame:
        marked = self.marked(table)
        for place in range(len(self.repeats)):
            marked = self.with_repeats(marked, place)
        return _with_reasons(marked)


def _identity(place: int) -> str:
    return f"\0identity {place}"


def _identities(rows: Rows, names: list[str]) -> Hashes:
    if not len(rows):
        return np.zeros(0, np.uint64)
    if len(names) > 1:
        return rows.hashes(names)
    # Rows without an identifier repeat none.
    is_null = rows.nulls(rows.layout.by_name[names[0]].channels[0].key)
    return np.where(is_null, _NO_IDENTITY, rows.hashes(names))


def _with_reasons(marked: pd.DataFrame) -> pd.DataFrame:
    return marked[marked[REASON].to_numpy(object) != ""]


def _add_reason(reasons: Any, rows: Any, reason: str) -> None:
    reasons[rows] = np.where(reasons[rows] == "", reason, reasons[rows] + f"; {reason}")


def _layout_of(result: DriftResult) -> Layout:
    if not isinstance(result, DriftResult):
        raise TypeError(
            f"`result` must be that of a drift check or a monitor, not a {type(result).__name__}."
        )
    if result.layout is None:
        raise ValueError(
            "This result was rebuilt from a dictionary, which does not say how cells were read. Take it from "
            "`check_drift`, `Monitor.check` or `Monitor.result`."
        )
    return result.layout


def _marked_frame(frame: Any, marker: _Marker) -> Any:
    return frame.map_partitions(marker.marked, meta=marker.marked(frame._meta))


def _marked_source(source: Source, marker: _Marker) -> Any:
    import dask
    import dask.dataframe as dd

    columns = [*source.columns, *([IN_FILE] if source.has_files else [])]
    first = next(iter(source.blocks(columns)), pd.DataFrame(columns=columns))
    meta = marker.marked(first.iloc[:0].reset_index(drop=True))
    read = partial(_read_marked, marker, meta)
    with dask.config.set({"dataframe.convert-string": False}):
        if on_cluster() and not source.parts(Graph(), columns):  # no worker can read it
            return dd.from_pandas(read(partial(source.blocks, columns)), npartitions=1)
        return dd.from_map(
            read, source.readers(columns), meta=meta, enforce_metadata=False, label="suspect-rows"
        )


def _read_marked(
    marker: _Marker, meta: pd.DataFrame, read: Callable[[], Iterable[pd.DataFrame]]
) -> pd.DataFrame:
    """Rows are indexed by their places in the partition. Only a search for repeats must hold them all."""
    found, start = [], 0
    for block in read():
        marked = marker.marked(block.set_axis(pd.RangeIndex(start, start + len(block))))
        found.append(marked if marker.repeats else _with_reasons(marked))
        start += len(block)
    return pd.concat([each for each in found if len(each)] or [meta])
