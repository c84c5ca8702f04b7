"""Each step of the proof for fitted kernels in docs/method.md, held against brute force."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import hypergeom

from dc_dask import InsufficientDataError, dchsic, dcmmd, dpmmd
from dc_dask.kernel_tests.arithmetic.columns import ColumnCounts
from dc_dask.kernel_tests.arithmetic.guard import Moments, NullBounds, Stretch
from dc_dask.kernel_tests.arithmetic.kernels import KERNELS, gaps
from dc_dask.kernel_tests.arithmetic.scales import LARGEST_STRETCH, POWERS_OF_FOUR, ScaleFit, SortedColumns
from tests.kernel_tests import formulas
from tests.kernel_tests.formulas import normal

COLUMNS = {
    "normal": lambda values: values,
    "skewed": lambda values: np.exp(2 * values),
    "counts": np.round,
    "flag": lambda values: values > 1,
    "barely sparse": lambda values: values * (values > 1.53),
    "constant": np.zeros_like,
    "gappy": lambda values: np.where(values > 0.8, np.nan, values),
}


def forgeries(rows, count, rng):
    """The rows that lie lowest, highest, nearest or furthest become ties, outliers or NaN."""
    first = np.nan_to_num(rows[:, 0])
    for key in (first, -first, np.abs(first), -np.abs(first)):
        for value in (0.0, 1.0, np.nan, rng.normal(size=(count, 1)), 1e9 * rng.normal(size=(count, 1))):
            forged = rows.copy()
            forged[np.argsort(key)[:count]] = value
            yield forged


@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=2),
    st.sampled_from([30, 200, 1000]),
    st.sampled_from([1, 3, 12]),
    st.integers(0, 1000),
)
def test_the_leeway_covers_the_clean_scales_and_counts_every_choice(kinds, count, forged, seed):
    rng = np.random.default_rng(seed)
    rows = np.column_stack([COLUMNS[kind](rng.normal(size=count)) for kind in kinds]).astype(float)
    order = rng.permutation(count)
    clean, weights = ScaleFit.of(rows, order, "gaussian"), {}
    for forgery in forgeries(rows, forged, rng):
        fit = ScaleFit.of(forgery, order, "gaussian")
        leeway, sparse = fit.leeway(forged), fit.columns.sparse()
        firm = ~sparse & (leeway.stretches < LARGEST_STRETCH)
        assert (abs(fit.log_scales[firm] - clean.log_scales[firm]) <= leeway.stretches[firm] + 1e-12).all()
        assert leeway.log_choices >= np.count_nonzero(~sparse & ~firm) * math.log(POWERS_OF_FOUR)
        choice = (fit._bandwidth_step(), *sparse, *firm)
        weights[choice] = max(weights.get(choice, 0), math.exp(-leeway.log_choices))
    assert sum(weights.values()) <= 1


@settings(max_examples=150)
@given(
    arrays(float, (2, 6, 2), elements=st.sampled_from([0.0, 0.3, 1.0, -1.6, 9.0, np.nan])),
    arrays(float, (2, 2), elements=st.sampled_from([0.0, 0.01, -0.01, 0.1, -0.1, 0.69, -0.69])),
    st.sampled_from(KERNELS),
)
def test_stretched_scales_move_a_statistic_no_further_than_allowed(samples, logs, kernel):
    (x, y), (x_factor, y_factor) = samples, np.exp(logs)
    for statistic, bounds, stretches, stretched in [
        (formulas.mmd, NullBounds.for_mmd(6, 6), logs[0], (x * x_factor, y * x_factor)),
        (formulas.hsic, NullBounds.for_hsic(6), logs.ravel(), (x * x_factor, y * y_factor)),
    ]:
        stretch, before = Stretch.of(np.abs(stretches), bounds), statistic(x, y, kernel) + 1e-7
        assert stretch.least(before) - 1e-6 <= statistic(*stretched, kernel) <= stretch.most(before) + 1e-6
        if stretch.most(before) < bounds.largest_wave:
            assert stretch.least(stretch.most(before)) == pytest.approx(before, rel=1e-4)


def test_the_bound_on_a_stretch_is_nearly_reached_by_a_fine_comb():
    x = np.arange(-8, 9)[:, None] * 1.2
    weights = np.cos(np.pi * np.arange(-8, 9)) * np.exp(-(x[:, 0] ** 2) / 20)
    weights *= 2 / np.abs(weights).sum()
    before, after = (np.sqrt(weights @ formulas.gram(x * factor) @ weights) for factor in (1, math.exp(0.02)))
    most = Stretch.of(np.array([0.02]), NullBounds.for_mmd(9, 9)).most(before)
    assert 0.2 * (most - before) < after - before < most - before


@given(arrays(int, (2, 6), elements=st.integers(0, 3)), st.integers(1, 3))
def test_the_moments_hold_over_all_permutations(labels, m):
    left, right = (formulas.gram(side, bandwidth=0.7) for side in labels)
    weights = np.r_[np.full(m, 1 / m), np.full(6 - m, -1 / (6 - m))]
    gap = (1 - left).sum() / 30
    permuted = [left[np.ix_(order, order)] for order in itertools.permutations(range(6))]
    centred = (np.eye(6) - 1 / 6) @ right @ (np.eye(6) - 1 / 6) / 36
    for partner, bounds in [
        (np.outer(weights, weights), NullBounds.for_mmd(m, 6 - m)),
        (centred, NullBounds.for_hsic(6)),
    ]:
        squares = np.tensordot(permuted, partner)
        assert squares.mean() <= gap * bounds.ceiling.scale**2 + 1e-12
        assert squares.var() <= 4 * gap * (1 - gap) * bounds.variance + 1e-12
        assert squares.var() <= 4 * left[~np.eye(6, dtype=bool)].var() * bounds.variance + 1e-12
    # For HSIC, the kernel values of both sides count.
    apart = [1 - side[~np.eye(6, dtype=bool)] for side in (left, right)]
    assert squares.mean() <= apart[0].mean() * apart[1].mean() * bounds.ceiling.scale**2 + 1e-12
    assert squares.var() <= 16 * apart[0].var() * (apart[1].var() + 1 / 6) * bounds.variance + 1e-12


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kinds", [["normal"] * 6, ["skewed", "counts"], ["flag", "barely sparse"]])
def test_sampled_pairs_bound_the_kernel_values_of_clean_rows(kernel, kinds):
    rng = np.random.default_rng(0)
    rows = np.column_stack([COLUMNS[kind](rng.normal(size=40_000)) for kind in kinds]).astype(float)
    forged = np.where(np.arange(len(rows))[:, None] < 20, np.nan, rows)
    fit = ScaleFit.of(forged, rng.permutation(len(rows)), kernel)
    space, bounds = fit.space(), fit.gap_bounds(20, 0.0)
    clean = gaps(space.place(rows[:1500]), space.place(rows[-1500:]).as_columns())
    assert clean.mean() < bounds.mean < clean.mean() + 0.08
    assert clean.var() < bounds.variance < clean.var() + 0.06
    moments = Moments.measured(NullBounds.for_mmd(20_000, 20_000), [fit], 20, [fit.leeway(20)])
    assert all(moments.pvalue(moments.at(level)) == pytest.approx(level) for level in (0.04, 1e-5))


@pytest.mark.parametrize("forged", [0, 3, 10])
def test_a_column_is_held_against_every_threshold_of_the_clean_rows(forged):
    x, y = normal(70, 2, 1), normal(50, 2, 2) + np.array([0, 2.5])
    counts = ColumnCounts.of(SortedColumns.of(np.vstack([x, y])), SortedColumns.of(x))
    above = [((y[:, 1] > cut).sum(), (x[:, 1] > cut).sum()) for cut in np.r_[x[:, 1], y[:, 1]]]
    taken = np.arange(forged + 1)
    least = min(
        hypergeom.logsf(hits - taken - 1, 120, (hits + usual + forged - 2 * taken).clip(0, 120), 50).max()
        for hits, usual in above
    )
    assert least - 1e-6 <= counts.log_pvalue(forged) - math.log(2 * 2 * 120) <= 0.85 * least


def test_the_guard_lets_a_plain_change_in_one_of_many_columns_through():
    x, y = normal(500, 50, 1), normal(500, 50, 2)
    y[:, 0] += 1.2
    result = dcmmd(x, y, 5)
    assert result.reject
    assert result.threshold == pytest.approx(result.quantile + 10 * result.sensitivity)


def test_measured_kernel_values_lower_the_bar_for_landmarks():
    x, y = normal(40_000, 10, 1), normal(40_000, 10, 2)
    measured, blind = (dcmmd(x, y, 1, bandwidth=bandwidth).threshold for bandwidth in ("auto", 4.0))
    assert measured < 0.8 * blind


@pytest.mark.parametrize(
    ("test", "bounds"), [(dcmmd, NullBounds.for_mmd(300, 300)), (dchsic, NullBounds.for_hsic(300))]
)
def test_two_clusters_reach_the_bound_on_the_variance(test, bounds):
    halves = np.arange(300) % 2
    permuted = test(halves, halves, 0, bandwidth=0.1, method="exact", permutations=10_000).null_distribution
    assert np.var(permuted**2) == pytest.approx(bounds.variance, rel=0.12)


@pytest.mark.parametrize("bandwidth", ["auto", 1.0])
@pytest.mark.parametrize("test", [dcmmd, dchsic])
def test_rows_that_fit_the_kernel_are_tested_without_bias(test, bandwidth):
    """Wide rows are far apart, so a landmark resembles itself alone: the worst case for reusing it."""
    options = {"method": "nystrom", "bandwidth": bandwidth, "permutations": 19, "alpha": 0.25}
    sizes = (12, 60) if test is dcmmd else (40, 40)
    samples = ([normal(rows, 4, [seed, side]) for side, rows in enumerate(sizes)] for seed in range(200))
    rejections = sum(test(x, y, 0, seed=seed, **options).reject for seed, (x, y) in enumerate(samples))
    assert 25 <= rejections <= 68


def test_only_a_fitted_kernel_with_forged_rows_pays_for_the_guard():
    x, y = normal(500, 10, 1), normal(500, 10, 2)

    def surcharge(robustness, **options):
        result = dcmmd(x, y, robustness, **options)
        return result.threshold / (result.quantile + 2 * robustness * result.sensitivity)

    assert surcharge(0) == surcharge(0, method="nystrom") == 1
    assert surcharge(5, bandwidth=3.0) == pytest.approx(1)
    assert 1 < surcharge(1) < surcharge(5) < 1.6
    assert 1.1 < surcharge(5, bandwidth=3.0, method="nystrom") < 2


@pytest.mark.parametrize("method", ["grouped", "nystrom"])
def test_flags_counts_and_constant_columns_leave_the_test_its_power(method):
    x, y = (
        np.column_stack(
            [COLUMNS[kind](normal(2000, 1, [seed, index])) for index, kind in enumerate(COLUMNS)]
        )[:, :-1]
        for seed in (1, 2)
    )
    assert not dcmmd(x, y, 10, method=method).reject
    y[:, 0] += 0.8
    assert dcmmd(x, y, 10, method=method).reject


def test_rare_labels_leave_the_test_its_power():
    x, y = (np.eye(400)[np.random.default_rng(labels).integers(labels, size=1000)] for labels in (400, 20))
    assert dcmmd(x, y, 5).reject


@pytest.mark.parametrize("test", [dcmmd, dpmmd])
def test_scales_that_forged_rows_could_set_are_no_pass(test):
    x, y = normal(16, 50, 1), normal(16, 50, 2) + 50
    with pytest.raises(InsufficientDataError, match="numeric bandwidth"):
        test(x, y, 3)
    assert dcmmd(x, y, 3, bandwidth=30).reject
