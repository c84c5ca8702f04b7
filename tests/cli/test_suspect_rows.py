"""`--suspect-rows` and `--segment-by`."""

import csv

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from dc_dask.cli.app import app

NOTES = ["=1+1", "@home", "-2+3", "-5", "café", " =A1"]


def orders(day, broken=False, rows=900):
    rng = np.random.default_rng(day)
    table = pd.DataFrame(
        {
            "date": f"2024-01-{day:02}",
            "country": rng.choice(["DE", "US", "FR"], rows),
            "price": rng.lognormal(3, 0.4, rows).round(2),
            "=note": rng.choice(NOTES, rows),
            "weight": rng.normal(size=rows),
        }
    )
    return table.assign(price=table.price.mask(broken & (table.country == "DE"), -999))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    orders(1).to_parquet("good.parquet")
    orders(2, broken=True).to_parquet("bad.parquet")
    return lambda line: CliRunner().invoke(app, line.split())


def test_text_in_the_csv_stays_text(run):
    assert run("baseline good.parquet -o b.baseline --segment-by country").exit_code == 0
    done = run("drift bad.parquet -b b.baseline --suspect-rows rows.csv")
    with open("rows.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert done.exit_code == 1
    assert f"Wrote {len(rows)} suspect rows" in done.output
    assert header == ["dc_reason", "date", "country", "price", "'=note", "weight"]
    assert len(rows) == (orders(2).country == "DE").sum()
    assert {float(row[3]) for row in rows} == {-999}
    assert {row[4] for row in rows} == {"'=1+1", "'@home", "'-2+3", "-5", "café", "' =A1"}


@pytest.mark.parametrize(("name", "read"), [("rows.csv", pd.read_csv), ("rows.parquet", pd.read_parquet)])
def test_a_pass_empties_the_file_of_an_earlier_failure(run, name, read):
    run(f"drift bad.parquet -b good.parquet --suspect-rows {name}")
    assert len(read(name))
    assert run(f"drift good.parquet -b good.parquet --suspect-rows {name}").exit_code == 0
    assert read(name).empty


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bad.parquet", "is an input"),
        ("other.parquet", "would be overwritten"),
        ("other.csv", "would be overwritten"),
        ("bad-rows.parquet", "part of the table"),
        ("rows.xlsx", "a .csv or .parquet file"),
    ],
)
def test_no_other_file_is_replaced(run, name, words):
    orders(3).to_parquet("other.parquet")
    orders(3).to_csv("other.csv")
    done = run(f"drift bad*.parquet -b good.parquet --suspect-rows {name}")
    assert done.exit_code != 0
    assert words in done.output + str(done.exception)
    assert len(pd.read_parquet("other.parquet")) == len(pd.read_csv("other.csv")) == 900


@pytest.mark.parametrize("batches", ["lake/*.parquet", "lake --batch-by date"])
def test_a_monitor_writes_the_rows_of_every_batch_that_still_fails(run, tmp_path, batches):
    (tmp_path / "lake").mkdir()
    for day in range(1, 9):
        orders(day, broken=day in (6, 8)).to_parquet(f"lake/2024-01-{day:02}.parquet")
    assert run(f"monitor {batches} --suspect-rows rows.parquet").exit_code == 1
    rows = pd.read_parquet("rows.parquet")
    assert rows.groupby("date").size().to_dict() == {
        f"2024-01-0{day}": (orders(day).country == "DE").sum() for day in (6, 8)
    }
    assert all(date in batch for date, batch in zip(rows.date, rows.dc_batch, strict=True))
    assert set(rows["=note"]) == set(NOTES)
