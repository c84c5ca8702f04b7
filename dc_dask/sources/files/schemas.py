"""One schema for files that disagree, chosen so that no column and no value is lost.

`pa.unify_schemas` picks each type. Left to itself it puts uint64 into int64, and refuses a whole table for
one column of unrelated types, which becomes text here.
"""

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa


def unite(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column of any schema, in the order first seen, with a type that holds all its values."""
    kinds: dict[str, list[pa.DataType]] = {}
    for schema in schemas:
        for name, kind in zip(schema.names, schema.types, strict=True):
            if kind not in kinds.setdefault(name, []):
                kinds[name].append(kind)
    return pa.schema([(name, _common_type(seen)) for name, seen in kinds.items()])


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with exactly the columns and types of `schema`. A column that it lacks is null."""
    present = set(table.column_names)
    columns = [
        _cast(table[field.name], field.type) if field.name in present else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, names=schema.names) if columns else table.select([])


def as_text(cells: Iterable[Any]) -> pa.Array:
    """Text stays as it is, and anything else is written as JSON."""
    texts = (
        cell if cell is None or isinstance(cell, str) else json.dumps(cell, default=str) for cell in cells
    )
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.large_string())


def _common_type(seen: list[pa.DataType]) -> pa.DataType:
    kinds = [kind for kind in seen if not pa.types.is_null(kind)] or seen
    if len(kinds) == 1:
        return kinds[0]
    try:
        schemas = [pa.schema({"": _widened(kind, kinds)}) for kind in kinds]
        merged = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.large_string()
    # Not every version of Arrow can cast one struct to another.
    return pa.large_string() if pa.types.is_nested(getattr(merged, "value_type", merged)) else merged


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
    if kind == pa.large_string() and (pa.types.is_nested(column.type) or pa.types.is_duration(column.type)):
        return as_text(
            cell if isinstance(cell, list | dict | None) else str(cell) for cell in column.to_pylist()
        )
    # Unsafe only in rounding: integers beyond 2⁵³ among floats, and nanoseconds among coarser times.
    return column.cast(kind, safe=kind == pa.large_string())
