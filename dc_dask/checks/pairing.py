"""Chooses, from the rows set aside, which pairs of channels a check watches."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.checks.layout import Layout
from dc_dask.checks.row_kernel import RowKernel
from dc_dask.measures.encoders import Encoder
from dc_dask.stats.tallies import GROUPS, NULL

Address = tuple[str, int]  # a column, and a channel's place in it

MOST_PAIRS = 200
_MOST_ALIGNED_FOR_DRIFT = 20
_FEWEST_NULLS = 5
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

    # Aligning adds channels, so until it is done they go by address.
    by_name = {encoder.name: encoder for encoder in encoders}
    address = [
        (owner.name, index - plain.first_channel[owner.name]) for index, owner in enumerate(plain.owners)
    ]
    addressed = [[address[first], address[second]] for first, second in pairs]
    addressed += _aligned_pairs(by_name, addressed, names, aside, for_drift=x is None)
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


def link_nulls(layout: Layout, names: Mapping[str, Hashable], aside: pd.DataFrame) -> Layout:
    """Tie each column to the one that is most often null with it.

    A storm empties all of a flight's times at once, and earns each a wide allowance for nulls. A column
    that goes null without its partner is still news.
    """
    firsts = [index for index in sorted(layout.first_channel.values()) if layout.channels[index].paired]
    nulls = _groups(Layout(layout.encoders, _NO_PAIRS, []), names, aside)[firsts] == NULL
    gappy = np.flatnonzero((nulls.sum(axis=1) >= _FEWEST_NULLS) & ~nulls.all(axis=1))
    masks = nulls[gappy].astype(np.float32)
    both = masks @ masks.T
    overlap = both / (np.add.outer(both.diagonal(), both.diagonal()) - both) - np.eye(len(both))
    pairs = {(first, second): index for index, (first, second) in enumerate(layout.pairs.tolist())}
    links = []
    for own, row in zip(gappy, overlap, strict=True):
        if row.max() >= 0.5:
            channel, partner = firsts[own], firsts[gappy[row.argmax()]]
            pair = pairs.setdefault((min(channel, partner), max(channel, partner)), len(pairs))
            links.append([pair, int(channel > partner)])
    return replace(layout, pairs=np.array(list(pairs), np.int64).reshape(-1, 2), null_links=links)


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
    pairs: list[list[Address]],
    names: Mapping[str, Hashable],
    aside: pd.DataFrame,
    for_drift: bool,
) -> list[list[Address]]:
    """Pairs in which thousands of labels, or a vector, are ordered by their partner. Updates `by_name`.

    Without this, 16 arbitrary groups of postcodes would hide that a postcode goes with an income.
    """
    candidates: dict[tuple[str, str], list[Address]] = {}
    for first, second in pairs:
        if by_name[first[0]].can_align or by_name[second[0]].can_align:
            candidates.setdefault((first[0], second[0]), [first, second])
    added = []
    fitting = aside.iloc[: len(aside) * 3 // 4] if for_drift else aside
    for pair in list(candidates.values())[: _MOST_ALIGNED_FOR_DRIFT if for_drift else MOST_PAIRS // 2]:
        encoders, places = [by_name[name] for name, _ in pair], [place for _, place in pair]
        for own, other in ((0, 1), (1, 0)):
            if encoders[own].can_align:
                partner = encoders[other]
                groups = _groups(Layout([partner], _NO_PAIRS, []), names, fitting)[places[other]]
                target = partner.channels[places[other]].group_features(see_nulls=not for_drift)[groups]
                column, measure = fitting[names[encoders[own].name]], f"ordered by {partner.name}"
                encoders[own] = encoders[own].aligned(column, target - target.mean(axis=0), measure)
                places[own] = len(encoders[own].channels) - 1
        if not for_drift or _generalises(encoders, places, names, aside, len(fitting)):
            by_name.update({encoder.name: encoder for encoder in encoders})
            added.append([(encoder.name, place) for encoder, place in zip(encoders, places, strict=True)])
    return added


def _generalises(
    encoders: list[Encoder],
    places: list[int],
    names: Mapping[str, Hashable],
    aside: pd.DataFrame,
    fitted: int,
) -> bool:
    """A batch may hold the very rows that an order was fitted on, so it must hold on other rows too."""
    layout = Layout(encoders, _NO_PAIRS, [])
    members = [places[0], len(encoders[0].channels) + places[1]]
    groups = _groups(layout, names, aside)
    present = (groups[members] != NULL).all(axis=0)
    parts = [groups[:, present & ((np.arange(len(aside)) < fitted) == inside)] for inside in (True, False)]
    if min(part.shape[1] for part in parts) < 100:
        return False
    inside, outside = (_dependence(layout, members, part, see_nulls=False)[0, 1] for part in parts)
    return bool(outside > max(inside / 3, 0.05**2))
