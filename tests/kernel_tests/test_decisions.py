"""Verdicts: level, power, ties, garbage, and the fields of a result."""

import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ks_2samp, kstest

from dc_dask import dc_test, dchsic, dcmmd, dphsic, dpmmd
from tests.kernel_tests.formulas import normal

METHODS = ("exact", "grouped", "nystrom")
every_method = pytest.mark.parametrize("method", METHODS)
both_tests = pytest.mark.parametrize("test", [dcmmd, dchsic])


def related(rows, seed=0):
    """Samples that differ in distribution and depend on each other."""
    x = normal(rows, 2, seed)
    return x, x + 1 + 0.2 * normal(rows, 2, seed + 1)


@every_method
@both_tests
def test_level_on_sorted_data(test, method):
    rejections = 0
    for seed in range(150):
        x, y = np.sort(normal(48, 1, seed), axis=0), normal(48, 1, seed + 1000)
        y = np.sort(y, axis=0) if test is dcmmd else y
        rejections += test(x, y, 0, alpha=0.25, permutations=19, method=method, seed=seed).reject
    assert binomtest(rejections, 150, 0.25).pvalue > 0.005


@pytest.mark.parametrize(("test", "m", "n"), [(dcmmd, 503, 504), (dcmmd, 100, 900), (dchsic, 700, 700)])
def test_subgroups_give_uniform_pvalues_on_sorted_data(test, m, n):
    pvalues = []
    for seed in range(150):
        x, y = np.sort(normal(m, 1, seed), axis=0), normal(n, 1, seed + 1000)
        y = np.sort(y, axis=0) if test is dcmmd else y
        pvalues.append(test(x, y, 0, bandwidth=1.0, permutations=99, method="grouped", seed=seed).pvalue)
    assert kstest(pvalues, "uniform").pvalue > 0.005


@both_tests
@pytest.mark.parametrize("method", ["grouped", "nystrom"])
def test_sorted_data_leaves_no_signal_in_the_permutations(test, method):
    x = np.sort(normal(4001, 1), axis=0)
    result = test(x, x + 1, 5, method=method)
    assert result.reject
    assert result.quantile < result.statistic / 5


@every_method
@both_tests
def test_tolerated_outliers_pass_and_break_the_plain_test(test, method):
    x, y = normal(600, 2, 1), normal(600, 2, 2)
    y[:24] = 1000
    if test is dchsic:
        x[:24] = 1000
    options = {"method": method, "bandwidth": 10.0, "permutations": 99}
    assert test(x, y, 0, **options).reject
    assert not test(x, y, 24, **options).reject


@every_method
@both_tests
@pytest.mark.parametrize("bandwidth", ["auto", 1.0])
def test_constant_data_gives_a_pvalue_of_one(test, method, bandwidth):
    constant = np.full((300, 3), 0.1)
    other = constant if test is dcmmd else normal(300, 2)
    result = test(constant, other, 0, method=method, bandwidth=bandwidth, permutations=99)
    assert result.pvalue == 1
    assert result.statistic == pytest.approx(0, abs=1e-6)
    assert result.max_robustness is None


@pytest.mark.parametrize("method", ["exact", "grouped"])
def test_ties_count_against_rejection(method):
    options = {"bandwidth": 1.0, "method": method, "permutations": 199}
    x, y = np.zeros(1500), np.zeros(1500)
    y[7] = 1
    assert dcmmd(x[:1013], y, 0, **options).pvalue == 1
    assert dcmmd(x, y, 0, **options).pvalue == 1
    x[9] = 1
    assert dchsic(x, y, 0, **options).pvalue == 1
    distinct = 100.0 * np.arange(700)
    assert dcmmd(distinct[:300], distinct[300:], 0, **options).pvalue == 1
    assert dchsic(distinct, distinct, 0, **options).pvalue == 1


@every_method
def test_another_constant_is_found(method):
    assert dcmmd(np.zeros(200), np.full(200, 1e-9), 2, method=method).reject


@every_method
@both_tests
@pytest.mark.parametrize("garbage", [np.nan, -np.inf, 1e30, 1.7e308])
def test_garbage_is_only_corruption(test, method, garbage):
    x, y = related(400)
    noise = normal(400, 2, 9)
    y[:3, 0] = noise[:3, 0] = garbage
    assert test(x, y, 3, method=method, permutations=99).reject
    assert not test(x, noise, 3, method=method, permutations=99).reject


@every_method
@pytest.mark.parametrize("test", [dcmmd, dchsic, dpmmd, dphsic])
def test_a_dead_column_is_never_a_pass(test, method):
    x, y = related(600)
    x[:, 0] = y[:, 0] = np.nan
    with pytest.raises(
        ValueError, match=f"{'1,200' if 'mmd' in test.__name__ else 600} row.* NaN or infinity"
    ):
        test(x, y, 2, method=method)


@every_method
@both_tests
def test_units_do_not_matter(test, method):
    x, y = related(300)
    x, y = (np.column_stack([rows, np.arange(300) == index]) for index, rows in enumerate((x, y)))
    scale, offset = np.array([1e-6, 1e9, 1e4]), np.array([1.0, -1e12, 5])
    plain = test(x, y, 1, method=method, permutations=99)
    scaled = test(x * scale + offset, y * scale + offset, 1, method=method, permutations=99)
    assert scaled.statistic == pytest.approx(plain.statistic, rel=1e-4)


@both_tests
@pytest.mark.parametrize("margin", ["published", "sharp"])
@given(seed=st.integers(0, 1000), robustness=st.integers(0, 5), method=st.sampled_from(METHODS))
def test_fields_agree_with_each_other(test, margin, seed, robustness, method):
    x, y = related(200, seed)
    y += seed % 3 * normal(200, 2, 5000)
    options = {"margin": margin, "permutations": 39, "seed": seed, "method": method}
    result = test(x, y, robustness, **options)
    assert result.reject == (result.pvalue <= 0.05) == (result.statistic > result.threshold)
    assert result.reject == (result.max_robustness is not None and robustness <= result.max_robustness)
    if result.max_robustness is not None:
        assert test(x, y, result.max_robustness, **options).reject
        assert not test(x, y, result.max_robustness + 1, **options).reject


@both_tests
@pytest.mark.parametrize(("bandwidth", "excess"), [(2.0, 1e-6), ("auto", 0.03)])
def test_the_sharp_margin_is_lower_on_large_samples(test, bandwidth, excess):
    x, y = related(50_000)
    published, sharp = (
        test(x, y, 1000, margin=margin, bandwidth=bandwidth) for margin in ("published", "sharp")
    )
    assert published.method == "nystrom"
    n, level = 50_000, math.log(1 / 0.01)
    if test is dcmmd:
        expected = 2**0.5 * 1000 / n + (2 / n) ** 0.5 * (1 + ((1 + 1 / n) * level) ** 0.5)
    else:
        expected = 6**0.5 * 1000 * (n - 1) / n**2 + (1 + (2 * level) ** 0.5) / n**0.5
    assert sharp.threshold == pytest.approx(expected, rel=excess)
    assert sharp.threshold < published.threshold
    assert sharp.max_robustness > 1.5 * published.max_robustness


def test_the_sharp_margin_needs_no_permutations():
    result = dcmmd(*related(500), 2, margin="sharp", permutations=1)
    assert result.reject
    assert result.threshold < result.statistic


@both_tests
@pytest.mark.parametrize(("rows", "method"), [(200, "exact"), (2000, "grouped"), (40_000, "nystrom")])
def test_auto_chooses_by_size(test, rows, method):
    assert test(*related(rows), 1, permutations=19).method == method


@every_method
@pytest.mark.parametrize(("private", "plain"), [(dpmmd, dcmmd), (dphsic, dchsic)])
def test_dp_tests_add_the_papers_noise(private, plain, method):
    x, y = related(500)
    noisy, base = private(x, y, 1, method=method), plain(x, y, 0, method=method)
    noise = noisy.null_distribution - base.null_distribution
    assert np.abs(noise).mean() == pytest.approx(2 * base.sensitivity / math.log(20), rel=0.15)
    assert noisy.reject
    assert noisy.statistic > noisy.threshold
    assert private(x, y, 0, method=method) == dataclasses.replace(base, max_robustness=None)


def test_dp_tests_reject_at_alpha_squared():
    x, y = normal(60, 1), normal(60, 1, 1) + 1
    results = [dpmmd(x, y, 3, bandwidth=1.0, permutations=399, seed=seed) for seed in range(30)]
    assert all(result.reject == (result.pvalue == 1 / 400) for result in results)
    assert any(result.reject for result in results)
    assert any(0.0025 < result.pvalue < 0.05 for result in results)


def test_seeds_and_frozen_results():
    x, y = related(100)
    first = dcmmd(x, y, 1)
    assert first == dcmmd(x, y, 1) != dcmmd(x, y, 1, seed=1)
    assert dcmmd(x, y, 1, seed=None).quantile != dcmmd(x, y, 1, seed=None).quantile
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.reject = False
    with pytest.raises(ValueError, match="read-only"):
        first.null_distribution[0] = 0


def test_dc_test_on_the_kolmogorov_smirnov_distance():
    x, y = normal(200, 1, 1).ravel(), normal(200, 1, 2).ravel()

    def run(y, robustness):
        def distance(a, b):
            return ks_2samp(a, b, method="asymp").statistic

        return dc_test(x, y, distance, sensitivity=1 / 200, robustness=robustness, permutations=39)

    forged = np.where(np.arange(200) < 60, 1000.0, y)
    assert run(forged, 0).reject
    assert not run(forged, 60).reject
    shifted = run(y + 1, 5)
    assert shifted.statistic == pytest.approx(ks_2samp(x, y + 1).statistic)
    assert shifted.threshold == pytest.approx(shifted.quantile + 10 / 200)
    assert run(y + 1, shifted.max_robustness).reject
    assert not run(y + 1, shifted.max_robustness + 1).reject


@pytest.mark.parametrize("null", ["same_distribution", "independent"])
def test_dc_test_holds_its_level(null):
    def statistic(a, b):
        return abs(np.tanh(a).mean() - np.tanh(b).mean()) + np.tanh(a * b).mean()

    options = {"sensitivity": 1, "robustness": 0, "null": null, "alpha": 0.25, "permutations": 15}
    rejections = sum(
        dc_test(*normal(2, 20, seed), statistic, seed=seed, **options).reject for seed in range(300)
    )
    assert binomtest(rejections, 300, 0.25).pvalue > 0.005


def test_dc_test_finds_dependence_and_protects_its_input():
    def agreement(a, b):
        share = np.mean((a[:, 0] > 0) == (b > 0))
        a[:] = b[:] = 0
        return share

    x = normal(300, 2)
    result = dc_test(x, x[:, 0], agreement, sensitivity=2 / 300, robustness=10, null="independent")
    assert result.reject
    assert result.null_distribution.mean() == pytest.approx(0.5, abs=0.02)
    np.testing.assert_array_equal(x, normal(300, 2))
