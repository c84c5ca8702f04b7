"""How a block of rows becomes a summary."""

import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache, reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.cells.nested import Field, read_fields
from dc_dask.measures.channels import Codes, LabelCells, NumberChannel
from dc_dask.measures.layout import Layout
from dc_dask.measures.measure import Measure
from dc_dask.measures.segmenting import segment_ids
from dc_dask.scanning.scans import Scan
from dc_dask.sources.names import match_columns
from dc_dask.sources.source import BAD_LINE
from dc_dask.stats.arrays import Floats, Hashes, Integers
from dc_dask.stats.histograms import runs_of
from dc_dask.stats.tallies import FIRST_VALUE, INVALID, LEVELS, NULL, count_pairs, has_decimals, scramble
from dc_dask.summaries import keys
from dc_dask.summaries.rows import RowSampler
from dc_dask.summaries.segments import SegmentCounter
from dc_dask.summaries.states import MOST_COUNTED, NAMED_BAD_LINES, BadLines, Counts, Histogram, KeptRows, Sum
from dc_dask.summaries.summary import Heading, Summary

LONGEST_LABEL = 80
_ROWS_IN_CACHE = 1024
_AROUND_ZERO = np.array([0, np.nextafter(0, 1)])


class Cell(IntEnum):
    """What the state under `keys.cells` counts. Stored profiles have these places, so only add at the end."""

    NULL = 0
    INVALID = 1
    ZERO = 2
    NEGATIVE = 3
    FRACTION = 4


@dataclass(frozen=True)
class Summarizer:
    """`names` has the table's own name for each of the layout's columns."""

    layout: Layout
    names: Mapping[str, Hashable]
    keep_rows: bool = False
    fingerprint: bool = False
    heading: Heading = field(default_factory=Heading)

    @classmethod
    def of_table(
        cls, layout: Layout, columns: Iterable[Hashable], *, baseline: str = "", **options: bool
    ) -> Self:
        """For a table with these columns, which may be fewer or more than the layout's."""
        available = list(columns)
        names = match_columns(layout.columns, available)
        known = {*names.values(), *match_columns(layout.ignored, available).values()}
        missing = tuple(name for name in layout.columns if name not in names)
        heading = Heading(baseline, missing, tuple(str(name) for name in available if name not in known))
        return cls(layout.without_columns(missing) if missing else layout, names, heading=heading, **options)

    def scan(self) -> Scan[Summary]:
        unfolded = {field.column for field in self.layout.fields.values()}
        labels = frozenset(
            own
            for name, own in self.names.items()
            if name not in unfolded and self.layout.by_name[name].has_few_labels
        )
        return Scan(list(self.names.values()), self.summarize, operator.add, labels=labels)

    def summarize(self, block: pd.DataFrame) -> Summary:
        if not len(block):
            return Summary(0, {}, 0 if self.fingerprint else None, self.heading)
        layout, states = self.layout, dict[str, Any]()
        groups = np.empty((len(layout.grouped), len(block)), np.uint8)
        rows, seconds = RowSampler(layout, len(block), whole=self.fingerprint), dict[str, Any]()
        ids = self._segment_ids(block) if layout.segmenting else np.zeros(0, np.uint64)
        segments = SegmentCounter(layout, ids) if layout.segmenting else None
        for measure, column in self._columns(block):
            read = measure.read(column)
            for channel, cells in zip(measure.channels, read, strict=True):
                if isinstance(cells, LabelCells):
                    states |= self._label_states(channel, cells, measure.private)
                else:
                    states |= self._number_states(channel, cells, measure.private)
                if channel.key in layout.grouped:
                    groups[layout.grouped[channel.key]] = channel.groups_of(cells)
                if segments:
                    segments.add(channel, cells)
            rows.add(measure, column, read)
            if measure.kind == "time":
                seconds[measure.name] = read[0]
        for lag in layout.lags:
            states |= self._number_states(lag.channel, lag.read(seconds), private=True)

        tables = count_pairs(groups, layout.pair_lines).astype(np.min_scalar_type(len(block)))
        states |= {keys.table(pair): Sum(table) for pair, table in zip(layout.pairs, tables, strict=True)}
        if layout.blocks:
            states[keys.MOMENTS] = Sum(_moments(layout, groups))
        if self.keep_rows:
            states[keys.KEPT_ROWS] = KeptRows.of(groups)
        states |= rows.states() | (segments.states if segments else {})
        if BAD_LINE in block:
            markers = block[BAD_LINE].dropna().tolist()
            states[keys.BAD_LINES] = BadLines(len(markers), sorted(markers)[:NAMED_BAD_LINES])
        # The same rows in other segments deserve a new verdict.
        checksum = (int(rows.whole.sum()) + int(ids.sum())) % 2**64 if self.fingerprint else None
        return Summary(len(block), states, checksum, self.heading)

    def _segment_ids(self, block: pd.DataFrame) -> Hashes:
        assert self.layout.segmenting
        return segment_ids(
            [self.layout.cells_of(name, block, self.names) for name in self.layout.segmenting.columns]
        )

    def _columns(self, block: pd.DataFrame) -> Iterator[tuple[Measure, pd.Series]]:
        """Each measure with the column or the field that it reads."""
        fields = self.layout.fields
        # All at once, while pandas' code is in the cache.
        columns = {name: block[self.names[name]] for name in self.layout.columns}

        @lru_cache(maxsize=1)  # a column's fields follow one another
        def fields_of(column: str) -> dict[Field, pd.Series]:
            own = [
                each for name, each in fields.items() if each.column == column and name in self.layout.by_name
            ]
            return read_fields(columns[column], own)

        for measure in self.layout.measures:
            if part := fields.get(measure.name):
                yield measure, fields_of(part.column)[part]
            else:
                yield measure, columns[measure.name]

    def _label_states(self, channel: Any, cells: LabelCells, private: bool) -> dict[str, Any]:
        rows, counts = len(cells.labels.indices), cells.labels.counts()
        levels = np.bincount(cells.levels, counts, LEVELS)
        levels[NULL] += rows - levels.sum()

        states = {
            keys.levels(channel.key): Sum(levels.astype(np.min_scalar_type(rows))),
            keys.counts(channel.key): _label_counts(cells, counts, private),
        }
        if self.layout.for_window:
            states[keys.cells(channel.key)] = Sum(
                np.pad(levels[:FIRST_VALUE], (0, len(Cell) - FIRST_VALUE)).astype(np.int64)
            )
        return states

    def _number_states(self, channel: Any, numbers: Floats, private: bool) -> dict[str, Any]:
        assert isinstance(channel, NumberChannel)
        ordered = numbers + 0.0  # a copy, in which −0.0 is 0.0
        ordered.sort()
        stops = ordered.searchsorted(channel.bounds, "right")
        finite, levels = ordered[stops[0] : stops[-2]], np.zeros(LEVELS, np.min_scalar_type(len(numbers)))
        levels[NULL], levels[INVALID] = len(numbers) - stops[-1], stops[-1] - len(finite)
        levels[FIRST_VALUE : FIRST_VALUE + len(stops) - 2] = stops[1:-1] - stops[:-2]
        states: dict[str, Any] = {keys.levels(channel.key): Sum(levels)}
        if channel.holds != "presence":
            states[keys.histogram(channel.key)] = Histogram.of(finite)
        if self.layout.for_window:
            negative, up_to_zero = finite.searchsorted(_AROUND_ZERO)
            tallies = up_to_zero - negative, negative, np.count_nonzero(has_decimals(finite))
            states[keys.cells(channel.key)] = Sum(
                np.array([levels[NULL], levels[INVALID], *tallies], np.int64)
            )
            if channel.holds == "amounts":
                states[keys.counts(channel.key)] = _number_counts(finite, private)
        return states


def _number_counts(ordered: Floats, private: bool) -> Counts:
    values, counts = runs_of(ordered)
    if len(values) > MOST_COUNTED:  # not all can be kept, and no profile lists a number that is alone
        (repeated,) = np.nonzero(counts > 1)
        values, counts = values[repeated], counts[repeated]

    def spell(positions: NDArray[np.intp]) -> list[str]:
        return [] if private else [f"{value:.12g}" for value in values[positions].tolist()]

    return Counts.of(number_ids(values), counts, spell, others=len(ordered) - int(counts.sum()))


def _label_counts(cells: LabelCells, counts: Integers, private: bool) -> Counts:
    labels, is_present = cells.labels, cells.levels != NULL
    if labels.one_a_row:
        hashes, counts = runs_of(np.sort(cells.hashes[is_present]))
    else:
        hashes, counts = cells.hashes, np.where(is_present, counts, 0)

    def spell(positions: NDArray[np.intp]) -> list[str]:
        if private:
            return []
        if labels.one_a_row:
            positions = np.array([np.argmax(cells.hashes == each) for each in hashes[positions]], np.intp)
        return [text[:LONGEST_LABEL] for text in labels.texts.take(positions).to_pylist()]

    return Counts.of(hashes, counts, spell)


def number_ids(values: Floats) -> Hashes:
    """What stands for each number in `Counts`. A round trip through float32 leaves it as it is."""
    with np.errstate(over="ignore"):
        return scramble(values.astype(np.float32).view(np.uint32).astype(np.uint64))


def _moments(layout: Layout, groups: Codes) -> Floats:
    """One block: the sums of its similarities. Two: the sums of products of (1, similarities)."""
    members = [layout.lines(block.members) for block in layout.blocks]
    if len(members) == 1:
        return layout.blocks[0].summed_similarities(groups[members[0]])

    def of_chunk(start: int) -> Floats:
        chunk = groups[:, start : start + _ROWS_IN_CACHE]
        sides = [
            block.similarities(chunk[lines]) for block, lines in zip(layout.blocks, members, strict=True)
        ]
        x, y = (np.hstack([np.ones((len(side), 1)), side]) for side in sides)
        return x.T @ y

    return reduce(operator.add, map(of_chunk, range(0, groups.shape[1], _ROWS_IN_CACHE)))
