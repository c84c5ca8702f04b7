"""What a kind of database must offer, and the SQL that most of them share."""

import enum
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa

from dc_dask.sources.files.versions import local_version
from dc_dask.sources.stamps import digest

ROW = "dc_row"
"""The alias of the table or query. Columns go by it, or SQLite would take an unknown one for a string."""

_ISO_TIME = (
    "^[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
    "([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?(Z|[+-][01][0-9](:?[0-5][0-9])?)?)?$"
)


class Holds(enum.Enum):
    """What a column holds, as far as that decides how it can be filtered and grouped."""

    TIMES = enum.auto()
    ZONED_TIMES = enum.auto()
    INTEGERS = enum.auto()
    FRACTIONS = enum.auto()
    TEXT = enum.auto()
    NUMBERS_OR_TEXT = enum.auto()
    OTHER = enum.auto()


@dataclass(frozen=True)
class Column:
    """`selected` is the SQL for its cells as they are fetched. Arrow then casts them to any `cast_to`."""

    name: str
    holds: Holds
    selected: str
    cast_to: pa.DataType | None = None

    @property
    def stored(self) -> str:
        return cell_of(self.name)


@dataclass(frozen=True)
class Relation:
    """A table, by the parts of its name, or else a query."""

    table: tuple[str, ...] = ()
    query: str = field(default="", repr=False)  # it may hold a key

    @property
    def name(self) -> str:
        return ".".join(map(quoted, self.table))

    @property
    def sql(self) -> str:
        # A query may end in a comment, which reaches to the end of its line.
        return f"{self.name} AS {ROW}" if self.table else f"(\n{self.query}\n) AS {ROW}"


@dataclass
class Values:
    """The values of one statement. None is ever written into its text."""

    database: Database
    bound: list[Any] = field(default_factory=list)

    def bind(self, value: Any, sql_type: str) -> str:
        """The SQL that stands for the value."""
        self.bound.append(value)
        return self.database.placeholder(len(self.bound), sql_type)


class Session:
    """A read-only connection, which sees one state of the database."""

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """A small result, whole."""
        raise NotImplementedError

    def blocks(self, sql: str, values: Sequence[Any], columns: Sequence[Column]) -> Iterator[pd.DataFrame]:
        """A result of any size, piece by piece."""
        raise NotImplementedError

    def describe(self, relation: Relation) -> list[Column]:
        raise NotImplementedError

    def is_stored(self, relation: Relation) -> bool:
        """Whether it is a plain table, whose rows have places that it can be cut by."""
        raise NotImplementedError

    @contextmanager
    def sharing(self) -> Iterator[str | None]:
        """A snapshot for `Database.connect`, with which other sessions see the rows that this one does."""
        yield None


@dataclass(frozen=True, repr=False)
class Database:
    """Where a database is. It travels to the workers, so it holds no connection. `name` has no password."""

    name: str

    place = "rowid"
    """The hidden column that tells where a row is stored."""

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def connect(self, snapshot: str | None = None) -> AbstractContextManager[Session]:
        raise NotImplementedError

    def stamp(self) -> str | None:
        """Changes whenever a stored table does. None if there is no cheap way to tell."""
        return None

    @property
    def gains_from_parts(self) -> bool:
        return True

    def placeholder(self, number: int, sql_type: str) -> str:
        raise NotImplementedError

    def place_number(self, place: str) -> str:
        return place

    def place_at(self, number: int) -> str:
        return str(number)

    def row_hash(self, columns: Sequence[Column]) -> str:
        """A whole number that any change of a cell is all but sure to change, and that can be summed."""
        raise NotImplementedError

    def matches(self, text: str, pattern: str) -> str:
        """The pattern is one of ours, with no quote or backslash in it."""
        raise NotImplementedError

    def is_iso_time(self, text: str) -> str:
        """True only of text whose first characters are its date and its hour."""
        return self.matches(text, _ISO_TIME)

    def floor(self, positive: str) -> str:
        return f"floor({positive})"


def quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def cell_of(name: str) -> str:
    return f"{ROW}.{quoted(name)}"


def by_bytes(text: str) -> str:
    """Under a column's own collation, two spellings may be equal."""
    return f'({text}) COLLATE "C"'


def finite(time: str, sql_type: str) -> str:
    """Arrow has no infinite time. The first and the last day stand for them, as in Python's drivers."""
    first, last = (
        f"CAST('{end}' AS {sql_type})" for end in ("0001-01-01 00:00:00+00", "9999-12-31 00:00:00+00")
    )
    return f"CASE {time} WHEN '-infinity' THEN {first} WHEN 'infinity' THEN {last} ELSE {time} END"


def file_stamp(path: str, log: str) -> str | None:
    """Of a database file and its write-ahead log, which readers may leave behind empty."""
    paths = [path, log] if os.path.exists(log) and os.path.getsize(log) else [path]
    versions = list(map(local_version, paths))
    return digest(versions) if all(versions) else None


def microseconds(interval: str) -> str:
    """Arrow's own intervals keep months and days apart, and can't be compared. Here a month has 30 days."""
    return f"CAST(extract(epoch FROM {interval}) * 1000000 AS BIGINT)"
