"""An ETL job that publishes the sound rows of each batch of orders, and quarantines the others.

python quarantine.py [FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dc_dask


def extract(day, rows=5_000):
    """Stands in for the source system, which sends French prices in cents on 3 March."""
    random = np.random.default_rng(pd.Timestamp(day).toordinal())
    orders = pd.DataFrame(
        {
            "price": random.lognormal(3, 0.6, rows).round(2),
            "quantity": 1 + random.poisson(1.5, rows),
            "country": random.choice(["DE", "FR", "US"], rows, p=[0.3, 0.2, 0.5]),
        }
    )
    if day == "2024-03-03":
        orders.loc[orders["country"] == "FR", "price"] *= 100
    return orders


def load(batch, day, monitor, lake):
    """Safe to retry: the monitor records a batch once, and each file is simply written again."""
    published, held = (lake / zone / f"{day}.parquet" for zone in ("published", "quarantine"))
    explanation = held.with_suffix(".html")
    try:
        result = monitor.check(batch, batch_id=day)
    except dc_dask.InsufficientDataError as error:
        batch.to_parquet(held)
        print(f"{day} quarantined: {error}")
        return
    if result.passed:
        batch.to_parquet(published)
        held.unlink(missing_ok=True)
        explanation.unlink(missing_ok=True)
        print(f"{day} published")
        return
    explanation.write_text(dc_dask.render_html(result.to_dict()), encoding="utf-8")
    if all(finding.has_rows for finding in result.findings):
        suspects = dc_dask.suspect_rows(batch, result)
        suspects.to_parquet(held)
        batch.drop(suspects.index).to_parquet(published)
        print(f"{day} published without {len(suspects):,} quarantined rows: {result.reason}")
    else:  # such as a short load, which no choice of rows would mend
        batch.to_parquet(held)
        print(f"{day} quarantined: {result.reason}")


def main(lake):
    for zone in ("published", "quarantine"):
        (lake / zone).mkdir(parents=True, exist_ok=True)
    baseline = lake / "orders.baseline"
    if not baseline.exists():
        dc_dask.Baseline.fit(extract("2024-02-01", rows=50_000)).save(baseline)

    monitor = dc_dask.Monitor(baseline, history=lake / "drift.db", name="orders")
    for day in ("2024-03-01", "2024-03-02", "2024-03-03", "2024-03-04"):
        load(extract(day), day, monitor, lake)
    monitor.report(lake / "drift.html")
    print(f"The report is {lake / 'drift.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="quarantine-")))
