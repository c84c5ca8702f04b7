"""Searches a table of groups for the set of cells that stands out most.

The set is chosen on the tested rows, so its p-value is multiplied by the number of sets that could have been.
That number depends only on the grids, so bad rows gain nothing by steering the choice.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dc_dask.stats import fisher
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS

Floats = NDArray[np.float64]

# Numbers are cut into so many equal runs of their inner groups. The outer two join their neighbours.
RUNS = (2, 3, 4, 6, 12)
_TABLES_TRIED = 2
_INNER_GROUPS = GROUPS - FIRST_VALUE - 2


@dataclass(frozen=True)
class Grids:
    """Ways to merge a channel's groups into cells. `cells` is cell × group, and `members` grid × cell."""

    cells: Floats
    members: Floats

    @classmethod
    def of(cls, is_used: NDArray[np.bool_], ordered: bool) -> Self:
        """Groups that are not used belong to no cell."""
        groups = np.arange(GROUPS)
        inner = (groups - FIRST_VALUE - 1).clip(0, _INNER_GROUPS - 1)
        merges = [
            np.where(groups < FIRST_VALUE, groups, FIRST_VALUE + inner * runs // _INNER_GROUPS)
            for runs in RUNS
        ]
        grids = [
            (np.unique(own[is_used])[:, None] == own) & is_used for own in (merges if ordered else [groups])
        ]
        distinct = list({grid.tobytes(): grid for grid in grids}.values())
        members = np.repeat(np.eye(len(distinct)), list(map(len, distinct)), axis=1)
        return cls(np.vstack(distinct).astype(np.float64), members)

    @property
    def sizes(self) -> Floats:
        return self.members.sum(axis=1)


ONE_CELL = Grids(np.ones((1, 1)), np.ones((1, 1)))
"""The second axis of a single column's table."""


class Rises(NamedTuple):
    """For each two grids, the rows in the cells that rose, and the logarithm of the number of rival sets."""

    hits: Floats
    usual: Floats
    log_rivals: Floats


class Links(NamedTuple):
    """For each two grids, the table (a, b, c, d) of a set of cells on each side; and the rivals, as above."""

    tables: Floats
    log_rivals: Floats


def promising(tables: Floats, log_rivals: Floats) -> list[int]:
    """Of the tables that stand out at all: the surest, and those that hold against most bad rows."""
    plain = fisher.log_tails(tables) + log_rivals
    if plain.min() >= 0:
        return []
    standing, (a, b, c, d) = np.flatnonzero(plain < 0), tables[plain < 0].T
    orders = (np.argsort(key, kind="stable")[:_TABLES_TRIED] for key in (plain[standing], b * c - a * d))
    return standing[np.union1d(*orders)].tolist()


def risen_cells(batch: Floats, reference: Floats, down: Grids, across: Grids) -> Rises:
    now, before = (down.cells @ table @ across.cells.T for table in (batch, reference))
    rose = now * reference.sum() > before * batch.sum()
    hits, usual = (down.members @ (side * rose) @ across.members.T for side in (now, before))
    log_rivals = math.log(2) * np.outer(down.sizes, across.sizes) + math.log(hits.size)
    return Rises(hits.ravel(), usual.ravel(), log_rivals.ravel())


def linked_cells(table: Floats, down: Grids, across: Grids) -> Links:
    """Each side's set in turn answers the other's, starting from every cell of the first side."""
    rows, joint = table.sum(), down.cells @ table @ across.cells.T
    in_first, in_second = down.cells @ table.sum(axis=1), across.cells @ table.sum(axis=0)
    excess = joint - np.outer(in_first, in_second) / max(1.0, rows)
    # The axes are the start, the grid down, the grid across, and the cells of one side.
    seconds = (excess > 0)[:, None, None, :] * across.members
    firsts = (seconds @ excess.T > 0) * down.members[:, None, :]
    seconds = (firsts @ excess > 0) * across.members
    answers = (seconds @ excess.T).clip(0) * down.members[:, None, :]
    best = answers.sum(axis=-1, keepdims=True).argmax(axis=0, keepdims=True)
    first, second = (np.take_along_axis(side, best, axis=0)[0] for side in (answers > 0, seconds))
    both, x, y = np.vecdot(first @ joint, second), first @ in_first, second @ in_second
    tables = np.stack([both, x - both, y - both, rows - x - y + both], axis=-1).reshape(-1, 4)
    log_rivals = math.log(2) * np.add.outer(down.sizes, across.sizes) + math.log(both.size)
    return Links(tables, log_rivals.ravel())
