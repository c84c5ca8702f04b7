"""Times every test, check and command on tables of awkward shapes.

python benchmarks/speed_shapes.py [checks] [tests] [commands]
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from timing import best_seconds, make_table

import dc_dask


def many_labels(seed, rows):
    labels = np.random.default_rng(seed).integers(100_000, size=rows)
    return make_table(seed, rows, 2).assign(user="user" + pd.Series(labels).astype(str))


def embeddings(seed, rows):
    vectors = np.random.default_rng(seed).standard_normal((rows, 768), np.float32)
    return make_table(seed, rows, 2).assign(embedding=list(vectors))


def partitioned(count, rows):
    return lambda seed: dd.from_pandas(make_table(seed, rows, 10), count).persist()


TABLES = {
    **{
        f"{rows:,} × {columns:,}": partial(make_table, rows=rows, columns=columns)
        for rows, columns in [
            (200, 10),
            (1000, 10),
            (10**6, 10),
            (10**7, 10),
            (10**7, 1),
            (10**4, 100),
            (10**4, 1000),
        ]
    },
    "10⁶ rows, 100,000 labels": partial(many_labels, rows=10**6),
    "10⁵ embeddings of 768": partial(embeddings, rows=10**5),
    "10⁶ × 10 in 5,000 partitions": partitioned(5000, 10**6),
    "10⁷ × 10 in one partition": partitioned(1, 10**7),
    "1,000 against 10⁶ × 10": lambda seed: make_table(seed, 1000 if seed else 10**6, 10),
}


def normal(rows, columns=10, chunks=None):
    def make(seed):
        values = np.random.default_rng(seed).normal(
            size=(rows[seed] if isinstance(rows, tuple) else rows, columns)
        )
        return values if chunks is None else da.from_array(values, (rows // chunks, columns)).persist()

    return make


SAMPLES = {
    "200 × 10": normal(200),
    "10⁴ × 10": normal(10**4),
    "10⁶ × 10": normal(10**6),
    "10⁷ × 10": normal(10**7),
    "10⁷ × 1": normal(10**7, 1),
    "10⁴ × 100": normal(10**4, 100),
    "10⁴ × 1,000": normal(10**4, 1000),
    "10⁵ × 768": normal(10**5, 768),
    "10⁶ × 10 in 5,000 chunks": normal(10**6, chunks=5000),
    "10⁷ × 10 in one chunk": normal(10**7, chunks=1),
    "1,000 against 10⁶ × 10": normal((10**6, 1000)),
}


def show(title, jobs):
    cells = [f"{best_seconds(job, 2, patience=2):.3g}" if job else "" for job in jobs]
    print("|", " | ".join([title, *cells]), "|", flush=True)


def checks(folder):
    print("| Table | fit | save | load | check_drift | check_independence | Monitor.check |")
    for number, (title, make) in enumerate(TABLES.items()):
        reference, batch, path = make(0), make(1), folder / "table.baseline"
        baseline = dc_dask.Baseline.fit(reference)
        monitor = dc_dask.Monitor(baseline, folder / f"{number}.db")
        x, *y = batch.columns
        jobs = [
            partial(dc_dask.Baseline.fit, reference),
            partial(baseline.save, path),
            partial(dc_dask.Baseline.load, path),
            partial(dc_dask.check_drift, batch, baseline),
            y and partial(dc_dask.check_independence, batch, x=x, y=y),
            lambda monitor=monitor, batch=batch: monitor.check(batch, len(monitor.history())),
        ]
        show(title, jobs)


def gap_in_means(x, y):
    return abs(np.tanh(x[:, 0]).mean() - np.tanh(y[:, 0]).mean())


def tests(folder):
    print("| Samples | dcmmd | dpmmd | dchsic | dphsic | dc_test |")
    for title, make in SAMPLES.items():
        x, y = make(0), make(1)
        jobs = [
            partial(test, x, y, 1) for test in (dc_dask.dcmmd, dc_dask.dpmmd, dc_dask.dchsic, dc_dask.dphsic)
        ]
        custom = partial(dc_dask.dc_test, x, y, gap_in_means, sensitivity=2 / len(y), robustness=1)
        show(
            title,
            [*jobs[:2], *(job if len(x) == len(y) else None for job in jobs[2:]), x.size <= 10**6 and custom],
        )


def commands(folder):
    print("| File | --help | baseline | drift | drift --html | independence | monitor | backtest | report |")
    for rows, suffix in [(200, "csv"), (10**6, "csv"), (10**6, "parquet"), (10**7, "parquet")]:
        table = make_table(0, rows, 10).assign(load=np.arange(rows) * 4 // rows)
        name = f"{rows}.{suffix}"
        getattr(table, f"to_{suffix}")(folder / name, index=False)
        lines = [
            "--help",
            f"baseline {name} -o table.baseline",
            f"drift {name} --baseline table.baseline",
            f"drift {name} --baseline table.baseline --html drift.html",
            f"independence {name} --x c0 --y c9",
            f"monitor {name} --baseline table.baseline --history {name}.db --batch-id 1",
            f"backtest {name} --batch-by load --until 2",
            f"report --history {name}.db -o report.html",
        ]
        command = partial(subprocess.run, cwd=folder, capture_output=True, check=True)
        show(
            f"{rows:,} × 11 {suffix}",
            [partial(command, [sys.executable, "-m", "dc_dask", *line.split()]) for line in lines],
        )


if __name__ == "__main__":
    for part in (checks, tests, commands):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as temporary:
                part(Path(temporary))
