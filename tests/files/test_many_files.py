"""Folders, globs and lists, and files that disagree."""

import datetime
import decimal
import os

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dc_dask
from dc_dask.sources.files.locations import expand
from dc_dask.sources.urls import redact
from tests.files.reading import cells_of


@pytest.fixture(params=["small", "large"])
def folder(tmp_path, request):
    if request.param == "large":
        request.getfixturevalue("tiny_pieces")
    (tmp_path / "run=7 [old]").mkdir()
    return tmp_path / "run=7 [old]"


def save(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_a_folder_a_glob_and_a_list_agree(folder):
    for n in (2, 1, 3):
        save(folder / f"{n}.parquet", a=[n])
    save(folder / "_temporary" / "4.parquet", a=[4])
    for marker in ("_SUCCESS", ".1.parquet.crc"):
        (folder / marker).write_text("x")
    paths = [str(folder / f"{n}.parquet") for n in (1, 2, 3)]
    assert expand(folder / "*") == paths
    for source in (
        folder,
        f"{folder}/",
        folder / "*",
        folder / "**",
        f"file://{folder}/?.parquet",
        paths * 2,
    ):
        assert cells_of(source) == {"a": [1, 2, 3]}


def test_partition_folders_become_columns(folder):
    days = ["2013-04-01", "2013-04-02 10%3A00", "__HIVE_DEFAULT_PARTITION__"]
    for n, day in enumerate(days):
        save(folder / "land=no" / f"day={day}" / "part.parquet", a=[n, n])
    expected = ["2013-04-01"] * 2 + ["2013-04-02 10:00"] * 2 + [None] * 2
    assert cells_of(folder) == {"a": [0, 0, 1, 1, 2, 2], "land": ["no"] * 6, "day": expected}
    assert cells_of(folder / "land=no" / "day=*", ["day"]) == {"day": expected}
    one = folder / "land=no" / "day=2013-04-01"
    assert cells_of(one) == {"a": [0, 0]}
    assert cells_of(one, wanted=["a", "Day"]) == {"a": [0, 0], "day": expected[:2]}


def test_a_stored_column_wins_over_its_folder(folder):
    save(folder / "day=1" / "part.parquet", Day=[5])
    assert cells_of(folder) == {"Day": [5]}


def test_columns_are_matched_by_name_and_gaps_are_null(folder, caplog):
    save(folder / "1.parquet", **{"air time": [1], "old": ["x"]})
    save(folder / "2.parquet", new=[[1.5]], AIR_TIME=[2])
    assert cells_of(folder) == {"air time": [1, 2], "old": ["x", None], "new": [None, [1.5]]}
    assert "1.parquet' lacks ['new']" in caplog.text
    assert cells_of(folder, ["new"]) == {"new": [None, [1.5]]}


NOON = datetime.datetime(2013, 4, 1, 12)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([1], [2.5], [1, 2.5]),
        ([True], [2**60 + 1], [1, 2**60 + 1]),
        ([-1], pa.array([2**63], pa.uint64()), [-1, 2**63]),
        ([decimal.Decimal("1.5")], [2], [1.5, 2]),
        ([-(2**60) - 1], pa.array([2**64 - 1], pa.uint64()), [-(2**60) - 1, 2**64 - 1]),
        ([2**63 - 1], [decimal.Decimal("1.5")], [2**63 - 1, 1.5]),
        ([True], [decimal.Decimal("1.5")], [1, 1.5]),
        ([2**60 + 1], [4006381333931.0, 0.5, float("nan")], [str(2**60 + 1), "4006381333931", "0.5", None]),
        (pa.array([2**64 - 1], pa.uint64()), [0.5], [str(2**64 - 1), "0.5"]),
        ([decimal.Decimal(2**70 + 1)], [0.5], [str(2**70 + 1), "0.5"]),
        ([[2**60 + 1]], [[0.5]], [f"[{2**60 + 1}]", "[0.5]"]),
        (pa.array([None, 1], pa.int64()), pa.array([0.5], pa.float32()), [None, 1, 0.5]),
        (pa.array([1], pa.uint64()), [0.5], [1, 0.5]),
        ([1], ["error"], ["1", "error"]),
        ([None], ["x"], [None, "x"]),
        (pa.array(["x"]).dictionary_encode(), ["y"], ["x", "y"]),
        (pa.array(["x"]).dictionary_encode(), pa.array(["y"]).dictionary_encode(), ["x", "y"]),
        ([[1, 2]], pa.array([[0.5, 1.5]], pa.list_(pa.float32(), 2)), [[1, 2], [0.5, 1.5]]),
        ([[1, 2]], ["oops"], ["[1, 2]", "oops"]),
        ([{"a": 1}], [{"b": 2}], ['{"a": 1}', '{"b": 2}']),
        (pa.array([NOON], pa.timestamp("ns")), pa.array([NOON], pa.timestamp("ms")), [NOON, NOON]),
        ([NOON.date()], ["2013-04-02"], ["2013-04-01", "2013-04-02"]),
        ([b"\xff"], ["x"], [b"\xff", b"x"]),
    ],
)
def test_types_that_differ_lose_no_value(folder, first, second, expected):
    save(folder / "1.parquet", a=first)
    save(folder / "2.parquet", a=second)
    assert cells_of(folder) == {"a": expected}


def test_each_csv_has_its_own_dialect_and_may_be_empty(folder):
    for name, text in {"1": "a,b\n1,x\n", "2": "", "3": "Title\nB;A\ny;2\n", "4": "a,b\n"}.items():
        (folder / f"{name}.csv").write_text(text)
    assert cells_of(folder) == {"a": ["1", "2"], "b": ["x", "y"]}


def test_linked_files_and_folders_are_read(tmp_path):
    save(tmp_path / "elsewhere" / "1.parquet", a=[1])
    save(tmp_path / "2.parquet", a=[2])
    (tmp_path / "table").mkdir()
    (tmp_path / "table" / "folder").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "table" / "linked.parquet").symlink_to(tmp_path / "2.parquet")
    assert cells_of(tmp_path / "table") == {"a": [1, 2]}


def test_other_files_in_a_folder_are_reported(tmp_path, caplog):
    save(tmp_path / "1.parquet", a=[1])
    (tmp_path / "README.md").write_text("About")
    assert cells_of(tmp_path) == {"a": [1]}
    assert "README.md" in caplog.text
    (tmp_path / "manifest.json").write_text('{"files": 1}')
    with pytest.raises(ValueError, match="holds JSON Lines and Parquet files"):
        dc_dask.open_table(tmp_path)


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/00001-a.metadata.json", "Iceberg"),
        ("metadata/v1.metadata.json.gz", "Iceberg"),
    ],
)
def test_no_path_reads_the_files_of_a_lakehouse_table(tmp_path, monkeypatch, marker, kind):
    table, links = tmp_path / "lake" / "table", tmp_path / "links"
    part, plain = table / "data" / "day=a" / "1.parquet", tmp_path / "lake" / "plain" / "1.parquet"
    for path in (part, plain, table / marker):
        save(path, a=[1])
    for name, target in {"file/1.parquet": part, "folder/day=a": part.parent}.items():
        (links / name).parent.mkdir(parents=True)
        (links / name).symlink_to(target)
    monkeypatch.chdir(part.parent)
    for source in (
        *([table, plain], table.parent, table / "data", part.parent, part, [plain, part], f"file://{part}"),
        *(table / "**" / "*.parquet", tmp_path / "lake" / "*" / "data", ".", "1.parquet"),
        *(links / "file", links / "file" / "1.parquet", links / "*" / "*.parquet"),
        *(links / "folder", links / "folder" / "day=a", links / "folder" / "day=a" / "1.parquet"),
    ):
        with pytest.raises(ValueError, match=f"{kind} table.*Polars or DuckDB"):
            dc_dask.open_table(source)
    with pytest.raises(ValueError, match=f"{kind} table"):  # it is opened as one, and its metadata is junk
        dc_dask.open_table(table)
    assert cells_of(plain.parent) == {"a": [1]}


def test_a_folder_called_metadata_is_no_lakehouse_table(tmp_path):
    save(tmp_path / "data" / "1.parquet", a=[1])
    save(tmp_path / "metadata" / "notes.json", a=[1])
    assert cells_of(tmp_path / "data") == {"a": [1]}


@pytest.mark.parametrize("name", ["absent.csv", "*.tsv", "empty"])
def test_a_source_without_files_is_an_error_even_among_others(tmp_path, name):
    save(tmp_path / "1.parquet", a=[1])
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError) as caught:
        dc_dask.open_table([tmp_path / "1.parquet", tmp_path / name])
    assert name in str(caught.value)


def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    with pytest.raises(ValueError, match="is a pipe"):
        dc_dask.open_table(tmp_path / "pipe.csv")


def test_expanded_urls_can_be_opened(tmp_path):
    root = f"memory://{tmp_path.name}"
    for n in (2, 1):
        with fsspec.open(f"{root}/day={n}/t.csv", "w") as file:
            file.write(f"a,b\n{n},x\n")
    assert expand(f"{root}/day=*") == [f"{root}/day=1", f"{root}/day=2"]
    assert [cells_of(url)["a"] for url in expand(f"{root}/*/*.csv")] == [["1"], ["2"]]


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("at s3://KEY:se/cr@et@lake/a.csv: denied", "at s3://***@lake/a.csv: denied"),
        ("https://token@a.test/a.csv", "https://***@a.test/a.csv"),
        ("url='https://a.test/a.csv?sig=secret&b=c'", "url='https://a.test/a.csv?***'"),
        ("zip://a.csv::ftp://me:secret@a.test/a.zip", "zip://a.csv::ftp://***@a.test/a.zip"),
        ("s3://lake/day=1/part-?.csv", "s3://lake/day=1/part-?.csv"),
    ],
)
def test_credentials_are_removed_from_urls(text, safe):
    assert redact(text) == safe
