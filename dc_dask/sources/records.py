"""Rows that a driver hands over as Python objects, as blocks."""

import contextlib
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dc_dask.cells.numbers import LARGEST_EXACT_FLOAT

# Each cell is a Python object, so blocks are smaller than those of frames.
BLOCK_CELLS = 2**20
SMALLEST_BLOCK_ROWS = 2**10
LARGEST_BLOCK_ROWS = 2**16
_ARROW_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.large_string()}


def block_rows(columns: Sequence[Hashable]) -> int:
    return max(SMALLEST_BLOCK_ROWS, min(LARGEST_BLOCK_ROWS, BLOCK_CELLS // len(columns)))


def record_blocks(records: Iterable[Sequence[Any]], columns: Sequence[Hashable]) -> Iterator[pd.DataFrame]:
    for block in itertools.batched(map(tuple, records), block_rows(columns), strict=False):
        # Any type that pandas inferred would depend on the block: one null turns long codes into floats.
        objects = pd.DataFrame(list(block), columns=list(columns), dtype=object)
        yield pd.DataFrame({name: _typed(cells) for name, cells in objects.items()}, copy=False)


def _typed(cells: pd.Series) -> pd.Series:
    """In Arrow's memory if all are of one plain type, which no other block's type can round."""
    kinds = set(map(type, cells.to_numpy())) - {type(None)}
    if len(kinds) != 1 or (kind := _ARROW_TYPES.get(kinds.pop())) is None:
        return cells
    with contextlib.suppress(OverflowError, UnicodeError):
        array = pa.array(cells.to_numpy(), kind)
        if kind == pa.float64():
            return pd.Series(array.to_numpy(zero_copy_only=False), dtype=np.float64)
        if kind != pa.int64() or max(map(abs, pc.min_max(array).as_py().values())) <= LARGEST_EXACT_FLOAT:
            return pd.Series(pd.arrays.ArrowExtensionArray(array))
    return cells
