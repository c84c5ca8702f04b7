"""The rows of speed.py for the hypothesis tests."""

import collections
import contextlib
import importlib.util
import io
from functools import partial
from types import SimpleNamespace

import numpy as np
from timing import Row, best_seconds

import dc_dask

PERMUTATIONS = 500
CHEAP_BINS = 32
POWER_RUNS = 12
SHIFT = 0.012

# test, rows in each sample, columns
QUADRATIC_JOBS = [("dcmmd", 2048, 50), ("dcmmd", 10_240, 10), ("dchsic", 4096, 10)]
LEARNED_JOBS = {dc_dask.two_sample_test: dc_dask.dcmmd, dc_dask.independence_test: dc_dask.dchsic}


def samples(rows, columns, seed=0, shift=0.0):
    x, y = np.random.default_rng(seed).normal(size=(2, rows, columns))
    y[:, 0] += shift
    return x, y


def dckernel(test, x, y):
    import dckernel
    import jax

    rejected = getattr(dckernel, test)(jax.random.PRNGKey(0), x, y, 1, number_permutations=PERMUTATIONS)
    return jax.block_until_ready(rejected)


def cheap(test, x, y):
    import util_sqMMD_estimators_cheap as peer

    # It prints its statistics, and stores them in a nest of objects that the caller supplies.
    slots = collections.defaultdict(lambda: SimpleNamespace(estimator_values=np.empty(PERMUTATIONS + 1)))
    results = collections.defaultdict(lambda: SimpleNamespace(group_tests=slots))
    bandwidth = x.shape[1] ** 0.5
    with contextlib.redirect_stdout(io.StringIO()), np.printoptions(threshold=0):
        if test == "dcmmd":
            peer.cheap_perm(x, y, PERMUTATIONS, CHEAP_BINS // 2, bandwidth, results)
        else:
            peer.cheap_perm_independence(
                np.hstack([x, y]), PERMUTATIONS, CHEAP_BINS, bandwidth, bandwidth, results
            )


def goodpoints(x, y):
    from goodpoints.ctt import ctt

    return ctt(x, y, 0, B=PERMUTATIONS, lam=x.shape[1] ** 0.5, null_seed=0, statistic_seed=0).rejects


def matrix_product_peak():
    """Float32 operations a second in one large product, on all of BLAS's threads."""
    square = np.ones((3072, 3072), np.float32)
    other = square.copy()
    return 2 * len(square) ** 3 / best_seconds(lambda: square @ other)


def quadratic_rows():
    installed = {"dckernel": ("dckernel", dckernel), "cheap": ("util_sqMMD_estimators_cheap", cheap)}
    installed = {name: run for name, (module, run) in installed.items() if importlib.util.find_spec(module)}
    peak = matrix_product_peak()
    for test, rows, columns in QUADRATIC_JOBS:
        x, y = samples(rows, columns)
        size = f"{rows:,} + {rows:,} rows" if test == "dcmmd" else f"{rows:,} pairs"
        ours = partial(getattr(dc_dask, test), x, y, 1, permutations=PERMUTATIONS)
        # Ours run first: the peers' idle threads keep spinning for a while.
        grouped = best_seconds(partial(ours, method="grouped", bandwidth=columns**0.5), 20)
        fitted = best_seconds(partial(ours, method="grouped"), 20)
        exact = best_seconds(partial(ours, method="exact", bandwidth=columns**0.5))
        # Compiling takes dckernel longer than the default patience, and must not count.
        peers = {
            name: best_seconds(partial(run, test, x, y), 2, patience=120) for name, run in installed.items()
        }
        yield Row(f"{test} grouped, {size}, d = {columns}", grouped, peers)
        yield Row('the same, bandwidth="auto"', fitted, peers)
        note = ""
        if test == "dcmmd":  # one product for the distances and one for the weights, over half of the matrix
            share = (2 * rows) ** 2 * (columns + 2 + PERMUTATIONS) / exact / peak
            note = f"{share:.0%} of the float32 matrix-product peak"
        peers = {name: seconds for name, seconds in peers.items() if name == "dckernel"}
        yield Row(f"{test} exact, {size}, d = {columns}", exact, peers, note)


def linear_rows():
    rows = 2**20
    x, y = samples(rows, 10)
    mmd, hsic = (best_seconds(partial(test, x, y, 1)) for test in (dc_dask.dcmmd, dc_dask.dchsic))
    tests = {"dc_dask": lambda x, y: dc_dask.dcmmd(x, y, 1).reject}
    peers = {}
    if importlib.util.find_spec("goodpoints"):
        tests["goodpoints"] = goodpoints
        peers["goodpoints"] = best_seconds(partial(goodpoints, x, y))
    power = dict.fromkeys(tests, 0.0)
    for seed in range(POWER_RUNS):
        shifted = samples(rows, 10, seed, SHIFT)
        for name, test in tests.items():
            power[name] += float(test(*shifted)) / POWER_RUNS
    found = ", ".join(f"{name} {rate:.0%}" for name, rate in power.items())
    note = f"Power at {SHIFT}σ in {POWER_RUNS} runs: {found}"
    yield Row(f"dcmmd auto, {rows:,} + {rows:,} rows, d = 10", mmd, peers, note)
    yield Row(f"dchsic auto, {rows:,} pairs, d = 10", hsic, {"dcmmd": mmd})


def learned_rows():
    """A pass is the slower case, since only then are permutations drawn."""
    small, large = samples(500, 10), samples(2**20, 10)
    for test, paper in LEARNED_JOBS.items():
        ours, theirs = (best_seconds(partial(each, *large, 1)) for each in (test, paper))
        name = paper.__name__
        yield Row(f"{test.__name__}, {2**20:,} rows, d = 10", ours, {name: theirs})
        seconds = best_seconds(partial(test, *small, 1))
        yield Row(f"{test.__name__}, 500 rows, d = 10", seconds, {})


def rows():
    yield from learned_rows()
    yield from linear_rows()
    yield from quadratic_rows()
