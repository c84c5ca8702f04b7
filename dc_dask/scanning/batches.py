"""Splits a table into batches by one of its columns."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from dc_dask.cells.times import AmbiguousDatesError, needs_day_order, puts_day_first
from dc_dask.scanning.scans import Scan
from dc_dask.sources.calendar import MAX_BATCHES, NO_BATCH, Labelled, batch_labels, bounds_of, start_of
from dc_dask.sources.conditions import TimeRange
from dc_dask.sources.source import Source, with_bad_lines_placed

__all__ = ["MAX_BATCHES", "NO_BATCH", "Batch", "Batching", "Held", "label_order"]


@dataclass(frozen=True)
class Batch[S]:
    """`summary` is None for a batch that was only counted."""

    rows: int
    summary: S | None


@dataclass(frozen=True)
class Held:
    """Bounds memory: only the `most` first or `latest` batches `among` or `since` these are summarised."""

    most: int
    since: str | None = None
    latest: bool = False
    among: frozenset[str] | None = None


@dataclass(frozen=True)
class Batching:
    """A row's batch is the start of its `period` if `column` holds times, and otherwise its value as text."""

    column: Hashable
    period: str
    day_first: bool | None = None

    def settled(self, sample: pd.DataFrame) -> Self:
        """With the order of day and month that a sample of the whole table shows."""
        return replace(self, day_first=puts_day_first(sample[self.column]))

    def labels(self, block: pd.DataFrame) -> Labelled:
        """Each row's batch, as an index among their labels."""
        column = block[self.column]
        if self.day_first is None and needs_day_order(column):
            raise AmbiguousDatesError  # one block can't tell; see `settled`
        indices, names = batch_labels(column, self.period, self.day_first)
        return with_bad_lines_placed(indices, block, self.column, names.index(NO_BATCH)), names

    def holding(self, source: Source, labels: Collection[str]) -> Source:
        """As little of the source as is sure to hold these batches. It may hold others too."""
        starts = [start for label in labels if (start := start_of(label)) is not None]
        if NO_BATCH in labels or 0 < len(starts) < len(labels):  # among times, any other cell is in no batch
            return source
        if not starts:
            return source.among(self.column, labels)
        stop = float(bounds_of(np.array(starts), self.period)[1].max())
        return source.meeting(TimeRange(self.column, min(starts), stop, self.day_first))

    def rows_of(self, label: str, block: pd.DataFrame) -> pd.DataFrame:
        indices, names = self.labels(block)
        return block[(np.array(names) == label)[indices]]

    def side_of(self, last: str, is_past: bool, block: pd.DataFrame) -> pd.DataFrame:
        """The rows up to and including the batch `last`, or those after it."""
        indices, names = self.labels(block)
        return block[
            np.array([(label_order(name) <= label_order(last)) == is_past for name in names])[indices]
        ]

    def split[S](self, scan: Scan[S], held: Held) -> Scan[dict[str, Batch[S]]]:
        """The scan with a count for each batch, and a summary for those that are `held`."""
        summarize, merge = partial(self._summarize, scan, held), partial(self._merge, scan, held)
        labels = scan.labels - {self.column}
        return Scan([*scan.columns, self.column], summarize, merge, scan.numbered, scan.select, labels)

    def _summarize[S](self, scan: Scan[S], held: Held, block: pd.DataFrame) -> dict[str, Batch[S]]:
        indices, names = self.labels(block)
        sizes = np.bincount(indices, minlength=len(names))
        wanted = self._chosen([name for name, size in zip(names, sizes, strict=True) if size], held)
        if wanted and (np.diff(indices) < 0).any():
            block = block.take(np.argsort(indices, kind="stable"))
        return {
            name: Batch(size, scan.summarize(block.iloc[stop - size : stop]) if name in wanted else None)
            for name, size, stop in zip(names, sizes.tolist(), np.cumsum(sizes), strict=True)
            if size
        }

    def _merge[S](
        self, scan: Scan[S], held: Held, earlier: dict[str, Batch[S]], later: dict[str, Batch[S]]
    ) -> dict[str, Batch[S]]:
        merged = earlier | later
        for name in earlier.keys() & later.keys():
            first, second = earlier[name].summary, later[name].summary
            summary = None if first is None or second is None else scan.merge(first, second)
            merged[name] = Batch(earlier[name].rows + later[name].rows, summary)
        # A batch that is not held among some of the rows is not held among all.
        wanted = self._chosen(list(merged), held)
        return {name: batch if name in wanted else Batch(batch.rows, None) for name, batch in merged.items()}

    def _chosen(self, labels: list[str], held: Held) -> set[str]:
        if len(labels) > MAX_BATCHES:
            raise ValueError(
                f"Column {self.column!r} splits the table into more than {MAX_BATCHES:,} batches, which is "
                "the limit. Choose a coarser column or a longer period, or check it in parts."
            )
        if held.among is not None:
            labels = [label for label in labels if label in held.among]
        if held.since is not None:
            labels = [label for label in labels if label_order(label) >= label_order(held.since)]
        return set(sorted(labels, key=label_order, reverse=held.latest)[: held.most])


def label_order(label: str) -> tuple[int, float, str]:
    """Numbers by value, so that batch 10 follows batch 9; then dates and other text; then rows with none."""
    if label.removeprefix("-").replace(".", "", 1).isdecimal():
        return 0, float(label), label
    return (2 if label == NO_BATCH else 1), 0, label
