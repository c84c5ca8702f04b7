"""How many simulated lives of a monitor have any false alarm, and whether a late fault is still caught.

    python benchmarks/monitor_lives.py [--lives 40] [--days 365] [--rows 20000]

Each life has its own reference and its own history. Every batch has garbage in exactly the tolerated 1%
of its rows. The fault, nulls in 20% of one column, arrives on the first and on the last day, and is
checked on a copy of the history so that it takes exactly that day's step.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dc_dask

TOLERANCE = 0.01
NUMBERS = ["price", "weight", "quantity"]
GARBAGE = [
    dict.fromkeys(NUMBERS, np.nan) | {"country": None},
    dict.fromkeys(NUMBERS, 1e30) | {"country": "garbage"},
    dict.fromkeys(NUMBERS, -999.0) | {"country": "JP"},
    {"price": 5.0, "weight": 14.0, "quantity": 6.0, "country": "JP"},  # each value plausible, the row not
    {"price": np.inf},
]


def draw(random, rows):
    size = random.normal(size=rows)
    countries = pd.CategoricalDtype(["DE", "FR", "US", "JP", "garbage"])
    return pd.DataFrame(
        {
            "price": np.exp(3 + 0.5 * size + 0.3 * random.normal(size=rows)),
            "weight": 10 + 2 * size + random.normal(size=rows),
            "quantity": 1.0 + random.poisson(1.5, rows),
            "country": pd.Categorical.from_codes(
                random.choice(4, rows, p=[0.3, 0.2, 0.45, 0.05]), dtype=countries
            ),
        }
    )


def dirty_batch(random, rows):
    """The garbage replaces the dearest rows, which moves the distribution further than random ones would."""
    batch = draw(random, rows)
    dearest = batch["price"].nlargest(int(TOLERANCE * rows)).index
    for column, value in GARBAGE[random.integers(len(GARBAGE))].items():
        batch.loc[dearest, column] = value
    return batch


def live(seed, days, rows):
    """The number of false alarms, and whether the fault was caught and named on the first and last day."""
    random = np.random.default_rng(seed)
    baseline = dc_dask.Baseline.fit(draw(random, 5 * rows))
    with tempfile.TemporaryDirectory() as folder:
        history, copy = Path(folder, "drift.db"), Path(folder, "copy.db")
        monitor = dc_dask.Monitor(baseline, history, tolerance=TOLERANCE)
        caught = []
        for day in range(1, days + 1):
            if day in (1, days):
                faulty, column = dirty_batch(random, rows), [*NUMBERS, "country"][seed % 4]
                faulty.loc[random.choice(rows, rows // 5, replace=False), column] = None
                result = dc_dask.Monitor(baseline, shutil.copy(history, copy)).check(faulty, batch_id=day)
                assert result.alpha == 0.05 / (day * (day + 1))
                caught.append(not result.passed and result.drifted_columns == [column])
            monitor.check(dirty_batch(random, rows), batch_id=day)
        return int((~monitor.history()["passed"]).sum()), caught[0], caught[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("--lives", 40), ("--days", 365), ("--rows", 20_000)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    alarms, first, last = np.array(
        [live(seed, options.days, options.rows) for seed in range(options.lives)]
    ).T
    print(f"{np.count_nonzero(alarms)} of {options.lives} lives had a false alarm ({alarms.sum()} in all)")
    print(f"20% nulls caught and named: {first.sum()} on day 1, {last.sum()} on day {options.days}")
    return int(np.mean(alarms > 0) > 0.05 or not first.all() or not last.all())


if __name__ == "__main__":
    raise SystemExit(main())
