"""Each fast path against the plain formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dc_dask import Baseline, check_drift
from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.cuts import number_channel
from dc_dask.stats import fisher, laws, signs, tallies
from dc_dask.summaries import keys
from tests.checks.samples import make_orders, overwrite

cells = st.integers(0, 60)


def exact_tail(a, b, c, d):
    """The logarithm of SciPy's tail, or of 1 where the diagonal is the lighter one."""
    if a <= 0 or d <= 0 or a * d <= b * c:
        return 0.0
    return stats.hypergeom.logsf(a - 1, a + b + c + d, a + c, a + b)


@given(st.lists(st.one_of(cells, st.integers(0, 5000)), min_size=4, max_size=4))
def test_the_tail_is_fishers(table):
    found, exact = fisher.log_tail(*map(float, table)), exact_tail(*table)
    assert exact - 1e-8 <= found <= exact + 0.01


@given(st.integers(0, 200), st.integers(0, 100), st.integers(0, 25))
def test_no_split_of_the_bad_rows_has_a_larger_tail(in_batch, in_reference, bad):
    n, m = 200, 700
    found = fisher.rise_tail(*map(float, (in_batch, n, in_reference, m, bad, bad)))
    moved = [(max(0, in_batch - part), in_reference + bad - part) for part in range(bad + 1)]
    worst = max(exact_tail(a, n - a, c, m - c) for a, c in moved)
    # A stretch of splits is covered by a table that has at most one bad row more.
    coarse = max(exact_tail(max(0, a - 1), n - max(0, a - 1), c, m - c) for a, c in moved)
    assert worst - 1e-8 <= found <= coarse + 0.01


@given(cells, cells, cells, cells, st.integers(0, 9))
def test_no_forgery_of_a_link_has_a_larger_tail(a, b, c, d, bad):
    found = fisher.link_tail(np.array([a, b, c, d], float), float(bad))
    splits = [(u, v) for u in range(bad + 1) for v in range(bad + 1)]
    assert found >= max(exact_tail(a - u, b + v, c + bad - v, d - bad + u) for u, v in splits) - 1e-8


@given(st.lists(st.floats(), min_size=1), st.lists(st.floats(), min_size=1))
def test_levels_and_groups_match_searchsorted(fitted, values):
    channel, values = number_channel(ChannelKey("x", ""), np.array(fitted)), np.array(values)
    levels = np.where(np.isinf(values), 1, np.searchsorted(channel.edges, values) + 2) * ~np.isnan(values)
    assert channel.groups_of(values).tolist() == channel.groups[levels].tolist()


def test_a_summary_counts_the_levels_of_its_cells(baseline, batch):
    batch = overwrite(batch, 0.1, price=np.nan)
    batch.loc[:9, "price"] = [np.inf, -np.inf] * 5
    channel = baseline.contents.layout.by_name["price"].channels[0]
    levels = np.where(np.isinf(batch.price), 1, np.searchsorted(channel.edges, batch.price) + 2)
    found = baseline.scan(batch.columns).summarize(batch).levels(channel.key)
    assert found.tolist() == np.bincount(levels * batch.price.notna(), minlength=256).tolist()


def test_order_signs_estimate_kendalls_tau():
    x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    steps = signs.order_signs(np.array([signs.ranks_of(x), signs.ranks_of(x + noise)]))
    hits, trials = signs.in_order(steps[:1], steps[1:])
    assert 2 * hits.item() / trials.item() - 1 == pytest.approx(stats.kendalltau(x, x + noise)[0], abs=0.02)


@pytest.mark.parametrize("are_labels", [False, True])
def test_under_independence_half_of_the_neighbours_are_nearer(are_labels):
    first, second = map(signs.ranks_of, np.random.default_rng(0).integers(8, size=(2, 20_000)) * 1.0)
    nearer, further, _ = signs.among_neighbours(first, are_labels, second[None], np.array([are_labels]))
    assert nearer / (nearer + further) == pytest.approx(0.5, abs=0.02)


def test_pair_tables_match_a_histogram():
    groups = np.random.default_rng(0).integers(16, size=(5, 20_001), dtype=np.uint8)
    pairs = np.array([[0, 1], [4, 2], [1, 3], [0, 4], [2, 3]])
    expected = [np.histogram2d(groups[a], groups[b], np.arange(17))[0] for a, b in pairs]
    np.testing.assert_array_equal(tallies.count_pairs(groups, pairs), expected)


def test_statistics_match_kernel_matrices_on_unequal_samples():
    baseline, batch = Baseline.fit(make_orders(1000)), make_orders(1337, 1).eval("price = price * 1.1")
    layout, tested = baseline.contents.layout, baseline.contents.reference.tested
    signals, channels = check_drift(batch, baseline).signals.statistic, list(layout.channels.values())
    sides = [tested, baseline.scan(batch.columns).summarize(batch).states]
    groups = np.hstack([side[keys.KEPT_ROWS].groups for side in sides])[layout.lines(layout.channels)]
    weights = np.r_[np.full(750, 1 / 750), np.full(1337, -1 / 1337)]

    def gram(features, cells):
        return features[cells] @ features[cells].T

    grams = [gram(channel.group_features(), cells) for channel, cells in zip(channels, groups, strict=True)]
    assert signals["weight × region"] == pytest.approx(np.sqrt(weights @ (grams[0] * grams[4]) @ weights))
    assert signals["price × items"] == pytest.approx(np.sqrt(weights @ (grams[1] * grams[2]) @ weights))

    price = channels[1]
    levels = np.r_[
        np.repeat(np.arange(256), tested[keys.levels(price.key)].values),
        np.searchsorted(price.edges, batch.price) + 2,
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
    layout, groups = baseline.contents.layout, baseline.contents.reference.tested[keys.KEPT_ROWS].groups
    sets = [channel.features() for channel in layout.channels.values()]
    sets += [channel.group_features(see_nulls=True) for channel in layout.channels.values()]
    for features in [*sets, layout.blocks[0].features(groups)]:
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
