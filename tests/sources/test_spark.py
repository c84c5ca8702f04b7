"""Spark frames are summarised where they are."""

import os
import pickle
import uuid

import pandas as pd
import pytest

import dc_dask
from dc_dask.scanning.sampling import sample_scan
from dc_dask.scanning.scans import as_job
from dc_dask.sources.opening import open_source
from tests.files.reading import cells_of

pytestmark = pytest.mark.services


def test_one_summary_reaches_the_driver(spark, monkeypatch):
    frame, collected = spark.range(4000, numPartitions=4), []
    collect = type(frame).collect
    monkeypatch.setattr(
        type(frame), "collect", lambda self: collected.extend(collect(self)) or collected[-1:]
    )
    monkeypatch.delattr(type(frame), "toLocalIterator")
    scan = sample_scan(["id"], 50, seed=0)
    sample = dc_dask.run_job(open_source(frame).between("id", 1500), as_job(scan))
    expected = dc_dask.run_job(pd.DataFrame({"id": range(1500, 4000)}), as_job(scan))
    assert sample.shuffled()["id"].to_dict() == expected.shuffled()["id"].to_dict()
    counts, drawn = (pickle.loads(row.summary) for row in collected)
    assert sum(rows for (rows,) in counts.values()) == 2500
    assert len(drawn[0].keys) < 100


def test_a_scan_that_fails_stops_no_other(spark):
    def failing(block):
        raise ValueError("no such luck")

    scans = [dc_dask.Scan(["id"], failing, max), dc_dask.Scan(["id"], lambda block: {os.getpid()}, set.union)]
    error, readers = dc_dask.run_jobs(spark.range(10), list(map(as_job, scans)))
    assert str(error) == "no such luck"
    assert readers
    assert os.getpid() not in readers


def test_a_frame_without_rows_is_an_empty_table(spark):
    assert dc_dask.run_job(spark.range(10).limit(0), as_job(dc_dask.Scan(["id"], len, int.__add__))) == 0


def test_executors_that_lack_a_module_leave_the_work_to_the_driver(spark, tmp_path, monkeypatch, caplog):
    name = f"only_here_{uuid.uuid4().hex}"
    (tmp_path / f"{name}.py").write_text("def count(block):\n    return len(block)\n")
    monkeypatch.syspath_prepend(tmp_path)
    scan = dc_dask.Scan(["id"], __import__(name).count, int.__add__, numbered=True)
    assert dc_dask.run_job(spark.range(10), as_job(scan)) == 10
    assert "Install dc-dask on its executors" in caplog.text


def test_times_are_in_the_sessions_zone_on_executors_and_on_the_driver(spark):
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    frame = session.sql("select timestamp '2024-03-01 23:00:00Z' as `a.b`")
    day = dc_dask.open_table(frame).between("a.b", "2024-03-02", "2024-03-03")
    assert dc_dask.run_job(day, as_job(dc_dask.Scan([], len, int.__add__))) == 1
    assert [block["a.b"].tolist() for block in day.read(["a.b"])] == [[pd.Timestamp("2024-03-02 08:00")]]


def test_vectors_variants_and_intervals_are_read_by_their_values(spark):
    from pyspark.ml.functions import array_to_vector

    frame = spark.sql("""select array(1d, 2d) v, parse_json('{"a": 1}') j, interval 2 month m""")
    cells = cells_of(frame.withColumn("v", array_to_vector("v")))
    assert cells == {"v": [[1, 2]], "j": ['{"a":1}'], "m": ["INTERVAL '2' MONTH"]}


def test_what_cannot_be_checked_is_explained(spark):
    with pytest.raises(ValueError, match="More than one column is called 'id'"):
        dc_dask.open_table(spark.range(1).select("id", "id"))
    with pytest.raises(ValueError, match="foreachBatch"):
        dc_dask.open_table(spark.readStream.format("rate").load())
