"""One view of a test's input, whether it is in memory or in Dask partitions: rows of numbers by position."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.base import is_dask_collection
from dask.task_spec import TaskRef

from dc_dask.execution.graph import Graph
from dc_dask.kernel_tests.arithmetic.arrays import Indices, Matrix, spans
from dc_dask.kernel_tests.graphs.conversion import as_numbers, is_frame
from dc_dask.kernel_tests.graphs.pairing import require_one_order

MAX_COLUMNS = 100_000
# A piece of a stream pays for its task, and a few of them fit in any worker.
STREAM_ROWS = 2**17
STREAM_CELLS = 2**22


@dataclass(frozen=True)
class NumericInput:
    """Either `array`, or Delayed `partitions` that begin at the positions in `edges`."""

    name: str
    width: int
    flat: bool
    edges: Indices
    array: Matrix | None = None
    partitions: Sequence[Any] = ()

    @classmethod
    def in_memory(cls, name: str, values: Matrix) -> NumericInput:
        width = math.prod(values.shape[1:])
        return cls(name, width, values.ndim == 1, np.array([0, len(values)]), values.reshape(-1, width))

    def __len__(self) -> int:
        return int(self.edges[-1])

    def pieces(self, rows: int) -> list[slice]:
        """Stretches to stream: `rows` rows from memory, or a partition, or as many small ones as fit."""
        if self.array is not None:
            return spans(len(self), rows)
        cuts = [0]
        for start, stop in itertools.pairwise(self.edges.tolist()):
            if stop - cuts[-1] > rows and start > cuts[-1]:
                cuts.append(start)
        return [slice(start, stop) for start, stop in itertools.pairwise([*cuts, len(self)]) if stop > start]

    def read(self, graph: Graph, stretch: slice) -> TaskRef:
        """Consecutive rows as one matrix."""
        if self.array is not None:
            return graph.data(f"rows-{self.name}", self.array[stretch])
        first = int(np.searchsorted(self.edges, stretch.start, side="right")) - 1
        parts = []
        for index in range(first, int(np.searchsorted(self.edges, stretch.stop))):
            start = int(self.edges[index])
            parts.append(
                self._select(graph, index, slice(max(0, stretch.start - start), stretch.stop - start))
            )
        return parts[0] if len(parts) == 1 else graph.task(f"join-{self.name}", _join, *parts)

    def whole(self, graph: Graph) -> TaskRef:
        return self.read(graph, slice(0, len(self)))

    def take(self, positions: Indices) -> Matrix:
        """The rows at ascending positions, of an input in memory."""
        assert self.array is not None
        return self.array if len(positions) == len(self) else self.array[positions]

    def pick(self, graph: Graph, positions: Indices) -> list[TaskRef]:
        """The rows at ascending positions, as a matrix from each partition that holds any."""
        if self.array is not None:
            return [graph.data(f"rows-{self.name}", self.take(positions))]
        by_partition = np.split(positions, np.searchsorted(positions, self.edges[1:-1]))
        return [
            self._select(graph, index, own - self.edges[index])
            for index, own in enumerate(by_partition)
            if len(own)
        ]

    def _select(self, graph: Graph, index: int, rows: slice | Indices) -> TaskRef:
        shape = (int(self.edges[index + 1] - self.edges[index]), self.width)
        partition = graph.partition(self.partitions, index)
        return graph.task(f"read-{self.name}", _select, partition, self.name, shape, rows)


def open_inputs(x: Any, y: Any, *, paired: bool, progress: bool) -> tuple[NumericInput, NumericInput]:
    """Both inputs, checked against each other. Dask input of unknown length is read once to count it."""
    if not paired and is_frame(x) and is_frame(y) and x.ndim == y.ndim == 2:
        same_names = set(x.columns) == set(y.columns) and x.columns.is_unique and y.columns.is_unique
        y = y[list(x.columns)] if same_names else y
    # Optimised apart, x and y would each run a shared shuffle, in its own order, and the pairs would break.
    optimize = not (paired and is_dask_collection(x) and is_dask_collection(y))
    first, second = _open(x, "x", optimize, progress), _open(y, "y", optimize, progress)
    if paired:
        require_one_order(first.partitions, second.partitions)
    if paired and len(first) != len(second):
        raise ValueError(
            f"x and y must have the same number of rows, not {len(first):,} and {len(second):,}."
        )
    if not paired and first.width != second.width:
        raise ValueError(
            f"x and y must have the same number of columns, not {first.width} and {second.width}."
        )
    return first, second


def stream_rows(width: int, cells: int = STREAM_CELLS) -> int:
    return max(1, min(STREAM_ROWS, cells // width))


def partition_lengths(partitions: Sequence[Any], name: str, progress: bool) -> list[Any]:
    graph = Graph()
    counts = [
        graph.task(f"count-{name}", _length, graph.partition(partitions, index))
        for index in range(len(partitions))
    ]
    return graph.compute(graph.total(f"lengths-{name}", counts), progress=progress)


def column_names(source: Any, positions: Sequence[int]) -> tuple[Any, ...]:
    """A frame's labels or a series's name, where it has them, and otherwise the positions."""
    if not is_frame(source) or (source.ndim == 1 and source.name is None):
        return tuple(positions)
    labels = list(source.columns) if source.ndim == 2 else [source.name]
    return tuple(labels[position] for position in positions)


def _open(source: Any, name: str, optimize: bool, progress: bool) -> NumericInput:
    if not is_dask_collection(source):
        values = as_numbers(source, name)
        _checked_width(values.shape, name)
        return NumericInput.in_memory(name, values)
    if not hasattr(type(source), "_meta"):
        raise TypeError(f"{name} must be an array or a frame, not a {type(source).__name__}.")
    as_numbers(source._meta, name)
    if is_frame(source):
        width = _checked_width((0, *source._meta.shape[1:]), name)
        partitions, lengths = source.to_delayed(optimize_graph=optimize), [math.nan]
    else:
        if any(math.isnan(size) for size in source.shape[1:]):
            source = source.copy().compute_chunk_sizes()
        width = _checked_width(source.shape, name)
        whole_rows = source.rechunk({1: -1}) if source.ndim == 2 and source.numblocks[1] > 1 else source
        partitions, lengths = list(whole_rows.to_delayed(optimize_graph=False).ravel()), whole_rows.chunks[0]
    if any(math.isnan(length) for length in lengths):
        lengths = partition_lengths(partitions, name, progress)
    return NumericInput(name, width, source.ndim == 1, np.cumsum([0, *lengths]), partitions=partitions)


def _checked_width(shape: Sequence[int], name: str) -> int:
    if len(shape) not in (1, 2):
        raise ValueError(f"{name} must be 1-D or 2-D, with one observation in each row, not {len(shape)}-D.")
    width = math.prod(shape[1:])
    if not 1 <= width <= MAX_COLUMNS:
        raise ValueError(f"{name} must have between 1 and {MAX_COLUMNS:,} columns, not {width:,}.")
    return width


def _length(partition: Any) -> list[int]:
    return [len(partition)]


def _select(partition: Any, name: str, shape: tuple[int, int], rows: slice | Indices) -> Matrix:
    if (len(partition), math.prod(partition.shape[1:])) != shape:
        raise ValueError(
            f"A partition of {name} has shape {partition.shape}, where {shape} was expected. "
            f"If {name} changes from one read to the next, persist it first."
        )
    chosen = partition.iloc[rows] if hasattr(partition, "iloc") else partition[rows]
    return as_numbers(chosen, name).reshape(-1, shape[1])


def _join(*parts: Matrix) -> Matrix:
    return np.concatenate(parts)
