"""A channel is one aspect of a column, such as its value or its length, cut into at most 256 levels.

Each level has a *place* under the channel's kernel and belongs to one of 16 *groups*, on which pairs
and whole rows are measured. An *event* is a run of levels whose share is watched.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from dc_dask.cells.text import Labels, hash_texts
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, INVALID, LEVELS, NULL, group_values

Codes = NDArray[np.uint8]

# Places run over the reference's ranks from 0 to 1, with room at each end for values far outside it.
COLUMN_KERNEL_WIDTH = 0.2
PAIR_KERNEL_WIDTH = 0.25
LEVEL_PLACES = np.linspace(-0.5, 1.5, LEVELS - FIRST_VALUE)
_INNER_GROUPS = GROUPS - FIRST_VALUE - 2
GROUP_PLACES = np.r_[-0.5, (np.arange(_INNER_GROUPS) + 0.5) / _INNER_GROUPS, 1.5]

# The commonest labels have levels of their own. Rarer and unknown ones are hashed into buckets.
OWN_LEVELS = 120
BUCKETS = 64
FIRST_RARE = FIRST_VALUE + OWN_LEVELS
FIRST_UNSEEN = FIRST_RARE + BUCKETS
_MANY_LABELS, _PREFIX_BITS = 4096, 19


class ChannelKey(NamedTuple):
    """`aspect` is empty for the column's own value."""

    column: str
    aspect: str

    def __str__(self) -> str:
        return f"{self.column} ({self.aspect})" if self.aspect else self.column


class Event(NamedTuple):
    """The levels from `first` up to `stop`; or, `inverted`, all others that are not null."""

    first: int
    stop: int
    inverted: bool = False


IS_NULL, IS_PRESENT, IS_INVALID = Event(NULL, INVALID), Event(INVALID, LEVELS), Event(INVALID, FIRST_VALUE)


@dataclass(frozen=True)
class LabelCells:
    """A column's distinct texts, with the hash and the level of each."""

    labels: Labels
    hashes: NDArray[np.uint64]
    levels: Codes


Cells = Floats | LabelCells
"""What a measure reads for one channel. Among numbers, NaN is null and infinity is invalid."""


class Channel(Struct, frozen=True, kw_only=True, dict=True):
    """`events` has those that were fitted, by the name of the signal that watches them."""

    key: ChannelKey
    places: Codes
    groups: Codes
    events: dict[str, list[Event]]
    has_kernel: bool = True
    paired: bool = True

    ordered: ClassVar[bool]

    def __post_init__(self) -> None:
        codes = (self.places, self.groups)
        if (
            any(each.shape != (LEVELS,) or each.dtype != np.uint8 for each in codes)
            or self.groups.max() >= GROUPS
        ):
            raise ValueError("a column's levels are inconsistent")

    @cached_property
    def event_lines(self) -> dict[str, NDArray[np.int64]]:
        return {name: np.array(events, np.int64) for name, events in self.events.items()}

    def features(self) -> Floats:
        """A vector for each level, whose inner products are the kernel. Null has the zero vector."""
        return _features(self.ordered, coarse=False)[self.places]

    def embed(self, shares: Floats) -> Floats:
        """`shares @ features()`, for one batch or a line of each. Labels skip the large product."""
        if self.ordered:
            return shares @ _features(True, coarse=False)[self.places]
        lines = [np.bincount(self.places, line, LEVELS) for line in np.atleast_2d(shares)]
        by_place = np.array(lines, np.float64).reshape(shares.shape)
        by_place[..., NULL] = 0
        return by_place

    def group_features(self, *, see_nulls: bool = False) -> Floats:
        return _features(self.ordered, coarse=True, see_nulls=see_nulls)

    def groups_of(self, cells: Cells) -> Codes:
        raise NotImplementedError


class NumberChannel(Channel, frozen=True, kw_only=True, tag="numbers"):
    """A number's level follows from how many `edges` lie below it. `holds` says what the numbers are."""

    edges: Floats
    holds: Literal["amounts", "seconds", "durations", "presence"] = "amounts"

    ordered: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.edges.ndim != 1 or len(self.edges) >= LEVELS - FIRST_VALUE:
            raise ValueError("a column's cuts are inconsistent")

    def groups_of(self, cells: Cells) -> Codes:
        return group_values(np.asarray(cells), *self._group_edges)

    @cached_property
    def bounds(self) -> Floats:
        """Among sorted numbers, the ends of −∞, of each level of finite ones, and of +∞. NaN comes after."""
        largest = np.finfo(np.float64).max
        return np.concatenate([[-np.inf], np.minimum(self.edges, largest), [largest, np.inf]])

    @cached_property
    def _group_edges(self) -> tuple[Floats, Codes]:
        groups = self.groups[FIRST_VALUE : FIRST_VALUE + len(self.edges) + 1]
        changes = np.flatnonzero(groups[1:] != groups[:-1])
        return self.edges[changes], groups[np.r_[0, changes + 1]]


class LabelChannel(Channel, frozen=True, kw_only=True, tag="labels"):
    """Knows labels only by their sorted hashes. `levels` has the level of each."""

    known: NDArray[np.uint64]
    levels: Codes

    ordered: ClassVar[bool] = False

    def read(self, labels: Labels) -> LabelCells:
        """A word such as `None` is a label if it is known, and otherwise null."""
        hashes = hash_texts(labels.texts)
        found = self.find(hashes)
        levels, unknown = np.append(self.levels, np.uint8(NULL)).take(found), found == len(self.known)
        if unknown.any():
            buckets = hashes.astype(np.uint8) % BUCKETS  # the last byte decides, as BUCKETS divides 256
            np.copyto(levels, FIRST_UNSEEN + buckets, where=unknown & ~labels.are_null_words)
        return LabelCells(labels, hashes, levels)

    def find(self, hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
        """Each hash's position in `known`, or the length of that if it is not there."""
        if len(hashes) < _MANY_LABELS:
            return self._search(hashes)
        # A search is slow, and the first bits of their hashes rule out most labels that are not known.
        has_prefix = np.zeros(2**_PREFIX_BITS, bool)
        has_prefix[_prefixes(self.known)] = True
        found, candidates = np.full(len(hashes), len(self.known)), has_prefix.take(_prefixes(hashes))
        found[candidates] = self._search(hashes[candidates])
        return found

    def _search(self, hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
        found = np.searchsorted(self.known, hashes)
        return np.where(np.append(self.known, np.uint64(0))[found] == hashes, found, len(self.known))

    def groups_of(self, cells: Cells) -> Codes:
        assert isinstance(cells, LabelCells)
        return cells.labels.spread(self.groups[cells.levels], NULL)


def _prefixes(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (hashes >> np.uint64(64 - _PREFIX_BITS)).view(np.int64)


@cache
def _features(ordered: bool, coarse: bool, see_nulls: bool = False) -> Floats:
    places, width = (GROUP_PLACES, PAIR_KERNEL_WIDTH) if coarse else (LEVEL_PLACES, COLUMN_KERNEL_WIDTH)
    gram = np.eye(FIRST_VALUE + len(places))
    gram[NULL, NULL] = see_nulls
    if not ordered:
        return gram
    gram[FIRST_VALUE:, FIRST_VALUE:] = np.exp(-0.5 * (np.subtract.outer(places, places) / width) ** 2)
    weights, vectors = np.linalg.eigh(gram)
    kept = slice(None) if coarse else weights > 1e-10
    return vectors[:, kept] * np.sqrt(np.maximum(weights[kept], 0))
