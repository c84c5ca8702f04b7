"""Chooses, from the rows set aside, the pairs of channels and the whole rows that kernels watch."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.measures.channels import Channel, ChannelKey, Codes
from dc_dask.measures.fitting import Drawn
from dc_dask.measures.lags import Lag, choose_lags
from dc_dask.measures.layout import AnyMeasure, Layout, Pair
from dc_dask.measures.measure import Measure
from dc_dask.measures.row_kernel import RowKernel
from dc_dask.measures.times import TimeMeasure
from dc_dask.stats.tallies import GROUPS, NULL

Groups = Mapping[ChannelKey, Codes]
Columns = Mapping[str, pd.Series]

MOST_PAIRS = 200
_MOST_ALIGNED_FOR_DRIFT = 20
_FEWEST_NULLS = 5
# The cost of ranking all pairs is bounded through the features and the rows that it uses.
_RANKING_FEATURES = 600
_RANKING_WORK = 4e8
_RANKING_ROWS = (1000, 4000)
# An order must keep this much of its dependence on rows that it was not fitted on.
_FEWEST_TO_CONFIRM = 100
_KEPT_DEPENDENCE = 1 / 3
_LEAST_DEPENDENCE = 0.05**2


def for_drift(measures: list[AnyMeasure], drawn: Drawn) -> Layout:
    aside = drawn.aside
    members, groups = _members(measures, aside)
    pairs = _strongest_pairs(members, groups, None, MOST_PAIRS)
    by_name = {measure.name: measure for measure in measures}
    rows = len(next(iter(aside.values())))
    fitted = rows * 3 // 4
    fitting = {name: column.iloc[:fitted] for name, column in aside.items()}
    for pair in _alignable(by_name, pairs)[:_MOST_ALIGNED_FOR_DRIFT]:
        aligned, ordered = _aligned(by_name, pair, fitting, see_nulls=False)
        if _generalises(Layout(aligned), ordered, aside, np.arange(rows) < fitted):
            by_name |= {measure.name: measure for measure in aligned}
            pairs.append(ordered)
    blocks = _row_kernels([members], groups, see_nulls=False)
    return Layout(list(by_name.values()), pairs, blocks, lags=_lags(measures, aside))


def for_window(measures: list[AnyMeasure], aside: Columns) -> Layout:
    """Each past batch keeps its table of every pair, so there is only one pair for each channel."""
    members, groups = _members(measures, aside)
    pairs = _strongest_pairs(members, groups, None, 0)
    firsts = [measure.channels[0].key for measure in measures if measure.channels[0].paired]
    null_links = _null_links(firsts, groups)
    for link in null_links:
        if link not in pairs and Pair(link.second, link.first) not in pairs:
            pairs.append(link)
    blocks = _row_kernels([members], groups, see_nulls=False)
    return Layout(measures, pairs, blocks, null_links, lags=_lags(measures, aside), for_window=True)


def for_independence(
    measures: list[AnyMeasure], aside: Columns, x: Collection[str], *, see_nulls: bool
) -> Layout:
    members, groups = _members(measures, aside)
    pairs = _strongest_pairs(members, groups, x, MOST_PAIRS, see_nulls=see_nulls)
    by_name = {measure.name: measure for measure in measures}
    for pair in _alignable(by_name, pairs)[: MOST_PAIRS // 2]:
        aligned, ordered = _aligned(by_name, pair, aside, see_nulls=see_nulls)
        by_name |= {measure.name: measure for measure in aligned}
        pairs.append(ordered)
    sides = [[member for member in members if (member.key.column in x) == in_x] for in_x in (True, False)]
    return Layout(list(by_name.values()), pairs, _row_kernels(sides, groups, see_nulls=see_nulls))


def _lags(measures: list[AnyMeasure], aside: Columns) -> list[Lag]:
    times: list[Measure] = [measure for measure in measures if isinstance(measure, TimeMeasure)]
    if len(times) < 2:
        return []
    return choose_lags(times, {each.name: np.asarray(each.read(aside[each.name])[0]) for each in times})


def _members(measures: list[AnyMeasure], aside: Columns) -> tuple[list[Channel], Groups]:
    pairable = [measure for measure in measures if any(channel.paired for channel in measure.channels)]
    members: list[Channel] = [
        channel for measure in pairable for channel in measure.channels if channel.paired
    ]
    return members, _groups(pairable, aside)


def _groups(measures: Sequence[AnyMeasure], rows: Columns) -> Groups:
    return {
        channel.key: channel.groups_of(cells)
        for measure in measures
        for channel, cells in zip(measure.channels, measure.read(rows[measure.name]), strict=True)
    }


def _row_kernels(sides: list[list[Channel]], groups: Groups, *, see_nulls: bool) -> list[RowKernel]:
    if sum(map(len, sides)) <= 2 or not all(sides):  # a pair's kernel sees all that there is
        return []
    return [RowKernel.fit(side, groups, see_nulls=see_nulls) for side in sides]


def _null_links(keys: list[ChannelKey], groups: Groups) -> list[Pair]:
    """Ties each column to the one that is most often null with it.

    A storm empties all of a flight's times at once, and widens the band of each one's nulls. A column
    that goes null without its partner is still news.
    """
    gappy = [key for key in keys if _FEWEST_NULLS <= np.count_nonzero(groups[key] == NULL) < len(groups[key])]
    if not gappy:
        return []
    masks = np.array([groups[key] == NULL for key in gappy], np.float32)
    both = masks @ masks.T
    overlap = both / (np.add.outer(both.diagonal(), both.diagonal()) - both) - np.eye(len(both))
    return [
        Pair(key, gappy[row.argmax()]) for key, row in zip(gappy, overlap, strict=True) if row.max() >= 1 / 2
    ]


def _strongest_pairs(
    members: list[Channel], groups: Groups, x: Collection[str] | None, most: int, *, see_nulls: bool = False
) -> list[Pair]:
    """The most dependent pairs, after each channel's own best, so that none goes without a partner."""
    if len(members) < 2:
        return []
    if x is None:
        columns = pd.factorize(np.array([member.key.column for member in members], object))[0]
        allowed = columns[:, None] < columns
    else:
        in_x = np.array([member.key.column in x for member in members])
        allowed = in_x[:, None] & ~in_x
    strength = np.where(allowed, _dependence(members, groups, see_nulls), -1)
    partners = np.maximum(strength, strength.T).argmax(axis=1)
    own_best = np.zeros_like(allowed)
    own_best[np.arange(len(members)), partners] = own_best[partners, np.arange(len(members))] = True
    ranking = np.where(allowed, strength + own_best, -1).ravel()
    count = min(int(allowed.sum()), max(most, len(members)))
    chosen = np.argpartition(-ranking, count - 1)[:count]
    chosen = chosen[np.lexsort((chosen, -strength.ravel()[chosen]))]
    firsts, seconds = np.divmod(chosen, len(members))
    return [
        Pair(members[first].key, members[second].key) for first, second in zip(firsts, seconds, strict=True)
    ]


def _dependence(members: Sequence[Channel], groups: Groups, see_nulls: bool) -> NDArray[np.float32]:
    """Squared HSIC of every two members."""
    rank = int(np.clip(_RANKING_FEATURES // len(members), 2, GROUPS))
    rows = int(np.clip(_RANKING_WORK / (rank * len(members)) ** 2, *_RANKING_ROWS))
    scores = []
    for member in members:
        cells = groups[member.key][:rows]
        shares = np.bincount(cells, minlength=GROUPS) / len(cells)
        features = member.group_features(see_nulls=see_nulls)
        centred = features - shares @ features
        leading = np.linalg.eigh(centred.T * shares @ centred)[1][:, -rank:]
        scores.append((centred @ leading).T.astype(np.float32)[:, cells])
    stacked = np.vstack(scores)
    products = np.square(stacked @ stacked.T / stacked.shape[1])
    return products.reshape(len(members), rank, len(members), rank).sum(axis=1).sum(axis=2)


def _alignable(by_name: Mapping[str, AnyMeasure], pairs: list[Pair]) -> list[Pair]:
    """The strongest pair of any two columns of which one has thousands of labels, or is a vector."""
    strongest: dict[tuple[str, str], Pair] = {}
    for pair in pairs:
        if any(by_name[name].can_align for name in pair.columns):
            strongest.setdefault(pair.columns, pair)
    return list(strongest.values())


def _aligned(
    by_name: Mapping[str, AnyMeasure], pair: Pair, rows: Columns, *, see_nulls: bool
) -> tuple[list[AnyMeasure], Pair]:
    """The pair's measures with channels that are ordered by their partners, and the pair of those.

    Without this, 16 arbitrary groups of postcodes would hide that a postcode goes with an income.
    """
    measures, keys = [by_name[name] for name in pair.columns], list(pair)
    for own, other in ((0, 1), (1, 0)):
        if measures[own].can_align:
            partner = Layout([measures[other]]).channels[keys[other]]
            target = partner.group_features(see_nulls=see_nulls)[
                _groups([measures[other]], rows)[partner.key]
            ]
            aspect = f"ordered by {partner.key.column}"
            measures[own] = measures[own].aligned(
                rows[keys[own].column], target - target.mean(axis=0), aspect
            )
            keys[own] = ChannelKey(keys[own].column, aspect)
    return measures, Pair(*keys)


def _generalises(layout: Layout, pair: Pair, aside: Columns, is_fitted: NDArray[np.bool_]) -> bool:
    """A batch may hold the very rows that an order was fitted on, so it must hold on other rows too."""
    groups = _groups(layout.measures, aside)
    present = (groups[pair.first] != NULL) & (groups[pair.second] != NULL)
    parts = [present & is_fitted, present & ~is_fitted]
    if min(np.count_nonzero(part) for part in parts) < _FEWEST_TO_CONFIRM:
        return False
    members = [layout.channels[key] for key in pair]
    inside, outside = (
        _dependence(members, {key: groups[key][part] for key in pair}, False)[0, 1] for part in parts
    )
    return bool(outside > max(_KEPT_DEPENDENCE * inside, _LEAST_DEPENDENCE))
