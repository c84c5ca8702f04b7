"""What each format makes of a file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from dc_dask.sources.files.locations import File


@dataclass(frozen=True)
class Piece:
    """Rows of one file that can be read by themselves, on any worker.

    `read(names)` gives those columns of `schema`, in one or more tables. `size` estimates the bytes
    that all its columns take in memory. A `sequential` piece is too large to hold, and can't be cut.
    """

    file: File
    schema: pa.Schema
    size: int
    read: Callable[[list[str]], Iterable[pa.Table]]
    sequential: bool = False
    decimal_comma: bool = False


def no_rows(names: list[str]) -> list[pa.Table]:
    return []


def runs(sizes: Sequence[int], most: int) -> Iterator[range]:
    """The positions of neighbours whose sizes add up to at most `most`. A larger one stands alone."""
    start, total = 0, 0
    for position, size in enumerate(sizes):
        if total + size > most and position > start:
            yield range(start, position)
            start, total = position, 0
        total += size
    if sizes:
        yield range(start, len(sizes))
