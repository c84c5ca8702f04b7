"""Batches as they reach a monitor: one table to split, or a table for each."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from dc_dask.baseline.fitting import MOST_ASIDE, fitting_scan
from dc_dask.baseline.learning import Survey
from dc_dask.cells.times import AmbiguousDatesError
from dc_dask.measures.fitting import Drawn
from dc_dask.monitoring.partitions import LISTING_THREADS
from dc_dask.scanning.batches import Batch, Batching, Held, label_order
from dc_dask.scanning.executor import UNREADABLE, Finish, run_job, scan_each
from dc_dask.scanning.sampling import Sample
from dc_dask.scanning.scans import Scan, as_job
from dc_dask.sources.names import find_column, match_columns
from dc_dask.sources.opening import paths_in
from dc_dask.sources.source import Source
from dc_dask.summaries.summary import Summary

ScanFor = Callable[[Sequence[Hashable]], Scan[Summary]]
SampleFor = Callable[[Sequence[Hashable]], Scan[Sample]]
Arrival = Summary | Exception | int | None
"""A batch's summary, or the error that reading it gave. If it is too old to learn from, at most its rows."""

# A layout is fitted on this many separate batches, so that a broken one does not decide it.
_SURVEYED_BATCHES = 7


class Arrivals(Protocol):
    @property
    def columns(self) -> list[Hashable]:
        """Those of any of the batches."""

    def draw(self, names: Iterable[str], seed: int) -> Drawn:
        """A random sample of these columns, to fit measures on."""

    def summarize(self, scan_for: ScanFor, most: int) -> Iterator[dict[Any, Arrival]]:
        """By id, in order, in rounds of the `most` that may be held at once."""

    def latest(self, scan_for: ScanFor, most: int, finish: Finish[Summary]) -> dict[Any, Arrival]:
        """All by id, in order. Only the last `most` have a summary, which is what `finish` leaves of it."""

    def sample(self, ids: Sequence[Any], scan_for: SampleFor) -> dict[Any, Sample]:
        """Reads these batches again. Those that can no longer be read are left out."""

    def tables(self, shown: Sequence[str]) -> dict[str, Source]:
        """Those of the batches whose ids are shown so."""


@dataclass
class SplitTable:
    source: Source
    batching: Batching
    progress: bool
    survey: Survey | None = None

    @classmethod
    def of(cls, source: Source, batch_by: Hashable, period: str, progress: bool) -> SplitTable:
        column = find_column(batch_by, source.columns)
        if column is None:
            raise ValueError(f"The table has no column {batch_by!r} to tell its batches apart.")
        return cls(source, Batching(column, period), progress)

    @property
    def columns(self) -> list[Hashable]:
        return list(self.source.columns)

    @property
    def is_dated(self) -> bool:
        return self.survey is not None and self.survey.is_dated

    def draw(self, names: Iterable[str], seed: int) -> Drawn:
        self.survey = Survey.of(
            self.source, match_columns(names, self.columns), self.batching, seed, self.progress
        )
        self.batching = self.survey.batching
        return self.survey.drawn

    def summarize(self, scan_for: ScanFor, most: int) -> Iterator[dict[Any, Arrival]]:
        scan = scan_for(self.columns)
        batches = self._read(self.source, scan, Held(most))
        labels = sorted(batches, key=label_order)
        rows = {label: batch.rows for label, batch in batches.items()}
        for start in range(0, len(labels) or 1, most):
            wanted = labels[start : start + most]
            if start:
                batches = self._read_again({label: rows[label] for label in wanted}, scan)
            yield {
                label: summary
                for label in wanted
                if label in batches and (summary := batches.pop(label).summary)
            }

    def latest(self, scan_for: ScanFor, most: int, finish: Finish[Summary]) -> dict[Any, Arrival]:
        held = Held(most, self.survey.since(most) if self.survey else None, latest=True)
        batches = self._read(self.source, scan_for(self.columns), held)
        return {
            label: finish(summary) if (summary := batches[label].summary) else batches[label].rows
            for label in sorted(batches, key=label_order)
        }

    def sample(self, ids: Sequence[Any], scan_for: SampleFor) -> dict[Any, Sample]:
        scan, source = scan_for(self.columns), self.batching.holding(self.source, ids)
        try:
            batches = self._read(source, scan, Held(len(ids), among=frozenset(ids)))
        except UNREADABLE:
            return {}
        return {label: batch.summary for label, batch in batches.items() if batch.summary}

    def tables(self, shown: Sequence[str]) -> dict[str, Source]:
        self.draw([], 0)  # settles how dates are read
        batching = self.batching
        return {
            label: batching.holding(self.source, [label]).where(
                partial(batching.rows_of, label), [batching.column]
            )
            for label in shown
        }

    def _read_again(self, rows: dict[str, int], scan: Scan[Summary]) -> dict[str, Batch[Summary]]:
        """Only the batches with these labels, unless that gives other `rows` than the whole table did."""
        held = Held(len(rows), next(iter(rows)))
        batches = self._read(self.batching.holding(self.source, rows), scan, held)
        is_whole = all(label in batches and batches[label].rows == count for label, count in rows.items())
        return batches if is_whole else self._read(self.source, scan, held)

    def _read[S](self, source: Source, scan: Scan[S], held: Held) -> dict[str, Batch[S]]:
        try:
            return run_job(source, as_job(self.batching.split(scan, held)), progress=self.progress)
        except AmbiguousDatesError:
            if self.survey:
                raise
            self.draw([], 0)
            return self._read(source, scan, held)


class SeparateTables:
    """Every table keeps its own columns, and one that can't be read stops no other."""

    def __init__(
        self, tables: Mapping[Any, Any], open_source: Callable[[Any], Source], progress: bool
    ) -> None:
        def opened(table: Any) -> Source | Exception:
            try:
                return open_source(table)
            except UNREADABLE as error:
                return error

        with ThreadPoolExecutor(LISTING_THREADS) as pool:  # only files: a cursor can't leave its thread
            files = {
                key: pool.submit(opened, path)
                for key, path in tables.items()
                if len(tables) > 1 and paths_in(path)
            }
        self._opened = {
            key: files[key].result() if key in files else opened(table) for key, table in tables.items()
        }
        self._sources = {key: source for key, source in self._opened.items() if isinstance(source, Source)}
        self._progress = progress

    @property
    def columns(self) -> list[Hashable]:
        found: dict[str, Hashable] = {}
        for columns in dict.fromkeys(tuple(source.columns) for source in self._sources.values()):
            known = set(match_columns(found, columns).values())
            found |= {str(name): name for name in columns if name not in known}
        return list(found.values())

    def draw(self, names: Iterable[str], seed: int) -> Drawn:
        wanted = list(names)
        has = {key: match_columns(wanted, source.columns) for key, source in self._sources.items()}
        keys = [key for key in has if has[key]]
        spaced = [keys[round(at)] for at in np.linspace(0, len(keys) - 1, min(len(keys), _SURVEYED_BATCHES))]
        last_with = {name: key for key in keys for name in has[key]}
        chosen = [key for key in keys if key in spaced or key in last_with.values()]
        reads = {key: (self._sources[key], fitting_scan(list(has[key].values()), seed)) for key in chosen}
        frames, batches, rows = [], [], 0
        for key, sample in scan_each(reads, progress=self._progress).items():
            if not isinstance(sample, Exception) and sample.table_rows:
                frame = sample.shuffled()[list(has[key].values())].set_axis(list(has[key]), axis=1)
                frames.append(frame.set_axis(frame.index + rows))
                batches += [len(frames)] * len(frame)
                rows += sample.table_rows
        order = np.random.default_rng(seed).permutation(len(batches))
        joined = pd.concat(frames).take(order) if frames else pd.DataFrame()
        columns = {name: joined[name] for name in wanted if name in joined}
        return Drawn(columns, min(MOST_ASIDE, len(joined)), rows, np.array(batches, np.intp)[order])

    def summarize(self, scan_for: ScanFor, most: int) -> Iterator[dict[Any, Arrival]]:
        keys = list(self._opened)
        for start in range(0, len(keys) or 1, most):
            yield self._read(keys[start : start + most], scan_for)

    def latest(self, scan_for: ScanFor, most: int, finish: Finish[Summary]) -> dict[Any, Arrival]:
        return dict.fromkeys(self._opened) | self._read(list(self._opened)[-most:], scan_for, finish)

    def sample(self, ids: Sequence[Any], scan_for: SampleFor) -> dict[Any, Sample]:
        reads = {key: (self._sources[key], scan_for(self._sources[key].columns)) for key in ids}
        samples = scan_each(reads, progress=self._progress)
        return {key: sample for key, sample in samples.items() if isinstance(sample, Sample)}

    def tables(self, shown: Sequence[str]) -> dict[str, Source]:
        return {key.shown: source for key, source in self._sources.items() if key.shown in shown}

    def _read(
        self, keys: list[Any], scan_for: ScanFor, finish: Finish[Summary] | None = None
    ) -> dict[Any, Arrival]:
        found: dict[Any, Any] = {key: self._opened[key] for key in keys}
        reads, scan_of = {}, cache(scan_for)
        for key in [key for key in keys if key in self._sources]:
            try:
                reads[key] = (self._sources[key], scan_of(tuple(self._sources[key].columns)))
            except UNREADABLE as error:
                found[key] = error
        return found | scan_each(reads, finish, progress=self._progress)
