"""Kernel signals: dcMMD on a column, a pair or the whole row, and dcHSIC."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from dc_dask.measures.channels import Channel, ChannelKey
from dc_dask.signals.findings import Finding
from dc_dask.signals.judge import Outcome, Signal, Terms
from dc_dask.stats import decision
from dc_dask.stats.arrays import Floats
from dc_dask.stats.kernel_rule import KernelRule, MakeLaw
from dc_dask.stats.laws import typical_mmd
from dc_dask.stats.tallies import GROUPS, LEVELS, NULL

WHOLE_ROW = "whole row"
_NULL_LEVELS = np.arange(LEVELS) == NULL
_NULL_CELLS = np.logical_or.outer(_NULL_LEVELS[:GROUPS], _NULL_LEVELS[:GROUPS]).ravel()


class Sizes(Struct, frozen=True):
    """A batch against the `tested` rows of a reference, among which all its bad rows may lie."""

    batch: int
    tested: int
    reference: int

    def bad_rows(self, share: float, rows: int | None) -> tuple[float, float]:
        """How many rows of the batch may be bad if the reference is clean, and the other way round."""
        return share * self.batch + (rows or 0), share * self.reference + (rows or 0)

    def tolerance(self, share: float, rows: int | None) -> float:
        return max(share, (rows or 0) / min(self.batch, self.tested))

    def margin(self, share: float, rows: int | None = None) -> decision.Margin:
        in_batch, in_reference = self.bad_rows(share, rows)
        per_row = decision.mmd_sensitivity(self.tested, self.batch)
        moved = max(in_batch / self.batch, in_reference / self.tested)
        return decision.Margin(
            per_row * min(self.batch, self.tested) * moved, per_row * max(in_batch, in_reference)
        )


class MmdSignal(Signal, frozen=True, kw_only=True):
    """With no `law` there are no permutations, and the ceiling alone decides.

    `typical` is the law's, if that is known beforehand. A law is costly, and a typical statistic needs none.
    """

    statistic: float
    sizes: Sizes
    finding: Callable[[], Finding]
    allowance: float = 0.0
    law: MakeLaw | None = None
    typical: float = 0.0

    type: ClassVar[str] = "kernel"

    def run(self, terms: Terms) -> Outcome:
        sizes, share, rows = self.sizes, terms.settings.share_for(self.columns), terms.settings.rows
        rule = _mmd_rule(sizes, share + self.allowance, rows)
        stands_out = self.statistic > rule.margin.total + self.typical
        law = terms.unless_settled(self, self.law) if stands_out else None
        found = rule.decide(self.statistic, terms.level, law, terms.seed)
        return Outcome(
            self.statistic,
            found.threshold,
            found.pvalue,
            found.changed_share,
            sizes.tolerance(share, rows),
            self.finding,
            self.allowance,
        )


@lru_cache(maxsize=16)  # most signals of a check have the same
def _mmd_rule(sizes: Sizes, share: float, rows: int | None) -> KernelRule:
    ceiling = decision.mmd_ceiling(sizes.tested, sizes.batch)
    return KernelRule(sizes.margin(share, rows), sizes.margin(1), ceiling)


@dataclass(frozen=True)
class Kernels:
    """The kernels of several subjects, each of which is a channel or a pair. `usual` is subject × cell.

    A null stands for the `usual` rows' other cells, so that a wave of nulls does not move a kernel.
    """

    subjects: Sequence[Sequence[Channel]]
    usual: Floats

    is_null: ClassVar[NDArray[np.bool_]]

    def lengths(self, shares: Floats) -> Floats:
        """For shares as subject × line × cell, the length of each line's mean features."""
        filled = (shares @ self.is_null)[..., None] * self._stand_ins[:, None]
        filled += shares
        filled[..., self.is_null] = 0
        return np.sqrt(self._squared_lengths(filled))

    def mmds(self, now: Floats, before: Floats, sizes: Sizes) -> tuple[Floats, Floats]:
        """From the two sides' counts, each subject's statistic and its typical value under permutation."""
        n, m = sizes.batch, sizes.tested
        pooled = (now + before) / (n + m)
        moved, mean, stand_in = self.lengths(np.stack([now / n - before / m, pooled, self._stand_ins], 1)).T
        nulls = pooled @ self.is_null
        mean_square = 1 - nulls + nulls * stand_in**2  # the features of any other cell have length 1
        return moved, typical_mmd(np.maximum(mean_square - mean**2, 0), m, n)

    def features(self, subject: int) -> Floats:
        """A line for each cell."""
        features = self._plain_features(*self.subjects[subject])
        features[self.is_null] = self._stand_ins[subject] @ features
        return features

    @cached_property
    def _stand_ins(self) -> Floats:
        present = self.usual * ~self.is_null
        return present / np.maximum(1.0, present.sum(axis=1, keepdims=True))

    def _squared_lengths(self, shares: Floats) -> Floats:
        raise NotImplementedError

    def _plain_features(self, *channels: Channel) -> Floats:
        raise NotImplementedError


class ColumnKernels(Kernels):
    """A cell is a channel's level."""

    is_null = _NULL_LEVELS

    def _squared_lengths(self, shares: Floats) -> Floats:
        means = (channel.embed(own) for (channel,), own in zip(self.subjects, shares, strict=True))
        return np.array([np.vecdot(each, each) for each in means])

    def _plain_features(self, *channels: Channel) -> Floats:
        return channels[0].features()


class PairKernels(Kernels):
    """The cells are the flattened table of two channels' groups."""

    is_null = _NULL_CELLS

    def _squared_lengths(self, shares: Floats) -> Floats:
        down, across = self._group_features
        tables = shares.reshape(len(shares), -1, GROUPS, GROUPS)
        means = (down.mT[:, None] @ tables @ across[:, None]).reshape(shares.shape)
        return np.vecdot(means, means)

    def _plain_features(self, *channels: Channel) -> Floats:
        return np.kron(*(channel.group_features() for channel in channels)).astype(np.float64)

    @cached_property
    def _group_features(self) -> list[Floats]:
        sides = zip(*self.subjects, strict=True)
        return [np.array([channel.group_features() for channel in side]) for side in sides]


def columns_of(members: Iterable[ChannelKey]) -> tuple[str, ...]:
    return tuple({key.column: None for key in members})
