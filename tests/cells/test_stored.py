"""Baselines that version 0.1 stored under several versions of PyArrow are as quiet and sharp as ever."""

import json
from decimal import Decimal

import pytest

from dc_dask import Baseline, check_drift
from tests.cells.samples import STORED, table


@pytest.fixture(scope="module", params=[18, 25, 27])
def baseline(request):
    return Baseline.load(STORED / f"pyarrow-{request.param}.baseline")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return table(1, tmp_path_factory.mktemp("clean"))


def test_a_clean_batch_passes(baseline, clean):
    result = check_drift(clean, baseline)
    assert result.passed, result.reason


def test_a_batch_read_as_files_once_were_passes(baseline, tmp_path):
    result = check_drift(table(1, tmp_path, files_as_released=True), baseline)
    assert result.passed, result.reason


def test_every_changed_column_fails(baseline, tmp_path):
    result = check_drift(table(2, tmp_path, changed=True), baseline)
    assert sorted(result.drifted_columns) == sorted(baseline.columns)


def test_other_storage_passes(baseline, clean):
    batch = clean.assign(
        ean=clean.ean.map(Decimal),
        many_eans=clean.many_eans.astype("int64"),
        tags=[json.dumps(list(tags)) for tags in clean.tags],
    )
    result = check_drift(batch, baseline)
    assert result.passed, result.reason


@pytest.mark.parametrize(
    "odd", ["unknown", '{"debug": true}', '{"beta": 2, "at": "never"}', "[1]", "{broken"]
)
def test_one_odd_json_row_passes(baseline, clean, odd):
    result = check_drift(clean.assign(event=[odd, *clean.event[1:]]), baseline)
    assert result.passed, result.reason


def test_labels_that_were_two_and_are_now_one_pass(baseline, clean):
    assert set(clean.twins) == {"5", "5.000"}
    assert "twins" not in check_drift(clean, baseline).drifted_columns
    assert check_drift(clean.assign(twins="5"), baseline).drifted_columns == ["twins"]
