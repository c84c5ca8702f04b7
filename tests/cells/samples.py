"""A table of the columns that version 0.1 spelled in other ways.

With that version installed, `python tests/cells/samples.py` stores its baseline under the installed PyArrow.
"""

import json
import tempfile
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

import dc_dask

STORED = Path(__file__).parent / "stored"
ROWS = 1500
CITIES = ["São Paulo", "München", "서울", "Kraków", "Lyon", "Łódź", "Cádiz", "Århus"]
AS_LABELS = ["ean", "many_eans", "rate", "size", "opened", "wait", "half", "twins"]
# More than a baseline keeps the text of.
MANY = 150
LONG_NOTE = "longer than the text that a baseline keeps of a label, " * 2


def read(path):
    return pd.concat(dc_dask.open_table(path).read(pq.read_schema(path).names), ignore_index=True)


def uuids_from_parquet(folder, **columns):
    """DuckDB marks them as UUIDs, which only later versions of PyArrow heed."""
    path = Path(folder, "uuids.parquet")
    duckdb.from_arrow(pa.table(columns)).project(
        "shop::uuid as shop, token::uuid as token, {'id': shop::uuid, 'note': note} as owner"
    ).write_parquet(str(path))
    return read(path)


def events(rng, changed):
    return [
        {
            "os": CITIES[rng.integers(4) + 4 * changed],
            "v": [1, 1.5][rng.integers(2)],
            "at": "2024-03-01T10:00:00",
            "note": LONG_NOTE,
            **({"beta": True} if row % 3 else {}),
        }
        for row in range(ROWS)
    ]


def table(seed, folder, *, changed=False, files_as_released=False):
    """With `files_as_released`, JSON is read as structs and a decimal comma stays, as they once were."""
    rng = np.random.default_rng(seed)

    def picks(make, count=4):
        return [make(int(number) + count * changed) for number in rng.integers(count, size=ROWS)]

    def arrow(cells, kind):
        return pd.arrays.ArrowExtensionArray(pa.array(cells, kind))

    def shop(number):
        return str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))

    words = ["서울", "부산", "대구", "인천"] * 3
    lines = [json.dumps({"event": event}) for event in events(rng, changed)]
    structs = pa.json.read_json(pa.py_buffer("\n".join(lines).encode()))["event"]
    frame = pd.DataFrame(
        {
            "city": picks(CITIES.__getitem__),
            "street": picks("Rua São João {}".format, MANY),
            "remark": [" ".join(rng.choice(words, rng.integers(4, 12) + 9 * changed)) for _ in range(ROWS)],
            "ean": picks(lambda number: 4006381333931.0 + number),
            "many_eans": picks(lambda number: 4006381333931.0 + number, MANY),
            "rate": arrow(picks(lambda number: Decimal(number) / 2), pa.decimal128(12, 4)),
            "size": picks(lambda number: f"{number},5" if files_as_released else f"{number}.5"),
            "opened": pd.to_datetime(picks(lambda number: f"2024-03-0{number + 1} 10:00")),
            "wait": arrow(picks(lambda number: 60_000 * number + 1), pa.duration("ms")),
            "half": np.array(picks(lambda number: number + 0.1), np.float16),
            "twins": picks(["5", "5.000", "6", "6.000"].__getitem__, 2),
            "device": picks(lambda number: {"v": number, "note": LONG_NOTE, "beta": None}),
            "tags": arrow(picks(lambda number: ["é", f"t{number}"]), pa.list_(pa.string())),
            "labels": arrow(picks(lambda number: [("k", number), ("a", 1)]), pa.map_(pa.string(), pa.int8())),
            "payload": picks(lambda number: f'{{"z":{number},"a":"{LONG_NOTE}"}}'),
            "event": pd.arrays.ArrowExtensionArray(structs)
            if files_as_released
            else [json.dumps(json.loads(line)["event"]) for line in lines],
            "order": [
                {"total": Decimal(f"{row + 1000}.50"), "no": None, "x": "x" * (1 + 40 * changed)}
                for row in range(ROWS)
            ],
        }
    )
    tokens = [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(ROWS)]
    if changed:
        tokens[: ROWS // 2] = [None] * (ROWS // 2)
    return frame.join(uuids_from_parquet(folder, shop=picks(shop), token=tokens, note=[LONG_NOTE] * ROWS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reference = table(0, scratch, files_as_released=True)
    baseline = dc_dask.Baseline.fit(reference, types=dict.fromkeys(AS_LABELS, "category"))
    baseline.save(STORED / f"pyarrow-{pa.__version__.partition('.')[0]}.baseline")
