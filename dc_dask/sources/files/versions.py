"""Tells, without reading a file, whether it was written again."""

import os
import time
from typing import Any

from dc_dask.sources.files.locations import File
from dc_dask.sources.urls import is_local

# File times can be this coarse, so a file this young could be written again without their changing.
SETTLING_SECONDS = 2
_VERSION_KEYS = ("ETag", "etag", "generation")


def version_of(file: File) -> tuple[Any, ...] | None:
    """None means that only reading can tell."""
    if is_local(file.filesystem):
        return local_version(file.path)
    details = file.filesystem.info(file.path)
    tags = [details[key] for key in _VERSION_KEYS if details.get(key)]
    return (file.size, *tags) if tags else None


def local_version(path: str) -> tuple[int, ...] | None:
    # Copying tools restore the modification time, but can't set the time of the last status change.
    status = os.stat(path)
    if time.time() - max(status.st_mtime, status.st_ctime) < SETTLING_SECONDS:
        return None
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
