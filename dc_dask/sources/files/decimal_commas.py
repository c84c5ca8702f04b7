"""Finds out whether a CSV file writes 1.234,5 for 1234.5, and respells its numbers if so."""

import re

import pyarrow as pa
import pyarrow.compute as pc

# A wide table shows its style in its first columns.
_SAMPLE_COLUMNS = 100
# In a sample of more rows than this, what a single row shows is an odd cell and no style.
_FEW_ROWS = 10

_SIGNS = "[-+−–()'$€£¥₹% \u00a0\u202f]*"
_GROUPED = r"[1-9]\d{0,2}(?:\.\d\d)*(?:\.\d{3})+"
_SPACED = "[1-9]\\d{0,2}(?:[ '’\u00a0\u202f]\\d{3})+"
_WITH_COMMA = rf"^{_SIGNS}(?:{_GROUPED}(?:,\d*)?|(?:\d*|{_SPACED}),\d+(?:[eE][+-]?\d+)?){_SIGNS}$"
_IP_ADDRESS = r"^\d+\.\d+\.\d+\.\d+$"
_MARKED = re.compile(rf"{_SIGNS}(\d+(?:[.,]\d{{3}})*([.,])\d+){_SIGNS}")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")


def has_decimal_commas(rows: list[list[str]], separator: str) -> bool:
    """Cells such as 3,5 or 0.25 decide. Between semicolons, so does 1,234 when nothing else can."""
    if separator == ",":
        return False
    numbers = [
        [match for cell in row[:_SAMPLE_COLUMNS] if (match := _MARKED.fullmatch(cell))] for row in rows
    ]

    def votes(mark: str, *, sure: bool) -> int:
        counts = [
            sum(number[2] == mark and not (sure and _THOUSANDS.fullmatch(number[1])) for number in row)
            for row in numbers
        ]
        return 0 if len(rows) > _FEW_ROWS and sum(map(bool, counts)) == 1 else sum(counts)

    commas, points = votes(",", sure=True), votes(".", sure=True)
    return commas > points or (separator == ";" and not points and votes(",", sure=False) > 0)


def with_decimal_points(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Signs such as € and % stay, and so does every cell that is no number in this style."""
    is_number = pc.match_substring_regex(cells, _WITH_COMMA)
    if not pc.any(is_number).as_py():
        return cells
    ungrouped = pc.replace_substring(cells, ".", "")
    if ungrouped.nbytes < cells.nbytes:
        is_number = pc.and_not(is_number, pc.match_substring_regex(cells, _IP_ADDRESS))
    return pc.if_else(is_number, pc.replace_substring(ungrouped, ",", "."), cells)
