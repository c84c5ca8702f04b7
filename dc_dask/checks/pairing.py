"""Chooses, from the rows set aside, which pairs of channels a check watches."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.checks.layout import Layout
from dc_dask.checks.row_kernel import RowKernel
from dc_dask.core.tallies import GROUPS
from dc_dask.tables.encoders import Encoder

MOST_PAIRS = 200
_MOST_ALIGNED = {"drift": 20, "independence": 100}
_NO_PAIRS = np.zeros((0, 2), np.int64)


def lay_out(
    encoders: list[Encoder], names: Mapping[str, Hashable], aside: pd.DataFrame, x: set[str] | None
) -> Layout:
    """For drift if `x` is None; otherwise for the independence of the columns in `x` from the others."""
    plain = Layout(encoders, _NO_PAIRS, [])
    groups = _groups(plain, names, aside)
    members = [index for index, channel in enumerate(plain.channels) if channel.paired]
    pairs = _strongest_pairs(plain, members, groups, x)
    if not pairs:
        return plain

    # Aligning adds channels, so until it is done a channel goes by its column and its place in it.
    by_name = {encoder.name: encoder for encoder in encoders}
    address = [
        (owner.name, index - plain.first_channel[owner.name]) for index, owner in enumerate(plain.owners)
    ]
    addressed = [[address[first], address[second]] for first, second in pairs]
    addressed += _aligned_pairs(by_name, addressed, names, aside, x)
    full = Layout(list(by_name.values()), _NO_PAIRS, [])
    moved = [full.first_channel[name] + place for name, place in address]
    indices = np.array(
        [[full.first_channel[name] + place for name, place in pair] for pair in addressed], np.int64
    )

    sides = (
        [members]
        if x is None
        else [[m for m in members if (address[m][0] in x) == side] for side in (True, False)]
    )
    blocks = []
    if len(members) > 2:
        spread = np.zeros((len(full.channels), groups.shape[1]), np.uint8)
        spread[moved] = groups
        blocks = [
            RowKernel.fit(full.channels, [moved[m] for m in side], spread, x is not None) for side in sides
        ]
    return Layout(full.encoders, indices, blocks)


def _groups(layout: Layout, names: Mapping[str, Hashable], rows: pd.DataFrame) -> NDArray[np.uint8]:
    groups = layout.summarize(names, rows, keep_rows=True).groups
    assert groups is not None
    return groups


def _strongest_pairs(
    layout: Layout, members: list[int], groups: NDArray[np.uint8], x: set[str] | None
) -> list[tuple[int, int]]:
    """The most dependent pairs, after each channel's own best, so that none goes without a partner."""
    if len(members) < 2:
        return []
    owners = np.array([layout.first_channel[layout.owners[member].name] for member in members])
    if x is None:
        allowed = owners[:, None] < owners
    else:
        in_x = np.array([layout.owners[member].name in x for member in members])
        allowed = in_x[:, None] & ~in_x
    strength = np.where(allowed, _dependence(layout, members, groups, see_nulls=x is not None), -1)
    partners = np.maximum(strength, strength.T).argmax(axis=1)
    own_best = np.zeros_like(allowed)
    own_best[np.arange(len(members)), partners] = own_best[partners, np.arange(len(members))] = True
    ranking = np.where(allowed, strength + own_best, -1).ravel()
    count = min(int(allowed.sum()), max(MOST_PAIRS, len(members)))
    chosen = np.argpartition(-ranking, count - 1)[:count]
    chosen = chosen[np.lexsort((chosen, -strength.ravel()[chosen]))]
    return [
        (members[first], members[second])
        for first, second in zip(*np.divmod(chosen, len(members)), strict=True)
    ]


def _dependence(
    layout: Layout, members: list[int], groups: NDArray[np.uint8], see_nulls: bool
) -> NDArray[np.float32]:
    """Squared HSIC of every two members. Wide tables get fewer features and rows, to bound the cost."""
    rank = int(np.clip(600 // len(members), 2, GROUPS))
    rows = int(np.clip(4e8 / (rank * len(members)) ** 2, 1000, 4000))
    scores = []
    for member in members:
        cells = groups[member, :rows]
        shares = np.bincount(cells, minlength=GROUPS) / len(cells)
        features = layout.channels[member].group_features(see_nulls=see_nulls)
        centred = features - shares @ features
        leading = np.linalg.eigh(centred.T * shares @ centred)[1][:, -rank:]
        scores.append((centred @ leading).T.astype(np.float32)[:, cells])
    stacked = np.vstack(scores)
    products = np.square(stacked @ stacked.T / stacked.shape[1])
    return products.reshape(len(members), rank, len(members), rank).sum(axis=1).sum(axis=2)


def _aligned_pairs(
    by_name: dict[str, Encoder],
    pairs: list[list[tuple[str, int]]],
    names: Mapping[str, Hashable],
    aside: pd.DataFrame,
    x: set[str] | None,
) -> list[list[tuple[str, int]]]:
    """Pairs in which thousands of labels, or a vector, are ordered by their partner. Updates `by_name`.

    Without this, 16 arbitrary groups of postcodes would hide that a postcode goes with an income.
    """
    added: list[list[tuple[str, int]]] = []
    tried = set()
    for pair in pairs:
        columns = (pair[0][0], pair[1][0])
        if columns in tried or len(added) >= _MOST_ALIGNED["drift" if x is None else "independence"]:
            continue
        tried.add(columns)
        aligned = list(pair)
        for own in (0, 1):
            name, (partner, place) = columns[own], aligned[1 - own]
            if by_name[name].can_align:
                groups = _groups(Layout([by_name[partner]], _NO_PAIRS, []), names, aside)[place]
                target = by_name[partner].channels[place].group_features(see_nulls=x is not None)[groups]
                # A drift check may meet these very rows again, so it trusts only labels that recur.
                least = 3 if x is None else 1
                centred = target - target.mean(axis=0)
                by_name[name] = by_name[name].aligned(
                    aside[names[name]], centred, f"ordered by {partner}", least
                )
                aligned[own] = (name, len(by_name[name].channels) - 1)
        if aligned != pair:
            added.append(aligned)
    return added
