"""Tables and queries in SQLite, DuckDB and PostgreSQL."""

import datetime as dt
import os
import sys
import time
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from urllib.parse import urlencode

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

import dc_dask
from dc_dask.execution.graph import Graph
from dc_dask.sources import records
from dc_dask.sources.calendar import value_labels
from dc_dask.sources.databases import source as databases
from dc_dask.sources.opening import open_source
from dc_dask.sources.source import ChangedWhileReadError
from tests.files.reading import cells_of, rows_of
from tests.sources.stores import DATABASES, POSTGRES, execute, table_name

ROWS = 3000


def numbered(store):
    return store.write(pa.table({"n": range(ROWS), "note": ["x" * 50] * ROWS}))


def labels_of(table):
    found = {name: value_labels(cells) for name, cells in rows_of(table).items()}
    return {name: [texts[index] for index in indices] for name, (indices, texts) in found.items()}


@pytest.mark.parametrize("store", DATABASES, indirect=True)
def test_a_table_or_a_query_is_named_by_keyword_or_in_the_url(store):
    url = store.empty_database()
    odd = '"Odd.name ""; --"'
    schema = "public" if store.kind == "postgres" else "main"
    execute(url, f'CREATE TABLE {odd} ("a ""b"" %s :c ?" INTEGER)', f"INSERT INTO {odd} VALUES (1), (2)")
    query = f"""SELECT "a ""b"" %s :c ?" + 1 AS n FROM {odd} WHERE 'a&b' LIKE '%b'"""
    for table in (dc_dask.open_table(url, table=odd), f"{url}?{urlencode({'table': f'{schema}.{odd}'})}"):
        assert cells_of(table) == {'a "b" %s :c ?': [1, 2]}
    for table in (
        dc_dask.open_table(url, query=f"{query};\n"),
        open_source(url, None, f"{query} -- a comment"),
        f"{url}?{urlencode({'query': query})}",
        [f"{url}?query={query}"],
    ):
        assert cells_of(open_source(table).between("n", 3)) == {"n": [3]}


@pytest.mark.parametrize("store", DATABASES, indirect=True)
def test_nothing_can_be_written(store):
    url = numbered(store)
    table, database = table_name(url), url.partition("?")[0]
    queries = [
        f"DELETE FROM {table} RETURNING n",
        f"SELECT 1) AS a; DELETE FROM {table}; SELECT * FROM (SELECT 1",
    ]
    if store.kind == "postgres":
        execute(url, f"CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM {table} RETURNING 1'")
        queries.append("SELECT wipe()")
    for query in queries:
        with pytest.raises(ValueError, match="Cannot read the query of"):
            rows_of(database, query=query)
    assert len(rows_of(url)) == ROWS


@pytest.mark.parametrize("store", DATABASES, indirect=True)
def test_what_is_gone_is_named(store):
    url = numbered(store)
    opened = dc_dask.open_table(url)
    execute(url, f"ALTER TABLE {table_name(url)} DROP COLUMN note")
    with pytest.raises(ValueError, match=rf"(?s)Cannot read table {table_name(url)} of .*note"):
        rows_of(opened)
    with pytest.raises(ValueError, match=r"Cannot read table \w+_old of"):
        dc_dask.open_table(f"{url}_old")
    execute(url, f"DELETE FROM {table_name(url)}")
    assert (cells_of(url), open_source(url).stamps("n")) == ({"n": []}, {})


@pytest.mark.parametrize("store", ["duckdb", POSTGRES], indirect=True)
def test_an_error_after_the_first_rows_is_not_taken_for_the_end(store):
    url = store.empty_database()
    execute(url, "SELECT 1")
    cell = "CASE WHEN n < 300000 THEN '1' ELSE n || 'x' END"
    query = f"SELECT CAST({cell} AS int) FROM generate_series(1, 300000) AS s(n)"
    with pytest.raises(ValueError, match="300000x"):
        rows_of(url, query=query)


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_a_missing_file_is_not_made(tmp_path, kind):
    with pytest.raises(FileNotFoundError, match="There is no database at"):
        dc_dask.open_table(f"{kind}:///{tmp_path}/absent.db", table="t")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("sqlite:///t.db", {}, "Name one table or one query"),
        ("sqlite:///t.db?table=a", {"query": "select 1"}, "Name one table or one query"),
        ("sqlite:///t.db", {"table": "main."}, "not a name"),
        ("sqlite:///t.db?mode=rwc&table=a", {}, "no option but"),
        ("sqlite://t.db?table=a", {}, "sqlite:///relative/path"),
        ("t.db", {"table": "a"}, "go with the URL of a database"),
        (["sqlite:///t.db?table=a"] * 2, {}, "can't be joined"),
        ("mysql://me:secret@127.0.0.1/shop", {"table": "a"}, "mysql:// URL can't be read"),
        ("postgresql://me:se@cret@127.0.0.1/shop", {"table": "a"}, "%40"),
        ("postgresql://me:secret@127.0.0.1:port/shop", {"table": "a"}, "not of the form"),
    ],
)
def test_bad_urls_are_explained(tmp_path, monkeypatch, source, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.db").touch()
    with pytest.raises(ValueError, match=message) as caught:
        dc_dask.open_table(source, **options)
    assert "cret" not in str(caught.value)


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    (tmp_path / "delta" / "_delta_log").mkdir(parents=True)
    (tmp_path / "t.db").touch()
    for module, extra, source in [
        ("deltalake", "delta", tmp_path / "delta"),
        ("pyiceberg.table", "iceberg", tmp_path / "v1.metadata.json"),
        ("duckdb", "duckdb", f"duckdb:///{tmp_path}/t.db?table=t"),
        ("adbc_driver_postgresql.dbapi", "postgres", f"postgresql:///shop?host={tmp_path}&table=t"),
    ]:
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ImportError, match=rf"dc-dask\[{extra}\]"):
            dc_dask.open_table(source)


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("postgresql://me:secret@db/shop?table=public.users", "postgresql://***@db/shop?table=public.users"),
        ("postgresql://db/shop?table=users&password=secret", "postgresql://db/shop?***"),
        ("postgresql://db/shop?query=select 1&password=secret", "postgresql://db/shop?*** 1&password=***"),
    ],
)
def test_a_url_shows_its_table_but_no_password(text, safe):
    assert dc_dask.redact(text) == safe


@pytest.mark.parametrize("store", [POSTGRES], indirect=True)
def test_the_password_shows_nowhere(store):
    password = "s3cret '\\%zz/@"
    url = sa.make_url(numbered(store)).set(password=password)
    source = open_source(url.render_as_string(hide_password=False))
    graph = Graph()
    graph.task("read", list, *source.parts(graph, ["n"]))
    shown = [repr(source), repr(source.table()), repr(source.between("n", 1)), repr(graph.tasks())]
    for broken in (url.set(database="absent"), url.update_query_dict({"sslmode": "maybe"})):
        with pytest.raises(ValueError, match=r"absent|maybe") as caught:
            dc_dask.open_table(broken.render_as_string(hide_password=False))
        shown += traceback.format_exception(caught.value)
    assert not any("s3cret" in text for text in shown)


CODE = uuid.UUID(int=2**100 + 200)
TYPES = {
    "DECIMAL(6, 2)": ("1.10", pa.array([Decimal("1.10")])),
    "DECIMAL(20, 0)": (str(10**19 + 1), pa.array([Decimal(10**19 + 1)])),
    "BIGINT": (str(2**63 - 1), pa.array([2**63 - 1])),
    "REAL": ("0.1", pa.array([0.1], pa.float32())),
    "BOOLEAN": ("true", pa.array([True])),
    "UUID": (f"'{CODE}'", pa.array([CODE.bytes], pa.binary(16))),
    "JSON": ("""'{"b": [1, 2], "a": "x"}'""", pa.array([{"a": "x", "b": [1, 2]}])),
    "INTEGER[]": ("ARRAY[1, NULL]", pa.array([[1, None]])),
    "INTEGER[][]": ("ARRAY[[1, 2], [3, 4]]", pa.array([[[1, 2], [3, 4]]])),
    "DECIMAL(3, 2)[]": ("ARRAY[1.50]", pa.array([[Decimal("1.50")]])),
    "TIMESTAMPTZ": ("'2024-03-01 01:00:00+02'", pa.array([dt.datetime(2024, 2, 29, 23, tzinfo=dt.UTC)])),
    "TIMESTAMP": ("'infinity'", pa.array([dt.datetime(9999, 12, 31)])),
    "DATE": ("'-infinity'", pa.array([dt.date(1, 1, 1)])),
    "TIME": ("'06:30:00'", pa.array([dt.time(6, 30)])),
    "TIMETZ": ("'06:30:00+02'", pa.array([dt.time(6, 30)])),
    "INTERVAL": ("'1 month 2 days 3.5 seconds'", pa.array([dt.timedelta(32, 3.5)])),
    "BYTEA": ("'ab'", pa.array([b"ab"])),
    "mood": ("'glad'", pa.array(["glad"])),
}
OWN_TYPES = {
    "duckdb": {
        "HUGEINT": (str(2**127 - 1), pa.array([str(2**127 - 1)])),
        "VARIANT": ("{'x': 1}", pa.array([{"x": 1}])),
        "STRUCT(x INTEGER)": ("{'x': 1}", pa.array([{"x": 1}])),
        "MAP(TEXT, INTEGER)": ("MAP {'k': 1}", pa.array([{"k": 1}])),
    },
    "postgres": {
        "NUMERIC": ("1.50", pa.array([1.5])),
        "NUMERIC(5, 1)": ("'NaN'", pa.array([None], pa.float64())),
        "MONEY": ("1.5", pa.array([1.5])),
        "JSONB": ("""'"word"'""", pa.array(["word"])),
        "INET": ("'192.0.2.1'", pa.array(["192.0.2.1"])),
        "UUID[]": (f"'{{{CODE}}}'", pa.array([[str(CODE)]])),
        "pair": ("ROW(1, 'a')", pa.array([{"x": 1, "y": "a"}])),
    },
}


@pytest.mark.parametrize("store", ["duckdb", POSTGRES], indirect=True)
def test_each_type_reads_as_it_does_from_parquet(store, tmp_path):
    url, types = store.empty_database(), TYPES | OWN_TYPES[store.kind]
    execute(
        url,
        "CREATE TYPE mood AS ENUM ('glad')",
        *(["CREATE TYPE pair AS (x int, y text)"] if store.kind == "postgres" else []),
        "CREATE TABLE typed ({})".format(", ".join(f'"{kind}" {kind}' for kind in types)),
        f"INSERT INTO typed VALUES ({', '.join(cell for cell, _ in types.values())})",
        "INSERT INTO typed DEFAULT VALUES",
    )
    columns = {kind: pa.concat_arrays([cells, pa.nulls(1, cells.type)]) for kind, (_, cells) in types.items()}
    pq.write_table(pa.table(columns), tmp_path / "typed.parquet")
    source, expected = open_source(url, "typed"), labels_of(tmp_path / "typed.parquet")
    assert labels_of(source) == expected
    for kind in ("UUID", "BOOLEAN", "DECIMAL(6, 2)", "DECIMAL(20, 0)", "mood", "REAL", "DATE", "TIMESTAMP"):
        assert source.stamps(kind).keys() == set(expected[kind]), kind
        assert len(rows_of(source.among(kind, expected[kind][:1]), [kind])) == 1, kind


@pytest.mark.services
def test_a_database_in_another_encoding_gives_its_text(postgres_url):
    engine = sa.create_engine(postgres_url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    url = str(engine.url.set(database="latin"))
    execute(url, "CREATE TABLE towns (name char(10))", "INSERT INTO towns VALUES ('Köln'), ('Bonn')")
    assert cells_of(open_source(url, "towns").among("name", ["Köln"])) == {"name": ["Köln"]}


@pytest.mark.parametrize("store", ["sqlite", "duckdb"], indirect=True)
def test_spellings_that_a_collation_joins_are_stamped_apart(store):
    url = store.empty_database()
    execute(url, "CREATE TABLE t (shop TEXT COLLATE NOCASE)", "INSERT INTO t VALUES ('de'), ('DE')")
    assert sorted(open_source(url, "t").stamps("shop")) == ["DE", "de"]


@pytest.mark.parametrize("store", ["duckdb"], indirect=True)
def test_nanoseconds_take_any_bounds_and_no_zone_from_the_machine(store):
    times = pa.array([dt.datetime(2024, 3, 1)], pa.timestamp("ns"))
    url = store.write(pa.table({"at": times}))
    execute(url, f"ALTER TABLE {store.name} ADD zoned TIMESTAMPTZ_NS DEFAULT '2024-03-01 01:00:00+02'")
    source = open_source(url)
    assert len(rows_of(source.between("at", "1500-01-01", "2999-01-01"))) == 1
    assert rows_of(source.between("at", "2999-01-01")).empty
    assert rows_of(source)["zoned"].dtype.pyarrow_dtype == pa.timestamp("ns", "UTC")


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_each_cell_of_a_mixed_column_is_read_by_itself(store, monkeypatch):
    monkeypatch.setattr(records, "LARGEST_BLOCK_ROWS", 2)
    monkeypatch.setattr(records, "SMALLEST_BLOCK_ROWS", 2)
    url = store.empty_database()
    cells = ["NULL", "NULL", 2**62 + 1, 7, 1.5, 2.0, "'error'", 3, "x'6162'", "'3.0'"]
    execute(url, "CREATE TABLE t (a)", f"INSERT INTO t VALUES {', '.join(f'({cell})' for cell in cells)}")
    source = open_source(url, "t")
    assert labels_of(source)["a"] == [
        "(null)",
        "(null)",
        str(2**62 + 1),
        "7",
        "1.5",
        "2",
        "error",
        "3",
        "ab",
        "3",
    ]
    assert labels_of(source.among("a", [3, "ab"]))["a"] == ["3", "ab", "3"]
    assert labels_of(source.between("a", 2, 7))["a"] == ["2", "3", "3"]


@pytest.mark.parametrize("store", DATABASES, indirect=True)
def test_text_in_any_spelling_of_a_day_is_in_that_day(store):
    day = [
        "2024-03-02",
        "2024-03-02 23:30:00-08:00",
        "2024/03/02",
        "2 Mar 2024",
        " 2024-03-02T01:00",
        "20240302",
    ]
    source = open_source(
        store.write(pa.table({"at": [*day, "2024-03-01T23:00", "2024-03-02 99:00", "soon"]}))
    )
    assert cells_of(source.between("at", "2024-03-02", "2024-03-03"))["at"] == day
    words = ["N/A", "  (null) ", "", None]
    assert (
        cells_of(open_source(store.write(pa.table({"at": day + words}))).among("at", [None]))["at"] == words
    )
    assert sorted(source.stamps("at")) == ["(null)", "2024-03-01", "2024-03-02"]


@pytest.mark.parametrize("store", DATABASES, indirect=True)
def test_a_stamp_changes_with_any_cell_of_its_batch(store):
    days = [dt.date(2024, 3, day) for day in (1, 2, 2)]
    url = store.write(pa.table({"day": days, "n": [1, 2, 3], "shop": ["DE", "DE", "DK"], "price": [0.1] * 3}))
    source, table = open_source(url), table_name(url)
    for change in [
        f"UPDATE {table} SET shop = CASE shop WHEN 'DE' THEN 'DK' ELSE 'DE' END WHERE n > 1",
        f"UPDATE {table} SET price = 0.10000000000000002 WHERE n = 2",
        f"UPDATE {table} SET shop = NULL WHERE n = 2",
        f"INSERT INTO {table} SELECT * FROM {table} WHERE n = 2",
        f"DELETE FROM {table} WHERE n = 2",
    ]:
        stamp, stamps = source.stamp(), source.stamps("day")
        assert (source.stamp(), source.stamps("day")) == (stamp, stamps)
        execute(url, change)
        assert [day for day, token in source.stamps("day").items() if token != stamps[day]] == ["2024-03-02"]
        assert source.stamp() is None if store.kind == "postgres" else source.stamp() not in (None, stamp)
    execute(url, f"CREATE VIEW of_{table} AS SELECT * FROM {table}")
    assert open_source(url.partition("?")[0], f"of_{table}").stamp() is None


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(databases, "PART_CELLS", ROWS // 4)
    monkeypatch.setattr("dc_dask.sources.databases.sqlite.on_cluster", lambda: True)


def read_parts(source):
    graph = Graph()
    return [pd.concat([*part(), pd.DataFrame()]) for part in source.parts(graph, ["n"])]


@pytest.mark.parametrize("store", DATABASES, indirect=True)
def test_workers_read_each_row_once(store, client, small_parts):
    def job(columns):
        def summarize(block):
            return [(os.getpid(), list(block.index), block["n"].tolist())]

        return (yield dc_dask.Scan(["n"], summarize, list.__add__, numbered=True))

    url = numbered(store)
    execute(url, f"DELETE FROM {table_name(url)} WHERE n BETWEEN 1000 AND 1999")
    readers, positions, cells = zip(*dc_dask.run_job(open_source(url).between("n", 5), job), strict=True)
    kept = [*range(5, 1000), *range(2000, ROWS)]
    assert [cell for part in cells for cell in part] == kept
    assert [position for part in positions for position in part] == list(range(len(kept)))
    assert len(readers) > 2
    assert os.getpid() not in readers


@pytest.mark.parametrize("store", DATABASES, indirect=True)
def test_what_has_no_places_is_read_in_one_part(store, small_parts):
    url = numbered(store)
    table, database = table_name(url), url.partition("?")[0]
    statements = {"view": f"CREATE VIEW view_{table} AS SELECT * FROM {table}"}
    if store.kind != "postgres":
        statements["own"] = f"CREATE TABLE own_{table} AS SELECT n, NULL AS RowId FROM {table}"
    if store.kind == "sqlite":
        statements["bare"] = f"CREATE TABLE bare_{table} (n PRIMARY KEY) WITHOUT ROWID"
    execute(url, *statements.values())
    if store.kind == "sqlite":
        execute(url, f"INSERT INTO bare_{table} SELECT n FROM {table}")
    sources = [open_source(database, f"{kind}_{table}") for kind in statements]
    for source in [*sources, open_source(database, query=f"SELECT * FROM {table}")]:
        with source.steady() as steady:
            assert list(map(len, read_parts(steady))) == [ROWS]


@pytest.mark.parametrize("store", [POSTGRES], indirect=True)
def test_parts_share_a_snapshot_while_the_table_is_written(store, small_parts):
    url, table = numbered(store), f"parted_{store.name}"
    execute(
        url,
        f"CREATE TABLE {table} (LIKE {store.name}) PARTITION BY RANGE (n)",
        f"CREATE TABLE {table}_a PARTITION OF {table} FOR VALUES FROM (0) TO (500)",
        f"CREATE TABLE {table}_b PARTITION OF {table} DEFAULT",
        f"INSERT INTO {table} SELECT * FROM {store.name}",
    )
    with open_source(url.partition("?")[0], table).steady() as steady:
        execute(url, f"UPDATE {table} SET n = -n")  # every row moves
        parts = read_parts(steady)
    assert len(parts) > 2
    assert sorted(pd.concat(parts)["n"]) == list(range(ROWS))
    execute(url, "SET lock_timeout = '30s'", f"DROP TABLE {table}")  # no session was left holding it


@pytest.mark.parametrize("store", [POSTGRES], indirect=True)
def test_a_reload_that_waits_for_the_parts_does_not_hang_them(store, small_parts, monkeypatch):
    monkeypatch.setattr("dc_dask.sources.databases.postgres.PART_LOCK_MILLISECONDS", 20)
    url, compute = numbered(store), Graph.compute
    reload = [f"TRUNCATE {store.name}", f"INSERT INTO {store.name} VALUES (-1, 'new')"]

    def compute_behind_the_reload(*given, **options):
        pool.submit(execute, url, *reload)
        while execute(url, "SELECT count(*) FROM pg_locks WHERE NOT granted") == [(0,)]:
            time.sleep(0.01)
        return compute(*given, **options)

    monkeypatch.setattr(Graph, "compute", compute_behind_the_reload)
    with ThreadPoolExecutor(1) as pool:
        assert cells_of(url, ["n"]) == {"n": [-1]}


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_file_that_is_written_between_parts_is_read_again_whole(store, small_parts, monkeypatch):
    url = numbered(store)
    move = f"UPDATE {table_name(url)} SET rowid = rowid + 5000 WHERE n = 0"
    with pytest.raises(ChangedWhileReadError), open_source(url).steady():
        execute(url, move)
    compute = Graph.compute
    monkeypatch.setattr(
        Graph, "compute", lambda *given, **options: execute(url, move) or compute(*given, **options)
    )
    assert sorted(cells_of(url, ["n"])["n"]) == list(range(ROWS))
