"""The monitor and the paper's tests on batches that lie in PostgreSQL and Spark."""

import pytest
import sqlalchemy as sa
from great_expectations.expectations.row_conditions import Column

import dc_dask
import dc_expectations as dce
from tests.expectations.support import error_of, frame_definition, name, pandas_batch, sales, validate
from tests.services import postgres_url, spark  # noqa: F401

pytestmark = pytest.mark.services


def with_vectors(frame):
    return frame.assign(basket=frame[["price", "items"]].to_numpy().tolist())


def in_postgres(request, context, frame, path):
    url, table = request.getfixturevalue("postgres_url"), name()
    source = context.data_sources.add_postgres(name(), connection_string=url)
    frame.to_sql(table, source.get_engine(), index=False, dtype={"basket": sa.ARRAY(sa.Float)})
    return source.add_table_asset(table, table_name=table).add_batch_definition_whole_table("all").get_batch()


def in_spark(request, context, frame, path):
    frame.to_parquet(path)
    rows = request.getfixturevalue("spark").read.parquet(str(path))
    return frame_definition(context, "spark").get_batch({"dataframe": rows})


@pytest.mark.parametrize("load", [in_postgres, in_spark])
def test_results_are_those_of_pandas(request, context, history, tmp_path, load):
    with_vectors(sales(0)).to_parquet(tmp_path / "train.parquet")
    frame, some = with_vectors(sales(41, cents=True)), {"row_condition": Column("items") > 0}
    expectations = [
        dce.ExpectTableToMatchHistory(
            history=history, name="sales", batch_id="2024-02-01", ignore="basket", **some
        ),
        dce.ExpectColumnsToPassDcMMD(columns="basket", reference=tmp_path / "train.parquet", **some),
        dce.ExpectColumnsToPassDcHSIC(x_columns="basket", y_columns="price", robustness=0),
    ]
    listing = {"result_format": {"result_format": "COMPLETE", "unexpected_index_column_names": ["items"]}}
    actual = validate(load(request, context, frame, tmp_path / "batch.parquet"), expectations, **listing)
    expected = validate(pandas_batch(context, frame), expectations, **listing)
    assert [(result.success, error_of(result)) for result in actual] == [(False, "")] * 3
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.result["details"]["rows"] == theirs.result["details"]["rows"]
        assert ours.result["observed_value"] == pytest.approx(theirs.result["observed_value"], rel=1e-4)
    assert actual[0].result["unexpected_count"] > len(frame) / 2
    assert actual[0].result["unexpected_index_list"] == expected[0].result["unexpected_index_list"]
    # The second run was a retry, since both engines gave the monitor the same cells.
    assert len(dc_dask.Monitor(history=history, name="sales").history(superseded=True).query("~passed")) == 1
