"""The rows that one of our expectations judges, on any engine, and the ways to read them."""

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from dc_dask.scanning.executor import run_jobs
from dc_dask.scanning.relay import Relay
from dc_dask.scanning.scans import Job, Scan, as_job
from dc_dask.sources.names import match_columns
from dc_dask.sources.opening import open_source
from dc_dask.sources.source import Source

from .promises import Promise, WorkQueue, outcome_of


@dataclass(frozen=True)
class CheckedRows:
    open: Callable[[], Source]
    """For reads that no other check shares."""
    submit: Callable[[Job[Any]], Promise]
    drive: Callable[[Promise], Promise]
    """See `WorkQueue.drive`."""
    listed: Callable[[Scan[Any]], Promise]
    """For a scan that lists rows: its blocks have the index by which GX would name them."""
    index_names: Callable[[], Sequence[Hashable] | None]
    """The columns that a frame holds as its index. None if rows have no index at all, as in a database."""
    optional_columns: Collection[Hashable] = ()
    """Only a check that asks for one of these sees it."""
    on_dask: bool = False
    in_memory: bool = False

    @classmethod
    def of(cls, open_rows: Callable[[], Source]) -> CheckedRows:
        """With a queue of their own, and no index."""
        open_once = functools.cache(open_rows)
        queue: WorkQueue[Job[Any]] = WorkQueue(lambda jobs: run_jobs(open_once(), jobs))
        return cls(
            open=open_once,
            submit=queue.submit,
            drive=queue.drive,
            listed=lambda scan: queue.submit(as_job(scan)),
            index_names=lambda: None,
        )

    @classmethod
    def of_frame(cls, select_rows: Callable[[], pd.DataFrame]) -> CheckedRows:
        frame = functools.cache(select_rows)
        return replace(
            cls.of(lambda: open_source(frame())),
            index_names=lambda: [name for name in frame().index.names if name],
            in_memory=True,
        )

    def visible(self, columns: Sequence[Hashable], wanted: Sequence[Hashable]) -> list[Hashable]:
        unwanted = {*self.optional_columns} - {*match_columns(wanted, self.optional_columns).values()}
        return [name for name in columns if name not in unwanted]

    def relayed(self, wanted: Sequence[Hashable]) -> Relay:
        """A table for a call that `drive` makes. Each scan of it goes through the queue."""
        # Rows that can't be opened fail every scan, and so a monitor gets to record the cause.
        source = outcome_of(self.open)
        return Relay(self.visible(source.columns, wanted) if isinstance(source, Source) else [], self._scan)

    def _scan(self, scans: list[Scan[Any]]) -> list[Any]:
        promises = [self.submit(as_job(scan)) for scan in scans]
        return list(map(outcome_of, promises))
