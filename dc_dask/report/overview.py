"""Many tables on one page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from dc_dask.report.page import TEMPLATES

RECENT_BATCHES = 30


@dataclass(frozen=True)
class Problem:
    """`batches` and the `command` that accepts them are None for a table that could not be read."""

    batches: str | None
    reason: str
    command: str | None


@dataclass(frozen=True)
class Mark:
    batch_id: str
    status: str
    rows: int | None


@dataclass(frozen=True)
class TableLine:
    name: str
    status: str
    link: str | None
    summary: str | None
    problems: list[Problem]
    remarks: list[str]
    recent: list[Mark]
    checked_at: datetime | None


def render_overview(tables: Sequence[TableLine]) -> str:
    """One offline page, with the tables in this order."""
    counts = Counter(table.status for table in tables)
    return TEMPLATES.get_template("overview.html").render(tables=tables, counts=counts, now=datetime.now(UTC))
