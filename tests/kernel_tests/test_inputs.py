"""The same rows give the same result, however they are stored."""

import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dc_dask import dchsic, dcmmd
from dc_dask.kernel_tests.graphs import hsic as hsic_engine
from tests.kernel_tests.formulas import assert_same_result, normal

X = normal(1300, 3, 1)
Y = 0.2 * X + normal(1300, 3, 2)
Y[5, 1] = np.nan


def frame(rows):
    return pd.DataFrame(rows, columns=["a", "b", "c"])


def unknown_chunks(rows):
    array = da.from_array(rows, chunks=(500, 2))
    return array[da.ones(len(rows), dtype=bool, chunks=500)]


@pytest.mark.parametrize("test", [dcmmd, dchsic])
@pytest.mark.parametrize("method", ["exact", "grouped", "nystrom"])
@pytest.mark.parametrize("bandwidth", ["auto", 2.0])
def test_chunking_changes_nothing(test, method, bandwidth):
    options = {"method": method, "bandwidth": bandwidth, "permutations": 19}
    expected = test(X, Y, 1, **options)
    for x, y in [
        (da.from_array(X, chunks=(97, 2)), da.from_array(Y, chunks=((0, 1, 0, 1299, 0), 3))),
        (dd.from_pandas(frame(X), npartitions=3), unknown_chunks(Y)),
        (frame(X), dd.from_pandas(frame(Y).astype("Float64"), npartitions=4)),
    ]:
        assert_same_result(test(x, y, 1, **options), expected)


def test_storage_types_change_nothing():
    x, y = (X[:200, 0] > 0), (Y[:200, 0] > 0.5)
    expected = dcmmd(x.astype(float), y.astype(float), 1)
    for convert in (
        list,
        pd.Series,
        pd.Index,
        lambda values: values.astype(np.uint8),
        lambda values: values.astype(np.float32)[:, None],
        lambda values: pd.Series(values, dtype="Int64"),
        lambda values: pd.Series(values, dtype="bool[pyarrow]"),
        lambda values: pd.Series(values.astype(int), dtype=object),
        lambda values: dd.from_pandas(pd.Series(values), npartitions=2),
    ):
        assert_same_result(dcmmd(convert(x), convert(y), 1), expected)


def test_missing_values_are_corrupted_rows():
    expected = dcmmd(X, Y, 1)
    assert_same_result(dcmmd(X, np.ma.masked_equal(np.nan_to_num(Y, nan=-9), -9), 1), expected)
    assert_same_result(dcmmd(X, np.where(np.isnan(Y), None, Y), 1), expected)
    for dtype in ("Float64", "float64[pyarrow]"):
        assert_same_result(dcmmd(X, frame(Y).astype(dtype), 1), expected)
    assert_same_result(dcmmd(X, frame(Y).astype("Float64").astype(object), 1), expected)


def test_columns_of_the_same_names_are_matched_by_name():
    assert_same_result(dcmmd(frame(X), frame(Y)[["c", "a", "b"]], 1), dcmmd(X, Y, 1))


@pytest.mark.parametrize("test", [dcmmd, dchsic])
def test_parquet_and_zarr(test, tmp_path, monkeypatch):
    monkeypatch.setattr(hsic_engine, "HELD_CELLS", 1000)
    monkeypatch.setattr("dc_dask.kernel_tests.graphs.inputs.STREAM_ROWS", 300)
    dd.from_pandas(frame(X), npartitions=5).to_parquet(tmp_path / "x")
    da.from_array(Y, chunks=(400, 2)).to_zarr(str(tmp_path / "y.zarr"))
    stored = dd.read_parquet(tmp_path / "x"), da.from_zarr(str(tmp_path / "y.zarr"))
    options = {"method": "nystrom", "permutations": 99}
    assert_same_result(test(*stored, 1, **options), test(X, Y, 1, **options))


def peak_bytes(call):
    tracemalloc.start()
    try:
        with dask.config.set(scheduler="synchronous"):
            call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_streamed_rows_are_not_held():
    x, y = (da.random.default_rng(seed).normal(size=(10**6, 10), chunks=(25_000, 10)) for seed in (1, 2))
    dcmmd(X, Y, 1, method="nystrom")
    assert peak_bytes(lambda: dcmmd(x, y, 10)) < (x.nbytes + y.nbytes) / 4


@pytest.mark.parametrize("test", [dcmmd, dchsic])
@pytest.mark.parametrize("method", ["exact", "grouped"])
def test_no_square_matrix_exists(test, method):
    x, y = normal(6000, 2, 1), normal(6000, 2, 2)
    test(X, Y, 1, method=method, permutations=19)
    assert peak_bytes(lambda: test(x, y, 1, method=method, permutations=19)) < 6000**2 * 4 / 3
