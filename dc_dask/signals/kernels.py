"""Kernel signals: dcMMD on a column, a pair or the whole row, and dcHSIC."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from dc_dask.measures.channels import Channel, Floats
from dc_dask.signals.findings import Finding
from dc_dask.signals.judge import Outcome, Signal, Terms
from dc_dask.stats import decision
from dc_dask.stats.kernel_rule import KernelRule, MakeLaw
from dc_dask.stats.tallies import GROUPS, LEVELS, NULL

WHOLE_ROW = "whole row"
NULL_LEVELS = np.arange(LEVELS) == NULL
NULL_CELLS = np.logical_or.outer(NULL_LEVELS[:GROUPS], NULL_LEVELS[:GROUPS]).ravel()


@dataclass(frozen=True)
class Sizes:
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


@dataclass(frozen=True, kw_only=True)
class MmdSignal(Signal):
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


def typical_cell(counts: Floats, is_null: NDArray[np.bool_]) -> Floats:
    """The shares that a null stands for, so that a wave of nulls moves no column's or pair's kernel."""
    present = counts * ~is_null
    return present / max(1.0, present.sum())


def filled(shares: Floats, typical: Floats, is_null: NDArray[np.bool_]) -> Floats:
    """Shares of rows, for one batch or a line of each, with the nulls spread as typical cells."""
    return np.where(is_null, 0, shares) + (shares @ is_null)[..., None] * typical


def embed_pair(first: Channel, second: Channel, shares: Floats) -> Floats:
    """The mean features of one flattened table of shares, or of a line of each."""
    tables = shares.reshape(*shares.shape[:-1], GROUPS, GROUPS)
    return (first.group_features().T @ tables @ second.group_features()).reshape(shares.shape)
