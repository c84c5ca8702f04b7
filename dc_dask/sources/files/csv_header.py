"""Tells a header from the titles above it, and from a first row of values.

`csv.Sniffer.has_header` won't do: it judges text by its length, so it takes most headers of text for values.
"""

import itertools
import re

NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
_YEAR = re.compile(r"(19|20)\d\d")
_NULL = re.compile(r"(?i)|n/?a|nan|null|none|\\n|-|\?")
# No column is named by one of these above a column of the same.
_VALUES = [
    re.compile(r"[^@\s]+@[^@\s]+\.\w+"),  # an e-mail address
    re.compile(r"\w+://\S+"),  # a URL
    re.compile(r"\d{1,4}([-/.:])\d{1,3}\1\d.*"),  # a date, a time or an IP address
    re.compile(r"(?i)(?=.*\d)[\da-f-]{16,}"),  # a UUID, a hash or a card number
]
# Columns are named by numbers in order, such as wavelengths. This many values are seldom in order by chance.
_LONG_RUN = 4
_ROWS_A_LABEL = 4  # with this many on average, a column holds labels and not free text


def used_width(rows: list[list[str]]) -> int:
    return max(position + 1 for row in rows for position, cell in enumerate(row) if cell)


def count_titles(rows: list[list[str]], usual_width: int) -> int:
    """A line is skipped only if it is far too sparse to be the header, and one that could be follows."""
    width = used_width([row for row in rows if len(row) == usual_width])

    def is_title(row: list[str]) -> bool:
        is_comment = row[0].startswith("#") and len(row) != usual_width
        return is_comment or (2 * sum(map(bool, row)) <= width and bool(row[0] or width > 2))

    titles = list(itertools.takewhile(is_title, rows[:-1]))
    named = [cell for cell in rows[len(titles)][:width] if cell]
    numbers = [cell for cell in named if NUMBER.fullmatch(cell)]
    are_years = 1 < len(set(numbers)) == len(numbers) and all(map(_YEAR.fullmatch, numbers))
    could_be_header = len(named) >= width - 1 and (are_years or not numbers)
    return len(titles) if could_be_header or all(row[0].startswith("#") for row in titles) else 0


def is_data(header: list[str], body: list[list[str]]) -> bool:
    """Whether the first line is like the rows below it."""
    if body.count(header) > max(1, len(body) / 2):  # files that were joined repeat it, but less often
        return True
    rows = [row for row in body if len(row) == len(header) and row != header]
    columns = [
        (name, cells)
        for name, column in zip(header, zip(*rows, strict=True), strict=False)
        if not _NULL.fullmatch(name) and (cells := [cell for cell in column if not _NULL.fullmatch(cell)])
    ]
    if any(kind.fullmatch(name) and _most(kind, cells) for name, cells in columns for kind in _VALUES):
        return True
    numeric, text = [], []
    for name, cells in columns:
        if not _most(NUMBER, cells):
            text.append(_is_like(name, cells))
        elif NUMBER.fullmatch(name):
            numeric.append((name, cells))
        else:
            return False
    return _are_values(numeric) or (any(text) and False not in text)


def distinct_names(header: list[str]) -> list[str]:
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


def _most(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)


def _is_like(name: str, cells: list[str]) -> bool | None:
    """Whether a name is one of the column's labels, or a code such as its cells. None if it has neither."""
    if len(name) > 1 and cells.count(name) > 1:
        return True
    code = r"\d+".join(map(re.escape, re.split(r"\d+", name)))
    if any(map(str.isdigit, name)) and _most(re.compile(code), cells):
        return True
    return False if _ROWS_A_LABEL * len(set(cells)) <= len(cells) else None


def _are_values(columns: list[tuple[str, list[str]]]) -> bool:
    """For numbers above columns of numbers. Names such as 0,1,2 or years run in order."""
    numbers = [_number(name) for name, _ in columns]
    steps = {later - earlier for earlier, later in itertools.pairwise(numbers)}
    if not (all(step > 0 for step in steps) or all(step < 0 for step in steps)):
        return True
    are_positions = steps == {1} or [name for name, _ in columns] == ["0"]
    if are_positions or len(numbers) >= _LONG_RUN or all(_YEAR.fullmatch(name) for name, _ in columns):
        return False
    return all(_is_among(number, cells) for number, (_, cells) in zip(numbers, columns, strict=True))


def _is_among(number: float, cells: list[str]) -> bool:
    values = [_number(cell) for cell in cells if NUMBER.fullmatch(cell)]
    spread = max(values) - min(values)
    return min(values) - spread <= number <= max(values) + spread


def _number(text: str) -> float:
    return float(text.replace(",", "."))
