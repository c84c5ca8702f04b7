"""Counts each batch's rows, and sums their hashes. That is far quicker than to summarise them."""

import zlib
from collections.abc import Hashable
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.cells.text import hash_texts, read_labels, to_arrow
from dc_dask.runs.memory import Seen
from dc_dask.scanning.batches import MAX_BATCHES, Batching, Held
from dc_dask.scanning.executor import run_job
from dc_dask.scanning.scans import Scan, as_job
from dc_dask.sources.source import Source
from dc_dask.stats.tallies import scramble

_ROW_HASH = "\0row hash"


def tally(source: Source, batching: Batching, columns: list[Hashable], progress: bool) -> dict[str, Seen]:
    """A checksum of the `columns` depends neither on the rows' order, nor on one that has only nulls."""
    scan = Scan(columns, _total, int.__add__, select=partial(_with_hashes, columns))
    batches = run_job(source, as_job(batching.split(scan, Held(MAX_BATCHES))), progress=progress)
    return {label: Seen(batch.rows, f"{(batch.summary or 0) % 2**64:x}") for label, batch in batches.items()}


def _total(block: pd.DataFrame) -> int:
    return int(block[_ROW_HASH].to_numpy().sum())


def _with_hashes(columns: list[Hashable], block: pd.DataFrame) -> pd.DataFrame:
    hashes = np.zeros(len(block), np.uint64)
    for name in columns:
        cells = scramble(_cell_hashes(block[name]) + np.uint64(zlib.crc32(ascii(name).encode())))
        hashes += np.where(block[name].isna(), np.uint64(0), cells)
    return pd.concat([block, pd.Series(scramble(hashes), block.index, name=_ROW_HASH)], axis=1)


def _cell_hashes(column: pd.Series) -> NDArray[np.uint64]:
    if isinstance(column.dtype, np.dtype) and column.dtype != object:  # spelling numbers out is slow
        return pd.util.hash_array(column.to_numpy())
    labels = read_labels(to_arrow(column))
    return labels.spread(hash_texts(labels.texts), 0)
