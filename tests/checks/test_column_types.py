"""Storage type alone is never drift, and no type hides a change."""

import datetime
import decimal
import uuid

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dc_dask import Baseline, check_drift
from dc_dask.cells.numbers import read_numbers
from dc_dask.scanning.batches import Batching

ROWS = 2000


def batch_labels(column):
    table = column.to_frame("date")
    indices, labels = Batching("date", "D").settled(table).labels(table)
    return [labels[index] for index in indices]


def whole_numbers(seed, low=0):
    return pd.Series(np.random.default_rng(seed).integers(low, low + 60, ROWS))


def arrow(kind):
    return lambda values: pd.Series(pa.array(values).cast(kind), dtype=pd.ArrowDtype(kind))


DTYPES = "int8 uint64 float16 float32 Int32 Float64 int16[pyarrow] object str string category Sparse[int]"
STORAGE = {
    **{name: lambda values, name=name: values.astype(name) for name in DTYPES.split()},
    "decimal": lambda values: values.map(lambda value: decimal.Decimal(f"{value}.00")),
    "arrow decimal": arrow(pa.decimal128(24, 2)),
    "arrow dictionary": lambda values: arrow(pa.dictionary(pa.int32(), pa.string()))(values.astype(str)),
    "bytes": lambda values: values.map(lambda value: b"%d" % value),
    "mixed": lambda values: pd.Series([(int, float, str)[at % 3](value) for at, value in enumerate(values)]),
    "padded": lambda values: values.map(" {} ".format),
}


@pytest.mark.parametrize("kind", [None, "number", "category"])
@pytest.mark.parametrize("storage", STORAGE)
def test_storage_is_not_drift(storage, kind):
    stored, plain = (
        pd.DataFrame({"v": values}) for values in (STORAGE[storage](whole_numbers(0)), whole_numbers(1))
    )
    for batch, reference in ((stored, plain), (plain, stored)):
        baseline = Baseline.fit(reference, types=kind and {"v": kind})
        assert check_drift(batch, baseline).passed
    assert not check_drift(pd.DataFrame({"v": STORAGE[storage](whole_numbers(2, 30))}), baseline).passed


ODD_VALUES = {
    "duration": lambda values: pd.to_timedelta(values, unit="m"),
    "clock": lambda values: values.map(lambda value: datetime.time(value // 60, value % 60)),
    "huge": lambda values: values.map(lambda value: value * 10**30),
    "offset": lambda values: values + 10**12,
    "tiny": lambda values: values * 1e-30,
    "complex": lambda values: values * 1j,
    "interval": lambda values: pd.cut(values, range(-1, 100, 10)),
    "record": lambda values: values.map(lambda value: {"a": value}),
    "tags": lambda values: values.map(lambda value: [f"t{value}"] * (1 + value % 3)),
    "ragged": lambda values: values.map(lambda value: [value] * (value % 3)),
    "binary": lambda values: values.map(lambda value: bytes([255, value])),
    "uuid": lambda values: values.map(lambda value: uuid.UUID(int=value)),
    "surrogate": lambda values: pd.Series([f"\ud800{value}" for value in values], dtype=object),
    "point": lambda values: values.map(lambda value: (value, 1.5)),
}


@pytest.mark.parametrize("name", ODD_VALUES)
def test_odd_columns_are_watched(name):
    reference, same, changed = (
        pd.DataFrame({0: ODD_VALUES[name](whole_numbers(seed, low))})
        for seed, low in ((0, 0), (1, 0), (2, 30))
    )
    baseline = Baseline.fit(reference)
    assert check_drift(same, baseline).passed
    assert {field[0] for field in check_drift(changed, baseline).drifted_columns} == {"0"}
    assert check_drift(pd.DataFrame({0: [None] * ROWS}), baseline).drifted_columns == ["0"]


def test_units_of_time_are_not_drift():
    spans = pd.to_timedelta(whole_numbers(0), unit="m")
    times = pd.Timestamp("2013-01-01", tz="UTC") + spans
    table = pd.DataFrame({"span": spans.dt.as_unit("ns"), "at": times.dt.as_unit("ns")})
    baseline = Baseline.fit(table, types={"at": "number"})
    assert check_drift(
        pd.DataFrame(
            {"span": spans.dt.as_unit("s"), "at": times.dt.tz_convert("Asia/Tokyo").dt.as_unit("ms")}
        ),
        baseline,
    ).passed
    assert check_drift(table.astype(str), baseline).passed


def test_a_float32_round_trip_is_not_drift():
    prices = pd.DataFrame(
        {"price": np.random.default_rng(0).choice([0.1, 9.99, 19.99, 1234.56], 50_000), "rate": 0.07}
    )
    assert check_drift(prices.astype("float32"), prices, tolerance=0).passed
    assert check_drift(prices, prices.astype("float32"), tolerance=0).passed


def test_a_thousand_columns():
    reference, batch = (
        pd.DataFrame(values) for values in np.random.default_rng(0).normal(size=(2, 600, 1000))
    )
    batch[777] += 1.5
    result = check_drift(batch, reference)
    assert (result.drifted_columns, len(result.columns)) == (["777"], 1000)


def test_vectors_survive_dask_and_garbage():
    reference, batch = (
        pd.DataFrame({"e": list(values)}) for values in np.random.default_rng(0).normal(size=(2, ROWS, 12))
    )
    baseline = Baseline.fit(dd.from_pandas(reference, 3))
    assert baseline.describe().kind.tolist() == ["vector"]
    batch["e"] = [None, "oops", np.ones(3), np.full(12, np.nan), np.full(12, 1e38), *batch.e[5:]]
    assert check_drift(batch, baseline).passed
    short = pd.DataFrame({"e": [vector[:6] for vector in reference.e]})
    assert "100% of vectors are malformed" in check_drift(short, baseline).reason


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["3,5", "1.234,5", "1,234", "1.234", "7"], [3.5, 1234.5, 1.234, 1.234, 7]),
        (["3.5", "1,234.5", "1,234", "1.234", "12,34,567"], [3.5, 1234.5, 1234, 1.234, 1234567]),
        (
            ["$1,200.50", "(3.5)", "−2", "12%", "1 000", "1'000.5", "1e3"],
            [1200.5, -3.5, -2, 0.12, 1000, 1000.5, 1000],
        ),
        (
            ["NA", "", " n/a ", "error", "1.2.3", "TRUE", "01:30"],
            [np.nan, np.nan, np.nan, np.inf, np.inf, 1, 5400],
        ),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    np.testing.assert_allclose(read_numbers(pd.Series(cells)), numbers)


def test_the_reference_settles_an_ambiguous_comma():
    thousandths = pd.Series(np.random.default_rng(0).integers(1000, 9000, ROWS))
    text = pd.DataFrame({"v": thousandths.map("{:,}".format)})
    assert check_drift(text, pd.DataFrame({"v": thousandths})).passed
    decimals = pd.DataFrame({"v": thousandths / 1000})
    assert not check_drift(text, decimals).passed
    assert check_drift(pd.DataFrame({"v": text.v.str.rstrip("0").str.rstrip(",")}), decimals).passed


def test_free_text_that_is_cut_short():
    def remarks(seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(
            {"text": [" ".join(rng.choice(list("abcdef"), rng.integers(2, 30))) for _ in range(ROWS)]}
        )

    baseline = Baseline.fit(remarks(0))
    assert check_drift(remarks(1), baseline).passed
    assert "length" in check_drift(remarks(1).text.str[:25].to_frame(), baseline).reason


@given(st.lists(st.floats(-1e9, 1e9), min_size=1))
def test_either_decimal_mark_reads_back(values):
    point = pd.Series([f"{value:,.2f}" for value in values])
    comma = point.str.translate(str.maketrans(",.", ".,"))
    for text in (point, comma):
        np.testing.assert_allclose(read_numbers(text), values, atol=0.00501)


@given(
    st.lists(
        st.one_of(st.none(), st.text(), st.floats(), st.integers(), st.binary(), st.booleans()), min_size=1
    )
)
def test_any_cells_are_read_without_a_crash(baseline, cells):
    column = pd.Series(cells, dtype=object)
    summary = baseline.scan(baseline.columns, fingerprint=True).summarize(
        pd.DataFrame(dict.fromkeys(baseline.columns, column))
    )
    assert {summary.levels(key).sum() for key in baseline.contents.layout.channels} == {len(cells)}


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%dT23:30:00-05:00",
        "%Y%m%d",
    ],
)
def test_dates_in_any_spelling_give_the_same_batches(form):
    days = pd.Series(pd.date_range("2013-03-01", periods=40), name="date")
    assert list(batch_labels(days.dt.strftime(form))) == list(days.dt.strftime("%Y-%m-%d"))


def test_ambiguous_dates_are_not_guessed():
    with pytest.raises(ValueError, match="day or the month first"):
        batch_labels(pd.Series(["03/04/2013", "04/04/2013"]))
