"""Kernel signals: dcMMD on a column, a pair or the whole row, and dcHSIC."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from dc_dask.measures.channels import Channel, ChannelKey, Floats
from dc_dask.signals.findings import Finding
from dc_dask.signals.judge import Outcome, Signal, Terms
from dc_dask.stats import decision
from dc_dask.stats.kernel_rule import KernelRule, MakeLaw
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
    """With no `law` there are no permutations, and the ceiling alone decides."""

    statistic: float
    sizes: Sizes
    finding: Callable[[], Finding]
    allowance: float = 0.0
    law: MakeLaw | None = None

    type: ClassVar[str] = "kernel"

    def run(self, terms: Terms) -> Outcome:
        sizes, share, rows = self.sizes, terms.settings.share_for(self.columns), terms.settings.rows
        ceiling = decision.mmd_ceiling(sizes.tested, sizes.batch)
        rule = KernelRule(sizes.margin(share + self.allowance, rows), sizes.margin(1), ceiling)
        found = rule.decide(self.statistic, terms.level, terms.unless_settled(self, self.law), terms.seed)
        return Outcome(
            self.statistic,
            found.threshold,
            found.pvalue,
            found.changed_share,
            sizes.tolerance(share, rows),
            self.finding,
            self.allowance,
        )


@dataclass(frozen=True)
class ColumnKernel:
    """A null stands for the `usual` rows' other cells, so that a wave of nulls does not move it."""

    channel: Channel
    usual: Floats

    def means(self, shares: Floats) -> Floats:
        """The mean features of rows in these shares, for one batch or a line of each."""
        return self.channel.embed(_filled(shares, self.usual, _NULL_LEVELS))

    def features(self) -> Floats:
        features = self.channel.features()
        features[NULL] = _typical(self.usual, _NULL_LEVELS) @ features
        return features


@dataclass(frozen=True)
class PairKernel:
    """The same on the flattened table of two channels' groups."""

    first: Channel
    second: Channel
    usual: Floats

    def means(self, shares: Floats) -> Floats:
        tables = _filled(shares, self.usual, _NULL_CELLS).reshape(*shares.shape[:-1], GROUPS, GROUPS)
        return (self.first.group_features().T @ tables @ self.second.group_features()).reshape(shares.shape)

    def features(self) -> Floats:
        features = np.kron(self.first.group_features(), self.second.group_features()).astype(np.float64)
        features[_NULL_CELLS] = _typical(self.usual, _NULL_CELLS) @ features
        return features


def columns_of(members: Iterable[ChannelKey]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key.column for key in members))


def _typical(counts: Floats, is_null: NDArray[np.bool_]) -> Floats:
    present = counts * ~is_null
    return present / max(1.0, present.sum())


def _filled(shares: Floats, usual: Floats, is_null: NDArray[np.bool_]) -> Floats:
    return np.where(is_null, 0, shares) + (shares @ is_null)[..., None] * _typical(usual, is_null)
