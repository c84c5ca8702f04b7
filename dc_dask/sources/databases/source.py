"""A table or query as a source: filtered in the database, and cut into parts where that is safe."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from dask.task_spec import Task

from dc_dask.cells.times import needs_day_order, read_seconds
from dc_dask.execution.graph import Graph
from dc_dask.sources.calendar import MAX_BATCHES, are_times, period_labels, value_labels
from dc_dask.sources.conditions import Condition
from dc_dask.sources.databases.database import (
    ROW,
    Column,
    Database,
    Holds,
    Relation,
    Session,
    Values,
    by_bytes,
)
from dc_dask.sources.databases.predicates import EVERY_ROW, predicate, time_bucket
from dc_dask.sources.files.locations import naming
from dc_dask.sources.source import Part, Source
from dc_dask.sources.stamps import Stamps, digest

# A part pays for a connection of its own. Its blocks stream, so its size does not bound memory.
PART_CELLS = 2**22
MOST_PARTS = 256
# Times stored as numbers are grouped by the hour, so there are more groups than batches.
_MOST_GROUPS = 24 * MAX_BATCHES


@dataclass(frozen=True)
class _Span:
    """The rows whose place is from `start` up to `stop`."""

    start: int
    stop: int


@dataclass(frozen=True, repr=False)
class DatabaseSource(Source):
    """`spans` and `snapshot` are set only while it is held steady."""

    database: Database
    relation: Relation
    described: dict[Hashable, Column]
    conditions: tuple[Condition, ...] = ()
    spans: tuple[_Span, ...] = ()
    snapshot: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", list(self.described))

    def __repr__(self) -> str:
        return f"<{name_of(self.database, self.relation)}>"

    def blocks(self, columns: list[Hashable], span: _Span | None = None) -> Iterator[pd.DataFrame]:
        wanted, values = [self.described[name] for name in columns], Values(self.database)
        sql = f"SELECT {', '.join(column.selected for column in wanted)} {self._rows(values, span)}"
        with self._connect() as session:
            yield from session.blocks(sql, values.bound, wanted)

    def parts(self, graph: Graph, columns: list[Hashable]) -> list[Part]:
        """Unless it is held steady, one part: between two queries a row could move to another part."""
        return [Task(None, self.blocks, columns, span) for span in self.spans or [None]]

    @property
    def spreads(self) -> bool:
        return len(self.spans) > 1

    @property
    def streams_parts(self) -> bool:
        return True

    @contextmanager
    def steady(self) -> Iterator[Source]:
        hides_places = self.database.place in (str(name).lower() for name in self.columns)
        if not self.relation.table or hides_places or not self.database.gains_from_parts:
            yield self
            return
        with ExitStack() as held:
            with naming(name_of(self.database, self.relation)):
                session = held.enter_context(self.database.connect())
                spans = self._cut(session) if session.is_stored(self.relation) else ()
                snapshot = held.enter_context(session.sharing()) if spans else None
            if not spans:
                held.close()
            yield replace(self, spans=spans, snapshot=snapshot)

    def narrowed(self, condition: Condition) -> Source:
        return replace(self, conditions=(*self.conditions, condition))

    def stamp(self) -> str | None:
        """None for a view or a query, whose rows may depend on the clock or on other files."""
        if not self.relation.table or (stamp := self.database.stamp()) is None:
            return None
        with self._connect() as session:
            return digest(stamp, self.relation.table) if session.is_stored(self.relation) else None

    def stamp_batches(self, column: Hashable, period: str) -> Stamps | None:
        groups = self._groups(self.described[column], period)
        if len(groups) > _MOST_GROUPS or needs_day_order(groups["first"]):
            return None
        seconds = read_seconds(groups["first"])
        if are_times(seconds, groups["rows"].to_numpy(np.int64)):
            indices, labels = period_labels(seconds, period)
        elif groups["first"].equals(groups["last"]):
            indices, labels = value_labels(groups["first"])
        else:  # a few of the values look like times, and were grouped as such
            return None
        hashes = defaultdict(list)
        for index, rows, total in zip(indices, groups["rows"], groups["hash"], strict=True):
            hashes[labels[index]].append((int(rows), int(total)))
        stamps = {label: digest(sorted(each)) for label, each in hashes.items()}
        return stamps if len(stamps) <= MAX_BATCHES else None

    def _groups(self, column: Column, period: str) -> pd.DataFrame:
        """For the rows of each value, hour or day: the first and last cell, the count and a hash."""
        values = Values(self.database)
        cell = by_bytes(column.selected) if column.holds is Holds.TEXT else column.selected
        hashed = (
            f"SELECT {time_bucket(column, period, self.database)} AS bucket, {cell} AS cell, "
            f"{self.database.row_hash(list(self.described.values()))} AS hashed {self._rows(values)}"
        )
        if column.holds is Holds.OTHER:  # not every type has a minimum
            ends, keys = "cell, cell", "cell"
        else:
            ends, keys = "min(cell), max(cell)", "bucket, CASE WHEN bucket IS NULL THEN cell END"
        sql = (
            f"SELECT {ends}, count(*), CAST(sum(hashed) AS TEXT) FROM ({hashed}) AS hashes "
            f"GROUP BY {keys} LIMIT {_MOST_GROUPS + 1}"
        )
        fetched = [replace(column, name="first"), replace(column, name="last")]
        fetched += [Column("rows", Holds.INTEGERS, ""), Column("hash", Holds.TEXT, "")]
        with self._connect() as session:
            blocks = list(session.blocks(sql, values.bound, fetched))
        return pd.concat(blocks or [pd.DataFrame(columns=[each.name for each in fetched])], ignore_index=True)

    def _cut(self, session: Session) -> tuple[_Span, ...]:
        """Equal spans of the places that the wanted rows lie in. None if they are too few to share."""
        values = Values(self.database)
        ends = ", ".join(self.database.place_number(f"{end}({self._place})") for end in ("min", "max"))
        ((rows, first, last),) = session.rows(f"SELECT count(*), {ends} {self._rows(values)}", values.bound)
        count = min(math.ceil(rows * len(self.columns) / PART_CELLS), MOST_PARTS)
        if count < 2:
            return ()
        bounds = sorted({first + (last + 1 - first) * index // count for index in range(count + 1)})
        return tuple(itertools.starmap(_Span, itertools.pairwise(bounds)))

    def _rows(self, values: Values, span: _Span | None = None) -> str:
        tests = [
            predicate(condition, self.described[condition.column], values) for condition in self.conditions
        ]
        if span:
            start, stop = self.database.place_at(span.start), self.database.place_at(span.stop)
            tests.append(f"{self._place} >= {start} AND {self._place} < {stop}")
        return f"FROM {self.relation.sql} WHERE " + " AND ".join(f"({test})" for test in tests or [EVERY_ROW])

    @property
    def _place(self) -> str:
        return f"{ROW}.{self.database.place}"

    @contextmanager
    def _connect(self) -> Iterator[Session]:
        with naming(name_of(self.database, self.relation)), self.database.connect(self.snapshot) as session:
            yield session


def name_of(database: Database, relation: Relation) -> str:
    return f"{'table ' + '.'.join(relation.table) if relation.table else 'the query'} of {database.name}"
