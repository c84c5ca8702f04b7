"""The compiled loops and the selections on whole arrays give what their plain formulas do."""

from collections import Counter
from itertools import groupby

import numpy as np
import pytest

from dc_dask.stats.histograms import MOST_BINS, bins_of
from dc_dask.stats.tallies import has_decimals, scramble, stir
from dc_dask.summaries.states import MOST_COUNTED, Counts

NUMBERS = {
    "none": lambda rng: np.zeros(0),
    "one": lambda rng: np.ones(1),
    "as many as bins": lambda rng: np.arange(MOST_BINS).repeat(2) / 7,
    "one more than bins": lambda rng: np.arange(MOST_BINS + 1.0),
    "of any size": lambda rng: rng.normal(size=3000) * 10.0 ** rng.integers(-300, 300, 3000),
    "neighbouring floats": lambda rng: 1 + rng.integers(3000, size=3000) * 2.0**-52,
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_bins_have_the_least_shift_that_leaves_few_enough(kind):
    ordered = np.sort(NUMBERS[kind](np.random.default_rng(0)))
    bits = ordered.view(np.uint64).tolist()
    least = next(shift for shift in range(64) if len({each >> shift for each in bits}) <= MOST_BINS)
    runs = groupby(range(len(bits)), lambda at: bits[at] >> least)
    bins = [ordered[list(run)] for _, run in runs]
    *found, shift = bins_of(ordered)
    assert shift == least
    assert list(zip(*found, strict=True)) == [(each[0], each[-1], len(each)) for each in bins]


@pytest.mark.parametrize(("lowest", "highest"), [(0, 2**64), (0, 2**20), (2**64 - 2**20, 2**64)])
@pytest.mark.parametrize(
    "shares", [[0, 1, 0, 0], [0.5, 0.45, 0.04, 0.01], [0.1, 0.3, 0.3, 0.3], [0.9, 0.1, 0, 0]]
)
def test_counts_keep_the_commonest_values_and_then_the_lowest_hashes(lowest, highest, shares):
    rng = np.random.default_rng(0)
    hashes = rng.permutation(np.unique(rng.integers(lowest, highest, 10_000, np.uint64)))
    counts = rng.choice(4, len(hashes), p=shares)
    counts[7] = 500
    ranked = Counter(dict(sorted(zip(hashes.tolist(), counts.tolist(), strict=True))))
    found = Counts.of(hashes, counts, lambda positions: list(map(str, positions)))
    assert list(zip(found.hashes, found.counts, strict=True)) == sorted((+ranked).most_common(MOST_COUNTED))
    assert (found.total, found.texts) == (counts.sum(), {hashes[7]: "7"})


def test_scrambled_numbers_are_those_of_splitmix64():
    first_three = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert scramble(np.array([1, 2, 3], np.uint64)).tolist() == first_three
    totals = np.array([0, 1, 2**64 - 1], np.uint64)
    stir(totals, np.array([1, 1, 4], np.uint64))
    assert totals.tolist() == first_three


def test_a_number_has_decimals_unless_it_is_whole_but_for_rounding():
    assert not has_decimals(np.array([0, -3, 1e300, 0.1 * 3 * 10, 1e10 + 0.5])).any()
    assert has_decimals(np.array([0.5, -2.5, 1e-300, 1 + 1e-8, 1e8 + 0.5])).all()
