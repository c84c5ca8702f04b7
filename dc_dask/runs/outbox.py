"""Notices wait in the history until every receiver has them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from dc_dask.monitoring.history import History
from dc_dask.monitoring.ids import slow_digest
from dc_dask.monitoring.schema import notices
from dc_dask.runs.notices import Notice
from dc_dask.runs.sending import Sender
from dc_dask.runs.tables import Receiver


@dataclass(frozen=True)
class Delivery:
    """One try. `error` is None if the receiver took the notice."""

    table: str
    title: str
    receiver: str
    error: str | None


def add(connection: sa.Connection, monitor: str, news: Sequence[Notice]) -> None:
    for notice in news:
        connection.execute(notices.insert().values(monitor=monitor, **asdict(notice)))


def deliver(history: History, receivers: Sequence[Receiver], sender: Sender) -> Iterator[Delivery]:
    """Send a table's waiting notices in order. A receiver that misses one gets none of the later ones yet."""
    with history.database.reading() as connection:
        unsent = notices.select().where(notices.c.monitor == history.monitor, notices.c.sent_at.is_(None))
        waiting = connection.execute(unsent.order_by(notices.c.id)).all()
    if not waiting:
        return
    by_digest = {slow_digest(receiver.url): receiver for receiver in receivers}
    for digest, receiver in by_digest.items():
        error = None
        for row in waiting:
            this = notices.c.id == row.id
            # Sent under the lock: a second run waits and finds it done, and a killed run leaves no claim.
            with history.database.writing(history.monitor) as connection:
                stored = connection.execute(notices.select().where(this)).one()
                if stored.sent_at:
                    continue
                reached, is_due = set(stored.reached), digest not in stored.reached
                if is_due:
                    error = error or sender.send(Notice(row.severity, row.title, row.body), receiver)
                    reached |= set() if error else {digest}
                sent_at = datetime.now(UTC) if reached >= by_digest.keys() else None
                connection.execute(
                    notices.update().where(this).values(reached=sorted(reached), sent_at=sent_at)
                )
            if is_due:
                yield Delivery(history.monitor, row.title, receiver.name, error)
