"""Connections to a history, and the lock that lets one writer at a time record for a monitor."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import sqlalchemy as sa

from dc_dask.monitoring import schema
from dc_dask.sources.urls import redact

LOCK_SECONDS = 600
_LOCK_SPACE = 0x6463646B  # keeps our advisory locks apart from other programs' in a shared database

# libpq's keywords, ODBC's, and a URL that lost a slash.
_CONNECTION_STRING = re.compile(
    r"(?i)(^|[\s;])(host|hostaddr|dbname|database|user|uid|password|pwd|port|service|server|driver|dsn)\s*=[^/]*($|[\s;])"
    r"|^(jdbc|postgres\w*|sqlite|mysql)[\w+]*:|^\S+:\S+@"
)

Location = str | os.PathLike[str] | sa.URL


class HistoryError(OSError):
    """The history can't be opened, read or written. What it held is unchanged."""


class Database:
    """A SQLite or PostgreSQL history. No connection stays open, so it survives forks, pickling and idling."""

    def __init__(self, location: Location, *, create: bool, migrate: bool = False) -> None:
        """One that is to be written must be created if it is absent, or at least migrated."""
        self.url = url = history_url(location)
        self._sqlite = url.get_backend_name() == "sqlite"
        self.name = str(url.database) if self._sqlite else url.set(query={}).render_as_string()
        if self._sqlite and create:
            Path(self.name).parent.mkdir(parents=True, exist_ok=True)
        elif self._sqlite and not os.path.exists(self.name):
            raise FileNotFoundError(f"There is no history at {self.name}.")
        arguments: dict[str, object] = {"timeout": LOCK_SECONDS} if self._sqlite else {}
        if url.drivername == "postgresql+psycopg":
            arguments["prepare_threshold"] = (
                None  # a pooler such as PgBouncer would share prepared statements
            )
        # A writer must see what the last holder of the lock wrote, whatever the server's default isolation.
        isolation = "SERIALIZABLE" if self._sqlite else "READ COMMITTED"
        try:
            self._engine = sa.create_engine(
                url,
                poolclass=sa.NullPool,
                hide_parameters=True,
                isolation_level=isolation,
                connect_args=arguments,
            )
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise HistoryError(
                f"The history at {self.name} needs a driver, such as `pip install psycopg2-binary`: {error}"
            ) from error
        self.version = self._prepare(create, migrate or create)

    def __reduce__(self) -> tuple[object, ...]:
        return _reopen, (self.url,)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            cause = " ".join(redact(str(error.orig)).split())
            raise HistoryError(f"Cannot use the history at {self.name}: {cause}") from None

    @contextmanager
    def writing(self, monitor: str) -> Iterator[sa.Connection]:
        """One transaction under the monitor's lock. The database frees both if the process dies."""
        with self.reading() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # The second limit frees the lock of a machine that vanished without closing its connection.
                for limit in ("lock_timeout", "idle_in_transaction_session_timeout"):
                    connection.exec_driver_sql(f"SET LOCAL {limit} = '{LOCK_SECONDS}s'")
                key = _LOCK_SPACE << 32 | zlib.crc32(monitor.encode())
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
            yield connection
            connection.commit()

    def _prepare(self, create: bool, migrate: bool) -> int:
        with self.reading() as connection:
            version = _version(connection)
        if version is None and create:
            with self.writing("") as connection:  # no monitor has the empty name
                if (version := _version(connection)) is None:
                    version = schema.VERSION
                    schema.metadata.create_all(connection)
                    connection.execute(schema.versions.insert().values(version=version))
        if version == 1 and migrate:
            with self.writing("") as connection:
                if _version(connection) == 1:
                    schema.migrate_from_1(connection)
            version = schema.VERSION
        if version is None:
            raise HistoryError(f"The database at {self.name} holds no history.")
        if version > schema.VERSION:
            raise HistoryError(
                f"The history at {self.name} has schema version {version}, and this release reads up to "
                f"version {schema.VERSION}. Upgrade dc-dask."
            )
        return version


def _reopen(url: sa.URL) -> Database:
    return Database(url, create=False)


def _version(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(schema.versions.name):
        return None
    return connection.scalar(sa.select(sa.func.max(schema.versions.c.version)))


def history_url(location: Location) -> sa.URL:
    if not isinstance(location, str | os.PathLike | sa.URL):
        raise TypeError(f"history must be a SQLite path or a SQLAlchemy URL, not {type(location).__name__}.")
    if isinstance(location, sa.URL) or (isinstance(location, str) and "://" in location):
        try:
            url = sa.make_url(location)
        except sa.exc.ArgumentError, ValueError:
            raise ValueError("history is not a valid SQLAlchemy URL.") from None
    elif isinstance(location, str) and _CONNECTION_STRING.search(location):
        raise ValueError(
            "history looks like a connection string, and would become the name of a SQLite file. "
            "Write it as a URL: postgresql://user:password@host/database."
        )
    else:
        url = sa.URL.create("sqlite", database=os.fspath(location))
    if url.drivername in ("postgresql", "postgres"):  # SQLAlchemy's default driver depends on its version
        url = url.set(drivername="postgresql+psycopg" if find_spec("psycopg") else "postgresql+psycopg2")
    if url.get_backend_name() == "postgresql":
        if "@" in (url.host or ""):  # the driver's errors would print that part of the password
            raise ValueError("Write an @ in the history's password as %40.")
        return url
    if url.get_backend_name() != "sqlite":
        raise ValueError(
            f"A history is kept in a local SQLite file or at a postgresql:// URL, not at {url.drivername}://."
        )
    if url.database in (None, "", ":memory:"):
        raise ValueError("The history needs a file: the lifetime bound depends on it surviving restarts.")
    return url.set(database=os.path.abspath(os.path.expanduser(str(url.database))))
