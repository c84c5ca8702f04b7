"""Every state merges in any order and grouping, and agrees with the plain count of its rows."""

import operator
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dc_dask import Baseline
from dc_dask.stats.histograms import runs_of
from dc_dask.summaries import keys
from dc_dask.summaries.encoding import decode, encode
from dc_dask.summaries.profile import RANKS, Profile, Quantiles
from dc_dask.summaries.states import MOST_COUNTED, Counts, Distinct, Histogram
from tests.checks.test_storage import every_kind

seeds = st.integers(0, 2**32)


def merged_at_random(parts, seed, merge=lambda first, second: first.merge(second)):
    rng, parts = np.random.default_rng(seed), list(parts)
    while len(parts) > 1:
        first, second = (parts.pop(rng.integers(len(parts))) for _ in range(2))
        parts.append(merge(first, second))
    return parts[0]


def split_at_random(values, seed):
    rng = np.random.default_rng(seed)
    return np.split(rng.permutation(values), np.sort(rng.integers(len(values) + 1, size=5)))


@given(seeds, st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.sampled_from([0, 5000]))
def test_histograms(seed, odd, rows):
    values = np.r_[odd, np.random.default_rng(seed).standard_cauchy(rows)] + 0.0
    parts = (Histogram.of(np.sort(part)) for part in split_at_random(values, seed))
    assert encode(merged_at_random(parts, seed)) == encode(Histogram.of(np.sort(values)))


@given(seeds, st.sampled_from([1, 7, 300, 20_000]), st.booleans())
def test_stored_quantiles_enclose_the_true_ones(seed, rows, private):
    values = np.sort(np.random.default_rng(seed).lognormal(0, 3, rows) - 1)
    found, exact = (
        Quantiles.of(Histogram.of(values), private),
        np.quantile(values, RANKS, method="inverted_cdf"),
    )
    slack = 1e-6 * np.abs(exact)
    assert (found.lows <= exact + slack).all()
    assert (found.highs >= exact - slack).all()


def counts_of(values):
    distinct, counts = runs_of(np.sort(values))
    return Counts.of(distinct, counts, lambda positions: list(map(str, distinct[positions])))


@given(seeds, st.sampled_from([1, 50, MOST_COUNTED]))
def test_counts_of_few_values_are_exact(seed, distinct):
    values = np.random.default_rng(seed).zipf(1.3, 5000).astype(np.uint64) % distinct
    found = merged_at_random(map(counts_of, split_at_random(values, seed)), seed).shown(len(values))
    assert dict(zip(found.hashes.tolist(), found.counts.tolist(), strict=True)) == Counter(values.tolist())
    assert encode(found) == encode(counts_of(values).shown(len(values)))


@given(seeds)
def test_counts_of_many_values_stay_within_their_bound(seed):
    values = np.random.default_rng(seed).zipf(1.1, 30_000).astype(np.uint64)
    parts = split_at_random(values, seed)
    found = merged_at_random(map(counts_of, parts), seed)
    for value, count in Counter(values.tolist()).most_common(30):
        assert 0 <= count - found.of_value(value) <= len(parts) * len(values) / MOST_COUNTED


@given(seeds, st.sampled_from([3, 100, 5000]))
def test_samples_of_distinct_rows(seed, distinct):
    def sample(hashes):
        return Distinct.of(hashes, 64, lambda rows: hashes[None, rows] / 2)

    hashes = np.random.default_rng(seed).integers(distinct, size=1000).astype(np.uint64)
    found = merged_at_random(map(sample, split_at_random(hashes, seed)), seed)
    assert list(zip(found.hashes, found.counts, strict=True)) == sorted(Counter(hashes).items())[:64]
    assert found.cells.tolist() == [(found.hashes / 2).tolist()]


@pytest.fixture(scope="module")
def window():
    return Baseline.fit(every_kind(2000), batch_by="day")


@given(seeds)
def test_a_profile_does_not_depend_on_partitions_or_order(window, seed):
    table = pd.concat([every_kind(500, 3000), every_kind(90, 3000)], ignore_index=True)
    summarize = window.scan(table.columns).summarize
    parts = [summarize(table.iloc[rows]) for rows in split_at_random(table.index, seed)]
    found, expected = (
        Profile.of(summary, window.contents.layout).states
        for summary in (merged_at_random(parts, seed, operator.add), summarize(table))
    )
    np.testing.assert_allclose(found.pop(keys.MOMENTS).values, expected.pop(keys.MOMENTS).values, rtol=1e-5)
    # Rounding in the products that derive a vector's numbers depends on how many rows there are.
    exact = [key for key in expected if "vector" not in key]
    assert found.keys() == expected.keys()
    assert [encode(found[key]) for key in exact] == [encode(expected[key]) for key in exact]


def test_a_profile_survives_storage(window):
    stored = encode(window.contents.window.batches[0].profile)
    assert encode(decode(stored, Profile)) == stored
