"""How often faults that a kernel alone misses are found and named, against 100,000 reference rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import dc_dask

RUNS = 10
TOPICS = np.random.default_rng(0).standard_normal((60, 768), np.float32)


class Fault(NamedTuple):
    rows: int
    column: Callable

    def table(self, rng, rows, broken=False):
        others = {f"other {index}": rng.normal(size=rows) for index in range(5)}
        return pd.DataFrame({"watched": self.column(rng, rows, broken)} | others)


def labels(rng, rows, prefix="user"):
    return prefix + pd.Series(rng.integers(100_000, size=rows)).astype(str)


def embeddings(rng, rows, broken):
    """Unit vectors around 50 topics; when broken, a tenth lie around ten others."""
    topics = np.where(
        rng.random(rows) < 0.1 * broken, rng.integers(50, 60, rows), rng.integers(50, size=rows)
    )
    vectors = 0.5 * TOPICS[topics] + rng.standard_normal((rows, 768), np.float32)
    return list(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def sparse(rng, rows, usual, factor):
    return np.where(rng.random(rows) < 0.97, usual, rng.lognormal(size=rows) * factor)


FAULTS = {
    "miles to km, 100 rows": Fault(100, lambda rng, n, broken: rng.lognormal(6, 0.3, n) * 1.609**broken),
    "pounds to kg, 100 rows": Fault(100, lambda rng, n, broken: rng.normal(170, 35, n) / 2.2**broken),
    "5% nulls, 2,000 rows": Fault(
        2000, lambda rng, n, broken: np.where(rng.random(n) < 0.05 * broken, np.nan, rng.normal(size=n))
    ),
    "97% zeros, the rest × 100": Fault(100_000, lambda rng, n, broken: sparse(rng, n, 0, 100**broken)),
    "97% nulls, the rest × 100": Fault(100_000, lambda rng, n, broken: sparse(rng, n, np.nan, 100**broken)),
    "the top 3% × 10": Fault(
        20_000, lambda rng, n, broken: (x := rng.normal(size=n)) * 10.0 ** (broken * (x > 1.88))
    ),
    "100,000 labels renamed": Fault(
        2000, lambda rng, n, broken: labels(rng, n, "member" if broken else "user")
    ),
    "100,000 labels become one": Fault(
        2000, lambda rng, n, broken: labels(rng, n)[[0] * n].to_numpy() if broken else labels(rng, n)
    ),
    "10% foreign vectors, 5,000 rows": Fault(5000, embeddings),
}


def main():
    for name, fault in FAULTS.items():
        named = alarms = 0
        for run in range(RUNS):
            rng = np.random.default_rng(run + 1)
            baseline = dc_dask.Baseline.fit(fault.table(rng, 100_000), seed=run)
            alarms += not dc_dask.check_drift(fault.table(rng, fault.rows), baseline).passed
            result = dc_dask.check_drift(fault.table(rng, fault.rows, broken=True), baseline)
            named += result.drifted_columns == ["watched"]
        print(f"{name}: named in {named} of {RUNS}; {alarms} false alarms. {result.reason}")


if __name__ == "__main__":
    main()
