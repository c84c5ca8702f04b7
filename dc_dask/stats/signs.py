"""Sign tests of dependence within one sample. Under independence, half of the trials are hits.

They use only the order of values, so they mean the same when a column trends or its labels turn over.
Rows are in random order, as lines of values with NaN for null. A row takes part in two trials of each round,
so the counts are scaled to those of trials on separate rows.
"""

import numpy as np
from numpy.typing import NDArray

from dc_dask.stats.arrays import Floats
from dc_dask.stats.histograms import runs_of

Signs = NDArray[np.float32]

# More rounds than these hardly steady the counts.
_ROUNDS = 6


def ranks_of(values: Floats) -> Signs:
    """Equal values share the middle of their ranks."""
    order, ranks = values.argsort(), np.empty(len(values), np.float32)
    _, counts = runs_of(values[order])
    ranks[order] = (counts.cumsum() - counts / 2).repeat(counts)
    ranks[np.isnan(values)] = np.nan
    return ranks


def order_signs(lines: NDArray[np.floating]) -> Signs:
    """For each line, whether it rises or falls from one row to another: 1, −1, or 0 for a tie or a null."""
    rows = lines.shape[1]
    wrapped = lines.take(np.arange(-_ROUNDS, rows), axis=1, mode="wrap")
    others = np.stack([wrapped[:, start : start + rows] for start in range(_ROUNDS)], axis=1)
    steps = np.subtract(lines[:, None] > others, lines[:, None] < others, dtype=np.int8)
    return steps.reshape(len(lines), _ROUNDS * rows).astype(np.float32)


def in_order(first: Signs, second: Signs) -> tuple[Floats, Floats]:
    """Kendall's test on every line of `first` against every line of `second`, from their `order_signs`."""
    trials = np.abs(first) @ np.abs(second).T
    return _scaled((trials + first @ second.T) / 2), _scaled(trials)


def among_neighbours(
    leader: Signs, leader_is_label: bool, others: Signs, are_labels: NDArray[np.bool_]
) -> tuple[Floats, Floats, Floats]:
    """For each line of `others`: how often a row is nearer to its neighbour in `leader` than to a random row,
    how often further, and how often it equals neither of the two and is as far from both.
    """
    order = np.argsort(leader, kind="stable")[: np.count_nonzero(~np.isnan(leader))]
    rows, neighbours = order[:-1], order[1:]
    if leader_is_label:
        alike = leader[rows] == leader[neighbours]
        rows, neighbours = rows[alike], neighbours[alike]
    own = others.take(rows, axis=1)
    # Any two labels that differ are equally far apart.
    farthest = np.where(are_labels, 1, np.inf).astype(np.float32)[:, None]
    near = np.minimum(np.abs(own - others.take(neighbours, axis=1)), farthest)
    nearer, further, tied = np.zeros((3, len(others)))
    strangers = np.random.default_rng(0).integers(len(leader) or 1, size=(_ROUNDS, len(rows)))
    for partners in strangers:
        far = np.minimum(np.abs(own - others.take(partners, axis=1)), farthest)
        far[:, (partners == rows) | (partners == neighbours)] = np.nan
        nearer += (near < far).sum(axis=1)
        further += (near > far).sum(axis=1)
        tied += ((near == far) & (near > 0)).sum(axis=1)
    return _scaled(nearer), _scaled(further), _scaled(tied)


def _scaled(counts: NDArray[np.floating]) -> Floats:
    return counts.astype(np.float64) / (2 * _ROUNDS)
