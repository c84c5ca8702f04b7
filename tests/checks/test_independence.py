import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dc_dask import IndependenceResult, InsufficientDataError, check_independence
from dc_dask.baseline.fitting import reference_steps
from dc_dask.measures.choices import Watched
from dc_dask.measures.pairing import for_independence
from dc_dask.scanning.executor import run_job
from dc_dask.summaries import keys
from tests.checks.samples import make_orders, overwrite


def test_related_columns_are_named_worst_first(batch):
    batch["items"] += batch.weight > 11
    result = check_independence(batch, x=["region", "weight"], y=["items", "price", "express"])
    assert result.dependent_pairs == [("weight", "price"), ("weight", "items")]
    assert result.reason.startswith("weight depends on price")
    assert IndependenceResult.from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False))) == result
    assert "<svg" in result._repr_html_()


def test_garbage_rows_within_the_tolerance_pass(batch):
    spoiled = overwrite(batch, 0.01, weight=1e30, items=np.inf, region="???")
    assert check_independence(spoiled, x="weight", y=["items", "region"]).passed
    assert check_independence(spoiled, x="weight", y=["items", "region"], robustness=50).passed
    assert not check_independence(spoiled, x="weight", y=["items", "region"], tolerance=0).passed


def related(rng, rows):
    x, noise = rng.normal(size=(2, rows))
    codes = rng.integers(rows // 20, size=rows)
    vectors = rng.normal(size=(rows, 100))
    return {
        "correlation 0.25": (x, 0.25 * x + noise),
        "spread": (x, x * noise),
        "a rare class": (x, x > 1.9),
        "missing for one group": (x > 0, np.where((x > 0) & (noise > 0.5), np.nan, rng.normal(size=rows))),
        "many labels": ([f"zip{code}" for code in codes], np.sin(codes) + noise),
        "many labels on both sides": ([f"a{code}" for code in codes], [f"b{code}" for code in codes]),
        "one direction of a vector": (list(vectors), vectors[:, 7] + noise > 0),
    }


@pytest.mark.parametrize("name", related(np.random.default_rng(0), 20))
def test_kinds_of_dependence(name):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(dict(zip("xy", related(rng, 10_000)[name], strict=True)))
    assert check_independence(table, x="x", y="y").dependent_pairs == [("x", "y")]
    assert check_independence(
        table.assign(y=rng.permutation(table.y.to_numpy())), x="x", y="y", tolerance=0
    ).passed


def test_dependence_that_no_pair_shows():
    a, b = np.random.default_rng(0).integers(2, size=(2, 2000))
    result = check_independence(pd.DataFrame({"a": a, "b": b, "c": a ^ b}), x=["a", "b"], y="c")
    assert (result.passed, result.dependent_pairs) == (False, [])


@pytest.mark.parametrize("x", ["weight", ["weight", "region"]])
def test_shared_nulls_relate_columns_only_if_nulls_count(batch, x):
    gappy = overwrite(batch, 0.1, weight=np.nan, region=None, items=np.nan)
    assert not check_independence(gappy, x=x, y="items").passed
    assert check_independence(gappy, x=x, y="items", count_nulls=False).passed
    assert not check_independence(gappy, x=x, y="price", count_nulls=False).passed


def test_the_statistic_matches_kernel_matrices():
    table = make_orders(400)
    names = {name: name for name in ("weight", "region", "price")}

    def lay_out(measures, drawn):
        return for_independence(measures, drawn.aside, {"weight", "region"}, see_nulls=True)

    layout, reference, _ = run_job(table, lambda _: reference_steps(Watched(names), 0, lay_out))
    signals = check_independence(table, x=["weight", "region"], y="price").signals.statistic
    groups, centring = reference.tested[keys.KEPT_ROWS].groups, np.eye(300) - 1 / 300

    def hsic(x, y):
        return np.sqrt(np.trace(x @ x.T @ centring @ y @ y.T @ centring)) / 300

    weight, _, price = (
        channel.group_features(see_nulls=True)[groups[layout.grouped[key]]]
        for key, channel in layout.channels.items()
    )
    assert signals["weight × price"] == pytest.approx(hsic(weight, price))
    assert signals.iloc[-1] == pytest.approx(
        hsic(*(block.features(groups[layout.lines(block.members)]) for block in layout.blocks))
    )


@pytest.mark.parametrize("rows", [3000, 40_000])
def test_partitions_and_a_cluster_agree(client, rows):
    table = make_orders(rows)
    sides = {"x": ["weight", "region"], "y": ["price", "items"]}
    expected, found = (check_independence(each, **sides) for each in (table, dd.from_pandas(table, 7)))
    assert found.reason == expected.reason
    pd.testing.assert_frame_equal(found.signals, expected.signals)


def test_a_constant_column_is_called_unwatched(batch):
    result = check_independence(batch.assign(flag=1), x="flag", y="price")
    assert (result.passed, result.pvalue, result.detectable_share) == (True, 1, 1)
    assert "not watched" in result.reason


def test_batches_that_cannot_be_judged(batch):
    for table, cause in ((batch[:0], "empty"), (batch.drop(columns="price"), "lacks the column price")):
        result = check_independence(table, x="weight", y="price")
        assert (result.passed, result.pvalue, result.rows) == (False, None, len(table))
        assert cause in result.reason
    with pytest.raises(InsufficientDataError, match="rows would be enough"):
        check_independence(batch[:20], x="weight", y="items")
    with pytest.raises(ValueError, match="'row' is an identifier"):
        check_independence(batch.assign(row=batch.index), x="row", y="price")
    with pytest.raises(ValueError, match="both name"):
        check_independence(batch, x="price", y=["price", "items"])
    with pytest.raises(ValueError, match="by column"):
        check_independence(batch, x="price", y="items", tolerance={"price": 0.1})
