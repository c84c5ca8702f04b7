"""Arrow data as pandas frames, and tables that offer the Arrow stream interface."""

import itertools
import os
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import pandas as pd
import pandas.core.arrays.arrow.extension_types  # until this is imported, Arrow reads periods as integers
import pyarrow as pa

from dc_dask.sources.frames import PandasSource
from dc_dask.sources.layouts import plain_layout
from dc_dask.sources.names import require_distinct
from dc_dask.sources.source import Source, Stream

PIECE_BYTES = 2**25
# Labels left as a file encodes them. The wide indices tell them from categories that someone declared.
ENCODED_TEXT = pa.dictionary(pa.int64(), pa.large_string())
_POLARS_LONG_INTEGERS = ("Int128", "UInt128")  # by name, since older versions lack them
_MOST_POLARS_DIGITS = 38


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Columns stay in Arrow's memory, so integers keep their digits and no cell becomes a Python object."""
    columns = [plain_layout(column) for column in table.columns]
    plain = pa.table(columns, names=table.column_names) if columns else table.replace_schema_metadata()
    return plain.to_pandas(types_mapper=_pandas_type, split_blocks=True, use_threads=False)


def frames_of(batches: Iterable[pa.RecordBatch]) -> Iterator[pd.DataFrame]:
    return map(to_frame, _pieces(batches))


def speaks_arrow(source: Any) -> bool:
    return hasattr(source, "__arrow_c_stream__") or _library(source) in _LAZY_READERS


def open_arrow(source: Any) -> Source:
    if _library(source) in _LAZY_READERS:
        return _LAZY_READERS[_library(source)](source)
    if _library(source) == ("polars", "DataFrame"):
        source = _from_polars(source)
    if isinstance(source, pa.Table | pa.RecordBatch):
        return PandasSource(to_frame(pa.table(source)))
    try:
        reader = pa.RecordBatchReader.from_stream(source)
    except pa.ArrowInvalid as error:
        raise TypeError(f"This {type(source).__name__} does not hold a table: {error}") from error
    return _spool(reader)


def _library(source: Any) -> tuple[str, str]:
    """Which library's class this is, without importing any."""
    return type(source).__module__.partition(".")[0].lstrip("_"), type(source).__name__


def _from_polars(frame: Any) -> pa.Table:
    """Arrow has no integers of 128 bits, and would take the addresses of Python objects for their values."""
    import polars

    def exportable(kind: Any) -> Any:
        if isinstance(kind, polars.List):
            return polars.List(exportable(kind.inner))
        if isinstance(kind, polars.Array):
            return polars.Array(exportable(kind.inner), kind.size)
        if isinstance(kind, polars.Struct):
            return polars.Struct({field.name: exportable(field.dtype) for field in kind.fields})
        return polars.Decimal(_MOST_POLARS_DIGITS, 0) if str(kind) in _POLARS_LONG_INTEGERS else kind

    def exported(column: Any) -> Any:
        if column.dtype == polars.Object:
            texts = [None if cell is None else str(cell) for cell in column]
            return polars.Series(column.name, texts, polars.String)
        if str(column.dtype) in _POLARS_LONG_INTEGERS:  # text has room for the 39th digit
            return column.cast(polars.String)
        return column if (kind := exportable(column.dtype)) == column.dtype else column.cast(kind)

    return pa.table(polars.DataFrame([exported(column) for column in frame]) if frame.width else frame)


def _open_polars_query(query: Any) -> Stream:
    def batches(columns: list[Any]) -> Iterator[pa.RecordBatch]:
        import polars

        selected = query.select(polars.nth([names.index(name) for name in columns]))
        for frame in (
            selected.collect_batches() if hasattr(selected, "collect_batches") else [selected.collect()]
        ):
            yield from _from_polars(frame).to_batches()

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
    had_rows = False

    def read(columns: list[Hashable]) -> Iterator[pd.DataFrame]:
        nonlocal had_rows
        has_rows = False
        for frame in frames_of(batches(columns)):
            has_rows = had_rows = True
            yield frame
        if had_rows and not has_rows:
            raise ValueError(
                "The table came back empty when it was read again, so its source can be read only once. "
                "Pass that source itself, or collect the rows first."
            )

    return Stream(require_distinct(names), read)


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
    is_categorical = pa.types.is_dictionary(kind) and kind != ENCODED_TEXT
    native = pa.types.is_floating(kind) or is_categorical or from_pandas
    return None if native else pd.ArrowDtype(kind)
