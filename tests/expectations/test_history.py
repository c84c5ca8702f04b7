"""`ExpectTableToMatchHistory`: a learning monitor inside a suite."""

import datetime
import json
import shutil
from pathlib import Path

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
import pytest
import sqlalchemy as sa
from great_expectations.compatibility.pydantic import ValidationError
from great_expectations.expectations.row_conditions import Column

import dc_dask
import dc_expectations as dce
from tests.expectations.support import (
    ENGINES,
    batch_on,
    checkpoint_of,
    counted_frame,
    dask_batch,
    error_of,
    file_batch,
    only_result,
    pandas_batch,
    quiet,
    sales,
    validate,
    visible_text,
)
from tests.expectations.test_stored_projects import (
    add_or_update,
    add_to_stored_suite,
    add_with_suite,
    append_and_save,
)
from tests.services import free_port, postgres_url  # noqa: F401

TODAY = "2024-02-01"
PASSWORD = "hunter2"


def matches(history, **options):
    return dce.ExpectTableToMatchHistory(**{"history": history, "name": "sales", "batch_id": TODAY} | options)


def recorded(history, **options):
    """The rows of the batches that were not only learned."""
    rows = dc_dask.Monitor(history=history, name="sales").history(**options)
    return rows[rows["status"] != "learned"][["batch_id", "status"]].to_numpy().tolist()


def test_a_stored_checkpoint_records_each_day_and_knows_a_retry_and_an_accepted_batch(tmp_path, history):
    context = quiet(gx.get_context(mode="file", project_root_dir=tmp_path))
    checkpoint_of(context, [matches(history, batch_id={"$PARAMETER": "day"})])
    checkpoint = quiet(gx.get_context(mode="file", project_root_dir=tmp_path)).checkpoints.get("sales")

    def run(day, frame):
        return only_result(checkpoint.run({"dataframe": frame}, {"day": day}))

    assert run(datetime.date(2024, 2, 1), sales(41)).success
    failed, retried = (run("2024-02-02", sales(42, cents=True)) for _ in range(2))
    assert (failed.success, failed.result["details"]["drifted_columns"]) == (False, ["price"])
    assert retried.result == failed.result
    assert recorded(history, superseded=True) == [[TODAY, "passed"], ["2024-02-02", "failed"]]

    dc_dask.Monitor(history=history, name="sales").accept("2024-02-02")
    accepted = run("2024-02-02", sales(42, cents=True))
    assert accepted.success
    assert accepted.result["details"]["reason"].startswith("Accepted")


@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_records_what_a_monitor_would(context, history, tmp_path, engine):
    frame = sales(41, cents=True)
    batch = batch_on(engine, context, frame, tmp_path)
    monitor = dc_dask.Monitor(history=history, name="sales")
    direct = monitor.check(frame[frame["items"] > 0], TODAY, record=False)
    result = batch.validate(matches(history, row_condition=Column("items") > 0))
    assert (result.success, result.result["details"]["reason"]) == (False, direct.reason)
    assert monitor.result(TODAY).rows == direct.rows < len(frame)


def test_monitors_share_the_suites_scan(context, history, tmp_path):
    shutil.copy(history, tmp_path / "other.db")
    frame, reads = counted_frame([sales(41)[:200], sales(41)[200:]])
    expectations = [
        gxe.ExpectColumnValuesToNotBeNull(column="price"),
        matches(history),
        matches(tmp_path / "other.db"),
        gxe.ExpectTableRowCountToBeBetween(min_value=1),
    ]
    assert all(result.success for result in validate(dask_batch(context, frame), expectations))
    assert reads == {0: 1, 1: 1}


def test_more_monitors_than_can_wait_at_once(context, tmp_path, monkeypatch):
    monkeypatch.setattr("dc_expectations.promises.MOST_WAITING_DRIVERS", 2)
    expectations = [matches(tmp_path / "new.db", name=name, columns=name) for name in sales(0)]
    results = validate(dask_batch(context, sales(0)), expectations)
    monitors = [dc_dask.Monitor(history=tmp_path / "new.db", name=name) for name in sales(0)]
    assert [(monitor.columns, len(monitor.history())) for monitor in monitors] == [
        ([name], 1) for name in sales(0)
    ]
    assert all("learning" in result.result["details"]["reason"] for result in results)


def test_options_reach_the_monitor_and_may_be_suite_parameters(context, tmp_path):
    values = {"history": str(tmp_path / "new.db"), "name": "sales", "batch_id": 7, "period": "D"}
    values |= {"ignore": "items", "key": ["price"], "private": ["shop"], "record": True, "alpha": 0.01}
    expectation = dce.ExpectTableToMatchHistory(**{name: {"$PARAMETER": name} for name in values})
    result = pandas_batch(context, sales(0)).validate(expectation, expectation_parameters=values)
    assert (result.success, result.result["details"]["alpha"]) == (True, 0.01)
    assert result.expectation_config.kwargs["recorded_as"] == "7"
    assert set(dc_dask.Monitor(history=values["history"], name="sales").columns) == {"price", "shop"}
    assert b"Lisbon" not in (tmp_path / "new.db").read_bytes()


def test_segment_by_reaches_the_monitor(context, tmp_path):
    expectation = matches(tmp_path / "new.db", segment_by="aisle")
    assert "`segment_by` names 'aisle'" in error_of(pandas_batch(context, sales(0)).validate(expectation))


def test_only_one_expectation_may_record_a_batch(context, history):
    batch = pandas_batch(context, sales(41, cents=True))
    with pytest.raises(ValueError, match="record=False"):
        validate(batch, [matches(history), matches(history, tolerance=0.5)])
    assert not batch.validate(matches(history, record=False)).success
    assert recorded(history) == []


def test_a_missing_file_is_recorded_as_an_error(context, history, tmp_path):
    result = file_batch(context, "parquet", tmp_path / "gone.parquet").validate(matches(history))
    assert not result.success
    assert "gone.parquet" in error_of(result)
    assert recorded(history) == [[TODAY, "error"]]


def test_a_fixed_folder_is_a_column_only_if_the_monitor_has_it(context, tmp_path):
    sales(0).assign(region="eu").to_parquet(tmp_path / "lake", partition_cols=["region"], index=False)
    batch = file_batch(context, "parquet", tmp_path / "lake/region=eu")
    watched = []
    for name, options in {"without": {}, "with": {"types": {"region": "category"}}}.items():
        assert batch.validate(matches(tmp_path / "new.db", name=name, **options)).success
        watched.append("region" in dc_dask.Monitor(history=tmp_path / "new.db", name=name).columns)
    assert watched == [False, True]


@pytest.mark.parametrize(
    "bad",
    [
        {"history": f"host=db password={PASSWORD}"},
        {"history": f"postgresql:/me:{PASSWORD}@db/shop"},
        {"history": sa.make_url(f"postgresql://me:{PASSWORD}@db/shop")},
        {"batch_id": None},
        {"batch_id": 1.5},
        {"batch_id": pd.NaT},
        {"name": " "},
        {"period": "fortnight"},
        {"types": {"price": "money"}},
        {"key": [1]},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_bad_arguments_are_refused_at_once(bad):
    with pytest.raises(ValidationError, match=next(iter(bad))) as refusal:
        matches(**{"history": "drift.db"} | bad)
    assert PASSWORD not in str(refusal.value)


@pytest.mark.parametrize(
    ("save", "url"),
    [
        (add_with_suite, f"postgresql://me:{PASSWORD}@db/a"),
        (add_or_update, f"postgresql://db/a?password={PASSWORD}"),
        (add_to_stored_suite, f"postgresql://${{USER}}:{PASSWORD}@db/a"),
        (append_and_save, f"postgresql://me:a/b {PASSWORD}@db/a"),
    ],
)
def test_a_suite_with_a_password_is_not_stored(tmp_path, save, url):
    with pytest.raises(ValueError, match="suite parameter") as refusal:
        save(gx.get_context(mode="file", project_root_dir=tmp_path), matches(url))
    assert PASSWORD not in str(refusal.value)
    assert files_with_password(tmp_path) == []


def test_a_project_in_memory_may_hold_a_password_that_its_pages_do_not(context):
    url = f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/a"
    checkpoint = checkpoint_of(context, [matches(url)], [gx.checkpoint.UpdateDataDocsAction(name="docs")])
    assert "HistoryError" in error_of(only_result(checkpoint.run({"dataframe": sales(0)})))
    site = Path(context.get_docs_sites_urls()[0]["site_url"].removeprefix("file://")).parent
    assert len(list(site.rglob("*.html"))) == 3
    assert files_with_password(site) == []


def files_with_password(folder):
    return [path for path in folder.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


def run_with_secrets(folder, server, monkeypatch):
    """One expectation takes its password from a variable, and one its URL from a suite parameter."""
    monkeypatch.setenv("HISTORY_PASSWORD", PASSWORD)
    context = quiet(gx.get_context(mode="file", project_root_dir=folder))
    expectations = [
        matches(f"postgresql://tester:${{HISTORY_PASSWORD}}@{server}"),
        matches({"$PARAMETER": "url"}, name="<i>again</i>"),
    ]
    checkpoint = checkpoint_of(context, expectations, [gx.checkpoint.UpdateDataDocsAction(name="docs")])
    run = checkpoint.run({"dataframe": sales(0)}, {"url": f"postgresql://tester:a '{PASSWORD}@{server}"})
    assert PASSWORD not in run.describe()
    assert files_with_password(folder) == []
    (page,) = (folder / "gx/uncommitted/data_docs/local_site/validations").rglob("*.html")
    return next(iter(run.run_results.values())).results, visible_text(page.read_text())


def test_a_history_that_is_down_fails_and_shows_no_password(tmp_path, monkeypatch):
    server = f"127.0.0.1:{free_port()}/postgres"
    results, page = run_with_secrets(tmp_path, server, monkeypatch)
    assert ["HistoryError" in error_of(result) and not result.success for result in results] == [True, True]
    assert f"Batch {TODAY} must match the past batches of <i>again</i> in postgresql://***@{server}" in page


@pytest.mark.services
def test_a_postgres_history_is_written_and_shows_no_password(tmp_path, monkeypatch, postgres_url):  # noqa: F811
    results, _ = run_with_secrets(tmp_path, postgres_url.partition("@")[2], monkeypatch)
    assert [result.success for result in results] == [True, True]
    assert recorded(postgres_url) == [[TODAY, "passed"]]


def test_a_variable_that_is_not_set_fails_alone(context, tmp_path):
    unset, counted = validate(
        pandas_batch(context, sales(0)),
        [matches("${NO_SUCH_FOLDER}/drift.db"), gxe.ExpectTableRowCountToBeBetween(min_value=1)],
    )
    assert (unset.success, counted.success) == (False, True)
    assert "NO_SUCH_FOLDER" in error_of(unset)
    json.dumps(unset.to_json_dict())
