"""Times a monitor: backfills, single checks, and reading and reporting short and long histories.

python benchmarks/speed_monitor.py [--days 365] [--rows 20000] [--long 1000] [--columns 20]
"""

import argparse
import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_seconds

import dc_dask


def draw(seed, count, columns):
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(count, columns - 1)) + random.normal(size=(count, 1))
    return pd.DataFrame(numbers).add_prefix("x").assign(label=random.choice(list("abcdefgh"), count))


def rows(days=365, rows=20_000, long=1000, columns=20, repeats=3):
    """Yields one dict for each measurement: `job`, `seconds`, and perhaps `kilobytes`."""
    best = partial(best_seconds, repeats=repeats - 1, patience=30)
    baseline = dc_dask.Baseline.fit(draw(0, 5 * rows, columns))
    with tempfile.TemporaryDirectory() as temporary:
        folder, fresh = Path(temporary), itertools.count()

        def monitor():
            return dc_dask.Monitor(baseline, folder / f"{next(fresh)}.db")

        for day, date in enumerate(pd.date_range("2024-01-01", periods=days), 1):
            draw(day, rows, columns).assign(date=date).to_parquet(folder / f"{date:%Y-%m-%d}.parquet")
        files, batch = f"{folder}/*.parquet", draw(1, rows, columns)
        monitor().check(batch, "warm-up")

        whole = best(lambda: dc_dask.check_drift(files, baseline))
        yield {"job": f"one check of {days} files of {rows:,} × {columns}", "seconds": whole}
        for job, options in (("split by date", {"batch_by": "date"}), ("file by file", {})):
            seconds = best(lambda options=options: monitor().backfill(files, **options))
            yield {"job": f"backfill of those, {job}", "seconds": seconds}
        done = monitor()
        done.backfill(files)
        yield {
            "job": "backfill again, nothing changed",
            "seconds": best(lambda: done.backfill(files)),
        }
        yield {
            "job": "check_drift of one batch",
            "seconds": best(lambda: dc_dask.check_drift(batch, baseline)),
        }

        learners = []

        def learn():
            learners.append(dc_dask.Monitor(history=folder / f"{next(fresh)}.db"))
            learners[-1].learn(files)

        yield {"job": "learn from those files", "seconds": best(learn)}
        seconds = best(lambda: learners[-1].check(batch, f"new {next(fresh)}", record=False))
        yield {"job": "Monitor.check of one batch, after learning", "seconds": seconds}

        for count in (1, long):
            table = draw(2, count * 2000, columns).assign(load=np.arange(count).repeat(2000))
            table.loc[table["load"] % 4 == 0, "x0"] *= 100
            filled, page = monitor(), folder / "drift.html"
            filled.backfill(table, batch_by="load")
            after = f"with {count:,} recorded"
            yield {"job": f"history {after}", "seconds": best(filled.history)}
            seconds = best(lambda filled=filled, page=page: filled.report(page))
            yield {
                "job": f"report {after}, a quarter failing",
                "seconds": seconds,
                "kilobytes": page.stat().st_size // 1000,
            }
            seconds = best(lambda filled=filled: filled.check(batch, f"new {next(fresh)}"))
            yield {"job": f"Monitor.check {after}", "seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("--days", "--rows", "--long", "--columns", "--repeats"):
        parser.add_argument(name, type=int, default=argparse.SUPPRESS)
    for row in rows(**vars(parser.parse_args())):
        extras = f", {row['kilobytes']} kB" if "kilobytes" in row else ""
        print(f"{row['seconds']:8.3f} s  {row['job']}{extras}", flush=True)
