"""Searches a table of groups for the set of cells that stands out most.

The set is chosen on the tested rows, so its p-value is multiplied by the number of sets that could have been.
That number depends only on the grids, so bad rows gain nothing by steering the choice.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dc_dask.stats import fisher
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS

# Numbers are cut into so many equal runs of their inner groups. The outer two join their neighbours.
RUNS = (2, 3, 4, 6, 12)
_TABLES_TRIED = 2
_INNER_GROUPS = GROUPS - FIRST_VALUE - 2


@dataclass(frozen=True)
class Grids:
    """Ways to merge a channel's groups into cells. `cells` is cell × group, and `members` grid × cell.

    A stack of them has a first axis for the channel, and is padded with grids that are not real.
    """

    cells: Floats
    members: Floats
    is_real: NDArray[np.bool_]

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
        return cls(np.vstack(distinct).astype(np.float64), members, np.ones(len(distinct), bool))

    @classmethod
    def stack(cls, channels: Sequence[Grids]) -> Self:
        shapes = [each.members.shape for each in channels]
        most_grids, most_cells = map(max, zip(*shapes, strict=True))
        cells = np.zeros((len(channels), most_cells, GROUPS))
        members = np.zeros((len(channels), most_grids, most_cells))
        for line, (own, (grid_count, cell_count)) in enumerate(zip(channels, shapes, strict=True)):
            cells[line, :cell_count], members[line, :grid_count, :cell_count] = own.cells, own.members
        return cls(cells, members, np.arange(most_grids) < np.array(shapes)[:, :1])

    def take(self, lines: Sequence[int]) -> Grids:
        """Some channels of a stack."""
        at = np.array(lines)
        return Grids(self.cells[at], self.members[at], self.is_real[at])

    @property
    def sizes(self) -> Floats:
        return self.members.sum(axis=-1)


ONE_CELL = Grids(np.ones((1, 1)), np.ones((1, 1)), np.ones(1, bool))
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


def promising(tables: Floats, log_rivals: Floats) -> list[list[int]]:
    """In each line of tables, of those that stand out: the surest, and those that resist most bad rows."""
    plain = fisher.log_tails(tables.reshape(-1, 4)).reshape(log_rivals.shape) + log_rivals
    chosen: list[list[int]] = [[] for _ in plain]
    if len(lines := np.flatnonzero(plain.min(axis=1) < 0)):
        stands_out, (a, b, c, d) = plain[lines] < 0, np.moveaxis(tables[lines], -1, 0)
        ranked = np.where(stands_out, [plain[lines], b * c - a * d], np.inf)
        surest, sturdiest = ranked.argsort(kind="stable")[..., :_TABLES_TRIED].tolist()
        for line, first, second in zip(lines.tolist(), surest, sturdiest, strict=True):
            chosen[line] = [grid for grid in sorted({*first, *second}) if plain[line, grid] < 0]
    return chosen


def risen_cells(batch: Floats, reference: Floats, down: Grids, across: Grids) -> Rises:
    """Of one table on each side, or of a stack of them. Grids that are not real have endless rivals."""
    n, m = (table.sum(axis=(-2, -1), keepdims=True) for table in (batch, reference))
    now, before = (down.cells @ table @ across.cells.mT for table in (batch, reference))
    rose = now * m > before * n
    hits, usual = (down.members @ (side * rose) @ across.members.mT for side in (now, before))
    is_real = down.is_real[..., None] & across.is_real[..., None, :]
    cells = np.where(is_real, down.sizes[..., None] * across.sizes[..., None, :], np.inf)
    log_rivals = math.log(2) * cells + np.log(is_real.sum(axis=(-2, -1), keepdims=True))
    return Rises(*(each.reshape(*each.shape[:-2], -1) for each in (hits, usual, log_rivals)))


def linked_cells(table: Floats, down: Grids, across: Grids) -> Links:
    """Each side's set in turn answers the other's, starting from every cell of the first side."""
    rows, joint = table.sum(), down.cells @ table @ across.cells.T
    in_first, in_second = down.cells @ table.sum(axis=1), across.cells @ table.sum(axis=0)
    excess = joint - np.outer(in_first, in_second) / max(1.0, rows)
    # The axes are the start, the grid down, the grid across, and the cells of one side.
    seconds = (excess > 0)[:, None, None, :] * across.members
    firsts = (_product(seconds, excess.T) > 0) * down.members[:, None, :]
    seconds = (_product(firsts, excess) > 0) * across.members
    answers = np.maximum(_product(seconds, excess.T), 0) * down.members[:, None, :]
    best = answers.sum(axis=-1, keepdims=True).argmax(axis=0, keepdims=True)
    first, second = (np.take_along_axis(side, best, axis=0)[0] for side in (answers > 0, seconds))
    both, x, y = np.vecdot(first @ joint, second), first @ in_first, second @ in_second
    tables = np.stack([both, x - both, y - both, rows - x - y + both], axis=-1).reshape(-1, 4)
    log_rivals = math.log(2) * np.add.outer(down.sizes, across.sizes) + math.log(both.size)
    return Links(tables, log_rivals.ravel())


def _product(stacked: Floats, matrix: Floats) -> Floats:
    """`stacked @ matrix` as one large product, where NumPy would make hundreds of small ones."""
    lines = stacked.shape[:-1]
    return (stacked.reshape(math.prod(lines), len(matrix)) @ matrix).reshape(*lines, matrix.shape[1])
