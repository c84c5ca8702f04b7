"""Reads a column of equally long lists of numbers, such as embeddings, as a matrix."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.cells.numbers import numbers_in
from dc_dask.cells.text import is_null_word, is_text, to_arrow

MAX_WIDTH = 16_384
_BRACKETS = "[](){} \n"
_MALFORMED = np.zeros(0, np.float32)


def vector_width(column: pd.Series) -> int | None:
    """The length that nearly all cells share, if they are lists of numbers."""
    lists, present = _lists(column)
    lengths = _lengths(lists)[present]
    if not len(lengths) or lengths.max() <= 0:
        return None
    width = int(np.median(lengths))
    numeric = np.isfinite(numbers_in(lists.flatten()[:100_000])).mean() > 0.9
    if width < 1 or not numeric or (lengths == width).mean() < 0.9:
        return None
    if width > MAX_WIDTH:
        raise ValueError(
            f"Column {column.name!r} holds vectors of {width:,} numbers; the limit is {MAX_WIDTH:,}."
        )
    return width


def read_vectors(column: pd.Series, width: int) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """The sound vectors, and for each row 0 if it is among them, NaN if null and infinity if malformed."""
    lists, present = _lists(column)
    state = np.where(present, np.inf, np.nan)
    fitting = np.flatnonzero(_lengths(lists) == width)
    flat = (lists if len(fitting) == len(lists) else lists.take(fitting)).flatten()
    numbers = flat.to_numpy(zero_copy_only=False) if pa.types.is_floating(flat.type) else numbers_in(flat)
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = numbers.astype(np.float32, copy=False).reshape(-1, width)
        sound = np.einsum("ij,ij->i", matrix, matrix) < 1e30
    state[fitting[sound]] = 0
    return matrix if sound.all() else matrix[sound], state


def _lengths(lists: pa.Array) -> NDArray[np.integer]:
    return pc.fill_null(pc.list_value_length(lists), -1).to_numpy()


def _lists(column: pd.Series) -> tuple[pa.Array, NDArray[np.bool_]]:
    present = column.notna().to_numpy()
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        with np.errstate(over="ignore"):
            cells = [_vector(cell) for cell in column]
        offsets = np.cumsum([0, *map(len, cells)])
        return pa.LargeListArray.from_arrays(offsets, np.concatenate([_MALFORMED, *cells])), present
    array = to_arrow(column)
    if is_text(array.type):  # as CSV stores lists, and as Dask converts objects
        present = present & ~is_null_word(array)
        bracketed = pc.replace_substring_regex(array, r"(?s)^\s*[^\[({\s].*", "")
        inner = pc.utf8_trim(pc.replace_substring(bracketed, ",", " "), _BRACKETS)
        return pc.ascii_split_whitespace(inner), present
    kinds = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)
    return array if type(array) in kinds else pa.nulls(len(array), pa.list_(pa.float32())), present


def _vector(cell: Any) -> NDArray[np.float32]:
    """Objects are converted one by one, so that a bad one spoils no other."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "(", "{")):
        cell = cell.replace(",", " ").strip(_BRACKETS).split()
    try:
        vector = np.asarray(cell, np.float32)
    except (TypeError, ValueError, OverflowError):
        return _MALFORMED
    return vector if vector.ndim == 1 else _MALFORMED
