"""The files and folders that a glob matches, each with a stamp that changes whenever it is written."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dc_dask.sources.files.locations import Location, expand, find_files
from dc_dask.sources.files.versions import version_of
from dc_dask.sources.opening import paths_in

LISTING_THREADS = 8


def stamp_partitions(patterns: Any) -> dict[str, str | None]:
    """The stamp of each match, by its URL. None means that only reading can tell if the rows changed."""
    if not (paths := paths_in(patterns)):
        raise TypeError("Give batch_by to split one table, or a glob, or a mapping from batch ids to tables.")
    urls = list(dict.fromkeys(url.rstrip("/") for pattern in paths for url in expand(pattern)))
    with ThreadPoolExecutor(LISTING_THREADS) as pool:
        return dict(zip(urls, pool.map(stamp_files, ([url] for url in urls)), strict=True))


def stamp_files(locations: Sequence[Location]) -> str | None:
    """One stamp for all of their files, none of which is opened."""
    try:
        versions = {file.path: version_of(file) for file in find_files(locations)}
    except OSError, ValueError:  # reading them meets the same error, and records it
        return None
    return hashlib.sha256(ascii(versions).encode()).hexdigest() if all(versions.values()) else None
