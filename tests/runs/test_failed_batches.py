"""Batches that failed: their suspect rows, and those that passing ones followed."""

import json
import shlex
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from tests.monitoring.shop import date
from tests.runs.lake import dated, orders


def holed(day):
    batch = orders(day)
    return batch.assign(price=batch["price"].mask(batch.index < 150))


def test_a_failure_that_a_pass_followed_is_warned_of_once(lake):
    lake.load(8, orders(8, 1000))
    lake.load(9)
    first, second = lake.run(9), lake.run(9)
    assert (first.status, f"Warning: orders failed on {date(8)}." in first.err) == (0, True)
    assert (second.status, second.err) == (0, "")
    assert lake.table(9)["failed_earlier"] == [date(8)]


@pytest.mark.parametrize("is_repaired", [False, True])
def test_a_strict_run_fails_until_the_batch_is_settled(lake, is_repaired):
    lake.load(8, orders(8, 1000))
    lake.load(9)
    first, retry = lake.run(9, "--strict", "--json"), lake.run(9, "--strict")
    document = json.loads(first.out)
    assert (first.status, document["passed"], document["tables"][0]["status"]) == (1, False, "failed")
    assert (retry.status, retry.out.split()[0]) == (1, "FAILED")
    if is_repaired:
        lake.load(8)
    else:
        lake.command("", *shlex.split(retry.out.partition("To accept: dc-dask")[2].splitlines()[0]))
    assert lake.run(9, "--strict").status == 0


def test_accepting_one_incident_leaves_a_batch_failed_for_another(lake):
    lake.load(8, orders(8, 1000).assign(weight=lambda batch: batch["weight"] * 1000))
    lake.load(9)
    lake.load(10, orders(10, 1000))
    lake.load(11, orders(11, 1000).assign(weight=lambda batch: batch["weight"] * 1000))
    lake.load(12, orders(12, 1000))
    lake.run(12)
    lake.accept(12)
    assert lake.table(12)["failed_earlier"] == [date(8), date(11)]
    assert "Accepted 1 other failed batch" in lake.accept(12, "--incident").out
    assert lake.monitor().history().set_index("batch_id")["status"][[date(10), date(11)]].tolist() == [
        "accepted",
        "failed",
    ]


def test_the_suspect_rows_of_every_batch_that_still_fails(lake):
    file = lake.folder / "rows.parquet"
    for day in (8, 9, 10):
        lake.load(day, orders(day) if day == 9 else holed(day))
    lake.run(10)
    assert lake.run(10, "--suspect-rows", file).status == 1
    rows = pd.read_parquet(file)
    assert rows.groupby("dc_batch").size().to_dict() == {date(8): 150, date(10): 150}
    assert rows["price"].isna().all()
    lake.load(8)
    lake.accept(10)
    assert lake.run(10, "--suspect-rows", file).status == 0
    assert pd.read_parquet(file).empty


def test_the_suspect_rows_of_a_snapshot_are_those_of_the_latest(empty_lake):
    empty_lake.configure(tables={"prices": {"source": "prices.parquet"}})
    for day in range(8):
        (holed if day >= 6 else orders)(day).to_parquet(empty_lake.folder / "prices.parquet")
        empty_lake.run(day, "--suspect-rows", empty_lake.folder / "rows.csv")
    assert pd.read_csv(empty_lake.folder / "rows.csv")["dc_batch"].tolist() == [date(8)] * 150


@pytest.mark.parametrize(
    ("names", "file", "words"),
    [([], "rows.csv", "for one table"), (["a"], "a/rows.csv", "part of the table")],
)
def test_suspect_rows_are_refused_before_any_work(empty_lake, names, file, words):
    empty_lake.configure(tables={"a": {"source": "a"}, "b": {"source": "b"}})
    run = empty_lake.run(0, *names, "--suspect-rows", empty_lake.folder / file)
    assert (run.status, words in run.err) == (2, True)
    assert not (empty_lake.folder / "drift.db").exists()


def test_suspect_rows_come_from_a_database_under_a_baseline(empty_lake):
    orders(0, rows=2000).to_parquet(empty_lake.folder / "good.parquet")
    with closing(sqlite3.connect(empty_lake.folder / "shop.db")) as shop:
        pd.concat([dated([1]), holed(2).assign(date=date(2))]).to_sql("orders", shop, index=False)
    empty_lake.configure(source="sqlite:///shop.db", table="orders", baseline="good.parquet")
    assert empty_lake.run(2, "--suspect-rows", empty_lake.folder / "rows.csv").status == 1
    assert pd.read_csv(empty_lake.folder / "rows.csv")["date"].tolist() == [date(2)] * 150
