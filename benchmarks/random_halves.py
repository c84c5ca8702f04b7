"""How often one random half of a real table fails against the other, with nothing tolerated.

    python benchmarks/random_halves.py [TABLE ...]

Without arguments it splits 20,000 of the flights.
"""

import sys
from pathlib import Path

import pandas as pd

import dc_dask

sys.path.insert(0, str(Path(__file__).parents[1]))
from examples.flights import load_flights

SPLITS = 200


def read(path):
    def job(columns):
        return (yield dc_dask.Scan(columns, lambda block: block, lambda *blocks: pd.concat(blocks)))

    return dc_dask.run_job(dc_dask.open_table(path), job)


def main(paths):
    tables = {Path(path).name: read(path) for path in paths} or {
        "flights": load_flights().sample(20_000, random_state=0)
    }
    for name, table in tables.items():
        half, alarms = len(table) // 2, 0
        for seed in range(SPLITS):
            shuffled = table.sample(frac=1, random_state=seed)
            alarms += not dc_dask.check_drift(shuffled[half:], shuffled[:half], tolerance=0).passed
        print(f"{name}: {alarms} of {SPLITS} splits fail", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
