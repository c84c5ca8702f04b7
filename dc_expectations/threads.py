"""Keeps threads that share a datasource from validating each other's rows.

GX caches one engine for each datasource. On pandas and Spark it holds one batch for each asset, the last
that any thread loaded, so a drifted batch could pass on its neighbour's rows. On SQLite it holds one
connection, on which simultaneous queries lose rows.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

from great_expectations.datasource.fluent.pandas_datasource import _PandasDatasource
from great_expectations.datasource.fluent.spark_datasource import _SparkDatasource
from great_expectations.datasource.fluent.sql_datasource import SQLDatasource


def give_threads_their_own_engines() -> None:
    """The main thread keeps the cached engine, so programs without threads see no change."""
    datasource: Any
    for datasource in (_PandasDatasource, _SparkDatasource, SQLDatasource):
        datasource.get_execution_engine = _uncached_in_threads(datasource.get_execution_engine)


def _uncached_in_threads(get_engine: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(get_engine)
    def get_execution_engine(datasource: Any) -> Any:
        if threading.current_thread() is not threading.main_thread() and _needs_own_engine(datasource):
            datasource = datasource.copy()
            datasource._execution_engine = None
        return get_engine(datasource)

    return get_execution_engine


def _needs_own_engine(datasource: Any) -> bool:
    if not isinstance(datasource, SQLDatasource):
        return True
    url = datasource.get_engine().url
    return url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:")
