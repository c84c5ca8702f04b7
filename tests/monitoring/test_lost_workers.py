"""A worker process is killed in the middle of each read, and neither the results nor the history show it."""

import json
import os
import signal
from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from distributed import Client, LocalCluster, WorkerPlugin

import dc_dask
from dc_dask.monitoring import schema
from tests.cli.conftest import command  # noqa: F401
from tests.monitoring.shop import date
from tests.runs.lake import Lake, orders

DAYS, BROKEN_DAY, PARTS = 12, 4, 8
ROWS = 10_000  # of a file; fewer would wait to be summarised with the next
WORKERS = 2
CLOCK_COLUMNS = {"checked_at", "started_at"}


class Killer(WorkerPlugin):
    """In each read, kills the first worker that finishes one partition while it holds the result of another.

    The scheduler has not yet heard of the second one, so the read can't end before the loss is made up for.
    """

    name = "killer"

    def __init__(self, receipts):
        self.receipts = receipts

    def setup(self, worker):
        self.data = worker.data

    def transition(self, key, start, finish, **_):
        stage = key[0]  # its name is unique to a read
        if (start, finish) != ("executing", "memory") or not stage.startswith("summarize"):
            return
        if any(held[0] == stage and held != key for held in self.data):
            try:
                (self.receipts / stage).touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture(scope="module")
def own_cluster():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=WORKERS, **options) as cluster:
        yield cluster


@contextmanager
def losing_workers(cluster, receipts):
    receipts.mkdir()
    with Client(cluster, set_as_default=False) as client:
        before = set(client.run(os.getpid).values())
        client.register_plugin(Killer(receipts))
        yield
        client.wait_for_workers(WORKERS)  # its nanny starts another
        assert before != set(client.run(os.getpid).values())


@pytest.fixture
def lake(tmp_path, command, monkeypatch):  # noqa: F811
    monkeypatch.delenv("DC_DASK_HISTORY", raising=False)
    monkeypatch.setattr("dc_dask.sources.files.versions.SETTLING_SECONDS", 0)
    # Small files would be joined into one task.
    monkeypatch.setattr("dc_dask.sources.arrow.PIECE_BYTES", 2**18)
    lake = Lake(tmp_path, command)
    for day in range(DAYS):
        lake.load(day, orders(day, 100 if day == BROKEN_DAY else 1, ROWS))
    return lake


def stored(path):
    """All that a history holds, but for the times of writing."""
    with sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool).connect() as connection:
        return {
            table.name: connection.execute(
                sa.select(*(column for column in table.c if column.name not in CLOCK_COLUMNS))
            ).all()
            for table in schema.metadata.sorted_tables
        }


def test_learning_outlives_its_workers(lake, own_cluster, tmp_path):
    def learn(history):
        return dc_dask.Monitor(history=tmp_path / history).learn(tmp_path / "orders", batch_by="date")

    assert learn("calm.db") == [date(BROKEN_DAY)]
    with losing_workers(own_cluster, tmp_path / "killed"), Client(own_cluster):
        assert learn("hit.db") == [date(BROKEN_DAY)]
    assert len(list((tmp_path / "killed").iterdir())) == 2  # as it draws a sample, and as it summarises
    assert stored(tmp_path / "hit.db") == stored(tmp_path / "calm.db")


def test_a_run_outlives_its_workers_as_it_learns_and_as_it_judges(lake, own_cluster, tmp_path):
    for part in range(PARTS):
        lake.load(DAYS, orders(DAYS, 100, ROWS, seed=part), part)
    lake.configure()
    days = (DAYS - 1, DAYS)
    calm = [lake.run(day, "--json") for day in days]
    assert [run.status for run in calm] == [0, 1]
    (tmp_path / "drift.db").rename(tmp_path / "calm.db")
    for day, expected in zip(days, calm, strict=True):
        with losing_workers(own_cluster, tmp_path / f"killed on day {day}"):
            run = lake.run(day, "--json", "--scheduler", own_cluster.scheduler_address)
        assert (run.status, without_clock(run.out)) == (expected.status, without_clock(expected.out))
    assert stored(tmp_path / "drift.db") == stored(tmp_path / "calm.db")


def without_clock(printed):
    return json.loads(printed, object_hook=lambda row: {key: row[key] for key in row.keys() - CLOCK_COLUMNS})
