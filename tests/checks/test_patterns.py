"""Changes and dependences that no single event or wide kernel shows."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.attacks import keeps_its_level
from dc_dask import Baseline, check_drift, check_independence
from dc_dask.stats.patterns import Grids, linked_cells, risen_cells
from dc_dask.stats.tallies import GROUPS

USED = np.isin(np.arange(GROUPS), [3, 5, 9])
TABLES = arrays(float, (GROUPS, GROUPS), elements=st.sampled_from([1.0, 2.0, 9.0, 40.0]))


def numbers(seed, rows, columns):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("c")


def subsets(count):
    return np.array(list(itertools.product([0.0, 1.0], repeat=count)))


@given(TABLES, TABLES)
def test_the_cells_that_rose_are_the_best_of_all_their_rivals(batch, reference):
    grids = Grids.of(USED, ordered=False)
    (hits,), (usual,), (log_rivals,) = risen_cells(batch, reference, grids, grids)
    rises = subsets(9) @ (batch / batch.sum() - reference / reference.sum())[np.ix_(USED, USED)].ravel()
    assert hits / batch.sum() - usual / reference.sum() == pytest.approx(rises.max())
    assert log_rivals == pytest.approx(math.log(len(rises)))


@given(TABLES)
def test_linked_cells_give_the_table_of_one_of_their_rivals(table):
    down, across = Grids.of(USED, ordered=True), Grids.of(USED, ordered=False)
    links = linked_cells(table, down, across)
    for members, found, log_rivals in zip(down.members, *links, strict=True):
        sides = subsets(int(members.sum())) @ down.cells[members > 0], subsets(3) @ across.cells
        rivals = [
            [rows @ table @ columns for rows in (first, 1 - first) for columns in (second, 1 - second)]
            for first, second in itertools.product(*sides)
        ]
        assert found.tolist() in rivals
        assert log_rivals == pytest.approx(math.log(len(rivals) * len(down.members)))


def test_a_pair_that_turns_into_a_cross_fails_at_the_default_tolerance():
    batch = numbers(1, 600, 4)
    batch["c1"] = batch.c0 * np.sign(batch.c1) + 0.3 * numbers(2, 600, 1).c0
    result = check_drift(batch, numbers(0, 600, 4))
    assert [set(pair) for pair in result.drifted_pairs] == [{"c0", "c1"}]
    assert result.findings[0].signal.endswith("pattern")


def test_a_slight_drift_of_all_numbers_fails_though_no_column_does():
    baseline, signs = Baseline.fit(numbers(0, 1000, 40)), (-1) ** np.arange(40)
    result = check_drift(numbers(1, 1000, 40) + 0.06 * signs, baseline, tolerance=0)
    assert (result.passed, result.drifted_columns) == (False, [])
    assert result.reason.startswith("Many columns moved a little")
    assert check_drift(numbers(1, 1000, 40), baseline, tolerance=0).passed


def test_tolerated_rows_that_all_pull_one_way_move_all_numbers_too_little():
    baseline, batch = Baseline.fit(numbers(0, 500, 20)), numbers(1, 500, 20)
    batch.iloc[:60] = 1.5
    attacked, clean = (check_drift(rows, baseline, robustness=60) for rows in (batch, numbers(1, 500, 20)))
    pull = attacked.signals.statistic["all numbers"] - clean.signals.statistic["all numbers"]
    assert 0 < pull < 60 * math.sqrt(2) / 500
    assert attacked.passed


def wide_alarm(seed, bad):
    """The bad rows lie far out along the chance difference between the two tables."""
    reference, batch = numbers(2 * seed, 200, 6), numbers(2 * seed + 1, 200, 6)
    batch.iloc[:bad] = 2 * np.sign(batch.mean() - reference.mean()).to_numpy()
    return not check_drift(batch, reference, robustness=bad, seed=seed).passed


def test_tables_of_many_numbers_keep_the_level():
    assert keeps_its_level(wide_alarm(seed, bad=4 * (seed % 2)) for seed in itertools.count())


@pytest.mark.parametrize("shape", ["sine", "circle"])
def test_a_wave_or_a_ring_is_no_independence(shape):
    angle, noise = np.random.default_rng(0).uniform(-np.pi, np.pi, 500), numbers(1, 500, 4)
    x, y = (angle, np.sin(4 * angle) + 0.5 * noise.c3) if shape == "sine" else (np.cos(angle), np.sin(angle))
    result = check_independence(noise.assign(x=x, y=y + 0.1 * noise.c3), x=["c0", "c1", "c2", "x"], y="y")
    assert result.dependent_pairs == [("x", "y")]
