"""`dc-dask run` with nothing new: thirty tables against one. The target is three times as long at most.

Each table is a simulated lake with a Parquet file for each day. The times are of the whole command.

python benchmarks/speed_run.py [DAYS]
"""

import contextlib
import io
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from timing import best_seconds, make_table

from dc_dask.cli import main
from dc_dask.sources.files.versions import SETTLING_SECONDS

TABLES, ROWS, COLUMNS, TARGET = 30, 200, 4, 3


def prepare(folder, days):
    """Returns the arguments of a run that has nothing left to do."""
    dates = pd.date_range("2024-01-01", periods=days + 1)
    for seed, date in enumerate(dates[:-1]):
        partition = folder / "t0" / f"date={date:%F}"
        partition.mkdir(parents=True)
        make_table(seed, ROWS, COLUMNS).to_parquet(partition / "part.parquet")
    for number in range(1, TABLES):
        shutil.copytree(folder / "t0", folder / f"t{number}")
    tables = {f"t{number}": {"source": f"t{number}", "batch_by": "date"} for number in range(TABLES)}
    (folder / "checks.yml").write_text(json.dumps({"history": "drift.db", "tables": tables}))
    time.sleep(SETTLING_SECONDS)
    arguments = ["run", str(folder / "checks.yml"), "--now", f"{dates[-1]:%F}"]
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
        main([*arguments, "--html", str(folder / "site")])
    return arguments


def seconds(arguments, tables):
    def run():
        done = subprocess.run([sys.executable, "-m", "dc_dask", *arguments], capture_output=True, text=True)
        assert done.stdout.count("nothing new") == tables, done

    return best_seconds(run, repeats=2)


if __name__ == "__main__":
    days = int(sys.argv[1]) if len(sys.argv) > 1 else 90
    with tempfile.TemporaryDirectory() as name:
        arguments = prepare(Path(name), days)
        one = seconds([*arguments, "t0"], 1)
        print(f"1 table of {days} days: {one:.2f} s")
        for words, options in {"": [], ", with --html": ["--html", f"{name}/site"]}.items():
            many = seconds([*arguments, *options], TABLES)
            verdict = f"target {TARGET}: {'met' if many <= TARGET * one else 'MISSED'}"
            print(f"{TABLES} tables{words}: {many:.2f} s, {many / one:.1f} times as long ({verdict})")
