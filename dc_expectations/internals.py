"""Every use of GX's private parts: underscore names, its registry, and the methods that we wrap.

This is the module to read against each new release of GX.
"""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NoReturn

from great_expectations.core.expectation_suite import ExpectationSuite, ExpectationSuiteSchema
from great_expectations.data_context import FileDataContext
from great_expectations.data_context.store import ExpectationsStore
from great_expectations.data_context.store.inline_store_backend import InlineStoreBackend
from great_expectations.datasource.fluent import Datasource
from great_expectations.datasource.fluent.interfaces import Batch
from great_expectations.datasource.fluent.sources import DataSourceManager
from great_expectations.execution_engine import ExecutionEngine
from great_expectations.expectations import registry
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.render import LegacyDiagnosticRendererType as Diagnostic
from great_expectations.render import LegacyRendererType
from great_expectations.render.renderer.renderer import renderer

Wrapper = Callable[[Callable[[], Any], Any], Any]
"""Stands in for a method. It takes the original call, ready to make, and the object that it concerns."""


def _wrap(
    owner: type, name: str, wrapper: Wrapper, subject: Callable[[Any], Any] = lambda self: self
) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def wrapped(self: Any, *args: Any, **kwargs: Any) -> Any:
        return wrapper(functools.partial(method, self, *args, **kwargs), subject(self))

    setattr(owner, name, wrapped)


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


def wrap_engine_getters(get_engine: Wrapper) -> None:
    """For every kind of datasource, since several have a getter of their own."""
    kinds: list[Any] = [Datasource]
    for kind in kinds:
        kinds += [subclass for subclass in kind.__subclasses__() if subclass not in kinds]
        if "get_execution_engine" in vars(kind):
            _wrap(kind, "get_execution_engine", get_engine)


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


def pandas_condition(provider: Any) -> Callable[..., Any]:
    """The bare function by which a column metric judges a series."""
    return functools.partial(inspect.unwrap(provider._pandas), provider)


def _diagnostic_renderer(kind: Diagnostic, method: str) -> Any:
    def render(cls: Any, configuration: Any = None, result: Any = None, **_: Any) -> Any:
        return getattr(cls, method)(result)

    return classmethod(renderer(renderer_type=kind)(render))


class ExpectationHooks(BatchExpectation, ABC):
    """Passes the private methods that an expectation overrides on to public ones, and to `CheckRenderers`."""

    @abstractmethod
    def judge(self, metric: Any) -> dict[str, Any]:
        """The fields of the result, from the value of the expectation's one metric."""

    @abstractmethod
    def shown_arguments(self) -> dict[str, Any]:
        """What a result shows in place of some of the arguments."""

    def _validate(
        self, metrics: dict, runtime_configuration: Any = None, execution_engine: Any = None
    ) -> dict:
        return self.judge(*metrics.values())

    def _build_evr(self, raw_response: Any, **kwargs: Any) -> Any:
        result: Any = super()._build_evr(raw_response, **kwargs)
        result.expectation_config.kwargs.update(self.shown_arguments())
        return result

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

    _diagnostic_observed_value_renderer = _diagnostic_renderer(Diagnostic.OBSERVED_VALUE, "render_share")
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
