"""Runs scans on sources: many jobs from shared reads of one source, or one scan each of many sources."""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import pandas as pd
from dask.task_spec import TaskRef

from dc_dask.execution.graph import Graph, pack
from dc_dask.execution.run import on_cluster
from dc_dask.scanning import folding
from dc_dask.scanning.folding import Outcomes, Scans
from dc_dask.scanning.relay import Relay
from dc_dask.scanning.scans import Job, Scan
from dc_dask.sources.opening import open_source
from dc_dask.sources.source import IN_FILE, ChangedWhileReadError, Source

type Finish[S] = Callable[[S], S]

# These are the fault of one source. Anything else, such as a lost worker, stops the whole run.
UNREADABLE = (ValueError, OSError)


def run_job[R](table: Any, job: Job[R], *, progress: bool = False) -> R:
    """Run one job on a table."""
    (outcome,) = run_jobs(table, [job], progress=progress)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def run_jobs(table: Any, jobs: Sequence[Job[Any]], *, progress: bool = False) -> list[Any]:
    """Each job's result, or the exception that stopped it. The table is read once for each round of scans."""
    source = open_source(table)
    outcomes: list[Any] = [None] * len(jobs)
    running = {index: job(list(source.columns)) for index, job in enumerate(jobs)}
    was_read = False
    while running:
        scans = {}
        for index, steps in running.items():
            try:
                outcome = outcomes[index]
                scans[index] = steps.throw(outcome) if isinstance(outcome, Exception) else steps.send(outcome)
            except StopIteration as finished:
                outcomes[index] = finished.value
            except Exception as error:
                outcomes[index] = error
        running = {index: running[index] for index in scans}
        try:
            summaries = _read(source, list(scans.values()), progress) if scans else []
        except UNREADABLE as error:
            if not was_read:
                raise
            summaries = [error] * len(scans)  # a job may do without its second read
        was_read = True
        for index, summary in zip(scans, summaries, strict=True):
            outcomes[index] = summary
    return outcomes


def scan_each[K, S](
    reads: Mapping[K, tuple[Source, Scan[S]]], finish: Finish[S] | None = None, *, progress: bool = False
) -> dict[K, S | Exception]:
    """Each source's summary, or the error that made it unreadable, from one computation if none is.

    `finish` is applied to each whole summary where that was made, so only what it keeps travels.
    """
    try:
        outcomes = _read_together(list(reads.values()), finish, progress)
    except UNREADABLE as error:
        if len(reads) == 1:
            return dict.fromkeys(reads, error)
        # Dask gives up on a graph at its first error, so halve the graph until the culprits are alone.
        keys, middle = list(reads), len(reads) // 2
        first, second = ({key: reads[key] for key in half} for half in (keys[:middle], keys[middle:]))
        return scan_each(first, finish) | scan_each(second, finish)
    for outcome in outcomes:
        if isinstance(outcome, Exception) and not isinstance(outcome, UNREADABLE):
            raise outcome
    return dict(zip(reads, outcomes, strict=True))


def _read(source: Source, scans: Scans, progress: bool) -> Outcomes:
    if isinstance(source, Relay):
        return source.run(scans)
    graph = Graph()
    try:
        with source.steady() as steady:
            if steady.spreads and (total := _plan(graph, steady, scans, progress)):
                return graph.compute(total, progress=progress)
    except ChangedWhileReadError:
        pass  # one reader sees one state of the table
    return _read_here(source, scans)


def _read_together[S](
    reads: list[tuple[Source, Scan[S]]], finish: Finish[S] | None, progress: bool
) -> list[S | Exception]:
    if len(reads) <= 1:
        return [_finished(finish, _read(source, [scan], progress)) for source, scan in reads]
    graph = Graph()
    totals = [_plan(graph, source, [scan], progress) for source, scan in reads]
    finished = [graph.task("finish", _finished, finish, total) for total in totals if total]
    computed = iter(graph.compute(graph.task("gather", pack, *finished), progress=progress))
    return [
        next(computed) if total else _finished(finish, _read_here(source, [scan]))
        for total, (source, scan) in zip(totals, reads, strict=True)
    ]


def _finished[S](finish: Finish[S] | None, outcomes: Outcomes) -> S | Exception:
    (outcome,) = outcomes
    return outcome if finish is None or isinstance(outcome, Exception) else finish(outcome)


def _read_here(source: Source, scans: Scans) -> Outcomes:
    source, columns = source.encoding(_read_as_labels(scans)), _columns_to_read(source, scans)
    counts: dict[int, list[int]] = {}
    if source.has_executors and any(scan.numbered for scan in scans):
        counts = source.fold(columns, partial(_count_partition, scans), operator.or_)
    summarize = partial(_summarize_partition, scans, columns, counts)
    return source.fold(columns, summarize, partial(folding.merge, scans))


def _count_partition(scans: Scans, number: int, blocks: Iterable[pd.DataFrame]) -> dict[int, list[int]]:
    return {number: folding.count(scans, blocks)}


def _summarize_partition(
    scans: Scans,
    columns: list[Hashable],
    counts: dict[int, list[int]],
    number: int,
    blocks: Iterable[pd.DataFrame],
) -> Outcomes:
    before = [counted for earlier, counted in counts.items() if earlier < number]
    return folding.summarize(scans, columns, blocks, reduce(folding.advance, before, [0] * len(scans)))


def _plan(graph: Graph, source: Source, scans: Scans, progress: bool) -> TaskRef | None:
    """The task that gives the outcomes. None if only the calling thread can read the source."""
    columns = _columns_to_read(source, scans)
    parts = source.encoding(_read_as_labels(scans)).parts(graph, columns)
    if not parts:
        return None
    starts: list[Any] = [[0] * len(scans)]
    if len(parts) == 1 or not any(scan.numbered for scan in scans):
        starts *= len(parts)
    elif on_cluster() or source.streams_parts:
        for counts in _count_ahead(source, scans, len(parts), progress)[:-1]:
            starts.append(folding.advance(starts[-1], counts))
    else:
        for part in parts[:-1]:
            counted = graph.task("count-rows", folding.count, scans, part)
            starts.append(graph.task("number-rows", folding.advance, starts[-1], counted))
    if len(parts) == 1:
        return graph.task("summarize", folding.summarize, scans, columns, parts[0], starts[0])
    # The scans ride in each task. In a task of their own they would queue behind the reads.
    leaves = [
        graph.task("summarize", folding.summarize_or_wait, scans, columns, part, start)
        for part, start in zip(parts, starts, strict=True)
    ]
    total = graph.reduce("merge", leaves, folding.merge_or_wait, scans, columns)
    return graph.task("merge", folding.settle, scans, columns, total)


def _columns_to_read(source: Source, scans: Scans) -> list[Hashable]:
    wanted = {name for scan in scans for name in scan.columns}
    # One column is read even when none is wanted, since a frame without columns may lose its length.
    columns = [name for name in dict.fromkeys(source.columns) if name in wanted] or list(source.columns)[:1]
    return [*columns, IN_FILE] if IN_FILE in wanted and source.has_files else columns


def _read_as_labels(scans: Scans) -> set[Hashable]:
    """The columns that no scan needs in their own type."""
    if any(scan.select for scan in scans):
        return set()
    typed = {name for scan in scans for name in set(scan.columns) - scan.labels}
    return {name for scan in scans for name in scan.labels} - typed


def _count_ahead(source: Source, scans: Scans, part_count: int, progress: bool) -> Sequence[list[int]]:
    """A read of its own. Counted in the main one, partitions would pile up waiting for the slowest worker."""
    columns, graph = _columns_to_read(source, scans), Graph()
    parts = source.parts(graph, columns if any(scan.select for scan in scans) else columns[:1])
    if len(parts) != part_count:  # Dask joined the partitions of the narrower read
        graph = Graph()
        parts = source.parts(graph, columns)
    counts = [graph.task("count-rows", folding.count, scans, part) for part in parts]
    return graph.compute(graph.task("collect-counts", pack, *counts), progress=progress)
