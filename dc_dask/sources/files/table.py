"""Joins the pieces of files into one lazy table.

`pyarrow.dataset` takes the columns from the first file and matches them letter for letter, so it silently
drops a column that comes later or in another case.
"""

import copy
import threading
import uuid
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import dask
import pandas as pd
import pyarrow as pa
from dask.task_spec import Task

from dc_dask.cells.storage import is_text
from dc_dask.execution.forks import freed_by_forks
from dc_dask.execution.graph import Graph, pack
from dc_dask.sources import arrow
from dc_dask.sources.conditions import Condition
from dc_dask.sources.extents import Extent, may_meet, stamp_batches
from dc_dask.sources.files import parquet
from dc_dask.sources.files.csv_rows import csv_pieces
from dc_dask.sources.files.json_types import limit_keys
from dc_dask.sources.files.jsonl import json_surveys, looks_like_json
from dc_dask.sources.files.lines import open_span
from dc_dask.sources.files.locations import (
    FORMATS,
    File,
    Location,
    find_files,
    logger,
    naming,
    split_suffixes,
)
from dc_dask.sources.files.pieces import Block, Piece, joined, no_rows, runs
from dc_dask.sources.files.schemas import TEXT, conform, unite
from dc_dask.sources.files.versions import version_of
from dc_dask.sources.frames import PandasSource
from dc_dask.sources.names import match_columns
from dc_dask.sources.source import BAD_LINE, IN_FILE, Part, Source, Stream
from dc_dask.sources.stamps import Stamps, digest

_OPENING_THREADS = 8
# Dask's settings are global, and overlapping changes would never be undone.
_CONFIGURING = freed_by_forks(threading.Lock())
# Opening a file costs about as much as decoding this many bytes.
_FILE_OVERHEAD_BYTES = 2**18


@dataclass(frozen=True, repr=False)
class _Part:
    """A piece within the table: the table's name for each of its columns, and the values of its folders."""

    piece: Piece
    names: dict[str, str]
    constants: dict[str, str | None]

    def read(self, schema: pa.Schema) -> Iterator[Block]:
        wanted = [name for name in schema.names if name in self.names]
        # A column is read even if none is wanted, to count the rows.
        stored = [self.names[name] for name in wanted] or self.piece.schema.names[:1]
        read = self.piece.read
        if isinstance(read, parquet.RowGroups):
            encoded = [self.names[name] for name in wanted if schema.field(name).type == arrow.ENCODED_TEXT]
            read = replace(read, encoded=encoded)
        with naming(self.piece.file.name):
            for block in read(stored):
                table = block.table.rename_columns(wanted) if wanted else block.table.select([])
                constants = self.constants | {IN_FILE: self.piece.file.name}
                for name in constants.keys() & set(schema.names):
                    table = table.append_column(name, pa.repeat(pa.scalar(constants[name], TEXT), len(table)))
                yield Block(conform(table, schema), block.bad_lines)

    def extent(self, column: pa.Field) -> Extent | None:
        if column.name not in self.names:
            return Extent.constant(self.constants.get(column.name))
        stored = self.piece.schema.field(self.names[column.name])
        if self.piece.extent is None or stored.type != column.type:  # a cast may change the order of cells
            return None
        with naming(self.piece.file.name):
            return self.piece.extent(stored.name)

    def can_encode(self, name: str) -> bool:
        if name not in self.names:
            return name not in self.constants
        is_parquet = isinstance(self.piece.read, parquet.RowGroups)
        return is_parquet and is_text(self.piece.schema.field(self.names[name]).type)

    @property
    def is_empty(self) -> bool:
        return self.piece.read is no_rows


class _Group:
    """The parts that make one partition."""

    def __init__(self, parts: list[_Part], schema: pa.Schema) -> None:
        self.parts, self.schema = parts, schema
        self._token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        # Never by path: a cluster would serve a rewritten file's rows from its memory of the old one.
        return self._token

    def frames(self, columns: Sequence[Hashable]) -> Iterator[pd.DataFrame]:
        """One frame, unless the group is a sequential piece."""
        schema = pa.schema([(name, TEXT) if name == IN_FILE else self.schema.field(name) for name in columns])
        blocks: Iterable[Block] = (block for part in self.parts for block in part.read(schema))
        if not any(part.piece.sequential for part in self.parts):
            blocks = [joined(list(blocks) or [Block(schema.empty_table())])]
        for block in blocks:
            frame = arrow.to_frame(block.table)
            if block.bad_lines is not None:
                frame = pd.concat([frame, pd.Series(block.bad_lines, name=BAD_LINE, dtype=object)], axis=1)
            yield frame


def open_files(
    sources: Sequence[Location],
    wanted: Iterable[Hashable],
    expected: Sequence[str],
    encoding: str | None,
    pandas_blanks: bool,
) -> Source:
    pieces = _cut(
        [replace(file, encoding=encoding, pandas_blanks=pandas_blanks) for file in find_files(sources)]
    )
    parts, schema = _align(pieces, list(wanted))
    if not schema.names:
        for piece in pieces:
            for block in piece.read([]):
                if block.bad_lines is not None:
                    raise next(filter(None, block.bad_lines)).error()
        return PandasSource(pd.DataFrame())
    present = match_columns(expected, schema.names)
    if present and all(piece.omits_nulls for piece in pieces):
        schema = pa.schema([*schema, *((name, pa.null()) for name in expected if name not in present)])
    return FileSource(parts, schema)


class FileSource(Source):
    """`schema` has the first file's metadata. `folder_columns` come from key=value folders, and
    `outer_columns` are those of them that are here only because they were wanted.
    """

    def __init__(self, parts: list[_Part], schema: pa.Schema) -> None:
        self.columns = schema.names
        self.schema = schema.with_metadata(parts[0].piece.schema.metadata or {}) if parts else schema
        self.folder_columns = {name for part in parts for name in part.constants}
        self.outer_columns = self.folder_columns & parts[0].piece.file.outer if parts else set()
        self._hold(parts)

    @classmethod
    def of_pieces(cls, pieces: Iterable[Piece], schema: pa.Schema) -> Self:
        """Of pieces that each have all the columns of `schema`."""
        names = {name: name for name in schema.names}
        return cls([_Part(piece, names, {}) for piece in pieces], schema)

    def _hold(self, parts: list[_Part]) -> None:
        sizes, schema = (
            [part.piece.size + _FILE_OVERHEAD_BYTES for part in parts],
            self.schema.remove_metadata(),
        )
        self._parts = parts
        self._groups = [_Group(parts[run.start : run.stop], schema) for run in runs(sizes, arrow.PIECE_BYTES)]
        self._sequential = any(part.piece.sequential for part in parts)

    @property
    def spreads(self) -> bool:
        return len(self._groups) > 1 and not self._sequential

    def blocks(self, columns: list[Hashable]) -> Iterator[pd.DataFrame]:
        return (frame for group in self._groups for frame in group.frames(columns))

    def parts(self, graph: Graph, columns: list[Hashable]) -> list[Part]:
        if self._sequential:  # its blocks must be used up one by one, within a single task
            return [Task(None, self.blocks, columns)]
        return [graph.task("read-files", _read_frames, group, columns) for group in self._groups]

    def readers(self, columns: list[Hashable]) -> list[Callable[[], Iterable[pd.DataFrame]]]:
        return [partial(group.frames, columns) for group in self._groups] or super().readers(columns)

    @property
    def has_files(self) -> bool:
        return len({part.piece.file.name for part in self._parts}) > 1

    def encoding(self, columns: Collection[Hashable]) -> Self:
        def encoded(field: pa.Field) -> pa.Field:
            can_be = field.name in columns and all(part.can_encode(field.name) for part in self._parts)
            return field.with_type(arrow.ENCODED_TEXT) if can_be else field

        source = copy.copy(self)
        source.schema = pa.schema(map(encoded, self.schema))
        source._hold(self._parts)
        return source

    def narrowed(self, condition: Condition) -> Self:
        wanted = may_meet(condition, self._extents(self._parts, condition.column))
        narrowed = copy.copy(self)
        narrowed._hold([part for part, is_wanted in zip(self._parts, wanted, strict=True) if is_wanted])
        return narrowed

    def stamp(self) -> str | None:
        versions = self._versions()
        return digest(versions) if all(versions.values()) else None

    def stamp_batches(self, column: Hashable, period: str) -> Stamps | None:
        parts = [part for part in self._parts if not part.is_empty]
        # Where only reading can tell whether a file changed, its batches get a stamp that never recurs.
        versions = {name: version or uuid.uuid4().hex for name, version in self._versions().items()}
        marks = [digest(part.piece.file.name, versions[part.piece.file.name]) for part in parts]
        return stamp_batches(self._extents(parts, column), marks, period)

    def _extents(self, parts: list[_Part], column: Hashable) -> list[Extent | None]:
        return for_each_file(partial(_Part.extent, column=self.schema.field(column)), parts)

    def _versions(self) -> dict[str, tuple[Any, ...] | None]:
        files = {part.piece.file.name: part.piece.file for part in self._parts}
        return dict(zip(files, for_each_file(version_of, list(files.values())), strict=True))

    def table(self) -> Any:
        """A Dask frame; or a `Stream` if the table is small, or has a large piece that can't be cut.

        Either has just the table's columns, so a bad line is a row of nulls.
        """
        if not self.spreads:
            return Stream(self.columns, self._unmarked_blocks)
        import dask.dataframe as dd
        from dask.dataframe.utils import clear_known_categories

        meta = clear_known_categories(arrow.to_frame(self._groups[0].schema.empty_table()))
        with _CONFIGURING, dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(
                _read_partition, self._groups, meta=meta, enforce_metadata=False, label="read-files"
            )

    def _unmarked_blocks(self, columns: list[Hashable]) -> Iterator[pd.DataFrame]:
        return map(_unmarked, self.blocks(columns))


def _read_frames(group: _Group, columns: list[Hashable]) -> list[pd.DataFrame]:
    return list(group.frames(columns))


def _read_partition(group: _Group, columns: Sequence[str] | None = None) -> pd.DataFrame:
    (frame,) = group.frames(group.schema.names if columns is None else columns)
    return _unmarked(frame)


def _unmarked(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.drop(columns=BAD_LINE) if BAD_LINE in frame else frame


def for_each_file[Item, Found](ask: Callable[[Item], Found], files: Sequence[Item]) -> list[Found]:
    """In threads, since most of the time goes to waiting for the storage."""
    with ThreadPoolExecutor(_OPENING_THREADS) as pool:
        return list((pool.map if files[1:] else map)(ask, files))


def _cut(files: list[File]) -> list[Piece]:
    cut_file = partial(_cut_file, parquet.largest_piece())
    found = [item for items in for_each_file(cut_file, files) for item in items]
    surveyed = iter(_survey_json([item for item in found if not isinstance(item, Piece)]))
    return [item if isinstance(item, Piece) else replace(next(surveyed), omits_nulls=True) for item in found]


def _cut_file(most: int, file: File) -> Sequence[Piece | Callable[[], Piece]]:
    """The file's pieces. Those of JSON Lines take a full read to describe, which is left to the scheduler."""
    declared = FORMATS.get(split_suffixes(file.path)[0])
    with naming(file.name):
        if declared == "Parquet" or (declared is None and _starts_with(file, parquet.MAGIC)):
            return parquet.parquet_pieces(file, most)
        span, head = open_span(file)
        if declared == "JSON Lines" or (declared is None and looks_like_json(head)):
            return json_surveys(span, head)
        return csv_pieces(span, head)


def _starts_with(file: File, magic: bytes) -> bool:
    with file.open() as stream:
        return stream.read(len(magic)) == magic


def _survey_json(surveys: list[Callable[[], Piece]]) -> Sequence[Piece]:
    if len(surveys) <= 1:
        return [survey() for survey in surveys]
    graph = Graph()
    pieces = graph.compute(
        graph.task("gather", pack, *(graph.task("find-columns", each) for each in surveys))
    )
    keys = {name for piece in pieces for name in piece.schema.names}
    limit_keys(pieces[-1].file, len(keys), max(len(piece.schema) for piece in pieces))
    return pieces


def _align(pieces: list[Piece], wanted: list[Hashable]) -> tuple[list[_Part], pa.Schema]:
    """Match columns across files by name, whatever their order, case and spacing."""
    columns: dict[str, None] = {}
    parts: list[_Part] = []
    schemas = []
    known: dict[Any, tuple[dict[str, str], dict[str, str]]] = {}
    for piece in pieces:
        file, stored = piece.file, piece.schema.names
        layout = (tuple(stored), tuple(piece.schema.types), tuple(file.partitions))
        if layout not in known:
            # A file's own column wins over a folder of the same name.
            hidden = file.outer - set(match_columns(wanted, file.outer).values())
            hidden |= set(match_columns(file.partitions, stored))
            keys = [key for key in file.partitions if key not in hidden]
            renamed = {str(own): name for name, own in match_columns(columns, [*stored, *keys]).items()}
            names, folders = ({renamed.get(own, own): own for own in each} for each in (stored, keys))
            if piece.has_header and columns.keys().isdisjoint(names) and any(part.names for part in parts):
                raise file.error(
                    "it shares no column name with the files before it. Each file needs a header line."
                )
            columns |= dict.fromkeys([*names, *folders])
            schemas += [
                pa.schema(zip(names, piece.schema.types, strict=True)),
                pa.schema(dict.fromkeys(folders, TEXT)),
            ]
            known[layout] = names, folders
        names, folders = known[layout]
        parts.append(_Part(piece, names, {name: file.partitions[key] for name, key in folders.items()}))
    _report_gaps(parts, list(columns))
    long_columns = {
        name for part in parts for name, own in part.names.items() if own in part.piece.long_columns
    }
    return parts, unite(schemas, long_columns)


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
