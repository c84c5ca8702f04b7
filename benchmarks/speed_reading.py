"""Times a drift check beside only reading the same rows, and the command beside only importing pandas.

    python benchmarks/speed_reading.py LINEITEM.parquet

The file is TPC-H's `lineitem` at scale 1. Any large Parquet file will do.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import duckdb
import pyarrow.parquet as pq
from timing import best_seconds, make_table, print_header, print_row

import dc_dask
from dc_dask.sources.files.versions import SETTLING_SECONDS

TEXT_ROWS, COMMAND_ROWS, TINY_PARTITIONS = 1_000_000, 1000, 5000


def compare(job, table, beside, read, baseline=None):
    check = partial(dc_dask.check_drift, table, baseline or dc_dask.Baseline.fit(table))
    assert check().passed
    ours, theirs = best_seconds(check, 5), best_seconds(read, 5)
    print_row(job, f"{ours:.2f}", f"{beside}, {theirs:.2f}", f"{ours / theirs:.1f}×")


def files(parquet, folder):
    compare("Parquet", parquet, "PyArrow's read", partial(pq.read_table, parquet))
    rows = duckdb.read_parquet(parquet).limit(TEXT_ROWS)
    frame = rows.df()
    compare("A million rows in pandas", frame, "`describe`", partial(frame.describe, include="all"))
    for name, suffix in {"JSON Lines": "jsonl", "CSV": "csv"}.items():
        path = f"{folder}/rows.{suffix}"
        duckdb.execute(f"copy rows to '{path}'")
        time.sleep(SETTLING_SECONDS)
        compare(f"Those as {name}", path, "DuckDB's read", partial(read_with_duckdb, path))


def read_with_duckdb(path):
    return duckdb.sql(f"from '{path}'").to_arrow_table()


def tiny_partitions():
    frame = dd.from_pandas(make_table(1, 10**6, 10), TINY_PARTITIONS).persist()
    # A function of our own keeps Dask from answering out of its metadata.
    lengths = frame.map_partitions(lambda part: len(part)).compute
    baseline = dc_dask.Baseline.fit(make_table(0, 10**5, 10))
    compare(f"{TINY_PARTITIONS:,} partitions of 200 × 10", frame, "`map_partitions(len)`", lengths, baseline)


def command(parquet, folder):
    def python(*arguments, cache="used"):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / cache)}
        subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
        )

    duckdb.read_parquet(parquet).limit(COMMAND_ROWS).to_csv(f"{folder}/few.csv")
    python("-m", "dc_dask", "baseline", "few.csv", "-o", "few.baseline")
    drift = partial(python, "-m", "dc_dask", "drift", "few.csv", "--baseline", "few.baseline")
    ours, theirs = best_seconds(drift, 5), best_seconds(partial(python, "-c", "import pandas, pyarrow"), 5)
    beside = f"Importing pandas and PyArrow, {theirs:.2f}"
    print_row(
        f"`dc-dask drift`, {COMMAND_ROWS:,} rows of CSV", f"{ours:.2f}", beside, f"{ours / theirs:.1f}×"
    )
    first = best_seconds(partial(drift, cache="empty"), 0)
    print_row(
        "Its first use, which compiles",
        f"{first:.2f}",
        f"Later uses, {ours:.2f}",
        f"{first - ours:.1f} s more",
    )


if __name__ == "__main__":
    print_header("Job", "Seconds", "Beside", "Ratio")
    with tempfile.TemporaryDirectory() as temporary:
        files(sys.argv[1], Path(temporary))
        tiny_partitions()
        command(os.path.abspath(sys.argv[1]), Path(temporary))
