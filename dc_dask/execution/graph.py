"""Builds the layer of tasks for one call."""

import functools
import operator
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef

from dc_dask.execution.run import Layer, run

FAN_IN = 8  # few enough parts to hold at once, and enough to keep a tree shallow


class Graph:
    """Tasks are named after their stage, which is what the dashboard shows."""

    def __init__(self) -> None:
        self._layer: Layer = {}
        self._inputs: dict[int, Any] = {}
        self._token = uuid.uuid4().hex

    def task(self, stage: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (f"{stage}-{self._token}", len(self._layer))
        self._layer[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def data(self, stage: str, value: Any) -> TaskRef:
        """A value that travels in the graph once. Unlike scattered data, it outlives a worker."""
        key = (f"{stage}-{self._token}", len(self._layer))
        self._layer[key] = DataNode(key, value)
        return TaskRef(key)

    def partition(self, partitions: Sequence[Any], index: int) -> TaskRef:
        """One of the Delayed partitions of a collection, which all share one graph."""
        self._inputs[id(partitions)] = partitions[0]
        return TaskRef(partitions[index].key)

    def total(self, stage: str, parts: Sequence[TaskRef]) -> TaskRef:
        """A tree sum. Tuples add item by item, and lists join."""
        return self.reduce(stage, parts, add)

    def reduce(
        self, stage: str, parts: Sequence[TaskRef], merge: Callable[..., Any], *shared: Any
    ) -> TaskRef:
        """Join the parts in order, through a tree of calls `merge(*shared, *parts)`."""
        while len(parts) > 1:
            parts = [
                self.task(stage, merge, *shared, *parts[start : start + FAN_IN])
                for start in range(0, len(parts), FAN_IN)
            ]
        return parts[0]

    def tasks(self) -> Layer:
        """Every task, those of the inputs included."""
        tasks: Layer = {}
        for source in self._inputs.values():
            tasks.update(source.dask)
        return tasks | self._layer

    def compute(self, result: TaskRef, *, progress: bool = False, small: bool = False) -> Any:
        return run(self._layer, result.key, list(self._inputs.values()), progress=progress, small=small)


def add(*parts: Any) -> Any:
    if isinstance(parts[0], tuple):
        return tuple(add(*items) for items in zip(*parts, strict=True))
    return functools.reduce(operator.add, parts)


def pack(*values: Any) -> tuple[Any, ...]:
    return values
