"""PostgreSQL, fetched as Arrow through ADBC."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from dc_dask.sources.arrow import frames_of
from dc_dask.sources.databases.database import ROW, Column, Database, Relation, Session, by_bytes, cell_of
from dc_dask.sources.databases.fetching import as_described
from dc_dask.sources.databases.postgres_types import PLAIN_ARRAYS, column_of
from dc_dask.sources.extras import import_extra
from dc_dask.sources.source import ChangedWhileReadError

CONNECT_SECONDS = 30
PART_LOCK_MILLISECONDS = 1000
_LOCK_NOT_AVAILABLE = "55P03"
_FIRST_WITH_PLACE_RANGES = 14_00_00  # before it, each part would scan the whole table
_PROBED_ROWS = 1000
_TYPE_HEADER_BYTES = 4  # which a type modifier counts in


@dataclass(frozen=True, repr=False)
class Postgres(Database):
    settings: dict[str, str]
    """libpq's keywords, the password among them."""

    place = "ctid"

    @classmethod
    def at(cls, url: sa.URL) -> Self:
        if "@" in (url.host or ""):  # the driver's errors would print that part of the password
            raise ValueError("Write an @ in the database's password as %40.")
        given = url.translate_connect_args(username="user", database="dbname")
        given |= {key: ",".join(values) for key, values in url.normalized_query.items()}
        settings = {"connect_timeout": CONNECT_SECONDS, "fallback_application_name": "dc-dask", **given}
        settings["client_encoding"] = "UTF8"  # the driver hands the server's bytes to Arrow unchecked
        name = sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database)
        return cls(str(name), {key: str(value) for key, value in settings.items()})

    @contextmanager
    def connect(self, snapshot: str | None = None) -> Iterator[Session]:
        driver = import_extra("adbc_driver_postgresql.dbapi", "postgres")
        # As keywords, since libpq quotes a URL that it can't parse, password and all.
        keywords = " ".join(f"{key}={_keyword_value(value)}" for key, value in self.settings.items())
        with driver.connect(keywords, autocommit=True) as connection:
            session = _Session(connection)
            session.run(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                # A scan that joins another one midway gives the rows in another order each time.
                "SET LOCAL synchronize_seqscans = off",
            )
            with session.reading_part(snapshot) if snapshot else nullcontext():
                yield session

    def placeholder(self, number: int, sql_type: str) -> str:
        """The driver streams only a statement without parameters, so values are bound to settings."""
        return f"(SELECT CAST(current_setting('dc_dask.value{number}') AS {sql_type}))"

    def place_number(self, place: str) -> str:
        return f"CAST((CAST(CAST({place} AS text) AS point))[0] AS bigint)"  # its page

    def place_at(self, number: int) -> str:
        return f"CAST('({number},0)' AS tid)"

    def row_hash(self, columns: Sequence[Column]) -> str:
        return f"hashtextextended(CAST(ROW({ROW}.*) AS text), 0)"

    def matches(self, text: str, pattern: str) -> str:
        return f"{by_bytes(text)} ~ '{pattern}'"


@dataclass
class _Session(Session):
    connection: Any

    def run(self, *commands: str) -> None:
        with self.connection.cursor() as cursor:
            cursor.executescript("; ".join(commands))

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._execute(sql, values) as cursor:
            return cursor.fetchall()

    def blocks(self, sql: str, values: Sequence[Any], columns: Sequence[Column]) -> Iterator[pd.DataFrame]:
        with self._execute(sql, values) as cursor:
            yield from frames_of(as_described(batch, columns) for batch in cursor.fetch_record_batch())

    def describe(self, relation: Relation) -> list[Column]:
        with self._execute(f"SELECT * FROM {relation.sql} LIMIT 0") as cursor:
            schema = cursor.fetch_arrow_table().schema
        kinds = [field.metadata[b"POSTGRESQL:type"].decode() for field in schema]
        arrays = [name for name, kind in zip(schema.names, kinds, strict=True) if kind in PLAIN_ARRAYS]
        nested = self._with_many_dimensions(relation, arrays)
        return [
            column_of(field.name, "nested array" if field.name in nested else kind, *_digits(field))
            for field, kind in zip(schema, kinds, strict=True)
        ]

    def is_stored(self, relation: Relation) -> bool:
        """A foreign table, even as one partition of many, lies outside any snapshot."""
        ((is_stored,),) = self.rows(
            "WITH RECURSIVE tree(id) AS ("
            "SELECT CAST(CAST(current_setting('dc_dask.value1') AS regclass) AS oid) "
            "UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id) "
            "SELECT bool_and(relkind IN ('r', 'm', 'p')) "
            # A grant on some columns does not cover the hidden ones.
            "AND has_table_privilege(current_setting('dc_dask.value1'), 'SELECT') "
            f"AND CAST(current_setting('server_version_num') AS integer) >= {_FIRST_WITH_PLACE_RANGES} "
            "FROM pg_class JOIN tree ON oid = id",
            [relation.name],
        )
        return is_stored

    @contextmanager
    def sharing(self) -> Iterator[str]:
        self.run("SET LOCAL idle_in_transaction_session_timeout = 0")  # it idles while the others read
        ((snapshot,),) = self.rows("SELECT pg_export_snapshot()")
        yield snapshot

    @contextmanager
    def reading_part(self, snapshot: str) -> Iterator[None]:
        self.run(
            f"SET TRANSACTION SNAPSHOT '{snapshot}'",  # the server's own text
            # Through an index, every part would visit the rows of all the others.
            "SET LOCAL enable_indexscan = off",
            "SET LOCAL enable_bitmapscan = off",
            "SET LOCAL max_parallel_workers_per_gather = 0",
            # A TRUNCATE waits for the session that shares the snapshot, which waits for this one, which would
            # wait behind the TRUNCATE. The server can't see that circle.
            f"SET LOCAL lock_timeout = {PART_LOCK_MILLISECONDS}",
        )
        try:
            yield
        except Exception as error:
            if getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
                raise ChangedWhileReadError from None
            raise

    def _with_many_dimensions(self, relation: Relation, arrays: list[str]) -> set[str]:
        """The driver flattens such arrays, and their type does not tell them from lists."""
        if not arrays:
            return set()
        tests = ", ".join(f"bool_or(array_ndims({cell_of(name)}) > 1)" for name in arrays)
        (found,) = self.rows(
            f"SELECT {tests} FROM (SELECT * FROM {relation.sql} LIMIT {_PROBED_ROWS}) AS {ROW}"
        )
        return {name for name, is_nested in zip(arrays, found, strict=True) if is_nested}

    @contextmanager
    def _execute(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Any]:
        if values:
            numbers = range(1, len(values) + 1)
            settings = " || ".join(f"set_config('dc_dask.value{at}', ${at}, true)" for at in numbers)
            with self.connection.cursor() as cursor:
                cursor.execute(f"SELECT {settings}", tuple(map(str, values)))
                cursor.fetchall()
        with self.connection.cursor() as cursor:  # a cursor keeps the values that it was given
            cursor.execute(sql)
            yield cursor


def _digits(field: pa.Field) -> tuple[int, int] | tuple[()]:
    """The precision and scale that a `numeric` was declared with."""
    modifier = int(field.metadata.get(b"POSTGRESQL:typmod", -1)) - _TYPE_HEADER_BYTES
    return divmod(modifier, 2**16) if modifier >= 0 else ()


def _keyword_value(value: str) -> str:
    return "'{}'".format(value.replace("\\", "\\\\").replace("'", "\\'"))
