"""Replaces the layouts from which pandas or Arrow can't take rows, such as views, by plain ones."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def needs_plain_layout(dtype: Any) -> bool:
    if isinstance(dtype, pd.ArrowDtype):
        return _plain_type(dtype.pyarrow_dtype) != dtype.pyarrow_dtype
    return isinstance(dtype, np.dtype) and not dtype.isnative


def with_plain_layouts(frame: pd.DataFrame) -> pd.DataFrame:
    plain = frame.copy(deep=False)
    for position in np.flatnonzero(frame.dtypes.map(needs_plain_layout)):
        column = frame.iloc[:, position]
        if isinstance(column.dtype, pd.ArrowDtype):
            cells = plain_layout(pa.chunked_array(pa.array(column)))
            plain.isetitem(position, pd.arrays.ArrowExtensionArray(cells))
        else:
            plain.isetitem(position, column.to_numpy().astype(column.dtype.newbyteorder()))
    return plain


def plain_layout(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = _plain_type(column.type)
    if kind == column.type:
        return column
    return pa.chunked_array([_converted(chunk, kind) for chunk in column.chunks], kind)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_run_end_encoded(kind):
        return _plain_type(kind.value_type)
    if isinstance(kind, pa.FixedShapeTensorType):
        return kind.storage_type
    if isinstance(kind, pa.BaseExtensionType) and pa.types.is_string_view(kind.storage_type):
        return pa.large_string()
    if pa.types.is_dictionary(kind):
        # pandas needs signed indices, and Polars has unsigned ones.
        indices = kind.index_type if pa.types.is_signed_integer(kind.index_type) else pa.int32()
        return pa.dictionary(indices, _plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct(map(_plain_field, kind))
    if pa.types.is_map(kind):
        return pa.map_(_plain_field(kind.key_field), _plain_field(kind.item_field), kind.keys_sorted)
    if pa.types.is_list(kind):
        return pa.list_(_plain_field(kind.value_field))
    if pa.types.is_large_list(kind) or _is_list_view(kind):
        return pa.large_list(_plain_field(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_plain_field(kind.value_field), kind.list_size)
    return kind


def _plain_field(field: pa.Field) -> pa.Field:
    return field.with_type(_plain_type(field.type))


def _is_list_view(kind: pa.DataType) -> bool:
    return pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)


def _converted(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow has no sound cast from runs or from list views."""
    if pa.types.is_run_end_encoded(array.type):
        runs = pa.RunEndEncodedArray.from_arrays(array.run_ends, np.arange(len(array.values)))
        return _converted(array.values, kind).take(pc.run_end_decode(runs.slice(array.offset, len(array))))
    if _is_list_view(array.type):
        offsets = np.cumsum(np.r_[0, pc.list_value_length(array).fill_null(0).to_numpy()], dtype=np.int64)
        items = _converted(array.flatten(), kind.value_type)
        return pa.LargeListArray.from_arrays(offsets, items, kind, mask=array.is_null())
    if pa.types.is_struct(kind) and kind != array.type:
        fields = [_converted(array.field(index), field.type) for index, field in enumerate(kind)]
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=array.is_null())
    return array.cast(kind)
