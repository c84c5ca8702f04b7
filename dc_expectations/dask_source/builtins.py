"""Registers GX's everyday metrics on the Dask engine, and a refusal for all its others."""

import decimal
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.exceptions import MetricProviderError
from great_expectations.expectations.metrics.metric_provider import MetricProvider
from great_expectations.validator.metric_configuration import MetricConfiguration

from dc_dask import Scan

from ..promises import Promise
from .rows import concat
from .unexpected import METRIC_NAMES, unexpected
from .work import BatchWork

Request = Callable[[BatchWork, MetricConfiguration], Promise]


def _row_count(work: BatchWork, metric: MetricConfiguration) -> Promise:
    return work.scan(metric.metric_domain_kwargs, Scan([], len, operator.add))


def _aggregate(
    summarize: Callable[[pd.Series], Any], merge: Callable[[Any, Any], Any], finish: Callable[[Any], Any]
) -> Request:
    def request(work: BatchWork, metric: MetricConfiguration) -> Promise:
        column = work.column(metric.metric_domain_kwargs["column"])
        scan = Scan([column], lambda block: summarize(block[column]), merge)
        summary = work.scan(metric.metric_domain_kwargs, scan)
        return lambda: finish(summary())

    return request


def _extreme(pick: Callable[[pd.Series], Any]) -> Request:
    """The summary is a series of one value or none, which keeps the order of a category's labels."""

    def reduce(values: pd.Series) -> pd.Series:
        values = values.dropna()
        return pd.Series([pick(values)], dtype=values.dtype) if len(values) else values

    return _aggregate(reduce, lambda earlier, later: reduce(concat([earlier, later])), pick)


@dataclass(frozen=True)
class _Total:
    sum: float
    count: int

    def __add__(self, other: "_Total") -> "_Total":
        return _Total(self.sum + other.sum, self.count + other.count)


def _total(values: pd.Series) -> _Total:
    """Exact for integers."""
    values = values.dropna()
    if values.dtype.kind in "biu":
        # Halves of 32 bits can't overflow.
        integers = values.to_numpy(np.uint64 if values.dtype.kind == "u" else np.int64)
        return _Total((int((integers >> 32).sum()) << 32) + int((integers & 0xFFFFFFFF).sum()), len(values))
    if values.dtype.kind != "f" and all(isinstance(value, int) for value in values):
        return _Total(sum(values), len(values))
    if values.dtype.kind == "f" or all(isinstance(value, int | float | decimal.Decimal) for value in values):
        return _Total(float(values.to_numpy(np.float64).sum()), len(values))
    raise TypeError(f"The column {values.name!r} has no sum or mean: it holds {values.dtype}, not numbers.")


REQUESTS: dict[str, Request] = {
    "table.columns": lambda work, metric: lambda: work.table.columns,
    "table.column_count": lambda work, metric: lambda: len(work.table.columns),
    "table.head": lambda work, metric: lambda: work.table.head(**metric.metric_value_kwargs),
    "table.row_count": _row_count,
    "column.min": _extreme(pd.Series.min),
    "column.max": _extreme(pd.Series.max),
    "column.sum": _aggregate(_total, operator.add, lambda total: total.sum),
    "column.mean": _aggregate(
        _total, operator.add, lambda total: total.sum / total.count if total.count else None
    ),
    **dict.fromkeys(METRIC_NAMES, unexpected),
}


class Builtin(MetricProvider):
    @classmethod
    def get_evaluation_dependencies(cls, metric: MetricConfiguration, *_: Any, **__: Any) -> dict:
        other_table = metric.metric_domain_kwargs.get("table")
        if other_table or metric.metric_name not in REQUESTS:
            needed = "another table" if other_table else metric.metric_name
            raise MetricProviderError(
                f"This expectation doesn't run on a Dask datasource: it needs {needed}. "
                "The built-ins that do are column exists, column set, row count, null, not null, between, "
                "in set, unique, match regex, min, max, mean and sum."
            )
        return {}

    def promise(cls, work: BatchWork, metric: MetricConfiguration) -> Promise:
        return REQUESTS[metric.metric_name](work, metric)
