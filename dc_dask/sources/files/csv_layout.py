"""Finds a CSV file's separator and header from its first lines."""

import codecs
import csv
import itertools
import re
from collections import Counter
from dataclasses import dataclass

from dc_dask.sources.files.lines import Span
from dc_dask.sources.files.locations import logger

SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 60
_SAMPLE_CHARACTERS = 2**14
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_YEAR = re.compile(r"(19|20)\d\d")
_NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Layout:
    """Rows start at the offset `body`. The last `unused` columns have no name and, so far, no values."""

    separator: str
    names: list[str]
    body: int
    unused: int
    padded: bool
    decimal_comma: bool


def find_layout(span: Span, head: bytes, separators: dict[bytes, str]) -> Layout | None:
    """None for a file without a line of text. `separators` remembers those of files that start alike."""
    if b"\0" in head[:64].partition(b"\n")[0] or (
        b"\0" in head and "\ufffd" in head.decode(errors="replace")
    ):
        raise span.file.error("it is not Parquet, nor CSV or JSON Lines in UTF-8.")
    span.decode(0, head)
    mark = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    lines = [line.decode() for line in head[mark:].splitlines(keepends=True)]
    filled = list(itertools.islice(filter(str.strip, lines), _SAMPLE_ROWS))
    if not filled:
        return None
    if told := re.fullmatch(r'"?sep=([^"\r\n])"?\s*', filled[0]):  # a line for Excel
        separator = told[1]
    else:
        start = filled[0].encode()
        separator = separators[start] = separators.get(start) or _sniff(filled)
    rows, ends = _first_rows(lines, separator)
    rows, ends = (rows[1:], ends[1:]) if told else (rows, ends)
    if not rows:
        return None
    titles = _count_titles(rows)
    header, body = rows[titles], rows[titles + 1 :]
    if titles:
        skipped = [separator.join(row).strip(separator) for row in rows[:titles]]
        logger.warning("%r: skipped the lines above the header: %.200r", span.file.name, skipped)
    offset = mark + sum(len(line.encode()) for line in lines[: ends[titles]])
    if _is_data(header, body):
        raise span.error(offset - 2, "holds values where the column names should be. Add a header line.")
    lone = sum(len(row) == 1 or bool(_NUMBER.fullmatch(separator.join(row))) for row in body)
    if len(header) == 1 and lone >= 0.9 * len(body):  # one column, whose cells may hold decimal commas
        separator, body = _NO_SEPARATOR, [[separator.join(row)] for row in body]
    if body and all(len(row) == len(header) + 1 and not row[-1] for row in body):
        header = [*header, ""]  # rows end in a separator, and the header does not
    used = _used_width([header, *body])
    return Layout(
        separator,
        _distinct_names(header),
        body=offset,
        unused=max(0, len(header) - used),
        padded=f"{separator} " in lines[ends[titles] - 1] and f'{separator} "' in "".join(filled),
        decimal_comma=_has_decimal_commas(body, separator),
    )


def _sniff(lines: list[str]) -> str:
    sample = lines[: max(8, _SAMPLE_CHARACTERS // max(map(len, lines)))]
    present = [separator for separator in SEPARATORS if any(separator in line for line in sample)]
    # A sniffer favours a mark that is frequent inside cells, and would take the header for a title.
    candidates = [separator for separator in present if _splits_from_the_top(lines, separator)] or present
    if len(candidates) <= 1:
        return candidates[0] if candidates else ","
    import clevercsv

    # Decimal commas between semicolons can line up as well as the semicolons do.
    text = re.sub(r"(?m)((?:^|;)-?\d+),(?=\d+;)|(;-?\d+),(?=\d+\r?$)", r"\1\2.", "".join(sample))
    dialect = clevercsv.Detector().detect(text.replace("\0", ""), delimiters=candidates)
    return (dialect and dialect.delimiter) or max(candidates, key=lines[0].count)


def _splits_from_the_top(lines: list[str], separator: str) -> bool:
    rows = _first_rows(lines, separator)[0]
    return bool(rows) and all(len(row) == _usual_width(rows) > 1 for row in rows[:2])


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _first_rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows that hold anything, and how many lines have passed at the end of each."""
    rows, ends = [], []
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows.append(cells)
                ends.append(reader.line_num)
            if len(rows) == _SAMPLE_ROWS:
                break
    except csv.Error:  # a cell beyond the `csv` module's size limit ends the sample; Arrow reads it
        if not rows:
            raise
    return rows, ends


def _used_width(rows: list[list[str]]) -> int:
    return max(position + 1 for row in rows for position, cell in enumerate(row) if cell)


def _count_titles(rows: list[list[str]]) -> int:
    """A line is skipped only if it is far too sparse to be the header, and one that could be follows."""
    usual = _usual_width(rows)
    width = _used_width([row for row in rows if len(row) == usual])

    def is_title(row: list[str]) -> bool:
        is_comment = row[0].startswith("#") and len(row) != usual
        return is_comment or (2 * sum(map(bool, row)) <= width and bool(row[0] or width > 2))

    titles = list(itertools.takewhile(is_title, rows[:-1]))
    named = [cell for cell in rows[len(titles)][:width] if cell]
    numbers = [cell for cell in named if _NUMBER.fullmatch(cell)]
    are_years = 1 < len(set(numbers)) == len(numbers) and all(map(_YEAR.fullmatch, numbers))
    could_be_header = len(named) >= width - 1 and (are_years or not numbers)
    return len(titles) if could_be_header or all(row[0].startswith("#") for row in titles) else 0


def _is_data(header: list[str], body: list[list[str]]) -> bool:
    """Whether the first line has numbers wherever the rows do. Names such as 0,1,2 or years run in order."""
    columns = zip(*(row for row in body[:5] if len(row) == len(header)), strict=True)
    above = [name for name, cells in zip(header, columns, strict=False) if all(map(_NUMBER.fullmatch, cells))]
    if not above or not all(map(_NUMBER.fullmatch, above)):
        return False
    numbers = [float(name.replace(",", ".")) for name in above]
    steps = [later - earlier for earlier, later in itertools.pairwise(numbers)]
    return not (all(step > 0 for step in steps) or all(step < 0 for step in steps))


def _has_decimal_commas(rows: list[list[str]], separator: str) -> bool:
    """Cells such as 3,5 or 0.25 decide. Between semicolons, so does 1,234 when nothing else can."""
    numbers = [cell for row in rows for cell in row[:100] if _NUMBER.fullmatch(cell)]
    telling = "".join(cell for cell in numbers if not _THOUSANDS.fullmatch(cell))
    if separator == ";" and "," not in telling and "." not in telling:
        return any("," in cell for cell in numbers)
    return separator != "," and telling.count(",") > telling.count(".")


def _distinct_names(header: list[str]) -> list[str]:
    """Blank and repeated names are filled in as pandas does, so that its frame and the file agree."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header):
        name = stem = cell or f"Unnamed: {position}"
        for count in itertools.count(1):
            if name not in names:
                break
            name = f"{stem}.{count}"
        names[name] = None
    return list(names)
