"""A summary adds up, so partitions, order and schedulers don't matter."""

import json
import operator

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dc_dask import Baseline, DriftResult, Scan, Stream, check_drift, decide_drift, drift_job, run_jobs, where
from tests.checks.samples import make_orders, overwrite


def summarize(baseline, table):
    return baseline.scan(table.columns, fingerprint=True).summarize(table)


def assert_same(found, expected):
    assert found.reason == expected.reason
    pd.testing.assert_frame_equal(found.signals, expected.signals)
    pd.testing.assert_frame_equal(found.columns, expected.columns)


@given(st.integers(0, 600), st.integers(0, 100))
def test_any_split_and_order_gives_the_same_result(baseline, cut, seed):
    table = overwrite(make_orders(600, 3), 0.1, region="moon", price=np.nan)
    shuffled = table.sample(frac=1, random_state=seed)
    whole, parts = (
        summarize(baseline, table),
        summarize(baseline, shuffled[:cut]) + summarize(baseline, shuffled[cut:]),
    )
    assert parts.fingerprint == whole.fingerprint
    assert_same(decide_drift(parts, baseline), decide_drift(whole, baseline))


def test_the_fingerprint_sees_cells_but_not_storage(baseline, batch):
    fingerprint = summarize(baseline, batch).fingerprint
    assert (
        summarize(baseline, batch.astype({"items": float, "region": "category", "price": str})).fingerprint
        == fingerprint
    )
    swapped = batch.assign(weight=batch.weight.to_numpy()[[1, 0, *range(2, len(batch))]])
    nudged = batch.assign(price=batch.price + 1e-9 * (batch.index == 5))
    assert fingerprint not in {
        summarize(baseline, other).fingerprint for other in (swapped, nudged, batch[1:])
    }


def test_summaries_of_other_baselines_are_refused(baseline, batch):
    foreign = summarize(Baseline.fit(batch), batch)
    with pytest.raises(ValueError, match="another baseline"):
        decide_drift(foreign, baseline)
    with pytest.raises(ValueError, match="same baseline"):
        foreign + summarize(baseline, batch)


def pieces(table, count):
    size = len(table) // count + 1
    return Stream(
        table.columns,
        lambda columns: (table[columns][start : start + size] for start in range(0, len(table), size)),
    )


@pytest.mark.parametrize("rows", [3000, 70_000])
def test_threads_streams_and_a_cluster_agree(rows, request):
    reference, batch = make_orders(rows), overwrite(make_orders(rows, 1), 0.05, region="moon")
    expected = check_drift(batch, reference)
    assert_same(check_drift(pieces(batch, 3), pieces(reference, 11)), expected)
    assert_same(check_drift(dd.from_pandas(batch, 4), dd.from_pandas(reference, 20)), expected)
    request.getfixturevalue("client")
    assert_same(check_drift(dd.from_pandas(batch, 9), dd.from_pandas(reference, 3)), expected)


def test_fitting_reads_a_table_twice():
    table, reads = make_orders(60_000), []
    counted = dd.from_pandas(table, 20).map_partitions(
        lambda part: reads.append(len(part)) or part, meta=table[:0]
    )
    Baseline.fit(counted)
    assert sum(reads) == 2 * len(table)


def test_a_shuffled_dask_frame_can_be_a_reference(batch):
    assert check_drift(batch, dd.from_pandas(make_orders(60_000), 6).shuffle("items")).passed


def test_a_table_that_changes_between_reads_is_refused():
    sizes = iter([40_000, 41_000])
    with pytest.raises(ValueError, match="changed between two reads"):
        Baseline.fit(Stream(["weight"], lambda columns: [make_orders(next(sizes))]))


def test_jobs_share_one_read_and_fail_alone(baseline, batch):
    reads = []

    def read(part):
        reads.append(len(part))
        return part

    def broken(columns):
        yield Scan(["price"], lambda block: 1 / 0, operator.add)

    table = dd.from_pandas(batch, 4).map_partitions(read, meta=batch[:0])
    north = where(drift_job(baseline), lambda block: block[block.region == "north"], ["region"])
    whole, error, part = run_jobs(table, [drift_job(baseline), broken, north])
    assert sum(reads) == len(batch)
    assert (whole.passed, type(error), part.drifted_columns) == (True, ZeroDivisionError, ["region"])


def test_a_result_round_trips_as_strict_json(baseline, batch):
    result = check_drift(
        overwrite(batch, 0.2, weight=np.inf, region="<b>x</b>").assign(price=batch.price[::-1].to_numpy()),
        baseline,
    )
    assert DriftResult.from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False))) == result
    assert [sum(chart["batch"]) for chart in result.charts] == pytest.approx([1, 1])
    assert "<b>x</b>" not in result._repr_html_()
    assert str(result).startswith("FAILED: ")
