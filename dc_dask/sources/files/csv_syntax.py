"""Where the rows of CSV text begin and end.

Arrow and the `csv` module let a stray quote swallow the rows that follow. So the text is first matched
against the grammar here, in which a line that starts no whole row stands alone.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

# Two stray quotes make one valid cell of all the rows between them. Up to this many line breaks,
# that can't be told from a real cell.
MOST_TRUSTED_BREAKS = 8
_SWALLOWED_SHARE = 0.9  # of those lines that must look like rows; the others may be bad lines too

# In these patterns S is the separator. They are valid for both Python and Arrow.
_LINE_END = rb"(?:\r\n?|\n|$)"
_BARE = rb'(?:[^"S\r\n][^S\r\n]*)?'
_QUOTED = rb'"[^"]*(?:""[^"]*)*"'
_IN_QUOTES = rb'[^"\r\n]*(?:""[^"\r\n]*)*'
_SHORT_QUOTED = rb'"%b(?:(?:\r\n?|\n)%b){0,%d}"' % (_IN_QUOTES, _IN_QUOTES, MOST_TRUSTED_BREAKS)
_PARTLY_QUOTED = rb'"(?:(?:[^"\r\n]|"")*[^"\\\r\n])?"[^"S\r\n][^S\r\n]*'  # such as "Big" Apple
_ESCAPED = rb'"[^"\\]*(?:(?:\\.|"")[^"\\]*)*"'  # with \" for a quote, as Spark writes
_BLANK = rb'(?: ?|" ?")'
_LINE = re.compile(rb"([^\r\n]*)" + _LINE_END)


class Row(NamedTuple):
    """A whole row in the spelling that Arrow reads, or else one line as it is. Without the line end."""

    start: int
    end: int
    text: bytes
    is_whole: bool


@dataclass(frozen=True)
class Syntax:
    """A whole row has `width` cells, or any number if None, and the last `unused` of them are blank.

    In `padded` text, spaces may come between a separator and an opening quote.
    """

    separator: str
    padded: bool = False
    width: int | None = None
    unused: int = 0

    def rows(self, text: bytes) -> Iterator[Row]:
        start = 0
        while start < len(text):
            match = self._row.match(text, start)
            if match is None or self._swallows_rows(match[0]):
                match = _LINE.match(text, start)
                assert match
                yield Row(start, match.end(), match[1], is_whole=False)
            else:
                row = match[1] if match[1] is not None else _unescaped(match[2])
                row = self._padding.sub(rb"\1\2", row) if self.padded and b' "' in row else row
                yield Row(start, match.end(), row, is_whole=True)
            start = match.end()

    def for_arrow(self, text: bytes) -> bytes | None:
        """The text as `rows` would spell it, if a quick look shows that its quotes are sound."""
        if b'"' not in text:
            return text
        if self.padded and re.search(self._filled(rb'S +"'), text):
            return None
        if self._is_all_cells(text):
            return text
        # In a row without \", two backslashes stay two, so text that has them is read row by row.
        if b'\\"' in text and b"\\\\" not in text and self._is_all_cells(respelled := _unescaped(text)):
            return respelled
        return None

    def cells(self, row: Row) -> list[str]:
        """Bare of padding. None at all if a cell exceeds the `csv` module's limit, which Arrow lacks."""
        text = row.text.decode(errors="replace")
        try:
            cells = next(csv.reader([text], delimiter=self.separator, skipinitialspace=self.padded))
        except csv.Error:
            return []
        return [cell.strip() for cell in cells]

    def first_row_start(self, text: bytes) -> int:
        """The first line after which quotes open and close only at the edges of cells.

        A line inside a quoted cell fails this at the cell's closing quote.
        """
        if b'"' not in text:
            return 0
        opening = rb'[^"]*+(?<![^S\r\n%b])"' % (b" " if self.padded else b"")
        insides = [rb'(?:[^"]++|"")*+', *([rb'(?:[^"\\]++|\\.?|"")*+'] if b'\\"' in text else [])]
        patterns = [
            re.compile(self._filled(rb'(?:%b%b(?:"(?![^S\r\n])|\Z))*+[^"]*+' % (opening, inside)))
            for inside in insides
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

    @cached_property
    def _row(self) -> re.Pattern[bytes]:
        def row(quoted: bytes) -> bytes:
            first = b"(?:%b|%b)" % (quoted, _BARE)
            cell = b'(?: *(?:%b)|(?! *")%b)' % (quoted, _BARE) if self.padded else first
            others = b"*" if self.width is None else b"{%d}" % (self.width - self.unused - 1)
            return b"(%b(?:S%b)%b(?:S%b){%d})" % (first, cell, others, _BLANK, self.unused)

        either = b"(?:%b|%b)" % (row(_QUOTED + b"|" + _PARTLY_QUOTED), row(_ESCAPED))
        return re.compile(self._filled(either + _LINE_END))

    @cached_property
    def _padding(self) -> re.Pattern[bytes]:
        return re.compile(self._filled(rb"(?:(S) *|^)(%b)" % _QUOTED))

    def _is_all_cells(self, text: bytes) -> bool:
        """Arrow's matcher takes linear time and releases the GIL."""
        pattern = self._filled(rb"^(?:(?:%b|%b|%b)(?:[S\r\n]|$))*$" % (_SHORT_QUOTED, _PARTLY_QUOTED, _BARE))
        return pc.match_substring_regex(pa.scalar(text, pa.large_binary()), pattern.decode()).as_py()

    def _swallows_rows(self, row: bytes) -> bool:
        """Whether a row of many lines reads as a row on its first line, on its last, and on most others."""
        lines = row.splitlines()
        if len(lines) - 1 <= MOST_TRUSTED_BREAKS or self.width in (None, 1):
            return False
        separator = self.separator.encode()
        in_prose = separator + b" "
        fits = [line.count(separator) - line.count(in_prose) + 1 == self.width for line in lines]
        return fits[0] and fits[-1] and sum(fits) >= _SWALLOWED_SHARE * len(fits)

    def _filled(self, pattern: bytes) -> bytes:
        return b"(?s)" + pattern.replace(b"S", b"\\x%02x" % ord(self.separator))


def _unescaped(text: bytes) -> bytes:
    return b"\\".join(part.replace(b'\\"', b'""') for part in text.split(b"\\\\"))
