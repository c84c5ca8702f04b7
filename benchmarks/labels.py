"""Seconds to read a column as labels, for several kinds of column: python benchmarks/labels.py [ROWS]"""

import sys
import timeit
import uuid
from functools import partial

import numpy as np
import pandas as pd

from dc_dask.cells.text import read_labels, to_arrow

WORDS = np.array("the quick brown fox jumps over twelve lazy dogs".split())


def columns(rows):
    rng = np.random.default_rng(0)
    words = pd.Series(rng.choice(WORDS, rows), dtype="string[pyarrow]")
    prose = pd.Series(map(" ".join, rng.choice(WORDS, (rows, 12))), dtype="string[pyarrow]")
    integers = pd.Series(np.arange(rows))
    return {
        "a few words": words,
        "the same as objects": words.astype(object),
        "the same as categories": words.astype("category"),
        "free text": prose,
        "free text with accents": prose + " café.",
        "UUIDs as text": pd.Series(
            [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(rows)], dtype=words.dtype
        ),
        "distinct integers": integers,
        "distinct JSON": '{"b": "x", "a": ' + integers.astype(words.dtype) + "}",
    }


def read(column):
    return read_labels(to_arrow(column))


if __name__ == "__main__":
    for name, column in columns(int(sys.argv[1]) if sys.argv[1:] else 500_000).items():
        print(f"{name:24} {min(timeit.repeat(partial(read, column), number=1, repeat=3)):.4f}")
