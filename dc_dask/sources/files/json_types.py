"""Finds the Arrow type of each key of JSON objects. A key that no type holds exactly is read as JSON text.

Arrow's own inference rounds long integers among floats, turns text into times, and makes a field of every
key of an object that is used as a map, which takes memory that grows with the square of the rows.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dc_dask.sources.files.locations import File
from dc_dask.sources.files.schemas import LARGEST_SHORT_INTEGER, TEXT, leaves, promoted

# Every row takes memory for every key of the table, whether it has that key or not.
MOST_EXTRA_KEYS = 2000
# Objects are maps if together they have over this many keys, and each has under a quarter of those.
_MOST_SPARSE_FIELDS = 32
_DEEPEST_NESTING = 32
_SCALAR_TYPES = {str: TEXT, bool: pa.bool_(), float: pa.float64()}


class Survey:
    """The types that hold all the rows added so far."""

    def __init__(self, file: File) -> None:
        self.schema = pa.schema([])
        self.long_columns: set[str] = set()
        self._file, self._widest = file, 0

    def add_records(self, records: list[dict[str, Any]], text_bytes: int) -> None:
        columns, types = _by_key(records), {field.name: field.type for field in self.schema}
        self._widest = max([self._widest, *map(len, records)])
        limit_keys(self._file, len(types.keys() | columns.keys()), self._widest)
        for name, cells in columns.items():
            known = types.get(name, pa.null())
            found = TEXT if known == TEXT else self._type_of(name, cells, 0)
            merged = TEXT if found is None else promoted([known, found], name in self.long_columns)
            # The keys of a map may also come a few at a time. No row has more fields than bytes.
            is_map = len(leaves(merged)) > max(_MOST_SPARSE_FIELDS, text_bytes / len(records))
            types[name] = TEXT if is_map else merged
        self.schema = pa.schema(types)

    def add_table(self, table: pa.Table) -> bool:
        """Rows that Arrow read with `schema`. False if it may have rounded an integer in doing so."""
        for name, column in zip(table.column_names, table.columns, strict=True):
            for numbers in _large_numbers(column):
                if pa.types.is_floating(numbers.type):
                    return False
                self.long_columns.add(name)
        return True

    def _type_of(self, column: str, cells: list[Any], depth: int) -> pa.DataType | None:
        kinds = set(map(type, cells)) - {type(None)}
        if not kinds:
            return pa.null()
        if int in kinds and kinds <= {int, float}:
            largest = max(abs(cell) for cell in cells if type(cell) is int)
            if largest <= LARGEST_SHORT_INTEGER:
                return pa.float64() if float in kinds else pa.int64()
            self.long_columns.add(column)
            return None if float in kinds or largest >= 2**63 else pa.int64()
        if len(kinds) > 1 or depth > _DEEPEST_NESTING:
            return None
        if kinds == {list}:
            items = self._type_of(column, list(itertools.chain(*filter(None, cells))), depth + 1)
            return None if items is None else pa.list_(items)
        if kinds == {dict}:
            objects = [cell for cell in cells if cell is not None]
            by_key = _by_key(objects)
            if len(by_key) > max(_MOST_SPARSE_FIELDS, 4 * sum(map(len, objects)) / len(objects)):
                return None
            fields = {key: self._type_of(column, values, depth + 1) for key, values in by_key.items()}
            return None if any(kind is None for kind in fields.values()) else pa.struct(fields)
        return _SCALAR_TYPES[kinds.pop()]


def limit_keys(file: File, keys: int, widest: int) -> None:
    if keys > widest + MOST_EXTRA_KEYS:
        raise file.error(
            f"the keys differ from row to row, and a table may have at most {MOST_EXTRA_KEYS:,} more than "
            'its widest row. Move such keys into an object under one key, as in {"items": {...}}.'
        )


def _by_key(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    values = defaultdict(list)
    for entries in objects:
        for key, value in entries.items():
            values[key].append(value)
    return values


def _large_numbers(column: pa.ChunkedArray) -> Iterable[pa.ChunkedArray]:
    """Those arrays of numbers within the column that reach the limit of a float's digits."""
    if pa.types.is_struct(column.type):
        return itertools.chain.from_iterable(map(_large_numbers, column.flatten()))
    if pa.types.is_list(column.type):
        return _large_numbers(pc.list_flatten(column))
    if column.type not in (pa.int64(), pa.float64()):
        return []
    bounds = pc.min_max(column).as_py().values()
    return [column] if any(abs(bound or 0) >= LARGEST_SHORT_INTEGER for bound in bounds) else []
