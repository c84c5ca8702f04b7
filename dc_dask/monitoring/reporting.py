"""Stored histories as a report page."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import fsspec

from dc_dask.monitoring.database import Database, Location
from dc_dask.monitoring.history import History, monitor_names
from dc_dask.monitoring.incidents import find_incidents
from dc_dask.report.history import render_history
from dc_dask.sources.writing import PAGE, check_destination, write_file


def open_histories(location: Location, name: str | None, *, to_write: bool = False) -> list[History]:
    """The named monitor's history, or every monitor's. Nothing is created, and no baseline is needed."""
    database = Database(location, create=False, migrate=to_write)
    names = monitor_names(database)
    if not names:
        raise ValueError(f"The history at {database.name} holds no checks yet.")
    if name is not None and name not in names:
        raise ValueError(f"The history at {database.name} has no monitor {name!r}, only {', '.join(names)}.")
    return [History(database, monitor) for monitor in names if name in (None, monitor)]


def write_report(histories: Sequence[History], path: str | os.PathLike[str]) -> None:
    target = os.path.expanduser(path)
    if any(os.path.realpath(target) == os.path.realpath(history.database.name) for history in histories):
        raise ValueError(f"{target} is the history itself. Write the report to another file.")
    check_destination(target, PAGE)
    write_file(target, PAGE, render_history([_contents(history) for history in histories]))


def refresh_report(history: History, path: str, state: str) -> None:
    """Write the report, unless the one there was written in this `state`. Its charts are slow to draw."""
    digest = hashlib.sha256((version("dc-dask") + state).encode()).hexdigest()
    mark = f"<!-- {digest} -->\n"
    filesystem, inner = fsspec.core.url_to_fs(path)
    with contextlib.suppress(OSError):
        if filesystem.cat_file(inner, start=-len(mark)) == mark.encode():
            return
    write_file(path, PAGE, f"{render_history([_contents(history)])}\n{mark}")


def _contents(history: History) -> dict[str, Any]:
    # Checks are read before periods, so that a period that starts meanwhile can't be missing.
    checks = history.checks(superseded=True, overview=True)
    incidents = [
        each.to_dict() | {"rows": [row["id"] for row in each.rows]} for each in find_incidents(checks)
    ]
    return {"name": history.monitor, "checks": checks, "incidents": incidents, "periods": history.periods()}
