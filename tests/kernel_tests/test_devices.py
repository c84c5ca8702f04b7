"""The same loops on a GPU, against the plain formula and the CPU. Without CuPy, only its sizes are tried."""

import importlib.util
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest

import dc_dask
from dc_dask.kernel_tests import running
from dc_dask.kernel_tests.arithmetic.devices import CPU, GPU
from dc_dask.kernel_tests.arithmetic.kernels import KERNELS, gaps
from dc_dask.kernel_tests.arithmetic.scales import unscaled_space
from tests.kernel_tests import formulas
from tests.kernel_tests.formulas import assert_same_result, normal

needs_gpu = pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy and a GPU")
both_tests = pytest.mark.parametrize("test", [dc_dask.dcmmd, dc_dask.dchsic])
both_methods = pytest.mark.parametrize("method", ["exact", "grouped"])


def dirty_pairs(rows):
    """With tight clusters far from the centre, and rows that are not finite."""
    x, y = normal(rows, 5, 1), normal(rows, 5, 2)
    y[:, 0] += x[:, 0]
    x[:40:2] += 1000
    y[1:40:2] += 30_000
    x[7, 1], y[9, 2] = np.nan, np.inf
    return x, y


@both_tests
@both_methods
def test_the_sizes_of_pieces_change_no_result(test, method, monkeypatch):
    x, y = dirty_pairs(1301)
    expected = test(x, y, 2, method=method, permutations=39)
    large = replace(GPU, array_library=CPU.array_library, fft_library=CPU.fft_library)
    monkeypatch.setattr(running, "device_of", lambda x, y: large)
    assert_same_result(test(x, y, 2, method=method, permutations=39), expected)


@needs_gpu
@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_values_on_a_gpu_are_accurate_and_in_range(kernel):
    offsets = np.random.default_rng(0).choice([0, 2, 1e3, 3e4, 1e9, 1e30, -1e200, np.nan, np.inf], (300, 1))
    rows = normal(300, 3) + offsets
    points = GPU.put(unscaled_space(normal(5, 3), kernel, 1.5).place(rows))
    tile = gaps(points, points.as_columns()).get()
    assert 0 <= tile.min() <= tile.max() <= 1
    np.testing.assert_allclose(1 - tile, formulas.gram(rows, kernel, 1.5), atol=5e-6)


@needs_gpu
@both_methods
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("rows", [45, 1202])
def test_statistics_on_a_gpu_match_the_formula(method, kernel, rows):
    x, y = dirty_pairs(rows)
    options = {"kernel": kernel, "bandwidth": 2.0, "method": method, "permutations": 39}
    for test, formula in ((dc_dask.dcmmd, formulas.mmd), (dc_dask.dchsic, formulas.hsic)):
        found = test(GPU.put(x), GPU.put(y), 2, **options)
        assert found.statistic == pytest.approx(formula(x, y, kernel, 2.0), rel=1e-5)
        assert_same_result(found, test(x, y, 2, **options))


@needs_gpu
@pytest.mark.parametrize(
    ("test", "method", "rows", "permutations"),
    [
        (dc_dask.dcmmd, "exact", 20_011, 600),
        (dc_dask.dcmmd, "grouped", 70_001, 500),
        (dc_dask.dchsic, "exact", 17_011, 19),
        (dc_dask.dchsic, "exact", 1000, 600),
        (dc_dask.dchsic, "grouped", 40_009, 500),
        (dc_dask.dchsic, "grouped", 20_000, 500),
    ],
)
def test_many_tiles_on_a_gpu_give_the_result_of_the_cpu(test, method, rows, permutations):
    x, y = dirty_pairs(rows)
    options = {"method": method, "permutations": permutations}
    assert_same_result(test(GPU.put(x), GPU.put(y), 2, **options), test(x, y, 2, **options))


@needs_gpu
@both_tests
@pytest.mark.parametrize("method", ["exact", "grouped", "nystrom"])
def test_dask_arrays_of_cupy_on_a_cluster(test, method, client):
    x, y = dirty_pairs(3000)
    chunked = [da.from_array(GPU.put(rows), chunks=(700, 2)) for rows in (x, y)]
    assert_same_result(test(*chunked, 2, method=method), test(x, y, 2, method=method))


@needs_gpu
@both_tests
@both_methods
def test_a_gpu_keeps_the_level_when_most_statistics_tie(test, method):
    """A few ones among zeros leave statistics that differ by rounding alone."""
    draws = np.random.default_rng(0).random((100, 2, 3000)) < 0.001
    for x, y in draws:
        options = {"method": method, "bandwidth": 1.0, "permutations": 99}
        assert test(GPU.put(x), GPU.put(y), 0, **options).pvalue == test(x, y, 0, **options).pvalue


@needs_gpu
@pytest.mark.parametrize("test", [dc_dask.two_sample_test, dc_dask.independence_test])
def test_learned_tests_take_cupy_arrays(test):
    x, y = dirty_pairs(1000)
    assert test(GPU.put(x), GPU.put(y), 2) == test(x, y, 2)
