"""What the speed benchmarks share."""

import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))  # for examples.flights


class Row(NamedTuple):
    """`peers` holds their seconds."""

    job: str
    seconds: float
    peers: dict
    note: str = ""


def print_header(*titles):
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def best_seconds(job, repeats=3, patience=10, before=lambda: None):
    """The best of a few warm runs, each after an untimed `before`. One slower than `patience` runs once."""
    times = []
    while len(times) <= repeats and sum(times) < patience:
        before()
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def make_table(seed, rows, columns=20):
    """Correlated numbers, and a label in every tenth column."""
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal(rows)
    labels = pd.array(list("abcdefgh"), dtype="string[pyarrow]")
    return pd.DataFrame(
        {
            f"c{index}": labels.take(rng.integers(8, size=rows))
            if index % 10 == 9
            else shared + rng.standard_normal(rows)
            for index in range(columns)
        }
    )
