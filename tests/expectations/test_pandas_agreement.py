"""Random frames, Parquet and CSV get the same results from the Dask datasource as from the pandas one."""

import datetime
import itertools
import random
from dataclasses import dataclass
from decimal import Decimal

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from great_expectations.expectations.row_conditions import Column

from tests.expectations.support import FORMATS, assert_agree, cut, dask_batch, file_batch, pandas_batch

DAYS = [datetime.datetime(2024, 1, day) for day in (1, 2, 3)]
DATES = [day.date() for day in DAYS]
NOON = datetime.datetime(2024, 1, 2, 12)
WORDS = ["a", "ab", "B", "é1", "1", "NA", ""]
TYPE_NAMES = [
    "int",
    "int64",
    "float",
    "str",
    "bool",
    "object",
    "datetime64",
    "CategoricalDtypeType",
    "Int32Dtype",
]
RARER_IN_A_SUITE = 3  # more make a longer search


@dataclass
class Kind:
    """`cells` are drawn from. `probes` are what bounds, sets and conditions compare them with."""

    dtype: object
    cells: list
    probes: list
    adds_up: bool = False
    has_extremes: bool = True

    @property
    def has_na(self):
        return getattr(pd.api.types.pandas_dtype(self.dtype or object), "na_value", None) is pd.NA


def numbers(dtype, cells):
    return Kind(dtype, cells, [0, 1, 2], adds_up=True)


TYPED = {
    "int64": numbers("int64", [-3, 0, 1, 2, 5]),
    "uint8": numbers("uint8", [0, 1, 2, 200]),
    "Int32": numbers("Int32", [None, -3, 0, 1, 2]),
    "arrow integers": numbers("int64[pyarrow]", [None, -3, 0, 1, 2]),
    "object integers": numbers(object, [None, -3, 0, 1, 2]),
    "long codes": Kind("uint64", [2**63 + 1, 2**63 + 2, 2**63 + 3, 7], [7, 2**63 + 2]),
    "float64": numbers("float64", [np.nan, -0.0, 0.0, 0.1, 1.0, 2.25, np.inf]),
    "float32": numbers("float32", [np.nan, 0.5, 1.0, 2.25]),
    "Float64": numbers("Float64", [None, 0.5, 1.0, 2.0]),
    # GX's pandas engine spoils a column of decimals when it adds them up.
    "decimals": Kind(object, [None, Decimal("1.00"), Decimal("2.50"), Decimal("0.10")], [0, 1, 2]),
    "bool": numbers("bool", [True, False]),
    "boolean": numbers("boolean", [None, True, False]),
    "object truths": numbers(object, [None, True, False]),
    "text": Kind(None, [None, *WORDS], ["1", "NA", "a"]),
    "string": Kind("string", [None, *WORDS], ["1", "NA", "a"]),
    "category": Kind("category", [None, *WORDS], ["1", "NA", "a"]),
    "ordered": Kind(pd.CategoricalDtype(["b", "c", "a"], ordered=True), [None, "a", "b", "c"], ["a", "c"]),
    "ns": Kind("datetime64[ns]", [None, *DAYS, NOON], DAYS),
    "us": Kind("datetime64[us]", [None, *DAYS, NOON, NOON.replace(microsecond=5000)], DAYS),
    "zoned": Kind(
        "datetime64[us, UTC]", [None, *DAYS, NOON], [day.replace(tzinfo=datetime.UTC) for day in DAYS]
    ),
    # pandas 2 can't take the least of dates and nulls.
    "dates": Kind(object, [None, *DATES], DATES, has_extremes=False),
}
SPELLED = {
    "integers": numbers(str, ["1", "02", "-3", "+2", " 0"]),
    "integers and nulls": numbers(str, ["1", "2", "0", "", "NA", '""']),
    "long codes": Kind(str, [str(2**63 + 1), str(2**63 + 2), "7"], [7, 2**63 + 2]),
    "fractions": numbers(str, ["1", "2", "1.0", "2.5", "1e0", "inf", "", "nan"]),
    "truths": numbers(str, ["True", "FALSE", "true", ""]),
    "words": Kind(str, [*WORDS, "None", '"a,b"', '"a\nb"', "01"], ["1", "NA", "a"]),
    "a stray cell": Kind(str, ["1", "2", "1", "0", "2", "", " ", "True"], [0, 1, 2]),
}
FOLDERS = {
    "years": Kind(str, ["2023", "2024"], [2023, 2024, "2024"]),
    "countries": Kind(str, ["NA", "DE", "None", "1"], ["1", "DE", "NA"]),
    "not integers": Kind(str, ["1.5", "True", "2"], ["1.5", "True", 2]),
}


def draw(rng, kind, rows):
    """From only some of the cells, so that nulls and odd cells are sometimes absent and sometimes all."""
    cells = rng.choices(rng.sample(kind.cells, rng.randint(1, len(kind.cells))), k=rows)
    return pd.Series(cells, dtype=kind.dtype)


def condition_on(rng, name, kind):
    column, probe = Column(name), rng.choice(kind.probes)
    if isinstance(probe, datetime.date):  # GX's conditions take times only as text
        probe = str(probe)
    conditions = [column.is_null(), column.is_not_null(), column == probe, column != probe, column != probe]
    if kind.adds_up:
        conditions += [column > probe, column <= probe]
    return rng.choice([*conditions, column.is_in([probe]), column.is_not_in([probe])])


def suite_on(rng, kind, condition_kind):
    """Expectations of the columns x and `twin`, with row conditions on x and on `other`."""

    def domain():
        on_x, on_other = condition_on(rng, "x", kind), condition_on(rng, "other", condition_kind)
        return {"row_condition": rng.choice([None, on_x, on_other, on_x | on_other, on_x & on_other])}

    def each_value(expectation, **arguments):
        return expectation(column="x", mostly=rng.choice([1, 0.5]), **domain(), **arguments)

    def each_pair(expectation, **arguments):
        skipped = rng.choice(["both_values_are_missing", "either_value_is_missing", "neither"])
        if kind.has_na:  # pandas can't say whether NA equals a value
            skipped = "either_value_is_missing"
        return expectation(column_A="x", column_B="twin", **{"ignore_row_if": skipped} | domain() | arguments)

    def each_row(expectation, columns, **arguments):
        skipped = rng.choice(["all_values_are_missing", "any_value_is_missing", "never"])
        return expectation(column_list=columns, **{"ignore_row_if": skipped} | domain() | arguments)

    def whole_column(expectation, **arguments):
        return expectation(column="x", **domain(), **arguments)

    regexes = rng.sample([r"^[\d-]+$", "^[aT1]", r":00$"], 2)
    suite = [
        gxe.ExpectTableColumnsToMatchOrderedList(column_list=["key", "x", "twin", "other"]),
        gxe.ExpectTableRowCountToBeBetween(min_value=3, **domain()),
        each_value(gxe.ExpectColumnValuesToBeNull),
        each_value(gxe.ExpectColumnValuesToNotBeNull),
        each_value(gxe.ExpectColumnValuesToBeUnique),
        each_value(gxe.ExpectColumnValuesToBeInSet, value_set=kind.probes),
        each_value(gxe.ExpectColumnValuesToBeInSet, value_set=list(map(str, kind.probes))),
        each_value(gxe.ExpectColumnValuesToMatchRegex, regex=regexes[0]),
    ]
    rarer = [
        each_value(gxe.ExpectColumnValuesToNotMatchRegex, regex=regexes[1]),
        each_value(
            gxe.ExpectColumnValuesToMatchRegexList, regex_list=regexes, match_on=rng.choice(["any", "all"])
        ),
        each_value(gxe.ExpectColumnValuesToNotMatchRegexList, regex_list=regexes),
        each_value(gxe.ExpectColumnValuesToNotBeInSet, value_set=kind.probes),
        each_value(gxe.ExpectColumnValueLengthsToBeBetween, min_value=2, max_value=rng.choice([3, 10, 19])),
        each_value(gxe.ExpectColumnValueLengthsToEqual, value=rng.choice([1, 3, 10])),
        each_value(gxe.ExpectColumnValuesToBeOfType, type_=rng.choice(TYPE_NAMES)),
        each_value(gxe.ExpectColumnValuesToBeInTypeList, type_list=rng.sample(TYPE_NAMES, 4)),
        each_pair(gxe.ExpectColumnPairValuesToBeEqual, mostly=0.5),
        each_pair(
            gxe.ExpectColumnPairValuesToBeInSet,
            value_pairs_set=list(itertools.product([*kind.probes, None], kind.probes)),
        ),
        each_row(gxe.ExpectCompoundColumnsToBeUnique, ["x", rng.choice(["twin", "other"])]),
        each_row(gxe.ExpectSelectColumnValuesToBeUniqueWithinRecord, ["x", "twin"]),
        whole_column(gxe.ExpectColumnDistinctValuesToBeInSet, value_set=kind.probes),
        whole_column(gxe.ExpectColumnDistinctValuesToContainSet, value_set=kind.probes[:1]),
        whole_column(gxe.ExpectColumnDistinctValuesToEqualSet, value_set=kind.probes),
        whole_column(gxe.ExpectColumnUniqueValueCountToBeBetween, min_value=2),
        whole_column(gxe.ExpectColumnProportionOfUniqueValuesToBeBetween, min_value=0.4),
        whole_column(gxe.ExpectColumnProportionOfNonNullValuesToBeBetween, min_value=0.7),
    ]
    if not isinstance(kind.probes[0], str):
        bounds = {"min_value": kind.probes[0], "max_value": kind.probes[1], "strict_max": rng.random() < 0.5}
        suite.append(each_value(gxe.ExpectColumnValuesToBeBetween, **bounds))
        rarer.append(each_pair(gxe.ExpectColumnPairValuesAToBeGreaterThanB, or_equal=rng.random() < 0.5))
        aggregates = (
            [gxe.ExpectColumnMinToBeBetween, gxe.ExpectColumnMaxToBeBetween] if kind.has_extremes else []
        )
        if kind.adds_up:
            aggregates += [gxe.ExpectColumnMeanToBeBetween, gxe.ExpectColumnSumToBeBetween]
            rarer.append(whole_column(gxe.ExpectColumnStdevToBeBetween, min_value=0.9))
            sums = {"sum_total": 2}
            if kind.has_na or kind.dtype is object:  # pandas can't add up such nulls
                sums["ignore_row_if"] = "any_value_is_missing"
            rarer.append(each_row(gxe.ExpectMulticolumnSumToEqual, ["x", "twin"], **sums))
        suite += [aggregate(column="x", **bounds, **domain()) for aggregate in aggregates]
    return suite + rng.sample(rarer, min(RARER_IN_A_SUITE, len(rarer)))


def random_table(rng, kind, other):
    rows = rng.randint(4, 14)
    x = draw(rng, kind, rows)
    twin = x.take(rng.choices(range(rows), k=rows)).reset_index(drop=True)
    frame = pd.DataFrame({"key": range(rows), "x": x, "twin": twin, "other": draw(rng, other, rows)})
    return frame, sorted(rng.choices(range(rows + 1), k=rng.randint(0, 5)))


def spans(edges):
    return enumerate(itertools.starmap(slice, itertools.pairwise([0, *edges, None])))


@pytest.fixture(autouse=True)
def a_partition_for_each_file(monkeypatch):
    monkeypatch.setattr("dc_dask.sources.arrow.PIECE_BYTES", 1)


@pytest.fixture(params=range(1))
def rng(request):
    """Raise the range for a longer search."""
    return random.Random(request.node.name)


@pytest.mark.parametrize("kind", TYPED.values(), ids=TYPED)
def test_frames(context, rng, kind):
    other = rng.choice(list(TYPED.values()))
    frame, edges = random_table(rng, kind, other)
    batches = dask_batch(context, cut(frame, edges)), pandas_batch(context, frame)
    assert_agree(*batches, suite_on(rng, kind, other), rng.choice(FORMATS))


@pytest.mark.parametrize("kind", TYPED.values(), ids=TYPED)
def test_parquet(context, tmp_path, rng, kind):
    other = rng.choice(list(TYPED.values()))
    frame, edges = random_table(rng, kind, other)
    table = pa.Table.from_pandas(frame, preserve_index=False)
    if rng.random() < 0.4:  # as writers other than pandas leave it
        table = table.replace_schema_metadata()
    for number, span in spans(edges):
        pq.write_table(table[span], tmp_path / f"{number}.parquet")
    batches = (file_batch(context, "parquet", tmp_path, engine) for engine in ("dask", "pandas"))
    assert_agree(*batches, suite_on(rng, kind, other), rng.choice(FORMATS))


@pytest.mark.parametrize("other", FOLDERS.values(), ids=FOLDERS)
def test_parquet_folders(context, tmp_path, rng, other):
    kind = TYPED["int64"]
    random_table(rng, kind, other)[0].to_parquet(tmp_path, partition_cols=["other"], index=False)
    batches = (file_batch(context, "parquet", tmp_path, engine) for engine in ("dask", "pandas"))
    assert_agree(*batches, suite_on(rng, kind, other), rng.choice(FORMATS))


@pytest.mark.parametrize("kind", SPELLED.values(), ids=SPELLED)
def test_csv(context, tmp_path, rng, kind):
    other = rng.choice(list(SPELLED.values()))
    frame, edges = random_table(rng, kind, other)
    lines = [",".join(map(str, row)) + "\n" for row in frame.to_numpy()]
    if SPELLED["long codes"] not in (kind, other):  # beside a null, pandas takes those for text
        for blank in rng.choices([",,,\n", "\n", '"","","",""\n'], k=rng.randint(0, 3)):
            lines.insert(rng.randint(0, len(lines)), blank)
    for number, span in spans(edges):
        (tmp_path / f"part{number}.csv").write_text("".join(["key,x,twin,other\n", *lines[span]]))
    (tmp_path / "whole.csv").write_text("".join(["key,x,twin,other\n", *lines]))
    ours = file_batch(context, "csv", tmp_path / "part*.csv")
    theirs = file_batch(context, "csv", tmp_path / "whole.csv", "pandas")
    assert_agree(ours, theirs, suite_on(rng, kind, other), rng.choice(FORMATS))
