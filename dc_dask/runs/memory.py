"""What runs remember of a table, in its row of `dc_dask_runs`. docs/formats.md lists the fields."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from dc_dask.monitoring.history import History
from dc_dask.monitoring.schema import runs
from dc_dask.signals.findings import Cause


class Seen(msgspec.Struct, frozen=True, omit_defaults=True):
    """A batch as it was last read. Without a `checksum` of its cells, it has to be checked again.

    While the source's `stamp` of it stays, it is not read.
    """

    rows: int
    checksum: str | None = None
    stamp: str | None = None

    def is_same(self, other: Seen | None) -> bool:
        return other is not None and self.checksum is not None and self.checksum == other.checksum


class Bookmark(msgspec.Struct, frozen=True):
    """How far the table has been read. Without it, batches are read again, but none is recorded twice.

    While the table's `stamp` and the digest of its `settings` stay, nothing is new before the time `until`.
    """

    stamp: str | None = None
    until: float | None = None
    settings: str = ""
    given: list[str] = []
    period: str | None = None
    batches: dict[str, Seen] = {}
    stray_rows: int = 0
    rewritten: int = 0


class Alarm(msgspec.Struct, frozen=True):
    """Something that people are told of twice: when it begins, and when it ends."""

    kind: Literal["incident", "overdue", "error"]
    reason: str
    batches: list[str] = []
    causes: list[Cause] = []

    def continues(self, other: Alarm) -> bool:
        """Incidents have no id: late batches and repairs move their ends, and can split them."""
        if self.kind != other.kind or self.kind == "error":
            return self.kind == other.kind
        has_cause = not self.causes or not set(self.causes).isdisjoint(other.causes)
        return has_cause and not set(self.batches).isdisjoint(other.batches)


class Told(msgspec.Struct, frozen=True):
    """The alarms that have begun and not ended, as of the check with the id `up_to`."""

    alarms: list[Alarm]
    up_to: int


@dataclass(frozen=True)
class Memory:
    bookmark: Bookmark | None = None
    error: str | None = None
    overdue: list[list[str]] | None = None
    told: Told | None = None


def recall(history: History) -> Memory:
    with history.database.reading() as connection:
        return _read(connection, history.monitor)


@dataclass(frozen=True)
class LockedMemory:
    connection: sa.Connection
    monitor: str
    memory: Memory

    def update(self, **fields: Any) -> None:
        values = {
            name: msgspec.json.encode(value) if isinstance(value, msgspec.Struct) else value
            for name, value in fields.items()
        }
        if not self.connection.execute(
            runs.update().where(runs.c.monitor == self.monitor).values(values)
        ).rowcount:
            self.connection.execute(runs.insert().values(monitor=self.monitor, **values))


@contextmanager
def locked(history: History) -> Iterator[LockedMemory]:
    with history.database.writing(history.monitor) as connection:
        yield LockedMemory(connection, history.monitor, _read(connection, history.monitor))


def move_bookmark(history: History, start: Bookmark | None, end: Bookmark) -> None:
    """If another run has moved it too, what the two saw differently is read again by the next."""
    if end == start:
        return
    with locked(history) as row:
        other = row.memory.bookmark
        if other and other not in (start, end):
            agreed = {
                label: seen
                if seen.is_same(other.batches.get(label)) and label in end.batches
                else Seen(seen.rows)
                for label, seen in (other.batches | end.batches).items()
            }
            end = msgspec.structs.replace(end, stamp=None, batches=agreed)
        row.update(bookmark=end)


def _read(connection: sa.Connection, monitor: str) -> Memory:
    row = connection.execute(runs.select().where(runs.c.monitor == monitor)).first()
    if row is None:
        return Memory()
    return Memory(
        msgspec.json.decode(row.bookmark, type=Bookmark) if row.bookmark else None,
        row.error,
        row.overdue,
        msgspec.json.decode(row.told, type=Told) if row.told else None,
    )
