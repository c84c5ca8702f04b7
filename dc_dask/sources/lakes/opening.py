"""Recognises a Delta or Iceberg table, given as a path or as its library's object."""

import os
import sys
from typing import Any

import fsspec

from dc_dask.sources.files.lakehouse import DELTA, ICEBERG, ICEBERG_SUFFIXES, table_at
from dc_dask.sources.files.locations import FORMATS, naming, split_suffixes
from dc_dask.sources.lakes.delta import DeltaSnapshot
from dc_dask.sources.lakes.iceberg import IcebergSnapshot
from dc_dask.sources.lakes.source import LakeSource
from dc_dask.sources.urls import is_local, is_web_url


def open_lake(source: Any) -> LakeSource[Any] | None:
    """None if it is neither."""
    if _is_instance(source, "deltalake", "DeltaTable"):
        return LakeSource(DeltaSnapshot(source))
    if _is_instance(source, "pyiceberg.table", "Table"):
        return LakeSource(IcebergSnapshot(source))
    url = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    if not url or is_web_url(url):  # a web server lists no folders
        return None
    with naming(url):
        filesystem, path = fsspec.core.url_to_fs(url)
        filesystem.invalidate_cache()
        # Asking whether a remote file is a table would take three requests.
        is_remote_file = not is_local(filesystem) and split_suffixes(path)[0] in FORMATS
        kind = None if is_remote_file else table_at(filesystem, path)
    location = path if is_local(filesystem) else url
    if kind == DELTA:
        return LakeSource(DeltaSnapshot.at(location))
    if kind == ICEBERG:
        return LakeSource(IcebergSnapshot.at(filesystem, path, location))
    return LakeSource(IcebergSnapshot.of_metadata(location)) if url.endswith(ICEBERG_SUFFIXES) else None


def _is_instance(source: Any, module: str, name: str) -> bool:
    """No such object exists until its module is imported."""
    return isinstance(source, getattr(sys.modules.get(module), name, ()))
