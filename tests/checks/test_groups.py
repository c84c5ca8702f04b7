"""Checks of rows that come in clusters."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from benchmarks.attacks import keeps_its_level
from dc_dask import Baseline, InsufficientDataError, Monitor, check_drift, check_independence
from dc_dask.summaries import delegates


def orders(seed, customers=200, most=30):
    """Each customer has habits of their own, in both columns."""
    rng = np.random.default_rng(seed)
    customer = np.repeat(np.arange(customers), rng.integers(1, most + 1, customers))
    values = rng.normal(size=(customers, 2))[customer] + 0.5 * rng.normal(size=(len(customer), 2))
    labels = [f"{seed}-{each}" for each in customer]
    return pd.DataFrame({"customer": labels, "price": values[:, 0], "large": values[:, 1] > 0})


def drifts(seed, groups):
    baseline = Baseline.fit(orders(2 * seed), ignore="customer", groups=groups)
    return not check_drift(orders(2 * seed + 1, most=8), baseline, tolerance=0).passed


def depends(seed, groups):
    return not check_independence(orders(seed), x="price", y="large", groups=groups, tolerance=0).passed


@pytest.mark.parametrize("alarms", [drifts, depends])
def test_clusters_raise_false_alarms_only_without_groups(alarms):
    assert keeps_its_level(alarms(seed, "customer") for seed in range(1000))
    assert not keeps_its_level(alarms(seed, None) for seed in range(1000))


def test_a_saved_baseline_finds_a_change_and_tolerates_whole_clusters(tmp_path):
    Baseline.fit(orders(0), groups="customer").save(tmp_path / "orders.baseline")
    batch = orders(1)
    result = check_drift(batch.eval("price = price + 1.5"), tmp_path / "orders.baseline")
    assert (result.drifted_columns, result.rows) == (["price"], 200)
    assert any("count clusters" in note for note in result.notes)
    robot = pd.DataFrame({"customer": "robot", "price": np.full(5000, 1e6), "large": True})
    assert check_drift(pd.concat([batch, robot]), tmp_path / "orders.baseline", robustness=1).passed
    lacking = check_drift(batch.drop(columns="customer"), tmp_path / "orders.baseline")
    assert (lacking.passed, lacking.missing_columns) == (False, ["customer"])


def test_a_cluster_gives_the_results_of_memory(client):
    reference, batch = orders(0), orders(1).eval("large = price > 0").sample(frac=1, random_state=0)
    baseline, parts = Baseline.fit(reference, groups="customer"), dd.from_pandas(batch, 5, sort=False)
    assert Baseline.fit(dd.from_pandas(reference, 3), groups="customer").digest == baseline.digest
    assert check_drift(parts, baseline) == check_drift(batch, baseline)
    here, there = (
        check_independence(rows, x="price", y="large", groups="customer") for rows in (batch, parts)
    )
    assert here == there
    assert here.dependent_pairs == [("price", "large")]


def test_a_monitor_judges_clusters(tmp_path):
    monitor = Monitor(Baseline.fit(orders(0), groups="customer"), history=tmp_path / "drift.db")
    assert monitor.check(orders(1), "good").passed
    assert not monitor.check(orders(2).eval("price = price + 3"), "bad").passed


def test_rows_without_a_label_are_not_taken_for_one_cluster():
    batch = orders(1)
    batch.loc[:99, "customer"] = None
    result = check_independence(batch, x="price", y="large", groups="customer")
    assert result.rows == 100 + batch.customer.nunique()


def test_only_so_many_clusters_are_held(monkeypatch):
    monkeypatch.setattr(delegates, "MOST_KEPT", 120)
    results = [
        check_independence(rows, x="price", y="large", groups="customer")
        for rows in (orders(0), dd.from_pandas(orders(0), 4))
    ]
    assert results[0].rows == 120
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"groups": "shop"}, ValueError, "shop"),
        ({"groups": ["customer", "large"]}, TypeError, "one column"),
        ({"groups": "customer", "key": "price"}, ValueError, "repeated `key`"),
        ({"groups": "customer", "batch_by": "large"}, ValueError, "not both"),
        ({"groups": "large"}, InsufficientDataError, "has 2 clusters"),
    ],
)
def test_unusable_groups_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        Baseline.fit(orders(0), **options)
