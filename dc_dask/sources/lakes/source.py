"""A table at one version: a list of data files, from which a condition picks before any is opened."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property, reduce
from itertools import compress
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from dc_dask.execution.graph import Graph
from dc_dask.sources.conditions import Condition
from dc_dask.sources.extents import Extent, may_meet, stamp_batches
from dc_dask.sources.files.pieces import Piece
from dc_dask.sources.files.table import FileSource
from dc_dask.sources.source import Part, Source
from dc_dask.sources.stamps import Stamps


class Snapshot[F](Protocol):
    """What a format knows of one version of a table. `F` is its own record of a data file."""

    schema: pa.Schema
    stamp: str

    @property
    def files(self) -> Sequence[F]:
        """The live ones, in an order that every process agrees on."""

    def extents(self, files: Sequence[F], column: str) -> list[Extent | None]: ...

    def mark(self, file: F) -> str:
        """Changes when the file's live rows do."""

    def pieces(self, files: Sequence[F]) -> list[Piece]:
        """Their live rows, with the columns of `schema`."""


class LakeSource[F](Source):
    # As in a `FileSource`. A partition is a typed column like any other here.
    folder_columns: frozenset[str] = frozenset()
    outer_columns: frozenset[str] = frozenset()

    def __init__(self, snapshot: Snapshot[F], conditions: tuple[Condition, ...] = ()) -> None:
        self._snapshot, self._conditions = snapshot, conditions
        self.schema = snapshot.schema
        self.columns = snapshot.schema.names

    def blocks(self, columns: list[Hashable]) -> Iterable[pd.DataFrame]:
        return self._rows.blocks(columns)

    def parts(self, graph: Graph, columns: list[Hashable]) -> list[Part]:
        return self._rows.parts(graph, columns)

    @property
    def spreads(self) -> bool:
        return self._rows.spreads

    def narrowed(self, condition: Condition) -> LakeSource[Any]:
        return LakeSource(self._snapshot, (*self._conditions, condition))

    def stamp(self) -> str:
        return self._snapshot.stamp

    def stamp_batches(self, column: Hashable, period: str) -> Stamps | None:
        marks = list(map(self._snapshot.mark, self._files))
        return stamp_batches(self._extents(self._files, column), marks, period)

    def _extents(self, files: Sequence[F], column: Hashable) -> list[Extent | None]:
        if self.schema.field(column).type == pa.float32():  # in Python, its 0.1 is the label 0.10000000149
            return [None] * len(files)
        return self._snapshot.extents(files, str(column))

    @cached_property
    def _files(self) -> Sequence[F]:
        files = self._snapshot.files
        for condition in self._conditions:
            files = list(compress(files, may_meet(condition, self._extents(files, condition.column))))
        return files

    @cached_property
    def _rows(self) -> FileSource:
        """Narrowed once more, since a large file's row groups have statistics of their own."""
        whole = FileSource.of_pieces(self._snapshot.pieces(self._files), self.schema)
        return reduce(FileSource.narrowed, self._conditions, whole)
