"""Chooses the links that a window watches: relationships that are strong within each batch."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from dc_dask.measures.channels import Cells, ChannelKey, LabelCells
from dc_dask.measures.layout import Link, Pair
from dc_dask.stats import signs
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import NULL

_LINKS_A_CHANNEL = 2
_MOST_LINKS = 400
# A link that is weaker, or less sure, could not be seen to break.
_LEAST_AGREEMENT = 0.6
_FEWEST_STANDARD_ERRORS = 4
_MOST_ROWS = 4096
_MOST_CELLS = 2**19
_MOST_LEADERS = 64
# Kendall's test is the steadier, so it is chosen unless neighbours are clearly more telling.
_ORDER_BONUS = 1.2


def link_values(cells: Cells, rows: NDArray[np.intp]) -> Floats:
    """Some rows as the sign tests take them. A label stands as part of its hash."""
    if isinstance(cells, LabelCells):
        values = np.where(cells.levels == NULL, np.nan, cells.hashes >> np.uint64(11))
        return np.append(values, np.nan)[cells.labels.indices[rows]]
    values = cells.take(rows) + 0.0
    return np.where(np.isinf(values), np.nan, values)


def choose_links(cells: Mapping[ChannelKey, Cells], batches: NDArray[np.integer]) -> list[Link]:
    """`cells` are those of a sample in random order, and `batches` has each row's batch."""
    keys = list(cells)
    if len(keys) < 2:
        return []
    are_labels = np.array([isinstance(cells[key], LabelCells) for key in keys])
    leaders = np.argsort(~are_labels, kind="stable")[:_MOST_LEADERS]
    order, neighbours = np.zeros((2, 2, len(keys), len(keys)), np.float32)
    budget = min(_MOST_ROWS, _MOST_CELLS // len(keys))
    for batch in dict.fromkeys(batches.tolist()):
        rows = np.flatnonzero(batches == batch)[:budget]
        ranks = np.array([signs.ranks_of(link_values(cells[key], rows)) for key in keys])
        steps = signs.order_signs(np.where(are_labels[:, None], 0, ranks))
        order += signs.in_order(steps, steps)
        for leader in leaders:
            nearer, further, _ = signs.among_neighbours(ranks[leader], are_labels[leader], ranks, are_labels)
            neighbours[:, leader] += nearer, nearer + further
        if (budget := budget - len(rows)) <= 0:
            break

    by_order = _ORDER_BONUS * _strength(np.maximum(order[0], order[1] - order[0]), order[1])
    by_neighbours = _strength(*neighbours)
    columns = np.unique([key.column for key in keys], return_inverse=True)[1]
    strength = np.where(columns[:, None] != columns, np.maximum(by_order, by_neighbours), 0)
    either_way = np.maximum(strength, strength.T)
    partners = np.argsort(-either_way, axis=1, kind="stable")[:, :_LINKS_A_CHANNEL]
    links: dict[Link, None] = {}
    for best in partners.T:
        for own, other in enumerate(best):
            first, second = sorted((own, other))
            if strength[second, first] > strength[first, second]:
                first, second = second, first
            if strength[first, second]:
                is_order = by_order[first, second] >= by_neighbours[first, second]
                links[Link("order" if is_order else "neighbours", Pair(keys[first], keys[second]))] = None
    return list(links)[:_MOST_LINKS]


def _strength(hits: NDArray[np.floating], trials: NDArray[np.floating]) -> NDArray[np.floating]:
    """By how many standard errors the hits exceed chance; 0 if too few."""
    errors = (2 * hits - trials) / np.sqrt(np.maximum(trials, 1))
    return np.where((hits >= _LEAST_AGREEMENT * trials) & (errors >= _FEWEST_STANDARD_ERRORS), errors, 0)
