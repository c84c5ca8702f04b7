"""What a run reads, and what it makes of late, repaired and missing batches."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import dc_dask
from dc_dask.runs import feeding
from dc_dask.runs.memory import move_bookmark
from dc_dask.sources.files import table as files
from tests.monitoring.shop import date
from tests.runs.lake import PAST_DAYS, dated, orders

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


def test_the_first_run_learns_all_finished_batches_but_the_last(empty_lake):
    dated(range(6)).to_csv(empty_lake.folder / "orders.csv", index=False)
    empty_lake.configure(source="orders.csv")
    assert empty_lake.table(-1)["status"] == "waiting"
    table = empty_lake.table(3)
    assert (table["status"], table["learned"]) == ("passed", 3)
    assert empty_lake.monitor().history()["status"].tolist() == ["learned"] * 3 + ["passed"]
    assert empty_lake.checked(3) == []
    assert empty_lake.checked(4) == [(date(4), "passed")]  # the file is as it was, but the day has ended


def test_a_repeated_run_changes_nothing(lake, webhook):
    before = (lake.folder / "drift.db").read_bytes()
    run = lake.run(7)
    assert (run.status, run.err, webhook.received) == (0, "", [])
    assert "orders: nothing new" in run.out
    assert (lake.folder / "drift.db").read_bytes() == before


def test_later_runs_read_only_the_files_that_are_new_or_changed(lake, monkeypatch):
    read, opened, real_read, real_cut = set(), [], files._Part.read, files._cut
    monkeypatch.setattr(files, "_cut", lambda found: opened.extend(found) or real_cut(found))
    monkeypatch.setattr(
        files._Part, "read", lambda part, schema: read.add(part.constants["date"]) or real_read(part, schema)
    )
    lake.run(7)
    assert opened == []
    lake.load(2)  # written again, with the same rows
    lake.load(8)
    lake.load(9)
    assert lake.checked(8) == [(date(8), "passed")]
    assert read == {date(2), date(8)}


def test_one_file_that_is_rewritten_has_only_its_changed_batches_checked(empty_lake, monkeypatch):
    def run(days, last_day):
        rows = dated(days).astype({"date": "datetime64[us]"})
        rows.sample(frac=1).to_parquet(empty_lake.folder / "orders.parquet", index=False)
        return empty_lake.table(last_day)

    empty_lake.configure(source="orders.parquet")
    run(range(5), 4)
    given, backfill = [], dc_dask.Monitor.backfill
    monkeypatch.setattr(
        dc_dask.Monitor,
        "backfill",
        lambda self, batches, **rest: given.extend(batches) or backfill(self, batches, **rest),
    )
    assert run([*range(5), 6], 6)["overdue"] == [date(5)]  # the file's range has the day, but no row does
    assert run(range(7), 6)["status"] == "passed"
    assert given == [date(6), date(5)]


@pytest.mark.parametrize(("settings", "spoiled"), [({}, [1, 5]), ({"recheck": 2}, [5])])
def test_a_database_shows_updates_that_keep_the_count(empty_lake, settings, spoiled):
    empty_lake.configure(source="sqlite:///shop.db", query="SELECT * FROM orders", **settings)
    with closing(sqlite3.connect(empty_lake.folder / "shop.db", isolation_level=None)) as shop:
        dated(range(6)).to_sql("orders", shop, index=False)
        assert empty_lake.checked(5) == [(date(5), "passed")]
        shop.execute("UPDATE orders SET price = price * 1000 WHERE date IN (?, ?)", (date(1), date(5)))
        assert [batch for batch, _ in empty_lake.checked(5)] == list(map(date, spoiled))
        dated(range(7, 10)).to_sql("orders", shop, index=False, if_exists="append")
        assert empty_lake.table(9)["overdue"] == [date(6)]
        dated([6]).to_sql("orders", shop, index=False, if_exists="append")
        assert empty_lake.checked(9) == [(date(6), "passed")]


def test_late_rows_end_the_incident_of_a_short_batch(lake, webhook):
    lake.load(8, orders(8).head(5))
    assert lake.checked(8) == [(date(8), "failed")]
    lake.load(8, orders(8).tail(195), part="late")
    assert lake.checked(8) == [(date(8), "passed")]
    assert webhook.titles() == ["orders failed", "orders: incident ended"]


def test_an_old_batch_that_is_spoiled_or_deleted_is_told_once(lake, webhook):
    lake.load(5, orders(5, 1000))
    assert lake.checked(7) == [(date(5), "failed")]
    lake.load(5, orders(5, 1000, rows=5, seed=1), part="late")
    assert lake.checked(7) == [(date(5), "failed")]
    assert webhook.titles() == ["orders failed", "orders: incident ended"]
    lake.drop(3)
    table = lake.table(7)
    assert [(row["batch_id"], row["rows"], row["passed"]) for row in table["batches"]] == [
        (date(3), 0, False)
    ]
    assert table["remarks"] == [
        f"Failed earlier, and neither repaired nor accepted: {date(3)} and {date(5)}."
    ]


def test_a_fault_in_every_batch_of_a_rewritten_table_is_held_against_its_past(lake):
    def rewrite(days, factor):
        for day in range(days):
            lake.load(day, orders(day, factor))
        return lake.table(days - 1)

    table = rewrite(9, 1000)
    assert [(each["first"], each["last"]) for each in table["incidents"]] == [(date(7), date(8))]
    assert table["remarks"] == ["The table was rewritten. Older batches not checked again: 7."]
    assert [row["status"] for row in rewrite(9, 1)["batches"]] == ["passed", "passed"]


def test_a_refresh_that_changes_only_an_ignored_column_hides_no_other_change(empty_lake):
    def refresh(number, spoiled):
        for day in range(6):
            empty_lake.load(day, orders(day, 1000 if day == spoiled else 1).assign(refresh=number))
        return empty_lake.checked(5)

    empty_lake.configure(ignore="refresh")
    refresh(1, None)
    assert refresh(2, 4) == [(date(4), "failed")]


def test_a_new_column_leaves_old_batches_alone_and_a_dropped_one_fails(empty_lake):
    empty_lake.configure(source="sqlite:///shop.db", table="orders")
    with closing(sqlite3.connect(empty_lake.folder / "shop.db", isolation_level=None)) as shop:
        dated(range(6)).to_sql("orders", shop, index=False)
        empty_lake.run(4)
        shop.execute("ALTER TABLE orders ADD COLUMN coupon TEXT")
        assert empty_lake.checked(5) == [(date(5), "passed")]
        shop.execute("ALTER TABLE orders DROP COLUMN weight")
        assert empty_lake.checked(5) == [(date(5), "failed")]


def test_a_batch_that_two_runs_saw_differently_is_read_again(lake, monkeypatch):
    def overtaken(*arguments):
        """Another run records a spoiled version just before this one finishes."""
        monkeypatch.setattr(feeding, "move_bookmark", move_bookmark)
        lake.load(8, orders(8, 1000))
        assert lake.run(8).status == 1
        move_bookmark(*arguments)

    lake.load(8)
    monkeypatch.setattr(feeding, "move_bookmark", overtaken)
    lake.run(8)
    lake.load(8)
    assert lake.checked(8) == [(date(8), "passed")]


def test_recheck_bounds_how_far_back_changes_count(lake):
    lake.configure(recheck=2)
    for day in (5, 6):
        lake.load(day, orders(day, seed=1))
    assert lake.checked(7) == [(date(6), "passed")]


def test_rows_that_expire_raise_no_alarm_but_an_emptied_table_does(empty_lake):
    file, rows = empty_lake.folder / "orders.parquet", dated(range(6))
    empty_lake.configure(source=file.name)
    rows.to_parquet(file)
    assert empty_lake.run(5).status == 0
    rows.iloc[398:].to_parquet(file)
    assert empty_lake.checked(5) == []
    rows.head(0).to_parquet(file)
    assert empty_lake.checked(5) == [(date(5), "failed")]


def test_older_batches_that_come_later_are_learned(lake):
    lake.load("2023-12-31", orders(100))
    table = lake.table(7)
    assert (table["learned"], table["batches"], table["status"]) == (1, [], "passed")


def test_many_new_batches_are_checked_in_order(lake):
    for day in range(8, 14):
        lake.load(day, orders(day, 1000 if day == 13 else 1))
    assert lake.checked(13) == [*((date(day), "passed") for day in range(8, 13)), (date(13), "failed")]


def test_an_accepted_batch_stays_so_under_a_few_late_rows_only(lake):
    lake.load(8, orders(8, 1000))
    lake.run(8)
    lake.accept(8, "--lasting", "--note", "cents")
    lake.load(8, orders(8, 1000, rows=10, seed=1), part="late")
    assert lake.checked(8) == [(date(8), "accepted")]
    assert lake.monitor().incidents()[["status", "note"]].values.tolist() == [["accepted", "cents"]]
    lake.load(8, orders(8, 10**6))
    assert lake.run(8).status == 1


def test_overdue_batches_are_told_once_until_they_come_or_are_accepted(lake, webhook):
    assert [lake.run(day).status for day in (8, 9, 10)] == [1, 1, 1]
    assert webhook.titles() == ["orders is overdue"]
    lake.load(10)
    assert lake.table(10)["overdue"] == [date(8), date(9)]
    assert lake.accept(11).status == 2
    assert lake.accept(9, "--note", "The shop was closed").status == 0
    assert lake.run(10).status == 0
    (notice,) = webhook.take()
    assert "Accepted. Note: The shop was closed" in notice["message"]
    assert lake.run(11).status == 1
    lake.load(11)
    lake.load(8, orders(8, 1000))  # it came after all, and is judged
    assert lake.checked(11) == [(date(8), "failed"), (date(11), "passed")]
    assert webhook.titles()[:3] == ["orders is overdue", "orders: no longer overdue", "orders failed"]


def test_a_weekend_that_was_accepted_is_not_expected_again(empty_lake):
    def run(last_day):
        dated([day for day in range(last_day + 1) if day % 7 < 5]).to_parquet(
            empty_lake.folder / "orders.parquet"
        )
        return empty_lake.table(last_day)["overdue"]

    empty_lake.configure(source="orders.parquet")
    assert (run(4), run(7)) == ([], [date(5), date(6)])
    empty_lake.accept(6)
    assert (run(13), run(14)) == ([], [])


def test_delay_and_timezone_move_the_end_of_a_period(lake):
    def overdue(now):
        return lake.command("run", lake.file, "--now", now).status

    lake.configure(delay="3h", timezone="America/New_York")
    assert [overdue(f"{date(9)}T{time}") for time in ("02:59", "03:00", "07:59Z", "08:00Z")] == [0, 1, 0, 1]


@pytest.mark.parametrize("folder", [NULL_FOLDER, "1970-01-01", "9999-12-31"])
def test_a_surge_of_rows_in_no_batch_is_an_alarm(lake, folder):
    lake.load(8)
    lake.load(folder, orders(8, rows=1))
    table = lake.table(8)
    assert (table["status"], table["remarks"]) == ("passed", ["Rows in no batch, which are not checked: 1."])
    lake.load(9)
    lake.load(folder, orders(9, rows=60), part="more")
    (incident,) = lake.table(9)["incidents"]
    assert "60 more rows have no usable date" in incident["reason"]
    lake.load(10)
    assert lake.run(10).status == 0


def test_new_settings_judge_the_open_incident_again_and_a_removed_key_lapses(lake):
    lake.load(8, orders(8).assign(price=lambda batch: batch["price"].mask(batch.index < 120)))
    assert lake.run(8).status == 1
    lake.configure(tolerance="70%")
    assert lake.checked(8) == [(date(8), "passed")]
    lake.configure(ignore="price")
    lake.load(9, orders(9, 1000))
    assert lake.run(9).status == 0
    lake.configure()
    lake.load(10)
    lake.run(10)
    assert "price" in [column["column"] for column in lake.monitor().result(date(10)).to_dict()["columns"]]
    lake.configure(period="W")
    assert "has the period D" in lake.table(10)["error"]


def test_a_table_with_a_baseline_judges_its_latest_batch_only(empty_lake):
    dc_dask.Baseline.fit(orders(100, rows=3000)).save(empty_lake.folder / "good.baseline")
    for day in range(3):
        empty_lake.load(day, orders(day, 1 if day == 2 else 1000))
    empty_lake.configure(baseline="good.baseline")
    assert empty_lake.checked(2) == [(date(2), "passed")]
    assert empty_lake.table(3)["overdue"] == [date(3)]
    assert empty_lake.accept(3).status == 0
    empty_lake.load(4, orders(4, 1000))
    table = empty_lake.table(4)
    assert (table["incidents"][0]["columns"], table["overdue"]) == (["price"], [])


def test_a_table_without_batch_by_has_a_snapshot_for_each_period(empty_lake):
    file = empty_lake.folder / "prices.parquet"
    empty_lake.configure(tables={"orders": {"source": file.name}})
    orders(0).to_parquet(file)
    for day in range(4):
        assert empty_lake.checked(day) == [(date(day + 1), "passed")]
    assert empty_lake.checked(3) == []
    orders(0, 1000).to_parquet(file)
    assert empty_lake.checked(1) == []
    assert empty_lake.checked(3) == [(date(4), "failed")]
    empty_lake.accept(4)
    orders(1, 1000).to_parquet(file)
    assert empty_lake.run(3).status == 0
    orders(0).to_parquet(file)
    table = empty_lake.table(9)  # nobody can take the snapshots of the days between
    assert (table["status"], table["overdue"]) == ("passed", [])


@pytest.mark.parametrize(
    ("spell", "period", "last"),
    [
        (lambda day: day + 8, None, "22"),
        (lambda day: f"{pd.Timestamp('2023-12-23') + pd.Timedelta(days=day):%d/%m/%Y}", None, "2024-01-06"),
        (lambda day: pd.Timestamp(f"{date(6)} {day}:30", tz="Asia/Tokyo"), "h", "2024-01-07T14:00"),
    ],
    ids=["numbered loads", "day first", "hours in a zone"],
)
def test_batches_of_other_kinds(empty_lake, spell, period, last):
    def run(days):
        frames = [orders(day, 1000 if day == 14 else 1).assign(date=spell(day)) for day in range(days)]
        pd.concat(frames).to_parquet(empty_lake.folder / "orders.parquet", index=False)
        return empty_lake.checked(30)

    empty_lake.configure(source="orders.parquet", **({"period": period} if period else {}))
    assert [status for _, status in run(14)] == ["passed"]
    assert run(15) == [(last, "failed")]


def test_a_monthly_table_is_known_as_such(empty_lake):
    for month in range(8, 13):
        empty_lake.load(f"2023-{month:02}", orders(month))
    empty_lake.configure()
    assert empty_lake.checked(0) == [("2023-12-01", "passed")]
    assert [empty_lake.table(day)["overdue"] for day in (20, 40)] == [[], ["2024-01-01"]]


def test_a_table_with_no_rows_does_not_pass(empty_lake):
    dated([0]).head(0).to_parquet(empty_lake.folder / "orders.parquet")
    empty_lake.configure(source="orders.parquet")
    assert empty_lake.run(3).status == 2


def test_a_table_is_watched_by_segment_until_the_key_is_removed(empty_lake):
    def stores(day):
        return orders(day, rows=3000).assign(store=lambda table: (table.index < 24).astype(int))

    for day in range(PAST_DAYS):
        empty_lake.load(day, stores(day))
    empty_lake.configure(segment_by="store")
    assert empty_lake.run(PAST_DAYS - 1).status == 0
    empty_lake.load(
        PAST_DAYS, stores(PAST_DAYS).assign(price=lambda table: table.price.mask(table.store == 1))
    )
    (incident,) = empty_lake.table(PAST_DAYS)["incidents"]
    assert "where store is 1" in incident["reason"]
    empty_lake.configure()
    assert empty_lake.run(PAST_DAYS).status == 0
