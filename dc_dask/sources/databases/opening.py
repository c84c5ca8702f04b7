"""Reads a database's URL, and the name of a table or the text of a query."""

import csv
import os
import re

import sqlalchemy as sa

from dc_dask.sources.databases.database import Database, Relation
from dc_dask.sources.databases.duckdb import DuckDB
from dc_dask.sources.databases.postgres import Postgres
from dc_dask.sources.databases.source import DatabaseSource, name_of
from dc_dask.sources.databases.sqlite import SQLite
from dc_dask.sources.files.locations import naming
from dc_dask.sources.names import require_distinct

# A query with spaces in it was not encoded, so its + and % mean themselves.
_PLAIN_QUERY = re.compile(r"(?s)[?&]query=([^\s&]*\s.*)")
_FILE_DATABASES = {"sqlite": SQLite, "duckdb": DuckDB}


def open_database(location: str, table: str | None, query: str | None) -> DatabaseSource:
    plain = _PLAIN_QUERY.search(location)
    try:
        url = sa.make_url(location[: plain.start()] if plain else location)
    except sa.exc.ArgumentError, ValueError:
        raise ValueError(
            "The URL of the database is not of the form kind://user:password@host:port/name."
        ) from None
    tables = [*url.normalized_query.get("table", ()), *([] if table is None else [table])]
    queries = [
        *url.normalized_query.get("query", ()),
        *(plain.groups() if plain else ()),
        *([] if query is None else [query]),
    ]
    database = _database(url.difference_update_query(["table", "query"]))
    if len(tables) + len(queries) != 1:
        raise ValueError(
            f"Name one table or one query of {database.name}: with `table=` or `query=`, "
            "or at the end of the URL, as in ?table=users."
        )
    relation = _table(tables[0]) if tables else Relation(query=queries[0].strip().rstrip("; \t\r\n"))
    with naming(name_of(database, relation)), database.connect() as session:
        columns = session.describe(relation)
        require_distinct([column.name for column in columns])
    return DatabaseSource(database, relation, {column.name: column for column in columns})


def _database(url: sa.URL) -> Database:
    kind = url.get_backend_name().lower()
    if kind in ("postgresql", "postgres"):
        return Postgres.at(url)
    if kind not in _FILE_DATABASES:
        raise ValueError(
            f"A {kind}:// URL can't be read; postgresql://, sqlite:/// and duckdb:/// can. "
            "Pass the result of a query as an Arrow stream, or check the table from Great Expectations."
        )
    if url.host or url.query or url.database in (None, "", ":memory:"):
        raise ValueError(
            f"Name the database's file as {kind}:///relative/path or {kind}:////absolute/path, "
            "with no option but `table` or `query`."
        )
    path = os.path.abspath(os.path.expanduser(str(url.database)))
    if not os.path.isfile(path):
        raise FileNotFoundError(f"There is no database at {path}.")
    return _FILE_DATABASES[kind](path)


def _table(name: str) -> Relation:
    """A dot follows the schema, unless it is within double quotes."""
    if not isinstance(name, str):
        raise TypeError(f"`table` is the name of a table, not {name!r}.")
    parts = tuple(part for row in csv.reader([name], delimiter=".") for part in row)
    if not parts or not all(parts):
        raise ValueError(f"`table` is {name!r}, which is not a name such as users or shop.users.")
    return Relation(parts)
