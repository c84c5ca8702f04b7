"""Delta and Iceberg tables give their live rows, or a refusal with the remedy."""

import base64
import datetime as dt
import json
import os
import shutil
import struct
import uuid
import zlib
from decimal import Decimal
from pathlib import Path
from urllib.parse import unquote

import cloudpickle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.transforms import DayTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType
from pyroaring import BitMap64

import dc_dask
from dc_dask.execution.graph import Graph
from dc_dask.sources.opening import open_source
from tests.files.reading import cells_of, rows_of
from tests.sources.stores import LAKES, iceberg_table

DAYS = [dt.date(2024, 3, day) for day in (1, 2, 3)]
Z85 = bytes.maketrans(
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
)
DELETION_VECTOR_MAGIC = 1681511377


def orders(first=0, rows=6):
    ids = range(first, first + rows)
    return pa.table(
        {"id": ids, "day": [DAYS[at % 3] for at in ids], "shop": [["a/b %é", None][at % 2] for at in ids]}
    )


def ids(table):
    return sorted(cells_of(table, ["id"])["id"])


def by_id(table):
    return pa.Table.from_pandas(rows_of(table), preserve_index=False).sort_by("id").to_pylist()


def changed(before, after):
    return sorted(label for label in before | after if before.get(label) != after.get(label))


def actions(folder, kind):
    lines = [
        line
        for log in sorted(Path(folder, "_delta_log").glob("*.json"))
        for line in log.read_text().splitlines()
    ]
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def commit(folder, *entries):
    """For what Spark writes, and `deltalake` only reads."""
    version = len(list(Path(folder, "_delta_log").glob("*.json")))
    Path(folder, "_delta_log", f"{version:020}.json").write_text("\n".join(map(json.dumps, entries)))


def delete_by_vector(folder, add, positions):
    name, bits = uuid.uuid4(), struct.pack("<I", DELETION_VECTOR_MAGIC) + BitMap64(positions).serialize()
    content = b"\x01" + struct.pack(">I", len(bits)) + bits + struct.pack(">I", zlib.crc32(bits))
    Path(folder, f"deletion_vector_{name}.bin").write_bytes(content)
    vector = {
        "storageType": "u",
        "pathOrInlineDv": base64.b85encode(name.bytes).translate(Z85).decode(),
        "offset": 1,
        "sizeInBytes": len(bits),
        "cardinality": len(positions),
    }
    remove = {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}
    commit(folder, {"remove": remove}, {"add": add | {"deletionVector": vector}})


def test_delta_partitions_deletes_and_new_columns(tmp_path):
    folder = tmp_path / "old orders é"
    write_deltalake(folder, orders(), partition_by=["day", "shop"])
    table = DeltaTable(folder)
    first, stamps = dc_dask.open_table(table), open_source(folder).stamps("day")
    table.delete("id = 1")
    assert changed(stamps, open_source(folder).stamps("day")) == ["2024-03-02"]
    assert first.stamp() != open_source(folder).stamp() == open_source(table).stamp()
    write_deltalake(folder, orders(6, 1).append_column("note", [["new"]]), mode="append", schema_mode="merge")
    expected = [
        row | {"note": "new" if row["id"] == 6 else None}
        for row in orders(0, 7).to_pylist()
        if row["id"] != 1
    ]
    for name in (folder, f"{folder}/", [folder], DeltaTable(folder)):
        assert by_id(name) == expected
    assert ids(first) == ids(DeltaTable(folder, version=0)) == list(range(6))
    shutil.rmtree(folder / "day=2024-03-01")  # reading it would now fail
    assert ids(open_source(folder).between("day", "2024-03-02").among("shop", ["a/b %é"])) == [2, 4]
    with pytest.raises(FileNotFoundError, match="day=2024-03-01"):
        ids(folder)
    with pytest.raises(ValueError, match="table's own folder"):
        dc_dask.open_table(folder / "day=2024-03-02")


@pytest.mark.parametrize("cut", [False, True])
def test_delta_deletion_vectors(tmp_path, request, cut):
    if cut:
        request.getfixturevalue("tiny_pieces")
    settings = {"delta.enableDeletionVectors": "true"}
    write_deltalake(tmp_path, orders(0, 9000), partition_by=["shop"], configuration=settings)
    stamps = open_source(tmp_path).stamps("shop")
    (even,) = [add for add in actions(tmp_path, "add") if add["partitionValues"]["shop"]]
    delete_by_vector(tmp_path, even, [0, *range(1000, 3000)])
    live = [at for at in range(1, 9000) if at % 2 or not 2000 <= at < 6000]
    assert ids(tmp_path) == sorted(pa.table(DeltaTable(tmp_path).scan())["id"].to_pylist()) == live
    assert open_source(tmp_path).spreads == cut
    assert ids(open_source(tmp_path).between("id", 5997, 6002)) == [5997, 5999, 6000, 6001]
    assert changed(stamps, open_source(tmp_path).stamps("shop")) == ["a/b %é"]
    next(tmp_path.glob("deletion_vector_*")).unlink()
    with pytest.raises((ValueError, OSError), match="Cannot read the Delta Lake table"):
        ids(tmp_path)


@pytest.mark.parametrize("mode", ["name", "id"])
def test_delta_columns_that_were_renamed_dropped_or_widened(tmp_path, mode):
    items = pa.array([[{"sku": 1}], None, [], [None, {"sku": 2}]])
    prices = pa.array(
        [[("a", {"net": 1})], None, [], [("b", None)]], pa.map_(pa.string(), pa.struct({"net": pa.int64()}))
    )
    rows = orders(0, 4).append_column("items", items).append_column("prices", prices)
    rows = rows.append_column("size", pa.array([1, 2, 3, 4], pa.int32()))
    write_deltalake(tmp_path, rows, partition_by=["day"], configuration={"delta.columnMapping.mode": mode})
    assert by_id(tmp_path) == rows.to_pylist()
    (metadata,) = actions(tmp_path, "metaData")
    schema = json.loads(metadata["schemaString"])
    fields = {field["name"]: field for field in schema["fields"]}

    def new(number):
        return {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}

    fields["day"]["name"], fields["size"]["type"], fields["shop"]["metadata"] = "date", "long", new(90)
    members = fields["items"]["type"]["elementType"]["fields"]
    members[0]["name"] = "code"
    members.append({"name": "sku", "type": "string", "nullable": True, "metadata": new(91)})
    metadata["partitionColumns"] = ["date"]
    metadata["configuration"]["delta.columnMapping.maxColumnId"] = "91"
    commit(tmp_path, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
    assert by_id(open_source(tmp_path).between("size", 4)) == [
        {
            "id": 3,
            "date": DAYS[0],
            "shop": None,
            "items": [None, {"code": 2, "sku": None}],
            "prices": [("b", None)],
            "size": 4,
        }
    ]
    assert cells_of(tmp_path, ["shop"]) == {"shop": [None] * 4}
    assert sorted(open_source(tmp_path).stamps("date")) == list(map(str, DAYS))
    assert sorted(open_source(tmp_path).stamps("id")) == list("0123")


def test_a_partition_of_narrow_floats_is_found_by_its_label(tmp_path):
    rows = pa.table({"id": [0, 1], "rate": pa.array([0.1, 0.7], pa.float32())})
    write_deltalake(tmp_path, rows, partition_by=["rate"])
    source = open_source(tmp_path)
    assert (ids(source.among("rate", [0.1])), source.stamps("rate")) == ([0], None)


def test_delta_files_without_statistics_are_read(tmp_path):
    write_deltalake(tmp_path, orders(), configuration={"delta.dataSkippingNumIndexedCols": "0"})
    source = open_source(tmp_path)
    assert (source.stamps("day"), ids(source.among("day", DAYS[:1]))) == (None, [0, 3])


def test_a_delta_table_that_needs_an_unknown_feature_is_refused(tmp_path):
    write_deltalake(tmp_path, orders())
    features = {"readerFeatures": ["telepathy"], "writerFeatures": ["telepathy"]}
    commit(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(ValueError, match=r"Delta Lake table.*telepathy"):
        ids(tmp_path)


def test_a_shallow_clone_is_refused(tmp_path):
    for name in ("original", "clone"):
        write_deltalake(tmp_path / name, orders())
    (add,) = actions(tmp_path / "original", "add")
    commit(tmp_path / "clone", {"add": add | {"path": (tmp_path / "original" / add["path"]).as_uri()}})
    with pytest.raises(ValueError, match=r"shallow clone.*Spark"):
        ids(tmp_path / "clone")


def folder_of(table):
    return Path(unquote(table.location().removeprefix("file://")))


def add_deletes(table, rows, content, **details):
    """PyIceberg reads delete files, but deletes by rewriting."""
    path = folder_of(table) / "data" / f"{uuid.uuid4()}.parquet"
    pq.write_table(rows, path)
    file = DataFile.from_args(
        content=content,
        file_path=path.as_uri(),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=path.stat().st_size,
        **details,
    )
    file.spec_id = table.spec().spec_id
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)


def test_iceberg_partitions_deletes_and_new_columns(tmp_path):
    table = iceberg_table(tmp_path, orders().schema.set(0, pa.field("id", pa.int32())))
    assert (ids(table), open_source(table).stamps("day")) == ([], {})
    with table.update_spec() as spec:
        spec.add_field("day", DayTransform(), "by_day").add_identity("shop")
    table.append(orders().cast(table.schema().as_arrow()))
    first = dc_dask.open_table(table)
    table.delete("id = 1")
    assert changed(first.stamps("day"), open_source(table).stamps("day")) == ["2024-03-02"]
    stamp = open_source(table).stamp()
    with table.update_schema() as schema:
        schema.rename_column("day", "date").add_column("note", StringType()).update_column("id", LongType())
    assert len({first.stamp(), stamp, open_source(table).stamp()}) == 3
    expected = [
        {"id": row["id"], "date": row["day"], "shop": row["shop"], "note": None}
        for row in orders().to_pylist()
    ]
    for name in (table, folder_of(table), table.location(), table.metadata_location):
        assert by_id(name) == [row for row in expected if row["id"] != 1]
    assert ids(first) == list(range(6))
    assert cells_of(table, ["note"]) == {"note": [None] * 5}
    assert ids(open_source(table).between("id", 4)) == [4, 5]
    shutil.rmtree(folder_of(table) / "data" / "by_day=2024-03-01")  # reading it would now fail
    assert ids(open_source(table).between("date", "2024-03-02").among("shop", ["a/b %é"])) == [2, 4]
    with pytest.raises(ValueError, match="table's own folder"):
        dc_dask.open_table(folder_of(table) / "data")


def test_iceberg_position_deletes_apply_and_equality_deletes_are_refused(tmp_path):
    table = iceberg_table(tmp_path, orders().schema)
    table.append(orders())
    stamps, (task,) = open_source(table).stamps("day"), table.scan().plan_files()
    positions = pa.table({"file_path": [task.file.file_path] * 2, "pos": [0, 4]})
    add_deletes(table, positions, DataFileContent.POSITION_DELETES)
    assert ids(folder_of(table)) == [1, 2, 3, 5]
    assert changed(stamps, open_source(table).stamps("day")) == list(map(str, DAYS))
    add_deletes(table, pa.table({"id": [2]}), DataFileContent.EQUALITY_DELETES, equality_ids=[1])
    with pytest.raises(ValueError, match=r"equality deletes.*rewrite_data_files"):
        ids(table)


def test_an_iceberg_folder_whose_current_version_is_in_doubt_is_refused(tmp_path):
    table = iceberg_table(tmp_path, orders().schema)
    table.append(orders())
    folder, current = folder_of(table), Path(table.metadata_location.removeprefix("file://"))
    shutil.copytree(folder, tmp_path / "copy")
    with pytest.raises(ValueError, match="it was copied from"):
        dc_dask.open_table(tmp_path / "copy")
    rival = shutil.copy(current, folder / "metadata" / f"00001-{uuid.uuid4()}.metadata.json")
    with pytest.raises(ValueError, match=r"no one latest version.*metadata file"):
        dc_dask.open_table(folder)
    table.append(orders(6))
    assert ids(folder) == list(range(12))  # a commit that lost its race is long past
    os.remove(rival)
    table.catalog.drop_table("shop.orders")
    iceberg_table(tmp_path, orders().schema)
    with pytest.raises(ValueError, match="more than one table"):
        dc_dask.open_table(folder)


@pytest.mark.parametrize("store", LAKES, indirect=True)
def test_types_are_kept(store):
    columns = {
        "id": [0, 1],
        "a.b": [Decimal("12345678901234567890.12"), None],
        "basket": [{"items": [{"sku": "x"}], "paid": True}, None],
        "tags": pa.array([[("k", 1.5)], []], pa.map_(pa.string(), pa.float64())),
        "at": pa.array([dt.datetime(9999, 12, 31), None], pa.timestamp("us", "UTC")),
        "raw": [b"\xff", None],
    }
    source = open_source(store.write(pa.table(columns)))
    assert by_id(source) == pa.table(columns).to_pylist()
    assert ids(source.among("a.b", columns["a.b"][:1])) == ids(source.between("at", "2024-01-01")) == [0]
    assert source.stamps("basket") is None


@pytest.mark.parametrize("store", LAKES, indirect=True)
def test_workers_read_the_files(store, client, tiny_pieces):
    def job(columns):
        return (yield dc_dask.Scan(["id"], lambda block: [(os.getpid(), block["id"].tolist())], list.__add__))

    source = open_source(store.write(orders(), orders(6), orders(12))).between("id", 8)
    readers, cells = zip(*dc_dask.run_job(source, job), strict=True)
    assert sorted(cells) == [list(range(8, 12)), list(range(12, 18))]
    assert os.getpid() not in readers


@pytest.mark.services
def test_tables_on_s3(s3, tmp_path):
    write_deltalake("s3://lake/delta", orders(), partition_by=["shop"])
    DeltaTable("s3://lake/delta").delete("id = 1")
    properties = {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
    catalog = SqlCatalog(
        "lake", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse="s3://lake/ice", **properties
    )
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.orders", orders().schema)
    table.append(orders())
    table.delete("id = 1")
    for name in ("s3://lake/delta", DeltaTable("s3://lake/delta"), "s3://lake/ice/shop/orders/", table):
        source = open_source(name)
        graph = Graph()
        source.parts(graph, ["id"])
        assert cloudpickle.loads(cloudpickle.dumps(graph.tasks())).keys() == graph.tasks().keys()
        assert by_id(source) == [row for row in orders().to_pylist() if row["id"] != 1]
