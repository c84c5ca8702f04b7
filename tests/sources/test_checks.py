"""Checks, monitors and commands take a table from any store, and judge it as they judge the same rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dc_dask
from dc_dask.monitoring.arrivals import SplitTable
from dc_dask.sources.databases.source import DatabaseSource
from dc_dask.sources.opening import open_source
from tests.sources.stores import DATABASES, LAKES, SPARK


def sales(day, rows=600, factor=1):
    rng = np.random.default_rng(day)
    seconds = np.sort(rng.integers(86_400, size=rows))
    return pa.table(
        {
            "at": (np.datetime64("2024-03-01") + np.timedelta64(day, "D") + seconds.astype("m8[s]")).astype(
                "M8[us]"
            ),
            "price": rng.lognormal(3, 0.5, rows).round(2) * factor,
            "shop": rng.choice(["DE", "US", None], rows).tolist(),
            "code": pa.array(2**62 + rng.integers(3, size=rows), mask=np.arange(rows) >= rows - 20),
        }
    )


@pytest.fixture(scope="module")
def baseline():
    return dc_dask.Baseline.fit(pa.concat_tables(map(sales, range(3))), types={"code": "category"})


def fingerprint(table, baseline):
    def job(columns):
        return (yield baseline.scan(columns, fingerprint=True))

    return dc_dask.run_job(table, job).fingerprint


@pytest.mark.parametrize("store", [*LAKES, *DATABASES, SPARK], indirect=True)
def test_a_check_sees_the_very_same_cells(store, baseline):
    pieces = [sales(3, factor=100), sales(4, factor=100)]
    table, frame = store.write(*pieces), pa.concat_tables(pieces)
    assert fingerprint(table, baseline) == fingerprint(frame, baseline)
    assert dc_dask.check_drift(table, baseline).drifted_columns == ["price"]


@pytest.mark.parametrize("store", ["delta", "sqlite", SPARK], indirect=True)
def test_a_monitor_splits_a_stored_table(store, baseline, tmp_path):
    table = store.write(sales(3), sales(4, factor=100), sales(5))
    rows = dc_dask.Monitor(baseline, tmp_path / "drift.db").backfill(table, batch_by="at")
    assert rows[["batch_id", "passed"]].to_numpy().tolist() == [
        ["2024-03-04", True],
        ["2024-03-05", False],
        ["2024-03-06", True],
    ]


@pytest.mark.parametrize("store", ["iceberg", "sqlite"], indirect=True)
def test_the_commands_take_a_stored_table(store, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    past, today = store.write(sales(0), sales(1)), store.write(sales(3, factor=100))
    assert command("baseline -o b.baseline", past).status == 0
    drift = command("drift --html drift.html", today, "--baseline", past)
    assert (drift.status, "price" in drift.out) == (1, True)
    assert command("independence --x price --y shop", today).status == 0
    assert command("monitor -b b.baseline --batch-by at --name days", past).status == 0
    assert command("monitor -b b.baseline --name whole", today).status == 1


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
@pytest.mark.parametrize("batch_by", ["at", "load"])
def test_each_later_round_fetches_only_its_own_batches(store, monkeypatch, batch_by):
    days = [sales(day, 10 + day).append_column("load", [[day + 8] * (10 + day)]) for day in range(5)]
    fetched, blocks = [], DatabaseSource.blocks

    def counted(*arguments):
        found = list(blocks(*arguments))
        fetched.append(sum(map(len, found)))
        return found

    monkeypatch.setattr(DatabaseSource, "blocks", counted)
    split = SplitTable.of(open_source(store.write(*days)), batch_by, "D", False)
    rounds = split.summarize(lambda columns: dc_dask.Scan([], len, int.__add__), 2)
    assert [list(each.values()) for each in rounds] == [[10, 11], [12, 13], [14]]
    assert fetched == [60, 25, 14]


def test_rounds_keep_the_rows_that_name_no_batch():
    frame = pd.DataFrame({"day": [f"2024-03-0{day}" for day in (1, 2, 2, 3, 3, 3)] + [None, "soon"] * 2})
    split = SplitTable.of(open_source(frame), "day", "D", False)
    rounds = split.summarize(lambda columns: dc_dask.Scan([], len, int.__add__), 1)
    assert list(rounds) == [{"2024-03-01": 1}, {"2024-03-02": 2}, {"2024-03-03": 3}, {"(null)": 4}]
