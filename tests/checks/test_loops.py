"""The compiled loops and the selections on whole arrays give what their plain formulas do."""

from itertools import groupby

import numpy as np
import pytest

from dc_dask.stats.histograms import MOST_BINS, bins_of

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
