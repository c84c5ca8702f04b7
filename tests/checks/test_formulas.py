"""Each fast path against the plain formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dc_dask import Baseline, check_drift
from dc_dask.checks import laws
from dc_dask.measures.channels import number_channel
from dc_dask.stats import counts, tallies
from tests.checks.samples import make_orders, overwrite

cells = st.integers(0, 60)


@given(cells, cells, cells, cells)
def test_evidence_bounds_fishers_exact_test(a, b, c, d):
    fisher = stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert fisher <= np.exp(-counts.evidence(float(a), float(b), float(c), float(d)) / 2) + 1e-12


@given(st.integers(0, 200), st.integers(0, 100), st.integers(0, 25))
def test_no_split_of_the_bad_rows_leaves_less_evidence(in_batch, in_reference, bad):
    n, m = 200.0, 700.0
    found = counts.rise_evidence(in_batch / n, in_reference / m, n, m, bad / n, bad / m)
    moved = [(max(0.0, in_batch - part), float(in_reference + bad - part)) for part in range(bad + 1)]
    least = min(counts.evidence(a, n - a, c, m - c) for a, c in moved)
    assert least - 0.05 <= found <= least + 1e-3


@given(cells, cells, cells, cells, st.integers(0, 9))
def test_no_forgery_of_a_link_leaves_less_evidence(a, b, c, d, bad):
    found = counts.link_evidence(np.array([a, b, c, d], float), float(bad))
    splits = [(u, v) for u in range(bad + 1) for v in range(bad + 1)]
    assert (
        found
        <= min(counts.evidence(*map(float, (a - u, b + v, c + bad - v, d - bad + u))) for u, v in splits)
        + 1e-9
    )


@given(st.lists(st.floats(), min_size=1), st.lists(st.floats(), min_size=1))
def test_binning_matches_searchsorted(fitted, values):
    edges, values = number_channel(np.array(fitted)).edges, np.array(values)
    levels, spans = np.empty(len(values), np.uint8), np.full((256, 2), np.inf)
    tallies.bin_values(values, edges, levels, spans)
    expected = np.where(
        np.isnan(values), 0, np.where(np.isinf(values), 1, np.searchsorted(edges, values) + 2)
    )
    assert levels.tolist() == expected.tolist()
    for level in set(expected) - {0, 1}:
        assert spans[level].tolist() == [values[expected == level].min(), -values[expected == level].max()]


def test_pair_tables_match_a_histogram():
    groups = np.random.default_rng(0).integers(16, size=(5, 20_001), dtype=np.uint8)
    pairs = np.array([[0, 1], [4, 2], [1, 3], [0, 4], [2, 3]])
    expected = [np.histogram2d(groups[a], groups[b], np.arange(17))[0] for a, b in pairs]
    np.testing.assert_array_equal(tallies.count_pairs(groups, pairs), expected)


def test_statistics_match_kernel_matrices_on_unequal_samples():
    baseline, batch = Baseline.fit(make_orders(1000)), make_orders(1337, 1).eval("price = price * 1.1")
    layout, signals = baseline.layout, check_drift(batch, baseline).signals.statistic
    groups = np.hstack([baseline.reference.groups, baseline.scan(batch.columns).summarize(batch).groups])
    weights = np.r_[np.full(750, 1 / 750), np.full(1337, -1 / 1337)]

    def gram(features, cells):
        return features[cells] @ features[cells].T

    grams = [
        gram(channel.group_features(), cells) for channel, cells in zip(layout.channels, groups, strict=True)
    ]
    assert signals["weight × region"] == pytest.approx(np.sqrt(weights @ (grams[0] * grams[4]) @ weights))
    assert signals["price × items"] == pytest.approx(np.sqrt(weights @ (grams[1] * grams[2]) @ weights))

    price = layout.channels[1]
    levels = np.r_[
        np.repeat(np.arange(256), baseline.reference.counts[1]), np.searchsorted(price.edges, batch.price) + 2
    ]
    places = np.linspace(-0.5, 1.5, 254)[price.places[levels] - 2]
    kernel = np.exp(-0.5 * (np.subtract.outer(places, places) / 0.2) ** 2)
    assert signals["price: distribution"] == pytest.approx(np.sqrt(weights @ kernel @ weights), rel=1e-6)

    (row,) = layout.blocks

    def row_kernel(left, right):
        return np.exp(
            -sum(
                table[np.ix_(a, b)].astype(float)
                for table, a, b in zip(row.distances, left, right, strict=True)
            )
        )

    mean = weights @ row_kernel(groups, row.landmarks)
    inverse = np.linalg.pinv(row_kernel(row.landmarks, row.landmarks), 1e-4, hermitian=True)
    assert signals["whole row"] == pytest.approx(np.sqrt(mean @ inverse @ mean), rel=1e-4)


def test_features_keep_the_bounds_that_the_margins_need():
    table = overwrite(make_orders(1500), 0.1, weight=np.nan, price=np.inf, region=None)
    baseline = Baseline.fit(table)
    layout = baseline.layout
    sets = [channel.features() for channel in layout.channels] + [
        channel.group_features(see_nulls=True) for channel in layout.channels
    ]
    for features in [*sets, layout.blocks[0].features(baseline.reference.groups)]:
        squares = np.square(features).sum(axis=1)
        assert squares.max() <= 1 + 1e-5
        assert (squares[:, None] + squares - 2 * features @ features.T).max() <= 2 + 1e-5


@pytest.mark.parametrize("rows", [30, 400])
def test_laws_drawn_from_counts_match_permuted_rows(rows):
    rng = np.random.default_rng(0)
    features, first, second = (
        rng.random((5, 3)) / 2,
        rng.integers(5, size=3 * rows),
        rng.integers(5, size=3 * rows),
    )
    x, y = (features[cells] - features[cells].mean(axis=0) for cells in (first, second))
    weights = np.r_[np.full(rows, 1 / rows), np.full(2 * rows, -0.5 / rows)]
    mmd = [np.linalg.norm(rng.permutation(weights) @ x) for _ in range(1500)]
    hsic = [np.linalg.norm(x.T @ rng.permutation(y)) / len(x) for _ in range(1500)]
    table = np.histogram2d(first, second, np.arange(6))[0].astype(int)
    centred = (features - features[cells].mean(axis=0) for cells in (first, second))
    for law, expected in (
        (laws.mmd_law(np.bincount(first[rows:]), np.bincount(first[:rows], minlength=5), features), mmd),
        (laws.table_hsic_law(table, *centred), hsic),
        (laws.row_hsic_law(features[first], features[second]), hsic),
    ):
        assert stats.ks_2samp(law.draw(1500, rng).round(10), np.round(expected, 10)).pvalue > 0.001
        assert law.typical == pytest.approx(np.sqrt(np.mean(np.square(expected))), rel=0.05)


@pytest.mark.parametrize("share", [0.05, 0.3, 1.0])
def test_changed_share_is_where_the_verdict_turns(baseline, batch, share):
    batch = overwrite(batch, share, weight=3.0)
    found = check_drift(batch, baseline).changed_share
    assert found <= share
    assert not check_drift(batch, baseline, tolerance=found * 0.99).passed
    assert check_drift(batch, baseline, tolerance=found * 1.01).passed
