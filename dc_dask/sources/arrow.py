"""Arrow data as pandas frames, and tables that offer the Arrow stream interface."""

import itertools
import os
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from dc_dask.sources.frames import PandasSource
from dc_dask.sources.source import Source, Stream

PIECE_BYTES = 2**25


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Columns stay in Arrow's memory, so integers keep their digits and no cell becomes a Python object."""
    columns = [_plain_column(column) for column in table.columns]
    plain = pa.table(columns, names=table.column_names) if columns else table.replace_schema_metadata()
    return plain.to_pandas(types_mapper=_pandas_type, split_blocks=True, use_threads=False)


def speaks_arrow(source: Any) -> bool:
    return hasattr(source, "__arrow_c_stream__") or _library(source) in _LAZY_READERS


def open_arrow(source: Any) -> Source:
    if _library(source) in _LAZY_READERS:
        return _LAZY_READERS[_library(source)](source)
    if isinstance(source, pa.Table | pa.RecordBatch) or _library(source) == ("polars", "DataFrame"):
        return PandasSource(to_frame(pa.table(source)))
    try:
        reader = pa.RecordBatchReader.from_stream(source)
    except pa.ArrowInvalid as error:
        raise TypeError(f"This {type(source).__name__} does not hold a table: {error}") from error
    return _spool(reader)


def _library(source: Any) -> tuple[str, str]:
    """Which library's class this is, without importing any."""
    return type(source).__module__.partition(".")[0].lstrip("_"), type(source).__name__


def _open_polars_query(query: Any) -> Stream:
    def batches(columns: list[Any]) -> Iterator[pa.RecordBatch]:
        import polars

        selected = query.select(polars.nth([names.index(name) for name in columns]))
        for frame in (
            selected.collect_batches() if hasattr(selected, "collect_batches") else [selected.collect()]
        ):
            yield from pa.table(frame).to_batches()

    names = query.collect_schema().names()
    return _rereadable(names, batches)


def _open_duckdb_relation(relation: Any) -> Stream:
    def batches(columns: list[Any]) -> Iterable[pa.RecordBatch]:
        quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in columns)
        return pa.RecordBatchReader.from_stream(relation.project(quoted))

    return _rereadable(relation.columns, batches)


def _open_dataset(dataset: Any) -> Stream:
    return _rereadable(
        dataset.schema.names, lambda columns: dataset.to_batches(columns, fragment_readahead=1)
    )


_LAZY_READERS = {
    ("polars", "LazyFrame"): _open_polars_query,
    ("duckdb", "DuckDBPyRelation"): _open_duckdb_relation,
    ("pyarrow", "FileSystemDataset"): _open_dataset,
    ("pyarrow", "InMemoryDataset"): _open_dataset,
    ("pyarrow", "UnionDataset"): _open_dataset,
}


def _spool(reader: pa.RecordBatchReader) -> Source:
    """A stream may be good for one read only, and checks read twice, so keep it: on disk if it is large."""
    pieces = _pieces(reader)
    first = list(itertools.islice(pieces, 2))
    if len(first) < 2:
        return PandasSource(to_frame(first[0] if first else reader.schema.empty_table()))
    folder = tempfile.TemporaryDirectory(prefix="dc-dask-")  # removed when the `Stream` lets go of it
    with pa.ipc.new_stream(os.path.join(folder.name, "rows.arrows"), reader.schema) as writer:
        for piece in itertools.chain(first, pieces):
            writer.write_table(piece)

    def batches(columns: list[Any]) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(os.path.join(folder.name, "rows.arrows")) as file:
            yield from (batch.select(columns) for batch in pa.ipc.open_stream(file))

    return _rereadable(reader.schema.names, batches)


def _rereadable(names: list[str], batches: Callable[[list[Any]], Iterable[pa.RecordBatch]]) -> Stream:
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"More than one column is called {min(repeated)!r}. Rename or drop one.")
    had_rows = False

    def read(columns: list[Hashable]) -> Iterator[pd.DataFrame]:
        nonlocal had_rows
        has_rows = False
        for piece in _pieces(batches(columns)):
            has_rows = had_rows = True
            yield to_frame(piece)
        if had_rows and not has_rows:
            raise ValueError(
                "The table came back empty when it was read again, so its source can be read only once. "
                "Pass that source itself, or collect the rows first."
            )

    return Stream(names, read)


def _pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """The rows in tables of about `PIECE_BYTES`, however small the batches are."""
    held, size = [], 0
    for batch in batches:
        if batch.num_rows:
            held.append(batch)
            size += batch.get_total_buffer_size()
        if size >= PIECE_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _pandas_type(kind: pa.DataType) -> pd.ArrowDtype | None:
    from_pandas = getattr(kind, "extension_name", "").startswith("pandas.")  # periods and intervals
    native = pa.types.is_floating(kind) or pa.types.is_dictionary(kind) or from_pandas
    return None if native else pd.ArrowDtype(kind)


def _plain_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if isinstance(column.type, pa.FixedShapeTensorType):
        return pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)
    plain = _plain_type(column.type)
    return column if plain == column.type else column.cast(plain)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """The type without the view layouts that Polars hands over, from which Arrow can't take rows."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in kind])
    if pa.types.is_large_list(kind):
        return pa.large_list(kind.value_field.with_type(_plain_type(kind.value_type)))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(kind.value_field.with_type(_plain_type(kind.value_type)), kind.list_size)
    return kind
