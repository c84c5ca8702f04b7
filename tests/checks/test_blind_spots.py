"""Faults that one kernel alone misses. benchmarks/blind_spots.py repeats them at full size."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.blind_spots import FAULTS
from dc_dask import Baseline, check_drift
from tests.checks.samples import make_orders, overwrite


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_found_and_named(name):
    fault = FAULTS[name]
    rng = np.random.default_rng(0)
    baseline = Baseline.fit(fault.table(rng, 10_000 if "vector" in name else 100_000))
    assert check_drift(fault.table(rng, fault.rows), baseline).passed
    assert check_drift(fault.table(rng, fault.rows, broken=True), baseline).drifted_columns == ["watched"]


def test_a_reference_of_a_hundred_rows():
    baseline, batch = Baseline.fit(make_orders(100)), make_orders(100, 1)
    assert check_drift(batch, baseline).passed
    assert check_drift(batch.assign(weight=batch.weight * 2.2), baseline).drifted_columns == ["weight"]
    assert check_drift(overwrite(batch, 0.6, price=np.nan), baseline).drifted_columns == ["price"]


@pytest.mark.parametrize("usual", [0, np.nan])
def test_a_column_that_varies_less_than_the_tolerance_is_called_unwatched(usual):
    table = overwrite(make_orders(20_000), 0.995, price=usual)
    result = check_drift(table, table)
    assert result.columns.watched.to_dict() == dict.fromkeys(table.columns, "values") | {
        "price": "not watched"
    }
    assert "not watched at this tolerance and size: price" in result.reason
    assert check_drift(table, table, tolerance=0.001).columns.loc["price", "watched"] == "values"


def test_the_label_that_swallowed_the_others_is_named():
    reference = pd.DataFrame(
        {"user": [f"u{n}" for n in np.random.default_rng(0).integers(2000, size=40_000)]}
    )
    assert "share of 'u7' went from" in check_drift(reference.assign(user="u7"), reference).reason


def test_a_bad_join_of_many_labels():
    def shops(seed):
        rng = np.random.default_rng(seed)
        shop = rng.integers(1000, size=20_000)
        return pd.DataFrame({"shop": [f"s{n}" for n in shop], "rent": shop + rng.normal(0, 50, len(shop))})

    baseline, batch = Baseline.fit(shops(0)), shops(1)
    assert check_drift(batch, baseline).passed
    assert check_drift(batch.assign(rent=shops(2).rent), baseline).drifted_pairs == [("shop", "rent")]


def test_a_change_that_only_whole_rows_show():
    a, b, c = np.random.default_rng(0).integers(2, size=(3, 4000))
    result = check_drift(pd.DataFrame({"a": a, "b": b, "c": a ^ b}), pd.DataFrame({"a": b, "b": c, "c": a}))
    assert (result.passed, result.drifted_columns, result.drifted_pairs) == (False, [], [])
    assert "Whole rows changed" in result.reason


def test_detectable_share_is_where_foreign_rows_start_to_fail(baseline, batch):
    share = check_drift(batch, baseline).detectable_share
    foreign = {"weight": 1e9, "price": 1e9, "items": 1e9, "region": "moon"}
    assert check_drift(overwrite(batch, 0.9 * share, **foreign), baseline).passed
    assert not check_drift(overwrite(batch, 1.1 * share, **foreign), baseline).passed
