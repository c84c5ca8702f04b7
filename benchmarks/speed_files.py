"""Seconds to open and read text files, to compare two checkouts.

PYTHONPATH=CHECKOUT python benchmarks/speed_files.py
"""

import tempfile
from functools import partial
from pathlib import Path

from timing import best_seconds, make_table

import dc_dask

ROWS, SMALL_FILES = 300_000, 300


def count_rows(path):
    def job(columns):
        return (yield dc_dask.Scan(columns, len, int.__add__))

    return dc_dask.run_job(dc_dask.open_table(path), job)


def write_files(folder):
    table = make_table(0, ROWS).round(3).assign(day="2024-01-01")
    table.to_csv(folder / "plain.csv", index=False)
    table.assign(note='a, "b"\nc').to_csv(folder / "quoted.csv", index=False)
    table.to_csv(folder / "decimal-commas.csv", index=False, sep=";", decimal=",")
    lines = {"orient": "records", "lines": True}
    table.to_json(folder / "plain.jsonl", **lines)
    table.assign(device=[{"os": "ios", "v": [1, 2]}] * ROWS).to_json(folder / "nested.jsonl", **lines)
    table.assign(mixed=[1, "error"] * (ROWS // 2)).to_json(folder / "mixed.jsonl", **lines)
    small = table[: ROWS // SMALL_FILES]
    for suffix, save in {"csv": small.to_csv, "jsonl": partial(small.to_json, **lines)}.items():
        (folder / f"many-{suffix}").mkdir()
        for number in range(SMALL_FILES):
            save(folder / f"many-{suffix}" / f"{number}.{suffix}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_files(Path(name))
        for path in sorted(Path(name).iterdir()):
            print(f"{path.name:20} {best_seconds(partial(count_rows, path)):.2f} s")
