"""The batches of a table that still fail, opened again so that their suspect rows can be found."""

from dc_dask.monitoring.database import Database
from dc_dask.monitoring.history import History
from dc_dask.monitoring.monitor import Monitor
from dc_dask.monitoring.records import FAILED
from dc_dask.runs.memory import Bookmark
from dc_dask.runs.monitors import Monitors
from dc_dask.runs.stamping import stamp_table
from dc_dask.runs.standing import Standing
from dc_dask.runs.tables import Table
from dc_dask.sources.source import Source


def failing_batches(
    table: Table, database: Database, standing: Standing
) -> tuple[Monitor, dict[str, Source]]:
    """The monitor that holds their results, and their rows by id."""
    monitor = Monitors(table, History(database, table.name), standing.memory.bookmark or Bookmark()).current
    period = max(standing.rows, key=lambda row: row["id"])["period"] if standing.rows else None
    failed = [
        row["batch_id"] for row in standing.failing if row["status"] == FAILED and row["period"] == period
    ]
    source = stamp_table(table).open()
    if table.batch_by is None:  # the rows of earlier snapshots are gone
        return monitor, {label: source for label in failed if label == max(standing.current)}
    return monitor, monitor.tables_of(failed, source, batch_by=table.batch_by)
