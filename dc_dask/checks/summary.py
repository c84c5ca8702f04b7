"""All that a check needs to know about some rows, in a form that adds up."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dc_dask.measures.encoders import KEPT_UNNAMED_LABELS

KEPT_ROWS = 20_000
KEPT_CELLS = 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Sums over the rows of a batch. `a + b` summarises the rows of both, in whatever order they came."""

    rows: int
    counts: NDArray[np.integer]  # channel × level
    spans: NDArray[np.float64]  # channel × level × (smallest value, negated largest)
    pairs: NDArray[np.integer]  # pair × group × group
    moments: NDArray[np.float64]  # sums of whole-row features
    groups: NDArray[np.uint8] | None  # channel × row, kept while rows are few enough to need permuting
    unnamed: dict[str, dict[str, int]]  # each column's commonest labels without a level of their own
    checksum: int | None = None
    missing: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    baseline: str = ""

    @property
    def fingerprint(self) -> str:
        """Identifies the watched cells, whatever their row order and storage types."""
        if self.checksum is None:
            raise ValueError("This summary has no fingerprint: ask for one with `fingerprint=True`.")
        return f"{self.checksum:016x}{self.rows:x}"

    def __add__(self, other: "Summary") -> "Summary":
        if (self.baseline, self.missing) != (other.baseline, other.missing):
            raise ValueError("Only summaries of the same columns, made by the same baseline, can be added.")
        rows = self.rows + other.rows
        groups = None
        if self.groups is not None and other.groups is not None and keeps_rows(rows, len(self.counts)):
            groups = np.hstack([self.groups, other.groups])
        unnamed = self.unnamed | other.unnamed
        for name in self.unnamed.keys() & other.unnamed.keys():
            both = Counter(self.unnamed[name]) + Counter(other.unnamed[name])
            unnamed[name] = dict(
                sorted(both.items(), key=lambda item: (-item[1], item[0]))[:KEPT_UNNAMED_LABELS]
            )
        return replace(
            self,
            rows=rows,
            counts=np.add(self.counts, other.counts, dtype=count_type(rows)),
            spans=np.minimum(self.spans, other.spans),
            pairs=np.add(self.pairs, other.pairs, dtype=count_type(rows)),
            moments=self.moments + other.moments,
            groups=groups,
            unnamed=unnamed,
            checksum=None
            if self.checksum is None or other.checksum is None
            else (self.checksum + other.checksum) % 2**64,
        )

    def without(self, part: "Summary") -> "Summary":
        """The sums over the rows that are not in `part`. Spans and unnamed labels stay as they are."""
        return replace(
            self,
            rows=self.rows - part.rows,
            counts=self.counts - part.counts,
            pairs=self.pairs - part.pairs,
            moments=self.moments - part.moments,
            groups=None,
        )

    def __repr__(self) -> str:
        return f"<Summary of {self.rows:,} rows>"


def keeps_rows(rows: int, channels: int) -> bool:
    return rows <= KEPT_ROWS and rows * channels <= KEPT_CELLS


def count_type(rows: int) -> Any:
    """Narrow counts keep thousands of small batches in memory at once."""
    return np.int16 if rows < 2**15 else np.int32 if rows < 2**31 else np.int64
