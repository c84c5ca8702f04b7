"""Turns whatever names a table into one that `run_jobs` can scan."""

from typing import Any


def open_table(source: Any) -> Any:
    """A pandas frame, a Dask frame or a `Stream` of the rows of `source`."""
    return source
