"""Tells whether a table has changed, as cheaply as its kind allows. Most runs end here."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from dc_dask.monitoring.partitions import stamp_files
from dc_dask.runs.tables import Table
from dc_dask.sources.files.versions import local_version
from dc_dask.sources.lakes.opening import open_lake
from dc_dask.sources.names import listed
from dc_dask.sources.opening import open_source, paths_in
from dc_dask.sources.source import Source
from dc_dask.sources.stamps import digest
from dc_dask.sources.urls import is_database_url


@dataclass(frozen=True)
class Stamped:
    """The `stamp` is None if only reading can tell."""

    stamp: str | None
    open: Callable[[], Source]


def stamp_table(table: Table) -> Stamped:
    """Files are only listed, since opening them reads a part of each."""
    wanted = [*listed(table.batch_by), *listed(table.options.get("segment_by"))]
    opener = partial(
        open_source, table=table.table, query=table.query, wanted=wanted, encoding=table.encoding
    )
    location = table.source
    if isinstance(location, str):
        if named := location if is_database_url(location) else open_lake(location):
            source = opener(named)
            return Stamped(source.stamp(), lambda: source)
        if os.path.isdir(location):
            return Stamped(_stamp_folder(location), partial(opener, location))
    return Stamped(stamp_files(paths_in(location)), partial(opener, location))


def _stamp_folder(folder: str) -> str | None:
    """Of every file below it. To tell which of them are the table's would take several times as long."""
    try:
        versions = {path: local_version(path) for path in sorted(_files_below(folder))}
    except OSError:  # opening the table reports it, if it matters
        return None
    return digest(versions) if all(versions.values()) else None


def _files_below(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            yield from _files_below(entry.path) if entry.is_dir() else [entry.path]
