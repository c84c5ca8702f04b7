"""The files and folders that a glob matches, each with a stamp that changes whenever it is written."""

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dc_dask.sources.files.locations import File, expand, find_files
from dc_dask.sources.opening import paths_in

# File times can be this coarse, so a file this young could be written again without their changing.
SETTLING_SECONDS = 2
LISTING_THREADS = 8
_VERSION_KEYS = ("ETag", "etag", "generation")


def stamp_partitions(patterns: Any) -> dict[str, str | None]:
    """The stamp of each match, by its URL. None means that only reading can tell if the rows changed."""
    if not (paths := paths_in(patterns)):
        raise TypeError("Give batch_by to split one table, or a glob, or a mapping from batch ids to tables.")
    urls = list(dict.fromkeys(url.rstrip("/") for pattern in paths for url in expand(pattern)))
    with ThreadPoolExecutor(LISTING_THREADS) as pool:
        return dict(zip(urls, pool.map(_stamp, urls), strict=True))


def _stamp(url: str) -> str | None:
    try:
        versions = {file.path: _version(file) for file in find_files([url])}
    except (OSError, ValueError):  # reading the partition meets the same error, and records it
        return None
    return hashlib.sha256(ascii(versions).encode()).hexdigest() if all(versions.values()) else None


def _version(file: File) -> tuple[Any, ...] | None:
    if "local" in file.filesystem.protocol:
        # Copying tools restore the modification time, but can't set the time of the last status change.
        status = os.stat(file.path)
        if time.time() - max(status.st_mtime, status.st_ctime) < SETTLING_SECONDS:
            return None
        return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    details = file.filesystem.info(file.path)
    tags = [details[key] for key in _VERSION_KEYS if details.get(key)]
    return (file.size, *tags) if tags else None
