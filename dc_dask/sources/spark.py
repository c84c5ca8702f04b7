"""Spark frames, which are summarised and merged on Spark's own executors."""

import functools
import logging
import pickle
import re
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import cloudpickle
import pandas as pd
import pyarrow as pa

from dc_dask.sources.arrow import frames_of
from dc_dask.sources.conditions import BIGINTS, Among, Condition, NumberRange, TimeRange
from dc_dask.sources.names import require_distinct
from dc_dask.sources.records import record_blocks
from dc_dask.sources.source import Source, Summarize

_SUMMARIES = "number long, summary binary"
_TIMES = ("date", "timestamp", "timestamp_ntz")
_INTEGERS = ("tinyint", "smallint", "int", "bigint")
_AS_TEXT = ("variant", "interval", "interval year", "interval month", "interval year to month")

logger = logging.getLogger("dc_dask")


def is_spark_frame(table: Any) -> bool:
    return "pyspark" in sys.modules and hasattr(type(table), "mapInArrow")


class SparkSource(Source):
    def __init__(self, frame: Any) -> None:
        if frame.isStreaming:
            raise ValueError("A streaming frame has no end. Check each of its batches, in `foreachBatch`.")
        self._frame = frame
        self._types = dict(frame.dtypes)
        self.columns = require_distinct(frame.columns)

    @property
    def has_executors(self) -> bool:
        return True

    def fold[S](self, columns: list[Hashable], summarize: Summarize[S], merge: Callable[[S, S], S]) -> S:
        from pyspark.errors import PythonException

        # By position, since `mapInArrow` takes a dot in a name for a nested field.
        cells = self._frame.select([self._cells(name).alias(f"c{at}") for at, name in enumerate(columns)])
        summaries = cells.mapInArrow(functools.partial(_summarize_partition, columns, summarize), _SUMMARIES)
        # Samples of a thousand partitions would add up to a table, so one executor merges them.
        ordered = summaries.repartition(1).sortWithinPartitions("number")
        try:
            merged = ordered.mapInArrow(functools.partial(_merge_partitions, merge), _SUMMARIES).collect()
        except PythonException as error:
            if not re.search("ModuleNotFoundError|ImportError", str(error)):
                raise
            logger.warning(
                "Every row goes to Spark's driver. Install dc-dask on its executors to avoid that."
            )
            return super().fold(columns, summarize, merge)
        return pickle.loads(merged[0].summary) if merged else summarize(0, [])

    def blocks(self, columns: list[Hashable]) -> Iterator[pd.DataFrame]:
        """Through the driver, a partition at a time."""
        # As objects, times would be in the driver's zone, and not in the session's.
        cells = [
            _column(name).cast("timestamp_ntz") if self._types[name] == "timestamp" else self._cells(name)
            for name in columns
        ]
        # Python has no 32-bit float, and in 64 bits their 0.1 would be the label 0.10000000149.
        narrow = {name: "float32" for name in columns if self._types[name] == "float"}
        rows = self._frame.select(cells).toLocalIterator()
        return (block.astype(narrow) for block in record_blocks(rows, columns))

    def narrowed(self, condition: Condition) -> Source:
        cell, kind = _column(condition.column), self._types[condition.column]
        match condition:
            case TimeRange() if kind in _TIMES:
                # As text, the bounds take the column's own type and zone, so Spark can skip partitions.
                first, last = map(str, condition.days())
                return SparkSource(self._frame.where((cell >= first) & (cell.cast("date") <= last)))
            case NumberRange() if kind in _INTEGERS:
                ends = (max(BIGINTS[0], min(end, BIGINTS[-1])) for end in (condition.start, condition.stop))
                return SparkSource(self._frame.where(cell.between(*ends)))
            case Among(wants_nulls=False) if kind in _TIMES:
                return self.narrowed(condition.times)
            case Among(wants_nulls=False) if kind in _INTEGERS:
                codes = [code for code in condition.integers if code in BIGINTS]
                return SparkSource(self._frame.where(cell.isin(codes)))
        return self

    def _cells(self, name: Hashable) -> Any:
        """Arrow would hold the inner parts of these types, or refuse them."""
        if self._types[name] == "vector":
            from pyspark.ml.functions import vector_to_array

            return vector_to_array(_column(name))
        return _column(name).cast("string") if self._types[name] in _AS_TEXT else _column(name)


def _column(name: Hashable) -> Any:
    from pyspark.sql.functions import col

    return col("`{}`".format(str(name).replace("`", "``")))


def _summarize_partition(
    columns: list[Hashable], summarize: Summarize[Any], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    from pyspark import TaskContext

    context = TaskContext.get()
    assert context is not None
    number = context.partitionId()
    yield _packed(number, summarize(number, frames_of(batch.rename_columns(columns) for batch in batches)))


def _merge_partitions[S](
    merge: Callable[[S, S], S], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    summaries = (pickle.loads(cell.as_buffer()) for batch in batches for cell in batch["summary"])
    if (first := next(summaries, None)) is not None:  # a frame may have no partition
        yield _packed(0, functools.reduce(merge, summaries, first))


def _packed(number: int, summary: Any) -> pa.RecordBatch:
    return pa.record_batch({"number": [number], "summary": [cloudpickle.dumps(summary)]})
