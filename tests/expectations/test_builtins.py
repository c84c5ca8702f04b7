"""GX's built-in expectations on the Dask engine, held against its pandas engine."""

import datetime
import decimal
from unittest import mock

import dask
import dask.dataframe as dd
import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from great_expectations.expectations.row_conditions import Column
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from dc_expectations.dask_source import distinct
from tests.expectations.support import (
    FORMATS,
    assert_agree,
    counted_frame,
    cut,
    dask_batch,
    error_of,
    file_batch,
    orders,
    pandas_batch,
    quiet,
    validate,
)

DAY = datetime.datetime(2024, 1, 1)
CELLS = {
    "int64": st.integers(-3, 5),
    "Int32": st.none() | st.integers(-3, 5),
    "float64": st.sampled_from([np.nan, -0.0, 0.0, 0.5, 1.0, 2.25, -3.0, np.inf]),
    "float32": st.sampled_from([np.nan, 0.5, 1.0, 2.25]),
    "bool": st.booleans(),
    "string": st.sampled_from([None, "", "a", "ab", "B", "é1", "1"]),
    "category": st.sampled_from([None, "a", "ab", "B"]),
    "datetime64[ns]": st.none() | st.integers(0, 4).map(lambda days: DAY + datetime.timedelta(days)),
}
CONDITIONS = [
    None,
    Column("key") > 3,
    (Column("key") < 2) | Column("key").is_in([5, 6, 9]),
    Column("x").is_null(),
]


def column_expectations(dtype, mostly=1, condition=None):
    low, high, members = {
        "string": ("a", "b", ["a", "1"]),
        "category": ("a", "b", ["a", "z"]),
        "datetime64[ns]": (DAY + datetime.timedelta(1), DAY + datetime.timedelta(3), [DAY]),
    }.get(dtype, (0, 2, [0, 1, 2.25]))
    on = {"column": "x", "row_condition": condition}
    expectations = [
        gxe.ExpectTableRowCountToBeBetween(min_value=3, max_value=9, row_condition=condition),
        gxe.ExpectColumnValuesToBeNull(**on, mostly=mostly),
        gxe.ExpectColumnValuesToNotBeNull(**on, mostly=mostly),
        gxe.ExpectColumnValuesToBeInSet(**on, value_set=members, mostly=mostly),
        gxe.ExpectColumnValuesToBeUnique(**on, mostly=mostly),
    ]
    if not dtype.startswith("datetime"):
        expectations.append(gxe.ExpectColumnValuesToMatchRegex(**on, regex="^[a1]", mostly=mostly))
    if dtype not in ("string", "category"):
        bounds = {"min_value": low, "max_value": high}
        expectations += [
            gxe.ExpectColumnValuesToBeBetween(**on, **bounds, strict_max=True, mostly=mostly),
            gxe.ExpectColumnMinToBeBetween(**on, **bounds),
            gxe.ExpectColumnMaxToBeBetween(**on, **bounds),
        ]
        if not dtype.startswith("datetime"):
            expectations += [
                gxe.ExpectColumnMeanToBeBetween(**on, **bounds),
                gxe.ExpectColumnSumToBeBetween(**on, **bounds),
            ]
    return expectations


@pytest.mark.parametrize("dtype", CELLS)
@settings(max_examples=6, phases=[Phase.generate])
@given(data=st.data())
def test_builtins_agree_with_pandas(dtype, data):
    cells = data.draw(st.lists(CELLS[dtype], min_size=data.draw(st.sampled_from([0, 8, 8])), max_size=14))
    frame = pd.DataFrame({"x": pd.Series(cells, dtype=dtype), "key": np.arange(len(cells))})
    edges = data.draw(st.lists(st.integers(0, len(cells)), min_size=3, max_size=9))
    expectations = column_expectations(
        dtype, data.draw(st.sampled_from([1, 0.8, 0.5])), data.draw(st.sampled_from(CONDITIONS))
    )
    context = quiet(gx.get_context(mode="ephemeral"))
    batches = dask_batch(context, cut(frame, edges)), pandas_batch(context, frame)
    assert_agree(*batches, expectations, data.draw(st.sampled_from(FORMATS)))


@pytest.mark.parametrize("result_format", FORMATS)
def test_result_formats_agree_past_their_limits(context, result_format):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.integers(-200, 200, 600).astype(float), "key": np.arange(600)})
    frame.loc[::7, "x"] = np.nan
    expectations = column_expectations("float64", condition=Column("key") > 3)[2:7]
    assert_agree(dask_batch(context, frame, 9), pandas_batch(context, frame), expectations, result_format)


@pytest.mark.parametrize("piece_bytes", [1, 2**26], ids=["partitions", "one piece"])
@settings(max_examples=4, phases=[Phase.explicit, Phase.generate])
@given(
    st.lists(st.sampled_from(["1", "02", "-3", "2.5", "", "NA", "None", "a", "True"]), min_size=1, max_size=9)
)
@example(["1", "2", "2"])
@example(["1", "", "1.0"])
@example(["1", "02", "2", "a"])
def test_csv_columns_get_the_types_that_pandas_gives(tmp_path_factory, piece_bytes, cells):
    folder = tmp_path_factory.mktemp("csv")
    lines = [f"{cell},{key}\n" for key, cell in enumerate(cells)]
    for part, start in enumerate(range(0, len(lines), 3)):
        (folder / f"part{part}.csv").write_text("".join(["x,key\n", *lines[start : start + 3]]))
    (folder / "whole.txt").write_text("".join(["x,key\n", *lines]))
    frame = pd.read_csv(folder / "whole.txt")
    dtype = "float64" if frame["x"].dtype.kind in "if" else "string"
    context = quiet(gx.get_context(mode="ephemeral"))
    batches = file_batch(context, "csv", folder / "part*.csv"), pandas_batch(context, frame)
    with mock.patch("dc_dask.sources.arrow.PIECE_BYTES", piece_bytes):
        assert_agree(*batches, column_expectations(dtype, condition=Column("key") != 1))


def test_folder_columns_and_decimal_commas_are_numbers(context, tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5, 4.0], "year": [2023, 2024, 2024], "zip": ["01", "02", "03"]})
    frame.to_parquet(tmp_path / "lake", partition_cols=["year"])
    frame.to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    total = gxe.ExpectColumnSumToBeBetween(column="x", min_value=0, row_condition=Column("year") == 2024)
    lake, export = (
        file_batch(context, "parquet", tmp_path / "lake"),
        file_batch(context, "csv", tmp_path / "a.csv"),
    )
    assert [batch.validate(total).result["observed_value"] for batch in (lake, export)] == [6.5, 6.5]
    assert lake.validate(gxe.ExpectColumnValuesToBeInSet(column="zip", value_set=["01", "02", "03"])).success
    assert len(export.head(2).data) == 2


def test_a_named_index_is_seen_as_pandas_sees_it(context):
    frame = pd.DataFrame({"x": [1, 7, 7, 2], "key": [3, 5, 6, 9]}).set_index("key")
    expectations = [
        *column_expectations("int64", condition=Column("key") > 3),
        gxe.ExpectColumnToExist(column="key"),
    ]
    assert_agree(dask_batch(context, frame, 4), pandas_batch(context, frame), expectations)


def test_csv_types_can_be_given(context, tmp_path):
    (tmp_path / "a.csv").write_text("zip,day\n01234,2024-01-01\n98101,2024-01-03\n")
    batch = file_batch(context, "csv", tmp_path / "a.csv", dtype={"zip": "str", "day": "datetime64[ns]"})
    zips, last = validate(
        batch,
        [
            gxe.ExpectColumnValuesToMatchRegex(column="zip", regex=r"^\d{5}$"),
            gxe.ExpectColumnMaxToBeBetween(column="day", min_value=DAY),
        ],
    )
    assert zips.success
    assert last.result["observed_value"] == datetime.datetime(2024, 1, 3)


def test_table_expectations_agree(context):
    frame = pd.DataFrame({"x": [1, 2], "Key": [0, 1]})
    expectations = [
        gxe.ExpectColumnToExist(column="x"),
        gxe.ExpectColumnToExist(column="y"),
        gxe.ExpectTableColumnsToMatchSet(column_set=["Key", "x"]),
        gxe.ExpectTableColumnsToMatchSet(column_set=["x", "y"], exact_match=False),
        gxe.ExpectTableColumnsToMatchOrderedList(column_list=["Key", "x"]),
        gxe.ExpectTableColumnCountToEqual(value=2),
        gxe.ExpectTableRowCountToEqual(value=3),
        gxe.ExpectColumnValuesToBeUnique(column="key"),
        gxe.ExpectColumnValuesToBeUnique(column="absent"),
        gxe.ExpectColumnMeanToBeBetween(column="absent", min_value=0),
        gxe.ExpectColumnValuesToBeBetween(column="x", min_value=DAY),
        gxe.ExpectColumnMinToBeBetween(column="x", min_value=0, row_condition=Column("absent") > 0),
    ]
    assert_agree(dask_batch(context, frame), pandas_batch(context, frame), expectations)


def test_objects_agree(context):
    amounts = [decimal.Decimal(text) for text in ("1.0", "2.5", "1.00", "7")]
    frame = pd.DataFrame({"mixed": [1, "1", 1.0, True], "amount": amounts, "list": [[1], [2], [1], [3]]})
    expectations = [
        gxe.ExpectColumnValuesToBeUnique(column="mixed"),
        gxe.ExpectColumnValuesToBeUnique(column="amount"),
        gxe.ExpectColumnSumToBeBetween(column="amount", min_value=11.5),
        gxe.ExpectColumnMeanToBeBetween(column="amount", min_value=3),
        gxe.ExpectColumnMeanToBeBetween(column="mixed", min_value=0),
        gxe.ExpectColumnValuesToNotBeNull(column="list"),
    ]
    assert_agree(
        dask_batch(context, cut(frame, [1, 2, 3])), pandas_batch(context, frame), expectations, "BASIC"
    )


@pytest.mark.parametrize("last", [DAY, datetime.datetime(9999, 12, 31)])
def test_times_in_other_units_agree(context, last):
    times = pd.Series([DAY + datetime.timedelta(2), None, DAY, last], dtype="datetime64[us]")
    frame = pd.DataFrame({"x": times, "key": range(4)})
    expectations = column_expectations("datetime64[ns]", condition=Column("x") >= DAY)
    assert_agree(dask_batch(context, frame, 4), pandas_batch(context, frame), expectations)


INSTANTS = pd.Series(pd.date_range(DAY, periods=8, freq="37min"))
COUNTS = pd.Series(range(8))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (INSTANTS.dt.as_unit("us"), INSTANTS.dt.as_unit("ns")),
        (INSTANTS.dt.as_unit("s"), INSTANTS.astype(object)),
        (INSTANTS.astype("timestamp[ms][pyarrow]"), INSTANTS.astype("category")),
        (
            INSTANTS.dt.tz_localize("UTC"),
            INSTANTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").astype(object),
        ),
        (INSTANTS.dt.tz_localize("UTC"), INSTANTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        ((INSTANTS - DAY).dt.as_unit("ms"), (INSTANTS - DAY).dt.as_unit("ns")),
        (COUNTS, COUNTS.astype(object)),
        (COUNTS.astype("float32"), COUNTS.map(decimal.Decimal)),
        (COUNTS.astype("Int8"), COUNTS.astype("category")),
        (COUNTS + 2**62, (COUNTS + 2**62).astype("uint64")),
        (COUNTS.astype(str).astype("string[pyarrow]"), COUNTS.astype(str).astype("category")),
        (COUNTS.astype(str).astype("string"), pd.Series([*map(str, range(8)), 99], dtype=object)),
    ],
    ids=lambda values: str(values.dtype),
)
def test_equal_values_repeat_whatever_their_types(context, first, second):
    lone = [first.iloc[:0] for _ in range(14)]  # more partitions make more buckets
    parts = [values.to_frame("x") for values in (first, second, *lone)]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_map(lambda i: parts[i], range(16), meta=parts[0][:0], enforce_metadata=False)
    result = dask_batch(context, frame).validate(gxe.ExpectColumnValuesToBeUnique(column="x"))
    assert result.result["unexpected_count"] == 16


def test_integers_are_not_rounded_to_meet_floats(context):
    parts = [pd.DataFrame({"x": [2**62 + 1, 2**62 + 2]}), pd.DataFrame({"x": [0.5]})]
    frame = dd.from_map(lambda i: parts[i], [0, 1], meta=parts[0][:0], enforce_metadata=False)
    assert dask_batch(context, frame).validate(gxe.ExpectColumnValuesToBeUnique(column="x")).success


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_long_codes_keep_their_digits_beside_a_null(context, tmp_path, kind):
    codes = pa.array([10**18 + 1, 10**18 + 2, None, 10**18 + 3])
    write = {"csv": pyarrow.csv.write_csv, "parquet": pq.write_table}[kind]
    write(pa.table({"x": codes, "key": range(4)}), tmp_path / f"a.{kind}")
    unique, total = validate(
        file_batch(context, kind, tmp_path / f"a.{kind}"),
        [
            gxe.ExpectColumnValuesToBeUnique(column="x"),
            gxe.ExpectColumnSumToBeBetween(column="x", min_value=0, row_condition=Column("x") != 10**18 + 2),
        ],
    )
    assert unique.success
    assert total.result["observed_value"] == 2 * 10**18 + 4


@pytest.mark.parametrize("last", ["12:00", "00:00:00.005", "00:00:00.000000001"])
def test_a_regex_sees_times_alike_in_any_partitions(context, last):
    frame = pd.DataFrame({"x": pd.Series([DAY, DAY, None, f"2024-01-02 {last}"], dtype="datetime64[ns]")})
    patterns = [r"-01$", r" 00:00:00$", r"\.000$", r"\.0{9}$"]
    expectations = [gxe.ExpectColumnValuesToMatchRegex(column="x", regex=pattern) for pattern in patterns]
    assert_agree(dask_batch(context, cut(frame, [1, 3])), pandas_batch(context, frame), expectations)


@pytest.mark.parametrize(
    "text", ["x,y\n1,2\n,\n,\n", 'x\na\n""\nb\n""\n', "x\na\n" + "\n" * 9, "x,y\n1,2\n ,3\n"]
)
def test_csv_blanks_are_what_pandas_makes_of_them(context, tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    batches = (file_batch(context, "csv", tmp_path / "a.csv", engine) for engine in ("dask", "pandas"))
    assert_agree(*batches, column_expectations("string"))


@pytest.mark.parametrize("index", [[3, 5, 6, 9], pd.RangeIndex(2, 10, 2)], ids=["stored", "range"])
def test_a_parquet_index_is_seen_as_pandas_sees_it(context, tmp_path, index):
    pd.DataFrame({"x": [1, 7, 7, 2]}, pd.Index(index, name="key")).to_parquet(tmp_path / "a.parquet")
    batches = (
        file_batch(context, "parquet", tmp_path / "a.parquet", engine) for engine in ("dask", "pandas")
    )
    expectations = column_expectations("int64", condition=Column("key") > 3)
    assert_agree(*batches, [*expectations, gxe.ExpectTableColumnCountToEqual(value=1)])


def test_large_integers_are_exact(context):
    frame = pd.DataFrame({"x": [2**62 + 1, 2**62 + 2, 2**62 + 3, -5]})
    unique, total = validate(
        dask_batch(context, frame, 4),
        [
            gxe.ExpectColumnValuesToBeUnique(column="x"),
            gxe.ExpectColumnSumToBeBetween(column="x", min_value=0),
        ],
    )
    assert unique.success
    assert total.result["observed_value"] == 3 * 2**62 + 1


@pytest.mark.parametrize("index_name", [None, "slot"])
def test_partitions_may_repeat_index_labels(context, index_name):
    parts = [pd.DataFrame({"x": [9, 1], "key": [key, key + 1]}).rename_axis(index_name) for key in (0, 2)]
    expectation = gxe.ExpectColumnValuesToBeBetween(column="x", max_value=5, row_condition=Column("key") != 1)
    result_format = {"result_format": "COMPLETE", "unexpected_index_column_names": [index_name or "key"]}
    batch = dask_batch(context, dd.from_map(lambda i: parts[i], [0, 1]))
    result = batch.validate(expectation, result_format=result_format).result
    assert result["element_count"] == 3
    keys = [{"slot": 0}, {"slot": 0}] if index_name else [{"key": 0}, {"key": 2}]
    assert result["unexpected_index_list"] == [{"x": 9, **key} for key in keys]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("`a b` > 1 and t.str.startswith('x')", 1),
        ("`a b`.notnull() & t.isin(['x1'])", 1),
        ("index >= 2", 2),
        ("`a b` > `a b`.mean()", None),
        ("t.str[0] == 'x' and t not in ('x1', 'y')", 1),
        ("t in u", None),
        ("t in u.str.lower()", None),
        ("'a' < t in u", None),
        ("t.isin(values=u)", None),
        ("t == u[0]", None),
    ],
)
def test_query_strings_must_judge_each_row_alone(context, query, rows):
    frame = pd.DataFrame({"a b": [1, 2, 3, 4], "t": ["x1", "x2", "y", "y"], "u": ["y", "z", "z", "z"]})
    expectation = gxe.ExpectTableRowCountToBeBetween(
        min_value=0, row_condition=query, condition_parser="pandas"
    )
    result = dask_batch(context, frame).validate(expectation)
    assert result.result.get("observed_value") == rows
    assert ("each row" in error_of(result)) == (rows is None)


@pytest.mark.parametrize("result_format", FORMATS)
def test_pairs_and_compound_keys_agree_past_the_formats_limits(context, result_format):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 25, (600, 2)).astype(float), columns=["x", "y"]).rename_axis("key")
    frame = frame.mask(rng.random(frame.shape) < 0.1).reset_index()
    on = {"row_condition": Column("key") > 3}
    expectations = [
        gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="x", column_B="y", **on),
        gxe.ExpectCompoundColumnsToBeUnique(column_list=["y", "x"], **on),
    ]
    assert_agree(dask_batch(context, frame, 4), pandas_batch(context, frame), expectations, result_format)


def test_nulls_of_any_type_repeat_in_a_compound_key(context):
    nulls = [pd.Series([np.nan]), pd.Series([None], dtype=object), pd.Series([None], dtype="Int64")]
    parts = [pd.DataFrame({"x": null, "y": [7]}) for null in nulls * 3]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_map(lambda i: parts[i], range(9), meta=parts[0][:0], enforce_metadata=False)
    result = dask_batch(context, frame).validate(gxe.ExpectCompoundColumnsToBeUnique(column_list=["x", "y"]))
    assert result.result["unexpected_count"] == 9


@pytest.mark.parametrize("cells", [np.arange(90) % 60, pd.date_range(DAY, periods=90)], ids=["codes", "days"])
def test_distinct_values_that_are_too_many_to_gather_agree(context, monkeypatch, cells):
    monkeypatch.setattr(distinct, "MOST_GATHERED", 12)
    frame = pd.DataFrame({"x": cells, "key": range(90)})
    members = [1, 5, 99] if frame["x"].dtype.kind == "i" else ["2024-01-02", "2024-01-06", "2030-01-01"]
    on = {"column": "x", "row_condition": Column("key") != 1}
    expectations = [
        gxe.ExpectColumnDistinctValuesToBeInSet(**on, value_set=members),
        gxe.ExpectColumnDistinctValuesToEqualSet(column="x", value_set=members),
        gxe.ExpectColumnUniqueValueCountToBeBetween(**on, max_value=60),
        gxe.ExpectColumnProportionOfUniqueValuesToBeBetween(**on, min_value=0.9),
    ]
    with mock.patch.object(distinct.Distinct, "of", wraps=distinct.Distinct.of) as summarized:
        assert_agree(dask_batch(context, frame, 9), pandas_batch(context, frame), expectations)
    assert max(call.args[0].nunique() for call in summarized.call_args_list) < 50


@pytest.mark.parametrize("later", [[1.5], ["a"]], ids=str)
def test_types_are_those_of_the_partitions_and_not_those_declared(context, later):
    parts = [pd.DataFrame({"x": [1, 2]}), pd.DataFrame({"x": later}, [2])]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_map(lambda i: parts[i], [0, 1], meta=parts[0][:0], enforce_metadata=False)
    expectations = [
        gxe.ExpectColumnValuesToBeOfType(column="x", type_="int64"),
        gxe.ExpectColumnValuesToBeOfType(column="x", type_="str"),
        gxe.ExpectColumnValuesToBeInTypeList(column="x", type_list=["float", "VARCHAR"]),
        gxe.ExpectColumnValuesToBeOfType(column="absent", type_="int64"),
    ]
    batch = dask_batch(context, frame)
    assert_agree(batch, pandas_batch(context, pd.concat(parts)), expectations)
    assert not batch.validate(expectations[0]).success


def test_a_small_spread_survives_a_large_mean(context):
    frame = pd.DataFrame({"x": 1e12 + np.arange(40) % 4, "word": "a"})
    numbers, words = validate(
        dask_batch(context, frame, 5),
        [gxe.ExpectColumnStdevToBeBetween(column=column, min_value=1) for column in frame],
    )
    assert numbers.result["observed_value"] == pytest.approx((frame["x"] - 1e12).std())
    assert "has no standard deviation" in error_of(words)


def everyday_builtins():
    return [
        gxe.ExpectColumnValuesToBeOfType(column="items", type_="int64"),
        gxe.ExpectColumnValuesToBeInTypeList(column="weight", type_list=["float32", "float64"]),
        gxe.ExpectColumnValueLengthsToBeBetween(column="discount", min_value=4, max_value=6),
        gxe.ExpectColumnValuesToNotBeInSet(column="discount", value_set=["stolen"]),
        gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="price", column_B="weight", mostly=0.9),
        gxe.ExpectColumnDistinctValuesToEqualSet(column="discount", value_set=["None", "staff", "coupon"]),
        gxe.ExpectColumnStdevToBeBetween(column="weight", min_value=3, max_value=5),
        gxe.ExpectColumnValuesToBeUnique(column="price"),
        gxe.ExpectCompoundColumnsToBeUnique(column_list=["weight", "items"]),
    ]


def test_builtins_share_one_scan_and_one_shuffle(context):
    frame, reads = counted_frame([orders(50, seed) for seed in range(4)])
    results = validate(dask_batch(context, frame), everyday_builtins(), result_format="COMPLETE")
    assert [(result.success, error_of(result)) for result in results] == [(True, "")] * 9
    assert reads == dict.fromkeys(range(4), 2)


def test_builtins_run_on_a_cluster(context, client):
    results = validate(dask_batch(context, orders(200), 4), everyday_builtins())
    assert [(result.success, error_of(result)) for result in results] == [(True, "")] * 9


def test_other_expectations_fail_clearly_and_the_rest_run(context):
    others = [
        gxe.ExpectColumnMedianToBeBetween(column="x", min_value=0),
        gxe.ExpectColumnValuesToBeIncreasing(column="x"),
        gxe.ExpectColumnValueZScoresToBeLessThan(column="x", threshold=9, double_sided=True),
        gxe.ExpectTableRowCountToEqualOtherTable(other_table_name="other"),
        gxe.UnexpectedRowsExpectation(unexpected_rows_query="select * from {batch}"),
    ]
    batch = dask_batch(context, pd.DataFrame({"x": [1, 2], "y": [1, 2]}))
    *refused, counted = validate(batch, [*others, gxe.ExpectTableRowCountToEqual(value=2)])
    assert counted.success
    for result in refused:
        assert not result.success
        assert "doesn't run on a Dask datasource" in error_of(result)


def test_head_reads_only_the_partitions_that_it_needs(context):
    def load(part):
        assert part < 2
        return pd.DataFrame({"x": [2 * part, 2 * part + 1]})

    batch = dask_batch(context, dd.from_map(load, range(5)))
    assert batch.columns() == ["x"]
    assert batch.head(3).data["x"].tolist() == [0, 1, 2]
