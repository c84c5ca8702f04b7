"""DuckDB files. While one is open for reading, no other process can write it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from dc_dask.sources.arrow import frames_of
from dc_dask.sources.databases.database import (
    ROW,
    Column,
    Database,
    Holds,
    Relation,
    Session,
    cell_of,
    file_stamp,
    finite,
    microseconds,
)
from dc_dask.sources.databases.fetching import as_described
from dc_dask.sources.extras import import_extra

_BATCH_ROWS = 2**14  # its own million rows may take gigabytes
_INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"}
_NAIVE_TIMES = {"DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS"}
# Arrow would round these, or hold their raw bytes.
_AS_TEXT = {"UUID", "ENUM", "HUGEINT", "UHUGEINT", "VARINT", "BIGNUM", "BIT", "UNION", "INET", "GEOMETRY"}


class DuckDB(Database):
    @contextmanager
    def connect(self, snapshot: str | None = None) -> Iterator[Session]:
        duckdb = import_extra("duckdb", "duckdb")
        with duckdb.connect(self.name, read_only=True) as connection:
            yield _Session(connection)

    def stamp(self) -> str | None:
        return file_stamp(self.name, f"{self.name}.wal")

    def placeholder(self, number: int, sql_type: str) -> str:
        return f"CAST(${number} AS {sql_type})"

    def row_hash(self, columns: Sequence[Column]) -> str:
        return f"hash(CAST({ROW} AS TEXT))"

    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_matches({text}, '{pattern}')"


@dataclass
class _Session(Session):
    connection: Any

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, list(values)).fetchall()

    def blocks(self, sql: str, values: Sequence[Any], columns: Sequence[Column]) -> Iterator[pd.DataFrame]:
        batches = self.connection.sql(sql, params=list(values)).to_arrow_reader(_BATCH_ROWS)
        return frames_of(as_described(batch, columns) for batch in batches)

    def describe(self, relation: Relation) -> list[Column]:
        return [_column(name, kind) for name, kind, *_ in self.rows(f"DESCRIBE SELECT * FROM {relation.sql}")]

    def is_stored(self, relation: Relation) -> bool:
        """By its last name alone, so a view of that name in any schema is enough to say no."""
        sql = "SELECT DISTINCT table_type FROM information_schema.tables WHERE lower(table_name) = lower($1)"
        return self.rows(sql, relation.table[-1:]) == [("BASE TABLE",)]


def _column(name: str, declared: str) -> Column:
    cell, kind = cell_of(name), "LIST" if declared.endswith("]") else declared.partition("(")[0]
    if kind in _INTEGERS:
        return Column(name, Holds.INTEGERS, cell)
    if kind in _NAIVE_TIMES:
        widened = "DATE" if kind == "DATE" else "TIMESTAMP"
        return Column(name, Holds.TIMES, finite(f"CAST({cell} AS {widened})", widened))
    if kind in _AS_TEXT:
        return Column(name, Holds.TEXT, f"CAST({cell} AS TEXT)")
    return {
        "VARCHAR": Column(name, Holds.TEXT, cell),
        "JSON": Column(name, Holds.TEXT, f"({cell} ->> '$')"),
        "VARIANT": Column(name, Holds.TEXT, f"(CAST({cell} AS JSON) ->> '$')"),
        "DOUBLE": Column(name, Holds.FRACTIONS, cell),
        "DECIMAL": Column(name, Holds.FRACTIONS, cell),
        "TIMESTAMP_NS": Column(name, Holds.TIMES, cell),
        # DuckDB would give them the zone of whichever machine reads them.
        "TIMESTAMP WITH TIME ZONE": Column(
            name, Holds.ZONED_TIMES, finite(cell, "TIMESTAMPTZ"), pa.timestamp("us", "UTC")
        ),
        "TIMESTAMPTZ_NS": Column(name, Holds.OTHER, cell, pa.timestamp("ns", "UTC")),
        "TIME WITH TIME ZONE": Column(name, Holds.OTHER, f"CAST({cell} AS TIME)"),
        "INTERVAL": Column(name, Holds.OTHER, microseconds(cell), pa.duration("us")),
    }.get(kind, Column(name, Holds.OTHER, cell))
