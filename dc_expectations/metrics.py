"""The checks as GX metrics, on all four engines.

A check's metric is a promise of its result. Nothing is read until an expectation calls one, and by then GX
has resolved them all, so the checks of a suite share their reads. It also keeps a check's errors from GX's
resolver, which would run the check three more times.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from great_expectations.execution_engine import (
    PandasExecutionEngine,
    SparkDFExecutionEngine,
    SqlAlchemyExecutionEngine,
)
from great_expectations.expectations.metrics.metric_provider import MetricProvider, metric_value
from great_expectations.validator.metric_configuration import MetricConfiguration

import dc_dask
from dc_dask.signals.settings import read_settings
from dc_dask.sources.opening import open_source
from dc_dask.sources.spark import SparkSource

from .checked_rows import CheckedRows
from .dask_source.engine import DaskExecutionEngine
from .dask_source.work import BatchWork
from .kernel_tests import KernelResult, run_dchsic, run_dcmmd
from .locations import with_variables
from .promises import Promise, broken
from .streams import sql_stream
from .suspects import Drifted

DOMAIN_KEYS = ("batch_id", "row_condition", "condition_parser")
DECISION_KEYS = ("tolerance", "robustness", "alpha", "seed")
KERNEL_KEYS = ("permutations", "kernel", "bandwidth", "method", "margin", *DECISION_KEYS)
CHOICE_KEYS = ("period", "columns", "ignore", "types", "key", "segment_by", "private")


class Rows(MetricProvider):
    """One for each batch and row condition of a validation."""

    metric_name = "dc_dask.rows"
    domain_keys = DOMAIN_KEYS

    @metric_value(engine=PandasExecutionEngine)
    def on_pandas(cls, execution_engine: Any, metric_domain_kwargs: Any, **_: Any) -> CheckedRows:
        return CheckedRows.of_frame(lambda: execution_engine.get_domain_records(metric_domain_kwargs))

    @metric_value(engine=SqlAlchemyExecutionEngine)
    def on_sql(cls, execution_engine: Any, metric_domain_kwargs: Any, **_: Any) -> CheckedRows:
        return CheckedRows.of(lambda: open_source(sql_stream(execution_engine, metric_domain_kwargs)))

    @metric_value(engine=SparkDFExecutionEngine)
    def on_spark(cls, execution_engine: Any, metric_domain_kwargs: Any, **_: Any) -> CheckedRows:
        return CheckedRows.of(
            lambda: SparkSource(execution_engine.get_domain_records(dict(metric_domain_kwargs)))
        )


class CheckMetric(MetricProvider):
    domain_keys = DOMAIN_KEYS
    metric_name: ClassVar[str]
    location_key: ClassVar[str | None] = None

    @classmethod
    def start(cls, rows: CheckedRows, **arguments: Any) -> Promise:
        raise NotImplementedError

    @classmethod
    def promise(cls, rows: CheckedRows, datasource: Any, arguments: dict[str, Any]) -> Promise:
        try:
            if key := cls.location_key:
                arguments = arguments | {key: with_variables(datasource, arguments[key])}
            return cls.start(rows, **arguments)
        except Exception as error:
            return broken(error)

    def submit(cls, execution_engine: Any, metric_value_kwargs: Any, metrics: Any, **_: Any) -> Promise:
        datasource = getattr(execution_engine.batch_manager.active_batch, "datasource", None)
        return cls.promise(metrics["rows"], datasource, metric_value_kwargs)

    on_pandas = metric_value(engine=PandasExecutionEngine)(submit)
    on_sql = metric_value(engine=SqlAlchemyExecutionEngine)(submit)
    on_spark = metric_value(engine=SparkDFExecutionEngine)(submit)

    @metric_value(engine=DaskExecutionEngine)
    def on_dask(cls, work: BatchWork, metric: MetricConfiguration) -> Promise:
        try:
            rows = work.checked(metric.metric_domain_kwargs)
        except Exception as error:
            rows = CheckedRows.of(broken(error))
        result = cls.promise(rows, work.datasource, metric.metric_value_kwargs)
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
        return {"rows": MetricConfiguration(Rows.metric_name, metric.metric_domain_kwargs)}


@dataclass(frozen=True)
class Check:
    job: dc_dask.Job[Any]
    wanted_columns: Sequence[Hashable]


class JobMetric(CheckMetric):
    @staticmethod
    def make_check(**arguments: Any) -> Check:
        raise NotImplementedError

    @classmethod
    def start(cls, rows: CheckedRows, **arguments: Any) -> Promise:
        """The job is built when it runs, so that a missing baseline is an outcome like any other."""

        def steps(columns: Sequence[Hashable]) -> Any:
            check = cls.make_check(**arguments)
            return (yield from check.job(rows.visible(columns, check.wanted_columns)))

        return rows.submit(steps)


class Drift(JobMetric):
    metric_name = "dc_dask.drift"
    value_keys = ("baseline", *DECISION_KEYS)
    location_key = "baseline"

    @staticmethod
    def make_check(**arguments: Any) -> Check:
        baseline = dc_dask.Baseline.coerce(arguments.pop("baseline"), seed=arguments["seed"])
        return Check(dc_dask.drift_job(baseline, **arguments), baseline.columns)

    @classmethod
    def start(cls, rows: CheckedRows, **arguments: Any) -> Promise:
        result = super().start(rows, **arguments)
        return lambda: Drifted(result(), rows)


class Independence(JobMetric):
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


class History(CheckMetric):
    metric_name = "dc_dask.history"
    value_keys = ("history", "name", "recorded_as", "record", *CHOICE_KEYS, *DECISION_KEYS)
    location_key = "history"

    @classmethod
    def start(cls, rows: CheckedRows, **arguments: Any) -> Promise:
        batch_id, record = arguments.pop("recorded_as"), arguments.pop("record")

        def check() -> Drifted:
            monitor = dc_dask.Monitor(**arguments)
            return Drifted(monitor.check(rows.relayed(monitor.columns), batch_id, record=record), rows)

        return rows.drive(check)


class KernelMetric(CheckMetric):
    run: ClassVar[Callable[..., KernelResult]]

    @classmethod
    def start(cls, rows: CheckedRows, **arguments: Any) -> Promise:
        settings = read_settings(**{key: arguments.pop(key) for key in DECISION_KEYS})
        return partial(cls.run, rows, settings, **arguments)


class DcMMD(KernelMetric):
    metric_name = "dc_dask.dcmmd"
    value_keys = ("columns", "reference", *KERNEL_KEYS)
    location_key = "reference"
    run = staticmethod(run_dcmmd)


class DcHSIC(KernelMetric):
    metric_name = "dc_dask.dchsic"
    value_keys = ("x_columns", "y_columns", *KERNEL_KEYS)
    run = staticmethod(run_dchsic)
