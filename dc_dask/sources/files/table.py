"""Joins the pieces of files into one lazy table.

`pyarrow.dataset` takes the columns from the first file and matches them letter for letter, so it silently
drops a column that comes later or in another case.
"""

import itertools
import threading
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import pandas as pd
import pyarrow as pa
from dask.task_spec import List, Task

from dc_dask.execution.graph import Graph, pack
from dc_dask.sources import arrow
from dc_dask.sources.files import parquet
from dc_dask.sources.files.csv_rows import csv_pieces
from dc_dask.sources.files.jsonl import json_piece, json_spans, looks_like_json
from dc_dask.sources.files.lines import Span, open_span
from dc_dask.sources.files.locations import (
    FORMATS,
    File,
    Location,
    find_files,
    logger,
    naming,
    split_suffixes,
)
from dc_dask.sources.files.pieces import Piece, runs
from dc_dask.sources.files.schemas import conform, unite
from dc_dask.sources.frames import PandasSource
from dc_dask.sources.names import match_columns
from dc_dask.sources.source import Part, Source

_OPENING_THREADS = 8
_CONFIGURING = threading.Lock()  # Dask's settings are global, and overlapping changes would never be undone
# Opening a file costs about as much as decoding this many bytes.
_FILE_OVERHEAD_BYTES = 2**18


@dataclass(frozen=True, repr=False)
class _Part:
    """A piece within the table: the table's name for each of its columns, and the values of its folders."""

    piece: Piece
    names: dict[str, str]
    constants: dict[str, str | None]

    def read(self, schema: pa.Schema) -> Iterator[pa.Table]:
        wanted = [name for name in schema.names if name in self.names]
        # A column is read even if none is wanted, to count the rows.
        stored = [self.names[name] for name in wanted] or self.piece.schema.names[:1]
        with naming(self.piece.file.name):
            for table in self.piece.read(stored):
                table = table.rename_columns(wanted) if wanted else table.select([])
                for name in self.constants.keys() & set(schema.names):
                    value = pa.scalar(self.constants[name], pa.large_string())
                    table = table.append_column(name, pa.repeat(value, len(table)))
                yield conform(table, schema)


def open_files(sources: Sequence[Location], wanted: Iterable[Hashable] = ()) -> Source:
    parts, schema = _align(_cut(find_files(sources)), list(wanted))
    return FileSource(list(_group(parts)), schema) if schema.names else PandasSource(pd.DataFrame())


class FileSource(Source):
    def __init__(self, groups: list[list[_Part]], schema: pa.Schema) -> None:
        self._groups, self._schema = groups, schema
        self.columns = schema.names

    @property
    def spreads(self) -> bool:
        return len(self._groups) > 1 and not self._sequential

    def blocks(self, columns: list[Hashable]) -> Iterator[pd.DataFrame]:
        return _read_in_order(self._schema, self._groups, columns)

    def parts(self, graph: Graph, columns: list[Hashable]) -> list[Part]:
        if self._sequential:  # its blocks must be used up one by one, within a single task
            return [Task(None, self.blocks, columns)]
        return [
            List(graph.task("read-files", _read_group, _Group(group, self._schema), columns))
            for group in self._groups
        ]

    def table(self) -> Any:
        """A Dask frame; or a `Stream` if the table is small, or has a large piece that can't be cut."""
        if not self.spreads:
            return super().table()
        import dask.dataframe as dd
        from dask.dataframe.utils import clear_known_categories

        meta = clear_known_categories(_read_group(_Group([], self._schema)))
        with _CONFIGURING, dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(
                _read_group,
                [_Group(group, self._schema) for group in self._groups],
                meta=meta,
                enforce_metadata=False,
                label="read-files",
            )

    @property
    def _sequential(self) -> bool:
        return any(group[0].piece.sequential for group in self._groups)


def _group(parts: list[_Part]) -> Iterator[list[_Part]]:
    """Neighbours that fit in one frame together, and write their numbers alike."""
    for _, neighbours in itertools.groupby(parts, lambda part: part.piece.decimal_comma):
        alike = list(neighbours)
        for run in runs([part.piece.size + _FILE_OVERHEAD_BYTES for part in alike], arrow.PIECE_BYTES):
            yield alike[run.start : run.stop]


class _Group:
    """The parts that make one partition."""

    def __init__(self, parts: list[_Part], schema: pa.Schema) -> None:
        self.parts, self.schema = parts, schema
        self._token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        # Never by path: a cluster would serve a rewritten file's rows from its memory of the old one.
        return self._token


def _read_group(group: _Group, columns: Sequence[str] | None = None) -> pd.DataFrame:
    schema = _selected(group.schema, group.schema.names if columns is None else columns)
    tables = [table for part in group.parts for table in part.read(schema)]
    return _frame(pa.concat_tables(tables) if tables else schema.empty_table(), group.parts)


def _read_in_order(
    schema: pa.Schema, groups: list[list[_Part]], columns: list[Any]
) -> Iterator[pd.DataFrame]:
    for parts in groups:
        if parts[0].piece.sequential:  # too large to share a group
            yield from (_frame(table, parts) for table in parts[0].read(_selected(schema, columns)))
        else:
            yield _read_group(_Group(parts, schema), columns)


def _selected(schema: pa.Schema, names: Sequence[str]) -> pa.Schema:
    return pa.schema([schema.field(name) for name in names])


def _frame(table: pa.Table, parts: list[_Part]) -> pd.DataFrame:
    frame = arrow.to_frame(table)
    if parts and parts[0].piece.decimal_comma:
        frame.attrs["decimal"] = ","
    return frame


def _cut(files: list[File]) -> list[Piece]:
    cut_file = partial(_cut_file, {}, parquet.largest_piece())
    with ThreadPoolExecutor(_OPENING_THREADS) as pool:
        found = [item for items in (pool.map if files[1:] else map)(cut_file, files) for item in items]
    graph = Graph()
    surveys = [graph.task("find-columns", item) for item in found if not isinstance(item, Piece)]
    if len(surveys) > 1:
        surveyed = iter(graph.compute(graph.task("gather", pack, *surveys)))
        return [item if isinstance(item, Piece) else next(surveyed) for item in found]
    return [item if isinstance(item, Piece) else item() for item in found]


def _cut_file(separators: dict[bytes, str], most: int, file: File) -> list[Piece | Callable[[], Piece]]:
    """The file's pieces. Those of JSON Lines take a full read to describe, which is left to the scheduler."""
    declared = FORMATS.get(split_suffixes(file.path)[0])
    with naming(file.name):
        if declared == "Parquet" or (declared is None and _starts_with(file, parquet.MAGIC)):
            return [*parquet.parquet_pieces(file, most)]
        span, head = open_span(file)
        if declared == "JSON Lines" or (declared is None and looks_like_json(head)):
            return [partial(_survey_json, *part) for part in json_spans(span, head)]
        return [*csv_pieces(span, head, separators)]


def _starts_with(file: File, magic: bytes) -> bool:
    with file.open() as stream:
        return stream.read(len(magic)) == magic


def _survey_json(span: Span, is_array: bool) -> Piece:
    with naming(span.file.name):
        return json_piece(span, is_array)


def _align(pieces: list[Piece], wanted: list[Hashable]) -> tuple[list[_Part], pa.Schema]:
    """Match columns across files by name, whatever their order, case and spacing."""
    columns: dict[str, None] = {}
    parts, schemas = [], []
    known: dict[Any, tuple[dict[str, str], dict[str, str]]] = {}
    for piece in pieces:
        file = piece.file
        layout = (tuple(piece.schema.names), tuple(piece.schema.types), tuple(file.partitions))
        if layout not in known:
            # A file's own column wins over a folder of the same name.
            hidden = file.outer - set(match_columns(wanted, file.outer).values())
            hidden |= set(match_columns(file.partitions, piece.schema.names))
            keys = [key for key in file.partitions if key not in hidden]
            own = [*piece.schema.names, *keys]
            renamed = {str(mine): name for name, mine in match_columns(columns, own).items()}
            names = [renamed.get(mine, mine) for mine in own]
            columns |= dict.fromkeys(names)
            schemas.append(
                pa.schema(zip(names, [*piece.schema.types, *[pa.large_string()] * len(keys)], strict=True))
            )
            stored = len(piece.schema)
            known[layout] = (
                dict(zip(names[:stored], own[:stored], strict=True)),
                dict(zip(names[stored:], keys, strict=True)),
            )
        stored_names, folder_names = known[layout]
        parts.append(
            _Part(piece, stored_names, {name: file.partitions[key] for name, key in folder_names.items()})
        )
    _report_gaps(parts, list(columns))
    return parts, unite(schemas)


def _report_gaps(parts: list[_Part], columns: list[str]) -> None:
    by_file: dict[str, set[str]] = {}
    for part in parts:
        if part.names:
            by_file.setdefault(part.piece.file.name, set()).update(part.names, part.constants)
    if lacking := [name for name, present in by_file.items() if len(present) < len(columns)]:
        absent = [column for column in columns if column not in by_file[lacking[0]]]
        logger.warning(
            "%d of %d files lack some columns, which count as null in their rows. %r lacks %.200r.",
            *(len(lacking), len(by_file), lacking[0], absent),
        )
