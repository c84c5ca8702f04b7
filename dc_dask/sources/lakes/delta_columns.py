"""Finds a Delta table's columns in files that were written before a column was added, renamed or widened."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

_PHYSICAL_NAME, _ID = b"delta.columnMapping.physicalName", b"delta.columnMapping.id"
_PARQUET_ID = b"PARQUET:field_id"


@dataclass(frozen=True)
class ColumnMapping:
    """`mode` is the table's: "none", "name" or "id"."""

    mode: str

    def stored_name(self, field: pa.Field) -> str:
        return field.name if self.mode == "none" else field.metadata[_PHYSICAL_NAME].decode()

    def find(self, field: pa.Field, stored: Iterable[pa.Field]) -> pa.Field | None:
        """The file's own field for one of the table's. None if the file has no such field."""
        if self.mode != "id":  # names ignore case, and a converted table's files may differ in it
            name = self.stored_name(field).lower()
            return next((own for own in stored if own.name.lower() == name), None)
        by_id = {own.metadata[_PARQUET_ID]: own for own in stored if _PARQUET_ID in (own.metadata or {})}
        if not by_id:
            raise ValueError("the table finds its columns by id, and this file has no ids.")
        return by_id.get(field.metadata[_ID])

    def conform(self, cells: pa.Array, kind: pa.DataType) -> pa.Array:
        """Arrow's cast can't rename a nested field, and not every version of it can add one."""
        if pa.types.is_struct(kind):
            members = dict(zip((own.name for own in cells.type), cells.flatten(), strict=True))
            found = [(field, self.find(field, cells.type)) for field in kind]
            fields = [
                self.conform(members[own.name], field.type) if own else pa.nulls(len(cells), field.type)
                for field, own in found
            ]
            return pa.StructArray.from_arrays(fields, fields=list(kind), mask=cells.is_null())
        if not pa.types.is_nested(kind):
            return cells.cast(kind, safe=not pa.types.is_timestamp(kind))  # Delta has no nanoseconds
        if pa.types.is_map(kind):
            cells = pa.concat_arrays([cells])  # a slice's offsets can't be given nulls
            keys, items = self.conform(cells.keys, kind.key_type), self.conform(cells.items, kind.item_type)
            return pa.MapArray.from_arrays(cells.offsets, keys, items, kind, mask=cells.is_null())
        cells = pa.concat_arrays([cells.cast(pa.list_(cells.type.value_field))])
        items = self.conform(cells.values, kind.value_type)
        return pa.ListArray.from_arrays(cells.offsets, items, kind, mask=cells.is_null())
