"""Gathers what one validation needs from a batch, so that its metrics share their reads."""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import pandas as pd
from great_expectations.expectations.metrics.util import get_dbms_compatible_column_names
from great_expectations.validator.metric_configuration import MetricConfiguration

from dc_dask.scanning.executor import run_jobs
from dc_dask.scanning.scans import Job, Scan, as_job, where
from dc_dask.sources.source import Source

from ..checked_rows import CheckedRows
from ..conditions import columns_to_read, parse_condition
from ..promises import Promise, WorkQueue
from .buckets import Search, search_buckets
from .pandas_types import Convert, Survey, conversion_for
from .rows import DomainRows
from .tables import BatchTable

Domain = Mapping[str, Any]


class BatchWork:
    """Takes requests, and returns a promise for each. The first promise that is called runs them all."""

    def __init__(self, open_table: Callable[[], BatchTable], datasource: Any) -> None:
        self.datasource = datasource
        self.shared: dict[Hashable, Any] = {}
        """Lets the metrics that come from one request find it."""
        self._opened: BatchTable | Exception
        try:
            self._opened = open_table()
        except Exception as error:  # it fails each expectation, with its cause, and not the checkpoint's run
            self._opened = error
        # Every `DomainRows` shares this, and it is complete before any of them is given a block.
        self._conversions: dict[Hashable, Convert] = {}
        self._used_columns: set[Hashable] = set()
        self._jobs = WorkQueue(self._run_jobs)
        self._separate_checks = WorkQueue(self._run_separate_checks)
        self._bucket_searches = WorkQueue(self._search_buckets)

    @property
    def table(self) -> BatchTable:
        if isinstance(self._opened, Exception):
            raise self._opened
        return self._opened

    def column(self, name: str) -> Hashable:
        """The table's own name for a column; GX ignores case."""
        names: Any = self.table.source.columns if self.table.from_files else self.table.columns
        return name if name in names else get_dbms_compatible_column_names(name, names)

    def checked(self, domain: Domain) -> CheckedRows:
        """The domain's rows, with cells as the source holds them."""
        rows = self.rows(domain, [])
        queue = self._separate_checks if self.table.open_for_checks else self._jobs

        def submit(job: Job[Any]) -> Promise:
            return queue.submit(
                job if rows.condition is None else where(job, rows.select, rows.condition_columns)
            )

        def open_rows() -> Source:
            if rows.condition is None:
                return self._source_for_checks
            self._choose_conversions()
            return self._source_for_checks.where(rows.select, rows.condition_columns)

        def listed(scan: Scan[Any]) -> Promise:
            numbered = Scan(
                [*scan.columns, *rows.condition_columns],
                lambda block: scan.summarize(rows.select(block)),
                scan.merge,
                self.table.is_numbered,
            )
            return queue.submit(as_job(numbered))

        return CheckedRows(
            open_rows,
            submit,
            queue.drive,
            listed,
            lambda: self.table.index_columns,
            self.table.optional_columns,
            on_dask=True,
        )

    def scan[S](self, domain: Domain, scan: Scan[S]) -> Promise:
        """A scan of the domain's rows, as pandas would hold them."""
        rows = self.rows(domain, scan.columns)

        # The condition is applied after numbering, so that a row keeps its place in the files.
        def summarize(block: pd.DataFrame) -> S:
            return scan.summarize(rows.as_pandas(rows.select(block)))

        return self._jobs.submit(as_job(Scan(rows.needed_columns, summarize, scan.merge, scan.numbered)))

    def count(
        self, domain: Domain, columns: Sequence[Hashable], in_block: Callable[[pd.DataFrame], int]
    ) -> Promise:
        return self.scan(domain, Scan(columns, lambda block: int(in_block(block)), operator.add))

    def search(self, search: Search) -> Promise:
        """A search among equal values of the rows that `rows` described."""
        return self._bucket_searches.submit(search)

    def rows(self, domain: Domain, columns: Sequence[Hashable]) -> DomainRows:
        condition = parse_condition(domain)
        read = columns_to_read(condition, self.table.source.columns, has_index=not self.table.from_files)
        rows = DomainRows(condition, read, columns, self.table.index_columns, self._conversions)
        self._used_columns.update(rows.needed_columns)
        return rows

    def _run_jobs(self, jobs: list[Job[Any]]) -> list[Any]:
        self._choose_conversions()
        return run_jobs(self.table.source, jobs)

    @cached_property
    def _source_for_checks(self) -> Source:
        return self.table.open_for_checks() if self.table.open_for_checks else self.table.source

    def _run_separate_checks(self, jobs: list[Job[Any]]) -> list[Any]:
        self._choose_conversions()
        return run_jobs(self._source_for_checks, jobs)

    def _search_buckets(self, searches: list[Search]) -> Sequence[Any]:
        self._choose_conversions()
        return search_buckets(self.table.source, searches)

    def _choose_conversions(self) -> None:
        self._conversions.update(self.table.conversions)
        unknown = list(self._used_columns & self.table.surveys.keys() - self._conversions.keys())
        scans = [
            Scan([name], partial(_survey, self.table.surveys[name], name), operator.or_) for name in unknown
        ]
        for name, seen in zip(unknown, run_jobs(self.table.source, list(map(as_job, scans))), strict=True):
            if isinstance(seen, Exception):
                raise seen
            self._conversions[name] = conversion_for(seen)


Request = Callable[[BatchWork, MetricConfiguration], Promise]


def _survey(survey: Survey, name: Hashable, block: pd.DataFrame) -> Any:
    return survey(block[name])
