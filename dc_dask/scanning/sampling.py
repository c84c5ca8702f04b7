"""Draws rows at random in one read, the same rows however the table is partitioned."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.scanning.scans import Scan
from dc_dask.sources.source import BAD_LINE, IN_FILE
from dc_dask.stats.tallies import scramble


@dataclass(frozen=True)
class Sample:
    """Holds at least the `size` rows with the smallest random keys, out of `table_rows`."""

    pieces: list[pd.DataFrame]
    keys: NDArray[np.uint64]
    size: int
    table_rows: int

    def shuffled(self) -> pd.DataFrame:
        """The rows in random order, so that the first few are a random sample too, indexed by position."""
        return _joined(self.pieces).take(np.argsort(self.keys)[: self.size])


def whole_scan(columns: Sequence[Hashable], size: int) -> Scan[Sample]:
    """For a table that is known to have at most `size` rows. Numbering them may take a read of its own."""
    return Scan(columns, partial(_take, list(columns), size), _merge)


def sample_scan(columns: Sequence[Hashable], size: int, seed: int) -> Scan[Sample]:
    salt = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)
    return Scan(columns, partial(_draw, list(columns), size, salt), _merge, numbered=True)


def _take(columns: list[Hashable], size: int, block: pd.DataFrame) -> Sample:
    return _draw(columns, size, np.uint64(0), block.reset_index(drop=True))


def _draw(columns: list[Hashable], size: int, salt: np.uint64, block: pd.DataFrame) -> Sample:
    keys = scramble(block.index.to_numpy().astype(np.uint64) + salt)
    marks = [name for name in (BAD_LINE, IN_FILE) if name in block]
    return _smallest(
        Sample([block[[*(name for name in columns if name != IN_FILE), *marks]]], keys, size, len(block))
    )


def _merge(earlier: Sample, later: Sample) -> Sample:
    keys = np.concatenate([earlier.keys, later.keys])
    return _smallest(
        Sample(earlier.pieces + later.pieces, keys, earlier.size, earlier.table_rows + later.table_rows)
    )


def _smallest(sample: Sample) -> Sample:
    # Trimming only past the size keeps thousands of tiny partitions from each copying the sample.
    if len(sample.keys) <= 1.25 * sample.size:
        return sample
    kept = np.sort(np.argpartition(sample.keys, sample.size)[: sample.size])
    return Sample([_joined(sample.pieces).take(kept)], sample.keys[kept], sample.size, sample.table_rows)


def _joined(pieces: list[pd.DataFrame]) -> pd.DataFrame:
    filled = [piece for piece in pieces if len(piece)] or pieces[:1]
    return filled[0] if len(filled) == 1 else pd.concat(filled)
