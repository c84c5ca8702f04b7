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
from dc_dask.summaries.criteria import Rows, Suspects

REASON = "dc_reason"
_IDENTITY = "\0identity"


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
        return marker.kept(marker.marked(batch))
    marked = _marked_frame(batch, marker) if is_dask_frame(batch) else _marked_source(source, marker)
    if marker.repeats:  # copies of a row must meet in one partition
        marked = marked.shuffle(_IDENTITY) if marked.npartitions > 1 else marked
    return marked.map_partitions(marker.kept, meta=marker.kept(marked._meta))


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
    marker = replace(_Marker.of(result, columns), repeats=None)

    def summarize(block: pd.DataFrame) -> SuspectRows:
        rows = marker.kept(marker.marked(block))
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
    repeats: Suspects | None

    @classmethod
    def of(cls, result: DriftResult, columns: Sequence[Hashable]) -> Self:
        layout = _layout_of(result)
        suspects = [each for finding in result.findings for each in finding.suspects]
        repeats = next((each for each in suspects if each.repeating), None)
        suspects = [each for each in suspects if not each.repeating]
        keys = [key for each in suspects for key in each.channels]
        if changed := [key.column for key in keys if key not in layout.channels]:
            raise ValueError(f"The monitor no longer reads {changed[0]!r} as it did. Check the batch again.")
        names = match_columns(layout.columns, columns)
        needed = [*(key.column for key in keys), *(repeats.repeating or [] if repeats else [])]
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
        if self.repeats and self.repeats.repeating:
            marks[_IDENTITY] = rows.hashes(self.repeats.repeating) if len(block) else np.zeros(0, np.uint64)
            if len(self.repeats.repeating) == 1 and len(block):  # rows without an identifier repeat none
                is_null = rows.nulls(self.layout.by_name[self.repeats.repeating[0]].channels[0].key)
                marks[_IDENTITY] = np.where(is_null, np.uint64(0), marks[_IDENTITY])
        return block.drop(columns=[BAD_LINE, IN_FILE], errors="ignore").assign(**marks)

    def kept(self, marked: pd.DataFrame) -> pd.DataFrame:
        reasons = marked[REASON].to_numpy(object, copy=True)
        if self.repeats:
            is_repeat = marked[_IDENTITY].duplicated() & (marked[_IDENTITY] != 0)
            _add_reason(reasons, is_repeat.to_numpy(), self.repeats.reason)
        marked = marked.drop(columns=_IDENTITY, errors="ignore").assign(
            **{REASON: pd.array(reasons, "string")}
        )
        return marked[reasons != ""]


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
        found.append(marked if marker.repeats else marked[marked[REASON] != ""])
        start += len(block)
    return pd.concat([each for each in found if len(each)] or [meta])
