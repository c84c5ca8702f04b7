"""Reads the rows of a CSV file as text. A row that is not whole stops the read."""

import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dc_dask.sources.files.csv_layout import Layout, find_layout
from dc_dask.sources.files.lines import Span
from dc_dask.sources.files.locations import logger
from dc_dask.sources.files.pieces import Piece, no_rows

# Rows of bare separators are a spreadsheet's spacing when few, and a wave of nulls when many.
MOST_SPACER_ROWS = 5

_QUOTED = rb'"(?:[^"]|"")*"'
_QUOTED_WITH_BACKSLASHES = rb'"(?:[^"\\]|\\.|"")*"'  # as Spark writes
_BARE = rb'(?:[^"S\r\n][^S\r\n]*)?'
_PARTLY_QUOTED = rb'"(?:[^"\r\n]|"")*"[^"S\r\n][^S\r\n]*'  # such as "Big" Apple


def csv_pieces(span: Span, head: bytes, separators: dict[bytes, str]) -> list[Piece]:
    layout = find_layout(span, head, separators)
    if layout is None:
        return [Piece(span.file, pa.schema([]), 0, no_rows)]
    schema = pa.schema(
        [(name, pa.large_string()) for name in layout.names[: len(layout.names) - layout.unused]]
    )
    return [
        # Offsets into the text about double its size.
        Piece(
            span.file,
            schema,
            2 * part.size,
            partial(_read, part, layout),
            part.sequential,
            layout.decimal_comma,
        )
        for part in span.cut()
    ]


def _read(span: Span, layout: Layout, names: list[str]) -> Iterator[pa.Table]:
    unused = layout.names[len(layout.names) - layout.unused :]
    for offset, block in span.blocks(partial(_row_start, layout)):
        skipped = max(0, layout.body - offset)
        offset, block = offset + skipped, block[skipped:]
        if not block:
            continue
        parse = partial(_parse, span, layout, offset, block)
        table = parse([*names, *unused])
        if any(table[name].null_count < len(table) for name in unused):
            raise span.file.error("there are values to the right of the last column that the header names.")
        if (blank := _blank_rows(table)) is not None and table.num_columns < len(layout.names):
            blank = _blank_rows(parse(layout.names))
        if blank is not None and (count := pc.sum(blank).as_py()) <= MOST_SPACER_ROWS:
            logger.info("%s: skipped %d blank rows.", span.file.name, count)
            table = table.filter(pc.invert(blank))
        yield table.select(names)


def _parse(span: Span, layout: Layout, offset: int, original: bytes, names: list[str]) -> pa.Table:
    def error(position: int, cause: str) -> ValueError:
        if layout.padded:  # the same line of the text as it was
            line = block.count(b"\n", 0, position)
            position = sum(map(len, original.splitlines(keepends=True)[:line]))
        return span.error(offset + position, cause)

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t\x1a{layout.separator}"):
            ragged.append(row)
        return "error" if ragged else "skip"

    block = _unpadded(original, layout) if layout.padded else original
    backslashes = (
        b'\\"' in block
        and not _fits(block, layout, _QUOTED)
        and _fits(block, layout, _QUOTED_WITH_BACKSLASHES)
    )
    # Arrow lets an open quote swallow the rows that follow.
    if b'"' in block and not backslashes and not _fits(block, layout, _QUOTED, _PARTLY_QUOTED):
        sound = re.match(b"(?s)(?:%b)*+" % _cell(layout, _QUOTED, _PARTLY_QUOTED), block)
        raise error(
            sound.end() if sound else 0,
            "opens a quote that is not closed at the end of a cell. It is stray, or the file is truncated.",
        )
    ragged: list[pyarrow.csv.InvalidRow] = []
    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(block),
            pyarrow.csv.ReadOptions(column_names=layout.names, use_threads=False, block_size=len(block) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                escape_char="\\" if backslashes else False,
                newlines_in_values=True,
                ignore_empty_lines=len(layout.names) > 1,  # a lone column's nulls are empty lines
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=names,
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=["", " "],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
    row = ragged[0]
    found = re.search(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(row.text.encode()), block)
    cells = f"{row.actual_columns} cell{'s' * (row.actual_columns > 1)}"
    cause = f"has {cells}, but the header has {row.expected_columns}, separated by {layout.separator!r}."
    if found and found.end() == len(block) and row.actual_columns < row.expected_columns:
        cause += " The file looks truncated."
    raise error(found.start() if found else 0, cause)


def _blank_rows(table: pa.Table) -> pa.ChunkedArray | None:
    """Which rows are null in every column; None if no row is."""
    blank = None
    for column in sorted(table.columns, key=lambda column: column.null_count):
        blank = column.is_null() if blank is None else pc.and_(blank, column.is_null())
        if not pc.any(blank).as_py():
            return None
    return blank


def _cell(layout: Layout, *quoted: bytes) -> bytes:
    """The pattern of one cell and the separator or line end after it."""
    pattern = rb"(?:%b)(?:[S\r\n]|$)" % b"|".join([*quoted, _BARE])
    return pattern.replace(b"S", b"\\x%02x" % ord(layout.separator))


def _fits(block: bytes, layout: Layout, *quoted: bytes) -> bool:
    """Whether the text is nothing but cells. Arrow's matcher takes linear time and releases the GIL."""
    pattern = b"(?s)^(?:%b)*$" % _cell(layout, *quoted)
    return pc.match_substring_regex(pa.scalar(block, pa.large_binary()), pattern.decode()).as_py()


def _unpadded(block: bytes, layout: Layout) -> bytes:
    """Without the spaces between a separator and an opening quote, which would hide the quote from Arrow."""
    separator = re.escape(layout.separator.encode())
    return re.sub(rb"(?:(%b) *|(?<![^\r\n]))(%b)" % (separator, _QUOTED), rb"\1\2", block)


def _row_start(layout: Layout, text: bytes) -> int:
    """The first line after which quotes open and close only at the edges of cells.

    A line inside a quoted cell fails this at the cell's closing quote. Should the guess be wrong all the
    same, the block before it ends inside a quote and is refused, so rows are never split unnoticed.
    """
    if b'"' not in text:
        return 0
    edge = re.escape(layout.separator.encode()) + rb"\r\n"
    opening = rb'[^"]*+(?<![^%b%b])"' % (edge, b" " if layout.padded else b"")
    insides = [rb'(?:[^"]++|"")*+', *([rb'(?:[^"\\]++|\\.?|"")*+'] if b'\\"' in text else [])]
    patterns = [
        re.compile(rb'(?s)(?:%b%b(?:"(?![^%b])|\Z))*+[^"]*+' % (opening, inside, edge)) for inside in insides
    ]
    start = 0
    while True:
        end = max(match.end() for pattern in patterns if (match := pattern.match(text, start)))
        if end == len(text):
            return start
        # Every line up to the offending quote would meet it too, so go on from the line after it.
        start = text.find(b"\n", end) + 1
        if not start:
            return 0
