"""The history's tables. docs/formats.md describes them, and users query them, so change them with care."""

import json
import zlib
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

VERSION = 2


class Compressed(bytes):
    """Bytes as a `Deflated` column holds them, which any thread can get ready."""

    @classmethod
    def of(cls, value: bytes) -> Compressed:
        return value if isinstance(value, cls) else cls(zlib.compress(value, 3))


class Deflated(sa.TypeDecorator[bytes]):
    """Bytes, compressed with zlib."""

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else bytes(Compressed.of(value))

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else zlib.decompress(value)


class Packed(sa.TypeDecorator[Any]):
    """JSON, compressed with zlib."""

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> bytes | None:
        if value is None:
            return None
        return zlib.compress(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> Any:
        return None if value is None else json.loads(zlib.decompress(value))


class Instant(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite drops the zone, and PostgreSQL answers in the session's."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def _now() -> datetime:
    return datetime.now(UTC)


metadata = sa.MetaData()

versions = sa.Table(
    "dc_dask_schema", metadata, sa.Column("version", sa.Integer, primary_key=True, autoincrement=False)
)

periods = sa.Table(
    "dc_dask_periods",
    metadata,
    sa.Column("monitor", sa.Text, primary_key=True),
    sa.Column("period", sa.Integer, primary_key=True),
    sa.Column("baseline", sa.Text, nullable=False),
    sa.Column("reference_rows", sa.BigInteger, nullable=False),
    sa.Column("started_at", Instant, nullable=False, default=_now),
    sa.Column("notes", sa.JSON, nullable=False),
    sa.Column("setup", Deflated),
    sa.UniqueConstraint("monitor", "baseline"),
)

checks = sa.Table(
    "dc_dask_checks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("monitor", sa.Text, nullable=False),
    sa.Column("period", sa.Integer, nullable=False),
    sa.Column("batch_id", sa.Text, nullable=False),
    sa.Column("superseded", sa.Boolean, nullable=False, default=False),
    sa.Column("checked_at", Instant, nullable=False, default=_now),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("step", sa.Integer),
    sa.Column("level", sa.Double),
    sa.Column("rows", sa.BigInteger),
    sa.Column("changed_share", sa.Double),
    sa.Column("detectable_share", sa.Double),
    sa.Column("tolerance", sa.Double),
    sa.Column("pvalue", sa.Double),
    sa.Column("drifted_columns", sa.JSON, nullable=False),
    sa.Column("drifted_pairs", sa.JSON, nullable=False),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("fingerprint", sa.Text),
    sa.Column("stamp", sa.Text),
    sa.Column("overview", Packed),
    sa.Column("result", Packed),
    sa.Column("identity", sa.Text),
    sa.Column("batch_time", sa.Double),
    sa.Column("position", sa.Double),
    sa.Column("faults", sa.JSON(none_as_null=True)),
    sa.Column("accepted_at", Instant),
    sa.Column("lasting", sa.Boolean),
    sa.Column("note", sa.Text),
    sa.Column("profile", Deflated),
    sa.ForeignKeyConstraint(["monitor", "period"], [periods.c.monitor, periods.c.period]),
    sa.UniqueConstraint("monitor", "period", "step"),
    sa.Index("dc_dask_checks_by_batch", "monitor", "period", "batch_id"),
    sa.Index("dc_dask_checks_by_identity", "monitor", "period", "identity"),
    sa.Index("dc_dask_checks_in_order", "monitor", "period", "position", "id"),
    sa.Index("dc_dask_checks_by_arrival", "monitor", "period", "id"),
    sa.Index("dc_dask_checks_by_status", "monitor", "status"),
)
ADDED_IN_VERSION_2 = [
    periods.c.setup,
    *checks.c["identity", "batch_time", "position", "faults", "accepted_at", "lasting", "note", "profile"],
]

IS_CURRENT = checks.c.superseded == sa.false()
sa.Index(
    "dc_dask_checks_one_current",
    *checks.c["monitor", "period", "batch_id"],
    unique=True,
    sqlite_where=IS_CURRENT,
    postgresql_where=IS_CURRENT,
)

runs = sa.Table(
    "dc_dask_runs",
    metadata,
    sa.Column("monitor", sa.Text, primary_key=True),
    sa.Column("bookmark", Deflated),
    sa.Column("error", sa.Text),
    sa.Column("overdue", sa.JSON(none_as_null=True)),
    sa.Column("told", Deflated),
)

notices = sa.Table(
    "dc_dask_notices",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("monitor", sa.Text, nullable=False),
    sa.Column("created_at", Instant, nullable=False, default=_now),
    sa.Column("severity", sa.Text, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("reached", sa.JSON, nullable=False, default=list),
    sa.Column("sent_at", Instant),
    sa.Index("dc_dask_notices_unsent", "monitor", "sent_at"),
)


def migrate_from_1(connection: sa.Connection) -> None:
    """Adds tables, columns and indexes, and changes no value."""
    metadata.create_all(connection)
    for column in ADDED_IN_VERSION_2:
        definition = sa.schema.CreateColumn(column).compile(dialect=connection.dialect)
        connection.exec_driver_sql(f"ALTER TABLE {column.table.name} ADD COLUMN {definition}")
    connection.execute(checks.update().values(identity=checks.c.batch_id))
    for index in checks.indexes:
        index.create(connection, checkfirst=True)
    connection.execute(versions.update().values(version=VERSION))
