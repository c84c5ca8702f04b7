"""Version 0.1's own reading of a column as labels. Its files rest on it, so it must not change."""

import contextlib
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dc_dask.cells.spelling import each_text
from dc_dask.cells.storage import text_array
from dc_dask.cells.text import Labels, distinct_cells, is_text, matches, read_labels, to_arrow

Form = Literal["NFKC", "NFKD"]

# Version 0.1 stopped on a column that raises one of these, so no baseline has labels for it.
UNREADABLE = (pa.ArrowException, OverflowError, NotImplementedError)


def released_labels(column: pd.Series) -> Labels:
    """The column as version 0.1 spells it in the storage that it has now, with letters composed."""
    with contextlib.suppress(*UNREADABLE):
        return tidied(printed(released_array(column)), "NFKC")
    return read_labels(to_arrow(column))


def released_array(column: pd.Series) -> pa.Array:
    if objects_in(column) in ("mixed", "mixed-integer"):
        return each_printed(column)
    try:
        array = pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError, ValueError:
        return each_printed(column)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if isinstance(array.dictionary if pa.types.is_dictionary(array.type) else array, pa.ExtensionArray):
        return each_printed(column)
    # It could not read short decimals, but wider ones print alike.
    return to_arrow(column) if is_text(array.type) or pa.types.is_decimal(array.type) else array


def printed(array: pa.Array) -> Labels:
    if pa.types.is_nested(array.type) or pa.types.is_null(array.type) or pa.types.is_float16(array.type):
        array = each_printed(array.to_pylist())
    values, indices = distinct_cells(array)
    try:
        texts = values.cast(pa.large_string())
    except pa.ArrowException:
        texts = each_printed(values.to_pandas())
    return Labels(pc.utf8_trim_whitespace(texts.fill_null("")), indices)


def tidied(labels: Labels, form: Form) -> Labels:
    texts = labels.texts
    if pc.string_is_ascii(texts).false_count:
        texts = each_text(partial(unicodedata.normalize, form), texts)
    texts = pc.replace_substring_regex(texts, r"^(-?\d+)\.00?$", r"\1")
    truths = matches(texts, r"^(True|TRUE|False|FALSE)$")
    return Labels(pc.if_else(truths, pc.ascii_lower(texts), texts), labels.indices)


def each_printed(cells: pd.Series | list[Any], leaf: Callable[[Any], Any] = lambda value: value) -> pa.Array:
    """As Python prints them, with lists for tuples and arrays, and `leaf` of each value inside."""
    column = pd.Series(cells, dtype=object) if isinstance(cells, list) else cells
    return text_array(
        None if missing else as_text(_as_lists(cell, leaf))
        for cell, missing in zip(column, column.isna(), strict=True)
    )


def as_text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def objects_in(column: pd.Series) -> str | None:
    """What pandas calls the objects in a column of objects."""
    return pd.api.types.infer_dtype(column) if column.dtype == object else None


def _as_lists(value: object, leaf: Callable[[Any], Any]) -> object:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _as_lists(item, leaf) for key, item in value.items()}
    return [_as_lists(item, leaf) for item in value] if isinstance(value, list | tuple) else leaf(value)
