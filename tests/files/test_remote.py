"""Real S3 and HTTP servers on loopback."""

import functools
import gzip
import http.server
import json
import os
import subprocess
import sys
import threading
import traceback

import fsspec
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import dc_dask
from dc_dask.sources.files.locations import expand
from dc_dask.sources.writing import BASELINE, check_destination, write_file
from tests.files.reading import cells_of

pytestmark = pytest.mark.services

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"size": RANDOM.normal(size=3000).round(3), "label": RANDOM.choice(["x", "y, z"], 3000)})
FILES = {
    "t.parquet": FRAME.to_parquet(row_group_size=500),
    "t.csv": FRAME.to_csv(index=False).encode(),
    "t.csv.gz": gzip.compress(FRAME.to_csv(index=False, sep=";").encode()),
    "t.jsonl": FRAME.to_json(orient="records", lines=True).encode(),
}


@pytest.fixture(scope="module")
def s3():
    """A file system with an empty bucket `lake`. Only the environment says where it is, as in production."""
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "AWS_ALLOW_HTTP": "true",  # for deltalake
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        # Not the instance that the product uses, so that writes are news to it.
        filesystem = fsspec.filesystem("s3", skip_instance_cache=True)
        filesystem.mkdir("lake")
        yield filesystem
        # Every server of this process shares the buckets. `rm` would miss objects named like folders.
        for entry in filesystem.call_s3("list_objects_v2", Bucket="lake").get("Contents", []):
            filesystem.call_s3("delete_object", Bucket="lake", Key=entry["Key"])
        filesystem.rmdir("lake")
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


@pytest.fixture
def website(tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def assert_is_the_frame(url):
    cells = cells_of(url)
    assert list(map(float, cells["size"])) == pytest.approx(FRAME["size"].tolist())
    assert cells["label"] == FRAME["label"].tolist()


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_each_format_on_s3(s3, request, name, large):
    if large:
        request.getfixturevalue("tiny_pieces")
    s3.pipe(f"lake/formats/{name}", FILES[name])
    assert_is_the_frame(f"s3://lake/formats/{name}")


def test_partitions_on_s3_include_those_written_since_the_last_read(s3):
    s3.pipe("lake/days/_SUCCESS", b"")
    for days in (["1"], ["1", "2"]):
        s3.pipe(f"lake/days/day={days[-1]}/t.parquet", FILES["t.parquet"])
        assert expand("s3://lake/days/day=*") == [f"s3://lake/days/day={day}" for day in days]
        for url in ("s3://lake/days", "s3://lake/days/", "s3://lake/days/*/*.parquet"):
            assert cells_of(url, ["day"]) == {"day": [day for day in days for _ in range(3000)]}


@pytest.mark.parametrize("ending", ["", "/", "_$folder$"])
def test_empty_objects_named_like_folders(s3, ending):
    root = f"lake/marked{len(ending)}"
    for day in "12":
        s3.pipe(f"{root}/day={day}/t.parquet/part-0.parquet", FILES["t.parquet"])
    for folder in (root, f"{root}/day=1", f"{root}/day=1/t.parquet"):
        s3.call_s3("put_object", Bucket="lake", Key=folder.removeprefix("lake/") + ending, Body=b"")
    for pattern in ("", "/", "/*", "/day=*", "/*/*.parquet", "/**", "/**/*.parquet"):
        assert cells_of(f"s3://{root}{pattern}", ["day"]) == {"day": ["1"] * 3000 + ["2"] * 3000}, pattern
    days = [url.rstrip("/") for url in expand(f"s3://{root}/day=*")]
    assert days == [f"s3://{root}/day={day}" for day in "12"]
    assert_is_the_frame(days[0])


def test_an_empty_object_alone_is_an_empty_table(s3):
    s3.pipe("lake/alone/t.csv", b"")
    assert dc_dask.open_table("s3://lake/alone/t.csv").shape == (0, 0)


@pytest.mark.parametrize("marker", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
def test_the_files_of_a_lakehouse_table_on_s3_are_refused(s3, marker):
    root = f"lake/house{len(marker)}"
    s3.pipe({f"{root}/{marker}": b"{}", f"{root}/data/day=a/t.parquet": FILES["t.parquet"]})
    with pytest.raises(ValueError, match=r"(Delta Lake|Hudi|Iceberg) table"):  # its metadata is junk
        dc_dask.open_table(f"s3://{root}")
    for ending in ("/data", "/data/day=a", "/data/day=a/t.parquet", "/**/*.parquet", "*/data/*"):
        with pytest.raises(ValueError, match="rows that were deleted"):
            dc_dask.open_table(f"s3://{root}{ending}")


def test_only_a_file_of_the_same_kind_is_replaced_on_s3(s3):
    for version in (b"1", b"2"):
        write_file("s3://lake/written/b", BASELINE, b"dc-dask baseline " + version)
    assert s3.cat("lake/written/b") == b"dc-dask baseline 2"
    s3.pipe({"lake/written/t.csv": FILES["t.csv"], "lake/written/empty.csv": b""})
    for name, message in {"/t.csv": "not a dc-dask baseline", "": "is a folder"}.items():
        with pytest.raises(ValueError, match=message):
            write_file(f"s3://lake/written{name}", BASELINE, b"dc-dask baseline 3")
    with pytest.raises(ValueError, match="is an input"):
        check_destination("s3://lake/written/empty.csv", BASELINE, ["s3://lake/written/*.csv"])
    assert s3.cat("lake/written/t.csv") == FILES["t.csv"]


@pytest.mark.parametrize("url", ["s3://lake/absent.csv", "s3://lake/absent/*.csv", "s3://absent/t.csv"])
def test_a_missing_object_is_named(s3, url):
    with pytest.raises(FileNotFoundError) as caught:
        dc_dask.open_table(url)
    assert url in str(caught.value)


@pytest.mark.usefixtures("tiny_pieces")
def test_workers_read_from_s3(s3):
    s3.pipe({f"lake/workers/{name}": content for name, content in FILES.items()})
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=2, **settings) as cluster, Client(cluster):
        for name in FILES:
            assert_is_the_frame(f"s3://lake/workers/{name}")


def test_a_baseline_is_saved_to_s3_and_used_from_there(s3):
    s3.pipe("lake/checks/t.parquet", FILES["t.parquet"])
    s3.pipe("lake/checks/shifted.csv", FRAME.assign(size=FRAME["size"] + 1).to_csv(index=False).encode())
    baseline = dc_dask.Baseline.fit("s3://lake/checks/t.parquet")
    baseline.save("s3://lake/checks/t.baseline")
    assert dc_dask.Baseline.load("s3://lake/checks/t.baseline").digest == baseline.digest
    arguments = (
        "drift s3://lake/checks/shifted.csv -b s3://lake/checks/t.baseline --json --html s3://lake/t.html"
    )
    run = subprocess.run(
        [sys.executable, "-m", "dc_dask", *arguments.split()], capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (1, "")
    assert json.loads(run.stdout)["drifted_columns"] == ["size"]
    assert b"<svg" in s3.cat("lake/t.html")


@pytest.mark.parametrize("name", FILES)
def test_each_format_from_a_signed_link(website, name):
    assert_is_the_frame(f"http://{website}/{name}?signature=abc")


def test_errors_leave_credentials_out(website, tmp_path):
    secret = "hunter" + "2"
    (tmp_path / "ragged.csv").write_text("a,b\n1,2\n3\n4\n")
    for name in ("absent.csv", "ragged.csv"):
        with pytest.raises((FileNotFoundError, ValueError), match=name) as caught:
            cells_of(f"http://me:{secret}@{website}/{name}?signature={secret}")
        assert secret not in "".join(traceback.format_exception(caught.value))
