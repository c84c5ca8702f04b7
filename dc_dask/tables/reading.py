"""Turns whatever names a table into one that `run_jobs` can scan."""

import os
import sys
from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd

from dc_dask.tables.arrow import open_arrow, speaks_arrow
from dc_dask.tables.files.locations import expand
from dc_dask.tables.files.table import open_files
from dc_dask.tables.scans import Stream

__all__ = ["expand", "open_table"]


def open_table(source: Any, *, wanted: Iterable[Hashable] = ()) -> Any:
    """A pandas frame, a Dask frame or a `Stream` of the rows of `source`.

    `source` is a pandas or Dask frame, anything with the Arrow stream interface, or a path, folder, glob
    or URL of Parquet, CSV or JSON Lines, or a list of those. A named index becomes a column.

    Folders such as `day=2013-04-01` below `source` become columns. Those in `source` itself do so only
    if `wanted` names them, so that one partition can be checked against a baseline of the whole dataset.
    """
    if isinstance(source, Stream):
        return source
    if isinstance(source, pd.DataFrame):
        return _with_named_index(source, source.index.names)
    if _is_dask_frame(source):
        return _with_named_index(source, source._meta.index.names)
    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return open_files(paths, wanted)
    if speaks_arrow(source) and not isinstance(source, pd.Series):
        return open_arrow(source)
    got = "an empty list" if not paths else type(source).__name__
    raise TypeError(
        "A table is a pandas or Dask DataFrame, an object with the Arrow stream interface (Polars, PyArrow, "
        f"DuckDB), or a path, glob or URL, or a list of paths; got {got}."
    )


def _is_dask_frame(source: Any) -> bool:
    module = sys.modules.get("dask.dataframe")  # slow to import, and no such frame exists until it is
    return module is not None and isinstance(source, module.DataFrame)


def _with_named_index(frame: Any, levels: Iterable[Hashable]) -> Any:
    levels = list(levels)
    named = [name for name in levels if name is not None and name not in frame.columns]
    if not named:
        return frame
    if named == levels:
        return frame.reset_index()
    if isinstance(frame, pd.DataFrame):
        return frame.reset_index(named)
    return frame.map_partitions(pd.DataFrame.reset_index, named)
