"""Reads a text file, compressed or not, in blocks of whole rows.

`dask.bytes` cuts at any line break, even in a quoted cell, and loads a compressed file whole. The codecs
of fsspec need further packages for zstd and lz4, and read only the first file of a zip.
"""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any, cast

import pyarrow as pa

from dc_dask.sources.files.locations import File, split_suffixes

BLOCK_BYTES = 2**24
HEAD_BYTES = 2**17
LOOKAHEAD_BYTES = 2**20
LARGEST_UNCUT_BYTES = 2**27

# An undecodable byte becomes a lone surrogate, and so invalid UTF-8, which spoils its own line and no other.
_SPOIL_LINE = "dc-dask-spoil-line"
codecs.register_error(_SPOIL_LINE, lambda error: ("\udc80", cast(UnicodeDecodeError, error).end))

RowStart = Callable[[bytes], int]
"""Given text from the start of a line, where the first row starts: past 0 if a cell has line breaks."""


@dataclass(frozen=True)
class Span:
    """The rows that start between two offsets of a file's text. `size` estimates their bytes."""

    file: File
    size: int
    can_seek: bool
    start: int = 0
    stop: int | None = None

    @property
    def sequential(self) -> bool:
        return self.size > LARGEST_UNCUT_BYTES

    def cut(self) -> list[Span]:
        if not self.can_seek or self.size <= BLOCK_BYTES:
            return [self]
        count = -(-self.size // BLOCK_BYTES)
        starts = [self.size * part // count for part in range(count)]
        bounds = itertools.zip_longest(starts, starts[1:])
        return [replace(self, size=self.size // count, start=start, stop=stop) for start, stop in bounds]

    def blocks(self, row_start: RowStart | None = None) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole rows, each with its offset. Lines that can't be decoded are not valid UTF-8."""

        def rest_of_row() -> tuple[bytes, bytes]:
            line = stream.readline()
            ahead = stream.read(LOOKAHEAD_BYTES) if row_start else b""
            start = row_start(ahead) if row_start else 0
            return line + ahead[:start], ahead[start:]

        def boundary(offset: int) -> int:  # neighbouring spans find the same one
            stream.seek(offset)
            return offset + len(rest_of_row()[0])

        with _open_text(self.file) as (stream, _):
            if self.start or self.stop:
                start = boundary(self.start) if self.start else 0
                length = -1 if self.stop is None else max(0, boundary(self.stop) - start)
                stream.seek(start)
                yield start, stream.read(length)
                return
            offset, ahead = 0, b""
            while block := ahead + stream.read(BLOCK_BYTES):
                rest, ahead = rest_of_row()
                yield offset, block + rest
                offset += len(block) + len(rest)


def is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False


def line_number(file: File, offset: int) -> int:
    """Reads the file up to that offset."""
    line = 1
    with _open_text(file) as (stream, _):
        while offset > 0:
            if not (text := stream.read(min(offset, BLOCK_BYTES))):
                raise EOFError
            line += text.count(b"\n") or text.count(b"\r")
            offset -= len(text)
    return line


def open_span(file: File) -> tuple[Span, bytes]:
    """The whole file as one span, and the first lines of its text."""
    with _open_text(file) as (stream, raw):
        head = stream.read(HEAD_BYTES)
        head += stream.readline(BLOCK_BYTES)
        size = file.size if file.size is not None else 2 * LARGEST_UNCUT_BYTES
        if len(head) < HEAD_BYTES:
            size = len(head)
        elif split_suffixes(file.path)[1]:
            # Codecs read ahead, so the ratio seen this early is a low guess.
            size = int(size * max(6, len(head) / max(1, raw.tell())))
        return Span(file, size, can_seek=stream is raw and not file.is_web), head


@contextmanager
def _open_text(file: File) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The file as UTF-8, and the stored bytes under it: one stream, unless it must be decoded."""
    with ExitStack() as stack:
        opened: Any = stack.enter_context(file.open())
        stream = raw = io.BufferedReader(opened)
        if suffix := split_suffixes(file.path)[1]:
            stream = io.BufferedReader(stack.enter_context(_DECOMPRESSORS[suffix](raw)))
        is_marked = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # Excel's "Unicode text"
        encoding = codecs.lookup(file.encoding or ("utf-16" if is_marked else "utf-8")).name
        if encoding not in ("utf-8", "utf-8-sig"):
            stream = io.BufferedReader(_as_utf8(stream, encoding))
        yield stream, raw


def _as_utf8(stream: IO[bytes], encoding: str) -> Any:
    decoder = codecs.getincrementaldecoder(encoding)(_SPOIL_LINE)

    def recode(data: pa.Buffer) -> bytes:
        return decoder.decode(data.to_pybytes(), final=not data.size).encode(errors="surrogatepass")

    return pa.TransformInputStream(pa.PythonFile(stream, "r"), recode)


def _only_member(stream: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    names = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")
    ]
    if len(names) != 1:
        raise ValueError(f"it holds {len(names)} files. Name those to read, as in zip://*.csv::ARCHIVE.zip.")
    return archive.open(names[0])


def _arrow_codec(name: str) -> Callable[[IO[bytes]], Any]:
    return lambda stream: pa.CompressedInputStream(stream, name)


_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": _arrow_codec("zstd"),
    ".zstd": _arrow_codec("zstd"),
    ".lz4": _arrow_codec("lz4"),
}
