"""Drift expectations name the segment, and list the suspect rows when a result format asks for them."""

import json

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest
from great_expectations.expectations.row_conditions import Column

import dc_dask
import dc_expectations as dce
from tests.expectations.support import (
    ENGINES,
    batch_on,
    checkpoint_of,
    counted_frame,
    dask_batch,
    only_result,
    pandas_batch,
    quiet,
    sales,
    visible_text,
)
from tests.services import run_chromium

SHOP = "<img src=x> $cell"
EVERYTHING = {
    "result_format": "COMPLETE",
    "unexpected_index_column_names": ["receipt"],
    "include_unexpected_rows": True,
}


def receipts(seed, rows=900):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "receipt": np.arange(rows) + 10_000 * (seed + 1),
            "price": rng.lognormal(3, 0.4, rows).round(2),
            "shop": rng.choice(["Lisbon", "Porto", SHOP], rows, p=[0.4, 0.4, 0.2]),
            "tier": rng.choice(["secret gold", "secret tin"], rows),
            "remark": "secret remark",
        }
    )


def broken():
    """One shop's prices are a placeholder."""
    frame = receipts(1)
    return frame.assign(price=frame["price"].mask(frame["shop"] == SHOP, -999))


BAD = broken().query("price == -999")


@pytest.fixture(scope="module")
def matches(tmp_path_factory):
    path = tmp_path_factory.mktemp("receipts") / "receipts.baseline"
    dc_dask.Baseline.fit(receipts(0, 3000), private=["tier", "remark"], ignore="remark").save(path)
    return lambda **options: dce.ExpectTableToMatchBaseline(baseline=path, **options)


@pytest.mark.parametrize("result_format", ["BASIC", "SUMMARY", {"result_format": "SUMMARY"}])
def test_no_row_is_listed_unasked(context, matches, result_format):
    result = pandas_batch(context, broken()).validate(matches(), result_format=result_format)
    assert not result.success
    assert set(result.result) == {"observed_value", "details"}


@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_lists_the_same_rows_and_no_private_cell(context, matches, tmp_path, engine):
    frame = broken()
    batch = batch_on(engine, context, frame, tmp_path)
    expectation = matches(row_condition=Column("shop") != "Porto")

    named = batch.validate(expectation, result_format=EVERYTHING)
    fields = named.result
    assert (fields["element_count"], fields["unexpected_count"]) == (
        (frame["shop"] != "Porto").sum(),
        len(BAD),
    )
    assert [int(each["receipt"]) for each in fields["unexpected_index_list"]] == BAD["receipt"].tolist()
    assert {float(each["price"]) for each in fields["unexpected_list"]} == {-999}
    assert list(fields["unexpected_rows"]) == ["receipt", "price", "shop", "dc_reason"]
    assert "price" in fields["unexpected_rows"]["dc_reason"].iloc[0]
    assert "secret" not in json.dumps(named.to_json_dict(), allow_nan=False)

    few = batch.validate(
        expectation, result_format={"result_format": "SUMMARY", "partial_unexpected_count": 3}
    )
    assert (few.result["unexpected_count"], len(few.result["partial_unexpected_list"])) == (len(BAD), 3)
    assert few.result.get("partial_unexpected_index_list") == (
        None if engine == "sqlite" else list(BAD.index[:3])
    )


@pytest.mark.parametrize("make_batch", [pandas_batch, dask_batch])
def test_a_named_index_names_rows_unless_it_is_private(context, matches, make_batch):
    def fields(frame):
        result = make_batch(context, frame).validate(matches(), result_format="COMPLETE")
        assert "secret" not in json.dumps(result.to_json_dict())
        return result.result

    named = fields(broken().set_index("receipt"))["unexpected_index_list"]
    assert [each["receipt"] for each in named] == BAD["receipt"].tolist()
    for drop in (True, False):
        hidden = fields(broken().set_index("tier", drop=drop))
        assert (hidden["unexpected_count"], "unexpected_index_list" in hidden) == (len(BAD), False)
        assert "not named by tier" in hidden["details"]["unlisted"][0]


def test_a_passing_batch_lists_nothing_and_is_read_once(context, matches):
    frame, reads = counted_frame([receipts(1)])
    result = dask_batch(context, frame).validate(matches(), result_format=EVERYTHING)
    assert (result.success, result.result["unexpected_count"], result.result["unexpected_list"]) == (
        True,
        0,
        [],
    )
    assert reads == {0: 1}


def test_what_cannot_be_listed_is_said_and_still_fails(context, matches):
    batch = pandas_batch(context, broken())
    missing = pandas_batch(context, receipts(1).drop(columns="price")).validate(
        matches(), result_format="COMPLETE"
    )
    misnamed = batch.validate(matches(), result_format=EVERYTHING | {"unexpected_index_column_names": ["id"]})
    assert (missing.success, missing.result["unexpected_count"], misnamed.success) == (False, 0, False)
    assert "No particular rows" in missing.result["details"]["unlisted"][0]
    assert "names 'id', which is not a column" in misnamed.result["details"]["unlisted"][0]


@pytest.mark.parametrize("index", [None, "receipt"])
def test_repeats_are_listed_on_pandas_and_said_to_be_left_out_on_dask(context, matches, index):
    frame = pd.concat([receipts(1), receipts(1).head(300)], ignore_index=True)
    frame = frame.set_index(index) if index else frame
    listed, unlisted = (
        make_batch(context, frame).validate(matches(), result_format="COMPLETE").result
        for make_batch in (pandas_batch, dask_batch)
    )
    named = [each[index] if index else each for each in listed["unexpected_index_list"]]
    assert (listed["unexpected_count"], named) == (300, frame.index[900:].tolist())
    assert "repeat another" not in str(listed["details"]["unlisted"])
    assert "repeat another" in str(unlisted["details"]["unlisted"])


def test_a_history_lists_rows_on_a_retry_too(context, history):
    frame = sales(41)
    frame.loc[:79, "price"] = None
    checkpoint = checkpoint_of(
        context,
        [dce.ExpectTableToMatchHistory(history=history, name="sales", batch_id="2024-02-01")],
        result_format="COMPLETE",
    )
    for _ in range(2):
        assert only_result(checkpoint.run({"dataframe": frame})).result["unexpected_index_list"] == list(
            range(80)
        )


@pytest.fixture(scope="module")
def page(tmp_path_factory, matches):
    folder = tmp_path_factory.mktemp("project")
    context = quiet(gx.get_context(mode="file", project_root_dir=folder))
    actions = [gx.checkpoint.UpdateDataDocsAction(name="docs")]
    checkpoint_of(context, [matches()], actions, result_format=EVERYTHING).run({"dataframe": broken()})
    written = [path for path in (folder / "gx/uncommitted").rglob("*") if path.suffix in (".json", ".html")]
    assert [path for path in written if "secret " in path.read_text()] == []
    (path,) = (folder / "gx/uncommitted/data_docs/local_site/validations").rglob("*.html")
    return path


def assert_shows_the_segment_and_rows(markup):
    text = visible_text(markup)
    assert "<img src=x" not in markup
    assert "Column Finding Segment price" in text
    assert text.count(f"where shop is {SHOP}") >= 2  # in the reason, and in the table
    assert f"Suspect rows: {len(BAD)} of 900." in text
    assert str(BAD["receipt"].iloc[0]) in text


def test_data_docs_show_the_segment_and_the_first_rows(page):
    assert_shows_the_segment_and_rows(page.read_text())


@pytest.mark.services
def test_a_browser_shows_them_too(page):
    assert_shows_the_segment_and_rows(run_chromium("--dump-dom", page.as_uri()))
