"""Keeps threads that share a datasource from validating each other's rows.

GX caches one engine for each datasource. It holds one batch under each id, the last that any thread loaded,
and ids leave out the frame and the batch definition. So a drifted batch could pass on its neighbour's rows.
On some databases the engine also holds one connection, on which simultaneous queries lose rows.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any

from dc_dask.execution.forks import freed_by_forks

from . import internals


class _ThreadEngine(threading.local):
    """The thread that first asked for a cached engine uses it. Any other builds its own, once."""

    uses_cached = False
    own: Any = None


# Keyed by the cached engine, so that the others go with it when the datasource's settings change.
_thread_engines: weakref.WeakKeyDictionary[Any, _ThreadEngine] = weakref.WeakKeyDictionary()
_choosing = freed_by_forks(threading.RLock())


def give_threads_their_own_engines() -> None:
    internals.wrap_engine_getters(_engine_of_this_thread)


def _engine_of_this_thread(get_cached_engine: Callable[[], Any], datasource: Any) -> Any:
    with _choosing:
        cached = get_cached_engine()
        if cached not in _thread_engines:
            _thread_engines[cached] = _ThreadEngine()
            _thread_engines[cached].uses_cached = True
        mine = _thread_engines[cached]
        if not mine.uses_cached and mine.own is None:
            mine.own = internals.without_cached_engine(datasource).get_execution_engine()
        return mine.own or cached
