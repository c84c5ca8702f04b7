"""What a named monitor has recorded: its periods, and the checks of each."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from dc_dask.monitoring.database import Database
from dc_dask.monitoring.schema import checks, periods

Row = dict[str, Any]

_LIGHT = [column for column in checks.c if column.name not in ("overview", "result")]
_LOOKUP_IDS = 500


def monitor_names(database: Database) -> list[str]:
    with database.reading() as connection:
        return sorted(connection.scalars(sa.select(periods.c.monitor).distinct()))


class History:
    def __init__(self, database: Database, monitor: str) -> None:
        self.database = database
        self.monitor = monitor

    def periods(self) -> list[Row]:
        return self._rows(periods.select().where(periods.c.monitor == self.monitor).order_by("period"))

    def checks(self, *, superseded: bool = False, overview: bool = False) -> list[Row]:
        """Rows by period, and then by when each batch first arrived, so that a repair keeps its place."""
        columns = [*_LIGHT, checks.c.overview] if overview else _LIGHT
        rows = self._rows(
            sa.select(*columns).where(checks.c.monitor == self.monitor).order_by("period", "id")
        )
        batches: dict[tuple[int, str], list[Row]] = {}
        for row in rows:
            batches.setdefault((row["period"], row["batch_id"]), []).append(row)
        return [
            row | {"version": version}
            for versions in batches.values()
            for version, row in enumerate(versions, 1)
            if superseded or not row["superseded"]
        ]

    def current(self, baseline: str, batch_ids: Sequence[str], *, result: bool = False) -> dict[str, Row]:
        """The row that stands for each of these batches under a baseline, where there is one."""
        query = (
            sa.select(*_LIGHT, *([checks.c.result] if result else []))
            .select_from(checks.join(periods))
            .where(periods.c.monitor == self.monitor, periods.c.baseline == baseline, ~checks.c.superseded)
        )
        return {
            row["batch_id"]: row
            for start in range(0, len(batch_ids), _LOOKUP_IDS)
            for row in self._rows(query.where(checks.c.batch_id.in_(batch_ids[start : start + _LOOKUP_IDS])))
        }

    @contextmanager
    def recording(self, baseline: str, reference_rows: int, notes: Sequence[str]) -> Iterator["Ledger"]:
        """The baseline's period, which starts now if it is new, with other writers locked out."""
        ours = periods.c.monitor == self.monitor
        with self.database.writing(self.monitor) as connection:
            known = connection.execute(sa.select(periods.c.baseline, periods.c.period).where(ours))
            numbers = {row.baseline: row.period for row in known}
            key = {"monitor": self.monitor, "period": numbers.get(baseline, max([0, *numbers.values()]) + 1)}
            if baseline not in numbers:
                details = {"baseline": baseline, "reference_rows": reference_rows, "notes": list(notes)}
                connection.execute(periods.insert(), key | details)
            yield Ledger(connection, key)

    def _rows(self, query: sa.Select[Any]) -> list[Row]:
        with self.database.reading() as connection:
            return [dict(row) for row in connection.execute(query).mappings()]


class Ledger:
    """One period, inside one locked transaction."""

    def __init__(self, connection: sa.Connection, key: Mapping[str, Any]) -> None:
        self._connection = connection
        self._key = key
        ours = [checks.c[name] == value for name, value in key.items()]
        self._versions = sa.select(*_LIGHT).where(*ours, checks.c.batch_id == sa.bindparam("batch"))
        self.next_step = (connection.scalar(sa.select(sa.func.max(checks.c.step)).where(*ours)) or 0) + 1

    def versions(self, batch_id: str) -> list[Row]:
        """Every row of a batch, the current one first."""
        rows = self._connection.execute(self._versions, {"batch": batch_id}).mappings()
        return sorted(map(dict, rows), key=lambda row: -row["id"])

    def load(self, row: Row) -> Row:
        """The row with its overview and result."""
        return dict(
            self._connection.execute(checks.select().where(checks.c.id == row["id"])).mappings().one()
        )

    def amend(self, row: Row, **values: Any) -> None:
        self._connection.execute(checks.update().where(checks.c.id == row["id"]).values(values))

    def append(self, row: Row, superseding: Row | None) -> Row:
        """Add a row, and return it as stored, without its overview and result."""
        if superseding:
            self.amend(superseding, superseded=True)
        if row.get("step"):
            self.next_step = row["step"] + 1
        fresh = {name: row[name] for name in row.keys() - {"id", "superseded", "checked_at"}}
        self._connection.execute(checks.insert(), {**fresh, **self._key})
        return self.versions(row["batch_id"])[0]
