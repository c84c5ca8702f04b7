"""Each segment is judged against its own past."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dc_dask
from dc_dask.measures.segmenting import MOST_SEGMENTS
from dc_dask.stats.tallies import FIRST_VALUE
from dc_dask.summaries.profile import Profile
from dc_dask.summaries.segments import SEGMENT_RANKS, bounds_of_bins, stored_key

SHARES = {"US": 0.6, "DE": 0.386, "IS": 0.008, "LU": 0.006}
DAYS = 20


def sales(day, rows=6000, seed=0):
    rng = np.random.default_rng([seed, day])
    country = rng.choice(list(SHARES), rows, p=list(SHARES.values()))
    table = pd.DataFrame(
        {
            "date": pd.Timestamp("2024-01-01") + pd.Timedelta(days=day),
            "country": country,
            "channel": rng.choice(["web", "app"], rows),
            "currency": np.where(country == "US", "USD", "EUR"),
            "price": (rng.lognormal(3, 0.4, rows) * np.where(country == "IS", 150, 1)).round(2),
        }
    )
    return table[(table.country != "LU") | (day % 3 == 0)].reset_index(drop=True)  # it is often absent


def date(day):
    return f"2024-01-{day + 1:02}"


PAST = pd.concat(map(sales, range(DAYS)), ignore_index=True)
BATCH = sales(DAYS)
ICELAND = BATCH.country == "IS"
FAULTS = {
    "unit": BATCH.assign(price=BATCH.price.mask(ICELAND, BATCH.price / 100)),
    "nulls": BATCH.assign(price=BATCH.price.mask(ICELAND)),
    "label": BATCH.assign(currency=BATCH.currency.mask(ICELAND, "USD")),
}


@pytest.fixture(scope="module", params=["reference", "past batches", "monitor"])
def check(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("segments")
    if request.param == "monitor":
        dc_dask.Monitor(history=folder / "drift.db", segment_by="country").learn(PAST, batch_by="date")
        return lambda batch: dc_dask.Monitor(history=folder / "drift.db").check(
            batch, date(DAYS), record=False
        )
    batch_by = None if request.param == "reference" else "date"
    past = PAST if batch_by else PAST[PAST.country != "LU"]
    dc_dask.Baseline.fit(past, segment_by="country", batch_by=batch_by).save(folder / "sales.baseline")
    return lambda batch: dc_dask.check_drift(batch, folder / "sales.baseline")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_under_the_tolerance_of_the_table_is_found_in_its_segment(check, fault):
    assert dc_dask.check_drift(FAULTS[fault], PAST[::4]).passed
    result = check(FAULTS[fault])
    (finding,) = result.findings
    assert finding.segment == {"country": "IS"}
    assert "where country is IS" in result.reason
    assert result.drifted_columns == ["currency" if fault == "label" else "price"]
    assert dc_dask.suspect_rows(FAULTS[fault], result).index.equals(BATCH.index[ICELAND])
    assert check(dd.from_pandas(FAULTS[fault], 5)).findings == result.findings


def test_a_segment_may_be_absent_only_if_it_often_is(check):
    assert "LU" not in set(BATCH.country)
    assert check(BATCH).passed
    (finding,) = check(BATCH[~ICELAND]).findings
    assert (finding.kind, finding.segment) == ("volume", {"country": "IS"})


def test_one_cause_in_a_segment_is_one_finding(check):
    (finding,) = check(FAULTS["nulls"].assign(currency=BATCH.currency.mask(ICELAND))).findings
    assert (set(finding.columns), finding.segment) == ({"price", "currency"}, {"country": "IS"})


def test_a_lost_segment_accounts_for_the_size_of_its_batch():
    def census(day):
        rng = np.random.default_rng(day)
        return pd.DataFrame(
            {"date": date(day), "station": np.arange(600) % 10, "level": rng.normal(size=600)}
        )

    baseline = dc_dask.Baseline.fit(
        pd.concat(map(census, range(DAYS))), batch_by="date", segment_by="station"
    )
    (finding,) = dc_dask.check_drift(census(DAYS).query("station != 4"), baseline).findings
    assert (finding.kind, finding.segment) == ("volume", {"station": 4})


def test_a_segment_that_comes_in_clumps_fails_only_on_gross_faults():
    def with_one_order(day, factor=1):
        rng = np.random.default_rng(day)
        order = sales(day)[: rng.integers(5, 90) if day < DAYS else 40].assign(country="JP")
        return pd.concat([sales(day), order.assign(price=(factor * rng.normal(20, 1, len(order))).round(2))])

    baseline = dc_dask.Baseline.fit(
        pd.concat(map(with_one_order, range(DAYS))), batch_by="date", segment_by="country"
    )
    assert dc_dask.check_drift(with_one_order(DAYS, 3), baseline).passed
    assert dc_dask.check_drift(with_one_order(DAYS, 100), baseline).findings[0].segment == {"country": "JP"}


def test_a_fault_of_the_whole_column_is_one_finding(check):
    (finding,) = check(BATCH.eval("price = price * 100")).findings
    assert finding.segment is None


def test_the_tolerance_is_a_share_of_the_segment():
    baseline = dc_dask.Baseline.fit(PAST, segment_by="country", ignore="date")
    batch = sales(21)
    batch.loc[batch.index[batch.country == "IS"][::2], "price"] = None
    assert not dc_dask.check_drift(batch, baseline, tolerance=0.1).passed
    assert dc_dask.check_drift(batch, baseline, tolerance=0.55).passed
    assert dc_dask.check_drift(batch, baseline, robustness=40).passed


def test_segments_share_alpha_under_the_worst_tolerated_rows():
    def draw(rng, rows):
        store = rng.integers(0, 25, rows)
        return pd.DataFrame(
            {"store": store, "price": rng.lognormal(store / 8, 0.5), "paid": rng.random(rows) < 0.9}
        )

    alarms = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        baseline, batch = dc_dask.Baseline.fit(draw(rng, 2500), segment_by="store"), draw(rng, 2500)
        is_cheapest = batch.groupby("store").price.rank(pct=True) <= 0.1
        batch.loc[is_cheapest, "price"] = [np.nan, 1e9][seed % 2]
        alarms += not dc_dask.check_drift(batch, baseline, tolerance=0.1, alpha=0.1).passed
    assert alarms <= 4


def test_several_columns_make_one_segment_of_each_combination():
    baseline = dc_dask.Baseline.fit(PAST, segment_by=["country", "channel"], batch_by="date")
    struck = ICELAND & (BATCH.channel == "app")
    (finding,) = dc_dask.check_drift(BATCH.assign(price=BATCH.price.mask(struck)), baseline).findings
    assert finding.segment == {"country": "IS", "channel": "app"}


def test_tiny_segments_are_pooled():
    def with_strays(table, prefix):
        return table.assign(
            country=table.country.mask(table.index % 150 == 0, prefix + table.index.astype(str))
        )

    baseline = dc_dask.Baseline.fit(with_strays(PAST, "old"), segment_by="country", ignore="date")
    assert len(baseline.contents.layout.segmenting.ids) == len(SHARES)
    batch = with_strays(sales(21), "new")
    assert dc_dask.check_drift(batch, baseline).passed
    batch.loc[::150, "price"] = None
    result = dc_dask.check_drift(batch, baseline)
    assert [each.segment for each in result.findings] == [{"country": "(others)"}]
    assert dc_dask.suspect_rows(batch, result).index.equals(batch.index[::150])


def test_a_monitor_takes_up_segments_and_choices_that_come_later(tmp_path):
    def with_malta(day):
        table = sales(day, rows=4000)
        return table.assign(country=table.country.mask((table.index < 30) & (table.country == "DE"), "MT"))

    dc_dask.Monitor(history=tmp_path / "drift.db").check(sales(0, rows=4000), date(0))
    monitor = dc_dask.Monitor(history=tmp_path / "drift.db", segment_by="country")
    assert monitor.check(sales(1, rows=4000), date(1)).passed
    assert all(monitor.check(with_malta(day), date(day)).passed for day in range(2, 9))
    batch = with_malta(9).assign(price=lambda table: table.price.mask(table.country == "MT"))
    assert [each.segment for each in monitor.check(batch, date(9), record=False).findings] == [
        {"country": "MT"}
    ]
    assert dc_dask.Monitor(history=tmp_path / "drift.db", segment_by=[]).check(batch, date(9)).passed


def test_a_lasting_fault_in_a_segment_keeps_failing_until_it_is_accepted(tmp_path):
    def cheap(day):
        table = sales(day)
        return table.assign(price=table.price.mask(table.country == "IS", table.price / 100))

    monitor = dc_dask.Monitor(history=tmp_path / "drift.db", segment_by="country")
    monitor.learn(PAST, batch_by="date")
    assert not any(monitor.check(cheap(day), date(day)).passed for day in range(20, 24))
    assert monitor.incidents().batches.tolist() == [4]
    monitor.accept(date(23), lasting=True)
    assert all(monitor.check(cheap(day), date(day)).passed for day in range(24, 27))
    assert not monitor.check(sales(27), date(27)).passed


def test_a_profile_brackets_the_quantiles_of_each_segment():
    baseline = dc_dask.Baseline.fit(PAST, segment_by="country")
    layout, scan = baseline.contents.layout, baseline.scan(BATCH.columns)
    profile = Profile.of(scan.summarize(BATCH[2500:]) + scan.summarize(BATCH[:2500]), layout)
    channel = layout.by_name["price"].channels[0]
    lines, bounds = profile.states[stored_key(layout.segmenting, channel.key)].values, bounds_of_bins(channel)
    for place, (country,) in enumerate(layout.segmenting.values, 1):
        if country != "LU":
            exact = np.quantile(BATCH.price[BATCH.country == country], SEGMENT_RANKS, method="inverted_cdf")
            bins = lines[place, FIRST_VALUE:].astype(int) - FIRST_VALUE
            assert ((bounds[bins] < exact) & (exact <= bounds[bins + 1])).all()


def test_bad_choices_are_refused():
    with pytest.raises(ValueError, match="segment_by"):
        dc_dask.Baseline.fit(BATCH, segment_by="nation")
    with pytest.raises(ValueError, match="both name"):
        dc_dask.Baseline.fit(BATCH, segment_by="country", ignore="country")
    with pytest.raises(ValueError, match=f"more than {MOST_SEGMENTS:,} segments"):
        dc_dask.Baseline.fit(PAST, segment_by="price")
    with pytest.raises(ValueError, match=f"more than {MOST_SEGMENTS:,} segments"):
        dc_dask.Baseline.fit(PAST.reset_index(), segment_by="index")


def test_learning_the_past_again_gives_new_segments_their_past(tmp_path):
    dc_dask.Monitor(history=tmp_path / "drift.db").learn(PAST, batch_by="date")
    assert dc_dask.Monitor(history=tmp_path / "drift.db").check(FAULTS["nulls"], date(DAYS)).passed
    monitor = dc_dask.Monitor(history=tmp_path / "drift.db", segment_by="country")
    monitor.learn(PAST, batch_by="date")
    assert monitor.check(FAULTS["nulls"], date(DAYS)).findings[0].segment == {"country": "IS"}
