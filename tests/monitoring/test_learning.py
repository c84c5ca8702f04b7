"""A monitor with no baseline: what it passes, what it catches, and how it says so."""

import pickle
import shutil

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dc_dask
from tests.checks.samples import overwrite
from tests.monitoring.shop import date, dearer, past, sales, taught

TODAY = 35


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """Shared by the tests that record nothing."""
    return taught(tmp_path_factory.mktemp("learned") / "drift.db")


@pytest.fixture
def learner(learned, tmp_path):
    return dc_dask.Monitor(history=shutil.copy(learned._history.database.name, tmp_path))


def shuffled(column):
    return column.sample(frac=1, random_state=0).to_numpy()


FAULTS = {
    "short": (lambda b: b.sample(300, random_state=0), "volume", (), "300 rows; Mondays have"),
    "doubled": (lambda b: pd.concat([b, b]), "duplicates", (), "50% of rows repeat another"),
    "partly doubled": (lambda b: pd.concat([b[:-60], b[:60]]), "duplicates", (), "repeat another"),
    "stale": (
        lambda b: sales(28).assign(at=lambda old: old["at"] + pd.Timedelta(days=7)),
        "stale",
        (),
        "2024-01-29",
    ),
    "cents": (lambda b: dearer(b, 100), "values", ("price",), "price: median"),
    "placeholder": (lambda b: overwrite(b, 0.1, price=-999), "range", ("price",), "-999 fills 9.9%"),
    "nulls": (lambda b: overwrite(b, 0.1, weight=None), "nulls", ("weight",), "rose from 0% to 9.9%"),
    "rounded": (lambda b: b.assign(price=b.price.round()), "format", ("price",), "with decimals"),
    "renamed": (lambda b: b.replace({"country": {"FR": "FRA"}}), "labels", ("country",), "new label 'FRA'"),
    "vanished": (
        lambda b: b.replace({"country": {"NL": "DE"}}),
        "labels",
        ("country",),
        "country is NL are missing",
    ),
    "reshaped": (lambda b: b.assign(sku=b.sku.str.replace("-", "_")), "format", ("sku",), "A_9"),
    "shifted": (lambda b: b.assign(at=b["at"] + pd.Timedelta(hours=6)), "time", ("at",), "at: "),
    "1970": (lambda b: overwrite(b, 0.1, at=pd.Timestamp(0)), "time", ("at",), "decades"),
    "bad join": (
        lambda b: b.assign(price=shuffled(b.price)),
        "relationship",
        ("weight", "price"),
        "weakened",
    ),
    "one id": (lambda b: b.assign(order=0), "values", ("order",), "order: "),
    "column lost": (lambda b: b.drop(columns="sku"), "schema", ("sku",), "lacks the column sku"),
    "empty": (lambda b: b[:0], "volume", (), "empty"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_incident_is_named_in_the_users_terms(learned, fault):
    damage, kind, columns, words = FAULTS[fault]
    result = learned.check(damage(sales(TODAY)), date(TODAY), record=False)
    assert not result.passed
    assert (kind, columns) in [(finding.kind, finding.columns) for finding in result.findings], result.reason
    assert words in " ".join(finding.sentence for finding in result.findings)
    assert set(columns) <= {*result.drifted_columns, *sum(result.drifted_pairs, ())}
    assert len(learned.history()) == TODAY


def test_good_days_pass_with_their_weekends_and_their_bad_rows(learner):
    garbage = {
        "price": 1e12,
        "weight": -np.inf,
        "country": "???",
        "at": pd.Timestamp(0),
        "order": 0,
        "sku": None,
    }
    for day in range(TODAY, TODAY + 21):
        result = learner.check(overwrite(sales(day), 0.009, **garbage), date(day))
        assert result.passed, result.reason


def test_a_weekday_sized_weekend_fails(learned):
    assert "Saturdays have" in learned.check(sales(40, rows=800), date(40), record=False).reason


@pytest.mark.parametrize(
    "batch_id", ["2024-02-10", pd.Timestamp("2024-02-10"), "s3://lake/date=2024-02-10/", "x_20240210.csv"]
)
def test_any_id_with_a_date_places_the_batch(learned, batch_id):
    assert learned.check(sales(40), batch_id, record=False).passed
    assert not learned.check(sales(41), batch_id, record=False).passed


def test_ids_without_dates_are_taken_in_order(tmp_path):
    monitor = dc_dask.Monitor(history=tmp_path / "drift.db")
    assert all(monitor.check(sales(day, 500), f"load {day}").passed for day in range(20))
    assert monitor.check(dearer(sales(20, 500), 2), "load 20").drifted_columns == ["price"]


def test_a_new_monitor_says_that_it_is_learning_and_fails_only_gross_faults(history):
    monitor = dc_dask.Monitor(history=history)
    for day in range(14):
        if day >= 2:
            assert monitor.check(dearer(sales(day), 100), date(day), record=False).drifted_columns == [
                "price"
            ]
            assert not monitor.check(sales(day).assign(weight=None), date(day), record=False).passed
        result = monitor.check(sales(day), date(day))
        assert result.passed, result.reason
        assert "Still learning" in result.reason
    assert "learning" not in monitor.check(sales(14), date(14)).reason


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_empty_weekends_pass_once_they_were_accepted(tmp_path):
    monitor = dc_dask.Monitor(history=tmp_path / "drift.db")
    for day in range(35):
        if not (result := monitor.check(sales(day)[: 0 if day % 7 >= 5 else None], date(day))):
            monitor.accept(date(day))
            assert day % 7 >= 5, result.reason
    assert monitor.history()["status"][21:].eq("passed").all()
    assert not monitor.check(sales(35)[:0], date(35)).passed


@pytest.mark.parametrize("split", [True, False])
def test_more_batches_than_can_be_held_are_read_in_rounds(tmp_path, monkeypatch, split):
    table = past(32, lambda batch, day: dearer(batch, 100) if day == 29 else batch)
    batches = (
        dd.from_pandas(table.sample(frac=1, random_state=0), 3)
        if split
        else dict(list(table.groupby(table["at"].dt.date))[::-1])
    )

    def reasons(name):
        monitor = dc_dask.Monitor(history=tmp_path / "drift.db", name=name)
        return monitor.backfill(batches, batch_by="at" if split else None)[["batch_id", "passed", "reason"]]

    at_once = reasons("at once")
    monkeypatch.setattr("dc_dask.baseline.learning._HELD_CHANNEL_BATCHES", 1)
    assert reasons("in rounds").equals(at_once)
    assert at_once["passed"].tolist() == [day != 29 for day in range(32)]


def test_files_too_old_to_learn_from_are_not_judged_later(tmp_path, monkeypatch):
    monkeypatch.setattr("dc_dask.baseline.learning._HELD_CHANNEL_BATCHES", 1)
    for day in range(20):
        dearer(sales(day), 100 if day == 3 else 1).to_parquet(tmp_path / f"{date(day)}.parquet")
    monitor = dc_dask.Monitor(history=tmp_path / "drift.db")
    monitor.learn(f"{tmp_path}/*.parquet")
    assert monitor.backfill(f"{tmp_path}/*.parquet")["status"].tolist() == ["learned"] * 20


def test_a_tiny_batch_is_judged_on_its_size(learned, tmp_path):
    assert learned.check(sales(TODAY)[:1], date(TODAY), record=False).findings[0].kind == "volume"
    tiny = dc_dask.Monitor(history=tmp_path / "drift.db")
    results = [tiny.check(sales(day, 2), date(day)) for day in range(16)]
    assert all(results)
    assert "too few for the columns to be judged" in results[-1].reason


def test_growth_passes_for_a_year_and_a_doubling_is_then_caught(tmp_path):
    def grown(day):
        return dearer(sales(day, 300)[["at", "price"]], 1.01**day)

    monitor = dc_dask.Monitor(history=tmp_path / "drift.db")
    year = monitor.backfill(pd.concat(map(grown, range(365))), batch_by="at")
    assert year["passed"].all(), year[~year["passed"]]["reason"].tolist()
    assert monitor.check(dearer(grown(365), 2), date(365)).drifted_columns == ["price"]


def test_labels_that_turn_over_pass(tmp_path):
    def with_campaigns(day):
        batch = sales(day, 400)
        return batch.assign(campaign=[f"c{day + 100 + number % 5}" for number in range(400)])

    monitor = dc_dask.Monitor(history=tmp_path / "drift.db")
    monitor.learn(pd.concat(map(with_campaigns, range(30))), batch_by="at")
    assert monitor.backfill(pd.concat(map(with_campaigns, range(30, 60))), batch_by="at")["passed"].all()


def test_hours_have_their_own_sizes(tmp_path):
    def hour(number, rows=None):
        start = pd.Timestamp("2024-01-01") + pd.Timedelta(hours=number)
        batch = sales(number, rows or (400 if 8 <= start.hour < 20 else 60) + number % 5)
        return batch.assign(at=start + pd.to_timedelta(np.linspace(0, 3599, len(batch)), unit="s"))

    monitor = dc_dask.Monitor(history=tmp_path / "drift.db")
    assert monitor.learn(pd.concat(map(hour, range(96))), batch_by="at", period="h") == []
    assert monitor.check(hour(99), "2024-01-05T03:00").passed
    assert "batches at 10:00 have" in monitor.check(hour(106, 60), "2024-01-05T10:00").reason


def test_a_key_finds_rows_that_came_again_with_other_values(tmp_path):
    monitor, batch = taught(tmp_path / "drift.db", key="order"), sales(TODAY)
    again = batch.assign(order=batch.order.where(batch.index % 5 > 0, batch.order + 1))
    # The choice is stored with the history.
    for each in (monitor, dc_dask.Monitor(history=tmp_path / "drift.db")):
        assert each.check(again, date(TODAY), record=False).findings[0].cause == ("duplicates", ("order",))


def test_broken_past_days_are_named_and_teach_nothing(history):
    monitor, broken = dc_dask.Monitor(history=history), [3, 11, 12, 13, 30]
    table = past(40, lambda batch, day: dearer(batch, 100) if day in broken else batch)
    assert monitor.learn(table, batch_by="at") == list(map(date, broken))
    assert "price: median" in monitor.history().set_index("batch_id").reason[date(3)]
    assert monitor.incidents().empty
    assert monitor.check(dearer(sales(40), 100), date(40)).drifted_columns == ["price"]


@pytest.mark.parametrize("days", [7, 10, 14, 16, 21])
def test_weekends_in_a_short_past_are_not_broken(tmp_path, days):
    monitor = taught(tmp_path / "drift.db", days)
    later = monitor.backfill(pd.concat(map(sales, range(days, 30))), batch_by="at")
    assert later["passed"].all(), later["reason"][~later["passed"]].tolist()


def test_learning_twice_and_backfilling_the_past_add_nothing(learner):
    learner.learn(past(TODAY), batch_by="at")
    rows = learner.backfill(past(TODAY + 2), batch_by="at")
    assert rows["new"].tolist() == [False] * TODAY + [True] * 2
    assert len(learner.history(superseded=True)) == TODAY + 2


def test_a_new_column_is_reported_once_and_then_watched(learner):
    def with_tax(day):
        return sales(day).eval("tax = weight * 0.19")

    results = [learner.check(with_tax(day), date(day)) for day in range(TODAY, TODAY + 4)]
    assert [(each.passed, each.extra_columns) for each in results] == [(True, ["tax"])] + [(True, [])] * 3
    assert learner.check(with_tax(39).eval("tax = tax * 100"), date(39)).drifted_columns == ["tax"]


def test_a_column_that_starts_empty_is_watched_once_it_fills(tmp_path):
    monitor = dc_dask.Monitor(history=tmp_path / "drift.db")
    for day in range(25):
        if not monitor.check(sales(day).assign(price=None) if day < 3 else sales(day), date(day)):
            monitor.accept(date(day), lasting=True)
    assert len(monitor.incidents()) == 1
    assert monitor.check(dearer(sales(25), 2), date(25)).drifted_columns == ["price"]


def test_files_a_cluster_and_a_frame_teach_the_same(learned, client, tmp_path):
    past(TODAY).to_parquet(tmp_path / "past.parquet", row_group_size=3000)
    expected = learned.check(dearer(sales(TODAY), 2), date(TODAY), record=False)
    for name, table in {"dask": dd.from_pandas(past(TODAY), 6), "file": tmp_path / "past.parquet"}.items():
        monitor = pickle.loads(pickle.dumps(dc_dask.Monitor(history=tmp_path / "drift.db", name=name)))
        monitor.learn(table, batch_by="at")
        found = monitor.check(dd.from_pandas(dearer(sales(TODAY), 2), 3), date(TODAY))
        assert found.reason == expected.reason


def test_old_data_is_never_read_again(tmp_path):
    for day in range(20):
        sales(day).to_parquet(tmp_path / f"{date(day)}.parquet")
    monitor = dc_dask.Monitor(history=tmp_path / "drift.db")
    monitor.learn(f"{tmp_path}/*.parquet")
    for path in tmp_path.glob("*.parquet"):
        path.unlink()
    assert monitor.check(dearer(sales(20), 2), date(20)).drifted_columns == ["price"]


def test_a_backtest_learns_unless_it_is_given_a_baselines_end():
    table = past(30, lambda batch, day: dearer(batch, 3) if day == 25 else batch)
    whole, later = (
        dc_dask.backtest(table, batch_by="at", **how) for how in ({}, {"until": date(19), "learn": True})
    )
    assert (whole.baseline, len(whole.batches), len(later.batches)) == (None, 30, 10)
    assert whole.causes["columns"].tolist() == later.causes["columns"].tolist() == [["price"]]


def test_a_monitor_with_a_baseline_does_not_learn(monitor):
    with pytest.raises(ValueError, match="does not learn"):
        monitor.learn(past(3), batch_by="at")


def test_an_even_flag_breaks_no_past_batch(tmp_path):
    def flagged(batch, day):
        return batch.assign(paid=np.random.default_rng(day).random(len(batch)) < 0.5)

    monitor = dc_dask.Monitor(history=tmp_path / "drift.db")
    assert monitor.learn(past(20, flagged), batch_by="at") == []
    assert monitor.check(sales(20).assign(paid=True), date(20)).drifted_columns == ["paid"]


@pytest.mark.parametrize("column", ["weight", "price", "country"])
def test_a_missing_column_is_named_alone_though_others_are_linked(tmp_path, column):
    def linked(batch, day):
        return batch.assign(tax=(batch.price / 5).round(2), boxes=batch.weight // 3)

    monitor = dc_dask.Monitor(history=tmp_path / "drift.db")
    monitor.learn(past(16, linked), batch_by="at")
    result = monitor.check(linked(sales(16), 16).drop(columns=column), date(16))
    assert [(each.kind, each.columns) for each in result.findings] == [("schema", (column,))]
