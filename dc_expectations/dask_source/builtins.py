"""Registers GX's everyday metrics on the Dask engine, and a refusal for all its others."""

from typing import Any

from great_expectations.exceptions import MetricProviderError
from great_expectations.expectations.metrics.metric_provider import MetricProvider
from great_expectations.validator.metric_configuration import MetricConfiguration

from ..internals import COLUMN_TYPES
from ..promises import Promise
from . import aggregates, distinct, unexpected
from .column_types import column_types
from .work import BatchWork, Request

REQUESTS: dict[str, Request] = {
    "table.columns": lambda work, metric: lambda: work.table.columns,
    "table.column_count": lambda work, metric: lambda: len(work.table.columns),
    "table.head": lambda work, metric: lambda: work.table.head(**metric.metric_value_kwargs),
    "table.row_count": lambda work, metric: work.count(metric.metric_domain_kwargs, [], len),
    COLUMN_TYPES: column_types,
    **aggregates.REQUESTS,
    **distinct.REQUESTS,
    **unexpected.REQUESTS,
}


class Builtin(MetricProvider):
    @classmethod
    def get_evaluation_dependencies(cls, metric: MetricConfiguration, *_: Any, **__: Any) -> dict:
        other_table = metric.metric_domain_kwargs.get("table")
        if other_table or metric.metric_name not in REQUESTS:
            needed = "another table" if other_table else metric.metric_name
            raise MetricProviderError(
                f"This expectation doesn't run on a Dask datasource: it needs {needed}. "
                "The manual of dc_expectations lists the built-ins that do."
            )
        return {}

    def promise(cls, work: BatchWork, metric: MetricConfiguration) -> Promise:
        return REQUESTS[metric.metric_name](work, metric)
