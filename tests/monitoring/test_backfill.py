import os
import time

import dask.dataframe as dd
import pandas as pd
import pytest
from dask.callbacks import Callback

import dc_dask
from dc_dask.monitoring import partitions
from dc_dask.sources.opening import open_source
from tests.files.test_remote import s3  # noqa: F401
from tests.monitoring.orders import dated, in_cents, orders


@pytest.fixture
def monitor(baseline, tmp_path):
    return dc_dask.Monitor(baseline, tmp_path / "drift.db")


@pytest.fixture
def computations():
    started = []
    with Callback(start=started.append):
        yield started


@pytest.fixture
def lake(tmp_path):
    (tmp_path / "lake").mkdir()
    for day in (1, 2, 3):
        orders(day).to_parquet(tmp_path / "lake" / f"{day}.parquet")
    return tmp_path / "lake"


def test_a_split_table_is_one_computation_and_equals_single_checks(baseline, history, computations):
    table = dated(6)
    table.loc[table["date"] == "2024-01-04", "price"] *= 100
    together = dc_dask.Monitor(baseline, history)
    rows = together.backfill(
        dd.from_pandas(table.sample(frac=1, random_state=0), 4, sort=False), batch_by="date"
    )
    assert len(computations) == 1
    assert rows["passed"].tolist() == [True, True, True, False, True, True]
    apart = dc_dask.Monitor(baseline, history, name="apart")
    for (day, batch), row in zip(table.groupby("date"), rows.itertuples(), strict=True):
        single = apart.check(batch, day)
        assert (single.reason, single.alpha) == (row.reason, row.level)
        assert single.changed_share == pytest.approx(row.changed_share)
        together.check(batch, day)
    assert len(together.history(superseded=True)) == 6


@pytest.mark.parametrize(("period", "sizes"), [("W", [4, 6]), ("M", [7, 3])])
def test_weeks_and_months(monitor, period, sizes):
    rows = monitor.backfill(dated(10, "2024-01-25", 500), batch_by="date", period=period)
    assert rows["rows"].tolist() == [500 * size for size in sizes]


def test_numbered_batches_come_in_order_and_rows_without_one_are_kept(monitor):
    table = orders(1, 4000).assign(load=pd.array([10, 9, None, 100] * 1000))
    assert monitor.backfill(table, batch_by="Load")["batch_id"].tolist() == ["9", "10", "100", "(null)"]


def test_a_growing_table_adds_only_what_changed(monitor):
    table = dated(4)
    monitor.backfill(table.head(5000), batch_by="date")
    assert monitor.backfill(table, batch_by="date")["new"].tolist() == [False, False, True, True]


def test_separate_tables_are_one_computation_and_keep_their_own_columns(monitor, lake, computations):
    batches = {
        "file": lake / "1.parquet",
        "dask": dd.from_pandas(in_cents(orders(2)), 3),
        "narrow": orders(3).drop(columns="weight"),
        "tiny": orders(4).head(2),
        "reordered": orders(5).iloc[:, ::-1],
        "foreign": pd.DataFrame({"other": [1, 2]}),
    }
    rows = monitor.backfill(batches)
    assert len(computations) == 1
    assert rows["status"].tolist() == ["passed", "failed", "failed", "error", "passed", "failed"]
    assert rows["rows"].tolist() == [2000, 2000, 2000, 2, 2000, 2]
    assert monitor.result("narrow").missing_columns == ["weight"]


def test_a_backfill_runs_on_a_cluster(monitor, lake, client):
    assert monitor.backfill(f"{lake}/*.parquet")["passed"].tolist() == [True] * 3
    assert monitor.backfill({"a": orders(4), "b": in_cents(orders(5))})["passed"].tolist() == [True, False]
    assert monitor.backfill(dd.from_pandas(dated(3), 2), batch_by="date")["passed"].tolist() == [True] * 3


def test_unreadable_files_do_not_stop_the_others(monitor, lake):
    whole = (lake / "1.parquet").read_bytes()
    (lake / "4.parquet").write_bytes(whole[: len(whole) // 2])
    (lake / "0.parquet").write_bytes(whole[:4] + bytes(2000) + whole[2004:])  # opens, and fails when read
    rows = monitor.backfill(f"{lake}/*.parquet")
    assert rows["status"].tolist() == ["error", "passed", "passed", "passed", "error"]
    assert not monitor.backfill(f"{lake}/*.parquet")["new"].any()


def test_only_files_that_were_written_since_are_read_again(monitor, lake, monkeypatch):
    opened = []
    monkeypatch.setattr("dc_dask.sources.files.versions.SETTLING_SECONDS", 0)
    monkeypatch.setattr(
        "dc_dask.monitoring.monitor.open_source", lambda path, **_: opened.append(path) or open_source(path)
    )
    monitor.backfill(f"{lake}/*.parquet")
    opened.clear()
    (lake / "1.parquet").touch()
    in_cents(orders(2)).to_parquet(lake / "2.parquet")
    rows = monitor.backfill(f"{lake}/*.parquet")
    assert len(opened) == 2
    assert rows[["new", "passed"]].values.tolist() == [[False, True], [True, False], [False, True]]
    assert monitor.backfill(f"{lake}/*.parquet")["passed"].tolist() == [True, False, True]
    assert len(opened) == 2


def test_a_rewrite_that_keeps_size_and_time_is_noticed(monitor, tmp_path, monkeypatch):
    monkeypatch.setattr("dc_dask.sources.files.versions.SETTLING_SECONDS", 0)
    path = tmp_path / "day.csv"
    orders(1).to_csv(path, index=False)
    assert monitor.backfill(path)["passed"].all()
    before = path.stat()
    time.sleep(0.02)
    path.write_text(path.read_text().replace("DE", "XX"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not monitor.backfill(path)["passed"].any()


@pytest.mark.services
def test_objects_are_stamped_by_their_contents(monitor, s3):  # noqa: F811
    text = orders(1).to_csv(index=False)
    for day in (1, 2):
        s3.pipe(f"lake/orders/day={day}/part.csv", text.encode())
    assert monitor.backfill("s3://lake/orders/*")["passed"].tolist() == [True, True]
    assert all(partitions.stamp_partitions("s3://lake/orders/*").values())
    s3.pipe("lake/orders/day=2/part.csv", text.replace("DE", "XX").encode())
    assert monitor.backfill("s3://lake/orders/*")[["batch_id", "new", "passed"]].values.tolist() == [
        ["s3://lake/orders/day=1", False, True],
        ["s3://lake/orders/day=2", True, False],
    ]


def test_a_file_that_is_still_settling_is_always_read(lake):
    os.utime(lake / "1.parquet", (time.time() + 600,) * 2)
    assert list(partitions.stamp_partitions(lake / "1.parquet").values()) == [None]


def test_each_matched_folder_is_one_batch_from_any_working_folder(monitor, tmp_path, monkeypatch):
    dated(2).astype({"date": str}).to_parquet(tmp_path / "lake", partition_cols="date")
    orders(9).to_parquet(tmp_path / "lake/date=2024-01-02/more.parquet")
    (tmp_path / "lake/_SUCCESS").touch()
    rows = monitor.backfill(f"{tmp_path}/lake/*")
    assert rows[["batch_id", "rows"]].values.tolist() == [
        [f"{tmp_path}/lake/date=2024-01-01", 2000],
        [f"{tmp_path}/lake/date=2024-01-02", 4000],
    ]
    monkeypatch.chdir(tmp_path / "lake")
    assert monitor.backfill(["date=2024-01-01/", "./date=*"])["new"].tolist() == [False, False]


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        ({}, {}, "no batch"),
        (dated(1).head(0), {"batch_by": "date"}, "no batch"),
        (dated(1), {"batch_by": "day"}, "no column 'day'"),
        (dated(1), {}, "batch_by"),
        ({1: orders(1), "1": orders(2)}, {}, "Two batches"),
        ("nowhere/*.parquet", {}, "nowhere"),
    ],
)
def test_nothing_to_check_is_an_error(monitor, batches, options, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        monitor.backfill(batches, **options)
    assert monitor.history().empty
