"""Reads JSON Lines. Any line may bring a new key or type, so the whole file is read to find its columns.

Arrow reads each stretch of lines that fits the known types, and Python reads the rest.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from dc_dask.sources.files.bad_lines import BadLine, by_row, refuse_if_most, undecodable
from dc_dask.sources.files.json_types import Survey
from dc_dask.sources.files.keeping import Kept
from dc_dask.sources.files.lines import Span, is_utf8
from dc_dask.sources.files.locations import File, naming, split_suffixes
from dc_dask.sources.files.pieces import Block, Piece, joined
from dc_dask.sources.files.schemas import TEXT, as_text, conform, leaves

LARGEST_DOCUMENT_BYTES = 2**28
# A long stretch that Arrow refuses is tried again in short ones, so that an odd line costs little.
STRETCH_BYTES = (2**20, 2**16)
_FIRST_GUESS_BYTES = 2**11
_MOST_STRETCH_CELLS = 2**22  # Arrow fills in every field that a row lacks
_BETWEEN_OBJECTS = re.compile(rb"\}[ \t\r]*\n\s*\{")


@dataclass(frozen=True)
class _Records:
    """Rows that Python read. A bad line is an empty one."""

    rows: list[dict[str, Any]]
    bad_lines: dict[int, BadLine]
    text_bytes: int

    def __len__(self) -> int:
        return len(self.rows)


def looks_like_json(head: bytes) -> bool:
    starts_so = re.match(rb'\s*(\[\s*)?\{\s*["}]', head.removeprefix(codecs.BOM_UTF8))
    return bool(starts_so) or 2 * len(_BETWEEN_OBJECTS.findall(head)) > head.count(b"\n")


def json_surveys(span: Span, head: bytes) -> list[Callable[[], Piece]]:
    """For each piece of the file, the function that reads it once to describe it."""
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    is_array = text.startswith(b"[") and not _BETWEEN_OBJECTS.search(text)
    if not (is_array or re.match(rb'\{\r?\n\s*"', text)):
        return [partial(_survey, part, is_document=False) for part in span.cut()]
    if span.size > LARGEST_DOCUMENT_BYTES:
        raise span.file.error("it is a JSON document of over 256 MB. Save it with one object a line.")
    return [partial(_survey, span, is_document=True)]


def _survey(span: Span, is_document: bool) -> Piece:
    with naming(span.file.name):
        return _describe(span, is_document)


def _describe(span: Span, is_document: bool) -> Piece:
    survey, kept = Survey(span.file), Kept(span.file)
    rows = size = 0
    parsed: list[Block] = []

    def parse(text: bytes) -> pa.Table | None:
        if not survey.schema.names:
            first = _records(span.file, 0, next(_cut(text, _FIRST_GUESS_BYTES)))
            survey.add_records(first.rows, first.text_bytes)
        table = _parse(text, survey.schema, "error")
        return table if table is not None and survey.add_table(table) else None

    for offset, stretches in _blocks(span, is_document, parse):
        bad_lines: list[BadLine] = []
        for stretch in stretches:
            rows += len(stretch)
            size += stretch.text_bytes if isinstance(stretch, _Records) else stretch.get_total_buffer_size()
            if isinstance(stretch, _Records):
                survey.add_records(stretch.rows, stretch.text_bytes)
                bad_lines += stretch.bad_lines.values()
            if kept.is_wanted and not span.sequential:
                parsed.append(_block(stretch, survey.schema))
        if offset == 0:
            refuse_if_most(bad_lines, rows)
    schema = survey.schema
    if (
        rows == 1
        and not (span.start or span.stop)
        and split_suffixes(span.file.path)[0] == ".json"
        and any(map(pa.types.is_nested, schema.types))
        and not _text(span).lstrip().startswith(b"[")
    ):
        raise span.file.error("it is one JSON document. Save it as JSON Lines (.jsonl), one object a row.")
    size = max(size, 8 * rows * len(leaves(pa.struct(schema))))
    if parsed and schema.names and all(_widens(block.table.schema, schema) for block in parsed):
        kept.keep(joined([Block(conform(block.table, schema), block.bad_lines) for block in parsed]))
    read = partial(_read, span, is_document, schema, kept)
    return Piece(span.file, schema, size, read, span.sequential, frozenset(survey.long_columns))


def _widens(earlier: pa.Schema, final: pa.Schema) -> bool:
    """Whether rows that were parsed with an earlier schema, once cast, are as the final one parses them."""
    changes = {(field.type, final.field(field.name).type) for field in earlier}
    return all(old in (new, pa.null()) or (old, new) == (pa.int64(), pa.float64()) for old, new in changes)


def _read(span: Span, is_document: bool, whole: pa.Schema, kept: Kept, names: list[str]) -> Iterator[Block]:
    schema = pa.schema([whole.field(name) for name in names])
    if block := kept.rows(schema):
        yield block
        return
    for _, stretches in _blocks(span, is_document, partial(_parse, schema=schema, other_keys="ignore")):
        if blocks := [_block(stretch, schema) for stretch in stretches]:
            yield joined(blocks)


def _block(stretch: pa.Table | _Records, schema: pa.Schema) -> Block:
    if not isinstance(stretch, _Records):
        return Block(stretch)
    columns = {"": pa.nulls(len(stretch))} if not schema.names else {}  # to keep the count of rows
    for field in schema:
        cells = [row.get(field.name) for row in stretch.rows]
        columns[field.name] = as_text(cells) if field.type == TEXT else pa.array(cells, field.type)
    return Block(pa.table(columns).select(schema.names), by_row(stretch.bad_lines, len(stretch)))


def _blocks(
    span: Span, is_document: bool, parse: Callable[[bytes], pa.Table | None]
) -> Iterator[tuple[int, Iterator[pa.Table | _Records]]]:
    """The offset and the stretches of each block."""

    def stretches(offset: int, block: bytes, sizes: tuple[int, ...]) -> Iterator[pa.Table | _Records]:
        for text in _cut(block, sizes[0]):
            if (table := parse(text)) is not None:
                yield table
            elif sizes[1:]:
                yield from stretches(offset, text, sizes[1:])
            else:
                yield _records(span.file, offset, text)
            offset += len(text)

    if is_document:
        yield 0, iter([_document(span)])
    else:
        yield from ((offset, stretches(offset, block, STRETCH_BYTES)) for offset, block in span.blocks())


def _cut(text: bytes, size: int) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + size) + 1 or len(text)
        yield text[start:end]
        start = end


def _parse(text: bytes, schema: pa.Schema, other_keys: str) -> pa.Table | None:
    """None unless each line is one object that fits the schema."""
    text = text.lstrip()
    characters = np.frombuffer(text, np.uint8)  # several times quicker than `bytes.count`, and frees the GIL
    rows = np.count_nonzero((characters[:-1] == ord("\n")) & (characters[1:] == ord("{"))) + 1
    # Arrow may crash on text that starts with null.
    if not text.startswith(b"{") or rows * len(leaves(pa.struct(schema))) > _MOST_STRETCH_CELLS:
        return None
    try:
        table = pyarrow.json.read_json(
            pa.py_buffer(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_keys),
        )
    except pa.ArrowException:
        return None
    return table if len(table) == rows and is_utf8(text) else None


def _records(file: File, offset: int, text: bytes) -> _Records:
    rows: list[dict[str, Any]] = []
    bad_lines = {}
    for line in text.splitlines(keepends=True):
        if filled := line.removeprefix(codecs.BOM_UTF8).strip():
            try:
                row, cause = _loads(filled), "holds something other than a JSON object"
            except UnicodeError:
                row, cause = None, undecodable(file)
            except ValueError, RecursionError:
                row, cause = None, "is not whole, valid JSON"
            if not isinstance(row, dict):
                row, bad_lines[len(rows)] = {}, BadLine(file, offset, cause)
            rows.append(row)
        offset += len(line)
    return _Records(rows, bad_lines, len(text))


def _document(span: Span) -> _Records:
    """One array of objects, or objects that are printed over several lines each."""
    text = _text(span)
    if not is_utf8(text):
        raise span.file.error(f"it {undecodable(span.file)}.")
    if not text.lstrip().startswith(b"["):
        text = b"[%b]" % _BETWEEN_OBJECTS.sub(lambda gap: b"}," + gap[0][1:], text)
    try:
        rows = _loads(text)
    except json.JSONDecodeError as error:
        raise span.file.error(f"line {error.lineno:,} is not whole, valid JSON ({error.msg}).") from None
    if not all(isinstance(row, dict) for row in rows):
        raise span.file.error("its array holds something other than JSON objects.")
    return _Records(rows, {}, len(text))


def _text(span: Span) -> bytes:
    return b"".join(block for _, block in span.blocks()).removeprefix(codecs.BOM_UTF8)


def _loads(data: bytes) -> Any:
    text = data.decode()
    value = json.loads(text)
    if "\\ud" in text or "\\uD" in text:  # half an emoji is valid JSON, but no UTF-8
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value
