"""What naming a cause, finding its rows and judging segments cost, beside a check that passes.

python benchmarks/speed_causes.py
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_seconds

import dc_dask

COLUMNS = 10
PAST_DAYS = 20


def sales(day, rows, stores):
    rng = np.random.default_rng(day)
    table = pd.DataFrame(rng.lognormal(3, 0.5, (rows, COLUMNS - 2)).round(2)).add_prefix("amount")
    return table.assign(
        store=rng.integers(0, stores, rows), date=pd.Timestamp("2024-01-01") + pd.Timedelta(days=day)
    )


def causes(rows):
    baseline, good = dc_dask.Baseline.fit(sales(0, 100_000, 20)), sales(1, rows, 20)
    bad = good.assign(amount0=good.amount0.mask(good.store == 3, good.amount0 * 100))
    result = dc_dask.check_drift(bad, baseline)
    assert result.findings[0].segment == {"store": 3}
    passing = best_seconds(lambda: dc_dask.check_drift(good, baseline))
    failing = best_seconds(lambda: dc_dask.check_drift(bad, baseline))
    finding = best_seconds(lambda: dc_dask.suspect_rows(bad, result))
    print(f"| {rows:,} | {passing:.3g} | {failing / passing:.2g}× | {finding / passing:.2g}× |")


def monitor_seconds(folder, stores, segment_by):
    monitor = dc_dask.Monitor(
        history=Path(folder, "drift.db"), name=f"{stores} {segment_by}", segment_by=segment_by
    )
    monitor.learn(pd.concat(sales(day, 50_000, stores) for day in range(PAST_DAYS)), batch_by="date")
    batch = sales(PAST_DAYS, 50_000, stores)
    return best_seconds(lambda: monitor.check(batch, batch.date[0], record=False))


def main():
    print("| Rows | A passing check | A failing one | `suspect_rows` |\n| --- | --- | --- | --- |")
    for rows in (2000, 200_000, 5_000_000):
        causes(rows)
    print("\n| Segments | `Monitor.check` of 50,000 rows | With `segment_by` |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for stores in (10, 100, 1000):
            plain, segmented = (monitor_seconds(folder, stores, by) for by in (None, "store"))
            print(f"| {stores:,} | {plain:.3g} | {segmented / plain:.2g}× |")


if __name__ == "__main__":
    main()
