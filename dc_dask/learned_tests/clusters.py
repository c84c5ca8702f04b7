"""Turns rows that come in clusters into one row for each cluster, since only clusters are independent.

There are two views. One random row of each cluster keeps the distribution of rows. The mean and spread of
several rows are steadier, but take equally many from each cluster, or else sizes alone would differ.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from dask.base import is_dask_collection

from dc_dask.execution.graph import Graph
from dc_dask.kernel_tests.arithmetic.arrays import Indices, Matrix
from dc_dask.kernel_tests.arithmetic.permutations import Purpose, generator
from dc_dask.kernel_tests.graphs.inputs import NumericInput, partition_lengths
from dc_dask.kernel_tests.graphs.pairing import is_reordered
from dc_dask.kernel_tests.options import Options
from dc_dask.learned_tests.reading import Samples, rows_at
from dc_dask.stats.tallies import scramble

MOST_AVERAGED = 32
# So many rows are averaged that at most this share of the clusters is too small, and left out of that view.
TOO_SMALL_SHARE = 0.25
AVERAGED_CELLS = 2**24
MAX_CELLS = 2**27


def cluster_views(samples: Samples, groups: Sequence[Any], options: Options) -> list[Samples]:
    members = [
        _members(labels, sample, index, options)
        for index, (labels, sample) in enumerate(zip(groups, samples, strict=True))
    ]
    sizes = [np.bincount(own["cluster"]) for own in members]
    cells = sum(len(own) * side.width for own, sample in zip(sizes, samples, strict=True) for side in sample)
    if cells > MAX_CELLS:
        raise ValueError(
            f"One row of each cluster makes {cells:,} values, and the limit is {MAX_CELLS:,}. "
            "Test some of the clusters, or keep one row of each and leave out groups."
        )
    if not all(map(len, sizes)):
        return [samples]  # which is refused for want of rows
    common = min(int(np.quantile(own, TOO_SMALL_SHARE, method="lower")) for own in sizes)
    averaged = max(1, min(common, AVERAGED_CELLS // cells))
    chosen = [own[own["turn"] < averaged] for own in members]
    rows = rows_at(samples, [own["position"].to_numpy() for own in chosen], options.progress)
    singles, summaries = [], []
    for sample, drawn, own, size in zip(samples, rows, chosen, sizes, strict=True):
        is_first, is_full = own["turn"].to_numpy() == 0, size[own["cluster"]] >= averaged
        singles.append(_view(sample, [side[is_first] for side in drawn]))
        if averaged > 1:
            summaries.append(_view(sample, [_summary(side[is_full], averaged) for side in drawn]))
    return [singles, summaries] if summaries else [singles]


def _view(sample: tuple[NumericInput, ...], sides: list[Matrix]) -> tuple[NumericInput, ...]:
    return tuple(NumericInput.in_memory(side.name, rows) for side, rows in zip(sample, sides, strict=True))


def _summary(rows: Matrix, averaged: int) -> Matrix:
    by_cluster = rows.reshape(-1, averaged, rows.shape[1]).astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        # Measured from a row of its own, a constant cluster has no spread, where rounding would leave some.
        first, steps = by_cluster[:, 0], by_cluster - by_cluster[:, :1]
        return np.hstack([first + steps.mean(axis=1), np.abs(steps).mean(axis=1)])


def _members(labels: Any, sample: tuple[NumericInput, ...], index: int, options: Options) -> pd.DataFrame:
    """The `position` of some random rows of each `cluster`, cluster by cluster, and the `turn` of each."""
    is_lazy = is_dask_collection(labels)
    if getattr(labels, "ndim", None) != 1 and (is_lazy or np.ndim(labels) != 1):
        raise ValueError(f"groups must be 1-D, with the cluster of each row of {sample[0].name}.")
    partitions = list(labels.to_delayed()) if is_lazy else []
    if any(map(is_reordered, [partitions, *(side.partitions for side in sample)])):
        raise ValueError(
            "After a merge, sort or shuffle, each read may have another order, and groups would not match "
            "their rows. Call table.persist() first, and take the rows and groups from its result."
        )

    lengths = partition_lengths(partitions, "groups", options.progress) if is_lazy else [len(labels)]
    if sum(lengths) != len(sample[0]):
        raise ValueError(
            f"groups has {sum(lengths):,} labels for the {len(sample[0]):,} rows of {sample[0].name}."
        )
    salt = generator(options.seed, Purpose.DEAL, index).integers(2**63, dtype=np.uint64)
    if is_lazy:
        graph, starts = Graph(), np.cumsum([0, *lengths]).tolist()
        drawn = [
            graph.task("draw-members", _draw, graph.partition(partitions, part), starts[part], salt)
            for part in range(len(partitions))
        ]
        members = graph.compute(graph.reduce("merge-members", drawn, _first_few), progress=options.progress)
    else:
        members = _draw(labels, 0, salt)
    members = members.assign(cluster=pd.factorize(members["label"])[0]).sort_values("cluster", kind="stable")
    return members.assign(turn=members.groupby("cluster").cumcount())


def _draw(labels: Any, start: int, salt: np.uint64) -> pd.DataFrame:
    own = pd.Series(labels).reset_index(drop=True)
    if own.isna().any():
        raise ValueError("groups has missing labels. Give each such row a cluster, of its own if need be.")
    positions: Indices = np.arange(start, start + len(own))
    keys = scramble(positions.astype(np.uint64) + salt)
    return _first_few(pd.DataFrame({"label": own, "position": positions, "key": keys}))


def _first_few(*parts: pd.DataFrame) -> pd.DataFrame:
    """Each cluster's rows with the smallest random keys, in the order of those."""
    joined = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    return joined.sort_values("key").groupby("label", sort=False, observed=True).head(MOST_AVERAGED)
