import json

import dask.dataframe as dd
import pytest

import dc_dask
from tests.monitoring.orders import dated


@pytest.fixture(scope="module")
def table():
    table = dated(10, "2024-01-26")
    table.loc[table["date"] == "2024-02-02", "price"] *= 100
    return table


def as_stream(table):
    return dc_dask.Stream(list(table.columns), lambda columns: (table[columns][:7000], table[columns][7000:]))


@pytest.mark.parametrize("form", [lambda table: table, lambda table: dd.from_pandas(table, 3), as_stream])
def test_a_backtest_says_what_a_monitor_would(table, form, tmp_path):
    outcome = dc_dask.backtest(form(table), batch_by="date", until="2024-01-31")
    past = table["date"] <= "2024-01-31"
    baseline = dc_dask.Baseline.fit(table[past], batch_by="date")
    recorded = dc_dask.Monitor(baseline, tmp_path / "drift.db").backfill(table[~past], batch_by="date")
    compared = ["batch_id", "passed", "reason", "step", "level"]
    assert outcome.batches[compared].equals(recorded[compared])
    assert outcome.alarm_rate == 0.25
    assert outcome.causes.values.tolist() == [[["price"], 1, 0.25]]
    assert json.loads(json.dumps(outcome.to_dict(), allow_nan=False))["reference_rows"] == baseline.rows


def test_until_can_be_a_month_or_a_batch_number(table):
    assert len(dc_dask.backtest(table, batch_by="date", until="2024-01").batches) == 4
    loads = table.assign(load=table.index // 2000 + 2).drop(columns="date")
    assert dc_dask.backtest(loads, batch_by="load", until=9).batches["batch_id"].tolist() == ["10", "11"]


@pytest.mark.parametrize(
    ("until", "message"),
    [("2020-01-01", "up to 2020-01-01"), ("2030-01-01", "after 2030-01-01"), ("31/01/2024", "31/01/2024")],
)
def test_a_date_outside_the_table_is_an_error(table, until, message):
    with pytest.raises(ValueError, match=message):
        dc_dask.backtest(table, batch_by="date", until=until)
