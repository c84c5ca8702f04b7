"""The two checks as GX metrics, on all four engines.

A check's metric is a function that returns the check's result. Nothing is read until an expectation calls
one, and by then GX has resolved them all, so the checks of a suite share their reads. It also keeps a
check's errors from GX's resolver, which would run the check three more times.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar

from great_expectations.execution_engine import (
    PandasExecutionEngine,
    SparkDFExecutionEngine,
    SqlAlchemyExecutionEngine,
)
from great_expectations.expectations.metrics.metric_provider import MetricProvider, metric_value
from great_expectations.validator.metric_configuration import MetricConfiguration

import dc_dask

from .dask_source.engine import DaskExecutionEngine
from .reading import Reading
from .streams import spark_stream, sql_stream

DOMAIN_KEYS = ("batch_id", "row_condition", "condition_parser")
DECISION_KEYS = ("tolerance", "robustness", "alpha", "seed")


class SharedReading(MetricProvider):
    """One `Reading` for each batch and row condition of a validation."""

    metric_name = "dc_dask.reading"
    domain_keys = DOMAIN_KEYS

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(cls, execution_engine: Any, metric_domain_kwargs: Any, **_: Any) -> Reading:
        return Reading(lambda: dc_dask.open_table(execution_engine.get_domain_records(metric_domain_kwargs)))

    @metric_value(engine=SqlAlchemyExecutionEngine)
    def _sql(cls, execution_engine: Any, metric_domain_kwargs: Any, **_: Any) -> Reading:
        return Reading(lambda: sql_stream(execution_engine, metric_domain_kwargs))

    @metric_value(engine=SparkDFExecutionEngine)
    def _spark(cls, execution_engine: Any, metric_domain_kwargs: Any, **_: Any) -> Reading:
        return Reading(lambda: spark_stream(execution_engine, metric_domain_kwargs))


class CheckMetric(MetricProvider):
    domain_keys = DOMAIN_KEYS
    metric_name: ClassVar[str]

    @staticmethod
    def make_job(**arguments: Any) -> dc_dask.Job[Any]:
        raise NotImplementedError

    @classmethod
    def job(cls, arguments: dict[str, Any]) -> dc_dask.Job[Any]:
        """Built when it runs, so that a missing baseline is an outcome like any other."""

        def steps(columns: Sequence[Hashable]) -> Any:
            return (yield from cls.make_job(**arguments)(columns))

        return steps

    def _submit(cls, metric_value_kwargs: Any, metrics: Any, **_: Any) -> Callable[[], Any]:
        return metrics["reading"].submit(cls.job(metric_value_kwargs))

    _pandas = metric_value(engine=PandasExecutionEngine)(_submit)
    _sql = metric_value(engine=SqlAlchemyExecutionEngine)(_submit)
    _spark = metric_value(engine=SparkDFExecutionEngine)(_submit)

    @metric_value(engine=DaskExecutionEngine)
    def _dask(cls, plan: Any, metric: MetricConfiguration) -> Callable[[], Any]:
        result = plan.submit(cls.job(metric.metric_value_kwargs), metric.metric_domain_kwargs)
        return lambda: result

    @classmethod
    def _get_evaluation_dependencies(
        cls,
        metric: MetricConfiguration,
        configuration: Any = None,
        execution_engine: Any = None,
        runtime_configuration: Any = None,
    ) -> dict[str, MetricConfiguration]:
        if isinstance(execution_engine, DaskExecutionEngine):  # it shares reads with the built-ins too
            return {}
        return {"reading": MetricConfiguration(SharedReading.metric_name, metric.metric_domain_kwargs)}


class Drift(CheckMetric):
    metric_name = "dc_dask.drift"
    value_keys = ("baseline", *DECISION_KEYS)

    @staticmethod
    def make_job(**arguments: Any) -> dc_dask.Job[Any]:
        return dc_dask.drift_job(arguments.pop("baseline"), **arguments)


class Independence(CheckMetric):
    metric_name = "dc_dask.independence"
    value_keys = ("x_columns", "y_columns", "types", *DECISION_KEYS)

    @staticmethod
    def make_job(**arguments: Any) -> dc_dask.Job[Any]:
        return dc_dask.independence_job(
            x=arguments.pop("x_columns"), y=arguments.pop("y_columns"), **arguments
        )
