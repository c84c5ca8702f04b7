"""Summaries of many batches from one Dask computation."""

from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

from dc_dask.checks.baseline import Baseline
from dc_dask.checks.summary import Summary
from dc_dask.monitoring.partitions import LISTING_THREADS
from dc_dask.scanning.batches import NO_BATCH, by_batch
from dc_dask.scanning.executor import UNREADABLE, run_job, scan_each
from dc_dask.scanning.scans import as_job
from dc_dask.sources.names import find_column
from dc_dask.sources.opening import open_source, paths_in

Reading = Summary | Exception


def split_summaries(
    source: Any, baseline: Baseline, batch_by: Hashable, period: str, progress: bool
) -> dict[str, Summary]:
    """One summary for each batch of a table, in the order of their labels."""
    table = open_source(source, wanted=[*baseline.columns, batch_by])
    scan = by_batch(baseline.scan(table.columns, fingerprint=True), batch_column(table, batch_by), period)
    summaries = run_job(table, as_job(scan), progress=progress)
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


def separate_summaries(tables: Mapping[str, Any], baseline: Baseline, progress: bool) -> dict[str, Reading]:
    """Each table's summary, or the error that reading it gave. Every table keeps its own columns."""
    opener = partial(open_source, wanted=baseline.columns)
    scan_for = cache(partial(baseline.scan, fingerprint=True))
    with ThreadPoolExecutor(LISTING_THREADS) as pool:
        files = {
            key: pool.submit(opener, path)
            for key, path in tables.items()
            if len(tables) > 1 and paths_in(path)
        }
    readings: dict[str, Reading] = {}
    reads = {}
    for key, table in tables.items():
        try:
            source = files[key].result() if key in files else opener(table)
            reads[key] = (source, scan_for(tuple(source.columns)))
        except UNREADABLE as error:
            readings[key] = error
    readings |= scan_each(reads, progress=progress)
    return {key: readings[key] for key in tables}
