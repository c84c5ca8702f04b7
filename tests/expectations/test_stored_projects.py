"""Stored projects reload, and never pass by dropping an expectation."""

import difflib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import great_expectations as gx
import great_expectations.expectations as gxe
import pytest

import dc_expectations as dce
from tests.expectations.support import drifted, error_of, orders, pandas_batch, quiet, sales

RUN_CHECKPOINTS = """
import json, sys
import great_expectations as gx

def run(folder):
    try:
        context = gx.get_context(mode="file", project_root_dir=folder)
        context.suites.get("orders").save()
        (result,) = context.checkpoints.get("orders").run().run_results.values()
    except Exception as error:
        return str(error)
    return {each.expectation_config.type: each.success for each in result.results}

on_pandas, on_dask = sys.argv[1:]
seen = {"dask, not imported": run(on_dask)}
sys.modules["dc_expectations"] = None
seen["not installed"] = run(on_pandas)
del sys.modules["dc_expectations"]
seen["not imported"] = run(on_pandas)
seen["dask, imported"] = run(on_dask)
print(json.dumps(seen))
"""


def open_project(folder):
    folder.mkdir(exist_ok=True)
    return gx.get_context(mode="file", project_root_dir=folder)


def store_checkpoint(folder, engine, baseline):
    context = quiet(open_project(folder))
    drifted().to_parquet(folder / "orders.parquet")
    source = getattr(context.data_sources, f"add_{engine}")("lake")
    asset = source.add_parquet_asset("orders", path=folder / "orders.parquet")
    expectations = [
        gxe.ExpectTableRowCountToEqual(value=2000),
        dce.ExpectTableToMatchBaseline(baseline=baseline, tolerance={"price": 0.1, "*": 0.01}),
        dce.ExpectColumnsToBeIndependent(x_columns="weight", y_columns="discount"),
        dce.ExpectColumnsToBeDependent(x_columns="weight", y_columns="price"),
    ]
    suite = context.suites.add(gx.ExpectationSuite("orders", expectations))
    data = asset.add_batch_definition_whole_dataframe("all")
    definition = context.validation_definitions.add(
        gx.ValidationDefinition(name="orders", data=data, suite=suite)
    )
    context.checkpoints.add(gx.Checkpoint(name="orders", validation_definitions=[definition]))


def test_a_new_process_runs_the_expectations_or_names_the_package(tmp_path, baseline):
    for engine in ("pandas", "dask"):
        store_checkpoint(tmp_path / engine, engine, baseline)
    command = [sys.executable, "-c", RUN_CHECKPOINTS, tmp_path / "pandas", tmp_path / "dask"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    assert "Overwriting" not in done.stderr  # GX's complaint about a renderer or metric registered twice
    seen = json.loads(done.stdout)
    assert "dc_expectations" in seen["dask, not imported"]
    assert 'No module named "dc_expectations"' in seen["not installed"]
    verdicts = {
        "expect_table_row_count_to_equal": True,
        "expect_table_to_match_baseline": False,
        "expect_columns_to_be_independent": True,
        "expect_columns_to_be_dependent": True,
    }
    assert seen["not imported"] == seen["dask, imported"] == verdicts


RUN_WITHOUT_THE_PLUGIN = """
import sys
import great_expectations as gx

context = gx.get_context(mode="file", project_root_dir=sys.argv[1])
context.suites.get("orders").save()
(checkpoint,) = context.checkpoints.all()
result = checkpoint.run()
assert "dc_expectations" not in sys.modules
assert not result.success
assert "import dc_expectations" in result.describe()
"""


def test_a_copied_suite_fails_without_the_plugin_and_loses_nothing(tmp_path, baseline):
    store_checkpoint(tmp_path / "home", "pandas", baseline)
    written = open_project(tmp_path / "home").suites.get("orders")
    shutil.copytree(tmp_path / "home", tmp_path / "copy")
    config = tmp_path / "copy/gx/great_expectations.yml"
    config.write_text(re.sub(r"  dc_expectations:\n.*\n.*\n", "", config.read_text()))

    subprocess.run(
        [sys.executable, "-c", RUN_WITHOUT_THE_PLUGIN, tmp_path / "copy"], check=True, cwd=tmp_path
    )
    reopened = open_project(tmp_path / "copy").suites.get("orders")
    assert (reopened.expectations, reopened.meta) == (written.expectations, written.meta)
    assert len(written.expectations) == 4


def test_the_guard_is_in_a_suites_json_and_nowhere_else(context):
    ours = dce.ExpectColumnsToBeDependent(x_columns="weight", y_columns="price")
    suite = context.suites.add(gx.ExpectationSuite("s", [ours], meta={"team": "sales"}))
    stored = suite.to_json_dict()
    assert [each["type"] for each in stored["expectations"]] == [
        ours.expectation_type,
        "expect_column_to_exist",
    ]
    for loaded in (gx.ExpectationSuite(**stored), context.suites.get("s")):
        assert loaded == suite
        result = pandas_batch(context, orders()).validate(loaded)
        assert (result.success, len(result.results)) == (True, 1)
    assert stored == suite.to_json_dict()

    suite.delete_expectation(suite.expectations[0])
    assert "dc_expectations" not in json.dumps(context.suites.get("s").to_json_dict())


def test_a_project_of_the_first_release_opens_whole(tmp_path, baseline, monkeypatch):
    shutil.copytree(Path(__file__).parent / "stored/v0.1.0", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    drifted().to_csv("monday.csv", index=False)
    context = quiet(open_project(tmp_path))
    before = json.loads(Path("gx/expectations/orders.json").read_text())["expectations"]
    run = context.checkpoints.get("orders").run({"day": "monday"}, {"baseline": baseline})
    (result,) = run.run_results.values()
    verdicts = {each.expectation_config.id: each.success for each in result.results}
    assert [verdicts[each["id"]] for each in before] == [True, False, True, True]
    exports = context.data_sources.get("lake").get_asset("exports")
    assert (exports.dtype, exports.encoding) == ({"discount": "str"}, None)

    context.suites.get("orders").save()
    *after, tripwire = json.loads(Path("gx/expectations/orders.json").read_text())["expectations"]
    assert after == before
    assert "import dc_expectations" in tripwire["kwargs"]["column"]


def test_a_suite_of_the_second_release_keeps_its_meaning_and_its_text(tmp_path, history, monkeypatch):
    stored = Path(__file__).parent / "stored/v0.2.0/sales.json"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SALES_HISTORY", history)
    sales(0).to_parquet("train.parquet")
    context = quiet(open_project(tmp_path))
    copy = Path(shutil.copy(stored, "gx/expectations"))
    suite = context.suites.get("sales")
    batch = pandas_batch(context, sales(41, cents=True))
    results = batch.validate(suite, expectation_parameters={"day": "2024-02-01"}).results
    verdicts = {each.expectation_config.id: (each.success, error_of(each)) for each in results}
    expected = [False, False, False, False, True, True]
    assert [verdicts[each.id] for each in suite.expectations] == [(success, "") for success in expected]

    plain_history, _, plain_mmd, _, plain_hsic, _ = suite.expectations
    assert plain_history.record
    for each in (plain_mmd, plain_hsic):
        options = (each.permutations, each.kernel, each.bandwidth, each.method, each.margin)
        assert options == (500, "gaussian", "auto", "auto", "published")
    for each in (plain_history, plain_mmd, plain_hsic):
        assert (each.tolerance, each.robustness, each.alpha, each.seed) == (0.01, None, 0.05, 0)

    suite.save()
    assert json.loads(copy.read_text())["expectations"] == json.loads(stored.read_text())["expectations"]


def add_with_suite(context, expectation):
    context.suites.add(gx.ExpectationSuite("s", [expectation]))


def add_or_update(context, expectation):
    context.suites.add(gx.ExpectationSuite("s"))
    context.suites.add_or_update(gx.ExpectationSuite("s", [expectation]))


def add_to_stored_suite(context, expectation):
    context.suites.add(gx.ExpectationSuite("s")).add_expectation(expectation)


def append_and_save(context, expectation):
    suite = context.suites.add(gx.ExpectationSuite("s"))
    suite.expectations.append(expectation)
    suite.save()


@pytest.mark.parametrize("save", [add_with_suite, add_or_update, add_to_stored_suite, append_and_save])
def test_saving_adds_the_loader_and_changes_nothing_else(tmp_path, save, monkeypatch):
    monkeypatch.setenv("FOLDER", str(tmp_path))
    context = open_project(tmp_path)
    context.data_sources.add_sqlite("db", connection_string="sqlite:///${FOLDER}/a.db")
    config = tmp_path / "gx" / "great_expectations.yml"
    before = f"# Édited while the project was open.\n{config.read_text()}"
    config.write_text(before)

    save(context, dce.ExpectTableToMatchBaseline(baseline="b"))
    changes = difflib.ndiff(before.splitlines(), config.read_text().splitlines())
    assert [line for line in changes if line[0] != " "] == [
        "+   dc_expectations:",
        "+     module_name: dc_expectations",
        "+     class_name: PluginLoader",
    ]
    context.data_sources.add_pandas("later")
    assert isinstance(open_project(tmp_path).stores["dc_expectations"], dce.PluginLoader)


def test_a_project_without_our_expectations_is_left_alone(tmp_path):
    add_with_suite(open_project(tmp_path), gxe.ExpectTableRowCountToEqual(value=1))
    assert "dc_expectations" not in (tmp_path / "gx" / "great_expectations.yml").read_text()


@pytest.mark.parametrize(
    "save_config",
    [lambda context: context.data_sources.add_pandas("later"), lambda context: context.variables.save()],
)
def test_a_context_that_was_opened_earlier_keeps_the_loader(tmp_path, save_config):
    earlier = open_project(tmp_path)
    add_with_suite(open_project(tmp_path), dce.ExpectTableToMatchBaseline(baseline="b"))
    save_config(earlier)
    assert "dc_expectations" in open_project(tmp_path).stores


def test_converting_an_ephemeral_context_adds_the_loader(context, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_with_suite(context, dce.ExpectTableToMatchBaseline(baseline="b"))
    context.convert_to_file_context()
    assert "dc_expectations" in open_project(tmp_path).stores


def test_dask_assets_reload(tmp_path):
    source = open_project(tmp_path).data_sources.add_or_update_dask("lake")
    source.add_dataframe_asset(
        "frames", batch_metadata={"team": "sales"}
    ).add_batch_definition_whole_dataframe("all")
    source.add_parquet_asset("days", "s3://lake/{day}")
    source.add_csv_asset("exports", "${EXPORTS}/*.csv", dtype={"zip": "str"}, encoding="cp1252")
    reloaded = open_project(tmp_path).data_sources.get("lake")
    assert isinstance(reloaded, dce.DaskDatasource)
    assert json.loads(reloaded.json()) == json.loads(source.json())
    assert [type(asset) for asset in reloaded.assets] == list(dce.DaskDatasource.asset_types)
    assert reloaded.get_asset("exports").dtype == {"zip": "str"}
    assert reloaded.get_asset("exports").encoding == "cp1252"
