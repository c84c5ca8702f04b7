"""The seam between what a check needs from a table and how the table is read.

A `Scan` is one read: a summary of each block, and a way to merge summaries. A `Job` asks for scans one
after another and returns a result.
"""

from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from dc_dask.sources.source import Select


@dataclass(frozen=True)
class Scan[S]:
    """One read of a table.

    `summarize(block)` gets at least `columns`, and at least one block, which may be empty. With
    `numbered`, the block's index holds each row's position among the selected rows of the whole table.
    `merge(earlier, later)` must leave its arguments unchanged. The columns among `labels` hold few
    distinct cells, and may be given dictionary-encoded.
    """

    columns: Sequence[Hashable]
    summarize: Callable[[pd.DataFrame], S]
    merge: Callable[[S, S], S]
    numbered: bool = False
    select: Select | None = None
    labels: frozenset[Hashable] = frozenset()


type Steps[R] = Generator[Scan[Any], Any, R]
type Job[R] = Callable[[Sequence[Hashable]], Steps[R]]
"""Given the table's column names, yields scans, is sent their merged summaries, and returns a result.

The error that stops a scan is raised in the job.
"""


def as_job[S](scan: Scan[S]) -> Job[S]:
    """The job whose result is the scan's summary."""

    def job(columns: Sequence[Hashable]) -> Steps[S]:
        return (yield scan)

    return job


def where[R](job: Job[R], select: Select, columns: Iterable[Hashable]) -> Job[R]:
    """The job on only the rows that `select(block)` keeps; `columns` are those that `select` reads."""
    extra = list(columns)

    def narrowed(names: Sequence[Hashable]) -> Steps[R]:
        steps, summary = job(names), None
        while True:
            try:
                scan = steps.throw(summary) if isinstance(summary, Exception) else steps.send(summary)
            except StopIteration as finished:
                return finished.value
            both = select if scan.select is None else partial(_in_turn, select, scan.select)
            try:
                summary = yield replace(scan, columns=[*scan.columns, *extra], select=both)
            except Exception as error:
                summary = error

    return narrowed


def _in_turn(first: Select, second: Select, block: pd.DataFrame) -> pd.DataFrame:
    return second(first(block))
