"""The signals of an independence check: a kernel and a count on each pair, and a kernel on the two sides."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from dc_dask.checks.fitting import Fitted, rows_aside
from dc_dask.checks.laws import in_canonical_order, row_hsic_law, table_hsic_law
from dc_dask.checks.settings import Settings
from dc_dask.checks.signals import Law, Signal, Verdict, adjusted, judge_kernel
from dc_dask.stats import counts, decision
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS

Floats = NDArray[np.float64]

BOTH_SIDES = "all of x × all of y"
_BLOCK_WEIGHT = 0.1
_SINGLE_GROUPS = np.eye(GROUPS)
# Null, invalid, and each run of the lowest groups.
_RUNS_OF_GROUPS = np.vstack(
    [np.eye(FIRST_VALUE, GROUPS), np.tri(GROUPS)[FIRST_VALUE:-1] * (np.arange(GROUPS) >= FIRST_VALUE)]
)


@dataclass(frozen=True)
class Association:
    """The tested rows of a table, with their two sides."""

    fitted: Fitted
    settings: Settings

    @property
    def bad_rows(self) -> float:
        """Every bad row of the table may lie among the tested ones."""
        return self.settings.share * self.fitted.table_rows + (self.settings.rows or 0)

    @property
    def pair_level(self) -> float:
        """What each pair's kernel, and each pair's count, gets of alpha."""
        layout = self.fitted.layout
        return self.settings.alpha * (1 - _BLOCK_WEIGHT * bool(layout.blocks)) / (2 * len(layout.pairs))

    def judge(self) -> list[Signal]:
        layout, tested = self.fitted.layout, self.fitted.tested
        signals = []
        for index, table in enumerate(tested.pairs.astype(np.int64)):
            count = self._signal("count", index, self.pair_level, *self._judge_count(index, table))
            first, second = self._centred_features(index, table)
            statistic = float(np.linalg.norm(first.T @ table @ second)) / tested.rows
            law = None if count.fired else partial(table_hsic_law, table, first, second)
            verdict = self._judge_kernel(statistic, self.pair_level, law, index)
            signals += [count, self._signal("kernel", index, self.pair_level, statistic, verdict)]
        if layout.blocks:
            means = tested.moments / tested.rows
            covariance = means[1:, 1:] - np.outer(means[1:, 0], means[0, 1:])
            statistic = float(
                np.linalg.norm(layout.blocks[0].whitening.T @ covariance @ layout.blocks[1].whitening)
            )
            level = self.settings.alpha * _BLOCK_WEIGHT
            undecided = not any(signal.fired for signal in signals)
            verdict = self._judge_kernel(
                statistic, level, self._block_law if undecided else None, len(signals)
            )
            signals.append(self._signal("kernel", -1, level, statistic, verdict))
        return signals

    def detectable_share(self, index: int) -> float | None:
        """The share of rows that must tie a pair together for its count to fire; None if none would do."""
        table = self.fitted.tested.pairs[index].astype(np.float64)
        down, across = table.sum(axis=1), table.sum(axis=0)
        # Tied rows pair the columns' groups in order, which is as dependent as these margins allow.
        tops, bottoms = (
            np.minimum.outer(down.cumsum(), across.cumsum()),
            np.maximum.outer(down.cumsum() - down, across.cumsum() - across),
        )
        tied, free = (
            self._event_tables(index, each)
            for each in (np.maximum(tops - bottoms, 0), np.outer(down, across) / down.sum())
        )
        needed = self._needed_evidence(index)
        best = counts.strongest_link(tied, self.bad_rows, math.inf)[0]
        shares = np.geomspace(1e-5, 1, 600)

        def fires(share: float) -> bool:
            return (
                counts.link_evidence(share * tied[best] + (1 - share) * free[best], self.bad_rows) >= needed
            )

        found = bisect.bisect_left(shares, True, key=fires)
        return float(shares[found]) if found < len(shares) else None

    def would_notice(self, table_rows: float) -> bool:
        """Whether two copies of a balanced yes/no column would fail in a table of this many rows."""
        half = (table_rows - rows_aside(int(table_rows))) / 2
        bad_rows = self.settings.share * table_rows + (self.settings.rows or 0)
        return counts.link_evidence(np.array([half, 0, 0, half]), bad_rows) >= self._needed_evidence(0)

    def _signal(self, kind: str, index: int, level: float, statistic: float, verdict: Verdict) -> Signal:
        layout, alpha = self.fitted.layout, self.settings.alpha
        members = (
            layout.pairs[index] if index >= 0 else np.concatenate([block.members for block in layout.blocks])
        )
        name = " × ".join(map(layout.channel_name, members)) if index >= 0 else BOTH_SIDES
        pvalue = adjusted(verdict.pvalue, level, alpha)
        return Signal(
            signal=name + ": events" * (kind == "count"),
            type=kind,
            columns=tuple(dict.fromkeys(layout.owners[member].name for member in members)),
            statistic=statistic,
            threshold=verdict.threshold,
            changed_share=verdict.changed_share,
            tolerance=self.bad_rows / self.fitted.table_rows,
            allowance=0.0,
            pvalue=pvalue,
            fired=pvalue <= alpha,
            scope="pair" if index >= 0 else "row",
            index=index,
        )

    def _judge_kernel(
        self, statistic: float, level: float, law: Callable[[], Law | None] | None, position: int
    ) -> Verdict:
        rows = self.fitted.tested.rows
        per_row = decision.hsic_sharp_margin(rows)
        margins = per_row * self.bad_rows, per_row * self.fitted.table_rows
        return judge_kernel(
            statistic, *margins, decision.hsic_ceiling(rows), level, law, [self.settings.seed, position]
        )

    def _judge_count(self, index: int, table: NDArray[np.int64]) -> tuple[float, Verdict]:
        """The statistic is the evidence left once the tolerated rows are moved."""
        tables, needed = self._event_tables(index, table), self._needed_evidence(index)
        _, found, rows = counts.strongest_link(tables, self.bad_rows, needed)
        return found, Verdict(
            self.pair_level * math.exp((needed - found) / 2), needed, rows / self.fitted.table_rows
        )

    def _events(self, index: int) -> list[Floats]:
        """Each side's events, as sets of groups."""
        channels = [self.fitted.layout.channels[member] for member in self.fitted.layout.pairs[index]]
        return [(_RUNS_OF_GROUPS if channel.ordered else _SINGLE_GROUPS) for channel in channels]

    def _needed_evidence(self, index: int) -> float:
        first, second = self._events(index)
        return 2 * math.log(2 * len(first) * len(second) / self.pair_level)

    def _event_tables(self, index: int, table: NDArray[np.number]) -> Floats:
        """A 2 × 2 table for every two events, and one for the first with the opposite of the second."""
        first, second = self._events(index)
        both = first @ table @ second.T
        only_first, only_second = (
            (first @ table.sum(axis=1))[:, None] - both,
            second @ table.sum(axis=0) - both,
        )
        tables = np.stack(
            [both, only_first, only_second, table.sum() - both - only_first - only_second], axis=-1
        ).reshape(-1, 4)
        return np.vstack([tables, tables[:, [1, 0, 3, 2]]])

    @cached_property
    def _pair_features(self) -> tuple[Floats, Floats]:
        return self.fitted.layout.pair_features(see_nulls=True)

    def _centred_features(self, index: int, table: NDArray[np.int64]) -> list[Floats]:
        return [
            features[index] - table.sum(axis=axis) @ features[index] / table.sum()
            for features, axis in zip(self._pair_features, (1, 0), strict=True)
        ]

    def _block_law(self) -> Law | None:
        if self.fitted.tested.groups is None:
            return None
        groups = in_canonical_order(self.fitted.tested.groups)
        return row_hsic_law(*(block.features(groups) for block in self.fitted.layout.blocks))
