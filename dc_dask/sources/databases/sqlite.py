"""SQLite, through Python's own driver.

ADBC's fixes a column's type by its first rows, and fails on a later cell of another. It also brings a second
copy of SQLite, and closing a file in one copy drops the locks that the other holds on it.
"""

import re
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from dc_dask.execution.run import on_cluster
from dc_dask.sources.databases.database import Column, Database, Holds, Relation, Session, cell_of, file_stamp
from dc_dask.sources.records import record_blocks
from dc_dask.sources.source import ChangedWhileReadError

LOCK_SECONDS = 60
_JOINED_CELLS = 100  # SQLite limits how deep an expression is


class SQLite(Database):
    @contextmanager
    def connect(self, snapshot: str | None = None) -> Iterator[Session]:
        uri = f"{Path(self.name).as_uri()}?mode=ro"
        # A reader that was left unfinished is closed by whichever thread collects it.
        with closing(
            sqlite3.connect(uri, timeout=LOCK_SECONDS, uri=True, check_same_thread=False)
        ) as connection:
            connection.create_function("crc32", 1, zlib.crc32, deterministic=True)
            connection.create_function("regexp", 2, _has_match, deterministic=True)
            yield _Session(connection)

    def stamp(self) -> str | None:
        return file_stamp(self.name, f"{self.name}-wal")

    @property
    def gains_from_parts(self) -> bool:
        return on_cluster()  # threads would only take turns, since each row needs Python's lock

    def placeholder(self, number: int, sql_type: str) -> str:
        return f":value{number}"

    def row_hash(self, columns: Sequence[Column]) -> str:
        """SQLite has no hash of its own, so it calls zlib's."""
        cells = [f"quote({column.stored})" for column in columns]
        runs = [
            " || ',' || ".join(cells[start : start + _JOINED_CELLS])
            for start in range(0, len(cells), _JOINED_CELLS)
        ]
        return f"crc32(CAST({' || '.join(f'({run})' for run in runs)} AS BLOB))"

    def matches(self, text: str, pattern: str) -> str:
        return f"{text} REGEXP '{pattern}'"

    def is_iso_time(self, text: str) -> str:
        """Without a call to Python for each row. `julianday` takes the hour 24, which is another day."""
        date = "[12][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
        shapes = " OR ".join(
            f"{text} GLOB '{date}{clock}'" for clock in ("", "[T ][01][0-9]:*", "[T ]2[0-3]:*")
        )
        return f"({shapes}) AND julianday({text}) IS NOT NULL"

    def floor(self, positive: str) -> str:
        return f"CAST({positive} AS INTEGER)"


@dataclass
class _Session(Session):
    connection: sqlite3.Connection

    def __post_init__(self) -> None:
        self._first_version = self.rows("PRAGMA data_version")

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self._execute(sql, values).fetchall()

    def blocks(self, sql: str, values: Sequence[Any], columns: Sequence[Column]) -> Iterator[pd.DataFrame]:
        return record_blocks(self._execute(sql, values), [column.name for column in columns])

    def describe(self, relation: Relation) -> list[Column]:
        names = [name for name, *_ in self._execute(f"SELECT * FROM {relation.sql} LIMIT 0").description]
        return [Column(name, Holds.NUMBERS_OR_TEXT, cell_of(name)) for name in names]

    def is_stored(self, relation: Relation) -> bool:
        found = self.rows(
            "SELECT sql FROM sqlite_master WHERE type = 'table' AND rootpage > 0 "
            "AND name = :value1 COLLATE NOCASE",
            relation.table[-1:],
        )
        return any(not re.search(r"(?i)\bwithout\s+rowid\b", definition) for (definition,) in found)

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """Connections can't share a snapshot, and a lock would stall writers, so a write is only noticed."""
        yield
        if self.rows("PRAGMA data_version") != self._first_version:
            raise ChangedWhileReadError

    def _execute(self, sql: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        return self.connection.execute(
            sql, {f"value{number}": value for number, value in enumerate(values, 1)}
        )


def _has_match(pattern: str, text: str) -> bool:
    return re.search(pattern, text) is not None
