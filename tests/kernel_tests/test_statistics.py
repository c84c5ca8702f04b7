"""Every fast path against the plain formula."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import chisquare

from dc_dask import dchsic, dcmmd
from dc_dask.kernel_tests.arithmetic import mmd as mmd_core
from dc_dask.kernel_tests.arithmetic.bins import plan_bins
from dc_dask.kernel_tests.arithmetic.kernels import KERNELS, gaps
from dc_dask.kernel_tests.arithmetic.permutations import Deal, draw_orders, draw_shifts
from dc_dask.kernel_tests.arithmetic.scales import unscaled_space
from dc_dask.kernel_tests.graphs import hsic as hsic_engine
from dc_dask.kernel_tests.graphs.fitting import sampled_positions
from dc_dask.kernel_tests.graphs.plan import make_plan
from dc_dask.kernel_tests.options import kernel_options
from tests.kernel_tests import formulas
from tests.kernel_tests.formulas import normal

FULL_KERNEL = ("exact", "grouped")


def wave(rows, columns, phase):
    i, j = np.indices((rows, columns))
    return np.sin(0.7 * i * (j + 1) + 0.013 * i**2 + phase)


@pytest.mark.parametrize("method", FULL_KERNEL)
@pytest.mark.parametrize(
    ("kernel", "bandwidth", "mmd", "hsic"),
    [
        ("gaussian", 5**0.5, 0.364081866427, 0.065771005061),
        ("laplace", 5.0, 0.305140103166, 0.0616668769984),
        ("imq", 5**0.5, 0.26838760476, 0.0298395646429),
    ],
)
def test_agrees_with_the_authors_package(method, kernel, bandwidth, mmd, hsic):
    x, options = (
        wave(300, 5, 0),
        {"kernel": kernel, "bandwidth": bandwidth, "method": method, "permutations": 99},
    )
    two_sample = dcmmd(x, wave(170, 5, 1) + 0.5, 3, **options)
    paired = dchsic(x, x**2 + 0.3 * wave(300, 5, 1), 1, **options)
    assert (two_sample.statistic, paired.statistic) == pytest.approx((mmd, hsic), rel=1e-6)
    assert two_sample.threshold - two_sample.quantile == pytest.approx(0.0499134198485)
    assert paired.threshold - paired.quantile == pytest.approx(0.0265777777778)


@pytest.mark.parametrize("kernel", KERNELS)
@given(
    rows=arrays(float, (12, 3), elements=st.floats(-3, 3)),
    offsets=arrays(
        float, (12, 1), elements=st.sampled_from([0, 2, 1e3, 3e4, 1e9, 1e30, -1e200, np.nan, np.inf])
    ),
)
def test_every_kernel_value_is_accurate_and_in_range(kernel, rows, offsets):
    rows = rows + offsets
    points = unscaled_space(normal(5, 3), kernel, 1.5).place(rows)
    tile = gaps(points, points.as_columns())
    assert tile.min() >= 0
    assert tile.max() <= 1
    np.testing.assert_allclose(1 - tile, formulas.gram(rows, kernel, 1.5), atol=5e-6)


@pytest.mark.parametrize("method", FULL_KERNEL)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("far_rows", [20, 300])
def test_tight_far_clusters(method, kernel, far_rows):
    x, y = 0.1 * normal(601, 6, 1), 0.1 * normal(601, 6, 2)
    for sample in (x, y):
        sample[:far_rows:2] += 1000
        sample[1:far_rows:2] += 30_000
    options = {"kernel": kernel, "bandwidth": 0.3, "method": method, "permutations": 19}
    assert dcmmd(x, y, 0, **options).statistic == pytest.approx(formulas.mmd(x, y, kernel, 0.3), rel=1e-5)
    assert dchsic(x, y, 0, **options).statistic == pytest.approx(formulas.hsic(x, y, kernel, 0.3), rel=1e-5)


@pytest.mark.parametrize("method", FULL_KERNEL)
@pytest.mark.parametrize("kernel", KERNELS)
def test_wide_sparse_rows_whose_kernel_is_nearly_one(method, kernel):
    x, y = (np.random.default_rng(seed).poisson(0.0005, (150, 3330)).astype(np.uint8) for seed in (1, 2))
    bandwidth = 3330 if kernel == "laplace" else 3330**0.5
    options = {"kernel": kernel, "bandwidth": bandwidth, "method": method, "permutations": 19}
    assert dcmmd(x, y, 0, **options).statistic == pytest.approx(
        formulas.mmd(x, y, kernel, bandwidth), rel=1e-4
    )
    assert dchsic(x, y, 0, **options).statistic == pytest.approx(
        formulas.hsic(x, y, kernel, bandwidth), rel=1e-4
    )


@pytest.mark.parametrize("method", FULL_KERNEL)
@pytest.mark.parametrize(("m", "n"), [(1000, 1337), (31, 2503), (2111, 7)])
def test_mmd_counts_every_row_at_any_size(method, m, n):
    x, y = normal(m, 2, 1), normal(n, 2, 2)
    result = dcmmd(x, y, 0, bandwidth=1.0, method=method, permutations=600)
    assert result.statistic == pytest.approx(formulas.mmd(x, y), rel=1e-5)
    # Over uniform permutations the mean of MMD² is the mean gap between distinct rows, times 1/m + 1/n.
    mean_gap = (1 - formulas.gram(np.concatenate([x, y]))).sum() / (m + n) / (m + n - 1)
    assert len(result.null_distribution) == 600
    assert np.mean(result.null_distribution**2) == pytest.approx(mean_gap * (1 / m + 1 / n), rel=0.15)


def test_exact_mmd_permutations_match_the_formula():
    x, y = normal(700, 2, 1), normal(300, 2, 2) + 0.3
    (labels,) = mmd_core.plan_labels([700, 300], (700, 300), 50, seed=3)
    weights = np.concatenate([labels[0].weights(700), labels[1].weights(300)]).astype(float)
    assert set((weights > 0).sum(axis=0)) == {700}
    expected = np.sqrt(((formulas.gram(np.concatenate([x, y])) @ weights) * weights).sum(axis=0))
    result = dcmmd(x, y, 0, bandwidth=1.0, method="exact", permutations=50, seed=3)
    np.testing.assert_allclose(result.null_distribution, expected, rtol=1e-5)


@pytest.mark.parametrize("method", FULL_KERNEL)
@pytest.mark.parametrize("n", [30, 601, 640])
def test_hsic_permutations_match_the_formula(method, n, monkeypatch):
    monkeypatch.setattr(hsic_engine, "STRIP_CELLS", 2**16)
    x, y = normal(n, 2, 1), normal(n, 3, 2)
    y[:, 0] += x[:, 0]
    order = Deal.draw(n, 5).positions(0, n)
    left, right = formulas.gram(x[order], "imq", 2.0), formulas.gram(y[order], "laplace", 3.0)
    shifted = (np.arange(n) + draw_shifts(5, n, 19)[:, None]) % n
    orders = draw_orders(5, n, slice(0, 20)) if method == "exact" else shifted
    expected = [formulas.hsic_of_grams(left, right[np.ix_(order, order)]) for order in orders]
    result = dchsic(
        x, y, 0, kernel=("imq", "laplace"), bandwidth=(2, 3), method=method, permutations=19, seed=5
    )
    np.testing.assert_allclose([result.statistic, *result.null_distribution], expected, rtol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("n", "permutations"), [(1500, 99), (400, 500)])
def test_nystrom_matches_the_projected_kernel(kernel, n, permutations):
    def landmarks(statistic, rows, side=0):
        common = {"robustness": 0, "alpha": 0.05, "seed": 0, "margin": None, "progress": False}
        sizes = (n, n) if statistic == "mmd" else (n,)
        plan = make_plan(kernel_options(statistic, **options, **common), sizes, (1, 1))
        return np.concatenate(
            [each[at] for each, at in zip(rows, sampled_positions(plan, side), strict=True)]
        )

    def projected_gram(landmarks, rows):
        count, whole = len(landmarks), formulas.gram(np.concatenate([landmarks, rows]), kernel, 2.0)
        return whole[count:, :count] @ np.linalg.pinv(whole[:count, :count], 1e-9) @ whole[:count, count:]

    x = normal(n, 1, 1)
    y = x**2 + normal(n, 1, 2)
    options = {"kernel": kernel, "bandwidth": 2.0, "method": "nystrom", "permutations": permutations}
    weights = np.repeat([1, -1], n) / n
    mmd = np.sqrt(weights @ projected_gram(landmarks("mmd", [x, y]), np.concatenate([x, y])) @ weights)
    hsic = formulas.hsic_of_grams(
        *(projected_gram(landmarks("hsic", [rows], side), rows) for side, rows in enumerate((x, y)))
    )
    # The weakest directions are dropped, which may only lower a statistic.
    assert 0.98 < dcmmd(x, y, 0, **options).statistic / mmd < 1 + 1e-5
    assert 0.98 < dchsic(x, y, 0, **options).statistic / hsic < 1 + 1e-5


@given(rows=st.integers(1, 200_000), seed=st.integers(0, 2**70))
def test_a_deal_is_a_bijection(rows, seed):
    deal = Deal.draw(rows, seed)
    np.testing.assert_array_equal(deal.slots(0, rows)[deal.positions(0, rows)], np.arange(rows))


@pytest.mark.parametrize("rows", [1000, 2**17, 300_007])
def test_a_deal_scatters_neighbours_like_chance(rows):
    deal = Deal.draw(rows, 1)
    tenth = deal.slots(0, rows) * 10 // rows
    for other in (np.arange(rows) * 10 // rows, np.arange(rows) % 10, np.roll(tenth, 1)):
        assert 0.001 < chisquare(np.bincount(tenth * 10 + other), ddof=18).pvalue < 0.999


def test_labels_are_uniform_across_blocks():
    draws = [
        np.concatenate([labels[0].weights(2), labels[1].weights(3)]) > 0
        for labels in mmd_core.plan_labels([2, 3], (2, 3), 20_000, seed=0)
    ]
    _, counts = np.unique(np.hstack(draws), axis=1, return_counts=True)
    assert len(counts) == 10
    assert chisquare(counts).pvalue > 0.001


@given(m=st.integers(1, 10**9), ratio=st.sampled_from([0.02, 0.5, 0.97, 1, 1.01, 3, 1000]))
def test_bins_fit_both_samples_and_stay_few(m, ratio):
    n = max(1, round(m * ratio))
    bins = plan_bins(m, n, 512, 500)
    assert 1 <= bins.counts[0] <= min(m // bins.size, 1024)
    assert 1 <= bins.counts[1] <= min(n // bins.size, 1024)
    assert min(m, n) - bins.size * min(bins.counts) <= 0.1 * min(m, n)


@pytest.mark.parametrize("sizes", [(1000, 3000), (30_000, 20_000), (10**5, 10**6)])
def test_a_ring_of_unequal_samples_keeps_less_of_a_difference_than_shuffling(sizes):
    bins = plan_bins(*sizes, 512, 500)

    def surviving(bins):
        x_rows = [bins.size] * bins.counts[0] + [sizes[0] - bins.size * bins.counts[0]]
        return np.abs(x_rows @ np.hstack(list(bins.weights(500, seed=1)))[: len(x_rows), 1:])

    assert set(surviving(bins).round(9)) <= set(bins.surviving_shares().round(9))
    assert np.mean(surviving(bins) ** 2) < 0.6 * np.mean(surviving(replace(bins, ring=False)) ** 2)


@pytest.mark.parametrize("rows", [1000, 2048, 10**6])
def test_every_rotation_of_a_ring_moves_half_of_x(rows):
    bins = plan_bins(rows, rows, 512, 500)
    in_x = np.hstack(list(bins.weights(500, seed=1))) > 0
    x_bins = bins.counts[0]
    assert in_x[: x_bins + 1, 0].all()
    assert set(in_x.sum(axis=0)) == {x_bins + 1}
    assert set(in_x[:x_bins, 1:].sum(axis=0)) == {x_bins // 2}
    assert np.unique(in_x, axis=1).shape[1] == 501
