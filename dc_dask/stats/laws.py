"""Permutation laws of kernel statistics. Rows in the same cell are alike, so counts are all that is drawn."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dc_dask.stats.arrays import Floats

Counts = NDArray[np.number]

# Past this the ceiling is as good as permutations, and the samplers lose accuracy.
_MOST_ROWS = 10**8
_CELLS_AT_ONCE = 2_000_000
# Dealing row by row is the quicker way to draw counts when cells hold few rows and the table is small.
_FEW_ROWS_A_CELL = 15
_MOST_ROWS_DEALT = 10**6


@dataclass(frozen=True)
class Law:
    """A statistic's law under permutation: its root mean square, and a way to draw from it."""

    typical: float
    draw: Callable[[int, np.random.Generator], Floats]
    most_at_once: int = 4096


def mmd_law(reference: Counts, batch: Counts, features: Floats) -> Law | None:
    """`features` has a row for each cell that the two samples count."""
    pooled = (reference + batch).astype(np.int64)
    pooled, features = pooled[pooled > 0], features[pooled > 0]
    total, smaller = int(pooled.sum()), int(min(reference.sum(), batch.sum()))
    if total > _MOST_ROWS:
        return None
    centred = features - pooled @ features / total
    scale = total / (smaller * (total - smaller))
    by_row = smaller < _FEW_ROWS_A_CELL * len(pooled) and total < _MOST_ROWS_DEALT

    def draw(count: int, rng: np.random.Generator) -> Floats:
        dealt = rng.multivariate_hypergeometric(
            pooled, smaller, count, method="count" if by_row else "marginals"
        )
        return scale * np.linalg.norm(dealt.astype(np.float64) @ centred, axis=1)

    variance = pooled @ np.square(centred).sum(axis=1) / total
    typical = float(typical_mmd(variance, smaller, total - smaller))
    return Law(typical, draw, max(8, _CELLS_AT_ONCE // len(pooled)))


def typical_mmd(variance: Floats, m: int, n: int) -> Floats:
    """Its root mean square under permutation, from the variance of the features over both samples."""
    return np.sqrt(variance * (1 / m + 1 / n) * (m + n) / (m + n - 1))


def row_mmd_law(features: Floats, batch_rows: int) -> Law | None:
    """`features` has a line for each row of both samples."""
    in_batch = (np.arange(len(features)) < batch_rows).astype(np.int64)
    return mmd_law(1 - in_batch, in_batch, features)


def table_hsic_law(table: Counts, first: Floats, second: Floats) -> Law | None:
    """`first` and `second` are the centred features of the table's rows and columns."""
    down, across = table.sum(axis=1, dtype=np.int64), table.sum(axis=0, dtype=np.int64)
    rows = int(down.sum())
    if rows > _MOST_ROWS:
        return None

    def draw(count: int, rng: np.random.Generator) -> Floats:
        from scipy.stats import random_table

        tables = random_table.rvs(down[down > 0], across[across > 0], size=count, random_state=rng)
        return np.linalg.norm(first[down > 0].T @ tables @ second[across > 0], axis=(1, 2)) / rows

    spreads = float(down @ np.square(first).sum(axis=1)) * float(across @ np.square(second).sum(axis=1))
    return Law(math.sqrt(spreads / (rows - 1)) / rows, draw)


def row_hsic_law(first: Floats, second: Floats) -> Law:
    """`first` and `second` are the features of each row's two sides."""
    rows = len(first)
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)

    def draw(count: int, rng: np.random.Generator) -> Floats:
        return np.array([np.linalg.norm(first.T @ rng.permutation(second)) for _ in range(count)]) / rows

    return Law(math.sqrt(np.square(first).sum() * np.square(second).sum() / (rows - 1)) / rows, draw)


def in_canonical_order(groups: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The rows sorted, so that the permutations drawn don't depend on the order in which they came."""
    as_texts = np.ascontiguousarray(groups.T).view(f"S{len(groups)}")  # one sort, and not one a channel
    return groups.take(as_texts.ravel().argsort(), axis=1)
