"""The seam between what a check needs from a table and how the table is read.

A `Scan` is one read: a summary of each block, and a way to merge summaries. A `Job` asks for scans one
after another and returns a result. `run_jobs` serves the scans of many jobs from shared reads.
"""

import itertools
import math
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import pandas as pd
from dask.task_spec import TaskRef

from dc_dask.engine.graph import Graph, pack
from dc_dask.engine.run import on_cluster

S = TypeVar("S")
R = TypeVar("R")

BLOCK_CELLS = 2**22
SMALLEST_BLOCK_ROWS = 2**14


@dataclass(frozen=True)
class Stream:
    """A table that arrives in pieces, such as a query. `read(columns)` starts again from the first row."""

    columns: Sequence[Hashable]
    read: Callable[[list[Hashable]], Iterable[pd.DataFrame]]


@dataclass(frozen=True)
class Scan(Generic[S]):
    """One read of a table.

    `summarize(block)` gets at least `columns`, and at least one block, which may be empty. With
    `numbered`, the block's index holds each row's position among the selected rows of the whole table.
    `merge(earlier, later)` must leave its arguments unchanged.
    """

    columns: Sequence[Hashable]
    summarize: Callable[[pd.DataFrame], S]
    merge: Callable[[S, S], S]
    numbered: bool = False
    select: Callable[[pd.DataFrame], pd.DataFrame] | None = None


Steps = Generator[Scan[Any], Any, R]
Job = Callable[[Sequence[Hashable]], Steps[R]]
"""Given the table's column names, yields scans, is sent their merged summaries, and returns a result."""


def where(job: Job[R], select: Callable[[pd.DataFrame], pd.DataFrame], columns: Iterable[Hashable]) -> Job[R]:
    """The job on only the rows that `select(block)` keeps; `columns` are those that `select` reads."""
    extra = list(columns)

    def narrowed(names: Sequence[Hashable]) -> Steps[R]:
        steps, summary = job(names), None
        while True:
            try:
                scan = steps.send(summary)
            except StopIteration as finished:
                return finished.value
            summary = yield replace(scan, columns=[*scan.columns, *extra], select=select)

    return narrowed


def run_job(table: Any, job: Job[R], *, progress: bool = False) -> R:
    """Run one job on a pandas frame, a Dask frame or a `Stream`."""
    (outcome,) = run_jobs(table, [job], progress=progress)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def run_jobs(table: Any, jobs: Sequence[Job[Any]], *, progress: bool = False) -> list[Any]:
    """Each job's result, or the exception that stopped it. The table is read once for each round of scans."""
    outcomes: list[Any] = [None] * len(jobs)
    running = {index: job(list(table.columns)) for index, job in enumerate(jobs)}
    while running:
        scans = {}
        for index, steps in running.items():
            if isinstance(outcomes[index], Exception):
                continue
            try:
                scans[index] = steps.send(outcomes[index])
            except StopIteration as finished:
                outcomes[index] = finished.value
            except Exception as error:
                outcomes[index] = error
        running = {index: running[index] for index in scans}
        if scans:
            for index, summary in zip(scans, _read(table, list(scans.values()), progress), strict=True):
                outcomes[index] = summary
    return outcomes


def _read(table: Any, scans: list[Scan[Any]], progress: bool) -> list[Any]:
    wanted = {name for scan in scans for name in scan.columns}
    # One column is read even when none is wanted, since a frame without columns may lose its length.
    columns = [name for name in dict.fromkeys(table.columns) if name in wanted] or list(table.columns)[:1]
    if isinstance(table, Stream):
        return _read_stream(table.read(columns), scans, columns)
    graph = Graph()
    if isinstance(table, pd.DataFrame):
        blocks = _split(table if len(columns) == table.shape[1] else table[columns])
        if len(blocks) == 1:
            return _read_stream(blocks, scans, columns)
        counts: list[Any] = [_count(scans, block) for block in blocks]
        return _read_parts(graph, [graph.data("block", block) for block in blocks], counts, scans, progress)
    parts = _partitions(graph, table[columns])
    if len(parts) == 1 or not any(scan.numbered for scan in scans):
        counts = [[0] * len(scans)] * len(parts)
    elif on_cluster():
        counts = _count_ahead(table[columns], len(parts), scans, progress)
    else:
        counts = _count_tasks(graph, parts, scans)
    return _read_parts(graph, parts, counts, scans, progress)


def _read_stream(pieces: Iterable[pd.DataFrame], scans: list[Scan[Any]], columns: list[Hashable]) -> Any:
    total, starts = None, [0] * len(scans)
    pieces = iter(pieces)
    for piece in itertools.chain([next(pieces, pd.DataFrame(columns=columns))], pieces):
        summaries = _summarize(scans, piece, starts)
        total = summaries if total is None else _merge(scans, total, summaries)
        starts = _advance(starts, _count(scans, piece))
    return total


def _partitions(graph: Graph, frame: Any) -> list[TaskRef]:
    delayed = frame.to_delayed()
    return [graph.partition(delayed, index) for index in range(len(delayed))]


def _count_tasks(graph: Graph, parts: list[TaskRef], scans: list[Scan[Any]]) -> list[TaskRef]:
    return [graph.task("count-rows", _count, scans, part) for part in parts]


def _count_ahead(frame: Any, partitions: int, scans: list[Scan[Any]], progress: bool) -> list[list[int]]:
    """A read of its own. Counted in the main one, partitions would pile up waiting for the slowest worker."""
    narrow = (frame if any(scan.select for scan in scans) else frame[list(frame.columns[:1])]).optimize()
    graph = Graph()
    # Dask may join the partitions of a narrower read, whose counts would then be of no use.
    tasks = _count_tasks(
        graph, _partitions(graph, narrow if narrow.npartitions == partitions else frame), scans
    )
    return list(graph.compute(graph.task("collect-counts", pack, *tasks), progress=progress))


def _read_parts(
    graph: Graph, parts: list[TaskRef], counts: list[Any], scans: list[Scan[Any]], progress: bool
) -> Any:
    """`counts` has each part's selected rows for each scan, or a task that counts them."""
    # The scans ride in each task. In a task of their own they would queue behind the reads.
    starts: Any = [0] * len(scans)
    leaves = []
    for part, count in zip(parts, counts, strict=True):
        leaves.append(graph.task("summarize", _summarize, scans, part, starts))
        starts = (
            graph.task("number-rows", _advance, starts, count)
            if isinstance(count, TaskRef)
            else _advance(starts, count)
        )
    return graph.compute(graph.reduce("merge", leaves, _merge, scans), progress=progress)


def _split(frame: pd.DataFrame) -> list[pd.DataFrame]:
    most = max(SMALLEST_BLOCK_ROWS, BLOCK_CELLS // max(16, frame.shape[1]))
    if len(frame) <= most:
        return [frame]
    rows = math.ceil(len(frame) / math.ceil(len(frame) / most))
    return [frame.iloc[start : start + rows] for start in range(0, len(frame), rows)]


def _count(scans: list[Scan[Any]], block: pd.DataFrame) -> list[int]:
    counts = [0] * len(scans)
    for index, scan in enumerate(scans):
        if scan.numbered:
            try:
                counts[index] = len(scan.select(block) if scan.select else block)
            except Exception:  # `_summarize` meets the same error and reports it
                continue
    return counts


def _advance(starts: Sequence[int], counts: Sequence[int]) -> list[int]:
    return [start + count for start, count in zip(starts, counts, strict=True)]


def _summarize(scans: list[Scan[Any]], partition: pd.DataFrame, starts: Sequence[int]) -> list[Any]:
    summaries = []
    for scan, start in zip(scans, starts, strict=True):
        try:
            rows = scan.select(partition) if scan.select else partition
            if scan.numbered:
                rows = rows.set_axis(pd.RangeIndex(start, start + len(rows)))
            first, *rest = _split(rows)
            summary = scan.summarize(first)
            for block in rest:
                summary = scan.merge(summary, scan.summarize(block))
        except Exception as error:  # one job's failure must not stop the others
            summary = error
        summaries.append(summary)
    return summaries


def _merge(scans: list[Scan[Any]], *parts: list[Any]) -> list[Any]:
    merged = []
    for scan, summaries in zip(scans, zip(*parts, strict=True), strict=True):
        total = next((summary for summary in summaries if isinstance(summary, Exception)), None)
        if total is None:
            try:
                total = summaries[0]
                for summary in summaries[1:]:
                    total = scan.merge(total, summary)
            except Exception as error:
                total = error
        merged.append(total)
    return merged
