"""The margins assume that a bad cell spoils its own row only, and never how its neighbours are read."""

import datetime
from decimal import Decimal

import dask.dataframe as dd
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
    "long codes": [4006381333931, 5012345678900],
    "decimals": [Decimal("1.50"), Decimal("20.00")],
    "dates": [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
    "records": [{"os": "ios", "v": 1}, {"os": "android", "v": 2}],
    "vectors": np.random.default_rng(0).normal(size=(500, 4)).tolist(),
}
BAD_CELLS = [
    [f"{whole},5" for whole in range(ROWS // 100)],
    *([cell] for cell in ("3,5", "3.5", "junk", 1.5, True, 10**30, b"x", [1, 2], ["a"] * 4)),
    *([cell] for cell in (None, Decimal("0.125"), {"debug": True}, "[0.1 0.2 0.3 ... 0.4 0.5 0.6]")),
    [pd.Timestamp("2020-01-01")],
]
AS_LABELS = ["booleans", "long codes", "decimals", "dates"]


@pytest.mark.parametrize(
    ("name", "kind"), [*((name, None) for name in CELLS), *((name, "category") for name in AS_LABELS)]
)
def test_bad_cells_within_the_tolerance_pass(name, kind):
    rng, cells = np.random.default_rng(0), CELLS[name]

    def table(bad=()):
        clean = [cells[index] for index in rng.integers(len(cells), size=ROWS - len(bad))]
        return pd.DataFrame({"value": pd.Series([*bad, *clean], dtype=object)})

    baseline = Baseline.fit(table(), types=kind and {"value": kind})
    assert [bad[0] for bad in BAD_CELLS if not check_drift(table(bad), baseline).passed] == []


def test_one_null_among_long_codes_passes():
    codes = pd.DataFrame({"ean": np.random.default_rng(0).choice(CELLS["long codes"], ROWS)})
    with_null = codes.where(codes.index.to_series() > 0)
    assert with_null.ean.dtype == float
    for batch, reference in ((with_null, codes), (codes, with_null)):
        assert check_drift(batch, Baseline.fit(reference, types={"ean": "category"})).passed


def embeddings(seed):
    """Wide enough for NumPy to print `...`."""
    return pd.DataFrame({"embedding": list(np.random.default_rng(seed).normal(size=(300, 1001)))})


@pytest.mark.parametrize(
    "printed",
    [
        lambda table: dd.from_pandas(table, 2),
        lambda table: table.map(repr),
        lambda table: table.map(lambda vector: str(vector.reshape(-1, 1))),
        lambda table: table.map(lambda vector: str({"values": vector})),
        lambda table: table.map(lambda vector: str(vector * 0)),
    ],
    ids=["dask", "repr", "matrix", "in a record", "all alike"],
)
def test_vectors_printed_with_an_ellipsis_are_refused(printed):
    table, message = printed(embeddings(0)), r"'embedding'.*dataframe\.convert-string"
    with pytest.raises(ValueError, match=message):
        Baseline.fit(table)
    with pytest.raises(ValueError, match=message):
        check_drift(table, Baseline.fit(embeddings(1)))


def test_a_few_vectors_with_an_ellipsis_are_malformed():
    baseline, cells = Baseline.fit(embeddings(0)), embeddings(1).embedding.tolist()

    def check(count):
        return check_drift(pd.DataFrame({"embedding": [*map(str, cells[:count]), *cells[count:]]}), baseline)

    assert check(1).passed
    assert "malformed" in check(100).reason


def test_an_ellipsis_in_prose_is_no_vector():
    table = pd.DataFrame({"log": ["[INFO] step 1 ... 2 [ok]", "1 2 3 ... 9", "[...]"] * 100})
    assert check_drift(table, table).passed
