"""Times a drift check on each store, beside that store's own read of the same rows.

    python benchmarks/speed_sources.py [--rows 1000000] [--parquet FILE] [--only postgres delta ...]

The table has the columns of TPC-H's `lineitem`, or else is the first rows of `--parquet`. PostgreSQL and
Spark are started here, so both must be installed.
"""

import argparse
import math
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import duckdb
import pyarrow.parquet as pq
from timing import best_seconds, print_header, print_row

import dc_dask
from tests.services import postgres_server
from tests.sources.stores import iceberg_table

FITTED_ROWS = 100_000
FILES = 4
PATIENCE_SECONDS = 4
LINEITEM = """
select range // 4 as orderkey, (random() * 2e5)::bigint as partkey, (random() * 1e4)::bigint as suppkey,
    (range % 4 + 1)::int as linenumber, (1 + random() * 49)::int::decimal(15, 2) as quantity,
    (900 + random() * 1e5)::decimal(15, 2) as extendedprice, (random() / 10)::decimal(15, 2) as discount,
    (random() / 12)::decimal(15, 2) as tax, ['A', 'N', 'R'][1 + (random() * 2)::int] as returnflag,
    ['F', 'O'][1 + random()::int] as linestatus, date '1992-01-01' + (hash(range) % 2500)::int as shipdate,
    shipdate + (random() * 60)::int as commitdate, shipdate + (random() * 30)::int as receiptdate,
    ['NONE', 'COLLECT COD', 'DELIVER IN PERSON'][1 + (random() * 2)::int] as shipinstruct,
    ['AIR', 'MAIL', 'RAIL', 'SHIP', 'TRUCK'][1 + (random() * 4)::int] as shipmode,
    'note ' || left(md5(range::text), 10 + (random() * 22)::int) as comment
from range($rows)
"""


def slices(table):
    step = math.ceil(len(table) / FILES)
    return [table.slice(start, step) for start in range(0, len(table), step)]


def postgres(table, folder, baseline):
    import great_expectations as gx
    from adbc_driver_postgresql import dbapi

    import dc_expectations as dce

    with postgres_server() as url:
        plain = url.replace("+psycopg2", "")
        with dbapi.connect(plain, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("items", table)
            cursor.executescript("vacuum analyze items")

        def read():
            with dbapi.connect(plain) as connection, connection.cursor() as cursor:
                cursor.execute("select * from items")
                cursor.fetch_arrow_table()

        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = {"globally": False}
        asset = context.data_sources.add_postgres("db", connection_string=url).add_table_asset(
            "items", "items"
        )
        batch = asset.add_batch_definition_whole_table("all").get_batch()

        def validate():
            result = batch.validate(dce.ExpectTableToMatchBaseline(baseline=baseline))
            assert result.result["details"]["rows"] == len(table), result

        yield "PostgreSQL, from a suite", validate, "ADBC's read", read
        yield (
            "PostgreSQL, by URL",
            partial(dc_dask.check_drift, f"{url}?table=items", baseline),
            "ADBC's read",
            read,
        )


def spark(table, folder, baseline):
    from pyspark.sql import SparkSession

    def drain(batches):
        for batch in batches:
            yield batch[:0]

    for number, rows in enumerate(slices(table)):
        pq.write_table(rows, folder / f"{number}.parquet")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false").getOrCreate() as session:
        frame = session.read.parquet(str(folder))
        check = partial(dc_dask.check_drift, frame, baseline)
        yield (
            "Spark",
            check,
            "A pass in `mapInArrow`",
            lambda: frame.mapInArrow(drain, frame.schema).collect(),
        )


def delta(table, folder, baseline):
    from deltalake import DeltaTable, write_deltalake

    for rows in slices(table):
        write_deltalake(folder, rows, mode="append")
    check = partial(dc_dask.check_drift, folder, baseline)
    yield "Delta Lake", check, "deltalake's scan", lambda: DeltaTable(folder).scan().read_all()


def iceberg(table, folder, baseline):
    stored = iceberg_table(folder, table.schema)
    for rows in slices(table):
        stored.append(rows)
    check = partial(dc_dask.check_drift, stored, baseline)
    yield "Iceberg", check, "PyIceberg's scan", lambda: stored.scan().to_arrow()


def duck(table, folder, baseline):
    with duckdb.connect(folder / "items.db") as connection:
        connection.from_arrow(table).create("items")

    def read():
        with duckdb.connect(folder / "items.db", read_only=True) as connection:
            connection.table("items").to_arrow_table()

    check = partial(dc_dask.check_drift, f"duckdb:///{folder}/items.db?table=items", baseline)
    yield "DuckDB", check, "DuckDB's read", read


STORES = {"postgres": postgres, "spark": spark, "delta": delta, "iceberg": iceberg, "duckdb": duck}


def main(rows, parquet, only):
    if parquet:
        table = duckdb.read_parquet(parquet).limit(rows).to_arrow_table()
    else:
        table = duckdb.sql(LINEITEM, params={"rows": rows}).to_arrow_table()
    with tempfile.TemporaryDirectory() as temporary:
        baseline = f"{temporary}/items.baseline"
        dc_dask.Baseline.fit(table[:: max(1, len(table) // FITTED_ROWS)]).save(baseline)
        print_header("Store", "Seconds", "Beside", "Ratio")
        for name in only:
            Path(temporary, name).mkdir()
            for store, check, peer, read in STORES[name](table, Path(temporary, name), baseline):
                check()  # the first use imports and compiles
                ours, theirs = (best_seconds(job, patience=PATIENCE_SECONDS) for job in (check, read))
                print_row(store, f"{ours:.2f}", f"{peer}, {theirs:.2f}", f"{ours / theirs:.1f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--parquet")
    parser.add_argument("--only", nargs="+", choices=STORES, default=list(STORES))
    main(**vars(parser.parse_args()))
