"""Finds repeated values on the cluster. Equal values go to one bucket, and are compared exactly there."""

import datetime
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from dask.task_spec import List
from numpy.typing import NDArray

from dc_dask.execution.graph import Graph, pack
from dc_dask.sources.source import Source

from .rows import DomainRows, concat


@dataclass(frozen=True)
class RepeatSearch:
    """Counts the rows that share their value with another, and keeps the first `limit`."""

    rows: DomainRows
    column: Hashable
    limit: int
    numbered: bool


@dataclass(frozen=True)
class Unexpected:
    count: int
    first_rows: pd.DataFrame


@dataclass(frozen=True)
class _Piece:
    """Some rows out of `total`, and their positions."""

    rows: pd.DataFrame
    positions: NDArray[np.intp]
    total: int


def find_repeats(source: Source, searches: Sequence[RepeatSearch]) -> Sequence[Unexpected | Exception]:
    needed = {name for search in searches for name in search.rows.needed_columns}
    graph, columns = Graph(), [name for name in source.columns if name in needed]
    parts = source.parts(graph, columns) or [graph.data("blocks", list(source.blocks(columns)))]
    partitions = [graph.task("join-blocks", _joined, part, columns) for part in parts]
    # This keeps the number of tasks, partitions × buckets, and the size of a bucket both moderate.
    buckets = math.isqrt(len(partitions))
    outcomes = []
    for search in searches:
        splits = [graph.task("split", _split, search, partition, buckets) for partition in partitions]
        repeats = []
        for bucket in range(buckets):
            pieces = [graph.task("pick-bucket", operator.getitem, split, bucket) for split in splits]
            repeats.append(graph.task("find-repeats", _attempt, _repeats, search, List(*pieces)))
        outcomes.append(graph.task("first-repeats", _attempt, _first, search, List(*repeats)))
    return graph.compute(graph.task("gather", pack, *outcomes))


def _joined(blocks: Iterable[pd.DataFrame], columns: list[Hashable]) -> pd.DataFrame:
    return pd.concat(list(blocks) or [pd.DataFrame(columns=columns)])


def _split(search: RepeatSearch, partition: pd.DataFrame, buckets: int) -> Sequence[_Piece | Exception]:
    """Errors are returned, here and below, so that one search's failure stops no other."""
    try:
        positions = search.rows.positions(partition)
        rows = search.rows.as_pandas(partition.iloc[positions])
        is_present = rows[search.column].notna().to_numpy()
        rows, positions = rows[is_present], positions[is_present]
        bucket_of = _hashes(rows[search.column]) % np.uint64(buckets)
    except Exception as error:
        return [error for _ in range(buckets)]
    members = (bucket_of == bucket for bucket in range(buckets))
    return [_Piece(rows[member], positions[member], len(partition)) for member in members]


def _attempt(step: Callable[..., Any], search: RepeatSearch, pieces: list[Any]) -> Any:
    errors = [piece for piece in pieces if isinstance(piece, Exception)]
    try:
        return errors[0] if errors else step(search, pieces)
    except Exception as error:
        return error


def _repeats(search: RepeatSearch, pieces: list[_Piece]) -> _Piece:
    """The first repeated rows of one bucket, from its piece of each partition."""
    starts = itertools.accumulate((piece.total for piece in pieces), initial=0)
    positions = np.concatenate(
        [start + piece.positions for start, piece in zip(starts, pieces, strict=False)]
    )
    rows = concat([piece.rows for piece in pieces])
    repeated = np.flatnonzero(rows[search.column].duplicated(keep=False))
    return _Piece(rows.iloc[repeated[: search.limit]], positions[repeated[: search.limit]], len(repeated))


def _first(search: RepeatSearch, buckets: list[_Piece]) -> Unexpected:
    rows = concat([bucket.rows for bucket in buckets])
    positions = np.concatenate([bucket.positions for bucket in buckets])
    if search.numbered:
        rows = rows.set_axis(positions)
    return Unexpected(
        sum(bucket.total for bucket in buckets), rows.iloc[np.argsort(positions)[: search.limit]]
    )


def _hashes(values: pd.Series) -> NDArray[np.uint64]:
    """Equal for equal values, in any process, whatever type or unit each partition holds them in."""
    if values.dtype.kind in "biuf":
        return _number_hashes(values.to_numpy(np.float64))
    if values.dtype.kind == "M":
        return _number_hashes(values.to_numpy("datetime64[us]").view(np.int64))
    if values.dtype.kind == "m":
        return _number_hashes(values.to_numpy("timedelta64[us]").view(np.int64))
    keys = values.to_numpy(object)
    if pd.api.types.infer_dtype(keys) == "string":
        return pd.util.hash_array(keys, categorize=False)
    keys = np.array([_number_or_text(key) for key in keys], object)
    is_text = np.array([isinstance(key, str) for key in keys], bool)
    hashes = _number_hashes(np.where(is_text, 0, keys))
    hashes[is_text] = pd.util.hash_array(keys[is_text], categorize=False)
    return hashes


def _number_hashes(numbers: NDArray[Any]) -> NDArray[np.uint64]:
    return pd.util.hash_array(numbers.astype(np.float64) + 0.0)  # the sum turns -0.0 into 0.0


def _number_or_text(value: Any) -> float | str:
    if isinstance(value, datetime.date | np.datetime64):
        return float(pd.Timestamp(value).to_numpy().astype("datetime64[us]").view(np.int64))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return float(pd.Timedelta(value).to_numpy().astype("timedelta64[us]").view(np.int64))
    if isinstance(value, Real | Decimal | np.bool_):
        return float(value)
    if isinstance(value, tuple | list):
        return str([_number_or_text(item) for item in value])
    return str(value)
