"""The checks as GX metrics, on all four engines.

A check's metric is a promise of its result. Nothing is read until an expectation calls one, and by then GX
has resolved them all, so the checks of a suite share their reads. It also keeps a check's errors from GX's
resolver, which would run the check three more times.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from great_expectations.execution_engine import (
    PandasExecutionEngine,
    SparkDFExecutionEngine,
    SqlAlchemyExecutionEngine,
)
from great_expectations.expectations.metrics.metric_provider import MetricProvider, metric_value
from great_expectations.validator.metric_configuration import MetricConfiguration

import dc_dask
from dc_dask.scanning.executor import run_jobs
from dc_dask.sources.names import match_columns

from .dask_source.engine import DaskExecutionEngine
from .dask_source.work import BatchWork
from .promises import Promise, WorkQueue, broken
from .streams import spark_stream, sql_stream

DOMAIN_KEYS = ("batch_id", "row_condition", "condition_parser")
DECISION_KEYS = ("tolerance", "robustness", "alpha", "seed")


class JobQueue(MetricProvider):
    """One queue of jobs for each batch and row condition of a validation."""

    metric_name = "dc_dask.job_queue"
    domain_keys = DOMAIN_KEYS

    @metric_value(engine=PandasExecutionEngine)
    def on_pandas(cls, execution_engine: Any, metric_domain_kwargs: Any, **_: Any) -> WorkQueue:
        return WorkQueue(
            lambda jobs: run_jobs(execution_engine.get_domain_records(metric_domain_kwargs), jobs)
        )

    @metric_value(engine=SqlAlchemyExecutionEngine)
    def on_sql(cls, execution_engine: Any, metric_domain_kwargs: Any, **_: Any) -> WorkQueue:
        return WorkQueue(lambda jobs: run_jobs(sql_stream(execution_engine, metric_domain_kwargs), jobs))

    @metric_value(engine=SparkDFExecutionEngine)
    def on_spark(cls, execution_engine: Any, metric_domain_kwargs: Any, **_: Any) -> WorkQueue:
        return WorkQueue(lambda jobs: run_jobs(spark_stream(execution_engine, metric_domain_kwargs), jobs))


@dataclass(frozen=True)
class Check:
    job: dc_dask.Job[Any]
    wanted_columns: Sequence[Hashable]


class CheckMetric(MetricProvider):
    domain_keys = DOMAIN_KEYS
    metric_name: ClassVar[str]

    @staticmethod
    def make_check(**arguments: Any) -> Check:
        raise NotImplementedError

    @classmethod
    def job(cls, arguments: dict[str, Any], optional_columns: Collection[Hashable] = ()) -> dc_dask.Job[Any]:
        """Built when it runs, so that a missing baseline is an outcome like any other."""

        def steps(columns: Sequence[Hashable]) -> Any:
            check = cls.make_check(**arguments)
            unwanted = {*optional_columns} - {*match_columns(check.wanted_columns, optional_columns).values()}
            return (yield from check.job([name for name in columns if name not in unwanted]))

        return steps

    def submit(cls, metric_value_kwargs: Any, metrics: Any, **_: Any) -> Promise:
        return metrics["queue"].submit(cls.job(metric_value_kwargs))

    on_pandas = metric_value(engine=PandasExecutionEngine)(submit)
    on_sql = metric_value(engine=SqlAlchemyExecutionEngine)(submit)
    on_spark = metric_value(engine=SparkDFExecutionEngine)(submit)

    @metric_value(engine=DaskExecutionEngine)
    def on_dask(cls, work: BatchWork, metric: MetricConfiguration) -> Promise:
        try:
            job = cls.job(metric.metric_value_kwargs, work.table.optional_columns)
            result = work.check(job, metric.metric_domain_kwargs)
        except Exception as error:
            result = broken(error)
        return lambda: result

    @classmethod
    def get_evaluation_dependencies(
        cls,
        metric: MetricConfiguration,
        configuration: Any = None,
        execution_engine: Any = None,
        *_: Any,
        **__: Any,
    ) -> dict[str, MetricConfiguration]:
        if isinstance(execution_engine, DaskExecutionEngine):  # it shares reads with the built-ins too
            return {}
        return {"queue": MetricConfiguration(JobQueue.metric_name, metric.metric_domain_kwargs)}


class Drift(CheckMetric):
    metric_name = "dc_dask.drift"
    value_keys = ("baseline", *DECISION_KEYS)

    @staticmethod
    def make_check(**arguments: Any) -> Check:
        baseline = dc_dask.Baseline.coerce(arguments.pop("baseline"), seed=arguments["seed"])
        return Check(dc_dask.drift_job(baseline, **arguments), baseline.columns)


class Independence(CheckMetric):
    metric_name = "dc_dask.independence"
    value_keys = ("x_columns", "y_columns", "types", *DECISION_KEYS)

    @staticmethod
    def make_check(**arguments: Any) -> Check:
        x, y = arguments.pop("x_columns"), arguments.pop("y_columns")
        return Check(dc_dask.independence_job(x=x, y=y, **arguments), [*x, *y])


class Dependence(Independence):
    """Rows that are null on both sides, as a failed join leaves them, are no evidence of a relationship."""

    metric_name = "dc_dask.dependence"

    @staticmethod
    def make_check(**arguments: Any) -> Check:
        return Independence.make_check(**arguments, count_nulls=False)
