"""Finds a CSV file's separator and header from its first lines. No one line below the header decides."""

import codecs
import itertools
import re
from collections import Counter
from dataclasses import dataclass

from dc_dask.sources.files.bad_lines import BadLine, undecodable
from dc_dask.sources.files.csv_header import NUMBER, count_titles, distinct_names, is_data, used_width
from dc_dask.sources.files.csv_syntax import Row, Syntax
from dc_dask.sources.files.decimal_commas import has_decimal_commas
from dc_dask.sources.files.lines import is_utf8
from dc_dask.sources.files.locations import File, logger

SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_SAMPLE_ROWS = 60
_PROBED_BYTES = 64  # a zero among these, on the first line, marks a file that is not text
# CleverCSV is slow on more, but needs a few rows however long they are.
_SNIFFED_BYTES, _FEWEST_SNIFFED_ROWS = 2**14, 8
_MOST_SPLIT_SHARE = 0.1  # of the rows of a file of one column that may hold a separator
_TOLD_SEPARATOR = re.compile(rb'\s*"?sep=([^"\r\n])"?[ \t]*(?:[\r\n]|$)')  # a line for Excel


@dataclass(frozen=True)
class Layout:
    """Rows start at the offset `body`."""

    syntax: Syntax
    names: list[str]
    body: int
    decimal_comma: bool

    @property
    def used_names(self) -> list[str]:
        """Without the columns at the right edge that have no name and no values."""
        return self.names[: len(self.names) - self.syntax.unused]


def find_layout(file: File, head: bytes) -> Layout | None:
    """None for a file without a line of text."""
    if b"\0" in head[:_PROBED_BYTES].partition(b"\n")[0]:
        raise file.error("it is not Parquet, nor CSV or JSON Lines in UTF-8. For other text, set `encoding`.")
    text = head.removeprefix(codecs.BOM_UTF8)
    if told := _TOLD_SEPARATOR.match(text):
        text = text[told.end() :]
    separator = told[1].decode() if told else _sniff(text)
    sample = _first_rows(text, separator)
    if not sample:
        return None
    rows = list(sample.values())
    titles = count_titles(rows, _usual_width(rows))
    header, body = rows[titles], rows[titles + 1 :]
    line = list(sample)[titles]
    start, end = (len(head) - len(text) + offset for offset in (line.start, line.end))
    if not is_utf8(line.text):
        raise BadLine(file, start, undecodable(file)).error()
    padded = f"{separator} ".encode() in text[line.start : line.end]
    split = sum(len(row) > 1 and not NUMBER.fullmatch(separator.join(row)) for row in body)
    if len(header) == 1 and split <= max(1, _MOST_SPLIT_SHARE * len(body)):
        separator, body = _NO_SEPARATOR, [[separator.join(row)] for row in body]  # cells may hold commas
    if is_data(header, body):
        raise BadLine(file, start, "holds values where the column names should be").error(
            "Add a header line."
        )
    if titles:
        skipped = [separator.join(row).strip(separator) for row in rows[:titles]]
        logger.warning("%r: skipped the lines above the header: %.200r", file.name, skipped)
    trailing = [row for row in body if len(row) == len(header) + 1 and not row[-1]]
    if 2 * len(trailing) > len(body):  # rows end in a separator, and the header does not
        header, body = [*header, ""], trailing
    body = [row for row in body if len(row) == len(header)]
    syntax = Syntax(separator, padded, len(header), unused=len(header) - used_width([header, *body]))
    return Layout(syntax, distinct_names(header), end, has_decimal_commas(body, separator))


def _sniff(text: bytes) -> str:
    present = [separator for separator in SEPARATORS if separator.encode() in text]
    if len(present) <= 1:
        return present[0] if present else ","
    regular: dict[str, dict[int, Row]] = {}  # for each separator, the rows that it splits alike
    open_quotes = {}  # a wrong separator cuts through quoted cells
    for separator in present:
        sample = _first_rows(text, separator)
        if sample and (width := _usual_width(list(sample.values()))) > 1:
            regular[separator] = {row.start: row for row, cells in sample.items() if len(cells) == width}
            open_quotes[separator] = sum(row.text.count(b'"') % 2 for row in sample)
    rows = sorted({start: row for each in regular.values() for start, row in each.items()}.values())
    # A sniffer favours a mark that is frequent inside cells, and would take the header for a title.
    from_the_top = [
        separator for separator in regular if all(r.start in regular[separator] for r in rows[:2])
    ]
    fewest = min(map(open_quotes.__getitem__, from_the_top or regular), default=0)
    candidates = [separator for separator in from_the_top or regular if open_quotes[separator] == fewest]
    first_line = text.lstrip().partition(b"\n")[0].decode(errors="replace")
    likeliest = max(candidates or present, key=first_line.count)
    if len(candidates) <= 1:
        return likeliest
    import clevercsv

    count = max(_FEWEST_SNIFFED_ROWS, _SNIFFED_BYTES // max(len(row.text) for row in rows))
    lines = b"\n".join(row.text for row in rows[:count]).decode(errors="replace").replace("\0", "")
    # Decimal commas between semicolons can line up as well as the semicolons do.
    lines = re.sub(r"(?m)((?:^|;)-?\d+),(?=\d+;)|(;-?\d+),(?=\d+$)", r"\1\2.", lines)
    dialect = clevercsv.Detector().detect(lines, delimiters=candidates)
    return (dialect and dialect.delimiter) or likeliest


def _first_rows(text: bytes, separator: str) -> dict[Row, list[str]]:
    """The first rows that hold anything, with their cells."""
    syntax = Syntax(separator, padded=True)
    filled = ((row, cells) for row in syntax.rows(text) if any(cells := syntax.cells(row)))
    return dict(itertools.islice(filled, _SAMPLE_ROWS))


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]
