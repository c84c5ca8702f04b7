"""A reference without past batches, and a batch held against it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dc_dask.measures.channels import ChannelKey, Codes, Event, NumberChannel
from dc_dask.measures.layout import Layout, Pair
from dc_dask.signals.kernels import Sizes
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import FIRST_VALUE, NULL, rows_with
from dc_dask.summaries import keys
from dc_dask.summaries.profile import MEDIAN, Quantiles
from dc_dask.summaries.states import Counts, Histogram, KeptRows, Sum
from dc_dask.summaries.summary import Summary

# Of a table's rows, rounding may put this share of vectors on the other side of a cut in a second read.
_MOST_MOVED_BY_ROUNDING = 0.01


class Reference(Struct, frozen=True):
    """`tested` has sums over the `tested_rows`, and each channel's quantiles or labels in all `rows`.

    `aside` has the sums over the others. A baseline of format 1 brings `allowances` by the names of signals,
    and a `caution` by their kinds, under which they were learned. It is judged as it was then, since only
    later ones have `has_patterns`. With `groups`, the name of a column, the rows here and in each batch are
    one from each of its clusters.
    """

    rows: int
    tested_rows: int
    tested: dict[str, Sum | Counts | Quantiles | KeptRows]
    aside: dict[str, Sum]
    allowances: dict[str, float] = {}
    caution: dict[str, float] = {}
    groups: str | None = None
    has_patterns: bool = False

    @classmethod
    def of(cls, layout: Layout, whole: Summary, aside: Summary) -> Reference:
        """The rows set aside are subtracted, not skipped: a second read may bring them in another order."""
        tested: dict[str, Sum | Counts | Quantiles | KeptRows] = {}
        for key, state in aside.sums().items():
            left = (
                whole.states[key].values.astype(np.promote_types(state.values.dtype, np.int64)) - state.values
            )
            if key != keys.MOMENTS:
                if np.minimum(left, 0).sum() < -_MOST_MOVED_BY_ROUNDING * aside.rows - 2:
                    raise TableChangedError
                left = np.maximum(left, 0)
            tested[key] = Sum(left)
        for channel in layout.channels:
            private = layout.by_name[channel.column].private
            if counts := whole.states.get(keys.counts(channel)):
                # Rare labels are worth keeping only if they are all there, to tell which ones are new.
                shown = counts.shown(whole.rows)
                tested[keys.counts(channel)] = (
                    shown if shown.is_complete else shown.shown(whole.rows, len(shown.texts))
                )
            histogram = whole.states.get(keys.histogram(channel))
            if histogram and len(histogram.counts) and not private:
                tested[keys.quantiles(channel)] = Quantiles.of(histogram, private)
        return cls(whole.rows, whole.rows - aside.rows, tested, aside.sums(), has_patterns=True)

    def tested_summary(self) -> Summary:
        return Summary(self.tested_rows, self.tested)

    def aside_summary(self) -> Summary:
        return Summary(self.rows - self.tested_rows, self.aside)

    def compact(self) -> Reference:
        tested = {
            key: state.compact() if isinstance(state, Sum) else state for key, state in self.tested.items()
        }
        return replace(self, tested=tested, aside={key: state.compact() for key, state in self.aside.items()})


class TableChangedError(ValueError):
    def __init__(self) -> None:
        super().__init__("The table changed between two reads of it. Persist it, or save it first.")


class Side(Struct, frozen=True, gc=False):
    """One channel in the batch or in the reference."""

    rows: int
    levels: Floats
    counts: Counts | None
    numbers: Histogram | Quantiles | None

    @property
    def null_share(self) -> float:
        return float(self.levels[NULL]) / self.rows

    def share(self, event: Event) -> float:
        return float(rows_with(self.levels, np.array([event], np.int64))[0]) / self.rows

    def median(self) -> float | None:
        if isinstance(self.numbers, Quantiles):
            return float(self.numbers.lows[MEDIAN] / 2 + self.numbers.highs[MEDIAN] / 2)
        return self.numbers.quantile(0.5) if self.numbers and len(self.numbers.counts) else None

    def median_in(self, event: Event) -> float | None:
        if not isinstance(self.numbers, Histogram):
            return None
        below = self.levels[FIRST_VALUE : event.first].sum() + self.levels[event.first : event.stop].sum() / 2
        return self.numbers.quantile(below / self.levels[FIRST_VALUE:].sum())


class Stacks(NamedTuple):
    """The counts of many channels or pairs, with a line for each."""

    batch: Floats
    tested: Floats
    aside: Floats

    def take(self, lines: Sequence[int]) -> Stacks:
        return Stacks(*(side.take(lines, axis=0) for side in self))


@dataclass(frozen=True)
class Comparison:
    layout: Layout
    reference: Reference
    batch: Summary
    _sides: dict[ChannelKey, tuple[Side, Side]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes(self.batch.rows, self.reference.tested_rows, self.reference.rows)

    @cached_property
    def tested(self) -> Summary:
        return self.reference.tested_summary()

    @cached_property
    def aside(self) -> Summary:
        return self.reference.aside_summary()

    @cached_property
    def levels(self) -> Stacks:
        """Of the layout's channels, in their order."""
        sides = self.batch, self.tested, self.aside
        return Stacks(*(side.stacked_levels(self.layout.channels) for side in sides))

    @cached_property
    def tables(self) -> Stacks:
        """Of the layout's pairs, in their order."""
        sides = self.batch, self.tested, self.aside
        return Stacks(*(side.stacked_tables(self.layout.pairs) for side in sides))

    @cached_property
    def kept_groups(self) -> Codes | None:
        """The groups of each tested row and then of the batch's, if both are few enough to be kept."""
        kept = [side.states.get(keys.KEPT_ROWS, KeptRows(None)).groups for side in (self.tested, self.batch)]
        return None if any(groups is None for groups in kept) else np.hstack(kept)

    def sides(self, key: ChannelKey) -> tuple[Side, Side]:
        """The channel in all the reference's rows, and in the batch."""
        if key not in self._sides:
            self._sides[key] = self._read_sides(key)
        return self._sides[key]

    def _read_sides(self, key: ChannelKey) -> tuple[Side, Side]:
        before, after = self.tested.states, self.batch.states
        levels = self.tested.levels(key) + self.aside.levels(key)
        shows = not self.layout.by_name[key.column].private
        counts = after.get(keys.counts(key))
        return (
            Side(
                self.reference.rows,
                levels,
                before.get(keys.counts(key)),
                before.get(keys.quantiles(key)) if shows else None,
            ),
            Side(
                self.batch.rows,
                self.batch.levels(key),
                counts and counts.shown(self.batch.rows),
                after.get(keys.histogram(key)) if shows else None,
            ),
        )

    def table(self, pair: Pair) -> Floats:
        """The pair in all the reference's rows."""
        return self.tested.table(pair) + self.aside.table(pair)


def bounds_of(channel: NumberChannel, first: int, stop: int) -> tuple[float, float]:
    """The cuts around some levels; infinite where there is none."""
    edges = channel.edges
    below, above = first - FIRST_VALUE - 1, stop - FIRST_VALUE - 1
    low, high = (
        -np.inf if at < 0 else edges.item(at) if at < len(edges) else np.inf for at in (below, above)
    )
    return low, high
