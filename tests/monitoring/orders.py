"""Simulated batches, and the writer that the tests run in other processes."""

import os
import signal

import numpy as np
import pandas as pd
import sqlalchemy as sa

import dc_dask


def orders(seed, rows=2000):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "price": random.lognormal(3, 0.5, rows).round(2),
            "weight": random.normal(10, 2, rows).round(3),
            "country": random.choice(["DE", "FR", "US"], rows),
        }
    )


def in_cents(batch):
    return batch.assign(price=batch["price"] * 100)


def dated(days, start="2024-01-01", rows=2000):
    dates = pd.date_range(start, periods=days)
    frames = [orders(1000 + day, rows).assign(date=date) for day, date in enumerate(dates)]
    return pd.concat(frames, ignore_index=True)


def numbered(number):
    return in_cents(orders(number)) if number % 5 == 0 else orders(number)


def write(baseline, history, numbers, start, receipts):
    """Record the batches, and leave a line in `receipts` for each verdict that was handed back."""
    start.wait()
    monitor = dc_dask.Monitor(baseline, history)
    for number in numbers:
        result = monitor.check(numbered(number), batch_id=number)
        with open(receipts, "a") as file:
            file.write(f"{number} {result.alpha!r}\n")


def die_before_commit(baseline, history):
    monitor = dc_dask.Monitor(baseline, history)
    sa.event.listen(sa.Engine, "commit", lambda _: os.kill(os.getpid(), signal.SIGKILL))
    monitor.check(orders(2), batch_id="monday")
