"""The inequalities that docs/method.md proves, held against the statistics that the library computes."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.attacks import KernelTest
from benchmarks.opponents import Attack
from dc_dask import dchsic, dcmmd
from dc_dask.stats import decision

ROUNDING = 2e-4  # of a float32 statistic near zero; the bounds here are 100 times that or more
FEW_VALUES = st.sampled_from([0.0, 0.4, -3.0, 50.0, 1000.0])  # clusters come closest to the bounds
ANYTHING = st.one_of(FEW_VALUES, st.floats())
OPTIONS = st.fixed_dictionaries(
    {
        "method": st.sampled_from(["exact", "grouped", "nystrom"]),
        "kernel": st.sampled_from(["gaussian", "laplace", "imq"]),
        "bandwidth": st.sampled_from([0.1, 1.0]),
        "seed": st.integers(0, 1000),
    }
)


def tables(fewest, most):
    return arrays(float, st.tuples(st.integers(fewest, most), st.just(2)), elements=FEW_VALUES)


def replace_tested_row(tables, which, position, row, options):
    """Any row but a landmark: these bounds are for one kernel."""
    sides = [np.c_[table, np.zeros(len(table))] for table in tables]
    case, attack = KernelTest("nystrom", tuple(map(len, tables)), 1), Attack(bandwidth=1.0, on_fit=True)
    landmarks = [case.targets(attack, options["seed"], sides, side)[which] for side in range(3 - len(tables))]
    others = np.delete(np.arange(len(tables[which])), np.concatenate(landmarks))
    changed = [table.copy() for table in tables]
    changed[which][others[position % len(others)]] = row
    return changed


def largest_move(before, after):
    moves = np.append(after.null_distribution - before.null_distribution, after.statistic - before.statistic)
    return np.abs(moves).max()


@given(
    tables(20, 30), tables(20, 90), st.integers(0, 1), st.integers(0), st.tuples(ANYTHING, ANYTHING), OPTIONS
)
def test_one_row_moves_no_mmd_by_more_than_the_sensitivity(x, y, which, position, row, options):
    before, after = (
        dcmmd(*samples, 1, permutations=99, **options)
        for samples in ([x, y], replace_tested_row([x, y], which, position, row, options))
    )
    assert largest_move(before, after) <= before.sensitivity + ROUNDING


@given(tables(40, 120), st.integers(0), st.tuples(ANYTHING, ANYTHING), OPTIONS)
def test_one_pair_moves_no_hsic_by_more_than_the_sensitivity_or_the_observed_by_root_six(
    pairs, position, row, options
):
    before, after = (
        dchsic(*table.T, 1, permutations=49, **options)
        for table in (pairs, *replace_tested_row([pairs], 0, position, row, options))
    )
    assert largest_move(before, after) <= before.sensitivity + ROUNDING
    assert abs(after.statistic - before.statistic) <= before.sensitivity * math.sqrt(6) / 4 + ROUNDING


def covariance_operator(x, y):
    """Under the 0/1 kernel on the labels 0 to 3."""
    first, second = (np.eye(4)[side] - np.eye(4)[side].mean(axis=0) for side in (x, y))
    return first.T @ second / len(x)


@given(arrays(int, st.tuples(st.just(2), st.integers(2, 12)), elements=st.integers(0, 3)))
def test_every_replacement_moves_the_covariance_operator_by_at_most_root_six(pairs):
    for row in itertools.product(range(4), repeat=2):
        moved = covariance_operator(*pairs) - covariance_operator(*np.c_[row, pairs[:, 1:]])
        assert np.linalg.norm(moved) <= decision.hsic_sharp_margin(pairs.shape[1]).observed + 1e-12


def test_root_six_is_reached():
    before, after = ([first] + [0] * 9 for first in (1, 2))
    moved = covariance_operator(before, before) - covariance_operator(after, after)
    assert np.linalg.norm(moved) == pytest.approx(decision.hsic_sharp_margin(10).observed)


def test_the_sensitivity_of_mmd_is_reached():
    result = dcmmd(np.zeros(200), np.r_[1000, np.zeros(19)], 1, bandwidth=1, method="exact")
    assert result.statistic == pytest.approx(result.sensitivity, rel=1e-5)


@pytest.mark.parametrize("labels", [2, 5, 1000])
@pytest.mark.parametrize("rows", [(40, 40), (10, 500), (60,)])
def test_permuted_statistics_stay_under_the_ceiling(rows, labels):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(labels, size=count) for count in (rows[0], rows[-1]))
    test, ceiling = (dcmmd, decision.mmd_ceiling) if len(rows) == 2 else (dchsic, decision.hsic_ceiling)
    permuted = test(x, y, 0, bandwidth=0.1, method="exact", permutations=4000).null_distribution
    assert np.mean(permuted**2) <= 1.05 * ceiling(*rows).scale ** 2  # 5% for Monte Carlo error
    for level in (0.5, 0.1, 0.01):
        assert np.mean(permuted > ceiling(*rows).at(level)) <= level
