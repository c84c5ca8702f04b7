"""Reads JSON Lines. Any line may bring a new key or type, so the whole file is read to find its columns."""

import codecs
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.json

from dc_dask.sources.files.lines import Span
from dc_dask.sources.files.locations import split_suffixes
from dc_dask.sources.files.pieces import Piece
from dc_dask.sources.files.schemas import as_text, conform, unite

LARGEST_ARRAY_BYTES = 2**28


def looks_like_json(head: bytes) -> bool:
    return re.match(rb'\s*(\[\s*)?\{\s*["}]', head.removeprefix(codecs.BOM_UTF8)) is not None


def json_spans(span: Span, head: bytes) -> list[tuple[Span, bool]]:
    """The parts of the file, and whether each is one JSON array in place of lines."""
    if not head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
        return [(part, False) for part in span.cut()]
    if span.size > LARGEST_ARRAY_BYTES:
        raise span.file.error(
            "it is one JSON array of over 256 MB. Save it as JSON Lines, one object a line."
        )
    return [(span, True)]


def json_piece(span: Span, is_array: bool) -> Piece:
    shapes = [(table.schema, len(table)) for table in _tables(span, is_array)]
    schema = unite(schema for schema, _ in shapes)
    is_one_value = not (is_array or span.start or span.stop) and sum(rows for _, rows in shapes) == 1
    if (
        is_one_value
        and split_suffixes(span.file.path)[0] == ".json"
        and any(map(pa.types.is_nested, schema.types))
    ):
        raise span.file.error("it is one JSON document. Save it as JSON Lines (.jsonl), one object a row.")
    return Piece(span.file, schema, span.size, partial(_read, span, is_array, schema), span.sequential)


def _read(span: Span, is_array: bool, schema: pa.Schema, names: list[str]) -> Iterator[pa.Table]:
    fields = [schema.field(name) for name in names]
    for table in _tables(span, is_array):
        yield conform(table, pa.schema(fields))


def _tables(span: Span, is_array: bool) -> Iterator[pa.Table]:
    if is_array:
        yield _from_records(_loads(span, 0, b"".join(block for _, block in span.blocks()), list))
        return
    for offset, block in span.blocks():
        try:
            table = _parse_uniform(block.removeprefix(codecs.BOM_UTF8))
        except pa.ArrowException:  # a column of mixed types, or a broken line that needs naming
            table = _from_records(list(_records(span, offset, block)))
        yield table


def _parse_uniform(block: bytes) -> pa.Table:
    if re.match(rb"\s*null", block) or re.search(
        rb"\n[ \t\r]*null", block
    ):  # Arrow makes a row of it, or crashes
        raise pa.ArrowInvalid
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
    table = pyarrow.json.read_json(pa.py_buffer(block), options)
    if dated := [(field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)]:
        # Arrow turns text into times and drops its offset. Text is read alike in every format, later on.
        parsing = pyarrow.json.ParseOptions(explicit_schema=pa.schema(dated))
        table = pyarrow.json.read_json(pa.py_buffer(block), options, parsing).select(table.column_names)
    table.validate(full=True)
    return table


def _records(span: Span, offset: int, block: bytes) -> Iterator[dict[str, Any]]:
    for line in block.splitlines(keepends=True):
        if line.removeprefix(codecs.BOM_UTF8).strip():
            yield _loads(span, offset, line.rstrip(), dict)
        offset += len(line)


def _loads(span: Span, offset: int, text: bytes, kind: type) -> Any:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        position = len(error.doc[: error.pos].encode())
        raise span.error(
            offset + position, f"is not whole, valid JSON ({error.msg}, column {error.colno})."
        ) from None
    if not all(isinstance(record, dict) for record in (value if kind is list else [value])):
        raise span.error(offset, "holds something other than a JSON object, where a row should be.")
    return value


def _from_records(records: list[dict[str, Any]]) -> pa.Table:
    columns = {}
    for name in dict.fromkeys(name for record in records for name in record):
        cells = [record.get(name) for record in records]
        try:
            columns[name] = pa.array(cells)
        except (pa.ArrowException, OverflowError, UnicodeError):
            columns[name] = as_text(cells)
    return pa.table(columns) if columns else pa.table({"": pa.nulls(len(records))}).select([])
