"""Learns from past batches how much each signal varies for innocent reasons."""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dc_dask.checks.drift_signals import Comparison, Family
from dc_dask.checks.summary import Summary
from dc_dask.scanning.batches import NO_BATCH

SHORT_HISTORY = 30
_ALPHA = 0.05
_FEWEST_TO_COMPARE = 6


@dataclass(frozen=True)
class Unusual:
    """A past batch that stands far outside the rest, in the signal where it stands furthest."""

    batch: str
    signal: str
    changed_share: float
    others_reached: float
    left_out: bool


@dataclass(frozen=True)
class History:
    """For each signal in turn: the largest changed share of a good past batch, and its allowance."""

    unit: str
    batches: list[str]
    reached: NDArray[np.float64]
    reached_by: NDArray[np.int64]
    allowances: NDArray[np.float64]
    unusual: list[Unusual]

    @classmethod
    def learn(cls, family: Family, past: dict[str, Summary], stretch: float, unit: str) -> Self:
        whole = reduce(operator.add, past.values())
        batches = sorted(past.keys() - {NO_BATCH})
        if len(batches) < 2:
            raise ValueError(
                f"`batch_by` finds {len(batches)} past {'batch' if batches else 'batches'} in the reference, "
                "and variation shows only between two or more. Give a longer history or a shorter `period`."
            )
        shares = np.array(
            [
                Comparison(family, past[name], whole.without(past[name]), stretch).changed_shares(_ALPHA)
                for name in batches
            ]
        )
        order = np.argsort(-shares, axis=0, kind="stable")
        ranked = np.take_along_axis(shares, order, axis=0)
        apart = _count_apart(ranked)
        # What happened once is taken for an accident; what recurred, such as snow, for the way things are.
        rank, slots = (apart == 1).astype(int), np.arange(shares.shape[1])
        reached = ranked[rank, slots]

        unusual: dict[str, Unusual] = {}
        for slot in sorted(
            np.flatnonzero(apart), key=lambda slot: (family.slots[slot].scope != "column", -ranked[0, slot])
        ):
            for index in order[: apart[slot], slot]:
                found = float(shares[index, slot]), float(ranked[apart[slot], slot]), bool(apart[slot] == 1)
                unusual.setdefault(batches[index], Unusual(batches[index], family.slots[slot].name, *found))
        return cls(
            unit,
            batches,
            reached,
            order[rank, slots],
            _allowances(reached, len(batches)),
            list(unusual.values()),
        )

    @property
    def units(self) -> str:
        return self.unit + ("es" if self.unit == "batch" else "s")


def _allowances(reached: NDArray[np.float64], batches: int) -> NDArray[np.float64]:
    """A record is soon broken, a small one by a larger factor and one from a short history sooner."""
    headroom = np.clip(2 / np.sqrt(batches), 0.2, 0.5)
    return reached + headroom * np.sqrt(reached) * (1 - reached)


def _count_apart(ranked: NDArray[np.float64]) -> NDArray[np.intp]:
    """For each signal, how many batches lie above a wide gap in its falling shares."""
    apart = np.zeros(ranked.shape[1], np.intp)
    if len(ranked) >= _FEWEST_TO_COMPARE:
        for count in range(max(2, len(ranked) // 20), 0, -1):
            apart[ranked[count - 1] > 2.5 * ranked[count] + 0.1] = count
    return apart
