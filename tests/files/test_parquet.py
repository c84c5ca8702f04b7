import datetime
import decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client

import dc_dask
from tests.files.reading import cells_of, rows_of

CELLS = {
    "big": [2**62 + 1, None, 3],
    "flag": [True, None, False],
    "price": [decimal.Decimal("1.10"), None, decimal.Decimal("2.25")],
    "day": [datetime.date(9999, 12, 31), None, datetime.date(2013, 4, 1)],
    "text": ["None", None, ""],
    "vector": [[0.5, 1.5], None, [2.0, 3.0]],
    "nested": [{"a": 1}, None, {"a": 2}],
    "nested.a": [7.5, None, 9.0],
}


def test_every_type_survives(tmp_path):
    pq.write_table(pa.table(CELLS), tmp_path / "t.parquet")
    assert cells_of(tmp_path / "t.parquet") == CELLS
    assert cells_of(tmp_path / "t.parquet", ["nested.a"]) == {"nested.a": CELLS["nested.a"]}


@pytest.mark.parametrize("name", ["t.parquet.gzip", "t.snappy.PARQUET", "000000_0"])
def test_parquet_under_other_names(tmp_path, name):
    pq.write_table(pa.table({"a": [1]}), tmp_path / name)
    assert cells_of(tmp_path / name) == cells_of(tmp_path) == {"a": [1]}


def test_times_from_spark_do_not_wrap_around(tmp_path):
    times = {"until": [datetime.datetime(9999, 12, 31)]}
    pq.write_table(
        pa.table(times), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert cells_of(tmp_path / "t.parquet") == times


@pytest.mark.usefixtures("tiny_pieces")
@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(600),
        pd.Index(np.arange(600) ** 2),
        pd.Index(np.arange(600) ** 2, name="key"),
        pd.RangeIndex(10, 1210, 2, name="key"),
        pd.MultiIndex.from_product([range(20), range(30)], names=["key", None]),
    ],
    ids=["default", "unnamed", "named", "named range", "partly named"],
)
def test_a_file_has_the_columns_of_the_frame_that_it_was_saved_from(tmp_path, index):
    frame = pd.DataFrame({"a": np.arange(600.0), "label": pd.Categorical(["x", "y"] * 300)}, index=index)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=100)
    expected = cells_of(frame)
    assert set(expected) == {"a", "label", *filter(None, index.names)}
    assert cells_of(tmp_path / "t.parquet") == expected
    for name in expected:
        assert cells_of(tmp_path / "t.parquet", [name]) == {name: expected[name]}


@pytest.mark.usefixtures("tiny_pieces")
@pytest.mark.parametrize(("rows", "group_rows"), [(5000, 50), (5000, 5000), (5000, 1777), (30_000, 30_000)])
def test_blocks_are_bounded_however_the_file_was_written(tmp_path, rows, group_rows):
    numbers = np.arange(rows)
    pq.write_table(pa.table({"a": numbers, "b": -numbers}), tmp_path / "t.parquet", row_group_size=group_rows)
    table = dc_dask.open_table(tmp_path / "t.parquet")
    assert isinstance(table, dd.DataFrame if rows == 5000 else dc_dask.Stream)
    blocks = table.read(["a"]) if rows > 5000 else [part.compute() for part in table[["a"]].to_delayed()]
    blocks = list(blocks)
    assert max(map(len, blocks)) <= 1000
    assert pd.concat(blocks)["a"].tolist() == numbers.tolist()


@pytest.mark.parametrize("large", [False, True])
def test_only_the_columns_in_use_are_read(tmp_path, request, large):
    if large:
        request.getfixturevalue("tiny_pieces")
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"a": range(1000), "b": range(1000)}), path, row_group_size=200)
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(2).column(1).data_page_offset)
        file.write(b"\xff" * 20)
    assert len(rows_of(path, ["a"])) == 1000
    with pytest.raises(ValueError, match=r"t\.parquet"):
        rows_of(path)


@pytest.mark.parametrize("kept", [0, 200])
def test_a_truncated_file_is_named(tmp_path, kept):
    pq.write_table(pa.table(CELLS), tmp_path / "good.parquet")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "good.parquet").read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"cut\.parquet: it is truncated"):
        dc_dask.open_table(tmp_path)


def test_a_file_without_rows_keeps_its_columns(tmp_path):
    pq.write_table(pa.table(CELLS).slice(0, 0), tmp_path / "t.parquet")
    assert cells_of(tmp_path / "t.parquet") == {name: [] for name in CELLS}


@pytest.mark.usefixtures("tiny_pieces", "client")
def test_a_cluster_reads_a_rewritten_file_afresh(tmp_path):
    held = []
    for value in (1, 2):
        pq.write_table(pa.table({"a": [value] * 2000}), tmp_path / "t.parquet", row_group_size=500)
        held.append(dc_dask.open_table(tmp_path / "t.parquet").persist())
        assert held[-1]["a"].sum().compute() == 2000 * value


def test_small_workers_get_small_pieces(tmp_path):
    zeros = pa.array(np.zeros(2**20, np.int8))
    pq.write_table(pa.table({f"c{n}": zeros for n in range(19)}), tmp_path / "t.parquet")
    assert isinstance(dc_dask.open_table(tmp_path / "t.parquet"), dc_dask.Stream)
    settings = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with Client(n_workers=1, threads_per_worker=1, memory_limit="1GB", **settings):
        assert dc_dask.open_table(tmp_path / "t.parquet").npartitions == 2
