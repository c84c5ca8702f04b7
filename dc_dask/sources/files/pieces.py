"""What each format makes of a file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dc_dask.sources.extents import Extent
from dc_dask.sources.files.locations import File


@dataclass(frozen=True)
class Block:
    """Some rows. If any stand for lines that could not be read, `bad_lines` has a `BadLine` or None a row."""

    table: pa.Table
    bad_lines: NDArray[np.object_] | None = None


@dataclass(frozen=True)
class Piece:
    """Rows of one file that can be read by themselves, on any worker.

    `read(names)` gives those columns of `schema`, in one or more blocks. `size` estimates the bytes
    that all its columns take in memory. A `sequential` piece is too large to hold, and can't be cut.
    `long_columns` may hold integers that a float would round. `has_header` is for column names that are
    only taken to be such, since they come first. A format that `omits_nulls` may lack a column of them.
    A format with statistics knows which `rows` of the file these are, and the `extent(name)` of a column.
    """

    file: File
    schema: pa.Schema
    size: int
    read: Callable[[list[str]], Iterable[Block]]
    sequential: bool = False
    long_columns: frozenset[str] = frozenset()
    has_header: bool = False
    omits_nulls: bool = False
    rows: range | None = None
    extent: Callable[[str], Extent | None] | None = None


def no_rows(names: list[str]) -> list[Block]:
    return []


def joined(blocks: Sequence[Block]) -> Block:
    table = pa.concat_tables(block.table for block in blocks)
    if all(block.bad_lines is None for block in blocks):
        return Block(table)
    each = [
        np.full(len(block.table), None) if block.bad_lines is None else block.bad_lines for block in blocks
    ]
    return Block(table, np.concatenate(each))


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
