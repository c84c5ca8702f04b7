"""Every use of GX's private parts: underscore names, its registry, and the methods that we wrap.

This is the module to read against each new release of GX.
"""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import great_expectations.expectations as gxe
import numpy as np
from great_expectations.core.expectation_suite import ExpectationSuite, ExpectationSuiteSchema
from great_expectations.data_context import FileDataContext
from great_expectations.data_context.store import ExpectationsStore, InMemoryStoreBackend
from great_expectations.data_context.store.inline_store_backend import InlineStoreBackend
from great_expectations.datasource.fluent import Datasource
from great_expectations.datasource.fluent.interfaces import Batch
from great_expectations.datasource.fluent.sources import DataSourceManager
from great_expectations.execution_engine import ExecutionEngine, PandasExecutionEngine
from great_expectations.expectations import registry
from great_expectations.expectations.expectation import BatchExpectation, _format_map_output
from great_expectations.expectations.metrics import ColumnValuesValueLength
from great_expectations.expectations.metrics.column_aggregate_metrics.column_distinct_values import (
    _coerce_value_set_to_column_type,
)
from great_expectations.render import LegacyDiagnosticRendererType as Diagnostic
from great_expectations.render import LegacyRendererType
from great_expectations.render.renderer.email_renderer import EmailRenderer
from great_expectations.render.renderer.microsoft_teams_renderer import MicrosoftTeamsRenderer
from great_expectations.render.renderer.opsgenie_renderer import OpsgenieRenderer
from great_expectations.render.renderer.renderer import renderer
from great_expectations.render.renderer.slack_renderer import SlackRenderer
from great_expectations.validator.metric_configuration import MetricConfiguration
from great_expectations.validator.validator import Validator

Wrapper = Callable[[Callable[[], Any], Any], Any]
"""Stands in for a method. It takes the original call, ready to make, and the object that it concerns."""


COLUMN_TYPES = "table.column_types"


def _replace(owner: type, name: str, replacement: Callable[..., Any]) -> None:
    """`replacement` takes the original method, and then that method's arguments."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def replaced(*args: Any, **kwargs: Any) -> Any:
        return replacement(method, *args, **kwargs)

    setattr(owner, name, replaced)


def _wrap(
    owner: type, name: str, wrapper: Wrapper, subject: Callable[[Any], Any] = lambda self: self
) -> None:
    def wrapped(method: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
        return wrapper(functools.partial(method, self, *args, **kwargs), subject(self))

    _replace(owner, name, wrapped)


def wrap_suite_json(dump: Wrapper, initialize: Wrapper) -> None:
    """A suite becomes JSON in two ways, the second of which calls the first, and comes back in one."""
    _wrap(ExpectationSuiteSchema, "dump", dump)
    _wrap(ExpectationSuite, "to_json_dict", dump)
    _wrap(ExpectationSuite, "__init__", initialize)


def wrap_project_writes(serialize_suite: Wrapper, save_config: Wrapper) -> None:
    """The first concerns the project's folder, which is None if it has none; the second its context."""

    def folder(store: Any) -> str | None:
        return (
            None if store.cloud_mode else store._config.get("runtime_environment", {}).get("root_directory")
        )

    _wrap(ExpectationsStore, "serialize", serialize_suite, folder)
    _wrap(FileDataContext, "_save_project_config", save_config)
    _wrap(InlineStoreBackend, "_save_changes", save_config, lambda backend: backend._data_context)


def wrap_lasting_suite_writes(serialize: Callable[[Callable[[], Any]], Any]) -> None:
    """Those to any store but one in memory."""

    def unless_in_memory(original: Callable[[], Any], store: Any) -> Any:
        return original() if isinstance(store.store_backend, InMemoryStoreBackend) else serialize(original)

    _wrap(ExpectationsStore, "serialize", unless_in_memory)


def wrap_engine_getters(get_engine: Wrapper) -> None:
    """For every kind of datasource, since several have a getter of their own."""
    kinds: list[Any] = [Datasource]
    for kind in kinds:
        kinds += [subclass for subclass in kind.__subclasses__() if subclass not in kinds]
        if "get_execution_engine" in vars(kind):
            _wrap(kind, "get_execution_engine", get_engine)


def wrap_validation(validate: Callable[..., Any]) -> None:
    """`validate(run, configurations, runtime_configuration)` gets them with suite parameters filled in."""

    def wrapped(
        method: Callable[..., Any], self: Any, configurations: Any, runtime_configuration: Any = None
    ) -> Any:
        return validate(functools.partial(method, self), configurations, runtime_configuration or {})

    _replace(Validator, "graph_validate", wrapped)


def extend_notices(
    slack: Callable[[Any], list[dict]],
    teams: Callable[[Any], list[dict]],
    email: Callable[[Any], str],
    opsgenie: Callable[[Any], str],
) -> None:
    """Each gives what to add to the part of a notice that is about one suite's result."""

    def extend(owner: type, name: str, parameter: str, more: Callable[[Any], Any]) -> None:
        def extended(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            result = inspect.signature(method).bind(*args, **kwargs).arguments[parameter]
            return method(*args, **kwargs) + more(result)

        _replace(owner, name, extended)

    extend(SlackRenderer, "render", "validation_result", slack)
    extend(MicrosoftTeamsRenderer, "_build_validation_result_blocks", "validation_result", teams)
    extend(EmailRenderer, "_render_validation_result", "result", email)
    extend(OpsgenieRenderer, "_render_validation_result", "result", opsgenie)


def without_cached_engine(datasource: Any) -> Any:
    fresh = datasource.copy()
    fresh._execution_engine = None
    return fresh


def restore_expectation(suite: Any, stored: dict[str, Any]) -> None:
    """Unlike `suite.add_expectation`, this keeps the expectation's id and writes nothing."""
    suite.expectations.append(suite._process_expectation(stored))


def add_asset(datasource: Any, asset: Any) -> Any:
    return datasource._add_asset(asset)


def with_variables(datasource: Any, text: str) -> str:
    """`text` with its `${VARIABLES}` filled in."""
    return datasource._config_provider.substitute_config(text)


def batch_metadata(asset: Any, request: Any) -> dict[str, Any]:
    return asset._get_batch_metadata_from_batch_request(request, ignore_options=("dataframe",))


def name_datasource_methods(datasource_type: type, name: str) -> None:
    """Gives `context.data_sources` the methods `add_NAME`, `update_NAME` and `add_or_update_NAME`."""
    for action in ("add", "update", "add_or_update"):
        getattr(DataSourceManager, f"_register_{action}_datasource")(datasource_type, name)


def register_all_metrics(engine_type: Any, provider: Any, function: Callable[..., Any]) -> None:
    for name, definition in list(registry._registered_metrics.items()):
        keys = definition["metric_domain_keys"], definition["metric_value_keys"]
        registry.register_metric(name, *keys, engine_type, provider, function)


def metric_function(name: str, engine: Any) -> Callable[..., Any]:
    provider, function = registry.get_metric_provider(name, engine)
    return functools.partial(function, provider)


@dataclass(frozen=True)
class PandasCondition:
    """The bare function by which a metric judges cells. Unlike that function, this can be pickled."""

    provider: Any

    def __call__(self, *cells: Any, **arguments: Any) -> Any:
        return inspect.unwrap(self.provider._pandas)(self.provider, *cells, **arguments)


class LengthCondition(PandasCondition):
    """One that takes the lengths of the cells from another metric."""

    def __call__(self, *cells: Any, **arguments: Any) -> Any:
        lengths = inspect.unwrap(ColumnValuesValueLength._pandas_function)(self.provider, *cells)
        metrics = {"column_values.value_length.map": (lengths, None, None)}
        return super().__call__(*cells, _metrics=metrics, **arguments)


def members_like(values: set[Any], value_set: Sequence[Any]) -> set[Any]:
    """The members of a value set in the type of these values, such as dates for text that spells them."""
    return _coerce_value_set_to_column_type(values, list(value_set))


def unexpected_fields(result_format: dict[str, Any], **found: Any) -> dict[str, Any]:
    """Those that the format has, as for an expectation that judges each row."""
    return _format_map_output(result_format, success=False, **found).get("result", {})


def judge_types_as_pandas(engine_type: type) -> None:
    """GX's two expectations of types act on the engine's class, and do nothing on an unknown one."""

    def dependencies(
        method: Callable[..., Any], self: Any, execution_engine: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if not isinstance(execution_engine, engine_type):
            return method(self, execution_engine, *args, **kwargs)
        # The column's type is not known before it is read, so ask for all that one of objects needs.
        needed = method(self, _HoldingObjects(self.column), *args, **kwargs)
        domain = {"batch_id": self.batch_id, "column": self.column}
        needed.set_metric_configuration(COLUMN_TYPES, MetricConfiguration(COLUMN_TYPES, domain))
        return needed

    def validate(
        method: Callable[..., Any],
        self: Any,
        metrics: Any,
        runtime_configuration: Any = None,
        execution_engine: Any = None,
    ) -> Any:
        engine = PandasExecutionEngine() if isinstance(execution_engine, engine_type) else execution_engine
        return method(self, metrics, runtime_configuration, engine)

    for expectation in (gxe.ExpectColumnValuesToBeOfType, gxe.ExpectColumnValuesToBeInTypeList):
        _replace(expectation, "get_validation_dependencies", dependencies)
        _replace(expectation, "_validate", validate)


class _HoldingObjects(PandasExecutionEngine):
    """Says that a column holds objects, and is asked nothing else."""

    def __init__(self, column: str) -> None:
        super().__init__()
        self._types = [{"name": column, "type": np.dtype(object)}]

    def resolve_metrics(self, metrics_to_resolve: Any, *_: Any, **__: Any) -> dict:
        return {metric.id: self._types for metric in metrics_to_resolve}


def _diagnostic_renderer(kind: Diagnostic, method: str) -> Any:
    def render(cls: Any, configuration: Any = None, result: Any = None, **_: Any) -> Any:
        return getattr(cls, method)(result)

    return classmethod(renderer(renderer_type=kind)(render))


class ExpectationHooks(BatchExpectation, ABC):
    """Passes the private methods that an expectation overrides on to public ones, and to `CheckRenderers`."""

    @abstractmethod
    def judge(self, metric: Any, runtime: dict[str, Any]) -> dict[str, Any]:
        """The fields of the result, from the value of its one metric and GX's runtime configuration."""

    def _validate(
        self, metrics: dict, runtime_configuration: Any = None, execution_engine: Any = None
    ) -> dict:
        return self.judge(next(iter(metrics.values())), runtime_configuration or {})

    @classmethod
    def _prescriptive_template(cls: Any, renderer_configuration: Any) -> Any:
        return cls.fill_template(renderer_configuration)

    @classmethod
    @renderer(renderer_type=LegacyRendererType.PRESCRIPTIVE)
    def _prescriptive_renderer(
        cls: Any, configuration: Any = None, result: Any = None, runtime_configuration: Any = None, **_: Any
    ) -> Any:
        styling = (runtime_configuration or {}).get("styling") or {}
        return cls.render_sentence(configuration or result.expectation_config, styling)

    _diagnostic_observed_value_renderer = _diagnostic_renderer(Diagnostic.OBSERVED_VALUE, "render_observed")
    _diagnostic_unexpected_statement_renderer = _diagnostic_renderer(
        Diagnostic.UNEXPECTED_STATEMENT, "render_reason"
    )
    _diagnostic_unexpected_table_renderer = _diagnostic_renderer(
        Diagnostic.UNEXPECTED_TABLE, "render_findings"
    )


class StorableBatch(Batch):
    """Its id can name a result's file, even if a batch parameter holds a slash."""

    def _create_id(self) -> str:
        # Not with %, which would break the links of Data Docs.
        return super()._create_id().translate({ord(mark): f"~{ord(mark):02X}" for mark in "~/\\"})


class MetricsOnlyEngine(ExecutionEngine):
    """An engine that gets its batches from assets, and leaves row conditions to pandas."""

    def _never_called(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} only resolves metrics.")

    get_batch_data_and_markers = _never_called
    _comparison_condition_to_filter_clause = _nullity_condition_to_filter_clause = _never_called
    _and_condition_to_filter_clause = _or_condition_to_filter_clause = _never_called
