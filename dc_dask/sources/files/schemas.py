"""One schema for files that disagree, chosen so that no column and no value is lost.

`pa.unify_schemas` picks each type. Left to itself it puts uint64 into int64, and refuses a whole table for
one column of unrelated types, which becomes text here.
"""

import json
from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
LARGEST_SHORT_INTEGER = 2**53  # floats hold every integer up to this one


def unite(schemas: Iterable[pa.Schema], long_columns: Collection[str]) -> pa.Schema:
    """Every column of any schema, in the order first seen, with a type that holds all its values."""
    kinds: dict[str, list[pa.DataType]] = {}
    for schema in schemas:
        for name, kind in zip(schema.names, schema.types, strict=True):
            if kind not in kinds.setdefault(name, []):
                kinds[name].append(kind)
    common = {name: _common_type(seen, name in long_columns) for name, seen in kinds.items()}
    return pa.schema({name: kind if kind == pa.null() else _typed(kind) for name, kind in common.items()})


def promoted(kinds: list[pa.DataType], is_long: bool) -> pa.DataType:
    """Arrow's common type, or else text. The numbers of a long column never become floats."""
    has_floats = any(pa.types.is_floating(leaf) for kind in kinds for leaf in leaves(kind))
    options = "default" if is_long and has_floats else "permissive"
    try:
        return pa.unify_schemas([pa.schema({"": kind}) for kind in kinds], promote_options=options).types[0]
    except pa.ArrowException:
        return TEXT


def leaves(kind: pa.DataType) -> list[pa.DataType]:
    """The types at the bottom of a nested one."""
    return [leaf for index in range(kind.num_fields) for leaf in leaves(kind.field(index).type)] or [kind]


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with exactly the columns and types of `schema`. A column that it lacks is null."""
    present = set(table.column_names)
    columns = [
        _cast(table[field.name], field.type) if field.name in present else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, names=schema.names) if columns else table.select([])


def as_text(cells: Iterable[Any]) -> pa.Array:
    """Text stays as it is, NaN is null, and anything else is written as JSON."""
    encode = json.JSONEncoder(default=str).encode
    texts = (
        cell if cell is None or isinstance(cell, str) or cell != cell else encode(cell) for cell in cells
    )
    return pa.array(list(texts), TEXT, from_pandas=True)


def _common_type(seen: list[pa.DataType], is_long: bool) -> pa.DataType:
    kinds = [kind for kind in seen if not pa.types.is_null(kind)] or seen
    if len(kinds) == 1:
        return kinds[0]
    merged = promoted([_widened(kind, kinds) for kind in kinds], is_long)
    # Not every version of Arrow can cast one struct to another.
    return TEXT if pa.types.is_nested(getattr(merged, "value_type", merged)) else merged


def _typed(kind: pa.DataType) -> pa.DataType:
    """With text for the null type. Older pandas corrupts lists of that type, and Arrow then aborts."""
    if pa.null() not in leaves(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_typed(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_typed(kind.value_type))
    return TEXT if kind == pa.null() else kind


def _widened(kind: pa.DataType, kinds: list[pa.DataType]) -> pa.DataType:
    """The type to give Arrow for `kind`, where it would refuse `kinds` or pick a type too narrow for them."""
    if pa.types.is_dictionary(kind) and not all(map(pa.types.is_dictionary, kinds)):
        return kind.value_type
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind):
        exceeds_int64 = pa.uint64() in kinds or any(map(pa.types.is_decimal, kinds))
        return pa.decimal128(20) if exceeds_int64 else pa.int64()
    if pa.types.is_timestamp(kind):  # nanoseconds don't reach the years that coarser units are used for
        return pa.timestamp("us", kind.tz)
    return pa.float64() if pa.types.is_floating(kind) else kind


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | pa.Array:
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if kind != TEXT:
        if pa.types.is_boolean(column.type):  # Arrow can't make decimals of them
            column = column.cast(pa.int8())
        return column.cast(kind, safe=False)  # which only cuts nanoseconds among coarser times
    if pa.types.is_nested(column.type) or pa.types.is_duration(column.type):
        return as_text(
            cell if isinstance(cell, list | dict | None) else str(cell) for cell in column.to_pylist()
        )
    if pa.types.is_floating(column.type):  # a code that became a float is spelled as the integer is
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        texts = pc.if_else(is_whole, column.cast(pa.int64(), safe=False).cast(TEXT), column.cast(TEXT))
        return pc.if_else(pc.is_nan(column), None, texts)
    return column.cast(TEXT)
