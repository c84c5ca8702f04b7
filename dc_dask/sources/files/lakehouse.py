"""Knows Delta Lake, Iceberg and Hudi tables, and refuses their files, which keep rows that were deleted."""

import functools
import posixpath
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dc_dask.sources.urls import redact

DELTA, ICEBERG, HUDI = "a Delta Lake", "an Iceberg", "a Hudi"
_MARKER_FOLDERS = {"_delta_log": DELTA, ".hoodie": HUDI}
ICEBERG_SUFFIXES = (".metadata.json", ".metadata.json.gz")
# A monitor opens each partition by itself, and need not ask a server about their parents each time.
_REMEMBERED_SECONDS = 10
_ASKING_THREADS = 16


def refuse_tables_below(listing: Iterable[str], url: str) -> None:
    for path in listing:
        kinds = [kind for marker, kind in _MARKER_FOLDERS.items() if f"/{marker}/" in path]
        if kinds or path.endswith(ICEBERG_SUFFIXES):
            raise _refusal(f"{redact(url)} holds", kinds[0] if kinds else ICEBERG)


def refuse_tables_above(filesystem: Any, paths: Iterable[str], url: str) -> None:
    folders: set[str] = set()
    for path in paths:
        while (path := posixpath.dirname(path.rstrip("/"))) and path not in folders:
            folders.add(path)
    if not filesystem.async_impl:  # the others are quick, or not safe to share between threads
        kinds = [table_at(filesystem, folder) for folder in folders]
    else:
        ask = functools.partial(_recent_table_at, time.monotonic() // _REMEMBERED_SECONDS, filesystem)
        with ThreadPoolExecutor(_ASKING_THREADS) as pool:
            kinds = list(pool.map(ask, folders))
    for folder, kind in zip(folders, kinds, strict=True):
        if kind:
            raise _refusal(f"{redact(url)} has files from {folder},", kind)


@functools.lru_cache(maxsize=1024)
def _recent_table_at(period: float, filesystem: Any, folder: str) -> str | None:
    """`period` only makes the answers expire."""
    return table_at(filesystem, folder)


def table_at(filesystem: Any, folder: str) -> str | None:
    metadata = posixpath.join(folder, "metadata")
    try:
        for marker, kind in _MARKER_FOLDERS.items():
            if filesystem.isdir(posixpath.join(folder, marker)):
                return kind
        names = filesystem.ls(metadata, detail=False) if filesystem.isdir(metadata) else []
    except PermissionError, FileNotFoundError:  # credentials often reach one folder, and none above it
        return None
    return ICEBERG if any(name.endswith(ICEBERG_SUFFIXES) for name in names) else None


def _refusal(subject: str, kind: str) -> ValueError:
    remedy = (
        "Open the table with its own library, or with Polars or DuckDB, filter it there, and pass the result."
        if kind == HUDI
        else "Give the table's own folder, by itself, and pick a part with `batch_by`, `between` or `among`. "
        "Or filter it with Polars or DuckDB, and pass the result."
    )
    return ValueError(f"{subject} {kind} table, whose files include rows that were deleted. {remedy}")
