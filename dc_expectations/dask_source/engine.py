"""The execution engine. No metric on it depends on another, so GX asks for a suite's metrics all at once."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from great_expectations.exceptions import MetricResolutionError
from great_expectations.execution_engine import ExecutionEngine
from great_expectations.expectations.registry import get_metric_provider
from great_expectations.validator.metric_configuration import MetricConfiguration

from dc_dask import redact

from .builtins import register_builtins
from .plan import Plan


class DaskExecutionEngine(ExecutionEngine):
    """Its metric functions take `(cls, plan, metric)`, and return a function that gives the value."""

    def __init__(self) -> None:
        super().__init__(caching=False)
        self._resolving: Any = None
        self._promises: dict[Any, Callable[[], Any]] = {}

    def resolve_metrics(
        self,
        metrics_to_resolve: Iterable[MetricConfiguration],
        metrics: Any = None,
        runtime_configuration: Any = None,
    ) -> dict[Any, Any]:
        # When one metric fails, GX asks for all again, with the same `metrics`. Those calls read nothing.
        if metrics is None or metrics is not self._resolving:
            self._resolving, self._promises = metrics, {}
        # Metrics that list rows go first, so that a count of the same rows can share their scan.
        wanted = sorted(
            metrics_to_resolve, key=lambda metric: "result_format" not in metric.metric_value_kwargs
        )
        plans: dict[Any, Plan] = {}
        for metric in wanted:
            if metric.id not in self._promises:
                self._promises[metric.id] = self._promise(metric, plans)
        values = {}
        for metric in wanted:
            try:
                values[metric.id] = self._promises[metric.id]()
            except Exception as error:
                raise MetricResolutionError(redact(error), failed_metrics=[metric]) from error
        return values

    def _promise(self, metric: MetricConfiguration, plans: dict[Any, Plan]) -> Callable[[], Any]:
        batch_id = metric.metric_domain_kwargs.get("batch_id") or self.batch_manager.active_batch_data_id
        try:
            if batch_id not in plans:
                data: Any = self.batch_manager.batch_data_cache[str(batch_id)]
                plans[batch_id] = Plan(data)
            provider, promise = get_metric_provider(metric.metric_name, self)
            return promise(provider, plans[batch_id], metric)
        except Exception as error:
            return _raising(error)

    def _never_called(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            "The Dask engine gets batches from assets, and filters rows as pandas does."
        )

    get_batch_data_and_markers = _never_called
    _comparison_condition_to_filter_clause = _nullity_condition_to_filter_clause = _never_called
    _and_condition_to_filter_clause = _or_condition_to_filter_clause = _never_called


def _raising(error: Exception) -> Callable[[], NoReturn]:
    def promise() -> NoReturn:
        raise error

    return promise


register_builtins(DaskExecutionEngine)
