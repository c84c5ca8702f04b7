"""Runs a layer of tasks on the current Dask scheduler."""

import functools
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.local
import dask.threaded
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from dask.typing import Key
from threadpoolctl import ThreadpoolController

from dc_dask.execution.forks import freed_by_forks, is_inherited_client, is_inherited_pool

Layer = dict[Key, Any]


class _SingleBlasThread:
    """Holds BLAS to one thread while any call is computing, since Dask's threads already fill the cores.

    The setting is process-wide, so the first call to enter sets it and the last to leave restores it.
    """

    def __init__(self) -> None:
        self._lock = freed_by_forks(threading.Lock())
        self._holders = 0

    @functools.cached_property
    def _libraries(self) -> ThreadpoolController:
        import numpy  # noqa: F401  # only a loaded BLAS can be found

        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit = self._libraries.limit(limits=1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


single_blas_thread = _SingleBlasThread()


def run(
    layer: Layer, key: Key, inputs: Sequence[Any] = (), *, progress: bool = False, small: bool = False
) -> Any:
    """Compute `key`. Tasks of `layer` may refer to the keys of the Dask collections in `inputs`.

    A `small` layer is not worth handing to other threads. An interrupt drops the tasks not yet started.
    """
    get = _choose_scheduler(self_contained=not inputs, small=small)
    client = getattr(get, "__self__", None)
    options: dict[str, Any] = {}
    if get is dask.threaded.get and threading.current_thread() is not threading.main_thread():
        options["num_workers"] = dask.config.get("num_workers", None) or CPU_COUNT
    if progress and client is None:
        from dask.diagnostics import ProgressBar

        # Passed to this call alone: a registered bar would follow other threads' work too.
        options["callbacks"] = [ProgressBar(out=sys.stderr)._callback]
    with single_blas_thread:
        if not inputs and get in (dask.threaded.get, dask.local.get_sync):
            return get(layer, key, **options)
        name = str(key[0] if isinstance(key, tuple) else key)
        lazy = Delayed(key, HighLevelGraph.from_collections(name, layer, dependencies=inputs), layer=name)
        if progress and client is not None:
            from dc_dask.execution.progress import compute_with_bar

            return compute_with_bar(client, lazy, inside_worker=is_inside_worker())
        return lazy.compute(scheduler=get, **options)


def on_cluster() -> bool:
    return hasattr(_choose_scheduler(self_contained=False, small=False), "__self__")


def _choose_scheduler(*, self_contained: bool, small: bool) -> Callable[..., Any]:
    # Rows that a worker already holds stay there. For Dask input the client gives up this task's
    # thread while it waits, so nested calls can't starve the cluster.
    if (self_contained and is_inside_worker()) or _configured_pool_would_hang():
        return dask.local.get_sync
    # No client can exist before `distributed` is imported, and importing it is slow.
    chosen = get_scheduler() if "distributed" in sys.modules or dask.config.get("scheduler", None) else None
    client = getattr(chosen, "__self__", None)
    if client is not None and is_inherited_client(client):
        chosen = None
    return chosen or (dask.local.get_sync if small and self_contained else dask.threaded.get)


def is_inside_worker() -> bool:
    worker = sys.modules.get("distributed.worker")
    return hasattr(getattr(worker, "thread_state", None), "key")


def _configured_pool_would_hang() -> bool:
    """Whether the user's own pool lost its threads in a fork, or this thread is one of them."""
    pools = (dask.config.get(setting, None) for setting in ("pool", "scheduler"))
    return any(is_inherited_pool(pool) or _is_inside(pool) for pool in pools)


def _is_inside(pool: Any) -> bool:
    """Judged by name, since a new thread can be at work before its pool has listed it."""
    prefix = getattr(pool, "_thread_name_prefix", None)
    return prefix is not None and threading.current_thread().name.startswith(f"{prefix}_")
