"""A batch of the Dask datasource: a lazy table, and what the built-in expectations should see of it."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import dask
import pandas as pd
from great_expectations.core.batch import BatchData

import dc_dask


class DaskBatchData(BatchData):
    """`source` is a Dask frame or a path.

    `table` is what our checks read: a named index is a column there, and `text_columns` hold cells as the
    files spell them. The built-ins see the index as an index, and those cells typed.
    """

    def __init__(self, engine: Any, source: Any, folder_columns: Collection[str] = ()) -> None:
        super().__init__(engine)
        self.table = dc_dask.open_table(source, wanted=folder_columns)
        self.from_files = isinstance(source, str)
        self.dataframe = self.table if self.from_files else source
        self.columns: list[Hashable] = list(self.dataframe.columns)
        self.index_columns: list[Hashable] = [name for name in self.table.columns if name not in self.columns]
        self.text_columns: Collection[Hashable] = ()
        self.dtypes: Mapping[Any, str] = {}

    def partitions(self, columns: Collection[Hashable]) -> list[Any]:
        """Delayed frames of `columns`. Files that are small or can't be cut make one."""
        wanted = [name for name in self.table.columns if name in columns]
        if isinstance(self.table, dc_dask.Stream):
            return [dask.delayed(_read_whole)(dask.delayed(self.table, traverse=False), wanted)]
        return self.table[wanted].to_delayed()

    def first_rows(self, count: int | None) -> pd.DataFrame:
        """Reads no further than it must. None is every row."""
        if isinstance(self.dataframe, pd.DataFrame):
            return self.dataframe[:count]
        if isinstance(self.dataframe, dc_dask.Stream):
            blocks = self.dataframe.read(self.columns)
        else:
            blocks = (partition.iloc[:count].compute() for partition in self.dataframe.to_delayed())
        found = []
        for block in blocks:
            found.append(block)
            if count is not None and sum(map(len, found)) >= count:
                break
        return pd.concat(found).iloc[:count] if found else pd.DataFrame(columns=self.columns)


def _read_whole(stream: dc_dask.Stream, columns: list[Hashable]) -> pd.DataFrame:
    return pd.concat(list(stream.read(columns)) or [pd.DataFrame(columns=columns)])
