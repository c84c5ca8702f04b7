"""What a monitor asks of its database does not grow with the batches that it has recorded."""

from collections import Counter
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

import dc_dask
from dc_dask.monitoring.database import Database
from dc_dask.monitoring.history import History
from dc_dask.monitoring.incidents import accept_recorded, find_incidents
from dc_dask.monitoring.schema import checks, periods
from dc_dask.signals.window import WINDOW_BATCHES
from tests.monitoring.orders import dated, in_cents, orders

SHORT, LONG = 100, 10_000
START, ROWS = pd.Timestamp("2024-01-01"), 200
FAILED_DAY, NEXT_DAY = (f"{START + pd.Timedelta(days=WINDOW_BATCHES + later):%F}" for later in (1, 2))


def monitor_with(count, path):
    """Its last batch has failed. The oldest ones are copies of one row."""
    monitor = dc_dask.Monitor(history=path)
    monitor.learn(dated(WINDOW_BATCHES + 1, START, ROWS), batch_by="date")
    with Database(path, create=False).writing(monitor.name) as connection:
        first = connection.execute(checks.select().limit(1)).one()._asdict()
        del first["id"]
        copies = []
        for day in pd.date_range(end=START, periods=count - WINDOW_BATCHES - 1)[:-1]:
            place = {"batch_id": f"{day:%F}", "identity": f"@{day.timestamp():.0f}", "profile": b"old"}
            copies.append(first | place | {"batch_time": day.timestamp(), "position": day.timestamp()})
        connection.execute(checks.insert(), copies)
    assert not monitor.check(in_cents(batch_of(FAILED_DAY)), FAILED_DAY)
    return monitor


def batch_of(day):
    return orders(1, ROWS).assign(date=pd.Timestamp(day))


@contextmanager
def counting():
    """Statements, the rows that they return, and the steps of SQLite's virtual machine."""
    work = Counter()

    def watch(connection, _):
        connection.set_trace_callback(lambda statement: work.update(["statements"]))
        connection.set_progress_handler(lambda: work.update(["steps"]), 1)
        connection.row_factory = lambda cursor, row: work.update(["rows"]) or row

    sa.event.listen(sa.Pool, "connect", watch)
    try:
        yield work
    finally:
        sa.event.remove(sa.Pool, "connect", watch)


@pytest.fixture(scope="module")
def monitors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("histories")
    return [monitor_with(count, folder / f"{count}.db") for count in (SHORT, LONG)]


def accept_as_the_command_does(monitor):
    accept_recorded(monitor._history, FAILED_DAY, lasting=False, note=None)


CALLS = {
    "check": lambda monitor: monitor.check(batch_of(NEXT_DAY), NEXT_DAY),
    "check without a date": lambda monitor: monitor.check(batch_of(NEXT_DAY), "extra"),
    "result": lambda monitor: monitor.result(FAILED_DAY),
    "incidents": lambda monitor: monitor.incidents(),
    "accept": lambda monitor: monitor.accept(FAILED_DAY),
    "accept by the command": accept_as_the_command_does,
    "latest period": lambda monitor: monitor._history.period_of(None),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_long_history_takes_no_more_work_than_a_short_one(monitors, call):
    works = []
    for monitor in monitors:
        with counting() as work:
            CALLS[call](monitor)
        works.append(work)
    short, long = works
    assert short["steps"] > 0
    assert long == short


@pytest.mark.parametrize("seed", range(5))
def test_the_rows_around_failures_give_the_incidents_of_all_rows(history, seed):
    """With repairs, ties in time, rows of version 1 and baselines that take turns."""
    random, database = np.random.default_rng(seed), Database(history, create=True)
    places = [None if batch < 8 else float(random.integers(-20, 100)) for batch in range(80)]
    arrivals = [(int(random.integers(1, 4)), int(random.integers(len(places)))) for _ in range(300)]
    rows = [
        {
            "period": period,
            "batch_id": str(batch),
            "position": places[batch],
            "superseded": (period, batch) in arrivals[at + 1 :],
            "status": str(random.choice(["passed", "failed", "error"], p=[0.8, 0.15, 0.05])),
            "drifted_columns": [str(random.choice(["price", "weight"]))],
        }
        for at, (period, batch) in enumerate(arrivals)
    ]
    with database.writing("orders") as connection:
        connection.execute(
            periods.insert().values(monitor="orders", reference_rows=0, notes=[]),
            [{"period": period, "baseline": str(period)} for period in (1, 2, 3)],
        )
        connection.execute(
            checks.insert().values(monitor="orders", reason="", drifted_pairs=[], settings={}), rows
        )
    recorded = History(database, "orders")
    some, every = recorded.around_failures(), recorded.checks(superseded=True)
    assert len(some) < len(every)
    found, expected = ([each.to_dict() for each in find_incidents(rows)] for rows in (some, every))
    assert expected
    assert found == expected
