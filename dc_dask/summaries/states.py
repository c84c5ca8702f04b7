"""States: what is known of some rows, in forms that merge in any order. See docs/formats.md."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from dc_dask.stats.arrays import Floats, Hashes, Integers
from dc_dask.stats.histograms import bins_of, merged_bins, runs_of

MOST_COUNTED = 2048
# A value's text is stored and shown only if it is this common, so that no stray cell leaks.
FEWEST_ROWS_TO_SHOW = 10
SMALLEST_SHARE_TO_SHOW = 0.005
# Permutations of whole rows need the rows. Past these sizes the ceiling is as good.
MOST_KEPT_ROWS = 20_000
MOST_KEPT_CELLS = 2_000_000
NAMED_BAD_LINES = 3
_SURE = 5  # standard deviations
# A sample of distinct rows is first looked for as if each occurred this often.
_USUAL_REPEATS = 3


class Sum(Struct, frozen=True, tag="sum"):
    """Counts or sums, which add."""

    values: NDArray[Any]

    def merge(self, other: Self) -> Sum:
        # Counts start in the narrowest type, which keeps thousands of small batches in memory at once.
        return Sum(np.add(self.values, other.values, dtype=np.promote_types(self.values.dtype, np.int64)))

    def compact(self) -> Sum:
        """For storing: the same bytes however the rows were partitioned, and few."""
        is_count = self.values.dtype.kind in "iu"
        return Sum(self.values.astype(np.min_scalar_type(self.values.max()) if is_count else np.float32))


class Histogram(Struct, frozen=True, tag="histogram"):
    """Finite numbers in bins on a logarithmic grid, with the smallest and largest number of each bin.

    A bin holds the numbers whose bits agree apart from the last `shift`. That is the least which leaves
    `MOST_BINS` bins, so it depends only on the numbers themselves, and few distinct ones are kept exactly.
    """

    lows: Floats
    highs: Floats
    counts: Integers
    shift: int = 0

    @classmethod
    def of(cls, ordered: Floats) -> Histogram:
        return cls(*bins_of(ordered))

    def merge(self, other: Self) -> Histogram:
        return Histogram(*merged_bins(astuple(self), astuple(other)))

    def bins_at(self, shares: Any) -> NDArray[np.intp]:
        """The bins that hold these quantiles."""
        running = self.counts.cumsum()
        return running.searchsorted(np.multiply(shares, running[-1]))

    def quantile(self, share: float) -> float:
        """Exact if its bin holds one value, and otherwise interpolated within the bin."""
        at = int(self.bins_at(share))
        inside = (share * self.counts.sum() - self.counts[:at].sum()) / self.counts[at]
        low, high = float(self.lows[at]), float(self.highs[at])
        return low if low == high else float((1 - inside) * low + inside * high)


class Counts(Struct, frozen=True, tag="counts"):
    """The commonest values by their sorted hashes, out of `total` cells. Common ones have their `texts`.

    Counts are exact up to `MOST_COUNTED` distinct values. Past that, each merge may leave a count short by
    `total / MOST_COUNTED`, which is far under any share that is shown or judged.
    """

    hashes: Hashes
    counts: Integers
    total: int
    texts: dict[int, str]

    @classmethod
    def of(
        cls, hashes: Hashes, counts: Integers, spell: Callable[[NDArray[np.intp]], list[str]], others: int = 0
    ) -> Counts:
        """`spell` gives the texts of some of the values, by their positions. `others` are cells left out."""
        total = int(counts.sum()) + others
        kept = _commonest(hashes, counts, MOST_COUNTED)
        common = kept[counts[kept] >= SMALLEST_SHARE_TO_SHOW * total]
        texts = dict(zip(hashes[common].tolist(), spell(common), strict=False))
        return cls(*_added_up(hashes[kept], counts[kept]), total, texts)

    def merge(self, other: Self) -> Counts:
        hashes, counts = _added_up(np.r_[self.hashes, other.hashes], np.r_[self.counts, other.counts])
        total = self.total + other.total
        # A value that is common in the whole is common in one of the parts, which then has its text.
        return Counts(hashes, counts, total, self.texts | other.texts).trimmed(
            MOST_COUNTED, SMALLEST_SHARE_TO_SHOW * total
        )

    def trimmed(self, most: int, rows_for_text: float) -> Counts:
        kept = _commonest(self.hashes, self.counts, most)
        common = self.hashes[self.counts >= rows_for_text].tolist()
        texts = {value: self.texts[value] for value in common if value in self.texts}
        return Counts(self.hashes[kept], self.counts[kept], self.total, texts)

    def shown(self, rows: int, most: int = MOST_COUNTED) -> Counts:
        """With only the texts that may be stored and shown, in a table of this many rows."""
        return self.trimmed(most, max(FEWEST_ROWS_TO_SHOW, SMALLEST_SHARE_TO_SHOW * rows))

    @property
    def is_complete(self) -> bool:
        return int(self.counts.sum()) == self.total

    def of_value(self, value: int) -> int:
        return self.of_values(np.array([value], np.uint64)).item()

    def of_values(self, values: Hashes) -> Integers:
        """0 for one that is not listed. A baseline of format 1 may list one twice."""
        running = np.concatenate([[0], self.counts.cumsum(dtype=np.int64)])
        return running[self.hashes.searchsorted(values, "right")] - running[self.hashes.searchsorted(values)]


def is_small(rows: int) -> bool:
    """Whether a value may have a large enough share of so many rows to be shown, and yet too few of them."""
    return rows * SMALLEST_SHARE_TO_SHOW < FEWEST_ROWS_TO_SHOW


def _commonest(hashes: Hashes, counts: Integers, most: int) -> NDArray[np.intp]:
    """The positions, in order, of the largest counts above zero. Ties go to the smaller hash."""
    if len(counts) <= most or not most:
        return np.flatnonzero(counts)[:most]
    # Of the values that occur once, only those with low hashes can be among them.
    is_low = hashes < _bound_of_lowest(most, len(hashes))
    rivals = np.flatnonzero((counts > 1) | (is_low & (counts == 1)))
    if len(rivals) <= most:
        rivals = np.arange(len(counts))
    hashes, counts = hashes[rivals], counts[rivals]
    repeated = counts[counts > 1]  # a partition is slow among many equal numbers
    least = np.partition(repeated, -most)[-most] if len(repeated) >= most else 1
    chosen, tied = counts > least, counts == least
    room = most - np.count_nonzero(chosen)
    if np.count_nonzero(tied) > room:
        tied &= hashes < np.partition(hashes[tied], room)[room]
    return rivals[chosen | tied]


def _bound_of_lowest(most: int, among: int) -> np.uint64:
    """Hashes are spread evenly, so the `most` lowest `among` distinct ones nearly always lie below this."""
    return np.uint64(min(2**64 - 1, int(2**64 * (most + _SURE * most**0.5) / max(1, among))))


def _added_up(hashes: Hashes, counts: Integers) -> tuple[Hashes, Integers]:
    order = hashes.argsort()
    distinct, repeats = runs_of(hashes[order])
    if len(distinct) == len(hashes):
        return distinct, counts[order].astype(np.int64, copy=False)
    return distinct, np.add.reduceat(counts[order], repeats.cumsum() - repeats, dtype=np.int64)


class Distinct(Struct, frozen=True, tag="distinct"):
    """The `most` distinct rows with the smallest hashes, and how often each occurs: a random sample of them.

    They are out of `total` rows. `cells` has a line of values for each channel that was asked for.
    """

    hashes: Hashes
    counts: Integers
    cells: Floats
    most: int
    total: int

    @classmethod
    def of(cls, hashes: Hashes, most: int, cells: Callable[[NDArray[np.intp]], Floats]) -> Distinct:
        """`cells` gives the values of some of the rows, by their positions."""
        low = hashes[hashes < _bound_of_lowest(_USUAL_REPEATS * most, len(hashes))]
        smallest = runs_of(np.sort(low))[0][:most]
        if len(smallest) < most and len(low) < len(hashes):
            smallest = runs_of(np.sort(hashes))[0][:most]
        rows = np.flatnonzero(hashes <= smallest.max(initial=0))
        _, firsts, counts = np.unique(hashes[rows], return_index=True, return_counts=True)
        return cls(smallest, counts, cells(rows[firsts]), most, len(hashes))

    def merge(self, other: Self) -> Distinct:
        both = np.r_[self.hashes, other.hashes]
        hashes, counts = _added_up(both, np.r_[self.counts, other.counts])
        firsts = np.unique(both, return_index=True)[1][: self.most]
        cells = np.hstack([self.cells, other.cells])[:, firsts]
        return Distinct(hashes[: self.most], counts[: self.most], cells, self.most, self.total + other.total)

    @property
    def coverage(self) -> float:
        """The share of all distinct rows that the sample holds, as its largest hash tells."""
        return 1.0 if len(self.hashes) < self.most else float(self.hashes[-1]) / 2**64


class KeptRows(Struct, frozen=True, tag="rows"):
    """Each row's groups, as channel × row in no particular order, for as long as the rows are few."""

    groups: NDArray[np.uint8] | None

    @classmethod
    def of(cls, groups: NDArray[np.uint8]) -> KeptRows:
        return cls(groups if groups.shape[1] <= MOST_KEPT_ROWS and groups.size <= MOST_KEPT_CELLS else None)

    def merge(self, other: Self) -> KeptRows:
        if self.groups is None or other.groups is None:
            return KeptRows(None)
        return KeptRows.of(np.hstack([self.groups, other.groups]))


@dataclass(frozen=True)
class BadLines:
    """How many lines of a file could not be read, and the markers of the first. It is never stored."""

    count: int
    first: list[Any]

    def merge(self, other: Self) -> BadLines:
        return BadLines(self.count + other.count, sorted(self.first + other.first)[:NAMED_BAD_LINES])
