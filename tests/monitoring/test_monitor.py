import datetime
import pickle
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

import dc_dask
from dc_dask.monitoring.database import HistoryError
from dc_dask.monitoring.reporting import open_histories
from tests.monitoring.orders import in_cents, orders


def test_steps_follow_the_schedule_across_restarts(baseline, history):
    for step in (1, 2, 3):
        result = dc_dask.Monitor(baseline, history, alpha=0.1).check(orders(step), batch_id=step)
        plain = dc_dask.check_drift(orders(step), baseline, alpha=0.1 / (step * (step + 1)))
        assert result.to_dict() == plain.to_dict()
    rows = dc_dask.Monitor(baseline, history).history()
    assert rows["step"].tolist() == [1, 2, 3]
    assert rows["level"].tolist() == pytest.approx([0.1 / 2, 0.1 / 6, 0.1 / 12])
    assert abs(pd.Timestamp.now("UTC") - rows["checked_at"].max()) < pd.Timedelta(hours=1)


def test_a_retry_returns_the_recorded_result_in_any_row_order(monitor):
    batch = in_cents(orders(1))
    first = monitor.check(batch, batch_id="monday")
    monitor.check(orders(2), batch_id="tuesday")
    again = monitor.check(batch.sample(frac=1, random_state=0).astype({"country": "category"}), "monday")
    assert not again.passed
    assert again.to_dict() == first.to_dict() == monitor.result("monday").to_dict()
    assert len(monitor.history(superseded=True)) == 2


def test_a_repair_takes_a_new_step_and_keeps_its_place(monitor):
    monitor.check(in_cents(orders(1)), batch_id="monday")
    monitor.check(orders(2), batch_id="tuesday")
    assert monitor.check(orders(1), batch_id="monday").passed
    assert monitor.history()[["batch_id", "step"]].values.tolist() == [["monday", 3], ["tuesday", 2]]
    old = monitor.history(superseded=True).query("superseded")
    assert old[["batch_id", "passed", "drifted_columns"]].values.tolist() == [["monday", False, ["price"]]]


def test_going_back_to_earlier_data_brings_back_its_verdict(monitor):
    first = monitor.check(in_cents(orders(1)), batch_id="monday")
    monitor.check(orders(1), batch_id="monday")
    assert monitor.check(in_cents(orders(1)), batch_id="monday").to_dict() == first.to_dict()
    rows = monitor.history(superseded=True)
    assert rows["passed"].tolist() == [False, True, False]
    assert rows["superseded"].tolist() == [True, True, False]
    assert rows["step"].dropna().tolist() == [1, 2]


def test_a_pass_under_a_looser_tolerance_is_not_reused(baseline, history):
    batch = orders(1)
    batch.loc[:299, "price"] = None
    assert dc_dask.Monitor(baseline, history, tolerance={"price": 0.3}).check(batch, "monday").passed
    assert not dc_dask.Monitor(baseline, history).check(batch, "monday").passed
    respelt = dc_dask.Monitor(baseline, history, tolerance={"*": 0.01}, seed=5)
    assert not respelt.check(batch, "monday").passed
    assert dc_dask.Monitor(baseline, history, alpha=0.01).check(batch, "monday").alpha == 0.01 / 12
    assert respelt.history(superseded=True)["step"].tolist() == [1, 2, 3]


def test_each_baseline_has_its_own_period_and_steps(baseline, history):
    other = dc_dask.Baseline.fit(in_cents(orders(7, 10_000)))
    assert dc_dask.Monitor(baseline, history).check(orders(1), "monday").passed
    assert not dc_dask.Monitor(other, history).check(orders(1), "monday").passed
    back = dc_dask.Monitor(baseline, history)
    back.check(orders(2), "tuesday")
    assert back.history()[["period", "step"]].values.tolist() == [[1, 1], [1, 2], [2, 1]]
    assert back.result("monday").passed


def test_a_saved_or_refitted_baseline_stays_in_its_period(tmp_path):
    reference = orders(7, 10_000)
    dc_dask.Baseline.fit(reference).save(tmp_path / "saved")
    for day, source in enumerate([reference, tmp_path / "saved", reference.copy()]):
        monitor = dc_dask.Monitor(source, tmp_path / "drift.db")
        monitor.check(orders(day), day)
    assert monitor.history()["period"].tolist() == [1, 1, 1]


def test_named_monitors_share_a_store(baseline, history):
    names = ["orders", "'; DROP TABLE dc_dask_checks; --"]
    first, second = (dc_dask.Monitor(baseline, history, name=name) for name in names)
    first.check(orders(1), "monday")
    second.check(in_cents(orders(1)), "monday")
    assert first.history()[["passed", "step"]].values.tolist() == [[True, 1]]
    assert second.history()[["passed", "step"]].values.tolist() == [[False, 1]]


def test_untestable_batches_never_pass_and_spend_no_step(monitor, tmp_path):
    for _ in range(2):
        assert not monitor.check(orders(1).head(0), "empty").passed
        assert "price" in monitor.check(orders(1).drop(columns="price"), "narrow").reason
        with pytest.raises(dc_dask.InsufficientDataError):
            monitor.check(orders(1).head(2), "tiny")
        with pytest.raises(FileNotFoundError):
            monitor.check(tmp_path / "absent.parquet", "absent")
    rows = monitor.history(superseded=True)
    assert rows["status"].tolist() == ["failed", "failed", "error", "error"]
    assert not rows["passed"].any()
    assert monitor.check(orders(1), "tiny").alpha == 0.05 / 2
    with pytest.raises(ValueError, match=r"absent\.parquet"):
        monitor.result("absent")
    with pytest.raises(KeyError, match="never"):
        monitor.result("never")


def test_a_batch_that_stays_too_small_is_recorded_once(monitor):
    for day in range(4):
        assert monitor.backfill({"tiny": orders(1).head(2), day: orders(day)})["new"].tolist() == [
            day == 0,
            True,
        ]


def test_a_history_of_schema_version_1_opens(baseline, tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "drift.db")) as connection:
        connection.executescript(Path(__file__).with_name("history_v1.sql").read_text(encoding="utf-8"))
        (digest,) = connection.execute("SELECT baseline FROM dc_dask_periods").fetchone()
    monkeypatch.setattr(baseline, "digest", digest)
    monitor = dc_dask.Monitor(baseline, tmp_path / "drift.db")
    assert monitor.history()["status"].tolist() == ["passed", "failed", "error"]
    assert monitor.result("tuesday").drifted_columns == ["price"]
    assert monitor.check(orders(4), "thursday").alpha == 0.05 / 12
    monitor.report(tmp_path / "drift.html")
    assert "price: median" in (tmp_path / "drift.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("limit", [{}, {"tolerance": {"price": 0.2}}])
def test_the_plotted_share_is_above_the_line_exactly_for_alarms(baseline, tmp_path, limit):
    batches = {nulls: orders(nulls) for nulls in range(0, 900, 100)}
    for nulls, batch in batches.items():
        batch.loc[batch.index < nulls, "price"] = None
    passed = dc_dask.Monitor(baseline, tmp_path / "drift.db", **limit).backfill(batches)["passed"]
    (stored,) = open_histories(tmp_path / "drift.db", None)
    below = [row["overview"]["net_share"] <= row["tolerance"] for row in stored.checks(overview=True)]
    assert below == passed.tolist()
    assert set(below) == {True, False}


def test_a_count_of_tolerated_rows_is_reported_without_a_line(baseline, tmp_path):
    monitor = dc_dask.Monitor(baseline, tmp_path / "drift.db", robustness=30)
    assert monitor.check(orders(1), "monday").robustness == 30
    monitor.report(tmp_path / "drift.html")
    page = (tmp_path / "drift.html").read_text(encoding="utf-8")
    assert "<dt>Tolerated rows</dt><dd>30</dd>" in page
    assert "Tolerance" not in page


def test_the_report_marks_periods_and_ends_with_the_one_in_use(baseline, history, tmp_path):
    for day, source in enumerate([baseline, orders(7, 10_000), baseline]):
        monitor = dc_dask.Monitor(source, history)
        monitor.check(orders(day), f"load {day}")
    monitor.report(tmp_path / "drift.html")
    page = (tmp_path / "drift.html").read_text(encoding="utf-8")
    assert "Latest batch, load 2." in page
    assert ">period 1</text>" in page


def test_an_empty_batch_is_not_mistaken_for_one_with_a_column_missing(monitor):
    reasons = {
        monitor.check(batch, "monday").reason
        for batch in (orders(1).head(0), orders(1).drop(columns="price"), orders(1).assign(price=None))
    }
    assert len(reasons) == 3


def test_a_passing_outage_costs_no_step(monitor, tmp_path):
    first = monitor.check(orders(1), "monday")
    with pytest.raises(FileNotFoundError):
        monitor.check(tmp_path / "absent.parquet", "monday")
    assert monitor.history()["status"].tolist() == ["error"]
    assert monitor.check(orders(1), "monday").to_dict() == first.to_dict()


def test_a_day_has_one_id_and_any_text_can_be_stored(monitor):
    for day in ("2024-01-05", datetime.date(2024, 1, 5), pd.Timestamp("2024-01-05")):
        monitor.check(orders(1), day)
    monitor.check(orders(1).assign(country="\x00"), "nul\x00 価格")
    monitor.check(orders(1), "s3://key:secret@lake/a.parquet")
    assert monitor.history()["batch_id"].tolist() == [
        "2024-01-05",
        r"nul\x00 価格",
        "s3://***@lake/a.parquet",
    ]


@pytest.mark.parametrize("batch_id", [None, " ", 1.5, pd.NaT, "x" * 3000])
def test_a_bad_id_is_refused(baseline, tmp_path, batch_id):
    monitor = dc_dask.Monitor(baseline, tmp_path / "drift.db")
    with pytest.raises((TypeError, ValueError), match="batch_id"):
        monitor.check(orders(1), batch_id)
    assert monitor.history().empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 1.5}, "alpha"),
        ({"tolerance": 5}, "tolerance"),
        ({"tolerance": {"prize": 0.1}}, "prize"),
        ({"name": ""}, "name"),
    ],
)
def test_bad_settings_are_refused_before_a_history_is_made(baseline, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        dc_dask.Monitor(baseline, tmp_path / "drift.db", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("location", [":memory:", "sqlite://", "s3://key:secret@lake/drift.db"])
def test_a_history_that_would_not_last_is_refused(baseline, location):
    with pytest.raises(ValueError, match="file") as caught:
        dc_dask.Monitor(baseline, location)
    assert "secret" not in str(caught.value)


@pytest.mark.services
def test_a_missing_database_is_named_without_its_password(baseline, postgres_url):
    url = f"postgresql://tester:secret@127.0.0.1:{sa.make_url(postgres_url).port}/lake?sslpassword=secret"
    with pytest.raises(HistoryError, match=r"/lake.*does not exist") as caught:
        dc_dask.Monitor(baseline, url)
    assert "secret" not in str(caught.value)


def test_another_kind_of_file_is_left_alone(baseline, tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text(text := "price,weight\n" * 100)
    with pytest.raises(HistoryError, match=r"orders\.csv"):
        dc_dask.Monitor(baseline, path)
    assert path.read_text() == text


def test_a_later_schema_is_refused(baseline, monitor, history):
    with sa.create_engine(history, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("UPDATE dc_dask_schema SET version = 99")
    with pytest.raises(HistoryError, match=r"version 99.*Upgrade"):
        dc_dask.Monitor(baseline, history)


def test_a_monitor_keeps_its_file_when_pickled_or_moved(baseline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monitor = dc_dask.Monitor(baseline, "state/what? 100%.db")
    monkeypatch.chdir(tmp_path / "state")
    pickle.loads(pickle.dumps(monitor)).check(orders(1), "monday")
    with closing(sqlite3.connect(tmp_path / "state" / "what? 100%.db")) as connection:
        assert connection.execute("SELECT batch_id, status FROM dc_dask_checks").fetchall() == [
            ("monday", "passed")
        ]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 2)), min_size=1, max_size=10))
def test_any_sequence_spends_one_step_for_each_distinct_version(baseline, calls):
    versions = [orders(1), in_cents(orders(1)), orders(2)]
    with tempfile.TemporaryDirectory() as folder:
        monitor = dc_dask.Monitor(baseline, f"{folder}/drift.db")
        for batch_id, version in calls:
            assert monitor.check(versions[version], batch_id).passed == (version != 1)
        steps, rows = monitor.history(superseded=True)["step"].dropna(), monitor.history()
    assert sorted(steps) == list(range(1, len(set(calls)) + 1))
    assert rows[["batch_id", "passed"]].values.tolist() == [
        [key, last != 1] for key, last in dict(calls).items()
    ]
