"""pandas and Dask frames as sources. A named index is a column like any other."""

import math
import sys
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from dask.task_spec import List

from dc_dask.execution.graph import Graph
from dc_dask.sources.layouts import needs_plain_layout, with_plain_layouts
from dc_dask.sources.source import Part, Source

# A block is large enough to pay for its task, and small enough for its working copies to be cheap.
BLOCK_CELLS = 2**22
SMALLEST_BLOCK_ROWS = 2**14
# Narrower frames are cut as if they had this many columns, so that a long one still spreads over the cores.
_NARROWEST_BLOCK = 16
# pandas takes a list of booleans for a mask of rows, and turns a list with bytes in it wholly into bytes.
_UNSELECTABLE_NAMES = (bool, np.bool_, bytes)


class PandasSource(Source):
    def __init__(self, frame: pd.DataFrame) -> None:
        frame = _mended(frame) if _needs_mending(frame) else frame
        named = _named_levels(frame.index, frame.columns)
        self._frame = frame.reset_index(named) if named else frame
        self.columns = list(self._frame.columns)

    @property
    def spreads(self) -> bool:
        return len(self._frame) > _block_rows(self._frame)

    def blocks(self, columns: list[Hashable]) -> list[pd.DataFrame]:
        return cut(self._frame if len(columns) == len(self.columns) else self._frame[columns])

    def parts(self, graph: Graph, columns: list[Hashable]) -> list[Part]:
        return [List(graph.data("block", block)) for block in self.blocks(columns)]

    def table(self) -> pd.DataFrame:
        return self._frame


class DaskSource(Source):
    def __init__(self, frame: Any) -> None:
        if _needs_mending(frame._meta):
            frame = frame.map_partitions(_mended, meta=_mended(frame._meta))
        index = frame._meta.index
        if named := _named_levels(index, frame.columns):
            is_whole_index = len(named) == index.nlevels
            frame = (
                frame.reset_index()
                if is_whole_index
                else frame.map_partitions(pd.DataFrame.reset_index, named)
            )
        self._frame = frame
        self.columns = list(frame.columns)

    @property
    def spreads(self) -> bool:
        return True

    def blocks(self, columns: list[Hashable]) -> Iterable[pd.DataFrame]:
        return (partition.compute() for partition in self._frame[columns].to_delayed())

    def parts(self, graph: Graph, columns: list[Hashable]) -> list[Part]:
        partitions = self._frame[columns].to_delayed()
        return [List(graph.partition(partitions, index)) for index in range(len(partitions))]

    def table(self) -> Any:
        return self._frame


def is_dask_frame(table: Any) -> bool:
    module = sys.modules.get("dask.dataframe")  # slow to import, and no such frame exists until it is
    return module is not None and isinstance(table, module.DataFrame)


def cut(frame: pd.DataFrame) -> list[pd.DataFrame]:
    """The frame in blocks of about equal length. An empty frame is one block."""
    count = math.ceil(len(frame) / _block_rows(frame))
    if count <= 1:
        return [frame]
    rows = math.ceil(len(frame) / count)
    return [frame.iloc[start : start + rows] for start in range(0, len(frame), rows)]


def _block_rows(frame: pd.DataFrame) -> int:
    return max(SMALLEST_BLOCK_ROWS, BLOCK_CELLS // max(_NARROWEST_BLOCK, frame.shape[1]))


def _needs_mending(frame: pd.DataFrame) -> bool:
    has_odd_name = any(isinstance(name, _UNSELECTABLE_NAMES) for name in frame.columns)
    return has_odd_name or any(map(needs_plain_layout, frame.dtypes))


def _mended(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with columns that can be selected by name, and from which rows can be taken."""
    return with_plain_layouts(frame).rename(
        columns=lambda name: str(name) if isinstance(name, _UNSELECTABLE_NAMES) else name
    )


def _named_levels(index: pd.Index, columns: pd.Index) -> list[Hashable]:
    return [name for name in index.names if name is not None and name not in columns]
