"""A monitor learns a shop's daily orders, passes the good days and names what broke on the others.

The orders are simulated, so this needs nothing but dc-dask.

python quickstart.py [FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dc_dask


def orders(day):
    """Weekends are quiet, and prices creep up."""
    number = (day - pd.Timestamp("2024-01-01")).days
    random = np.random.default_rng(number)
    rows = random.poisson(600 if day.weekday() >= 5 else 1800)
    weight = random.gamma(4, 2, rows).round(2)
    return pd.DataFrame(
        {
            "order": number * 2000 + np.arange(rows),
            "placed": day + pd.to_timedelta(random.integers(7 * 3600, 23 * 3600, rows), unit="s"),
            "weight": weight,
            "price": (3 * weight * random.lognormal(0.002 * number, 0.2, rows)).round(2),
            "country": random.choice(["DE", "FR", "US"], rows, p=[0.5, 0.2, 0.3]),
        }
    )


LATER_DAYS = {
    "An ordinary day": lambda batch: batch,
    "Five rows of garbage": lambda batch: batch.assign(price=batch["price"].mask(batch.index < 5, 1e30)),
    "Most rows never came": lambda batch: batch.head(312),
    "A quiet Saturday": lambda batch: batch,
    "The load ran twice": lambda batch: pd.concat([batch, batch]),
    "Prices joined to the wrong rows": lambda batch: batch.assign(price=batch["price"].to_numpy()[::-1]),
    "Prices are in cents": lambda batch: batch.assign(price=batch["price"] * 100),
    "They still are": lambda batch: batch.assign(price=batch["price"] * 100),
}


def main(folder):
    monitor = dc_dask.Monitor(history=folder / "drift.db", name="orders")
    monitor.learn(pd.concat(map(orders, pd.date_range("2024-01-01", "2024-03-05"))), batch_by="placed")

    for day, (title, happen) in zip(
        pd.date_range("2024-03-06", "2024-03-13"), LATER_DAYS.items(), strict=True
    ):
        result = monitor.check(happen(orders(day)), batch_id=day)
        print(f"{'PASSED' if result.passed else 'FAILED'}  {day:%a %d %b}  {title}")
        if not result.passed:
            print(f"        {result.reason}")

    monitor.report(folder / "drift.html")
    print(f"\n{len(monitor.incidents())} incidents. The report is {folder / 'drift.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="quickstart-")))
