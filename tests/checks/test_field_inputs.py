"""Inputs that break other drift tools."""

import json
import subprocess
import sys
import tracemalloc
import uuid

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dc_dask import Baseline, InsufficientDataError, check_drift
from tests.checks.samples import make_orders, overwrite


def test_memory_is_far_below_a_kernel_matrix(baseline, batch):
    check_drift(batch, baseline)
    tracemalloc.start()
    result = check_drift(make_orders(30_000, 1), make_orders(30_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.passed
    assert peak < 100e6


def test_one_nan_neither_alarms_nor_hides_a_shift(baseline, batch):
    batch.loc[0, "weight"] = np.nan
    assert check_drift(batch, baseline).passed
    result = check_drift(batch.assign(weight=batch.weight + 2), baseline)
    assert result.drifted_columns == ["weight"]
    assert result.columns.loc["weight", "median"] == pytest.approx(batch.weight.median() + 2, abs=0.03)
    assert "weight: median" in result.reason


@pytest.mark.parametrize("column", ["weight", "items", "region"])
def test_a_wave_of_nulls_is_named(baseline, batch, column):
    result = check_drift(overwrite(batch, 0.2, **{column: None}), baseline)
    assert result.drifted_columns == [column]
    assert "null share rose from 0% to 20%" in result.reason
    assert 0.1 < result.changed_share <= 0.2


def test_nulls_that_vanish_are_named(batch):
    result = check_drift(batch, overwrite(make_orders(), 0.3, price=np.nan))
    assert "price: null share fell" in result.reason


def test_a_new_label(baseline, batch):
    stray, few = (check_drift(overwrite(batch, rows / 5000, region="moon"), baseline) for rows in (3, 30))
    assert (stray.passed, stray.columns.loc["region", "new_labels"]) == (True, [])
    assert (few.passed, few.columns.loc["region", "new_labels"]) == (True, ["moon"])
    assert (
        "region: new label 'moon' in 20% of rows"
        in check_drift(overwrite(batch, 0.2, region="moon"), baseline).reason
    )


@pytest.mark.parametrize(
    ("value", "other"),
    [(7, 8), (0, 1e-6), (1e9, 1e9 + 1), (0.1, 0.1001), ("a", "b"), (True, False), (None, 1), (None, "a")],
)
def test_constant_and_empty_columns(value, other):
    reference = pd.DataFrame({"c": [value] * 5000})
    same = check_drift(reference, reference)
    assert (same.passed, same.pvalue, same.columns.loc["c", "watched"]) == (True, 1, "values")
    assert check_drift(pd.DataFrame({"c": [other] * 5000}), reference).drifted_columns == ["c"]


@pytest.mark.parametrize("rows", [100, 400, 5000, 40_000])
def test_the_reference_passes_against_itself(rows):
    rng = np.random.default_rng(0)
    table = make_orders(rows).assign(
        customer=[f"c{n}" for n in rng.integers(rows, size=rows)],
        shop=[f"s{n}" for n in rng.integers(rows // 10, size=rows)],
        embedding=list(rng.normal(size=(rows, 64))),
    )
    result = check_drift(table, table)
    assert result.passed, result.reason
    assert (result.signals.statistic >= 0).all()


def test_a_huge_shift_has_a_pvalue_above_zero():
    reference = make_orders(100_000)
    assert 0 < check_drift(reference.assign(weight=1e300), reference).pvalue < 1e-100


def test_a_tiny_shift_in_a_million_rows_passes():
    reference, batch = np.random.default_rng(0).normal(size=(2, 1_000_000))
    result = check_drift(pd.DataFrame({"x": batch + 0.005}), pd.DataFrame({"x": reference}))
    assert (result.passed, result.rows) == (True, 1_000_000)


@pytest.mark.parametrize("storage", [int, bool, float, "boolean", "Int8", str])
def test_a_yes_no_column(baseline, batch, storage):
    assert check_drift(batch.astype({"express": storage}), baseline).passed
    risen = batch.assign(express=np.random.default_rng(0).random(5000) < 0.3).astype({"express": storage})
    assert check_drift(risen, baseline).drifted_columns == ["express"]


@pytest.mark.parametrize("types", [None, {"items": "category"}])
def test_codes_that_become_floats(batch, types):
    assert check_drift(
        overwrite(batch, 1 / 5000, items=np.nan), Baseline.fit(make_orders(), types=types)
    ).passed


def test_fifty_batches_from_the_reference_distribution(baseline):
    alarms = [not check_drift(make_orders(seed=seed), baseline, tolerance=0).passed for seed in range(1, 51)]
    assert sum(alarms) <= 3


def test_a_new_process_with_other_partitions_agrees(baseline, batch, tmp_path):
    batch = overwrite(batch, 0.05, price=0.0)
    make_orders().to_parquet(tmp_path / "reference.parquet")
    batch.to_parquet(tmp_path / "batch.parquet")
    code = (
        "import json, dask.dataframe as dd, pandas as pd, dc_dask;"
        "b, r = (dd.from_pandas(pd.read_parquet(f'{name}.parquet'), 7) for name in ('batch', 'reference'));"
        "print(json.dumps(dc_dask.check_drift(b, r).to_dict()))"
    )
    there = json.loads(
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True).stdout
    )
    here = check_drift(batch, baseline)
    assert there["reason"] == here.reason
    assert [signal["statistic"] for signal in there["signals"]] == pytest.approx(list(here.signals.statistic))


def with_identifiers(table, start):
    rng = np.random.default_rng(start)
    numbers = np.arange(start, start + len(table))
    times = pd.Timestamp("2013-01-01") + pd.to_timedelta(numbers * 17, unit="s")
    return table.assign(
        row=numbers,
        sparse_row=start * 3 + np.cumsum(rng.integers(1, 4, len(table))),
        event_id=10**18 + start * 10**10 + np.cumsum(rng.integers(10**6, 10**9, len(table))),
        key=[str(uuid.UUID(bytes=rng.bytes(16))) for _ in numbers],
        order=[f"order-{number}" for number in numbers],
        at=times,
        day=times.strftime("%d/%m/%Y"),
        created_at=1_400_000_000 + numbers * 170,
    )


@pytest.mark.parametrize("rows", [5000, 60_000])
def test_identifiers_and_times_pass_as_they_move_on(batch, rows):
    baseline = Baseline.fit(overwrite(with_identifiers(make_orders(rows), 0), 0.004, row=-1, key="?!"))
    batch = with_identifiers(batch, 1_000_000)
    result = check_drift(batch, baseline)
    assert result.passed, result.reason
    watched = result.columns.watched
    assert watched[["at", "event_id", "created_at"]].str.match("nulls.* range").all()
    assert set(watched[["row", "sparse_row", "key", "order"]]) == {"nulls, form and repeats"}
    for name in ("row", "key", "at", "day"):
        assert check_drift(overwrite(batch, 0.2, **{name: None}), baseline).drifted_columns == [name]
    assert "key: length: median 36 → 8" in check_drift(batch.assign(key=batch.key.str[:8]), baseline).reason


@pytest.mark.parametrize("rows", [100, 5000, 100_000])
@pytest.mark.parametrize("spread", [0.8, 1, 3, 100])
def test_random_whole_numbers_are_not_identifiers(rows, spread):
    amounts = pd.DataFrame({"amount": np.random.default_rng(0).integers(int(rows * spread), size=rows)})
    assert Baseline.fit(amounts).describe().kind.tolist() == ["number"]


def test_types_override_the_inferred_kind(batch):
    baseline = Baseline.fit(
        with_identifiers(make_orders(), 0), types={"row": "number", "at": "number", "items": "id"}
    )
    result = check_drift(with_identifiers(batch.assign(items=9), 5000), baseline)
    assert set(result.drifted_columns) == {"row", "at"}


def test_null_words_are_labels_only_if_the_reference_has_them(batch):
    labelled = overwrite(make_orders(), 0.3, region="None")
    assert check_drift(overwrite(batch, 0.3, region="None"), labelled).passed
    assert check_drift(overwrite(batch, 0.3, region=None), labelled).drifted_columns == ["region"]
    gappy = overwrite(make_orders(), 0.3, region=None, weight=np.nan)
    assert check_drift(overwrite(batch.astype(str), 0.3, region="NA", weight="n/a"), gappy).passed


def test_a_word_that_stands_for_missing_numbers_is_no_label(batch):
    written = overwrite(make_orders().astype(str), 0.3, region="NA", weight="NA")
    assert check_drift(overwrite(batch, 0.3, region=None, weight=np.nan), written).passed


def test_numbers_as_text(baseline, batch):
    text = batch.astype(str)
    assert check_drift(overwrite(text, 3 / 5000, price="error"), baseline).passed
    assert (
        "price: 20% of values aren't numbers"
        in check_drift(overwrite(text, 0.2, price="error"), baseline).reason
    )


@pytest.mark.parametrize("wrap", [lambda table: table, lambda table: dd.from_pandas(table, 3)])
def test_empty_and_incomplete_batches_fail(baseline, batch, wrap):
    for table, cause in (
        (batch[:0], "empty"),
        (batch.drop(columns="price"), "lacks the column price"),
        (batch[[]], "lacks"),
    ):
        result = check_drift(wrap(table), baseline)
        assert (result.passed, bool(result), result.pvalue, result.changed_share) == (
            False,
            False,
            None,
            None,
        )
        assert cause in result.reason
        assert result.signals.empty
        assert cause in result._repr_html_()


def test_extra_columns_are_listed_and_names_match_loosely(baseline, batch):
    result = check_drift(batch.rename(columns={"price": " Price "}).assign(note="x"), baseline)
    assert (result.passed, result.extra_columns) == (True, ["note"])


def test_too_few_rows_says_how_many_would_do(baseline, batch):
    with pytest.raises(InsufficientDataError, match=r"A batch of (\d+) rows") as error:
        check_drift(batch[:2], baseline)
    enough = int(error.value.args[0].split("A batch of ")[1].split()[0])
    assert check_drift(batch[:enough], baseline).passed
    assert check_drift(batch[:enough].assign(price=np.nan), baseline).drifted_columns == ["price"]
    with pytest.raises(InsufficientDataError):
        check_drift(batch[: enough - 1], baseline)
    with pytest.raises(InsufficientDataError):
        check_drift(batch, baseline, robustness=5000)
    with pytest.raises(InsufficientDataError, match="at least 20"):
        Baseline.fit(batch[:5])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"tolerance": 5}, "share of rows"),
        ({"tolerance": float("nan")}, "share of rows"),
        ({"tolerance": {"prize": 0.1}}, "Did you mean 'price'"),
        ({"robustness": -1}, "whole number"),
        ({"robustness": 0.5}, "whole number"),
        ({"robustness": 3, "tolerance": 0.2}, "not both"),
        ({"alpha": 0}, "between 0 and 1"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_arguments_name_the_cause(baseline, batch, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        check_drift(batch, baseline, **arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"columns": ["nope"]}, "`columns` names 'nope'"),
        ({"types": {"price": "float"}}, "unknown kind"),
        ({"types": {"price": "vector"}}, "no vector"),
        ({"batch_by": "express", "period": "fortnight"}, "`period`"),
        ({"columns": "price", "ignore": "price"}, "no column"),
    ],
)
def test_bad_fitting_arguments_name_the_cause(batch, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Baseline.fit(batch, **arguments)


def test_repeated_column_names_are_refused(baseline, batch):
    doubled = pd.concat([batch, batch[["price"]]], axis=1)
    for call in (lambda: Baseline.fit(doubled), lambda: check_drift(doubled, baseline)):
        with pytest.raises(ValueError, match="More than one column is called 'price'"):
            call()
