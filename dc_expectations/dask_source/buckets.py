"""Brings equal values together in one bucket on the cluster, where they are compared exactly."""

import datetime
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Protocol

import numpy as np
import pandas as pd
from dask.task_spec import List
from numpy.typing import NDArray

from dc_dask.execution.graph import Graph, pack
from dc_dask.sources.source import Source
from dc_dask.stats.tallies import scramble

from .rows import DomainRows, concat


@dataclass(frozen=True)
class Piece:
    """Some rows out of `total`, and their positions."""

    rows: pd.DataFrame
    positions: NDArray[np.intp]
    total: int


class Search(Protocol):
    """A question that no summary of each partition can answer. Rows with equal `keys` share a bucket."""

    @property
    def rows(self) -> DomainRows: ...

    @property
    def keys(self) -> Sequence[Hashable]: ...

    def needs(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """Which rows of a partition go to the buckets."""

    def summarize(self, bucket: Piece) -> Any: ...

    def combine(self, summaries: list[Any]) -> Any: ...


def search_buckets(source: Source, searches: Sequence[Search]) -> Sequence[Any]:
    """Each search's answer, or the exception that stopped it, from one read."""
    needed = {name for search in searches for name in search.rows.needed_columns}
    graph, columns = Graph(), [name for name in source.columns if name in needed]
    parts = source.parts(graph, columns) or [graph.data("blocks", list(source.blocks(columns)))]
    partitions = [graph.task("join-blocks", _joined, part, columns) for part in parts]
    # This keeps the number of tasks, partitions × buckets, and the size of a bucket both moderate.
    buckets = math.isqrt(len(partitions))
    outcomes = []
    for search in searches:
        splits = [graph.task("split", _split, search, partition, buckets) for partition in partitions]
        summaries = []
        for bucket in range(buckets):
            pieces = [graph.task("pick-bucket", operator.getitem, split, bucket) for split in splits]
            summaries.append(graph.task("search-bucket", _attempt, _summarize, search, List(*pieces)))
        outcomes.append(graph.task("combine-buckets", _attempt, _combine, search, List(*summaries)))
    return graph.compute(graph.task("gather", pack, *outcomes))


def _joined(blocks: Iterable[pd.DataFrame], columns: list[Hashable]) -> pd.DataFrame:
    return pd.concat(list(blocks) or [pd.DataFrame(columns=columns)])


def _split(search: Search, partition: pd.DataFrame, buckets: int) -> Sequence[Piece | Exception]:
    """Errors are returned, here and below, so that one search's failure stops no other."""
    try:
        positions = search.rows.positions(partition)
        rows = search.rows.as_pandas(partition.iloc[positions])
        is_needed = search.needs(rows)
        rows, positions = rows[is_needed], positions[is_needed]
        bucket_of = _row_hashes(rows, search.keys) % np.uint64(buckets)
    except Exception as error:
        return [error for _ in range(buckets)]
    members = (bucket_of == bucket for bucket in range(buckets))
    return [Piece(rows[member], positions[member], len(partition)) for member in members]


def _attempt(step: Callable[..., Any], search: Search, pieces: list[Any]) -> Any:
    errors = [piece for piece in pieces if isinstance(piece, Exception)]
    try:
        return errors[0] if errors else step(search, pieces)
    except Exception as error:
        return error


def _summarize(search: Search, pieces: list[Piece]) -> Any:
    """One bucket, from its piece of each partition."""
    *starts, total = itertools.accumulate((piece.total for piece in pieces), initial=0)
    positions = [start + piece.positions for start, piece in zip(starts, pieces, strict=True)]
    rows = concat([piece.rows for piece in pieces])
    return search.summarize(Piece(rows, np.concatenate(positions), total))


def _combine(search: Search, summaries: list[Any]) -> Any:
    return search.combine(summaries)


def _row_hashes(rows: pd.DataFrame, keys: Sequence[Hashable]) -> NDArray[np.uint64]:
    """Nulls of every type add nothing, so they are equal."""
    hashes = np.zeros(len(rows), np.uint64)
    for key in keys:
        is_present = rows[key].notna().to_numpy()
        hashes[is_present] += _hashes(rows[key][is_present])
        hashes = scramble(hashes)
    return hashes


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
