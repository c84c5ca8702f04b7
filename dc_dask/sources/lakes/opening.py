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
from dc_dask.sources.urls import is_web_url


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
        is_local = "local" in filesystem.protocol
        if url.endswith(ICEBERG_SUFFIXES):
            return LakeSource(IcebergSnapshot.of_metadata(path if is_local else url))
        if not is_local and split_suffixes(path)[0] in FORMATS:  # it would cost each file three requests
            return None
        filesystem.invalidate_cache()
        kind = table_at(filesystem, path)
    if kind == DELTA:
        return LakeSource(DeltaSnapshot.at(path if is_local else url))
    if kind == ICEBERG:
        return LakeSource(IcebergSnapshot.at(filesystem, path, path if is_local else url))
    return None


def _is_instance(source: Any, module: str, name: str) -> bool:
    """No such object exists until its module is imported."""
    return isinstance(source, getattr(sys.modules.get(module), name, ()))
