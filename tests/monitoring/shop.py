"""A simulated shop with weekends, a counter and a relationship, for monitors that learn."""

import numpy as np
import pandas as pd

import dc_dask

START = pd.Timestamp("2024-01-01")  # a Monday
COUNTRIES = {"DE": 0.5, "US": 0.3, "FR": 0.12, "NL": 0.08}


def date(day):
    return f"{START + pd.Timedelta(days=day):%F}"


def sales(day, rows=None, seed=0):
    rng = np.random.default_rng([seed, day])
    rows = rows or rng.poisson(300 if day % 7 >= 5 else 800)
    weight = rng.gamma(4, 2, rows)
    return pd.DataFrame(
        {
            "order": day * 1000 + np.arange(rows),
            "at": pd.Timestamp(date(day)) + pd.to_timedelta(np.sort(rng.uniform(6, 22, rows)), unit="h"),
            "weight": weight.round(2),
            "price": (3 * weight * rng.lognormal(0, 0.2, rows)).round(2),
            "country": rng.choice(list(COUNTRIES), rows, p=list(COUNTRIES.values())),
            "sku": [f"AB-{number}" for number in rng.integers(1000, 4000, rows)],
        }
    )


def past(days, change=lambda batch, day: batch):
    return pd.concat([change(sales(day), day) for day in range(days)], ignore_index=True)


def taught(history, days=35, **options):
    monitor = dc_dask.Monitor(history=history, **options)
    assert monitor.learn(past(days), batch_by="at") == []
    return monitor


def dearer(batch, factor):
    return batch.assign(price=(batch.price * factor).round(2))


def record_days(history, days, start):
    start.wait()
    monitor = dc_dask.Monitor(history=history)
    for day in days:
        monitor.check(dearer(sales(day), 100 if day == 20 else 1), date(day))
