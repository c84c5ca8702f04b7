"""Histories of schema version 1 open whole, and their monitors go on."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

import dc_dask
from dc_dask.monitoring import schema
from dc_dask.monitoring.reporting import open_histories, write_report
from tests.checks.test_storage import STORED, every_kind
from tests.monitoring.orders import in_cents, orders

EXPORT = "https://shop.example/export?day=2013-01-28"


@pytest.fixture
def released(tmp_path):
    with closing(sqlite3.connect(tmp_path / "drift.db")) as connection:
        connection.executescript(Path(__file__).with_name("history_v1_with_baseline.sql").read_text())
    return tmp_path / "drift.db"


def test_a_monitor_goes_on_with_its_steps_and_recorded_results(released):
    monitor = dc_dask.Monitor(STORED / "format-1.baseline", released)
    failed = monitor.check(every_kind(400, 5400).eval("size = size * 9"), EXPORT)
    assert monitor.check(every_kind(400, 5000), "2013-01-26").alpha == 0.05 / 2
    assert (failed.alpha, failed.findings[0].columns) == (0.05 / 6, ("size",))
    assert monitor.incidents()[["columns", "status"]].values.tolist() == [[["size"], "open"]]
    assert monitor.check(every_kind(400, 5800), EXPORT.replace("28", "30")).alpha == 0.05 / 12
    rows = monitor.history(superseded=True)
    assert rows[["period", "step", "passed"]].values.tolist() == [[1, 1, True], [1, 2, False], [1, 3, True]]


def test_a_report_leaves_the_history_as_it_is(released, tmp_path):
    before = released.read_bytes()
    write_report(open_histories(released, None), tmp_path / "drift.html")
    assert "size: " in (tmp_path / "drift.html").read_text(encoding="utf-8")
    assert released.read_bytes() == before


def test_each_database_is_migrated_in_place(baseline, history, monitor):
    monitor.backfill({"monday": orders(1), "tuesday": in_cents(orders(2))})
    before = monitor.history()
    with sa.create_engine(history, poolclass=sa.NullPool).begin() as connection:
        schema.metadata.drop_all(connection, [schema.runs, schema.notices])
        for index in ("by_identity", "in_order", "by_arrival", "by_status"):
            connection.exec_driver_sql(f"DROP INDEX dc_dask_checks_{index}")
        for column in schema.ADDED_IN_VERSION_2:
            connection.exec_driver_sql(f"ALTER TABLE {column.table.name} DROP COLUMN {column.name}")
        connection.execute(schema.versions.update().values(version=1))
    migrated = dc_dask.Monitor(baseline, history)
    assert migrated.history().equals(before)
    migrated.accept("tuesday")
    assert migrated.check(orders(3), "wednesday").alpha == 0.05 / 12
