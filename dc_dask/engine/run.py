"""Runs a layer of tasks on the current Dask scheduler."""

from collections.abc import Callable, Sequence
from typing import Any

from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.typing import Key

Layer = dict[Key, Any]

FAN_IN = 8


def tree_reduce(layer: Layer, keys: Sequence[Key], merge: Callable[..., Any], name: str) -> Key:
    """Add tasks that join `keys` in order with `merge(*parts)`, and return the key of the whole."""
    depth = 0
    while len(keys) > 1:
        groups = [keys[start : start + FAN_IN] for start in range(0, len(keys), FAN_IN)]
        keys = [(name, depth, index) for index in range(len(groups))]
        for key, group in zip(keys, groups, strict=True):
            layer[key] = Task(key, merge, *map(TaskRef, group))
        depth += 1
    return keys[0]


def run(layer: Layer, key: Key, inputs: Sequence[Any] = (), *, progress: bool = False) -> Any:
    """Compute `key`. Tasks of `layer` may refer to the keys of the Dask collections in `inputs`."""
    name = key[0] if isinstance(key, tuple) else key
    graph = HighLevelGraph.from_collections(str(name), layer, dependencies=inputs)
    return Delayed(key, graph, layer=str(name)).compute()
