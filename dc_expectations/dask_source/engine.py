"""The execution engine. No metric on it depends on another, so GX asks for a suite's metrics all at once."""

from collections.abc import Callable, Iterable
from typing import Any

from great_expectations.core.batch import BatchData
from great_expectations.exceptions import MetricResolutionError
from great_expectations.validator.metric_configuration import MetricConfiguration

from dc_dask import redact

from .. import internals
from ..promises import Promise, broken
from .builtins import Builtin
from .tables import BatchTable
from .work import BatchWork


class DaskBatchData(BatchData):
    """The table is opened when it is validated, so that a missing one is a result like any other."""

    def __init__(self, datasource: Any, open_table: Callable[[], BatchTable]) -> None:
        super().__init__(datasource.get_execution_engine())
        self.datasource = datasource
        self.open_table = open_table


class DaskExecutionEngine(internals.MetricsOnlyEngine):
    """Its metric functions take `(cls, work, metric)`, and return a promise of the value."""

    def __init__(self) -> None:
        super().__init__(caching=False)
        self._resolving: Any = None
        self._promises: dict[Any, Promise] = {}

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
        work: dict[str, BatchWork] = {}
        for metric in wanted:
            if metric.id not in self._promises:
                self._promises[metric.id] = self._promise(metric, work)
        values = {}
        for metric in wanted:
            try:
                values[metric.id] = self._promises[metric.id]()
            except Exception as error:
                raise MetricResolutionError(redact(error), failed_metrics=[metric]) from error
        return values

    def _promise(self, metric: MetricConfiguration, work: dict[str, BatchWork]) -> Promise:
        batch_id = str(metric.metric_domain_kwargs.get("batch_id") or self.batch_manager.active_batch_data_id)
        try:
            if batch_id not in work:
                data: Any = self.batch_manager.batch_data_cache[batch_id]
                work[batch_id] = BatchWork(data.open_table, data.datasource)
            return internals.metric_function(metric.metric_name, self)(work[batch_id], metric)
        except Exception as error:
            return broken(error)


internals.register_all_metrics(DaskExecutionEngine, Builtin, Builtin.promise)
internals.judge_types_as_pandas(DaskExecutionEngine)
