"""Fetches a SQLAlchemy query from PostgreSQL as Arrow, on the caller's own connection.

ADBC would need a connection of its own, without this one's temporary tables, role and settings, and so might
see other rows. `COPY` writes them as CSV instead, which Arrow parses.
"""

import collections
import queue
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sa

from dc_dask.sources.arrow import frames_of
from dc_dask.sources.databases.database import ROW, Column, cell_of, finite
from dc_dask.sources.databases.postgres_types import column_of

CHUNK_BYTES = 2**23
_WAITING_CHUNKS = 4
_OLDEST_SERVER = (13,)  # which brought `trim_scale`
_DRIVERS = ("psycopg2", "psycopg")
_PARSED_AS = {
    **dict.fromkeys(["int2", "int4", "int8"], pa.int64()),
    **dict.fromkeys(["float4", "float8"], pa.float64()),
    **dict.fromkeys(["text", "varchar", "bpchar", "uuid", "json", "jsonb", "numeric"], pa.large_string()),
    **dict.fromkeys(["timestamp", "timestamptz"], pa.timestamp("us")),
    "date": pa.date32(),
    "bool": pa.bool_(),
}
# The type of each cell, provided that the session writes text and dates as Arrow reads them.
_TYPE_NAMES = sa.text(
    "SELECT oid, CASE typtype WHEN 'e' THEN 'text' ELSE typname END FROM pg_catalog.pg_type "
    "WHERE CAST(oid AS bigint) = ANY(:types) "
    "AND (typtype = 'e' OR typnamespace = 'pg_catalog'::regnamespace) "
    "AND current_setting('client_encoding') = 'UTF8' AND starts_with(current_setting('DateStyle'), 'ISO')"
)


def copyable_columns(connection: sa.Connection, description: Sequence[Any]) -> dict[str, Column]:
    """Those of a cursor's `description` that `copied_blocks` can fetch, by name."""
    dialect = connection.dialect
    is_recent = (dialect.server_version_info or ()) >= _OLDEST_SERVER
    if dialect.name != "postgresql" or dialect.driver not in _DRIVERS or not is_recent:
        return {}
    found = connection.execute(_TYPE_NAMES, {"types": [each.type_code for each in description]})
    kinds = {oid: kind for oid, kind in found if kind in _PARSED_AS}
    return {
        each.name: _column(each, kinds[each.type_code]) for each in description if each.type_code in kinds
    }


def copied_blocks(connection: sa.Connection, rows: Any, columns: Sequence[Column]) -> Iterator[pd.DataFrame]:
    """These columns of a table or subquery."""
    query: sa.Select = sa.select(*(sa.literal_column(column.selected) for column in columns))
    query = query.select_from(sa.select(sa.text("*")).select_from(rows).subquery(ROW))
    compiled = query.compile(connection, compile_kwargs={"render_postcompile": True})
    copy = partial(_copy, connection, f"COPY (\n{compiled}\n) TO STDOUT (FORMAT csv)", compiled.params)
    with closing(_chunks(copy, connection.connection.cancel)) as chunks:
        yield from frames_of(batch for chunk in chunks for batch in _parsed(chunk, columns).to_batches())


def _column(described: Any, kind: str) -> Column:
    column = column_of(described.name, kind, described.precision, described.scale)
    if kind == "timestamptz":  # by the session's clock, as the driver gives them
        column = replace(column, selected=finite(f"CAST({cell_of(column.name)} AS timestamp)", "timestamp"))
    return replace(column, cast_to=column.cast_to or _PARSED_AS[kind])


class _Sink:
    """The server sends a row at a time, so a chunk holds whole rows."""

    def __init__(self) -> None:
        self.chunks: queue.Queue[bytearray | None] = queue.Queue(_WAITING_CHUNKS)
        self.error: Exception | None = None
        self._chunk = bytearray()

    def write(self, row: bytes) -> None:
        self._chunk += row
        if len(self._chunk) >= CHUNK_BYTES:
            self.chunks.put(self._chunk)
            self._chunk = bytearray()

    def fill(self, copy: Callable[[_Sink], None]) -> None:
        try:
            copy(self)
            self.chunks.put(self._chunk)
        except Exception as error:
            self.error = error
        finally:
            self.chunks.put(None)


def _copy(connection: sa.Connection, statement: str, values: Any, sink: _Sink) -> None:
    """`COPY` takes no parameters, so the driver binds them on this side."""
    own: Any = connection.connection.driver_connection
    with own.cursor() as cursor:
        if connection.dialect.driver == "psycopg2":
            cursor.copy_expert(cursor.mogrify(statement, values), sink)
            return
        from psycopg import ClientCursor

        with cursor.copy(ClientCursor(own).mogrify(statement, values)) as rows:
            for row in rows:
                sink.write(row)


def _chunks(copy: Callable[[_Sink], None], cancel: Callable[[], None]) -> Generator[bytearray]:
    """A thread copies, since psycopg2 pushes rows and returns only after the last."""
    sink = _Sink()
    threading.Thread(target=sink.fill, args=[copy], daemon=True).start()  # it must not hold up an exit
    chunks = iter(sink.chunks.get, None)
    try:
        yield from filter(None, chunks)
    except BaseException:  # the reader has gone, and a `COPY` left midway would block the connection
        if not sys.is_finalizing():  # or the thread is gone too
            cancel()
            collections.deque(chunks, maxlen=0)
        raise
    if sink.error:
        raise sink.error


def _parsed(chunk: bytearray, columns: Sequence[Column]) -> pa.Table:
    return pa.csv.read_csv(
        pa.py_buffer(chunk),
        pa.csv.ReadOptions(
            use_threads=False, block_size=len(chunk) + 1, column_names=[each.name for each in columns]
        ),
        pa.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pa.csv.ConvertOptions(
            column_types={each.name: each.cast_to for each in columns},
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
