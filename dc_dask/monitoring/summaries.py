"""Summaries of many batches from one Dask computation."""

from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import pandas as pd
from dask.task_spec import DataNode

from dc_dask.checks.baseline import Baseline
from dc_dask.checks.summary import Summary
from dc_dask.engine.graph import Graph, pack
from dc_dask.monitoring.partitions import LISTING_THREADS, is_paths
from dc_dask.tables.batches import NO_BATCH, by_batch
from dc_dask.tables.names import find_column
from dc_dask.tables.reading import open_table
from dc_dask.tables.scans import Scan, Steps, Stream, run_job

# These are the fault of one batch. Anything else, such as a lost worker, stops the whole run.
UNREADABLE = (ValueError, OSError)

Reading = Summary | Exception


class _Batch(NamedTuple):
    """`parts` are a Dask frame's delayed partitions, or else the whole table."""

    id: str
    scan: Scan[Summary]
    parts: Sequence[Any]


def split_summaries(
    source: Any, baseline: Baseline, batch_by: Hashable, period: str, progress: bool
) -> dict[str, Summary]:
    """One summary for each batch of a table, in the order of their labels."""
    table = open_table(source, wanted=[*baseline.columns, batch_by])
    scan = by_batch(baseline.scan(table.columns, fingerprint=True), batch_column(table, batch_by), period)
    summaries = run_job(table, partial(_only, scan), progress=progress)
    return {label: summaries[label] for label in sorted(summaries, key=label_order)}


def batch_column(table: Any, batch_by: Hashable) -> Hashable:
    column = find_column(batch_by, table.columns)
    if column is None:
        raise ValueError(f"The table has no column {batch_by!r} to tell its batches apart.")
    return column


def label_order(label: str) -> tuple[int, float, str]:
    """Numbers by value, so that batch 10 follows batch 9; then dates and other text; then rows with none."""
    if label.removeprefix("-").replace(".", "", 1).isdecimal():
        return 0, float(label), label
    return 1 + (label == NO_BATCH), 0, label


def separate_summaries(sources: Mapping[str, Any], baseline: Baseline, progress: bool) -> dict[str, Reading]:
    """Each source's summary, or the error that reading it gave. Every source keeps its own columns."""
    open_source = partial(open_table, wanted=baseline.columns)
    scan_for = cache(partial(baseline.scan, fingerprint=True))
    several = len(sources) > 1
    with ThreadPoolExecutor(LISTING_THREADS) as pool:
        files = {
            key: pool.submit(open_source, path) for key, path in sources.items() if several and is_paths(path)
        }
    readings: dict[str, Reading] = {}
    planned = []
    for key, source in sources.items():
        try:
            table = files[key].result() if key in files else open_source(source)
            scan = scan_for(tuple(table.columns))
            # A stream that is not of files may hold a cursor, which can't leave this thread.
            if several and (key in files or not isinstance(table, Stream)):
                planned.append(_Batch(key, scan, _parts(table, scan)))
            else:
                readings[key] = run_job(table, partial(_only, scan), progress=progress)
        except UNREADABLE as error:
            readings[key] = error
    readings |= _isolating(planned, progress)
    return {key: readings[key] for key in sources}


def _parts(table: Any, scan: Scan[Summary]) -> Sequence[Any]:
    if isinstance(table, Stream | pd.DataFrame):
        return [table]
    return table[list(dict.fromkeys(scan.columns)) or list(table.columns[:1])].to_delayed()


def _isolating(batches: Sequence[_Batch], progress: bool) -> dict[str, Reading]:
    """Dask gives up on a graph at its first error, so halve a failing graph until the culprits are alone."""
    try:
        return _compute(batches, progress) if batches else {}
    except UNREADABLE as error:
        if len(batches) == 1:
            return {batches[0].id: error}
    middle = len(batches) // 2
    return _isolating(batches[:middle], False) | _isolating(batches[middle:], False)


def _compute(batches: Sequence[_Batch], progress: bool) -> dict[str, Reading]:
    graph, totals = Graph(), []
    for _, scan, parts in batches:
        whole = isinstance(parts[0], Stream | pd.DataFrame)
        sources = (
            [DataNode(None, parts[0])] if whole else [graph.partition(parts, at) for at in range(len(parts))]
        )
        leaves = [graph.task("summarize", _summarize, scan, source) for source in sources]
        totals.append(graph.total("merge", leaves))
    summaries = graph.compute(graph.task("gather", pack, *totals), progress=progress)
    return {batch.id: summary for batch, summary in zip(batches, summaries, strict=True)}


def _only(scan: Scan[Any], columns: Sequence[Hashable]) -> Steps[Any]:
    return (yield scan)


def _summarize(scan: Scan[Summary], part: Stream | pd.DataFrame) -> Summary:
    # As a stream, a large frame is cut into blocks without starting a computation inside this task.
    stream = part if isinstance(part, Stream) else Stream(list(part.columns), lambda _: [part])
    return run_job(stream, partial(_only, scan))
