"""Reads a column of equally long lists of numbers, such as embeddings, as a matrix."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.cells.numbers import numbers_in
from dc_dask.cells.storage import is_list, text_array
from dc_dask.cells.text import is_null_word, is_text, matches, to_arrow
from dc_dask.cells.values import is_record

MAX_WIDTH = 16_384
# A column holds vectors if all but this share of its cells are equally long, and of their items are numbers.
_STRAY_SHARE = 0.1
# Enough items to tell that share.
_SAMPLED_ITEMS = 100_000
# A block may be a few rows of a large batch, so fewer cells than this say nothing about the batch.
_FEWEST_ABRIDGED = 10
_CELLS_LOOKED_AT = 200
# Sums of squares below this leave room in a float32 for the distances between vectors.
_LARGEST_SQUARED_NORM = 1e30
_BRACKETS = "[](){} \n"
_MALFORMED = np.zeros(0, np.float32)
_ITEM = r"([-+]?(\d[\d.e+-]*|nan|inf)|True|False)"
_ABRIDGED = rf"(?s)^\s*(\w+\(|[\[({{].*)?\[\s*({_ITEM}[\s,\[\]]+)+\.\.\.[\s,\[]+{_ITEM}.*[\])}}]\s*$"


def vector_width(column: pd.Series) -> int | None:
    """The length that nearly all cells share, if they are lists of numbers."""
    texts = _text_cells(column)
    present = column.notna().to_numpy() & ~is_null_word(texts)
    if matches(texts, _ABRIDGED).sum() > _STRAY_SHARE * present.sum():
        raise _abridged_error(column)
    if column.dtype == object and sum(map(is_record, column)) > _STRAY_SHARE * present.sum():
        return None  # a struct is no vector, though Spark hands it over as a tuple
    lists = _lists(column)
    lengths = _lengths(lists)[present]
    if not len(lengths) or (width := int(np.median(lengths))) < 1:
        return None
    numeric = np.isfinite(numbers_in(lists.flatten()[:_SAMPLED_ITEMS])).mean() > 1 - _STRAY_SHARE
    if not numeric or (lengths == width).mean() < 1 - _STRAY_SHARE:
        return None
    if width > MAX_WIDTH:
        raise ValueError(
            f"Column {column.name!r} holds vectors of {width:,} numbers; the limit is {MAX_WIDTH:,}."
        )
    return width


def read_vectors(column: pd.Series, width: int) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """The sound vectors, and for each row 0 if it is among them, NaN if null and infinity if malformed."""
    lists = _lists(column)
    state = np.where(column.notna(), np.inf, np.nan)
    fitting = np.flatnonzero(_lengths(lists) == width)
    flat = (lists if len(fitting) == len(lists) else lists.take(fitting)).flatten()
    numbers = flat.to_numpy(zero_copy_only=False) if pa.types.is_floating(flat.type) else numbers_in(flat)
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = numbers.astype(np.float32, copy=False).reshape(-1, width)
        sound = np.einsum("ij,ij->i", matrix, matrix) < _LARGEST_SQUARED_NORM
    state[fitting[sound]] = 0
    if len(odd := np.flatnonzero(np.isinf(state))):
        state[odd[is_null_word(_text_cells(column.iloc[odd]))]] = np.nan
        refuse_abridged(column[~np.isnan(state)])
    return matrix if sound.all() else matrix[sound], state


def refuse_abridged(column: pd.Series) -> None:
    """Raise if most of a batch's cells, as a spread of them shows, are vectors without their middles."""
    cells = column.iloc[:: max(1, len(column) // _CELLS_LOOKED_AT)].dropna()
    abridged = matches(_text_cells(cells), _ABRIDGED).sum()
    if abridged >= _FEWEST_ABRIDGED and abridged > len(cells) / 2:
        raise _abridged_error(column)


def _abridged_error(column: pd.Series) -> ValueError:
    return ValueError(
        f"Column {column.name!r} holds vectors that were printed as text, with '...' in place of most of "
        "their numbers. Dask does that to arrays, unless you call "
        "`dask.config.set({'dataframe.convert-string': False})` before you make the frame. "
        "In a file, store them as lists, as Parquet and JSON Lines can."
    )


def _text_cells(column: pd.Series) -> pa.Array:
    """The cells that are text. The others are null."""
    if column.dtype == object:
        return text_array(cell if isinstance(cell, str) else None for cell in column)
    array = to_arrow(column)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    return array if is_text(array.type) else pa.nulls(len(array), pa.large_string())


def _lengths(lists: pa.Array) -> NDArray[np.integer]:
    return pc.fill_null(pc.list_value_length(lists), -1).to_numpy()


def _lists(column: pd.Series) -> pa.Array:
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        with np.errstate(over="ignore"):
            cells = [_vector(cell) for cell in column]
        offsets = np.cumsum([0, *map(len, cells)])
        return pa.LargeListArray.from_arrays(offsets, np.concatenate([_MALFORMED, *cells]))
    array = to_arrow(column)
    if is_text(array.type):  # as CSV stores lists, and as Dask converts objects
        bracketed = pc.replace_substring_regex(array, r"(?s)^\s*[^\[({\s].*", "")
        inner = pc.utf8_trim(pc.replace_substring(bracketed, ",", " "), _BRACKETS)
        return pc.ascii_split_whitespace(inner)
    return array if is_list(array) else pa.nulls(len(array), pa.list_(pa.float32()))


def _vector(cell: Any) -> NDArray[np.float32]:
    """Objects are converted one by one, so that a bad one spoils no other."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "(", "{")):
        cell = cell.replace(",", " ").strip(_BRACKETS).split()
    try:
        vector = np.asarray(cell, np.float32)
    except TypeError, ValueError, OverflowError:
        return _MALFORMED
    return vector if vector.ndim == 1 else _MALFORMED
