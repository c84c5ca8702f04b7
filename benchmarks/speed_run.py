"""`dc-dask run` with nothing new: many tables against one.

Each table is a simulated lake with a Parquet file for each day. The times are of the whole command.

python benchmarks/speed_run.py [--days 90] [--tables 300]
"""

import argparse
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
from timing import best_seconds, make_table, print_header, print_row

from dc_dask import cli
from dc_dask.sources.files.versions import SETTLING_SECONDS

ROWS, COLUMNS = 200, 4


def prepare(folder, days, count):
    """Returns the arguments of a run that has nothing left to do."""
    dates = pd.date_range("2024-01-01", periods=days + 1)
    for seed, date in enumerate(dates[:-1]):
        partition = folder / "t0" / f"date={date:%F}"
        partition.mkdir(parents=True)
        make_table(seed, ROWS, COLUMNS).to_parquet(partition / "part.parquet")
    for number in range(1, count):
        shutil.copytree(folder / "t0", folder / f"t{number}")
    tables = {f"t{number}": {"source": f"t{number}", "batch_by": "date"} for number in range(count)}
    (folder / "checks.yml").write_text(json.dumps({"history": "drift.db", "tables": tables}))
    time.sleep(SETTLING_SECONDS)
    arguments = ["run", str(folder / "checks.yml"), "--now", f"{dates[-1]:%F}"]
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
        cli.main([*arguments, "--html", str(folder / "site")])
    return arguments


def seconds(arguments, tables, *options):
    def run():
        command = [sys.executable, "-m", "dc_dask", *arguments, *(f"t{n}" for n in range(tables)), *options]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.stdout.count("nothing new") == tables, done

    return f"{best_seconds(run, repeats=2):.2g}"


def main(days, tables):
    with tempfile.TemporaryDirectory() as name:
        arguments = prepare(Path(name), days, tables)
        print_header("Tables", "Seconds")
        for count in sorted({1, max(1, tables // 10), tables}):
            print_row(f"{count:,}", seconds(arguments, count))
        print_row(f"{tables:,}, with `--html`", seconds(arguments, tables, "--html", f"{name}/site"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--tables", type=int, default=300)
    main(**vars(parser.parse_args()))
