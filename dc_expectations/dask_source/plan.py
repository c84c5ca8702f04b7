"""Gathers what one validation needs from a Dask frame, and serves it from at most four reads.

Jobs share one read, and a second if an independence check needs it. Uniqueness takes one for all its
columns. CSV takes one more, first, to learn the types of columns.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
import pandas as pd
from great_expectations.expectations.metrics.util import get_dbms_compatible_column_names

import dc_dask

from ..conditions import columns_to_read, matching_rows, parse_condition
from ..reading import Reading
from .batch import DaskBatchData
from .csv_types import type_job, with_types

S = TypeVar("S")


@dataclass(frozen=True)
class Rows:
    """Picks the rows of a metric's domain from a block. It travels to the workers."""

    condition: Any
    condition_columns: list[Hashable]
    index_columns: list[Hashable]
    types: Mapping[Hashable, str]

    def select(self, block: pd.DataFrame) -> pd.DataFrame:
        if self.condition is None:
            return block
        typed = with_types(block[self.condition_columns], self.types)
        return block.iloc[matching_rows(typed, self.condition)]

    def needs(self, columns: Sequence[Hashable]) -> list[Hashable]:
        return list(dict.fromkeys([*columns, *self.condition_columns, *self.index_columns]))

    def typed(self, block: pd.DataFrame, columns: list[Hashable]) -> pd.DataFrame:
        """The selected rows of `columns`, as GX's pandas engine would hold them."""
        rows = self.select(block[self.needs(columns)])
        if self.index_columns:
            rows = rows.set_index(self.index_columns)
        return with_types(rows[columns], self.types)


class Plan:
    """Takes requests, and returns for each a function that gives its answer. The first call runs them all."""

    def __init__(self, data: DaskBatchData) -> None:
        self.data = data
        self.shared: dict[Hashable, Any] = {}
        """Lets metrics that come from one summary find it."""
        self._types: dict[Hashable, str] = dict(data.dtypes)
        self._typed_columns: set[Hashable] = set()
        self._reading = Reading(self._with_known_types)
        self._graphs: list[Callable[[list[Any]], Any]] = []
        self._graph_columns: set[Hashable] = set()

    def column(self, name: str) -> Hashable:
        """The table's own name for a column; GX ignores case."""
        names: list[Any] = self.data.columns
        return name if name in names else get_dbms_compatible_column_names(name, names)

    def rows(self, domain: Mapping[str, Any], columns: Sequence[Hashable] = ()) -> Rows:
        """The domain's rows. The types of `columns` will be known before any block is read."""
        condition = parse_condition(domain)
        read = columns_to_read(condition, list(self.data.table.columns))
        rows = Rows(condition, read, self.data.index_columns, self._types)
        self._typed_columns.update(columns, rows.condition_columns)
        return rows

    def submit(self, job: dc_dask.Job[S], domain: Mapping[str, Any]) -> Callable[[], S]:
        """A job on the domain's rows, with cells as the source holds them."""
        rows = self.rows(domain)
        if rows.condition is not None:
            job = dc_dask.where(job, rows.select, rows.condition_columns)
        return self._reading.submit(job)

    def scan(
        self,
        domain: Mapping[str, Any],
        columns: list[Hashable],
        summarize: Callable[[pd.DataFrame], S],
        merge: Callable[[S, S], S],
    ) -> Callable[[], S]:
        """One summary of typed `columns`."""
        rows = self.rows(domain, columns)
        # The condition is applied after numbering, so that a row keeps its place in the file.
        scan = dc_dask.Scan(
            rows.needs(columns),
            lambda block: summarize(rows.typed(block, columns)),
            merge,
            numbered=self.data.from_files,
        )

        def steps(_: Sequence[Hashable]) -> Any:
            return (yield scan)

        return self._reading.submit(steps)

    def graph(self, columns: Sequence[Hashable], build: Callable[[list[Any]], Any]) -> Callable[[], Any]:
        """The value of `build(delayed partitions)`, for work that a mergeable summary can't do."""
        index = len(self._graphs)
        self._graphs.append(build)
        self._graph_columns.update(columns)

        def result() -> Any:
            if isinstance(outcome := self._graph_outcomes[index], Exception):
                raise outcome
            return outcome

        return result

    @functools.cached_property
    def _graph_outcomes(self) -> Sequence[Any]:
        try:
            self._with_known_types()
            partitions = self.data.partitions(self._graph_columns)
            return dask.compute(*(build(partitions) for build in self._graphs))
        except Exception as error:
            return [error] * len(self._graphs)

    def _with_known_types(self) -> Any:
        unknown = [
            name for name in self._typed_columns - self._types.keys() if name in self.data.text_columns
        ]
        if unknown:
            self._types.update(dc_dask.run_job(self.data.table, type_job(unknown)))
        return self.data.table
