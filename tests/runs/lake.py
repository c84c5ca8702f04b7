"""A small simulated table in a folder for each day, and a file of checks that watches it."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import dc_dask
from tests.monitoring.shop import date

PAST_DAYS = 8


def orders(day, factor=1, rows=200, seed=0):
    random = np.random.default_rng([seed, day])
    return pd.DataFrame(
        {"price": (random.lognormal(3, 0.4, rows) * factor).round(2), "weight": random.gamma(4, 2, rows)}
    )


def dated(days, factor=1):
    return pd.concat([orders(day, factor).assign(date=date(day)) for day in days], ignore_index=True)


@dataclass
class Lake:
    folder: Path
    command: object

    @property
    def file(self):
        return self.folder / "checks.yml"

    def configure(self, notify=(), tables=None, top=None, **settings):
        tables = tables or {"orders": {"source": "orders", "batch_by": "date", **settings}}
        self.file.write_text(json.dumps({"notify": list(notify), "tables": tables, **(top or {})}, indent=1))

    def load(self, day, frame=None, part="part"):
        folder = self.folder / "orders" / f"date={date(day) if isinstance(day, int) else day}"
        folder.mkdir(parents=True, exist_ok=True)
        (orders(day) if frame is None else frame).to_parquet(folder / f"{part}.parquet")

    def drop(self, day):
        shutil.rmtree(self.folder / "orders" / f"date={date(day)}")

    def run(self, last_day, *arguments):
        """On the morning after `last_day`."""
        return self.command("run", self.file, "--now", f"{date(last_day + 1)}T06:00", *arguments)

    def table(self, last_day):
        return json.loads(self.run(last_day, "--json").out)["tables"][0]

    def checked(self, last_day):
        return [(row["batch_id"], row["status"]) for row in self.table(last_day)["batches"]]

    def accept(self, day, *arguments):
        return self.command("accept orders", date(day), "--history", self.folder / "drift.db", *arguments)

    def monitor(self, name="orders"):
        return dc_dask.Monitor(history=self.folder / "drift.db", name=name)
