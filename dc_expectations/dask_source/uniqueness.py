"""Finds repeated values on the cluster. Equal values go to one bucket, and are compared exactly there."""

import math
from collections.abc import Callable, Hashable
from numbers import Number
from typing import Any

import dask
import numpy as np
import pandas as pd
from numpy.typing import NDArray

PLACE = "_place_"
"""A column that `read` must keep: each row's position in its partition."""


def repeated_rows(
    partitions: list[Any],
    read: Callable[[pd.DataFrame], pd.DataFrame],
    column: Hashable,
    limit: int,
    numbered: bool,
) -> Any:
    """Delayed: how many of the rows that `read` keeps share their value with another, and the first `limit`.

    With `numbered`, the rows' index is their position in the table. An error is returned, not raised, so that
    it can't stop other expectations.
    """
    # This keeps the number of tasks, partitions × buckets, and the size of a bucket both moderate.
    buckets = math.isqrt(len(partitions))
    reader = dask.delayed(read, traverse=False)
    splits = [
        dask.delayed(_split, nout=buckets + 1)(reader, partition, column, buckets) for partition in partitions
    ]
    starts = dask.delayed(np.cumsum)([0, *(split[buckets] for split in splits)])
    found = [
        dask.delayed(_repeats)([split[bucket] for split in splits], starts, column, limit)
        for bucket in range(buckets)
    ]
    return dask.delayed(_first)(found, limit, numbered)


def _split(
    read: Callable[[pd.DataFrame], pd.DataFrame], partition: pd.DataFrame, column: Hashable, buckets: int
) -> list:
    """For each bucket its rows and their places; then the partition's length."""
    try:
        rows = read(partition.assign(**{PLACE: np.arange(len(partition))}))
        rows = rows[rows[column].notna().to_numpy()]
        places = rows.pop(PLACE).to_numpy()
        bucket_of = _hashes(rows[column]) % buckets
        pieces: list[Any] = [
            (rows[bucket_of == bucket], places[bucket_of == bucket]) for bucket in range(buckets)
        ]
    except Exception as error:
        pieces = [error] * buckets
    return [*pieces, len(partition)]


def _hashes(values: pd.Series) -> NDArray[np.uint64]:
    """Equal for equal values, such as 1 and 1.0 or 0.0 and -0.0, in any process."""
    if values.dtype.kind in "biuf":
        return pd.util.hash_array(values.to_numpy(np.float64) + 0.0)
    if values.dtype == object:
        values = values.map(lambda value: str(hash(value) if isinstance(value, Number) else value))
    return pd.util.hash_pandas_object(values, index=False, categorize=False).to_numpy()


def _repeats(pieces: list[Any], starts: NDArray[np.intp], column: Hashable, limit: int) -> Any:
    if errors := [piece for piece in pieces if isinstance(piece, Exception)]:
        return errors[0]
    try:
        rows = concat([rows for rows, _ in pieces])
        positions = np.concatenate(
            [start + places for start, (_, places) in zip(starts, pieces, strict=False)]
        )
        repeated = np.flatnonzero(rows[column].duplicated(keep=False))
    except Exception as error:
        return error
    return len(repeated), rows.iloc[repeated[:limit]], positions[repeated[:limit]]


def _first(found: list[Any], limit: int, numbered: bool) -> Any:
    if errors := [bucket for bucket in found if isinstance(bucket, Exception)]:
        return errors[0]
    counts, frames, places = zip(*found, strict=True)
    rows, positions = concat(list(frames)), np.concatenate(places)
    if numbered:
        rows = rows.set_axis(positions)
    return sum(counts), rows.iloc[np.argsort(positions)[:limit]]


def concat(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Empty frames are left out, since their dtypes are guesses."""
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1])
