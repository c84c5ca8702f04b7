"""What every back end offers: column names, its rows as blocks of pandas, and ways to read fewer of them."""

import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.task_spec import Task
from numpy.typing import NDArray

from dc_dask.execution.graph import Graph
from dc_dask.sources.calendar import bounds_of, period_code, start_of
from dc_dask.sources.conditions import Among, Condition, TimeRange, range_of
from dc_dask.sources.names import require_columns
from dc_dask.sources.stamps import Stamps, digest

Select = Callable[[pd.DataFrame], pd.DataFrame]
Part = Any
"""An argument of a task, which reaches the task as an iterable of blocks."""
type Summarize[S] = Callable[[int, Iterable[pd.DataFrame]], S]
"""Summarises the blocks of the partition with this number."""

BAD_LINE = "\0bad line"
"""A column that a block has only if some of its rows are lines of a file that could not be read.

Such a row is null in every other column. Its cell here is an object that sorts by its place in the files,
and whose `str` names the file, the line and the cause. The cells of sound rows are None.
"""
IN_FILE = "\0file"
"""A column that a scan may ask for. A source that `has_files` then gives the name of each row's file."""


class ChangedWhileReadError(Exception):
    """A writer got in the way of a read in parts, which must now be done by one reader."""


class Source:
    """A table that can be read any number of times."""

    columns: Sequence[Hashable]

    # Reading

    def blocks(self, columns: list[Hashable]) -> Iterable[pd.DataFrame]:
        """These columns, from the first row to the last, in the calling thread."""
        raise NotImplementedError

    def parts(self, graph: Graph, columns: list[Hashable]) -> list[Part]:
        """The same rows as parts that any worker can read. None at all if only the calling thread can."""
        return []

    def readers(self, columns: list[Hashable]) -> list[Callable[[], Iterable[pd.DataFrame]]]:
        """The same rows as calls that each read a partition, for a lazy frame."""
        return [partial(self.blocks, columns)]

    @property
    def has_files(self) -> bool:
        """Whether its rows come from more than one file."""
        return False

    @property
    def spreads(self) -> bool:
        """Whether the scheduler reads it more quickly than the calling thread would."""
        return False

    @property
    def streams_parts(self) -> bool:
        """Whether a part is read anew by each task that takes it, and never held whole."""
        return False

    def encoding(self, columns: Collection[Hashable]) -> Source:
        """The same rows. If it stores these columns dictionary-encoded, it may hand them over so."""
        return self

    def steady(self) -> AbstractContextManager[Source]:
        """The table held still, so that it can be cut into parts. Their tasks must end within the context.

        Where a writer can't be kept out, a task or the context's exit raises `ChangedWhileReadError`.
        """
        return nullcontext(self)

    @property
    def has_executors(self) -> bool:
        """Whether `fold` runs on machines of the source's own, and so on more than one partition."""
        return False

    def fold[S](self, columns: list[Hashable], summarize: Summarize[S], merge: Callable[[S, S], S]) -> S:
        """The summaries of its partitions, merged in order, without Dask."""
        return summarize(0, self.blocks(columns))

    def table(self) -> Any:
        """What `open_table` hands to users: a pandas frame, a Dask frame or a `Stream`."""
        return View(self.columns, self._exact_blocks, self)

    def _exact_blocks(self, columns: list[Hashable]) -> Iterator[pd.DataFrame]:
        return (block[list(columns)] for block in self.blocks(columns))

    # Filtering

    def where(self, select: Select, columns: Iterable[Hashable]) -> Source:
        """Only the rows that `select(block)` keeps; `columns` are those that it reads."""
        return _Filtered(self, select, list(columns))

    def between(self, column: Hashable, start: Any = None, stop: Any = None) -> Source:
        """Only the rows with `start <= cell < stop`. Either end may be None.

        The bounds are numbers, text, or times: dates, timestamps or text such as "2024-04-01T06:00". Times go
        by the wall clock, as batches do, whatever the zone of a cell or a bound.
        """
        own = self._own_name(column)
        return self if start is None and stop is None else self.meeting(range_of(own, start, stop))

    def among(self, column: Hashable, values: Iterable[Any]) -> Source:
        """Only the rows whose cell is one of the values, however it is stored. None stands for null."""
        return self.meeting(Among.of(self._own_name(column), values))

    def meeting(self, condition: Condition) -> Source:
        return _Filtered(
            self.narrowed(condition), partial(_meeting, condition), [condition.column], condition
        )

    def narrowed(self, condition: Condition) -> Source:
        """At least the rows that meet the condition, without those that the back end can skip unread."""
        return self

    # Telling what changed

    def stamp(self) -> str | None:
        """A token that changes when the table does. None if no cheap one is to be had."""
        return None

    def stamps(self, column: Hashable, period: str = "D") -> Stamps | None:
        """A token for each batch, which changes when its rows do. None if only reading them can tell.

        The keys are batch ids, as `batch_by` gives them. A token may change though no row did. Files tell
        only the first and last batch that they hold, so a key may stand for a batch without rows.
        """
        return self.stamp_batches(self._own_name(column), period_code(period))

    def stamp_batches(self, column: Hashable, period: str) -> Stamps | None:
        """`stamps`, for a back end to implement. The arguments have been checked."""
        return None

    def _own_name(self, column: Hashable) -> Hashable:
        return require_columns([column], self.columns, "column")[0]


@dataclass(frozen=True)
class Stream(Source):
    """A table that arrives in pieces, such as a query. `read(columns)` starts again from the first row."""

    columns: Sequence[Hashable]
    read: Callable[[list[Hashable]], Iterable[pd.DataFrame]]

    def blocks(self, columns: list[Hashable]) -> Iterable[pd.DataFrame]:
        return self.read(columns)

    def table(self) -> Stream:
        return self

    def meeting(self, condition: Condition) -> Source:
        return super().meeting(condition).table()


@dataclass(frozen=True)
class View(Stream):
    """A source as users hold it. `open_source` gives back the `whole`, with all that it can do."""

    whole: Source

    def where(self, select: Select, columns: Iterable[Hashable]) -> Source:
        return self.whole.where(select, columns).table()

    def meeting(self, condition: Condition) -> Source:
        return self.whole.meeting(condition).table()

    def stamp(self) -> str | None:
        return self.whole.stamp()

    def stamp_batches(self, column: Hashable, period: str) -> Stamps | None:
        return self.whole.stamp_batches(column, period)


@dataclass(eq=False)
class _Filtered(Source):
    """`condition` is what `select` tests, where that is known."""

    whole: Source
    select: Select
    select_columns: list[Hashable]
    condition: Condition | None = None

    def __post_init__(self) -> None:
        self.columns = self.whole.columns

    def blocks(self, columns: list[Hashable]) -> Iterable[pd.DataFrame]:
        return map(self.select, self.whole.blocks(self._needed(columns)))

    def parts(self, graph: Graph, columns: list[Hashable]) -> list[Part]:
        parts = self.whole.parts(graph, self._needed(columns))
        return [Task(None, map, self.select, part) for part in parts]

    @property
    def spreads(self) -> bool:
        return self.whole.spreads

    @property
    def has_files(self) -> bool:
        return self.whole.has_files

    @property
    def streams_parts(self) -> bool:
        return self.whole.streams_parts

    def encoding(self, columns: Collection[Hashable]) -> Source:
        return replace(self, whole=self.whole.encoding(set(columns) - set(self.select_columns)))

    @contextmanager
    def steady(self) -> Iterator[Source]:
        with self.whole.steady() as whole:
            yield replace(self, whole=whole)

    @property
    def has_executors(self) -> bool:
        return self.whole.has_executors

    def fold[S](self, columns: list[Hashable], summarize: Summarize[S], merge: Callable[[S, S], S]) -> S:
        return self.whole.fold(self._needed(columns), partial(_selected, self.select, summarize), merge)

    def narrowed(self, condition: Condition) -> Source:
        return replace(self, whole=self.whole.narrowed(condition))

    def stamp(self) -> str | None:
        stamp = self.whole.stamp() if self.condition else None
        return stamp and digest(stamp, self.condition)

    def stamp_batches(self, column: Hashable, period: str) -> Stamps | None:
        condition = self.condition
        if condition is None or (stamps := self.whole.stamp_batches(column, period)) is None:
            return None
        if isinstance(condition, TimeRange) and condition.column == column:
            return _within(condition, stamps, period)
        if condition.column == column and not any(
            map(start_of, stamps)
        ):  # a value's rows stay or go together
            kept = condition.keeps(pd.Series(list(stamps), dtype=object))
            return dict(itertools.compress(stamps.items(), kept))
        return {label: digest(stamp, condition) for label, stamp in stamps.items()}

    def _needed(self, columns: list[Hashable]) -> list[Hashable]:
        return list(dict.fromkeys([*columns, *self.select_columns]))


def with_bad_lines_placed(
    found: NDArray[Any], block: pd.DataFrame, column: Hashable, alone: Any
) -> NDArray[Any]:
    """What was `found` of each row by its cell. A line that could not be read goes with its neighbours."""
    if BAD_LINE not in block:
        return found
    is_unknown = block[BAD_LINE].notna().to_numpy() & block[column].isna().to_numpy()
    return (
        pd.Series(found, dtype=float)
        .mask(is_unknown)
        .ffill()
        .bfill()
        .fillna(float(alone))
        .to_numpy(found.dtype)
    )


def _meeting(condition: Condition, block: pd.DataFrame) -> pd.DataFrame:
    # Bad lines without a sound neighbour may belong anywhere, so they are kept.
    kept = with_bad_lines_placed(condition.keeps(block[condition.column]), block, condition.column, True)
    return block if kept.all() else block[kept]


def _selected[S](select: Select, summarize: Summarize[S], number: int, blocks: Iterable[pd.DataFrame]) -> S:
    return summarize(number, map(select, blocks))


def _within(times: TimeRange, stamps: Stamps, period: str) -> Stamps:
    """A period that lies wholly in the range keeps its stamp, so that the range can move from run to run."""
    starts = {label: start for label in stamps if (start := start_of(label)) is not None}
    stops = bounds_of(np.array(list(starts.values())), period)[1]
    return {
        label: stamps[label] if times.start <= start and stop <= times.stop else digest(stamps[label], times)
        for (label, start), stop in zip(starts.items(), stops, strict=True)
        if start < times.stop and times.start < stop
    }
