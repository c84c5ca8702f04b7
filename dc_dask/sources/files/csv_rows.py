"""Reads the rows of a CSV file as text."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from dc_dask.sources.files.bad_lines import BadLine, by_row, refuse_if_most, undecodable
from dc_dask.sources.files.csv_layout import Layout, find_layout
from dc_dask.sources.files.csv_syntax import Row, Syntax
from dc_dask.sources.files.decimal_commas import with_decimal_points
from dc_dask.sources.files.lines import Span, is_utf8
from dc_dask.sources.files.locations import File, logger
from dc_dask.sources.files.pieces import Block, Piece, no_rows

# Rows of bare separators are a spreadsheet's spacing when few, and a wave of nulls when many.
MOST_SPACER_ROWS = 5


def csv_pieces(span: Span, head: bytes) -> list[Piece]:
    layout = find_layout(span.file, head)
    if layout is None:
        return [Piece(span.file, pa.schema([]), 0, no_rows)]
    schema = pa.schema(dict.fromkeys(layout.used_names, pa.large_string()))
    return [
        # Offsets into the text about double its size.
        Piece(
            span.file, schema, 2 * part.size, partial(_read, part, layout), part.sequential, has_header=True
        )
        for part in span.cut()
    ]


def _read(span: Span, layout: Layout, names: list[str]) -> Iterator[Block]:
    file = span.file
    for offset, block in span.blocks(layout.syntax.first_row_start):
        skipped = max(0, layout.body - offset)
        if not (body := block[skipped:]):
            continue
        text = layout.syntax.for_arrow(body)
        table = None if text is None else _parse_if_sound(file, layout, text, names)
        bad: dict[int, BadLine] = {}
        if text is None or table is None:
            text, bad = _mended(file, layout.syntax, offset + skipped, body)
            table = _parse(file, layout, text, names)
        if offset == 0:
            refuse_if_most(list(bad.values()), len(table))
        bad_lines = by_row(bad, len(table))
        blank = _blank_rows(table, list(bad))
        if blank.any() and len(names) < len(layout.used_names):
            blank = _blank_rows(_parse(file, layout, text, layout.used_names), list(bad))
        if 0 < blank.sum() <= MOST_SPACER_ROWS and not file.pandas_blanks:
            logger.info("%s: skipped %d blank rows.", file.name, blank.sum())
            table, bad_lines = table.filter(~blank), None if bad_lines is None else bad_lines[~blank]
        if layout.decimal_comma:
            table = pa.table([with_decimal_points(column) for column in table.columns], names=names)
        yield Block(table, bad_lines)


def _parse_if_sound(file: File, layout: Layout, text: bytes, names: list[str]) -> pa.Table | None:
    unused = layout.names[len(layout.used_names) :]
    try:
        table = _parse(file, layout, text, [*names, *unused])
    except pa.ArrowInvalid:  # a ragged row
        return None
    is_sound = all(table[name].null_count == len(table) for name in unused) and is_utf8(text)
    return table.select(names) if is_sound else None


def _parse(file: File, layout: Layout, text: bytes, names: list[str]) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(column_names=layout.names, use_threads=False, block_size=len(text) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=layout.syntax.separator,
            newlines_in_values=True,
            # A lone column's nulls are empty lines.
            ignore_empty_lines=file.pandas_blanks or len(layout.names) > 1,
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=names,
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""] if file.pandas_blanks else ["", " "],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _mended(file: File, syntax: Syntax, offset: int, text: bytes) -> tuple[bytes, dict[int, BadLine]]:
    """The text with a row of nulls in the place of each bad line, and those lines by their row."""
    separator, any_width = syntax.separator.encode(), replace(syntax, width=None, unused=0)
    nulls = separator.join([b'""'] * (syntax.width or 1))
    rows: list[bytes] = []
    bad = {}
    for row in syntax.rows(text):
        if row.is_whole and is_utf8(row.text):
            rows.append(row.text)
        elif row.text.strip(b" \t\x1a" + separator):  # \x1a ends files from DOS
            cause = _flaw(row, any_width, syntax.width) if is_utf8(row.text) else undecodable(file)
            if row.start + len(row.text) == len(text):  # it has no line end
                cause += "; the file looks truncated"
            bad[len(rows)] = BadLine(file, offset + row.start, cause)
            rows.append(nulls)
        elif separator in row.text:
            rows.append(nulls)
    return b"\n".join(rows) + b"\n", bad


def _flaw(line: Row, any_width: Syntax, width: int | None) -> str:
    row = next(any_width.rows(line.text))
    count = len(any_width.cells(row))
    if not row.is_whole:
        return "opens a quote that is not closed at the end of a cell"
    if count == width:
        return "has values to the right of the last column that the header names"
    return f"has {'1 cell' if count == 1 else f'{count:,} cells'}, but the header has {width:,}"


def _blank_rows(table: pa.Table, bad_rows: list[int]) -> NDArray[np.bool_]:
    """Which rows are sound, and null in every column."""
    blank = np.full(len(table), all(column.null_count > len(bad_rows) for column in table.columns))
    blank[bad_rows] = False
    for column in table.columns:
        if blank.any():
            blank &= pc.is_null(column).to_numpy()
    return blank
