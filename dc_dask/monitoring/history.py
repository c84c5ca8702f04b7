"""What a named monitor has recorded: its periods, and the checks of each."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from dc_dask.monitoring import schema
from dc_dask.monitoring.database import Database
from dc_dask.monitoring.ids import BatchId
from dc_dask.monitoring.records import ERROR, FAILED, LEARNED, PASSED, describe_error
from dc_dask.monitoring.schema import IS_CURRENT, checks, periods, runs

Row = dict[str, Any]

_LIGHT = [column for column in checks.c if column.name not in ("overview", "result", "profile")]
_LOOKUP_IDS = 500
_IS_GOOD = checks.c.status.in_([PASSED, LEARNED]) | checks.c.accepted_at.is_not(None)


@dataclass(frozen=True)
class Period:
    """The stretch of a history under one baseline, which is known by its digest."""

    baseline: str
    reference_rows: int
    notes: list[str]


def monitor_names(database: Database) -> list[str]:
    with database.reading() as connection:
        return sorted(connection.scalars(sa.select(periods.c.monitor).distinct()))


class History:
    def __init__(self, database: Database, monitor: str) -> None:
        self.database = database
        self.monitor = monitor

    def periods(self) -> list[Row]:
        columns = [column for column in periods.c if column.name != "setup"]
        return self._rows(sa.select(*columns).where(periods.c.monitor == self.monitor).order_by("period"))

    def checks(self, *, superseded: bool = False, overview: bool = False) -> list[Row]:
        """Rows by period, and then by when each batch first arrived, so that a repair keeps its place."""
        columns = [*_LIGHT, checks.c.overview] if overview else _LIGHT
        # A history that is only read is left at its version, since its reader may have no right to write.
        absent = [column.name for column in schema.ADDED_IN_VERSION_2 if self.database.version < 2]
        query = sa.select(*(sa.null().label(each.name) if each.name in absent else each for each in columns))
        return [
            row | {"version": version}
            for versions in self._batches(query.where(checks.c.monitor == self.monitor))
            for version, row in enumerate(versions, 1)
            if superseded or not row["superseded"]
        ]

    def current(self, *names: str) -> list[Row]:
        """Only these columns of each batch's current row, in no order."""
        query = sa.select(*(checks.c[name] for name in names)).where(
            checks.c.monitor == self.monitor, IS_CURRENT
        )
        return self._rows(query)

    def around_failures(self) -> list[Row]:
        """The few `checks` that decide the incidents: the batches that ever failed, the one after each,
        those of version 1, which have no position, and the newest row of each period.
        """
        failed, later = checks.alias(), checks.alias()
        position = sa.func.coalesce(failed.c.position, 0)
        following = sa.select(sa.func.min(later.c.position)).where(
            later.c.monitor == self.monitor, later.c.period == failed.c.period, later.c.position > position
        )
        has_failed = (failed.c.monitor == self.monitor, failed.c.status.in_([FAILED, ERROR]))
        # To drop repeats, SQLite would sort, and walk all the checks in the order of some index.
        places = sa.union_all(
            *(
                sa.select(failed.c.period, at.label("position")).where(*has_failed)
                for at in (position, following.scalar_subquery())
            )
        ).subquery()
        is_there = (checks.c.period == places.c.period) & (checks.c.position == places.c.position)
        near = (
            sa.select(checks.c.id).join_from(places, checks, is_there).where(checks.c.monitor == self.monitor)
        )
        ids = sa.union_all(near, self._ids(checks.c.position.is_(None)), self._newest_ids())
        batches = self._batches(sa.select(*_LIGHT).where(checks.c.id.in_(ids)))
        return [row for versions in batches for row in versions]

    def setup(self, baseline: str) -> bytes | None:
        query = sa.select(periods.c.setup).where(
            periods.c.monitor == self.monitor, periods.c.baseline == baseline
        )
        with self.database.reading() as connection:
            return connection.scalar(query)

    @contextmanager
    def reading(self, period: Period) -> Iterator[Ledger]:
        """The period as it stands, which is empty if it has not started."""
        with self.database.reading() as connection:
            yield Ledger(connection, self.monitor, self._numbers(connection).get(period.baseline, 0))

    @contextmanager
    def recording(self, period: Period) -> Iterator[Ledger]:
        """The period, which starts now if it is new, with other writers locked out."""
        with self.database.writing(self.monitor) as connection:
            numbers = self._numbers(connection)
            number = numbers.get(period.baseline, max([0, *numbers.values()]) + 1)
            if period.baseline not in numbers:
                connection.execute(
                    periods.insert(), {"monitor": self.monitor, "period": number} | vars(period)
                )
            yield Ledger(connection, self.monitor, number)

    def overdue(self) -> list[list[str]]:
        """The stretches of batches that the last `dc-dask run` found overdue."""
        rows = self._rows(sa.select(runs.c.overdue).where(runs.c.monitor == self.monitor))
        return (rows[0]["overdue"] or []) if rows else []

    def period_of(self, batch: BatchId | None) -> Period | None:
        """That in which a batch, or else any, was last recorded."""
        if batch:
            known_as = (checks.c.identity == batch.identity, checks.c.batch_id == batch.shown)
            is_candidate = checks.c.id.in_(sa.union(*map(self._ids, known_as)))
        else:
            is_candidate = checks.c.id.in_(self._newest_ids())
        query = (
            sa.select(periods.c.baseline, periods.c.reference_rows, periods.c.notes)
            .join_from(checks, periods)
            .where(is_candidate)
        )
        rows = self._rows(query.order_by(checks.c.id.desc()).limit(1))
        return Period(**rows[0]) if rows else None

    def _ids(self, condition: sa.ColumnElement[bool]) -> sa.Select[Any]:
        """The periods are named, since the indexes that serve a condition begin with them."""
        numbers = sa.select(periods.c.period).where(periods.c.monitor == self.monitor)
        return sa.select(checks.c.id).where(
            checks.c.monitor == self.monitor, checks.c.period.in_(numbers), condition
        )

    def _newest_ids(self) -> sa.Select[Any]:
        """One for each period."""
        newest = sa.select(sa.func.max(checks.c.id)).where(
            checks.c.monitor == self.monitor, checks.c.period == periods.c.period
        )
        return sa.select(newest.scalar_subquery()).where(periods.c.monitor == self.monitor)

    def _batches(self, query: sa.Select[Any]) -> Iterable[list[Row]]:
        """The versions of each batch, by period and then by when it first arrived."""
        batches: dict[tuple[int, str], list[Row]] = {}
        for row in self._rows(query.order_by("period", "id")):
            batches.setdefault((row["period"], row["batch_id"]), []).append(row)
        return batches.values()

    def _numbers(self, connection: sa.Connection) -> dict[str, int]:
        known = sa.select(periods.c.baseline, periods.c.period).where(periods.c.monitor == self.monitor)
        return {row.baseline: row.period for row in connection.execute(known)}

    def _rows(self, query: sa.Select[Any]) -> list[Row]:
        with self.database.reading() as connection:
            return _fetch(connection, query)


def _fetch(connection: sa.Connection, query: sa.Select[Any]) -> list[Row]:
    result = connection.execute(query)
    names = list(result.keys())  # SQLAlchemy's own mappings take several times as long
    return [dict(zip(names, row, strict=True)) for row in result.all()]


class Ledger:
    """One period, on one connection."""

    def __init__(self, connection: sa.Connection, monitor: str, period: int) -> None:
        self._connection = connection
        self._key = {"monitor": monitor, "period": period}
        self._ours = sa.select(*_LIGHT).where(checks.c.monitor == monitor, checks.c.period == period)
        self._current = self._ours.where(IS_CURRENT)

    @cached_property
    def next_step(self) -> int:
        return self._highest(checks.c.step) + 1

    def versions(self, batch: BatchId, fingerprint: str | None = None) -> list[Row]:
        """Every row of a batch, the current one first."""
        rows = self._rows(self._ours.where(checks.c.identity == batch.identity))
        if not rows and fingerprint and batch.identity != batch.shown:
            # Version 1 kept only what is shown of an id, so there only the same data makes the same batch.
            rows = self._rows(self._ours.where(checks.c.identity == batch.shown))
            rows = rows if any(row["fingerprint"] == fingerprint for row in rows) else []
        return sorted(rows, key=lambda row: -row["id"])

    def find(self, batch: BatchId) -> Row | None:
        """The current row of a batch, which may also be named as it is shown."""
        versions = self.versions(batch)
        return versions[0] if versions else self._shown_as(batch.shown)

    def current(self, identities: Sequence[str]) -> dict[str, Row]:
        return {
            row["identity"]: row
            for start in range(0, len(identities), _LOOKUP_IDS)
            for row in self._rows(
                self._current.where(checks.c.identity.in_(identities[start : start + _LOOKUP_IDS]))
            )
        }

    def place(self, batch: BatchId, versions: list[Row]) -> Row:
        """What identifies and orders a batch. A known one keeps its place, and an undated one comes last."""
        if versions:
            return {name: versions[0][name] for name in ("batch_id", "identity", "batch_time", "position")}
        names = itertools.chain([batch.shown], (f"{batch.shown} ({number})" for number in itertools.count(2)))
        free = next(name for name in names if self._shown_as(name) is None)
        position = self._highest(checks.c.position) + 1 if batch.time is None else batch.time
        return {"batch_id": free, "identity": batch.identity, "batch_time": batch.time, "position": position}

    def before(self, position: float, batch_id: str, count: int) -> list[Row]:
        """In order: the last batches with a profile before this one, and the last good ones, however old."""
        earlier = self._latest.where(checks.c.position <= position, checks.c.batch_id != batch_id)
        rows = self._rows(earlier.limit(count)) + self._rows(earlier.where(_IS_GOOD).limit(count))
        return sorted({row["id"]: row for row in rows}.values(), key=lambda row: (row["position"], row["id"]))

    def latest_good(self) -> list[Row]:
        return self._rows(self._latest.where(_IS_GOOD).limit(1))

    def profiles(self, ids: Sequence[int]) -> dict[int, bytes]:
        query = sa.select(checks.c.id, checks.c.profile).where(checks.c.id.in_(ids))
        return {row.id: row.profile for row in self._connection.execute(query)} if ids else {}

    def load(self, row: Row) -> Row:
        """The row with its overview, result and profile."""
        return self._rows(checks.select().where(checks.c.id == row["id"]))[0]

    def amend(self, row: Row, **values: Any) -> None:
        self._connection.execute(checks.update().where(checks.c.id == row["id"]).values(values))

    def append(self, row: Row, superseding: Row | None) -> Row:
        """Add a row, and return it as stored, without its overview, result and profile."""
        if superseding:
            self.amend(superseding, superseded=True)
        if row.get("step"):
            self.next_step = row["step"] + 1
        fresh = {name: row[name] for name in row.keys() - {"id", "superseded", "checked_at"}}
        self._connection.execute(checks.insert(), fresh | self._key)
        return self._rows(self._current.where(checks.c.batch_id == row["batch_id"]))[0]

    def append_unchecked(self, batch: BatchId, reason: str) -> Row:
        """Add an error for rows that no monitor can be given, or that never came."""
        versions = self.versions(batch)
        settings = self._rows(self._ours.order_by(checks.c.id.desc()).limit(1))[0]["settings"]
        row = describe_error(ValueError(reason), None) | self.place(batch, versions) | {"settings": settings}
        return self.append(row, superseding=next(iter(versions), None))

    def replace_setup(self, expected: bytes | None, setup: bytes) -> bool:
        """False if another writer has changed it from the one `expected`."""
        ours = [periods.c[name] == value for name, value in self._key.items()]
        if self._connection.scalar(sa.select(periods.c.setup).where(*ours)) != expected:
            return False
        self._connection.execute(periods.update().where(*ours).values(setup=setup))
        return True

    def _shown_as(self, batch_id: str) -> Row | None:
        rows = self._rows(self._current.where(checks.c.batch_id == batch_id))
        return rows[0] if rows else None

    def _highest(self, column: sa.Column[Any]) -> Any:
        return self._connection.scalar(self._ours.with_only_columns(sa.func.max(column))) or 0

    @property
    def _latest(self) -> sa.Select[Any]:
        return self._current.where(checks.c.profile.is_not(None)).order_by(
            checks.c.position.desc(), checks.c.id.desc()
        )

    def _rows(self, query: sa.Select[Any]) -> list[Row]:
        return _fetch(self._connection, query)
