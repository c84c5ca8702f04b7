"""Puts an Arrow table into each kind of store, with that store's own library."""

import sqlite3
import uuid
from contextlib import closing

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from deltalake import write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

POSTGRES, SPARK = (pytest.param(kind, marks=pytest.mark.services) for kind in ("postgres", "spark"))
DATABASES = ["sqlite", "duckdb", POSTGRES]
LAKES = ["delta", "iceberg"]


def iceberg_table(folder, schema, **properties):
    folder.mkdir(parents=True, exist_ok=True)
    catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder.as_uri())
    catalog.create_namespace_if_not_exists("shop")
    return catalog.create_table("shop.orders", schema, properties=properties)


def execute(url, *statements):
    """Runs SQL in the database of a URL, whatever table the URL names."""
    url = sa.make_url(url).set(query={})
    if url.drivername == "duckdb":
        with duckdb.connect(url.database) as connection:
            return [connection.execute(statement).fetchall() for statement in statements][-1]
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        options = {"no_parameters": True}
        results = [connection.exec_driver_sql(each, execution_options=options) for each in statements]
        return results[-1].all() if results[-1].returns_rows else None


def table_name(url):
    return sa.make_url(url).query["table"]


class Store:
    """`write` returns what names the table. Each of the `pieces` is a file, where the store has files."""

    def __init__(self, kind, folder, request):
        self.kind, self.folder, self.request = kind, folder, request

    def write(self, *pieces):
        self.name = f"t{uuid.uuid4().hex[:8]}"
        return getattr(self, f"_{self.kind}")(self.folder / self.name, pieces)

    def empty_database(self):
        if self.kind == "postgres":
            return self.request.getfixturevalue("postgres_url")
        return f"{self.kind}:///{self.folder}/{uuid.uuid4().hex[:8]}.db"

    def _frame(self, path, pieces):
        return pa.concat_tables(pieces)

    def _parquet(self, path, pieces):
        path.mkdir()
        for number, piece in enumerate(pieces):
            pq.write_table(piece, path / f"{number:03}.parquet")
        return str(path)

    def _delta(self, path, pieces):
        for piece in pieces:
            write_deltalake(path, piece, mode="append")
        return str(path)

    def _iceberg(self, path, pieces):
        self.table = iceberg_table(path, pieces[0].schema)
        for piece in pieces:
            self.table.append(piece)
        return str(path / "shop" / "orders")

    def _spark(self, path, pieces):
        return self.request.getfixturevalue("spark").read.parquet(self._parquet(path, pieces))

    def _sqlite(self, path, pieces):
        rows = pa.concat_tables(pieces)
        cells = [
            (each.cast(pa.string()) if pa.types.is_temporal(each.type) else each) for each in rows.columns
        ]
        names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in rows.column_names)
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(f"CREATE TABLE {self.name} ({names})")
            connection.executemany(
                f"INSERT INTO {self.name} VALUES ({', '.join('?' * len(cells))})",
                zip(*(each.to_pylist() for each in cells), strict=True),
            )
        return f"sqlite:///{path}?table={self.name}"

    def _duckdb(self, path, pieces):
        with duckdb.connect(f"{path}_db") as connection:
            connection.from_arrow(pa.concat_tables(pieces)).create(self.name)
        return f"duckdb:///{path}_db?table={self.name}"

    def _postgres(self, path, pieces):
        from adbc_driver_postgresql import dbapi

        url = self.empty_database()
        with (
            dbapi.connect(url.replace("+psycopg2", ""), autocommit=True) as connection,
            connection.cursor() as cursor,
        ):
            cursor.adbc_ingest(self.name, pa.concat_tables(pieces))
        return f"{url}?table={self.name}"
