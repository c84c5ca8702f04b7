"""What a batch of each asset is: a source, and how pandas would hold the same rows."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from dc_dask import redact
from dc_dask.execution.graph import Graph
from dc_dask.sources.opening import open_source
from dc_dask.sources.source import BAD_LINE, Source

from .pandas_types import Convert, Survey, from_arrow, from_text, survey_cells, survey_folders


@dataclass(frozen=True)
class BatchTable:
    source: Source
    index_columns: list[Hashable]
    """Columns of the source that pandas would hold as its index."""
    optional_columns: Collection[Hashable] = ()
    """Columns from the fixed folders of an asset's path. Only an expectation that asks for one sees it."""
    from_files: bool = False
    conversions: Mapping[Hashable, Convert] = field(default_factory=dict)
    surveys: Mapping[Hashable, Survey] = field(default_factory=dict)
    """For the columns whose conversion depends on their values."""
    open_for_checks: Callable[[], Source] | None = None
    """Set if our checks read other rows than pandas does."""

    @property
    def columns(self) -> list[Any]:
        """Those that pandas would list."""
        unlisted = {*self.index_columns, *self.optional_columns}
        return [name for name in self.source.columns if name not in unlisted]

    @property
    def is_numbered(self) -> bool:
        """Whether a row is known by its position, for want of an index."""
        return self.from_files and not self.index_columns

    def head(self, n_rows: int, fetch_all: bool = False) -> pd.DataFrame:
        """Reads no further than it must."""
        count = None if fetch_all or n_rows < 0 else n_rows
        graph, columns = Graph(), list(self.source.columns)
        parts = self.source.parts(graph, columns) if self.source.spreads else []
        heads = (graph.compute(graph.task("head", _first_rows, part, count)) for part in parts)
        blocks = heads if parts else self.source.blocks(columns)
        rows = _first_rows(blocks, count).reindex(columns=self.columns)
        return rows if fetch_all else rows.head(n_rows)


def _first_rows(blocks: Iterable[pd.DataFrame], count: int | None) -> pd.DataFrame:
    found = []
    for block in blocks:
        found.append(block.iloc[:count])
        refuse_bad_lines(found[-1])
        if count is not None and sum(map(len, found)) >= count:
            break
    return pd.concat(found or [pd.DataFrame()], ignore_index=True).iloc[:count]


def refuse_bad_lines(block: pd.DataFrame) -> None:
    """GX's own expectations tolerate no row unasked, and can't judge one whose cells are unknown."""
    if BAD_LINE in block and len(lines := block[BAD_LINE].dropna()):
        raise ValueError(f"The batch has a line that can't be read: {min(lines)}")


def frame_table(frame: Any) -> BatchTable:
    source = open_source(frame)
    return BatchTable(source, index_columns=[name for name in source.columns if name not in frame.columns])


@dataclass(frozen=True)
class BatchPath:
    location: str
    folder_keys: Collection[str]
    """Those of every key=value folder in the location."""
    parameter_keys: Collection[str]
    """Those whose value is a batch parameter. Such a folder picks one partition, and keeps its column."""


def parquet_table(path: BatchPath) -> BatchTable:
    return _file_table(path, open_source(path.location, wanted=path.folder_keys))


def csv_table(path: BatchPath, dtypes: Mapping[str, str], encoding: str | None) -> BatchTable:
    open_csv = partial(open_source, path.location, wanted=path.folder_keys, encoding=encoding)
    table = _file_table(path, open_csv(pandas_blanks=True))
    surveys = {
        name: table.surveys.get(name, survey_cells) for name in table.source.columns if name not in dtypes
    }
    conversions: dict[Hashable, Convert] = {
        name: partial(from_text, dtype=dtype) for name, dtype in dtypes.items()
    }
    return replace(table, conversions=conversions, surveys=surveys, open_for_checks=open_csv)


def _file_table(path: BatchPath, files: Any) -> BatchTable:
    if not files.columns:
        raise ValueError(f"{redact(path.location)} is empty: it has no columns.")
    dtypes = files.schema.empty_table().to_pandas().dtypes
    conversions: dict[Hashable, Convert] = {}
    surveys: dict[Hashable, Survey] = {}
    for column in files.schema:
        dtype = dtypes.get(column.name)
        if column.name in files.folder_columns:
            surveys[column.name] = survey_folders
        elif pa.types.is_integer(column.type) and not pd.api.types.is_extension_array_dtype(dtype):
            surveys[column.name] = survey_cells
        else:
            conversions[column.name] = partial(from_arrow, dtype=dtype)
    levels = (files.schema.pandas_metadata or {}).get("index_columns", [])
    index_names = [level["name"] if isinstance(level, dict) else level for level in levels]
    return BatchTable(
        files,
        index_columns=[name for name in index_names if name in files.columns],
        optional_columns=files.outer_columns.difference(path.parameter_keys),
        from_files=True,
        conversions=conversions,
        surveys=surveys,
    )
