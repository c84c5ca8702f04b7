"""Runs the checks, `learn` and the tests on many worker processes, and measures what would limit a speed-up.

    python benchmarks/many_workers.py [--workers 16] [--files 32] [--rows 110000] [--columns 20]

Each result must equal that on threads. A job runs twice on the cluster, and the second run is measured.
Small files are joined into partitions of about 32 MB, and a table of one partition never reaches the cluster.
Bytes are those written to sockets. CPU seconds include what idle workers spend on heartbeats.
"""

import argparse
import multiprocessing
import tempfile
import time
import uuid
from collections import Counter
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from distributed.comm.tcp import TCP
from timing import make_table

import dc_dask

REFERENCE_ROWS = 100_000
ROBUSTNESS = 100
TESTED_COLUMNS = 4
# Sums in float32 depend on the order of their parts.
RELATIVE_ERROR, ABSOLUTE_ERROR = 1e-4, 1e-7
MEGABYTE = 1e6


class Costs(NamedTuple):
    tasks: int
    bytes_between_workers: int
    bytes_from_client: int
    bytes_from_scheduler: int
    bytes_to_client: int
    client_seconds: float
    scheduler_seconds: float
    worker_seconds: float


HEADINGS = [
    "Job",
    "Tasks",
    "MB between workers",
    "MB of graph from the client",
    "MB of tasks from the scheduler",
    "MB of results",
    "Client CPU s",
    "Scheduler CPU s",
    "Workers' CPU s",
]


def write_files(folder, files, rows, columns):
    """One for each day."""
    dates = pd.date_range("2024-01-01", periods=files)
    paths = [str(folder / f"{date:%F}.parquet") for date in dates]
    for seed, (date, path) in enumerate(zip(dates, paths, strict=True), 1):
        make_table(seed, rows, columns).assign(date=date).to_parquet(path)
    return paths


def make_jobs(folder, paths, columns):
    """By title, a function that does the job and returns its result as plain values."""
    reference = make_table(0, REFERENCE_ROWS, columns)
    # A change in one segment makes a check read the table again, to name it.
    changed = reference.assign(c3=reference.c3.mask(reference.c9 == "a", reference.c3 + 10))
    alike, shifted = map(dc_dask.Baseline.fit, (reference, changed))
    left = [f"c{index}" for index in range(TESTED_COLUMNS)]
    right = [f"c{TESTED_COLUMNS + index}" for index in range(TESTED_COLUMNS)]

    def fit():
        fitted = dc_dask.Baseline.fit(paths, ignore="date")
        return dc_dask.check_drift(reference, fitted).to_dict()

    def learn():
        monitor = dc_dask.Monitor(history=folder / f"{uuid.uuid4().hex}.db")
        monitor.learn(paths, batch_by="date")
        return monitor.history().drop(columns="checked_at").to_dict("records")

    def between_samples(test):
        x, y = (dd.read_parquet(half, columns=left) for half in (paths[::2], paths[1::2]))
        return asdict(test(x, y.assign(c3=y.c3 + 1), ROBUSTNESS))

    def between_sides(test):
        table = dd.read_parquet(paths)
        return asdict(test(table[left], table[right], ROBUSTNESS))

    return {
        "`check_drift`, passing": lambda: dc_dask.check_drift(paths, alike).to_dict(),
        "`check_drift`, failing": lambda: dc_dask.check_drift(paths, shifted).to_dict(),
        "`Baseline.fit`": fit,
        "`check_independence`": lambda: dc_dask.check_independence(paths, x=left, y=right).to_dict(),
        "`Monitor.learn`": learn,
        "`dcmmd`": lambda: between_samples(dc_dask.dcmmd),
        "`dchsic`": lambda: between_sides(dc_dask.dchsic),
        "`two_sample_test`": lambda: between_samples(dc_dask.two_sample_test),
        "`independence_test`": lambda: between_sides(dc_dask.independence_test),
    }


def require_same(found, expected, place):
    if isinstance(expected, dict) and found.keys() == expected.keys():
        for key in expected:
            require_same(found[key], expected[key], f"{place}, {key}")
    elif isinstance(expected, list | tuple | np.ndarray) and len(found) == len(expected):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            require_same(*pair, f"{place}, {index}")
    elif isinstance(expected, float):
        np.testing.assert_allclose(found, expected, RELATIVE_ERROR, ABSOLUTE_ERROR, err_msg=place)
    else:
        np.testing.assert_equal(found, expected, err_msg=place)


def host_cluster(workers, connection):
    """Sends the scheduler's address, and serves until any answer comes."""
    dask.config.set({"distributed.admin.low-level-log-length": None})  # keeps every transfer
    options = {"threads_per_worker": 1, "memory_limit": None, "dashboard_address": None}
    with LocalCluster(n_workers=workers, host="127.0.0.1", protocol="tcp", **options) as cluster:
        connection.send(cluster.scheduler_address)
        connection.recv()


@contextmanager
def separate_cluster(workers):
    """A LocalCluster's scheduler shares its process, so it gets one apart from the client's."""
    ours, theirs = multiprocessing.Pipe()
    host = multiprocessing.get_context("spawn").Process(target=host_cluster, args=(workers, theirs))
    host.start()
    theirs.close()
    address = ours.recv()
    try:
        with Client(address, direct_to_workers=True) as client:
            yield client
    finally:
        ours.send("stop")
        host.join()


def count_writes():
    """From now on, `TCP.written` has the bytes that this process has sent, by the messages' operation."""
    write, TCP.written = TCP.write, Counter()

    async def counting(comm, message, *arguments, **options):
        count = await write(comm, message, *arguments, **options)
        TCP.written[message.get("op") if isinstance(message, dict) else None] += count
        return count

    TCP.write = counting


def process_totals():
    return TCP.written.total(), time.process_time()


def worker_totals(dask_worker):
    """Its tasks, the bytes that it has sent to other workers and to the client, and its CPU seconds."""
    log, shuffled = dask_worker.transfer_outgoing_log, TCP.written["shuffle_receive"]
    to_workers = shuffled + sum(transfer["compressed"] for transfer in log if transfer["who"])
    to_client = sum(transfer["compressed"] for transfer in log if not transfer["who"])
    return dask_worker.state.executed_count, to_workers, to_client, time.process_time()


def totals(client):
    tasks, to_workers, to_client, worker_seconds = np.sum(list(client.run(worker_totals).values()), axis=0)
    from_scheduler, scheduler_seconds = client.run_on_scheduler(process_totals)
    from_client, client_seconds = process_totals()
    return Costs(
        tasks,
        to_workers,
        from_client,
        from_scheduler,
        to_client,
        client_seconds,
        scheduler_seconds,
        worker_seconds,
    )


def measure(client, job):
    before = totals(client)
    result = job()
    return result, Costs(*np.subtract(totals(client), before))


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def cells_of(costs):
    def cell(name, value):
        return f"{value / MEGABYTE:,.2f}" if "bytes" in name else f"{value:,.{0 if name == 'tasks' else 2}f}"

    return [cell(name, value) for name, value in costs._asdict().items()]


def main(workers=16, files=32, rows=110_000, columns=20):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        paths = write_files(folder, files, rows, columns)
        jobs = make_jobs(folder, paths, columns)
        on_threads = {title: job() for title, job in jobs.items()}
        size = sum(Path(path).stat().st_size for path in paths) / MEGABYTE
        print(f"{workers} workers; the table is {files} files of {rows:,} × {columns}, or {size:,.0f} MB.\n")
        print_row(HEADINGS)
        print_row(["---"] * len(HEADINGS))
        with separate_cluster(workers) as client:
            count_writes()
            client.run_on_scheduler(count_writes)
            client.run(count_writes)
            for title, job in jobs.items():
                job()  # the workers import and load what it needs
                result, costs = measure(client, job)
                if not costs.tasks:
                    raise SystemExit(f"{title} ran on the client alone. Give more files or rows.")
                require_same(result, on_threads[title], title)
                print_row([title, *cells_of(costs)])
        print("\nEvery result equals that on threads.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("--workers", "--files", "--rows", "--columns"):
        parser.add_argument(name, type=int, default=argparse.SUPPRESS)
    main(**vars(parser.parse_args()))
