"""The rows of speed.py for the checks, and for two workers against one."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster
from timing import Row, best_seconds, make_table

import dc_dask
from examples.flights import load_flights

PEAK_MEMORY = """
import sys, dc_dask
dc_dask.check_drift(sys.argv[1], sys.argv[2])
print(int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) // 1024)
"""


def flights():
    table = load_flights().drop(columns="date").sample(200_000, random_state=0, ignore_index=True)
    reference, batch = table[:100_000], table[100_000:]
    baseline, peers = dc_dask.Baseline.fit(reference), {}
    if importlib.util.find_spec("evidently"):
        from evidently import Report
        from evidently.presets import DataDriftPreset

        peers["Evidently"] = best_seconds(lambda: Report([DataDriftPreset()]).run(batch, reference))
    seconds = best_seconds(lambda: dc_dask.check_drift(batch, baseline), 10)
    yield Row("check_drift, 100,000 flights, fitted baseline", seconds, peers)
    yield Row(
        "the same, fitting included", best_seconds(lambda: dc_dask.check_drift(batch, reference)), peers
    )


def parquet(folder):
    for index in range(20):
        make_table(index + 1, 500_000).to_parquet(folder / f"{index:02}.parquet")
    files, saved = f"{folder}/*.parquet", folder / "table.baseline"
    baseline = dc_dask.Baseline.fit(make_table(0, 100_000))
    baseline.save(saved)
    # A function of the whole partition keeps Dask from reading only the lengths.
    read = best_seconds(lambda: dd.read_parquet(files).map_partitions(lambda part: len(part)).compute())
    seconds = best_seconds(lambda: dc_dask.check_drift(files, baseline))
    peak = int(
        subprocess.run(
            [sys.executable, "-c", PEAK_MEMORY, files, saved], capture_output=True, check=True
        ).stdout
    )
    reading = "Dask only reading it"
    yield Row(
        "check_drift, 10 million × 20 Parquet",
        seconds,
        {reading: read},
        f"Peak memory {peak} MB",
    )

    x, y = np.random.default_rng(0).normal(size=(2, 36_000, 10))
    many = [str(path) for path in sorted(folder.glob("*.parquet"))]
    for index, path in enumerate(many * 3):
        (folder / f"again-{index}.parquet").symlink_to(path)
    jobs = {
        "dcmmd exact, 36,000 + 36,000": lambda: dc_dask.dcmmd(x, y, 10, method="exact"),
        "check_drift, 40 million × 20": lambda: dc_dask.check_drift(files, baseline),
    }
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    times = {}
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster):
            dc_dask.dcmmd(x[:5000], y[:5000], 10, method="exact")
            dc_dask.check_drift(many[:4], baseline)
            times[workers] = {name: best_seconds(job, 0) for name, job in jobs.items()}
    for name in jobs:
        yield Row(f"{name}, two workers", times[2][name], {"one worker": times[1][name]})


def rows():
    yield from flights()
    with tempfile.TemporaryDirectory() as folder:
        yield from parquet(Path(folder))
