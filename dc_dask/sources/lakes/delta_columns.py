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

    def match(self, fields: Iterable[pa.Field], stored: Iterable[pa.Field]) -> dict[str, pa.Field]:
        """The file's own field for each of the table's that it has, by the table's name."""
        if self.mode == "id":
            own = {
                each.metadata[_PARQUET_ID]: each for each in stored if _PARQUET_ID in (each.metadata or {})
            }
            keys = {field.name: field.metadata[_ID] for field in fields}
            if not own:
                raise ValueError("the table finds its columns by id, and this file has no ids.")
        else:  # names ignore case, and a converted table's files may differ in it
            own = {each.name.lower(): each for each in stored}
            keys = {field.name: self.stored_name(field).lower() for field in fields}
        return {name: own[key] for name, key in keys.items() if key in own}

    def conform(self, cells: pa.Array, kind: pa.DataType) -> pa.Array:
        """Arrow's cast can't rename a nested field, and not every version of it can add one."""
        if self.mode == "none" and cells.type == kind:
            return cells
        if pa.types.is_struct(kind):
            members = dict(zip((own.name for own in cells.type), cells.flatten(), strict=True))
            own = self.match(kind, cells.type)
            fields = [
                self.conform(members[own[field.name].name], field.type)
                if field.name in own
                else pa.nulls(len(cells), field.type)
                for field in kind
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
