"""Registers GX's everyday metrics on the Dask engine, and a refusal for all its others."""

import decimal
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.exceptions import MetricProviderError
from great_expectations.expectations import registry
from great_expectations.expectations.metrics.metric_provider import MetricProvider
from great_expectations.validator.metric_configuration import MetricConfiguration

from .plan import Plan
from .unexpected import METRIC_NAMES, unexpected

Promise = Callable[[], Any]


def _columns(plan: Plan, metric: MetricConfiguration) -> Promise:
    return lambda: plan.data.columns


def _row_count(plan: Plan, metric: MetricConfiguration) -> Promise:
    return plan.scan(metric.metric_domain_kwargs, [], len, operator.add)


def _head(plan: Plan, metric: MetricConfiguration) -> Promise:
    options = metric.metric_value_kwargs

    count = options["n_rows"]
    if options.get("fetch_all"):
        return lambda: plan.data.first_rows(None)
    return lambda: plan.data.first_rows(count if count >= 0 else None).head(count)


def _aggregate(
    summarize: Callable[[pd.Series], Any], merge: Callable[[Any, Any], Any], finish: Callable[[Any], Any]
) -> Callable[[Plan, MetricConfiguration], Promise]:
    def promise(plan: Plan, metric: MetricConfiguration) -> Promise:
        column = plan.column(metric.metric_domain_kwargs["column"])
        summary = plan.scan(
            metric.metric_domain_kwargs, [column], lambda block: summarize(block[column]), merge
        )
        return lambda: finish(summary())

    return promise


def _extreme(method: str) -> Callable[[Plan, MetricConfiguration], Promise]:
    """The summary is a series of one value or none, which keeps the order of a category's labels."""

    def reduce(values: pd.Series) -> pd.Series:
        values = values.dropna()
        return pd.Series([getattr(values, method)()], dtype=values.dtype) if len(values) else values

    def merge(earlier: pd.Series, later: pd.Series) -> pd.Series:
        return (
            reduce(pd.concat([earlier, later]))
            if len(earlier) and len(later)
            else max(earlier, later, key=len)
        )

    return _aggregate(reduce, merge, lambda found: getattr(found, method)())


def _total(values: pd.Series) -> tuple[Any, int]:
    """The sum, exact for integers, and the number of values."""
    values = values.dropna()
    if values.dtype.kind in "biu":
        # Halves of 32 bits can't overflow.
        integers = values.to_numpy(np.uint64 if values.dtype.kind == "u" else np.int64)
        return (int((integers >> 32).sum()) << 32) + int((integers & 0xFFFFFFFF).sum()), len(values)
    if values.dtype.kind != "f" and not all(
        isinstance(value, int | float | decimal.Decimal) for value in values
    ):
        raise TypeError(
            f"The column {values.name!r} has no sum or mean: it holds {values.dtype}, not numbers."
        )
    return float(values.to_numpy(np.float64).sum()), len(values)


def _add_totals(earlier: tuple[Any, int], later: tuple[Any, int]) -> tuple[Any, int]:
    return earlier[0] + later[0], earlier[1] + later[1]


PROMISES: dict[str, Callable[[Plan, MetricConfiguration], Promise]] = {
    "table.columns": _columns,
    "table.column_count": lambda plan, metric: lambda: len(plan.data.columns),
    "table.row_count": _row_count,
    "table.head": _head,
    "column.min": _extreme("min"),
    "column.max": _extreme("max"),
    "column.sum": _aggregate(_total, _add_totals, operator.itemgetter(0)),
    "column.mean": _aggregate(_total, _add_totals, lambda total: total[0] / total[1] if total[1] else None),
    **dict.fromkeys(METRIC_NAMES, unexpected),
}


class Builtin(MetricProvider):
    @classmethod
    def get_evaluation_dependencies(cls, metric: MetricConfiguration, *_: Any, **__: Any) -> dict:
        other_table = metric.metric_domain_kwargs.get("table")
        if other_table or metric.metric_name not in PROMISES:
            needed = "another table" if other_table else metric.metric_name
            raise MetricProviderError(
                f"This expectation doesn't run on a Dask datasource: it needs {needed}. "
                "The built-ins that do are column exists, column set, row count, null, not null, between, "
                "in set, unique, match regex, min, max, mean and sum."
            )
        return {}

    def promise(cls, plan: Plan, metric: MetricConfiguration) -> Promise:
        return PROMISES[metric.metric_name](plan, metric)


def register_builtins(engine: Any) -> None:
    for name, definition in list(registry._registered_metrics.items()):
        keys = definition["metric_domain_keys"], definition["metric_value_keys"]
        registry.register_metric(name, *keys, engine, Builtin, Builtin.promise)
