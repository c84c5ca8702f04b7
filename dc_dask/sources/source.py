"""What every back end offers: column names, and its rows as blocks of pandas."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from dask.task_spec import Task

from dc_dask.execution.graph import Graph

Select = Callable[[pd.DataFrame], pd.DataFrame]
Part = Any
"""An argument of a task, which reaches the task as an iterable of blocks."""

BAD_LINE = "\0bad line"
"""A column that a block has only if some of its rows are lines of a file that could not be read.

Such a row is null in every other column. Its cell here is an object that sorts by its place in the files,
and whose `str` names the file, the line and the cause. The cells of sound rows are None.
"""


class Source:
    """A table that can be read any number of times."""

    columns: Sequence[Hashable]

    @property
    def spreads(self) -> bool:
        """Whether the scheduler reads it more quickly than the calling thread would."""
        return False

    def blocks(self, columns: list[Hashable]) -> Iterable[pd.DataFrame]:
        """These columns, from the first row to the last, in the calling thread."""
        raise NotImplementedError

    def parts(self, graph: Graph, columns: list[Hashable]) -> list[Part]:
        """The same rows as parts that any worker can read. None at all if only the calling thread can."""
        return []

    def where(self, select: Select, columns: Iterable[Hashable]) -> "Source":
        """Only the rows that `select(block)` keeps; `columns` are those that it reads."""
        return _Filtered(self, select, list(columns))

    def table(self) -> Any:
        """What `open_table` hands to users: a pandas frame, a Dask frame or a `Stream`."""
        return Stream(self.columns, self.blocks)


@dataclass(frozen=True)
class Stream(Source):
    """A table that arrives in pieces, such as a query. `read(columns)` starts again from the first row."""

    columns: Sequence[Hashable]
    read: Callable[[list[Hashable]], Iterable[pd.DataFrame]]

    def blocks(self, columns: list[Hashable]) -> Iterable[pd.DataFrame]:
        return self.read(columns)

    def table(self) -> "Stream":
        return self


class _Filtered(Source):
    def __init__(self, whole: Source, select: Select, select_columns: list[Hashable]) -> None:
        self.columns = whole.columns
        self._whole, self._select, self._select_columns = whole, select, select_columns

    @property
    def spreads(self) -> bool:
        return self._whole.spreads

    def blocks(self, columns: list[Hashable]) -> Iterable[pd.DataFrame]:
        return map(self._select, self._whole.blocks(self._needed(columns)))

    def parts(self, graph: Graph, columns: list[Hashable]) -> list[Part]:
        parts = self._whole.parts(graph, self._needed(columns))
        return [Task(None, map, self._select, part) for part in parts]

    def _needed(self, columns: list[Hashable]) -> list[Hashable]:
        return list(dict.fromkeys([*columns, *self._select_columns]))
