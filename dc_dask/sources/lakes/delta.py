"""Delta Lake tables. `deltalake` gives the live files, their statistics and their deletion vectors.

The files are then cut and read as any Parquet. The library's own scan can't be limited to some files, so
workers could not share it, and its Arrow datasets refuse deletion vectors and renamed columns.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, Self
from urllib.parse import unquote

import fsspec
import numpy as np
import pyarrow as pa

from dc_dask.sources.extents import Extent
from dc_dask.sources.extras import import_extra
from dc_dask.sources.files import parquet
from dc_dask.sources.files.locations import File, UnreadableFileError, naming
from dc_dask.sources.files.pieces import Block, Piece
from dc_dask.sources.files.table import for_each_file
from dc_dask.sources.lakes.delta_columns import ColumnMapping
from dc_dask.sources.stamps import digest
from dc_dask.sources.urls import redact

_ABSOLUTE = re.compile(r"(\w+:)?/")
# The protocol forbids reading a table that needs any other feature.
_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}


@dataclass(frozen=True)
class DataFile:
    """`action` is its row among the log's add actions, and `deletions` describes its deletion vector."""

    action: int
    path: str
    size: int
    written: int
    rows: int | None
    partition: dict[str, Any]
    deletions: dict[str, Any] | None


class DeltaSnapshot:
    def __init__(self, table: Any) -> None:
        self._table, self._version = table, table.version()
        self._name = f"the Delta Lake table {redact(table.table_uri)}"
        with naming(self._name):
            if unknown := set(table.protocol().reader_features or ()) - _READER_FEATURES:
                raise ValueError(
                    f"it needs {', '.join(sorted(unknown))}. Read it with Spark, and pass the frame."
                )
            self.schema = pa.schema(table.schema().to_arrow())
            metadata = table.metadata()
        self.stamp = digest(metadata.id, self._version)
        self._mapping = ColumnMapping(metadata.configuration.get("delta.columnMapping.mode", "none"))

    @classmethod
    def at(cls, url: str) -> Self:
        deltalake = import_extra("deltalake", "delta")
        with naming(f"the Delta Lake table {url}"):
            table = deltalake.DeltaTable(url)
        return cls(table)

    @cached_property
    def files(self) -> list[DataFile]:
        fields = ("path", "size_bytes", "modification_time", "num_records", "partition", "deletion_vector")
        files = [
            DataFile(action, unquote(path), size, written, rows, partition or {}, deletions)
            for action, (path, size, written, rows, partition, deletions) in enumerate(
                zip(*map(self._logged, fields), strict=True)
            )
            if rows != 0
        ]
        return sorted(files, key=lambda file: (file.written, file.path))

    def extents(self, files: Sequence[DataFile], column: str) -> list[Extent | None]:
        stored = self._mapping.stored_name(self.schema.field(column))
        try:
            lows, highs, nulls = (
                self._logged(statistic, stored) for statistic in ("min", "max", "null_count")
            )
        except OverflowError, ValueError:  # a year that Python lacks
            return [None] * len(files)

        def extent(file: DataFile) -> Extent | None:
            if column in file.partition:
                return Extent.constant(file.partition[column])
            low, high, null_count = lows[file.action], highs[file.action], nulls[file.action]
            if low is None or high is None:
                return Extent.constant(None) if file.rows is not None and null_count == file.rows else None
            # Some writers round the statistics of decimals to floats.
            return None if isinstance(low, Decimal) else Extent.of(low, high, has_nulls=null_count != 0)

        return list(map(extent, files))

    def mark(self, file: DataFile) -> str:
        return digest(file.path, file.size, file.deletions and sorted(file.deletions.items()))

    def pieces(self, files: Sequence[DataFile]) -> list[Piece]:
        cut = partial(self._cut, *self._storage(), self._live_rows(files), parquet.largest_piece())
        return [piece for pieces in for_each_file(cut, files) for piece in pieces]

    @cached_property
    def _actions(self) -> pa.Table:
        with naming(self._name):
            return pa.table(self._pinned().get_add_actions())

    def _logged(self, field: str, member: str | None = None) -> list[Any]:
        """One cell for each add action. The library leaves out the fields that no file has."""
        cells = self._actions[field].combine_chunks() if field in self._actions.column_names else None
        if cells is not None and member is not None:
            index = cells.type.get_field_index(member)
            cells = cells.flatten()[index] if index >= 0 else None
        return [None] * len(self._actions) if cells is None else cells.to_pylist()

    def _pinned(self) -> Any:
        """The table as it was opened. Writing through a `DeltaTable` moves that object to the new version."""
        if self._table.version() != self._version:
            self._table = type(self._table)(
                self._table.table_uri, self._version, self._table._storage_options
            )
        return self._table

    def _storage(self) -> tuple[Any, str]:
        """The file system, and the table's folder on it. A remote one has the table's own credentials."""
        uri = self._table.table_uri
        if uri.startswith("file://"):
            return fsspec.filesystem("local"), unquote(uri.removeprefix("file://"))
        from deltalake.fs import DeltaStorageHandler
        from fsspec.implementations.arrow import ArrowFSWrapper
        from pyarrow.fs import PyFileSystem

        handler = DeltaStorageHandler(uri, self._table._storage_options)
        return ArrowFSWrapper(PyFileSystem(handler), skip_instance_cache=True), ""

    def _live_rows(self, files: Sequence[DataFile]) -> dict[str, pa.BooleanArray]:
        """By the path of each file with a deletion vector: a bit a row, up to the last deleted one."""
        wanted = {file.path for file in files if file.deletions}
        if not wanted:
            return {}
        root, found = unquote(self._table.table_uri), {}
        with naming(self._name):
            for batch in pa.RecordBatchReader.from_stream(self._pinned().deletion_vectors()):
                for uri, live in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
                    if (path := unquote(uri).removeprefix(root)) in wanted:
                        found[path] = pa.concat_arrays([live.values])  # a copy, which frees the batch
            if lost := wanted - found.keys():
                raise ValueError(f"the deletion vector of {min(lost)} was not found.")
        return found

    def _cut(
        self, filesystem: Any, folder: str, live_rows: dict[str, pa.BooleanArray], most: int, data: DataFile
    ) -> list[Piece]:
        if _ABSOLUTE.match(data.path):
            raise UnreadableFileError(
                f"Cannot read {self._name}: it has files outside its folder, as a shallow clone does. "
                "Read it with Spark, and pass the frame."
            )
        name = redact(unquote(self._table.table_uri) + data.path)
        file = File(name, os.path.join(folder, data.path), filesystem, data.size, {}, frozenset())
        with naming(name):
            stored = parquet.parquet_pieces(file, most)
        live = live_rows.get(data.path)
        readers = [
            _Reader(piece, self.schema, self._mapping, data.partition, _cut_bits(live, piece))
            for piece in stored
        ]
        return [
            replace(each.stored, schema=self.schema, read=each.read, extent=each.extent) for each in readers
        ]


def _cut_bits(live: pa.BooleanArray | None, piece: Piece) -> pa.BooleanArray | None:
    """None if all of the piece's rows are live. A copy, since a slice would travel with the whole."""
    if live is None or piece.rows is None:
        return None
    own = live[piece.rows.start : piece.rows.stop]
    return pa.concat_arrays([own]) if own.false_count else None


@dataclass(frozen=True)
class _Reader:
    """A piece of a data file, as the table sees it. Rows past the end of `live` are live."""

    stored: Piece
    schema: pa.Schema
    mapping: ColumnMapping
    partition: dict[str, Any]
    live: pa.BooleanArray | None

    def read(self, names: list[str]) -> Iterator[Block]:
        fields = [self.schema.field(name) for name in names]
        own = self._stored_fields(fields)
        # A column is read even if the file has none of these, to count the rows.
        needed = [each.name for each in own.values()] or self.stored.schema.names[:1]
        start = 0
        for block in self.stored.read(needed):
            table = pa.table(
                [self._cells(field, own.get(field.name), block.table) for field in fields], names=names
            )
            if self.live is not None:
                live = self.live[start : start + len(table)].to_numpy(zero_copy_only=False)
                start += len(table)
                table = table.filter(np.pad(live, (0, len(table) - len(live)), constant_values=True))
            yield Block(table)

    def extent(self, name: str) -> Extent | None:
        field = self.schema.field(name)
        own = self._stored_fields([field]).get(name)
        return self.stored.extent(own.name) if self.stored.extent and own and own.type == field.type else None

    def _stored_fields(self, fields: list[pa.Field]) -> dict[str, pa.Field]:
        return self.mapping.match(
            [each for each in fields if each.name not in self.partition], self.stored.schema
        )

    def _cells(self, field: pa.Field, own: pa.Field | None, table: pa.Table) -> pa.Array | pa.ChunkedArray:
        if own is None:
            return pa.repeat(pa.scalar(self.partition.get(field.name), field.type), len(table))
        return pa.chunked_array(
            [self.mapping.conform(chunk, field.type) for chunk in table[own.name].chunks], field.type
        )
