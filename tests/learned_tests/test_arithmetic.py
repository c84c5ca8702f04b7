"""The learned tests' parts, each against its plain formula."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import hypergeom

from dc_dask.learned_tests.dependence import COLUMN_CUTS, Dependence
from dc_dask.learned_tests.difference import Difference
from dc_dask.learned_tests.distances import into_gaps, squared_distances
from dc_dask.learned_tests.levels import NAN_LEVEL, Quantiles, own_levels
from dc_dask.learned_tests.series import Series, shape_of
from dc_dask.learned_tests.tables import Tables, between_samples, between_sides
from tests.kernel_tests.formulas import gram, normal

CELLS = st.sampled_from([0.0, 1.0, -2.5, 5e-324, 1e308, -1e308, np.inf, -np.inf, np.nan]) | st.floats(-3, 3)


def fisher_tail(a, b, c, d):
    return hypergeom.sf(a - 1, a + b + c + d, a + b, a + c) if a * d > b * c else 1.0


@given(arrays(float, (30, 2), elements=CELLS), arrays(float, (9, 2), elements=CELLS))
def test_a_level_counts_the_edges_below_a_value(fitted, rows):
    quantiles = Quantiles.fit(fitted)
    below = (quantiles.edges[:, None, :] < rows.T[:, :, None]).sum(axis=2)
    assert (quantiles.levels(rows) == np.where(np.isnan(rows.T), NAN_LEVEL, below)).all()


def test_a_common_value_has_a_level_of_its_own():
    quantiles = Quantiles.fit(np.repeat([0.0, 1.0], 50)[:, None])
    assert len(np.unique(quantiles.levels(np.array([[-1], [0], [0.5], [1], [2]])))) == 5


@pytest.mark.parametrize(("width", "most"), [(1, 128), (3, 2048), (10, 128), (40, 1), (300, 2048)])
def test_a_surface_is_its_features_times_its_coefficients(width, most):
    levels = own_levels(normal(200, width, 1).round(1))
    series = Series.fit(levels, most)
    coefficients = np.random.default_rng(0).normal(size=series.shape.features)
    scores = series.surface(coefficients).score(levels)
    assert scores - scores.mean() == pytest.approx(series.features(levels) @ coefficients, abs=1e-3)
    assert series.shape.features <= max(most, width)
    assert np.exp(shape_of(width, most).log_priors).sum() == pytest.approx(1)


def test_the_terms_of_a_tied_column_are_uncorrelated():
    levels = own_levels(np.random.default_rng(0).integers(3, size=(300, 1)))
    features = Series.fit(levels, 16).features(levels)
    assert features.T @ features / 300 == pytest.approx(np.diag([1, 1, *[0] * 14]), abs=1e-3)


@given(st.tuples(*[st.integers(1, 30)] * 4), st.integers(0, 4))
def test_a_table_gets_the_worst_pvalue_that_its_bad_rows_allow(cells, bad):
    table = np.array(cells, float)
    moves = [move for move in itertools.product(range(-bad, bad + 1), repeat=3) if abs(sum(move)) <= bad]
    steps = np.array([(*move, -sum(move)) for move in moves])
    steps = steps[(steps.clip(0).sum(axis=1) <= bad) & ((table + steps).min(axis=1) >= 0)]
    for tail, allowed in [(between_sides, steps), (between_samples, steps[steps[:, 0] == -steps[:, 1]])]:
        a, b, c, d = (table + allowed).T
        worst = np.where(a * d > b * c, hypergeom.sf(a - 1, a + b + c + d, a + b, a + c), 1).max()
        assert np.exp(tail(table, float(bad), 0.0)) == pytest.approx(worst, rel=1e-3)


@given(
    arrays(float, (5, 4), elements=st.sampled_from([0, 3, 20, 60])),
    st.sampled_from([between_samples, between_sides]),
)
def test_many_tables_are_judged_as_the_least_of_their_weighted_pvalues(cells, tail):
    weights = np.array([0.5, 0.3, 0.1, 0.06, 0.04])
    tables = Tables(cells, weights, tail)
    assert tables.pvalue(0) == pytest.approx(
        min(1, *(np.array([fisher_tail(*each) for each in cells]) / weights)), rel=1e-3
    )
    pvalues = [
        min(1, *(np.exp([tail(each, float(bad), 0.0) for each in cells]) / weights)) for bad in range(62)
    ]
    assert [tables.pvalue(bad) for bad in (1, 7, 30)] == pytest.approx([pvalues[bad] for bad in (1, 7, 30)])
    assert tables.max_robustness(0.05) == max((bad for bad in range(62) if pvalues[bad] <= 0.05), default=0)


def test_two_samples_are_counted_at_each_cut():
    x, y = normal(200, 3, 1), normal(150, 3, 2) + 0.5
    model = Difference.learn(x[:80], y[:60])
    tables = model.tables(model.count(x[80:]), model.count(y[60:]))
    above = [
        model.cut.witness.score(model.quantiles.levels(rows)) > model.cut.heights[:, None]
        for rows in (y[60:], x[80:])
    ]
    expected = np.column_stack([part.sum(axis=1) for side in above for part in (side, ~side)])
    assert (tables.cells[: len(expected)] == expected).all()
    assert (tables.cells.sum(axis=1) == 210).all()
    assert tables.weights.sum() == pytest.approx(1)


def test_pairs_are_counted_at_each_two_cuts():
    x, y = normal(300, 3, 1), normal(300, 2, 2)
    model = Dependence.learn(x[:100], y[:100])
    tables = model.tables(model.count(x[100:], y[100:]))
    levels = [side.levels(rows[100:]) for side, rows in zip(model.sides, (x, y), strict=True)]
    events = [
        [cut.witness.score(side) <= cut.heights[:, None] for cut, side in zip(pair, levels, strict=True)]
        for pair in model.scores
    ]
    cuts = np.array(COLUMN_CUTS)[:, None]
    for first, second in model.column_pairs:
        events += [
            [levels[0][first] < cuts, side] for side in (levels[1][second] < cuts, levels[1][second] >= cuts)
        ]
    expected = [
        [np.sum(u & v), np.sum(u & ~v), np.sum(~u & v), np.sum(~u & ~v)]
        for of_x, of_y in events
        for u, v in itertools.product(of_x, of_y)
    ]
    assert tables.cells.tolist() == expected
    assert tables.weights.sum() == pytest.approx(1)


def test_gaps_on_ranks_are_those_of_a_gaussian_kernel():
    points = np.random.default_rng(0).random((4, 50), np.float32) - 0.5
    gaps = into_gaps(squared_distances(points, points[:, :20], 0.3))
    assert 1 - gaps == pytest.approx(gram(points.T.astype(float), bandwidth=0.3)[:, :20], abs=1e-5)
