"""The margins assume that a bad cell spoils its own row only, and never how its neighbours are read."""

import numpy as np
import pandas as pd
import pytest

from dc_dask import Baseline, check_drift

ROWS = 4000
CELLS = {
    "a few prices": ["1,000", "2,500", "5,000"],
    "many prices": [f"{price:,}" for price in range(1000, 2000)],
    "three decimals": ["1.250", "2.500", "3.125"],
    "integers": list(range(50)),
    "booleans": [True, False],
    "labels": ["a", "1", "2.0", "007", "True"],
    "vectors": np.random.default_rng(0).normal(size=(500, 4)).tolist(),
}
BAD_CELLS = [
    [f"{whole},5" for whole in range(ROWS // 100)],
    *([cell] for cell in ("3,5", "3.5", "junk", 1.5, True, 10**30, b"x", [1, 2], ["a"] * 4)),
    [pd.Timestamp("2020-01-01")],
]


@pytest.mark.parametrize(("name", "kind"), [*((name, None) for name in CELLS), ("booleans", "category")])
def test_bad_cells_within_the_tolerance_pass(name, kind):
    rng, cells = np.random.default_rng(0), CELLS[name]

    def table(bad=()):
        clean = [cells[index] for index in rng.integers(len(cells), size=ROWS - len(bad))]
        return pd.DataFrame({"value": pd.Series([*bad, *clean], dtype=object)})

    baseline = Baseline.fit(table(), types=kind and {"value": kind})
    assert [bad[0] for bad in BAD_CELLS if not check_drift(table(bad), baseline).passed] == []
