"""Times a learning monitor from Python, the command and a suite, as one side of its work grows tenfold.

python benchmarks/speed_growth.py [rows] [columns] [nested] [json] [segments] [recorded]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import duckdb
import great_expectations as gx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from timing import best_seconds, make_table, print_header, print_row

import dc_dask
import dc_expectations as dce
from dc_dask.signals.window import WINDOW_BATCHES

PAST_DAYS, FILE_ROWS, FIRST_DAY = 16, 250_000, pd.Timestamp("1995-01-01")
# Linux hands a parent's peak down to its child, so the command reports its own.
COMMAND = """
import atexit, sys
from dc_dask.cli import main
atexit.register(lambda: sys.stderr.writelines(line for line in open("/proc/self/status") if "VmHWM" in line))
main()
"""
ORDERS = """
id, $day::timestamp + to_seconds(hash(id, 1) % 86400) as placed, md5(id::text) as token,
['DE', 'FR', 'US', 'JP'][1 + (hash(id, 2) % 4)::int] as country, (hash(id, 3) % $stores)::int as store,
(1 + hash(id, 4) % 9)::int as quantity, quantity * (500 + hash(id, 5) % 4000)::int / 100 as price,
hash(id, 6) % 5 = 0 as gift, 'user' || hash(id, 7) % 100000 as customer,
(hash(id, 8) % 9000)::int / 1000 as weight
"""
EVENTS = """
id, {'kind': ['view', 'buy'][1 + (hash(id) % 2)::int],
    'items': [{'sku': 's' || hash(id, item) % 50, 'price': (hash(item, id) % 900)::int / 10}
        for item in range((1 + hash(id, 1) % 4)::int)],
    'client': {'device': {'system': {'build': {'version': {'major': (hash(id, 2) % 9)::int}}, 'name': 'ios'},
        'width': (300 + hash(id, 3) % 900)::int}}} as event
"""


def select(cells, day, first, rows, parameters=None):
    """Each day has its own ids, and every other cell follows from the id."""
    start = (day - FIRST_DAY).days * 10**8 + first
    query = f"select {cells} from range({start}, {start + rows}) as ids(id)"
    return duckdb.execute(query, parameters).to_arrow_table()


def orders(day, first, rows, stores=20):
    return select(ORDERS, day, first, rows, {"day": day, "stores": stores})


def wide(columns, day, first, rows):
    return pa.Table.from_pandas(make_table(day.toordinal(), rows, columns))


def events(day, first, rows):
    return select(EVENTS, day, first, rows)


def events_as_json(day, first, rows):
    return (
        duckdb.from_arrow(events(day, first, rows)).project("id, event::json::text as event").to_arrow_table()
    )


@dataclass(frozen=True)
class Case:
    title: str
    draw: Callable
    rows: int
    days: int = PAST_DAYS
    segment_by: list | None = None


CASES = {
    "rows": [Case(f"{rows:,} orders", orders, rows) for rows in (200, 10**6, 10**7)],
    "columns": [Case(f"{count:,} columns", partial(wide, count), 10_000) for count in (100, 1000)],
    "nested": [Case(f"{rows:,} events, six levels deep", events, rows) for rows in (10**5, 10**6)],
    "json": [Case(f"{rows:,} events as JSON text", events_as_json, rows) for rows in (10**4, 10**5)],
    "segments": [
        Case(f"{count:,} segments", partial(orders, stores=count), 100 * count, segment_by=["store"])
        for count in (100, 1000)
    ],
    "recorded": [Case(f"{days:,} batches recorded", orders, 200, days) for days in (1000, 10_000)],
}


def prepare(case, folder):
    """Writes today's batch and the history before it, and returns today."""
    *past, today = pd.date_range(FIRST_DAY, periods=case.days + 1)
    monitor = dc_dask.Monitor(history=folder / "past.db", segment_by=case.segment_by)
    (folder / "today").mkdir()
    if older := past[:-WINDOW_BATCHES]:
        monitor.learn({day: case.draw(day, 0, case.rows) for day in older})
    for day in [*past[-WINDOW_BATCHES:], today]:
        files = []
        for first in range(0, case.rows, FILE_ROWS):
            files.append(folder / "today" / f"{first}.parquet")
            pq.write_table(case.draw(day, first, min(FILE_ROWS, case.rows - first)), files[-1])
        if day != today:
            monitor.check(files, day)
    return f"{today:%F}"


def measure(case, folder):
    today, batch, history = prepare(case, folder), str(folder / "today"), str(folder / "drift.db")
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_dask("lake").add_parquet_asset("today", batch)
    definition, peaks = asset.add_batch_definition_whole_dataframe("all"), []

    def python():
        assert dc_dask.Monitor(history=history).check(batch, today).passed

    def command():
        arguments = ["monitor", batch, "--history", history, "--batch-id", today]
        done = subprocess.run([sys.executable, "-c", COMMAND, *arguments], capture_output=True, check=True)
        peaks.append(int(done.stderr.split()[-2]) // 1024)

    def suite():
        expectation = dce.ExpectTableToMatchHistory(history=history, name="default", batch_id=today)
        assert definition.get_batch().validate(expectation).success

    def seconds(door):
        return best_seconds(door, 2, before=partial(shutil.copy, folder / "past.db", history))

    times = [best_seconds(partial(pq.read_table, batch)), *map(seconds, (python, command, suite))]
    print_row(case.title, *(f"{each:.2g}" for each in times), f"{max(peaks):,}")


if __name__ == "__main__":
    print_header("Batch", "Only reading it", "Python", "Command", "Suite", "The command's peak, MB")
    for name in sys.argv[1:] or CASES:
        for case in CASES[name]:
            with tempfile.TemporaryDirectory() as temporary:
                measure(case, Path(temporary))
