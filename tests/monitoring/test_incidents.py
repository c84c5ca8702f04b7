"""Failures that last, acceptance, and loads that never came."""

import numpy as np
import pandas as pd
import pytest

import dc_dask
from tests.checks.samples import overwrite
from tests.monitoring.orders import in_cents, orders
from tests.monitoring.shop import date, dearer, past, sales, taught
from tests.report.samples import HOSTILE, Parsed


@pytest.fixture
def learner(history):
    return taught(history)


def check(monitor, day, factor=1, **options):
    return monitor.check(dearer(sales(day), factor), date(day), **options)


def told(monitor):
    return monitor.incidents()[["first", "last", "batches", "columns", "status"]].values.tolist()


def test_a_fault_that_lasts_70_days_fails_on_all_as_one_incident(learner):
    days = learner.backfill(pd.concat(dearer(sales(day), 2) for day in range(35, 105)), batch_by="at")
    assert days["drifted_columns"].tolist() == [["price"]] * 70
    assert told(learner) == [[date(35), date(104), 70, ["price"], "open"]]
    assert check(learner, 105).passed
    assert told(learner)[0][-1] == "ended"


def test_a_second_fault_during_an_incident_is_another_incident(learner):
    check(learner, 35, 100)
    learner.check(overwrite(dearer(sales(36), 100), 0.3, country=None), date(36))
    learner.check(overwrite(sales(37), 0.3, country=None), date(37))
    assert told(learner) == [
        [date(35), date(36), 2, ["price"], "ended"],
        [date(36), date(37), 2, ["country"], "open"],
    ]
    assert learner.incidents().reason[1].startswith("country: null share")


def test_a_repair_ends_an_incident(learner):
    check(learner, 35, 100)
    assert check(learner, 35).passed
    assert told(learner) == [[date(35), date(35), 1, ["price"], "ended"]]


@pytest.mark.parametrize("days", [1, 2])
def test_accepted_odd_days_blind_nothing(learner, days):
    for day in range(35, 35 + days):
        assert not check(learner, day, 3).passed
        learner.accept(date(day), note="a sale")
    assert check(learner, 35, 3).passed  # a retry
    assert learner.incidents()[["status", "note"]].values.tolist()[0] == ["accepted", "a sale"]
    assert all(check(learner, day).passed for day in range(35 + days, 42))
    assert not check(learner, 42, 3, record=False).passed
    assert not check(learner, 42, 1.6, record=False).passed


def test_a_lasting_change_is_the_new_normal_and_is_watched_at_once(learner):
    assert not any(check(learner, day, 100) for day in (35, 36))
    learner.accept(date(36), lasting=True)
    assert told(learner) == [[date(35), date(36), 2, ["price"], "accepted"]]
    for day in range(37, 45):
        assert check(learner, day, 1, record=False).drifted_columns == ["price"]
        assert check(learner, day, 200, record=False).drifted_columns == ["price"]
        assert (result := check(learner, day, 100)).passed, result.reason


def test_a_column_that_is_gone_for_good(learner):
    for day in (35, 36):
        assert learner.check(sales(day).drop(columns="sku"), date(day)).missing_columns == ["sku"]
    learner.accept(date(36), lasting=True)
    assert all(learner.check(sales(day).drop(columns="sku"), date(day)) for day in range(37, 41))


def test_accepting_under_a_baseline(monitor):
    monitor.check(in_cents(orders(1)), "monday")
    with pytest.raises(ValueError, match="stands still"):
        monitor.accept("monday", lasting=True)
    with pytest.raises(KeyError, match="has not been checked"):
        monitor.accept("sunday")
    monitor.accept("monday")
    assert monitor.history()[["status", "passed"]].values.tolist() == [["accepted", True]]
    assert monitor.check(orders(2), "tuesday").alpha == 0.05 / 6


def test_overdue_leaves_out_days_that_never_come(history):
    monitor, table = dc_dask.Monitor(history=history), past(28)
    assert monitor.overdue() == []
    monitor.learn(table[table["at"].dt.day_of_week < 5], batch_by="at")
    assert monitor.overdue(f"{date(28)} 23:00") == []
    check(monitor, 29)
    assert monitor.overdue(f"{date(36)} 01:00") == list(map(date, [28, 30, 31, 32, 35]))
    check(monitor, 28)
    assert monitor.overdue(pd.Timestamp(date(31), tz="Asia/Tokyo")) == [date(30)]


def test_the_report_opens_with_incidents_and_draws_the_band(learner, tmp_path):
    learner.check(sales(35)[:100], date(35))
    learner.accept(date(35), note=HOSTILE[0])
    for day in (36, 37, 38):
        check(learner, day, 100)
    learner.report(tmp_path / "drift.html")
    page = (tmp_path / "drift.html").read_text(encoding="utf-8")
    top = Parsed(page[: page.index("<h2>Changed share")])
    assert page.index("<h2>") == page.index("<h2>Incidents")
    assert top.text.index(f"Open {date(36)} to {date(38)}, 3 batches") < top.text.index(
        f"Accepted {date(35)}"
    )
    assert "price: median: each batch inside its band" in top.text
    assert f"dc-dask accept default {date(38)}" in top.text
    assert HOSTILE[0] in top.text
    assert "script" not in top.tags


@pytest.mark.parametrize("accepted", [8, 9, 10])
def test_any_day_of_an_incident_can_be_the_one_that_lasts(history, accepted):
    def prices(day):
        factor = 100 if day >= 8 else 1
        return pd.DataFrame(
            {"price": (np.random.default_rng([0, day]).lognormal(3, 0.4, 200) * factor).round(2)}
        )

    monitor = dc_dask.Monitor(history=history)
    monitor.backfill({date(day): prices(day) for day in range(11)})
    monitor.accept(date(accepted), lasting=True)
    assert [monitor.check(prices(day), date(day)).passed for day in range(11, 14)] == [True] * 3


def test_a_few_odd_cells_of_a_sparse_column_leave_no_past_day_out(history):
    def with_tips(batch, day):
        tips = np.random.default_rng(day).normal(100 if day == 20 else 5, 0.1, len(batch))
        return batch.assign(tip=np.where(np.arange(len(batch)) < 6, tips, np.nan))

    assert dc_dask.Monitor(history=history).learn(past(35, with_tips), batch_by="at") == []
