"""Moves a column between pandas, Arrow and Python objects, with no cell changed by its neighbours."""

import contextlib
import datetime
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dc_dask.cells.values import spell

# Arrow holds these mixtures of objects exactly, or refuses. Others it forces into the type of the first cell.
_UNIFORM_OBJECTS = {"bytes", "boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TIME_OBJECTS = {"date", "datetime", "datetime64", "time", "timedelta", "timedelta64"}
_REFUSALS = (pa.ArrowException, OverflowError, TypeError, ValueError)
_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray, pa.ListViewArray, pa.LargeListViewArray)


def to_arrow(column: pd.Series) -> pa.Array:
    """The column in one piece, with text as `large_string` and periods as their start.

    Objects that are nested, or not all of one kind, become text, each by itself.
    """
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = column.array.codes
        categories = to_arrow(pd.Series(dtype.categories, dtype=dtype.categories.dtype))
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), categories, safe=False)
    if isinstance(dtype, pd.PeriodDtype):  # microseconds reach years that nanoseconds don't
        return pa.array(column.array.asfreq("us", "start").asi8.view("M8[us]"), from_pandas=True)
    if isinstance(dtype, pd.SparseDtype):
        return to_arrow(column.sparse.to_dense())
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        return to_arrow(column.astype(dtype.newbyteorder()))
    with contextlib.suppress(*_REFUSALS):
        return _plain(_from_objects(column) if column.dtype == object else pa.array(column, from_pandas=True))
    return spell_each(column)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_list(array: pa.Array) -> bool:
    return type(array) in _LISTS  # a map is a subclass


def spell_each(cells: Iterable[object]) -> pa.Array:
    return text_array(map(spell, cells))


def text_array(texts: Iterable[str | None]) -> pa.Array:
    """A lone surrogate, which UTF-8 can't hold, becomes a question mark."""
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.large_string())


def python_cells(array: pa.Array) -> list[Any]:
    """As `to_pylist`, but a map is a dict, and times are NumPy's, which reach any year."""
    kind = array.type
    cells: list[Any]
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind):
        return list(array.to_numpy(zero_copy_only=False))
    if pa.types.is_struct(kind) and kind.num_fields:
        names, fields = [field.name for field in kind], map(python_cells, array.flatten())
        cells = [dict(zip(names, values, strict=True)) for values in zip(*fields, strict=True)]
    elif pa.types.is_map(kind):
        maps = python_cells(array.view(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
        pairs = ([entry.values() for entry in entries or ()] for entries in maps)
        cells = [{spell(key): value for key, value in entries} for entries in pairs]
    elif is_list(array):
        items = iter(python_cells(array.flatten()))
        cells = [list(islice(items, length or 0)) for length in pc.list_value_length(array).to_pylist()]
    else:
        return array.to_pylist()
    present = array.is_valid().to_numpy(zero_copy_only=False)
    return [cell if is_present else None for cell, is_present in zip(cells, present, strict=True)]


def _from_objects(column: pd.Series) -> pa.Array:
    held = pd.api.types.infer_dtype(column)
    if held == "string":
        return pa.array(column.to_numpy(), pa.large_string(), from_pandas=True)
    if held in _UNIFORM_OBJECTS or (held in _TIME_OBJECTS and _share_type_and_zone(column)):
        return pa.array(column, from_pandas=True)
    if held == "period":
        return to_arrow(pd.Series(pd.PeriodIndex(column)))
    return spell_each(column)


def _share_type_and_zone(times: pd.Series) -> bool:
    def kind(time: object) -> tuple[type, str]:
        # pytz has an object for each offset of a zone, and all print alike.
        return type(time), str(time.tzinfo) if isinstance(time, datetime.datetime) else ""

    return len(set(map(kind, times.dropna()))) <= 1


def _plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The same cells in a type that every version of Arrow can compute on."""
    kind = array.type
    if is_text(kind) and kind != pa.large_string():  # first, since joined chunks may pass 2 GB
        array = array.cast(pa.large_string())
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(array.indices, _plain(array.dictionary), safe=False)
    if pa.types.is_run_end_encoded(kind):
        return _plain(pc.run_end_decode(array))
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return array.cast(pa.decimal128(kind.precision, kind.scale))
    if isinstance(kind, pa.FixedShapeTensorType):
        return array.storage
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "pandas.period":
            return to_arrow(array.to_pandas())
        return spell_each(
            array.to_pandas() if kind.extension_name == "pandas.interval" else array.to_pylist()
        )
    return array
