"""The batches that a table holds now, and the rows of some of them."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np
import pandas as pd

from dc_dask.baseline.learning import Survey
from dc_dask.cells.times import AmbiguousDatesError
from dc_dask.runs.memory import Seen
from dc_dask.runs.tallying import tally
from dc_dask.scanning.batches import Batching, label_order
from dc_dask.scanning.executor import run_job
from dc_dask.scanning.periods import time_in
from dc_dask.scanning.scans import Scan, as_job
from dc_dask.sources.calendar import NO_BATCH, bounds_of, start_of
from dc_dask.sources.source import Source

# Systems write 1900-01-01 or 1970-01-01 for a time that they lack. A table that is really so old goes on
# through the years after.
_LAST_PLACEHOLDER, _YEARS_AFTER = "1970-01-02", "1980"
_NO_ROWS = Seen(0, checksum="0")


@dataclass(frozen=True)
class Calendar:
    """When each batch is finished, in order. Rows without a proper time are in none of them.

    Batches that are no periods, such as numbered loads, are finished once they come.
    """

    ends: dict[str, float]
    is_dated: bool

    @classmethod
    def of(cls, found: Iterable[str], period: str) -> Calendar:
        labels = sorted(set(found) - {NO_BATCH}, key=label_order)
        starts = {label: start for label in labels if (start := start_of(label)) is not None}
        if 2 * len(starts) <= len(labels):
            return cls(dict.fromkeys(labels, -np.inf), is_dated=False)
        dated = [label for label in starts if time_in(label) is not None]  # not the year 1 or 9999
        later = [label for label in dated if label >= _LAST_PLACEHOLDER]
        dated = later if later and later[0] >= _YEARS_AFTER else dated
        ends = bounds_of(np.array([starts[label] for label in dated]), period)[1]
        return cls(dict(zip(dated, ends.tolist(), strict=True)), is_dated=True)


class Batches:
    """Asks the source for its stamps, and reads only where those differ from the ones `seen`.

    Only changes in the `columns` count. Batches before `since` are taken to be as they were seen. `finished`
    has those that had ended by `now`, in order, and `until` is when the next one will have.
    """

    def __init__(
        self,
        source: Source,
        batching: Batching,
        columns: list[Hashable],
        seen: Mapping[str, Seen],
        since: str | None,
        now: float,
        progress: bool,
    ) -> None:
        self.source, self.batching, self._since, self._progress = source, batching, since, progress
        self._columns = columns
        recent = source.between(batching.column, since)
        stamps = recent.stamps(batching.column, batching.period)
        found = self._read_all(recent) if stamps is None else {}
        found |= {label: each for label, each in seen.items() if since and label < since}
        self._present = {*found, *(stamps or ())}
        calendar = Calendar.of(self._present, batching.period)
        ended = [label for label, end in calendar.ends.items() if end <= now]
        if stamps:
            found |= self._confirmed(stamps, [label for label in ended if label not in found], seen)
        self.is_dated = calendar.is_dated
        self.until = min((end for end in calendar.ends.values() if end > now), default=None)
        self.seen = {label: found[label] for label in ended}
        self.finished = [label for label in ended if found[label].rows]
        self.labels = [label for label in calendar.ends if label not in self.seen or found[label].rows]

    def rows_of(self, labels: Collection[str]) -> Source:
        keep = partial(_rows_in, self.batching, set(labels), True)
        return self.batching.holding(self.source, labels).where(keep, [self.batching.column])

    def count_strays(self) -> int:
        """The rows that are in no batch."""
        column, proper = self.batching.column, {*self.labels, *self.seen}
        if self._since:
            strays = self.source.among(column, [None])
        elif self._present <= proper:
            return 0
        else:
            strays = self.source.where(partial(_rows_in, self.batching, proper, False), [column])
        return run_job(strays, as_job(Scan([column], len, int.__add__)), progress=self._progress)

    def _read_all(self, rows: Source) -> dict[str, Seen]:
        try:
            return tally(rows, self.batching, self._columns, self._progress)
        except AmbiguousDatesError:
            self.batching = Survey.of(self.source, {}, self.batching, 0, self._progress).batching
            return tally(self.source, self.batching, self._columns, self._progress)

    def _confirmed(
        self, stamps: Mapping[str, str], labels: list[str], seen: Mapping[str, Seen]
    ) -> dict[str, Seen]:
        """A file's stamp is on every batch in its range, even one that has no rows or is as it was."""
        found = {
            label: seen[label] for label in labels if label in seen and seen[label].stamp == stamps[label]
        }
        changed = [label for label in labels if label in seen and label not in found]
        # Apart, since a source reads all that lies between the batches that it is asked for.
        for group in filter(None, (changed, [label for label in labels if label not in seen])):
            tallies = tally(self.rows_of(group), self.batching, self._columns, self._progress)
            for label in group:
                found[label] = msgspec.structs.replace(tallies.get(label, _NO_ROWS), stamp=stamps[label])
        return found


def _rows_in(batching: Batching, labels: set[str], is_within: bool, block: pd.DataFrame) -> pd.DataFrame:
    indices, names = batching.labels(block)
    return block[np.array([(name in labels) == is_within for name in names])[indices]]
