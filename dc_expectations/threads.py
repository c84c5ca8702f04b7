"""Keeps threads that share a pandas or Spark asset from validating each other's batches.

GX caches one engine for each datasource, and the engine holds one batch for each asset: the last that any
thread loaded. A drifted batch could then pass on its neighbour's rows.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

from great_expectations.datasource.fluent.pandas_datasource import _PandasDatasource
from great_expectations.datasource.fluent.spark_datasource import _SparkDatasource


def give_threads_their_own_engines() -> None:
    """The main thread keeps the cached engine, so programs without threads see no change."""
    datasource: Any
    for datasource in (_PandasDatasource, _SparkDatasource):
        datasource.get_execution_engine = _uncached_in_threads(datasource.get_execution_engine)


def _uncached_in_threads(get_engine: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(get_engine)
    def get_execution_engine(datasource: Any) -> Any:
        if threading.current_thread() is not threading.main_thread():
            datasource = datasource.copy()
            datasource._execution_engine = None
        return get_engine(datasource)

    return get_execution_engine
