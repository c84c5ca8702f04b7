"""One schema for files that disagree, chosen so that no column and no value is lost."""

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
    if all(map(pa.types.is_dictionary, kinds)):
        return pa.dictionary(pa.int32(), _common_type(list({kind.value_type for kind in kinds})))
    if all(
        pa.types.is_boolean(kind) or (pa.types.is_integer(kind) and kind != pa.uint64()) for kind in kinds
    ):
        return pa.int64()
    numeric = (pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    if all(any(test(kind) for test in numeric) for kind in kinds):
        return pa.float64()
    if all(isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) for kind in kinds):
        items = _common_type(list({kind.value_type for kind in kinds}))
        if not pa.types.is_nested(items):
            return pa.large_list(items)
    for family, unit in ((pa.types.is_timestamp, "tz"), (pa.types.is_duration, None)):
        if all(map(family, kinds)) and len({getattr(kind, "tz", None) for kind in kinds}) == 1:
            # Microseconds reach every year that the coarser units are used for.
            return pa.timestamp("us", kinds[0].tz) if unit else pa.duration("us")
    is_binary = pa.binary() in kinds or pa.large_binary() in kinds
    return pa.large_binary() if is_binary else pa.large_string()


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
