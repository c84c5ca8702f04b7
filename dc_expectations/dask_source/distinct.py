"""Metrics of a column's distinct values. A few are gathered in the shared scan; many stay on the cluster."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.constants import MAX_DISTINCT_VALUES
from great_expectations.validator.metric_configuration import MetricConfiguration
from numpy.typing import NDArray

from dc_dask import Scan

from .. import internals
from ..promises import Promise
from .buckets import Piece
from .rows import DomainRows, concat
from .work import BatchWork, Domain, Request

MOST_GATHERED = 100_000


@dataclass(frozen=True)
class Distinct:
    """Some distinct values, held against a value set. `missing` are the set's members that they lack."""

    count: int
    outside_count: int
    first_outside: list[Any]
    missing: set[Any]

    @classmethod
    def of(cls, values: pd.Series, value_set: Sequence[Any] | None) -> Distinct:
        if value_set is None:
            return cls(values.nunique(), 0, [], set())
        present = set(values.unique())
        members = internals.members_like(present, value_set)
        outside = present - members
        return cls(len(present), len(outside), _first(list(outside)), members - present)


@dataclass(frozen=True)
class DistinctSearch:
    rows: DomainRows
    column: Hashable
    value_set: Sequence[Any] | None

    @property
    def keys(self) -> list[Hashable]:
        return [self.column]

    def needs(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        return (rows[self.column].notna() & ~rows[self.column].duplicated()).to_numpy()

    def summarize(self, bucket: Piece) -> Distinct:
        return Distinct.of(bucket.rows[self.column], self.value_set)

    def combine(self, summaries: list[Distinct]) -> Distinct:
        filled = [each for each in summaries if each.count]  # an empty bucket can't tell the members' type
        return Distinct(
            sum(each.count for each in filled),
            sum(each.outside_count for each in filled),
            _first([value for each in filled for value in each.first_outside]),
            set.intersection(*(each.missing for each in filled)),
        )


def _first(values: list[Any]) -> list[Any]:
    with contextlib.suppress(TypeError):  # of mixed types
        values = sorted(values)
    return values[:MAX_DISTINCT_VALUES]


def distinct(work: BatchWork, domain: Domain, value_set: Sequence[Any] | None = None) -> Promise:
    """A promise of `Distinct`. The metrics of one column and value set share it."""
    column = work.column(domain["column"])
    key = (Distinct, repr(domain), repr(value_set))
    if key not in work.shared:
        gathered = work.scan(domain, Scan([column], lambda block: _if_few(block[column]), _if_few))
        search = DistinctSearch(work.rows(domain, [column]), column, value_set)
        work.shared[key] = functools.cache(
            lambda: work.search(search)() if gathered() is None else Distinct.of(gathered(), value_set)
        )
    return work.shared[key]


def _if_few(*pieces: pd.Series | None) -> pd.Series | None:
    """The distinct values, or None if they are too many to gather."""
    if any(piece is None for piece in pieces):
        return None
    values = concat(pieces).dropna().drop_duplicates()
    return values if len(values) <= MOST_GATHERED else None


def _against_set(read: Callable[[Distinct], Any]) -> Request:
    def request(work: BatchWork, metric: MetricConfiguration) -> Promise:
        found = distinct(work, metric.metric_domain_kwargs, metric.metric_value_kwargs["value_set"] or [])
        return lambda: read(found())

    return request


def _count(work: BatchWork, metric: MetricConfiguration) -> Promise:
    found = distinct(work, metric.metric_domain_kwargs)
    return lambda: found().count


def _proportion(work: BatchWork, metric: MetricConfiguration) -> Promise:
    domain, count = metric.metric_domain_kwargs, _count(work, metric)
    column = work.column(domain["column"])
    present = work.count(domain, [column], lambda block: block[column].count())
    return lambda: count() / present() if present() else 0


REQUESTS: dict[str, Request] = {
    "column.distinct_values.count": _count,
    "column.unique_proportion": _proportion,
    "column.distinct_values.not_in_set.count": _against_set(lambda found: found.outside_count),
    "column.distinct_values.not_in_set": _against_set(lambda found: found.first_outside),
    "column.distinct_values.missing_from_column.count": _against_set(lambda found: len(found.missing)),
    "column.distinct_values.missing_from_column": _against_set(
        lambda found: list(found.missing)[:MAX_DISTINCT_VALUES]
    ),
}
