import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dc_dask import Baseline, Monitor, check_drift, suspect_rows
from tests.checks.samples import make_orders, overwrite


@pytest.fixture(scope="module")
def winter(flights):
    return Baseline.fit(flights[flights.date < "2013-04-01"], batch_by="date")


@pytest.fixture(scope="module")
def later_days(flights):
    return [day for _, day in flights[flights.date >= "2013-04-01"].groupby("date")]


def test_real_days_pass(winter, later_days):
    assert np.mean([not check_drift(day, winter).passed for day in later_days]) <= 0.03


def test_real_faults_are_named(winter, later_days):
    for day in later_days[::40]:
        assert check_drift(day.assign(distance=day.distance * 1.609), winter).drifted_columns[0] == "distance"
        shuffled = day.assign(air_time=day.air_time.sample(frac=1, random_state=0).to_numpy())
        assert ("air_time", "distance") in check_drift(shuffled, winter).drifted_pairs


def test_storms_do_not_excuse_one_column_going_null(winter, later_days):
    assert winter.unusual_batches == ["2013-02-08", "2013-02-09", "2013-03-08"]
    assert winter.allowances.set_index("signal").allowance["air_time: nulls"] > 0.1
    result = check_drift(overwrite(later_days[3], 0.08, air_time=np.nan), winter)
    assert result.drifted_columns == ["air_time"]
    assert "of rows are null where 'arr_delay' has a value" in result.reason


def test_a_pass_names_the_columns_that_are_hardly_watched(winter, later_days):
    result = check_drift(later_days[3], winter)
    assert "hardly watched" in result.reason
    assert "arr_delay" in result.reason
    assert "distance" not in result.reason


def test_without_history_small_changes_point_to_batch_by(flights):
    result = check_drift(flights[flights.date == "2013-04-10"], flights[flights.date < "2013-04-01"])
    assert "batch_by" in result.reason


def daily(day, rows=400):
    date = pd.Timestamp("2013-01-01") + pd.Timedelta(days=day)
    visits = [f"visit-{day}-{number}" for number in np.random.default_rng(day).integers(rows // 4, size=rows)]
    return make_orders(rows, day).assign(
        date=date, year=date.year, month=date.month, weekday=date.day_name(), visit=visits
    )


@pytest.fixture(scope="module")
def past():
    return pd.concat(map(daily, range(20)), ignore_index=True)


def test_markers_and_passing_labels_do_not_alarm(past):
    baseline = Baseline.fit(past, batch_by="date")
    result = check_drift(daily(400), baseline)
    assert result.passed, result.reason
    assert set(result.columns.query("watched == 'nulls'").column) == {"year", "month", "weekday"}
    assert "spells out the batch's date" in result.columns.loc["weekday", "why"]
    assert any("history is short: 20 past days" in note for note in result.notes)
    assert check_drift(daily(400).assign(month=None), baseline).drifted_columns == ["month"]


@pytest.mark.parametrize("spell", [lambda date: date.month, lambda date: date.month_name()])
def test_a_month_that_is_stuck_fails_until_it_moves_on(spell, tmp_path):
    def batch(date, stamped):
        return make_orders(400, date.day_of_year).assign(date=date, period=spell(stamped))

    past, march = pd.date_range("2013-01-20", "2013-02-28"), pd.date_range("2013-03-01", periods=4)
    monitor = Monitor(history=tmp_path / "drift.db")
    monitor.learn(pd.concat(batch(date, date) for date in past), batch_by="date")
    stuck = [monitor.check(batch(date, past[-1]), batch_id=date).drifted_columns for date in march[:3]]
    assert stuck == [[], ["period"], ["period"]]  # the first day's rows may only be late
    assert monitor.check(batch(march[3], march[3]), batch_id=march[3]).passed


def test_a_setting_that_once_changed_to_the_month_is_not_stuck():
    def batch(date):
        return make_orders(400, date.day_of_year).assign(date=date, version=1 + (date.day_of_year > 40))

    past = pd.concat(map(batch, pd.date_range("2013-01-20", "2013-02-28")))
    assert check_drift(batch(pd.Timestamp("2013-03-05")), Baseline.fit(past, batch_by="date")).passed


def test_one_broken_day_is_named_and_blinds_nothing(past):
    broken = past.assign(weight=past.weight.mask(past.date == "2013-01-07", past.weight * 2.2))
    baseline = Baseline.fit(broken, batch_by="date")
    assert baseline.unusual_batches == ["2013-01-07"]
    assert check_drift(daily(50), baseline).passed
    assert check_drift(daily(50).eval("weight = weight * 2.2"), baseline).drifted_columns == ["weight"]


@pytest.mark.parametrize("days", [2, 5, 10, 20])
@pytest.mark.parametrize("factor", [np.nan, 0, 100, -1])
def test_many_broken_days_are_named_and_excuse_nothing(days, factor):
    def day(number, is_broken):
        table = daily(number, 200)
        return table.assign(price=table.price * factor) if is_broken else table

    broken = set(np.random.default_rng(days).choice(90, days, replace=False).tolist())
    baseline = Baseline.fit(pd.concat(day(number, number in broken) for number in range(90)), batch_by="date")
    assert baseline.unusual_batches == [f"{daily(number).date[0]:%F}" for number in sorted(broken)]
    assert check_drift(day(90, False), baseline).passed
    assert check_drift(day(90, True), baseline).drifted_columns == ["price"]


def test_a_column_that_is_usually_empty_may_be():
    def day(number):
        return daily(number, 200).pipe(lambda table: table.assign(price=np.nan) if number % 3 else table)

    baseline = Baseline.fit(pd.concat(map(day, range(60))), batch_by="date")
    assert check_drift(day(61), baseline).passed


def test_a_baseline_sees_short_doubled_and_stale_loads(past):
    baseline, batch = Baseline.fit(past, batch_by="date"), daily(21)
    damaged = {
        "volume": batch[:100],
        "duplicates": pd.concat([batch[:200]] * 2),
        "stale": daily(19).assign(date=batch.date, weekday=batch.weekday),
    }
    assert {kind: check_drift(table, baseline).findings[0].kind for kind, table in damaged.items()} == {
        kind: kind for kind in damaged
    }


def test_a_long_wide_past_keeps_its_latest_batches_and_too_many_are_refused():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(12_000, 20))).add_prefix("x").assign(load=np.arange(12_000))
    with pytest.raises(ValueError, match="more than 10,000 batches"):
        Baseline.fit(table, batch_by="load")
    baseline = Baseline.fit(table[["x0"]].assign(load=table.load // 20), batch_by="load")
    assert "400 past batches" in repr(baseline)


def test_ignored_columns_are_not_extra(batch):
    assert check_drift(batch, Baseline.fit(make_orders(), ignore="price")).extra_columns == []


def test_a_key_finds_duplicates_without_a_history(batch):
    baseline = Baseline.fit(make_orders().assign(order=range(5000)), key="order")
    assert check_drift(batch.assign(order=range(5000, 10_000)), baseline).passed
    result = check_drift(batch.assign(order=np.arange(5000) % 4000), baseline)
    assert [(each.kind, each.columns) for each in result.findings] == [("duplicates", ("order",))]


def test_dask_and_text_dates_learn_the_same(flights):
    january = flights[flights.date < "2013-02-01"]
    expected = Baseline.fit(january, batch_by="date", period="W").allowances
    found = Baseline.fit(
        dd.from_pandas(january.astype({"date": str}), 5), batch_by="date", period="week"
    ).allowances
    assert expected.allowance.max() > 0
    pd.testing.assert_frame_equal(found, expected)


def test_one_past_batch_is_refused(past):
    with pytest.raises(ValueError, match="finds 1 past batch"):
        Baseline.fit(past, batch_by="date", period="M")


def test_tolerance_by_column(baseline, batch):
    changed = overwrite(batch, 0.2, weight=0.0)
    result = check_drift(changed, baseline, tolerance={"weight": 0.3, "price": 0.05, "*": 0.01})
    assert result.passed
    assert 0.1 < result.changed_share < 0.2
    assert result.signals.tolerance[
        ["weight × price", "whole row", "items: values"]
    ].tolist() == pytest.approx([0.34, 0.34, 0.01])
    assert check_drift(
        overwrite(changed, 0.2, items=0), baseline, tolerance={"weight": 0.3}
    ).drifted_columns == ["items"]


def dated(day, late=0.0):
    """A share of the rows may be `late`, and have the month and the weekday of the day before."""
    date, table = pd.Timestamp("2024-01-01") + pd.Timedelta(days=day), make_orders(500, seed=day)
    own = pd.Series(date, table.index).mask(table.index < late * len(table), date - pd.Timedelta(days=1))
    return table.assign(at=date, month=own.dt.month, weekday=own.dt.day_name())


@pytest.fixture(scope="module")
def january():
    return Baseline.fit(pd.concat(map(dated, range(31))), batch_by="at")


@pytest.mark.parametrize("late", [0, 0.08])
def test_columns_that_spell_out_the_date_may_move_on_with_it(january, late):
    assert check_drift(dated(31, late), january).passed


@pytest.mark.parametrize(("column", "cell"), [("month", -999), ("month", "oops"), ("weekday", "unknown")])
def test_a_few_bad_cells_fail_in_a_column_that_spells_out_the_date(january, column, cell):
    batch = overwrite(dated(32).astype({column: object}), 0.08, **{column: cell})
    result = check_drift(batch, january)
    assert result.drifted_columns == [column]
    assert result.reason.startswith(f"{column}: 8% of values")
    assert suspect_rows(batch, result).index.equals(batch.index[batch[column] == cell])


def test_a_rare_flag_is_not_taken_for_the_month_in_january():
    def flagged(day, share):
        return dated(day).assign(flag=(np.random.default_rng(day).random(500) < share).astype(int))

    baseline = Baseline.fit(pd.concat(flagged(day, 0.05) for day in range(25)), batch_by="at")
    assert check_drift(flagged(25, 0.05), baseline).columns.watched["flag"] == "values"


def test_past_batches_keep_their_order_across_1970():
    days = pd.date_range("1969-12-29", periods=6).repeat(100)
    window = Baseline.fit(make_orders(600).assign(day=days), batch_by="day").contents.window
    assert np.diff([batch.position for batch in window.batches]).tolist() == [86_400] * 5
