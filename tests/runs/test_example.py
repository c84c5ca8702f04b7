"""The example's own file of checks, without a server and with several."""

import os
import runpy
from pathlib import Path
from unittest import mock

import pytest
import sqlalchemy as sa
from distributed import get_task_stream

import dc_dask
from tests.runs.test_pages import lines_of

ROOT = Path(__file__).parents[2]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    with mock.patch.dict(os.environ):
        for name in ("HISTORY_URL", "WEATHER_URL"):
            os.environ.pop(name, None)
        yield runpy.run_path(ROOT / "examples/many_tables.py")


def assert_noticed_once_accepted_and_gone(folder, statuses, notices):
    assert statuses == [0, 0, 1, 1, 0, 0]
    assert [notice["title"] for notice in notices] == [
        "dc-dask: flights failed",
        "dc-dask: flights: incident ended",
    ]
    assert "distance: median" in notices[0]["message"]
    during, after = ((folder / name / "index.html").read_text() for name in ("during", "overview"))
    assert (lines_of(during)[0], "distance: median" in during) == (
        ("flights", "flights.html", "failed"),
        True,
    )
    assert ([status for _, _, status in lines_of(after)], "distance: median" in after) == (
        ["passed"] * 3,
        False,
    )


def test_the_example_needs_no_server(example, tmp_path):
    assert_noticed_once_accepted_and_gone(tmp_path, *example["watch"](tmp_path))


@pytest.mark.services
@pytest.mark.parametrize("history", ["postgresql"], indirect=True)
def test_the_same_file_on_postgresql_delta_and_a_cluster(
    example, history, client, tmp_path, capsys, monkeypatch
):
    from deltalake import write_deltalake

    def append(flights, folder):
        write_deltalake(folder, flights.reset_index(drop=True), mode="append", partition_by=["date"])

    # Otherwise so small a table would be read without the cluster.
    monkeypatch.setattr("dc_dask.sources.arrow.PIECE_BYTES", 2**20)
    url = sa.make_url(history).set(password="s3cr3t").render_as_string(hide_password=False)
    os.environ.update(HISTORY_URL=url, WEATHER_URL=url)
    with get_task_stream(client) as stream:
        statuses, notices = example["watch"](tmp_path, append, ["--scheduler", client.scheduler.address])
    assert_noticed_once_accepted_and_gone(tmp_path, statuses, notices)
    assert len({task["worker"] for task in stream.data}) == 2
    assert len(dc_dask.Monitor(history=url, name="weather").history()) == 46
    assert not list(tmp_path.glob("*.db"))
    assert "s3cr3t" not in repr([capsys.readouterr(), notices, (tmp_path / "during/index.html").read_text()])
