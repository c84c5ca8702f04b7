"""Finds the source behind whatever names a table. This is the one place that asks for a table's type."""

import os
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd

from dc_dask.sources.arrow import open_arrow, speaks_arrow
from dc_dask.sources.files.table import open_files
from dc_dask.sources.frames import DaskSource, PandasSource, is_dask_frame
from dc_dask.sources.lakes.opening import open_lake
from dc_dask.sources.source import Source, View
from dc_dask.sources.spark import SparkSource, is_spark_frame
from dc_dask.sources.urls import is_database_url


def open_table(
    source: Any,
    *,
    table: str | None = None,
    query: str | None = None,
    wanted: Iterable[Hashable] = (),
    encoding: str | None = None,
) -> Any:
    """A pandas frame, a Dask frame or a `Stream` of the rows of `source`.

    `source` is a pandas, Dask or Spark frame, anything with the Arrow stream interface, or a path, folder,
    glob or URL of Parquet, CSV or JSON Lines, or a list of those. A named index becomes a column. It may also
    be a Delta or Iceberg table, or the URL of a database, with a `table` or a `query`.

    Folders such as `day=2013-04-01` below `source` become columns. Those in `source` itself do so only
    if `wanted` names them, so that one partition can be checked against a baseline of the whole dataset.

    `encoding` is that of CSV and JSON Lines files, such as "cp1252", if they are not in UTF-8.
    """
    return open_source(source, table, query, wanted=wanted, encoding=encoding).table()


def open_source(
    source: Any,
    table: str | None = None,
    query: str | None = None,
    *,
    wanted: Iterable[Hashable] = (),
    expected: Sequence[str] = (),
    encoding: str | None = None,
    pandas_blanks: bool = False,
) -> Source:
    """The source of anything that `open_table` takes or returns.

    The `expected` columns are wanted too. JSON may leave out a key that is null, so there they always exist.

    With `pandas_blanks`, the blanks of a CSV file are what `pandas.read_csv` makes of them: every row of bare
    separators or `""` is a row of nulls, an empty line is never a row, and a cell of one space is text.
    """
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except LookupError:
        raise ValueError(f"`encoding` is {encoding!r}, which is not a known one, such as 'cp1252'.") from None
    paths = paths_in(source)
    if len(paths) == 1 and is_database_url(os.fspath(paths[0])):
        from dc_dask.sources.databases.opening import open_database  # SQLAlchemy is slow to import

        return open_database(os.fspath(paths[0]), table, query)
    if table is not None or query is not None:
        raise ValueError(
            "`table` and `query` go with the URL of a database, such as postgresql://host/shop, "
            "sqlite:///shop.db or duckdb:///shop.duckdb."
        )
    if isinstance(source, Source):
        return source.whole if isinstance(source, View) else source
    if isinstance(source, pd.DataFrame):
        return PandasSource(source)
    if is_dask_frame(source):
        return DaskSource(source)
    if is_spark_frame(source):
        return SparkSource(source)
    if lake := open_lake(paths[0] if len(paths) == 1 else source):
        return lake
    if paths:
        return open_files(paths, [*wanted, *expected], expected, encoding, pandas_blanks)
    if speaks_arrow(source) and not isinstance(source, pd.Series):
        return open_arrow(source)
    got = "an empty list" if isinstance(source, list | tuple) and not source else type(source).__name__
    raise TypeError(
        "A table is a pandas or Dask DataFrame, a Spark one, a Delta or Iceberg table, an object with the "
        "Arrow stream interface (Polars, PyArrow, DuckDB), or a path, glob or URL, or a list of paths; "
        f"got {got}."
    )


def paths_in(table: Any) -> list[str | os.PathLike[str]]:
    """The paths, globs or URLs that name the table. Empty if it is given in any other way."""
    paths = list(table) if isinstance(table, list | tuple) else [table]
    return paths if all(isinstance(path, str | os.PathLike) for path in paths) else []
