from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from dc_dask.cli import main


@dataclass
class Run:
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Runs `dc-dask` in this process. The first argument is split at spaces."""

    def run(words, *arguments):
        with pytest.raises(SystemExit) as ended:
            main([*words.split(), *map(str, arguments)])
        return Run(ended.value.code, *capsys.readouterr())

    return run


def orders(seed, rows=2000):
    random = np.random.default_rng(seed)
    weight = random.lognormal(size=rows).round(3)
    return pd.DataFrame(
        {
            "day": np.repeat(pd.date_range("2024-01-01", periods=20).strftime("%Y-%m-%d"), rows // 20),
            "weight": weight,
            "price": (3 * weight + random.normal(0, 0.2, rows)).round(2),
            "zone": random.choice([10, 20, 30], rows),
            "carrier": random.choice(["post", "van"], rows),
        }
    )


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A working folder with reference.parquet, good.csv and grams.csv, in which the weight's unit changed."""
    monkeypatch.chdir(tmp_path)
    orders(0).to_parquet("reference.parquet")
    batch = orders(1)
    batch.to_csv("good.csv", index=False)
    batch.assign(weight=batch["weight"] * 1000).to_csv("grams.csv", index=False)
    return batch
