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
from typing import IO, Any

import pyarrow as pa

from dc_dask.sources.files.locations import File, split_suffixes

BLOCK_BYTES = 2**24
HEAD_BYTES = 2**17
LOOKAHEAD_BYTES = 2**20
LARGEST_UNCUT_BYTES = 2**27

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

    def cut(self) -> list["Span"]:
        if not self.can_seek or self.size <= BLOCK_BYTES:
            return [self]
        count = -(-self.size // BLOCK_BYTES)
        starts = [self.size * part // count for part in range(count)]
        bounds = itertools.zip_longest(starts, starts[1:])
        return [replace(self, size=self.size // count, start=start, stop=stop) for start, stop in bounds]

    def blocks(self, row_start: RowStart | None = None) -> Iterator[tuple[int, bytes]]:
        """Blocks of valid UTF-8, each with its offset."""
        with _open_text(self.file) as (stream, _):
            for offset, block in self._blocks(stream, row_start):
                self.decode(offset, block)
                yield offset, block

    def decode(self, offset: int, block: bytes) -> None:
        try:
            if not block.isascii():
                block.decode()
        except UnicodeDecodeError as error:
            cause = f"is not UTF-8 (byte 0x{block[error.start]:02x}). Save the file as UTF-8."
            raise self.error(offset + error.start, cause) from None

    def error(self, offset: int, cause: str) -> ValueError:
        """An error about the line that holds this offset."""
        line = 1
        with _open_text(self.file) as (stream, _):
            while offset > 0 and (text := stream.read(min(offset, BLOCK_BYTES))):
                line += text.count(b"\n") or text.count(b"\r")
                offset -= len(text)
        return self.file.error(f"line {line:,} {cause}")

    def _blocks(self, stream: IO[bytes], row_start: RowStart | None) -> Iterator[tuple[int, bytes]]:
        def rest_of_row() -> tuple[bytes, bytes]:
            line = stream.readline()
            ahead = stream.read(LOOKAHEAD_BYTES) if row_start else b""
            start = row_start(ahead) if row_start else 0
            return line + ahead[:start], ahead[start:]

        def boundary(offset: int) -> int:  # neighbouring spans find the same one
            stream.seek(offset)
            return offset + len(rest_of_row()[0])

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


def open_span(file: File) -> tuple[Span, bytes]:
    """The whole file as one span, and the first lines of its text."""
    with _open_text(file) as (stream, raw):
        head = stream.read(HEAD_BYTES)
        head += stream.readline(BLOCK_BYTES)
        size = file.size if file.size is not None else 2 * LARGEST_UNCUT_BYTES
        if len(head) < HEAD_BYTES:
            size = len(head)
        elif stream is not raw:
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
        if stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # Excel's "Unicode text"
            stream = io.BufferedReader(
                pa.transcoding_input_stream(pa.PythonFile(stream, "r"), "utf-16", "utf-8")
            )
        yield stream, raw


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
