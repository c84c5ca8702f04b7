"""Tables that are already objects: pandas, Dask, and those that speak Arrow."""

import gc
import tempfile

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import dc_dask
from tests.files.reading import cells_of, rows_of

CELLS = {
    'the "n"': [*range(999), None],
    "^label.*$": ["x", None] * 500,
    "vector": [[0.5, float(n)] for n in range(1000)],
    "tags": [["a", "b"]] * 1000,
}
TABLE = pa.table(CELLS)


class OneShot:
    def __init__(self):
        self.reader = TABLE.to_reader(100)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


SOURCES = {
    "table": lambda: TABLE,
    "record batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(100),
    "other stream": OneShot,
    "dataset": lambda: pyarrow.dataset.dataset(TABLE),
    "polars": lambda: pl.DataFrame(CELLS),
    "lazy polars": lambda: pl.LazyFrame(CELLS),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("kind", SOURCES)
def test_an_arrow_source_can_be_read_twice(request, kind, large):
    if large:
        request.getfixturevalue("tiny_pieces")
    table = dc_dask.open_table(SOURCES[kind]())
    assert dc_dask.open_table(table) is table
    assert cells_of(table) == CELLS
    assert cells_of(table, ["vector"]) == {"vector": CELLS["vector"]}
    assert rows_of(table).take([1, 0])["tags"].tolist() == [["a", "b"]] * 2


def test_polars_categories_and_tensors():
    frame = pl.DataFrame(
        {"c": pl.Series(["x", None], dtype=pl.Categorical), "e": pl.Series(["y", "y"], dtype=pl.Enum(["y"]))}
    )
    assert cells_of(frame) == {"c": ["x", None], "e": ["y", "y"]}
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2))
    assert cells_of(pa.table({"v": tensors})) == {"v": [[1, 0], [0, 1]]}


def test_queries_compute_only_the_columns_in_use():
    lazy = pl.LazyFrame({"a": ["x"]}).with_columns(b=pl.col("a").cast(pl.Int64))
    relation = duckdb.sql("select a, a::int as b from (values ('x')) t(a)")
    assert cells_of(lazy, ["a"]) == cells_of(relation, ["a"]) == {"a": ["x"]}


def test_a_query_on_a_spent_stream_is_an_error():
    table = dc_dask.open_table(duckdb.from_arrow(TABLE.to_reader()))
    assert len(rows_of(table)) == 1000
    with pytest.raises(Exception, match=r"read only once|(?i:consumed|released)"):
        rows_of(table)


@pytest.mark.usefixtures("tiny_pieces")
def test_the_copy_of_a_large_stream_goes_with_the_table(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    table = dc_dask.open_table(OneShot())
    assert list(tmp_path.iterdir())
    del table
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "wrap", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 2)], ids=["pandas", "dask"]
)
def test_only_a_named_index_is_a_column(wrap):
    frame = pd.DataFrame({"key": [3, 5], "a": [1, 2]}, index=[8, 9])
    for indexed in (frame, frame.set_index("key"), frame.set_index("key", drop=False)):
        assert cells_of(wrap(indexed)) == {"key": [3, 5], "a": [1, 2]}


@pytest.mark.parametrize(
    "source", [None, [], [[1, 2]], {"a": [1]}, np.eye(2), pd.Series([1]), pl.Series([1])]
)
def test_other_objects_are_refused(source):
    with pytest.raises(TypeError, match="table"):
        dc_dask.open_table(source)
