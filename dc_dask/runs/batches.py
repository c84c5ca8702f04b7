"""The batches that a table holds now, and the rows of some of them."""

import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from dc_dask.baseline.learning import Survey
from dc_dask.cells.times import AmbiguousDatesError
from dc_dask.runs.checksums import checksums
from dc_dask.runs.memory import Stamps
from dc_dask.scanning.batches import NO_BATCH, Batching, label_order
from dc_dask.scanning.executor import run_job
from dc_dask.scanning.periods import bounds_of, time_in
from dc_dask.scanning.scans import Scan, as_job
from dc_dask.sources.names import require_columns
from dc_dask.sources.source import Source

_PERIOD_LABEL = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:00)?")
# Systems write 1900-01-01 or 1970-01-01 for a time that they lack. A table that is really so old goes on
# through the years after.
_LAST_PLACEHOLDER, _YEARS_AFTER = "1970-01-02", "1980"


@dataclass(frozen=True)
class Batches:
    source: Source
    batching: Batching
    stamps: Stamps

    @classmethod
    def of(cls, source: Source, batch_by: str, period: str, progress: bool) -> Self:
        (column,) = require_columns([batch_by], source.columns, "batch_by")
        batching, stamps = Batching(column, period), None
        if stamps is None:
            try:
                stamps = checksums(source, batching, progress)
            except AmbiguousDatesError:
                batching = Survey.of(source, {}, batching, 0, progress).batching
                stamps = checksums(source, batching, progress)
        return cls(source, batching, dict(stamps))

    @cached_property
    def is_dated(self) -> bool:
        """Whether they are periods. Other batches, such as numbered loads, are finished once they come."""
        return any(map(_PERIOD_LABEL.fullmatch, self.stamps))

    @cached_property
    def labels(self) -> list[str]:
        """In order. Rows without a proper time are in none of them."""
        labels = sorted(self.stamps.keys() - {NO_BATCH}, key=label_order)
        if not self.is_dated:
            return labels
        dated = [label for label in labels if _PERIOD_LABEL.fullmatch(label) and time_in(label) is not None]
        later = [label for label in dated if label >= _LAST_PLACEHOLDER]
        return later if later and later[0] >= _YEARS_AFTER else dated

    @cached_property
    def ends(self) -> dict[str, float]:
        """When each is finished."""
        if not self.is_dated:
            return dict.fromkeys(self.labels, -np.inf)
        return dict(zip(self.labels, self._bounds(self.labels)[1].tolist(), strict=True))

    def rows_of(self, labels: list[str]) -> Source:
        """Of these batches, which are in order. The source reads as few others as it can."""
        return self.source.where(partial(_rows_in, self.batching, set(labels)), [self.batching.column])

    @property
    def strays(self) -> list[str]:
        """The labels of the rows that are in no batch."""
        return sorted(self.stamps.keys() - set(self.labels), key=label_order)

    def count(self, labels: list[str]) -> int:
        scan = Scan([self.batching.column], len, int.__add__)
        return run_job(self.rows_of(labels), as_job(scan)) if labels else 0

    def _bounds(self, labels: list[str]) -> tuple[np.ndarray, np.ndarray]:
        return bounds_of(np.array([time_in(label) for label in labels]), self.batching.period)


def _rows_in(batching: Batching, labels: set[str], block: pd.DataFrame) -> pd.DataFrame:
    indices, names = batching.labels(block)
    return block[np.array([name in labels for name in names])[indices]]
