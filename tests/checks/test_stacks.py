"""What is worked out for many columns or pairs at once equals the plain formula for each."""

import math
import pickle

import numpy as np
import pytest
from msgspec.structs import astuple

from dc_dask import Baseline, check_drift
from dc_dask.causes import locating
from dc_dask.causes.contrasts import PastReference
from dc_dask.measures.channels import ChannelKey
from dc_dask.signals import chunks
from dc_dask.signals.against_reference import reference_signals
from dc_dask.signals.judge import judge
from dc_dask.signals.kernels import ColumnKernels, PairKernels
from dc_dask.signals.patterns import PatternSignal, group_counts
from dc_dask.signals.reference import Comparison
from dc_dask.signals.settings import read_settings
from dc_dask.stats import fisher, laws, signs
from dc_dask.stats.patterns import Grids, promising, risen_cells
from dc_dask.stats.tallies import GROUPS
from dc_dask.summaries.encoding import decode, encode
from dc_dask.summaries.states import Counts, Sum
from tests.checks.samples import make_orders, overwrite


@pytest.fixture(scope="module")
def fitted():
    return Baseline.fit(overwrite(make_orders(600), 0.1, weight=np.nan).assign(empty=np.nan, one=1))


@pytest.fixture(scope="module")
def gappy():
    orders = overwrite(make_orders(500, 1), 0.3, price=np.nan, region=None, items=np.inf)
    return orders.assign(empty=np.nan, one=1)


@pytest.fixture(scope="module")
def comparison(fitted, gappy):
    summary = fitted.scan(gappy.columns).summarize(gappy)
    return Comparison(fitted.contents.layout, fitted.contents.reference, summary)


@pytest.mark.parametrize("kind", [ColumnKernels, PairKernels])
def test_stacked_kernels_match_their_features_and_laws(comparison, kind):
    channels, sizes = comparison.layout.channels, comparison.sizes
    subjects, counts = [(channel,) for channel in channels.values()], comparison.levels
    if kind is PairKernels:
        subjects = [[channels[key] for key in pair] for pair in comparison.layout.pairs]
        counts = comparison.tables
    now, before, usual = (side.reshape(len(subjects), -1) for side in counts)
    kernels = kind(subjects, usual)
    for line, (statistic, typical) in enumerate(zip(*kernels.mmds(now, before, sizes), strict=True)):
        features = kernels.features(line)
        moved = (now[line] / sizes.batch - before[line] / sizes.tested) @ features
        assert statistic == pytest.approx(np.linalg.norm(moved))
        assert typical == pytest.approx(laws.mmd_law(before[line], now[line], features).typical, abs=1e-6)


def test_group_counts_add_up_each_channels_levels(comparison):
    channels = list(comparison.layout.channels.values())
    expected = [np.bincount(each.groups, comparison.batch.levels(each.key), GROUPS) for each in channels]
    np.testing.assert_array_equal(group_counts(comparison.levels.batch, channels), expected)


def test_a_stack_of_unlike_grids_finds_what_each_finds_alone():
    rng = np.random.default_rng(0)
    grids = [
        Grids.of(rng.random(GROUPS) < used, ordered) for used in (0, 0.2, 1) for ordered in (False, True)
    ]
    down, across = np.indices((len(grids), len(grids))).reshape(2, -1).tolist()
    now, before = rng.poisson(3, (2, len(down), GROUPS, GROUPS)).astype(float)
    stack = Grids.stack(grids)
    found = np.array(risen_cells(now, before, stack.take(down), stack.take(across)))
    for line, (first, second) in enumerate(zip(down, across, strict=True)):
        is_real = np.isfinite(found[2, line])
        alone = risen_cells(now[line], before[line], grids[first], grids[second])
        np.testing.assert_allclose(found[:, line, is_real], alone)


def test_the_promising_tables_are_the_two_surest_and_the_two_sturdiest():
    rng = np.random.default_rng(0)
    tables, log_rivals = rng.integers(30, size=(100, 9, 4)).astype(float), rng.uniform(0, 12, (100, 9))
    for own, rivals, chosen in zip(tables, log_rivals, promising(tables, log_rivals), strict=True):
        tails = {grid: fisher.log_tail(*table) + rivals[grid] for grid, table in enumerate(own)}
        margins = {grid: b * c - a * d for grid, (a, b, c, d) in enumerate(own)}
        standing = [grid for grid in tails if tails[grid] < 0]
        assert chosen == sorted(
            {grid for by in (tails, margins) for grid in sorted(standing, key=by.get)[:2]}
        )


def test_a_patterns_changed_share_is_the_largest_of_its_promising_grids(comparison):
    signals = [each for each in reference_signals(comparison) if isinstance(each, PatternSignal)]
    n, m, whole = map(float, astuple(comparison.sizes))
    assert any(len(signal.promising) > 1 for signal in signals)
    for verdict in judge(signals, read_settings(0.01, None, 0.05, 0)):
        hits, usual, log_rivals = (each[verdict.signal.line] for each in verdict.signal.rises)
        levels = math.log(verdict.level) - log_rivals
        shares = [
            fisher.risen_share(hits[[grid]], n, usual[[grid]], m, whole, levels[grid])
            for grid in verdict.signal.promising
        ]
        assert verdict.outcome.changed_share == max(shares, default=0)


def test_a_contrasts_tails_count_the_bins_that_lie_wholly_in_them(comparison):
    contrast = PastReference(comparison).contrast(ChannelKey("weight", ""))
    lows, highs, counts, _ = astuple(contrast.histogram)
    for edge in (-1e9, lows[0], lows[40], highs[40], 10.0, highs[-1], 1e9):
        assert contrast.share_up_to(edge) == counts[highs <= edge].sum() / counts.sum()
        assert contrast.share_from(edge) == counts[lows >= edge].sum() / counts.sum()


def test_a_result_does_not_depend_on_the_chunks(fitted, gappy, monkeypatch):
    whole = check_drift(gappy, fitted)
    monkeypatch.setattr(chunks, "CHUNK", 2)
    chunked = check_drift(gappy, fitted)
    assert chunked.findings == whole.findings
    assert chunked.signals.signal.tolist() == whole.signals.signal.tolist()
    for name in ("statistic", "threshold", "pvalue"):
        np.testing.assert_allclose(chunked.signals[name], whole.signals[name])


def test_thresholds_that_were_never_read_survive_pickling(fitted, gappy):
    result = check_drift(gappy, fitted)
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    assert {type(row["threshold"]) for row in result.to_dict()["signals"]} <= {float, type(None)}


def test_the_canonical_order_is_lexical():
    groups = np.random.default_rng(0).integers(3, size=(5, 400), dtype=np.uint8)
    assert laws.in_canonical_order(groups).T.tolist() == sorted(groups.T.tolist())


@pytest.mark.parametrize("rows", [1, 4, 50])
def test_order_signs_compare_each_row_with_the_six_before_it(rows):
    ranks = np.random.default_rng(0).choice([1, 2, 3, np.nan], (2, rows)).astype(np.float32)
    steps = np.hstack([ranks - np.roll(ranks, lag, axis=1) for lag in range(6, 0, -1)])
    np.testing.assert_array_equal(signs.order_signs(ranks), np.nan_to_num(np.sign(steps)))


@pytest.mark.parametrize("known", [[], [3, 7, 2**64 - 2], [3, 3, 7]])
def test_many_values_are_counted_as_each_is(known):
    counts = Counts(np.array(known, np.uint64), np.arange(len(known)) + 5, 99, {})
    values = [0, 7, 4, 3, 2**64 - 2, 2**64 - 1]
    assert counts.of_values(np.array(values, np.uint64)).tolist() == list(map(counts.of_value, values))
    plain = [counts.counts[counts.hashes == np.uint64(value)].sum() for value in values]
    assert list(map(counts.of_value, values)) == plain


def test_a_segments_evidence_is_a_likelihood_ratio():
    best, evidence = locating._strongest(np.array([0.0, 10.0]), np.array([30.0, 10.0]), 10, 40)
    assert best == 1
    assert evidence == pytest.approx(-10 * math.log(1 / 4) - 30 * math.log(3 / 4) - math.log(2))


def test_decoded_arrays_are_writable_as_compiled_loops_expect():
    assert decode(encode(Sum(np.arange(3))), Sum).values.flags.writeable
