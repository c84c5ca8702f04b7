"""Gives fetched columns the names and types that they would have in Parquet."""

from collections.abc import Sequence

import pyarrow as pa

from dc_dask.sources.databases.database import Column


def as_described(batch: pa.RecordBatch, columns: Sequence[Column]) -> pa.RecordBatch:
    arrays = [
        cells if column.cast_to is None else cells.cast(column.cast_to)
        for cells, column in zip(batch.columns, columns, strict=True)
    ]
    return pa.record_batch(arrays, names=[column.name for column in columns])
