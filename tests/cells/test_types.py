"""Every Arrow, pandas and Polars type can be fitted and checked, and none hides a change."""

import subprocess
import sys
import uuid
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from dc_dask import Baseline, check_drift
from dc_dask.cells.numbers import read_numbers
from dc_dask.cells.text import to_arrow

ROWS = 400


def draws(seed, low=0):
    return [*np.random.default_rng(seed).integers(low, low + 4, ROWS).tolist(), None]


def each(make, kind=None):
    return lambda values: pa.array([None if value is None else make(value) for value in values], kind)


def runs(build):
    def encoded(values):
        return pa.RunEndEncodedArray.from_arrays(np.arange(1, len(values) + 2), build([0, *values]))[1:]

    return encoded


def field_of(build):
    return lambda values: pa.StructArray.from_arrays([build(values)], ["field"])


def extension(kind, build):
    return lambda values: pa.ExtensionArray.from_storage(kind, build(values))


def word(value):
    return f"word {value}"


def tags(value):
    return [word(value)] * (value % 3 + 1)


def union(values):
    sides = pa.array([(value or 0) % 2 for value in values], pa.int8())
    return pa.UnionArray.from_sparse(sides, [each(int)(values), each(word)(values)])


ARROW = {
    "float16": each(np.float16, pa.float16()),
    "decimal256": each(Decimal, pa.decimal256(50, 7)),
    "string view": each(word, pa.string_view()),
    "binary view": each(lambda value: bytes([255, value]), pa.binary_view()),
    "fixed binary": each(lambda value: bytes([255, value]), pa.binary(2)),
    "uuid": extension(pa.uuid(), each(lambda value: uuid.UUID(int=value).bytes, pa.binary(16))),
    "opaque": extension(pa.opaque(pa.string(), "word", "vendor"), each(word)),
    "time": each(lambda value: value * 10**9 + 1, pa.time64("ns")),
    "interval": each(lambda value: (value, 1, 1), pa.month_day_nano_interval()),
    "runs of numbers": lambda values: pc.run_end_encode(each(int)(values)),
    "runs of text": runs(each(word)),
    "runs of views": runs(each(word, pa.string_view())),
    "runs in a struct": field_of(runs(each(word))),
    "list view": each(tags, pa.list_view(pa.string())),
    "large list view": each(tags, pa.large_list_view(pa.string_view())),
    "vectors in a list view": each(lambda value: [value, 1, 2], pa.list_view(pa.float32())),
    "list of views": each(tags, pa.list_(pa.string_view())),
    "map of views": each(lambda value: [("k", word(value))], pa.map_(pa.string_view(), pa.string_view())),
    "dictionary of views": lambda values: each(word, pa.string_view())(values).dictionary_encode(),
    "dictionary of decimals": lambda values: each(Decimal)(values).dictionary_encode(),
    "far dates in a struct": field_of(each(lambda value: 10**7 + 10**5 * value, pa.date32())),
    "union": union,
}
if hasattr(pa, "decimal32"):
    ARROW["decimal32"] = each(Decimal, pa.decimal32(7, 2))
    ARROW["decimal64"] = each(Decimal, pa.decimal64(12, 2))
    ARROW["json"] = extension(pa.json_(), each(lambda value: f'{{"a": {value}}}'))
    ARROW["json in views"] = extension(
        pa.json_(pa.string_view()), each(lambda value: f'{{"a": {value}}}', pa.string_view())
    )


def assert_watched(table, kind=None):
    baseline = Baseline.fit(table(draws(0)), types=kind and {"v": kind})
    assert check_drift(table(draws(1)), baseline).passed
    assert not check_drift(table(draws(2, 4)), baseline).passed
    return baseline


@pytest.mark.parametrize("name", ARROW)
def test_arrow_types(name):
    def frame(values):
        return pd.DataFrame({"v": pd.arrays.ArrowExtensionArray(ARROW[name](values))})

    def table(values):
        return pa.table({"v": ARROW[name](values)})

    assert_watched(frame)
    assert_watched(table)
    assert assert_watched(frame, "category").digest == assert_watched(table, "category").digest


PANDAS = {
    "big-endian integers": lambda values: np.array(values, ">i8"),
    "big-endian floats": lambda values: np.array(values, ">f4"),
    "big-endian durations": lambda values: np.array(values, ">m8[s]"),
    "long floats": lambda values: np.array(values, np.longdouble),
    "sparse floats": lambda values: pd.arrays.SparseArray(np.array(values, float)),
    "intervals": lambda values: pd.arrays.IntervalArray.from_arrays(values, np.add(values, 1)),
    "categories of tuples": lambda values: pd.Series([("a", value) for value in values]).astype("category"),
    "mixed categories": lambda values: pd.Categorical([value % 2 and word(value) for value in values]),
    "sets": lambda values: [{"a", word(value)} for value in values],
    "offsets": lambda values: [pd.DateOffset(months=value) for value in values],
    "string views": lambda values: pd.arrays.ArrowExtensionArray(ARROW["string view"](values)),
}


@pytest.mark.parametrize("name", PANDAS)
def test_pandas_types(name):
    assert_watched(lambda values: pd.DataFrame({"v": PANDAS[name](values[:-1])}))


def test_big_endian_partitions():
    def partition(values):
        return pd.DataFrame({"v": np.array(values, ">i8")})

    assert_watched(lambda values: dd.from_map(partition, [values[:200], values[200:-1]]))


POLARS = {
    "Int128": lambda values: pl.Series(values, dtype=pl.Int128),
    "UInt128": lambda values: pl.Series(values, dtype=pl.UInt128),
    "list": lambda values: pl.Series([[value] for value in values], dtype=pl.List(pl.Int128)),
    "array": lambda values: pl.Series([[value] for value in values], dtype=pl.Array(pl.Int128, 1)),
    "struct": lambda values: pl.Series([{"a": value} for value in values], dtype=pl.Struct({"a": pl.Int128})),
    "object": lambda values: pl.Series([uuid.UUID(int=value or 0) for value in values], dtype=pl.Object),
}


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame])
@pytest.mark.parametrize("name", POLARS)
def test_polars_types(name, make):
    assert_watched(lambda values: make({"v": POLARS[name](values)}))


def test_polars_integers_keep_all_39_digits():
    def table(values):
        return pl.DataFrame({"v": pl.Series([2**127 - 9 + value for value in values[:-1]], dtype=pl.Int128)})

    assert_watched(table, "category")


@pytest.mark.parametrize("in_dask", [False, True])
@pytest.mark.parametrize("names", [[True], [False, True], [True, "a"], [b"ab", 1.5], [("a", 1), ("a", 2)]])
def test_odd_column_names(names, in_dask):
    def table(values):
        frame = pd.DataFrame(dict.fromkeys(names, values))
        return dd.from_pandas(frame, 2) if in_dask else frame

    assert assert_watched(table).columns == [str(name) for name in names]
    one = Baseline.fit(table(draws(0)), columns=names[:1])
    assert check_drift(table(draws(2, 4)), one).drifted_columns == [str(names[0])]


@pytest.mark.parametrize("frequency", ["h", "D", "W", "W-WED", "M", "2M", "Q", "Q-MAR", "Y", "ns"])
def test_periods_are_their_start(frequency):
    periods = pd.Series([pd.Period("2024-02-14 10:00", frequency), None], dtype=f"period[{frequency}]")
    in_arrow = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(periods)))
    for column in (periods, periods.astype(object), periods.astype("category"), in_arrow):
        assert to_arrow(column).to_pylist() == [periods[0].start_time, None]


def test_periods_far_from_today():
    periods = pd.Series([pd.Period("1500-01", "M"), pd.Period("9999-12", "M")])
    assert [start.year for start in to_arrow(periods).to_pylist()] == [1500, 9999]


def test_a_year_is_still_its_number():
    np.testing.assert_array_equal(read_numbers(pd.Series(["2024", None], dtype="period[Y]")), [2024, np.nan])


@pytest.mark.parametrize("frequency", ["W", "Q"])
def test_later_periods_pass(tmp_path, frequency):
    def table(year):
        periods = pd.period_range(f"{year}-01-01", periods=4, freq=frequency).repeat(100)
        return pd.DataFrame({"when": periods, "v": np.arange(ROWS) % 7 / 2})

    table(2025).to_parquet(tmp_path / "batch.parquet")
    baseline = Baseline.fit(table(2024))
    assert baseline.describe().kind.tolist() == ["time", "number"]
    assert check_drift(table(2025), baseline).passed
    assert check_drift(tmp_path / "batch.parquet", baseline).passed


def test_a_new_process_reads_periods_from_parquet(tmp_path):
    pd.DataFrame({"week": pd.period_range("2024", periods=ROWS, freq="W")}).to_parquet(
        tmp_path / "weeks.parquet"
    )
    code = "import sys, dc_dask; print(*dc_dask.Baseline.fit(sys.argv[1]).describe().kind)"
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "weeks.parquet"], text=True)
    assert printed.strip() == "time"
