"""Paths, batch parameters, and batches that are missing or can't be read."""

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
import pytest
from great_expectations.expectations.row_conditions import Column

import dc_dask
import dc_expectations as dce
from tests.expectations.support import error_of, file_batch, orders, quiet, validate


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def checkpoint_of(context, asset, expectations):
    suite = context.suites.add(gx.ExpectationSuite("s", expectations))
    data = asset.add_batch_definition_whole_dataframe("all")
    definition = context.validation_definitions.add(gx.ValidationDefinition(name="v", data=data, suite=suite))
    actions = [gx.checkpoint.UpdateDataDocsAction(name="docs")]
    return context.checkpoints.add(
        gx.Checkpoint(name="c", validation_definitions=[definition], actions=actions)
    )


@pytest.mark.parametrize(
    ("kind", "path", "cause"),
    [
        ("parquet", "date={day}", "date=monday"),
        ("csv", "{day}-*.csv", "No file matches"),
        ("parquet", "empty/{day}", "holds no"),
        ("parquet", "{day}.parquet", "monday.parquet"),
        ("csv", "{day}.csv", "empty"),
        ("csv", "${UNSET_LAKE}/{day}.csv", "variable"),
        ("csv", "memory://me:hunter2@lake/{day}.csv", "monday.csv"),
    ],
)
def test_a_batch_that_cannot_be_read_fails_the_checkpoint(context, tmp_path, baseline, kind, path, cause):
    (tmp_path / "empty/monday").mkdir(parents=True)
    (tmp_path / "monday.parquet").write_bytes(orders().to_parquet()[:-100])
    (tmp_path / "monday.csv").touch()
    asset = getattr(context.data_sources.add_dask("lake"), f"add_{kind}_asset")("orders", path)
    expectations = [
        dce.ExpectTableToMatchBaseline(baseline=baseline),
        gxe.ExpectTableRowCountToBeBetween(max_value=10),
        gxe.ExpectTableColumnCountToBeBetween(max_value=10),
        gxe.ExpectColumnValuesToBeUnique(column="weight"),
    ]
    run = checkpoint_of(context, asset, expectations).run({"day": "monday"})
    assert not run.success
    (result,) = run.run_results.values()
    assert [(each.success, cause in error_of(each)) for each in result.results] == [(False, True)] * 4
    (drift,) = [each for each in result.results if "baseline" in each.expectation_config.kwargs]
    assert cause in drift.result["details"]["reason"]
    assert "hunter2" not in str(result.to_json_dict())


def test_a_parameter_may_hold_a_slash(tmp_path):
    (tmp_path / "2024/01").mkdir(parents=True)
    orders(3).to_parquet("2024/01/a.parquet")
    context = quiet(gx.get_context(mode="file", project_root_dir=tmp_path))
    asset = context.data_sources.add_dask("lake").add_parquet_asset("orders", "{month}")
    assert (
        checkpoint_of(context, asset, [gxe.ExpectTableRowCountToEqual(value=3)])
        .run({"month": "2024/01"})
        .success
    )
    site = tmp_path / "gx/uncommitted/data_docs/local_site"
    (page,) = (site / "validations").rglob("*.html")
    assert str(page.relative_to(site)) in (site / "index.html").read_text()
    months = ["2024/01", "2024\\01", "2024~2F01", "2024-01"]
    assert len({asset.get_batch_definition("all").get_batch({"month": month}).id for month in months}) == 4


@pytest.mark.parametrize("path", ["ex [old]", "ex [old]/**/*.parquet", "ex [old]/year=2024/a.parquet"])
def test_a_folder_may_have_brackets_in_its_name(context, tmp_path, path):
    (tmp_path / "ex [old]/year=2024").mkdir(parents=True)
    (tmp_path / "ex [old]/year=2024/a.parquet").write_bytes(orders(3).to_parquet())
    expectation = gxe.ExpectTableRowCountToEqual(value=3, row_condition=Column("year") == 2024)
    assert file_batch(context, "parquet", path).validate(expectation).success


def test_a_fixed_folder_is_a_column_for_whatever_asks_for_it(context):
    orders().assign(region="eu").to_parquet("ds", partition_cols=["region"], index=False)
    dc_dask.Baseline.fit("ds").save("with.baseline")
    dc_dask.Baseline.fit("ds/region=eu").save("without.baseline")
    results = validate(
        file_batch(context, "parquet", "ds/region=eu"),
        [
            dce.ExpectTableToMatchBaseline(baseline="with.baseline"),
            dce.ExpectTableToMatchBaseline(baseline="without.baseline"),
            gxe.ExpectColumnValuesToBeInSet(column="region", value_set=["eu"]),
            gxe.ExpectTableColumnsToMatchSet(column_set=list(orders())),
        ],
    )
    assert [result.success for result in results] == [True] * 4
    for result, baseline in zip(results, ["with.baseline", "without.baseline"], strict=False):
        assert result.result["details"] == dc_dask.check_drift("ds/region=eu", baseline).to_dict()


def test_a_csv_may_have_another_encoding(context):
    pd.DataFrame({"city": ["München", "Genève"]}).to_csv("a.csv", index=False, encoding="cp1252")
    expectation = gxe.ExpectColumnValuesToBeInSet(column="city", value_set=["München", "Genève"])
    assert file_batch(context, "csv", "a.csv", encoding="cp1252").validate(expectation).success
    assert not file_batch(context, "csv", "a.csv").validate(expectation).success
    with pytest.raises(LookupError, match="klingon"):
        file_batch(context, "csv", "a.csv", encoding="klingon")


def test_our_checks_read_a_csv_as_check_drift_does(context, tmp_path):
    """pandas skips the empty lines that a column of nulls leaves in a file of one column."""
    dc_dask.Baseline.fit(orders()[["weight"]]).save("b.baseline")
    (tmp_path / "a.csv").write_text(orders()[["weight"]].to_csv(index=False) + "\n" * 500)
    drift, count = validate(
        file_batch(context, "csv", "a.csv"),
        [dce.ExpectTableToMatchBaseline(baseline="b.baseline"), gxe.ExpectTableRowCountToEqual(value=2000)],
    )
    assert (drift.success, drift.result["details"]["rows"], count.success) == (False, 2500, True)


@pytest.mark.parametrize("condition", [None, Column("weight") > 0])
def test_nothing_passes_over_lines_that_cannot_be_read(context, tmp_path, baseline, condition):
    (tmp_path / "a.csv").write_text(orders().to_csv(index=False) + "1,2,3,4,5,6,7\n" * 200)
    batch, on = file_batch(context, "csv", "a.csv"), {"column": "weight", "row_condition": condition}
    drift, *builtins = validate(
        batch,
        [
            dce.ExpectTableToMatchBaseline(baseline=baseline, row_condition=condition),
            gxe.ExpectTableRowCountToBeBetween(min_value=1, row_condition=condition),
            gxe.ExpectColumnValuesToBeBetween(**on, min_value=0),
            gxe.ExpectColumnValuesToBeUnique(**on),
            gxe.ExpectColumnMaxToBeBetween(**on, min_value=0),
        ],
    )
    assert not drift.success
    assert [(result.success, "line 2,002" in error_of(result)) for result in builtins] == [(False, True)] * 4
    with pytest.raises(ValueError, match="line 2,002"):
        batch.head(fetch_all=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_query_cannot_use_the_index_of_files(context):
    orders().to_parquet("a.parquet")
    expectation = gxe.ExpectColumnValuesToBeUnique(
        column="weight", row_condition="index < 5", condition_parser="pandas"
    )
    assert "each row" in error_of(file_batch(context, "parquet", "a.parquet").validate(expectation))
