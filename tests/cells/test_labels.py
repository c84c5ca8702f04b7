"""A cell has one label, whatever its storage, its neighbours and the versions of the libraries."""

import collections
import datetime
import json
import sys
import tracemalloc
import unicodedata
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dc_dask import Baseline, check_drift
from dc_dask.cells.former import former_labels
from dc_dask.cells.numbers import is_long_code, numbers_in, read_numbers
from dc_dask.cells.released import released_labels
from dc_dask.cells.spelling import SETTLED_CHARACTERS
from dc_dask.cells.text import (
    NULL_WORDS,
    hash_texts,
    is_null_word,
    matches,
    read_labels,
    read_many_labels,
    to_arrow,
)
from dc_dask.cells.values import plain_value
from dc_dask.cells.vectors import vector_width


class Row(tuple):
    """Has what Spark's has."""

    def __new__(cls, **fields):
        row = super().__new__(cls, fields.values())
        row.__fields__ = list(fields)
        return row


def objects(*cells):
    return pd.Series(cells, dtype=object)


def arrow(cells, kind=None):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells, kind)))


def by_row(labels):
    return labels.spread(labels.texts.to_numpy(zero_copy_only=False), None).tolist()


def labels_of(column):
    return by_row(read_labels(to_arrow(column)))


def assert_label(expected, *columns):
    assert [labels_of(column)[0] for column in columns] == [expected] * len(columns)


@given(st.integers(-(10**60), 10**60) | st.integers(-(2**64), 2**64) | st.integers(-(2**53), 2**53))
@example(0)
@example(4006381333931)
@example(2**63)
@example(10**22)
def test_a_whole_number_has_one_label(number):
    columns = [
        objects(number),
        objects(number, None, 0.5),
        objects(number, "junk"),
        objects(Decimal(number), Decimal("0.125")),
        arrow([Decimal(number)], pa.decimal256(76, 0)),
        arrow([Decimal(number)], pa.decimal256(76, 12)),
        *(pd.Series([f"{number}{zeros}"]) for zeros in ("", ".0", ".000000")),
    ]
    if abs(number) < 10**28:
        columns.append(arrow([Decimal(number)], pa.decimal128(38, 10)))
    if -(2**63) <= number < 2**64:
        columns += [pd.Series([number]), pd.Series([number]).astype("category")]
    if float(number) == number:
        columns += [pd.Series([float(number), other]) for other in (np.nan, 0.5)]
        columns += [objects(float(number), "junk"), pd.Series([repr(float(number))])]
        columns.append(arrow(pa.array([float(number)]).cast(pa.string())))
    assert_label(str(number), *columns)


@pytest.mark.parametrize("label", ["0.5", "19.99", "0.00001", "1.5e-7", "12345678901.25", "-0.07"])
def test_a_fraction_has_one_label(label):
    number = float(label)
    decimal = arrow([Decimal(label)], pa.decimal128(30, 10))
    assert_label(label, pd.Series([number]), objects(number, "x"), decimal, pd.Series([repr(number)]))


def test_narrow_floats_and_zero():
    assert_label("0.1", *(pd.Series([0.1], dtype=dtype) for dtype in ("float16", "float32", "float64")))
    assert_label("0", pd.Series([-0.0]), pd.Series([-0.0, 0.5]), pd.Series(["-0.0"]), pd.Series(["0E-10"]))


@pytest.mark.parametrize(
    "text",
    [
        "007",
        "3.10",
        "1.2.0",
        "12E3",
        "1e5",
        "(1,234)",
        "(0, 1]",
        "[x]",
        "{1,2}",
        "[007]",
        "['a",
        "[1] [2]",
        "Tre",
    ],
)
def test_other_text_stays_as_it_is(text):
    assert_label(
        text, pd.Series([text]), pd.Series([f" {text}\xa0"]), objects(text, 1), objects(text.encode())
    )


def test_hashes_are_those_of_the_first_release():
    labels = read_labels(pa.array(["DE", "São Paulo", "42.0", "TRUE"]))
    assert hash_texts(labels.texts).tolist() == [
        2904544713278936255,
        17973797193647574817,
        11828931283358464770,
        4367231919647904302,
    ]


@pytest.mark.parametrize("text", ["São Paulo", "München", "서울", "がっこう", "Ελλάδα", "Việt Nam"])
def test_letters_are_composed(text):
    decomposed = unicodedata.normalize("NFD", text)
    assert_label(text, pd.Series([text]), pd.Series([decomposed]), objects(decomposed.encode()))


def test_settled_characters_need_no_normalising():
    characters = pa.array([chr(code) for code in range(0xD800)])
    settled = characters.filter(matches(characters, f"[{SETTLED_CHARACTERS}]")).to_pylist()
    assert all(unicodedata.is_normalized("NFKC", one) and not unicodedata.combining(one) for one in settled)
    composed = (unicodedata.normalize("NFD", chr(code)) for code in range(min(sys.maxunicode, 0x20000)))
    assert {later for parts in composed for later in parts[1:]}.isdisjoint(settled)


@given(st.uuids(version=4) | st.just(uuid.UUID(int=0)))
def test_a_uuid_has_one_label(value):
    fixed = pa.array([value.bytes], pa.binary(16))
    stored = [arrow(fixed), arrow(pa.ExtensionArray.from_storage(pa.uuid(), fixed)), arrow([value.bytes])]
    assert_label(
        str(value), *stored, objects(value), objects(value.bytes, "x"), objects(bytearray(value.bytes))
    )


def test_sixteen_bytes_of_text_are_text():
    assert_label(
        "sixteen letters!", arrow([b"sixteen letters!"], pa.binary(16)), objects(b"sixteen letters!")
    )


@pytest.mark.parametrize("label", ["2024-03-01", "2024-03-01 10:20:00", "2024-03-01 10:20:30.25"])
def test_a_time_has_one_label(label):
    time = pd.Timestamp(label)
    units = [pd.Series([time]).dt.as_unit(unit) for unit in ("ms", "us", "ns")]
    zoned = time.tz_localize("Asia/Tokyo")
    neighbours = [
        objects(cell, other) for cell in (time, zoned) for other in ("x", datetime.date(2020, 1, 1))
    ]
    assert_label(label, *units, pd.Series([zoned]), *neighbours)


def test_a_duration_and_a_time_of_day_have_one_label():
    spans = [arrow([datetime.timedelta(seconds=90)], pa.duration(unit)) for unit in ("s", "ns")]
    assert_label("90", *spans, objects(datetime.timedelta(seconds=90), "x"))
    clocks = [arrow([datetime.time(9, 30)], kind) for kind in (pa.time32("s"), pa.time64("ns"))]
    assert_label("09:30:00", *clocks, objects(datetime.time(9, 30), "x"))


def test_the_first_cell_does_not_set_the_zone_of_the_others():
    times = objects(
        *map(datetime.datetime.fromisoformat, ["2024-03-01T12:00+09:00", "2024-03-01T23:00-05:00"])
    )
    assert labels_of(times) == ["2024-03-01 12:00:00", "2024-03-01 23:00:00"]
    assert read_numbers(times).tolist() == [time.timestamp() for time in times]


def test_a_record_has_one_label():
    day, key = datetime.datetime(2024, 3, 1, 10), uuid.UUID(int=7)
    record = {
        "v": 1.0,
        "os": "é",
        "no": None,
        "sum": Decimal("2.50"),
        "at": day,
        "tags": ["a", "b"],
        "id": key,
    }
    kind = pa.struct(
        {
            "tags": pa.large_list(pa.string()),
            "sum": pa.decimal128(13, 4),
            "v": pa.int8(),
            "os": pa.string(),
            "no": pa.float32(),
            "id": pa.binary(16),
            "at": pa.timestamp("ns", "Asia/Tokyo"),
        }
    )
    in_json = record | {"sum": 2.5, "at": "2024-03-01T10:00:00.000Z", "id": str(key)}
    with_numpy = record | {"v": np.int64(1), "no": np.nan, "tags": np.array(["a", "b"])}
    assert_label(
        f'{{"at": "2024-03-01 10:00:00", "id": "{key}", "os": "é", "sum": 2.5, "tags": ["a", "b"], "v": 1}}',
        arrow([record | {"v": 1, "id": key.bytes}], kind),
        objects(record),
        objects(with_numpy, "unknown"),
        objects(Row(**record)),
        objects(collections.namedtuple("Record", record)(**record)),
        objects(list(record.items())),
        pd.Series([json.dumps(in_json, indent=2)]),
        pd.Series([str(record)]),
        pd.Series([str(with_numpy)]),
    )


def test_maps_and_lists_have_one_label():
    numbered = arrow([[(0, 0)], [(2, 0.1), (1, 5), (3, None)]], pa.map_(pa.int8(), pa.float32()))[1:]
    assert_label('{"1": 5, "2": 0.1}', numbered, objects({2: 0.1, 1: 5}), pd.Series(['{"2":0.1,"1":5.0}']))
    assert_label("[]", arrow([[]], pa.map_(pa.string(), pa.int8())), objects([]), objects({"a": None}))
    lists = [["a", None, "b c"], ("a", None, "b c"), np.array(["a", None, "b c"], dtype=object)]
    assert_label('["a", null, "b c"]', arrow(lists[:1]), *map(objects, lists), *map(objects, map(str, lists)))
    assert_label('["a", "b"]', objects({"b", "a"}))


def test_nested_values_that_differ_stay_apart():
    cells = [
        [1, 2],
        [2, 1],
        ["1", "2"],
        [[1, 2]],
        [True, 2],
        [1, None, 2],
        ["[1, 2]"],
        {"1": 2},
        [(1, 2), (1, 3)],
    ]
    cells += [[2**64], [2**64 + 1], [Decimal(2**64 + 2)], f"[{2**64 + 3}.00]"]
    assert len(set(labels_of(objects(*cells)))) == len(cells)


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
NESTED = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@given(st.lists(NESTED) | st.dictionaries(st.text(), NESTED))
def test_text_of_a_nested_value_reads_back(value):
    assert plain_value(json.dumps(value)) == plain_value(str(value)) == plain_value(value)
    assert len(set(labels_of(objects(value, json.dumps(value), str(value))))) == 1


KINDS_OF_CELL = [
    st.integers(),
    st.floats(allow_nan=False),
    st.integers() | st.floats(allow_nan=False),
    st.decimals(allow_nan=False),
    st.booleans(),
    st.text(),
    st.binary(),
    st.dates() | st.datetimes(),
    st.datetimes(
        timezones=st.sampled_from([None, datetime.UTC, datetime.timezone(datetime.timedelta(hours=2))])
    ),
    st.times(),
    st.timedeltas(datetime.timedelta(-9999), datetime.timedelta(9999)),
    st.lists(NESTED),
]


@pytest.mark.parametrize("kind", range(len(KINDS_OF_CELL)))
@given(data=st.data())
def test_a_label_does_not_rest_on_neighbours(kind, data):
    cells = data.draw(st.lists(KINDS_OF_CELL[kind], min_size=1, max_size=4))
    odd = data.draw(st.one_of(st.none(), *KINDS_OF_CELL))
    alone = [labels_of(objects(cell))[0] for cell in cells]
    assert labels_of(objects(*cells)) == labels_of(objects(odd, *cells))[1:] == alone


@pytest.mark.parametrize(
    "text", ["[" * 5000 + "]" * 5000, "[" * 400 + "]" * 400, "['" + "\\'" * 50_000 + "]"], ids=len
)
def test_monstrous_text_is_one_label(text):
    assert labels_of(pd.Series([text, "a"])) == [text, "a"]


def test_dicts_used_as_maps_take_memory_by_their_rows():
    maps = objects(*({f"sku{number}": 1} for number in range(4000)))
    texts = maps.map(json.dumps)
    tracemalloc.start()
    array = to_arrow(maps)
    ways = former_labels(texts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(ways) == 1
    assert array.nbytes + peak < 2000 * len(maps)


def test_a_record_of_numbers_is_no_vector():
    assert vector_width(objects(*[Row(x=1.5, y=2.5)] * 20)) is None
    assert vector_width(objects(*[(1.5, 2.5)] * 20)) == 2


def test_long_codes():
    cells = [2**53, 2**53 + 1, -(2**53) - 1, 10**16, 12, None]
    texts = [cell and f" {cell}.0" for cell in cells]
    decimals = [cell and Decimal(cell) for cell in cells]
    for column in (
        pd.Series(cells, dtype="Int64"),
        pd.Series(cells, dtype="Int64").astype("category"),
        objects(*cells[:-1], 1e18),
        pd.Series([*texts[:-1], "1e+18"]),
        arrow([*decimals[:-1], Decimal(2**60) + Decimal("0.5")], pa.decimal128(30, 2)),
    ):
        assert is_long_code(column).tolist() == [False, True, True, True, False, False]
    assert is_long_code(pd.Series([2**64 - 1, 1], dtype="uint64")).tolist() == [True, False]
    assert not is_long_code(pd.Series([1e18])).any()
    assert is_long_code(objects()).tolist() == []
    assert not is_long_code(pd.Series([pd.Timestamp("2024-01-01").as_unit("ns")])).any()


def test_long_codes_as_labels_keep_every_digit():
    reference = pd.DataFrame({"sku": 10**18 + np.arange(900) % 3})
    baseline = Baseline.fit(reference, types={"sku": "category"})
    assert check_drift(reference.astype(str), baseline).passed
    assert not check_drift(reference + 3, baseline).passed


NUMBER_WORDS = [
    "inf",
    "-inf",
    "+Infinity",
    "nan",
    "+nan",
    "-NaN",
    "nan(1)",
    "0x10",
    "1e999",
    "-1e+999",
    "1e-999",
]


@given(
    st.sampled_from(NUMBER_WORDS) | st.text("0123456789+-.eE_xinfa() ", max_size=6) | st.floats().map(repr)
)
def test_a_number_reads_alike_beside_junk(text):
    np.testing.assert_array_equal(numbers_in(pa.array([text]))[0], numbers_in(pa.array([text, "junk"]))[0])


def test_every_word_for_a_number_reads_alike_beside_junk():
    alone = [numbers_in(pa.array([word]))[0] for word in NUMBER_WORDS]
    np.testing.assert_array_equal(numbers_in(pa.array([*NUMBER_WORDS, "junk"]))[:-1], alone)


def test_null_words():
    texts = pa.array(["(NULL)", "a longer text", None, "n", *NULL_WORDS.to_pylist()])
    assert is_null_word(texts).tolist() == [True, False, False, False, *[True] * len(NULL_WORDS)]


@given(
    st.lists(st.text("aE10.-+ [],(T", max_size=7) | st.text() | st.floats().map(repr), min_size=1, max_size=2)
)
def test_former_labels_hold_the_released_spelling(texts):
    column = pd.Series(texts)
    assert by_row(released_labels(column)) in [labels_of(column), *map(by_row, former_labels(column))]


@pytest.mark.parametrize("dtype", [None, object, "category"])
@pytest.mark.parametrize(
    "cells", [["DE", "free text, 3.5 stars", None], [1, 10**9], [True], [str(uuid.UUID(int=1))]]
)
def test_ordinary_columns_have_no_former_labels(cells, dtype):
    assert former_labels(pd.Series(cells, dtype=dtype)) == []


@pytest.mark.parametrize(
    ("column", "ways"),
    [
        (pd.Series(["é", "a"]), [["e\u0301", "a"]]),
        (pd.Series([4006381333931, 2**53 + 1]), [["4.006381333931e+12", str(2**53 + 1)]]),
        (pd.Series(["1234.5", "3.0", "v1.5"]), [["1234,5", "3,0", "v1.5"], ["1.234,5", "3,0", "v1.5"]]),
        (arrow([Decimal("1.5")], pa.decimal128(5, 2)), [["1.50"]]),
        (objects({"b": 1, "a": None}), [["{'b': 1, 'a': None}"]]),
        (
            pd.Series(['{"b":1}', '{"a":0.5}']),
            [
                ['{"b":1}', '{"a":0.5}'],
                ["{'b': 1}", "{'a': 0.5}"],
                ["{'b': 1, 'a': None}", "{'b': None, 'a': 0.5}"],
            ],
        ),
    ],
)
def test_former_labels(column, ways):
    assert [by_row(way) for way in former_labels(column)] == ways


@pytest.mark.parametrize("kind", [pa.int64(), pa.large_string()])
def test_a_long_column_of_distinct_cells_has_the_labels_of_a_short_one(kind):
    numbers = np.random.default_rng(0).integers(10**7, size=50_000)
    cells = pa.array(numbers, mask=numbers % 200 == 0).cast(kind)
    many = read_many_labels(cells)
    assert many.one_a_row
    assert by_row(many) == by_row(read_labels(cells))
    assert not read_many_labels(pa.array(numbers % 1000).cast(kind)).one_a_row


@given(
    st.lists(st.none() | st.integers(-(10**6), 10**6) | st.integers(-(10**30), 10**30), min_size=2),
    st.sampled_from([0, 2, 6, 18, 30]),
    st.sampled_from([pa.decimal128, pa.decimal256]),
)
def test_a_decimal_is_read_as_the_nearest_float(digits, scale, kind):
    cells = [None if each is None else Decimal(f"{each}e-{scale}") for each in digits]
    nearest = [np.nan if cell is None else float(cell) for cell in cells]
    precision = max(len(str(abs(each or 0))) for each in digits)
    column = pa.array(cells, kind(max(precision, scale), scale))
    np.testing.assert_array_equal(numbers_in(column[1:]), nearest[1:])
