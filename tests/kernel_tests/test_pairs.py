"""Rows of x and y stay paired whatever Dask did to their order, or the test refuses."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dc_dask import dc_test, dchsic, dcmmd, dphsic
from dc_dask.kernel_tests.graphs import hsic as hsic_engine
from tests.kernel_tests.formulas import normal

X = normal(1300, 3, 1)
TABLE = pd.DataFrame({"key": np.arange(600) * 7 % 100, "a": X[:600, 0], "b": X[:600, 0]})
KEYS = pd.DataFrame({"key": range(100)})
REORDERINGS = {
    "merge": lambda table: table.merge(dd.from_pandas(KEYS, 3), on="key", broadcast=False),
    "broadcast": lambda table: table.merge(dd.from_pandas(KEYS, 2), on="key", broadcast=True),
    "shuffle": lambda table: table.shuffle("key"),
    "shuffle by tasks": lambda table: table.shuffle("key", shuffle_method="tasks"),
    "shuffle into one": lambda table: table.shuffle("key", npartitions=1),
    "set_index": lambda table: table.set_index("key"),
    "sort": lambda table: table.sort_values("key"),
    "drop_duplicates": lambda table: table.drop_duplicates("a", split_out=3),
}


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


@pytest.fixture(params=REORDERINGS)
def reordered(request, scheduler):
    return REORDERINGS[request.param](dd.from_pandas(TABLE, 4))


def equal_share(x, y):
    """1 exactly when every pair is whole."""
    options = {"sensitivity": 1 / 300, "robustness": 0, "null": "independent", "permutations": 19}
    return dc_test(x, y, lambda a, b: np.mean(a.ravel() == b.ravel()), **options).statistic


def test_columns_of_one_table_stay_paired(reordered):
    values, persisted = reordered[["a", "b"]].values, reordered.persist()
    dask.base.wait(persisted)  # so that two threads never lower one frame
    assert equal_share(reordered[["a"]], reordered["b"] + 0) == 1
    assert equal_share(values[:, 0], values[:, 1]) == 1
    assert equal_share(persisted[["a"]].values, persisted["b"].compute()) == 1


def test_two_runs_of_a_shuffle_are_refused(reordered):
    for x, y in [
        (reordered[["a"]].values, reordered[["b"]].values),
        (reordered[["a"]], reordered["b"].to_dask_array()),
        (TABLE["a"], reordered["b"]),
        (reordered["a"], dd.from_pandas(TABLE, 4)["b"]),
    ]:
        with pytest.raises(ValueError, match=r"different orders.*persist"):
            equal_share(x, y)


@pytest.mark.parametrize("test", [dchsic, dphsic])
@pytest.mark.parametrize("method", ["exact", "grouped", "nystrom"])
def test_every_method_keeps_pairs_after_a_merge(test, method, scheduler, monkeypatch):
    monkeypatch.setattr(hsic_engine, "HELD_CELLS", 1000)
    merged, options = REORDERINGS["merge"](dd.from_pandas(TABLE, 4)), {"method": method, "bandwidth": 1.0}
    whole = test(TABLE["a"], TABLE["b"], 0, **options).statistic
    assert test(merged[["a"]], merged[["b"]], 0, **options).statistic == pytest.approx(whole, rel=0.01)
    with pytest.raises(ValueError, match="different orders"):
        test(merged[["a"]].values, merged[["b"]].values, 1, **options)


def test_what_keeps_its_order_is_not_refused():
    table = dd.from_pandas(TABLE, 4)
    joined, backwards = table.merge(KEYS, on="key"), np.arange(600)[::-1]
    assert equal_share(joined[["a"]].values, joined[["b"]].values) == 1
    assert equal_share(table["a"].to_dask_array(lengths=True)[backwards], TABLE["b"][backwards]) == 1
    assert equal_share(*dask.persist(table.sort_values("a")["a"], table.sort_values("b")["b"])) == 1
    assert dcmmd(table.shuffle("key")[["a"]].values, table.sort_values("key")[["b"]].values + 1, 1).reject


@pytest.mark.parametrize("method", ["grouped", "nystrom"])
def test_pairs_survive_a_source_whose_order_changes_with_every_read(method):
    reads = iter(range(10**6))
    table = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "y": X[:, 0]}), npartitions=3)
    unsteady = table.map_partitions(
        lambda part: part.sample(frac=1, random_state=next(reads)), meta=table._meta
    )
    assert dchsic(unsteady["x"], unsteady["y"], 10, method=method).reject


@pytest.mark.parametrize("held_cells", [1000, 10**6])
def test_pairs_survive_a_shuffle(held_cells, monkeypatch):
    monkeypatch.setattr(hsic_engine, "HELD_CELLS", held_cells)
    table = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "y": X[:, 0], "key": X[:, 1]}), npartitions=6)
    shuffled = table.shuffle("key")
    assert dchsic(shuffled[["x"]], shuffled[["y"]], 10, method="nystrom").statistic > 0.2
