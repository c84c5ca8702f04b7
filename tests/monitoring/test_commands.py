import json
import os
from pathlib import Path

import pytest

from dc_dask.cli import main
from tests.monitoring.orders import dated, in_cents, orders
from tests.monitoring.shop import date, dearer, past, sales

MONITOR = ("monitor", "lake/*.parquet", "--baseline", "orders.baseline", "--history", "drift.db")


@pytest.fixture
def run(baseline, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    baseline.save("orders.baseline")
    os.mkdir("lake")
    for day in (1, 2):
        orders(day).to_parquet(f"lake/{day}.parquet")

    def command(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(arguments)
        out, err = capsys.readouterr()
        assert "Traceback" not in err
        return stopped.value.code, out, err

    return command


def test_the_exit_status_covers_recorded_partitions(run):
    assert run(*MONITOR)[0] == 0
    in_cents(orders(3)).to_parquet("lake/3.parquet")
    assert run(*MONITOR)[0] == 1
    orders(4).to_parquet("lake/4.parquet")
    status, out, _ = run(*MONITOR)
    assert status == 1
    assert "3.parquet (recorded): " in out
    assert "4 batches: 3 passed, 1 failed; 3 already recorded." in out
    orders(3).to_parquet("lake/3.parquet")
    assert run(*MONITOR)[0] == 0


def test_a_partition_that_cannot_be_checked_gives_status_2_every_time(run):
    Path("lake/3.parquet").write_bytes(b"PAR1 cut short")
    for _ in range(2):
        status, out, err = run(*MONITOR, "--json")
        document = json.loads(out)
        assert (status, document["passed"]) == (2, False)
        assert [row["status"] for row in document["batches"]] == ["passed", "passed", "error"]
        assert "3.parquet" in err


def test_matches_can_be_joined_or_split(run):
    (row,) = json.loads(run(*MONITOR, "--batch-id", "week 1", "--json")[1])["batches"]
    assert (row["batch_id"], row["rows"], row["level"]) == ("week 1", 4000, 0.025)
    dated(3).to_csv("days.csv", index=False)
    _, out, _ = run("monitor", "days.csv", *MONITOR[2:], "--batch-by", "date", "--json")
    assert [row["batch_id"] for row in json.loads(out)["batches"]] == [
        "2024-01-01",
        "2024-01-02",
        "2024-01-03",
    ]


def test_a_report_needs_no_baseline_and_shows_every_monitor(run):
    run(*MONITOR, "--name", "east", "--html", "east.html")
    run(*MONITOR, "--name", "west")
    os.remove("orders.baseline")
    assert run("report", "--history", "drift.db", "-o", "out/all.html")[0] == 0
    page = Path("out/all.html").read_text(encoding="utf-8")
    assert "Drift report: east</h1>" in page
    assert "Drift report: west</h1>" in page
    assert run("report", "--name", "east")[0] == 0
    assert Path("drift.html").read_bytes() == Path("east.html").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("report", "--history", "typo.db"), "no history at"),
        (("report", "--name", "typo"), "only default"),
        (("report", "-o", "./drift.db"), "the history itself"),
        (("monitor", "typo/*.csv", *MONITOR[2:]), "typo"),
        ((*MONITOR, "--batch-id", "a", "--batch-by", "b"), "not both"),
    ],
)
def test_mistakes_are_named_and_change_nothing(run, arguments, message):
    run(*MONITOR)
    files, stored = sorted(os.listdir()), Path("drift.db").read_bytes()
    status, _, err = run(*arguments)
    assert status == 2
    assert message in err
    assert (sorted(os.listdir()), Path("drift.db").read_bytes()) == (files, stored)


def test_a_backtest_names_the_columns_and_records_nothing(run):
    table = dated(8)
    table.loc[table["date"] == "2024-01-08", "weight"] *= 1000
    table.to_parquet("days.parquet")
    files = sorted(os.listdir())
    status, out, _ = run("backtest", "days.parquet", "--batch-by", "date", "--until", "2024-01-04")
    assert status == 0
    assert "4 batches: 3 passed, 1 failed" in out
    assert ["weight", "1", "25%"] in [line.split() for line in out.splitlines()]
    assert sorted(os.listdir()) == files


def test_a_monitor_that_learns_from_first_run_to_acceptance(run):
    def load(day, factor=1):
        dearer(sales(day), factor).to_parquet(f"lake/date={date(day)}.pq")

    watch = ("monitor", "lake/date=*", "--name", "shop")
    for day in range(21):
        load(day, 100 if day == 4 else 1)
    status, out, _ = run(*watch, "--learn", "--private", "sku", "--key", "order")
    assert (status, out.splitlines()[-1]) == (0, "Learned from 20 batches, and left out 1.")
    load(21, 3)
    status, out, _ = run(*watch)
    assert (status, "price: median" in out, "1 failed, 21 learned" in out) == (1, True, True)
    assert run("accept", "shop", "2024-03-01")[0] == 2
    assert run("accept", "shop", date(21), "--lasting", "--note", "new prices")[0] == 0
    load(22, 3)
    assert run(*watch)[0] == 0
    load(23)
    assert run(*watch)[0] == 1


@pytest.mark.parametrize("name", ["lake/3.parquet", "3.parquet"])
def test_a_partition_is_accepted_by_its_path_or_the_end_of_it(run, name):
    in_cents(orders(3)).to_parquet("lake/3.parquet")
    assert run(*MONITOR)[0] == 1
    status, _, err = run("accept", "default", ".parquet")
    assert (status, "3 batches" in err) == (2, True)
    assert run("accept", "default", name)[0] == 0
    assert run(*MONITOR)[0] == 0


def test_a_backtest_without_an_end_learns(run):
    past(20, lambda batch, day: dearer(batch, 3) if day == 17 else batch).to_parquet("days.parquet")
    status, out, _ = run("backtest", "days.parquet", "--batch-by", "at")
    assert (status, "20 batches: 19 passed, 1 failed" in out) == (0, True)


def test_show_lists_what_a_baseline_watches(run):
    assert ["country", "category", "values", "holds", "labels"] in map(
        str.split, run("show", "orders.baseline")[1].splitlines()
    )
