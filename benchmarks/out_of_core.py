"""Fits and checks 100 million rows × 20 columns on two workers of 1 GB each.

    python benchmarks/out_of_core.py FOLDER [MILLIONS]

The Parquet files take 16 GB in FOLDER. The last twentieth of the batch's rows are foreign.
"""

import resource
import sys
import time
from pathlib import Path

from distributed import Client, LocalCluster
from timing import make_table

import dc_dask

FILE_ROWS = 500_000


def write_files(folder, files):
    for index in range(files):
        if not (path := folder / f"clean-{index:04}.parquet").exists():
            make_table(index + 1, FILE_ROWS).to_parquet(path)
    for index in range(files // 20):
        table = make_table(10**6 + index, FILE_ROWS)
        table.assign(c3=table.c3 + 5).to_parquet(folder / f"foreign-{index:04}.parquet")
    clean = [str(folder / f"clean-{index:04}.parquet") for index in range(files)]
    return clean, clean[files // 20 :] + [
        str(folder / f"foreign-{index:04}.parquet") for index in range(files // 20)
    ]


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def timed(client, title, job):
    start = time.perf_counter()
    outcome = job()
    peaks = list(client.run(peak_megabytes).values())
    print(
        f"{title}: {time.perf_counter() - start:.0f} s; workers' peak so far {peaks} MB\n  {outcome!r}",
        flush=True,
    )
    return outcome


def main(folder, millions=100):
    Path(folder).mkdir(parents=True, exist_ok=True)
    clean, spoiled = write_files(Path(folder), int(millions) * 10**6 // FILE_ROWS)
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        small = dc_dask.Baseline.fit(make_table(0, 100_000))
        timed(client, "check of clean rows", lambda: dc_dask.check_drift(clean, small))
        large = timed(client, "fit", lambda: dc_dask.Baseline.fit(clean))
        timed(client, "check with 5% foreign rows", lambda: dc_dask.check_drift(spoiled, large))
        timed(client, "independence", lambda: dc_dask.check_independence(clean, x=["c0", "c1"], y="c9"))


if __name__ == "__main__":
    main(*sys.argv[1:])
