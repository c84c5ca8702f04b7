"""Cuts a Parquet file into pieces of bounded size.

The scanner of `pyarrow.dataset` decodes a whole row group, however small the batches that it is asked for.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dc_dask.sources import arrow
from dc_dask.sources.extents import Extent
from dc_dask.sources.files.locations import File
from dc_dask.sources.files.pieces import Block, Piece, no_rows, runs
from dc_dask.sources.files.schemas import LARGEST_SHORT_INTEGER
from dc_dask.sources.urls import is_local

MAGIC = b"PAR1"
LARGEST_GROUP_BYTES = 192 * 2**20
# A slice of a row group must decode the slices before it, so many slices cost more than one long read.
MOST_SLICES = 16
_LIBRARY_BYTES = 320 * 2**20
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


def largest_piece() -> int:
    """Whole row groups are quickest, but a worker needs room for several, and Dask pauses it at 80%."""
    client = _current_client()
    workers = client.scheduler_info()["workers"].values() if client else []
    rooms = [
        (worker["memory_limit"] - _LIBRARY_BYTES) // (8 * worker["nthreads"])
        for worker in workers
        if worker["memory_limit"]
    ]
    return max(arrow.PIECE_BYTES, min([LARGEST_GROUP_BYTES, *rooms]))


def _current_client() -> Any:
    try:
        return sys.modules["distributed"].default_client()
    except KeyError, ValueError:
        return None


def parquet_pieces(file: File, most: int) -> list[Piece]:
    """A row group that takes more than `most` bytes once decoded is sliced."""
    with file.open() as stream:
        try:
            reader = _reader(stream)
        except pa.ArrowInvalid as error:
            raise file.error(f"it is truncated, or is not Parquet. {error}") from error
        metadata, stored = reader.metadata, reader.schema_arrow
    fields = [field for field in stored if not field.name.startswith(_UNNAMED_INDEX)]
    if len({field.name for field in fields}) < len(fields):
        raise file.error("two of its columns have the same name.")
    index = _named_range_index(stored)
    schema = pa.schema([*([(index["name"], pa.int64())] if index else []), *fields], stored.metadata)
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    long_columns = _long_columns(reader, groups)
    pieces, first_row = [], 0
    for run in runs([_decoded_size(group) for group in groups], arrow.PIECE_BYTES):
        rows = sum(groups[number].num_rows for number in run)
        size = sum(_decoded_size(groups[number]) for number in run)
        slices = math.ceil(size / most)
        sequential = slices > MOST_SLICES
        if slices <= 1:
            step, spans = None, [range(rows)]
        elif sequential:
            step, spans = math.ceil(rows * arrow.PIECE_BYTES / size), [range(rows)]
        else:
            step = math.ceil(rows / slices)
            spans = [range(start, min(rows, start + step)) for start in range(0, rows, step)]
        pieces += [
            Piece(
                file,
                schema,
                size // len(spans),
                RowGroups(file, index, list(run), first_row, span, step),
                sequential,
                long_columns,
                rows=range(first_row + span.start, first_row + span.stop),
                extent=partial(_extent, file, run),
            )
            for span in spans
        ]
        first_row += rows
    return pieces or [Piece(file, schema, 0, no_rows, rows=range(0))]


def _reader(stream: Any, **options: Any) -> pq.ParquetFile:
    # Spark's INT96 times reach the year 9999, which nanoseconds would wrap around.
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", **options)


def _decoded_size(group: pq.RowGroupMetaData) -> int:
    return max(group.total_byte_size, 8 * group.num_rows * group.num_columns)


def _long_columns(reader: pq.ParquetFile, groups: list[pq.RowGroupMetaData]) -> frozenset[str]:
    """Those that may hold integers that a float would round, by their statistics or the lack of any."""

    def is_long(position: int) -> bool:
        column = reader.schema.column(position)
        if column.logical_type.type == "DECIMAL":
            return column.scale == 0 and 10**column.precision > LARGEST_SHORT_INTEGER
        if column.physical_type != "INT64" or column.logical_type.type not in ("NONE", "INT"):
            return False
        return not all(_are_short(group.column(position).statistics) for group in groups)

    return frozenset(path[0] for position, path in enumerate(reader.reader.column_paths) if is_long(position))


def _are_short(statistics: pq.Statistics | None) -> bool:
    if statistics is None or not statistics.has_min_max:
        return statistics is not None and statistics.num_values == 0
    return max(-statistics.min, statistics.max) <= LARGEST_SHORT_INTEGER


def _extent(file: File, groups: range, name: str) -> Extent | None:
    """The footer is read anew, since keeping it would take memory for every column of every file."""
    with file.open() as stream:
        reader = _reader(stream)
    if [name] not in reader.reader.column_paths:  # it is nested, or an index that is not stored
        return None
    position = reader.reader.column_paths.index([name])
    found = [reader.metadata.row_group(number).column(position).statistics for number in groups]
    if not all(each is not None and (each.has_min_max or each.num_values == 0) for each in found):
        return None
    try:
        kind = reader.schema_arrow.field(name).type
        ends = [end for each in found if each.has_min_max for end in (each.min, each.max)]
        cells = pa.array([min(ends, default=None), max(ends, default=None)], kind)
        low, high = cells.to_pylist()  # times are now in the column's own zone
    except OverflowError, ValueError, TypeError, pa.ArrowException:  # such as a year that Python lacks
        return None
    return Extent.of(low, high, has_nulls=any(each.null_count != 0 for each in found))


def _named_range_index(schema: pa.Schema) -> dict[str, Any] | None:
    """pandas stores an index of evenly spaced integers as its bounds alone."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and isinstance(index["name"], str) and index["name"] not in schema.names:
            return None if index["name"].startswith(_UNNAMED_INDEX) else index
    return None


@dataclass(frozen=True)
class RowGroups:
    """Reads the given `rows` of some row groups, decoded `step` rows at a time or else all at once.

    The `encoded` columns stay dictionary-encoded, which saves spelling out each cell.
    """

    file: File
    index: dict[str, Any] | None
    groups: list[int]
    first_row: int
    rows: range
    step: int | None
    encoded: Sequence[str] = ()

    def __call__(self, names: list[str]) -> Iterator[Block]:
        index, rows, end = self.index, self.rows, 0
        for table in self._tables([name for name in names if not index or name != index["name"]]):
            start, end = end, end + table.num_rows
            if index and index["name"] in names:
                positions = np.arange(self.first_row + start, self.first_row + end)
                table = table.append_column(index["name"], [index["start"] + index["step"] * positions])
            if end > rows.start:
                skipped = max(0, rows.start - start)
                yield Block(table.slice(skipped, min(end, rows.stop) - start - skipped).select(names))
            if end >= rows.stop:
                return
            del table  # before the next is decoded
        raise self.file.error("it has fewer rows than it had when it was opened.")

    def _tables(self, names: list[str]) -> Iterator[pa.Table]:
        is_here = is_local(self.file.filesystem)
        with pa.OSFile(self.file.path) if is_here else self.file.open() as stream:
            if self.step is None:
                reader = _reader(stream, pre_buffer=not is_here, read_dictionary=self.encoded)
                yield reader.read_row_groups(self.groups, names, use_threads=False)
                return
            pa.default_memory_pool().release_unused()  # memory is short, and Dask counts what the pool keeps
            reader = _reader(stream, pre_buffer=False, buffer_size=2**20, read_dictionary=self.encoded)
            yield from map(pa.table, reader.iter_batches(self.step, self.groups, names, use_threads=False))
