"""Criteria pick out rows of a batch. They read cells as the checks do, and a history stores them."""

from collections.abc import Hashable, Iterable, Mapping
from functools import reduce

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import NDArray

from dc_dask.measures.channels import Cells, ChannelKey, LabelCells
from dc_dask.measures.layout import Layout
from dc_dask.measures.segmenting import segment_ids
from dc_dask.sources.source import BAD_LINE, IN_FILE
from dc_dask.stats.arrays import Floats, Hashes, Mask
from dc_dask.stats.tallies import NULL, scramble
from dc_dask.summaries.summarizing import has_decimals, number_ids

NULL_ID = 0
"""What `Rows.ids` gives for a null."""


class Rows:
    """A block whose columns are read once each, when asked for. `names` has the table's own names."""

    def __init__(self, block: pd.DataFrame, layout: Layout, names: Mapping[str, Hashable]) -> None:
        self.block, self.layout, self._names = block, layout, names
        self._cells: dict[ChannelKey, Cells] = {}
        self._coded: dict[ChannelKey, tuple[NDArray[np.intp], Hashes]] = {}

    def __len__(self) -> int:
        return len(self.block)

    def column(self, name: str) -> pd.Series:
        return self.layout.cells_of(name, self.block, self._names)

    def cells(self, key: ChannelKey) -> Cells:
        if key not in self._cells:
            measure = self.layout.by_name[key.column]
            read = measure.read(self.column(key.column))
            self._cells |= {channel.key: each for channel, each in zip(measure.channels, read, strict=True)}
        return self._cells[key]

    def numbers(self, key: ChannelKey) -> Floats:
        return np.asarray(self.cells(key))

    def nulls(self, key: ChannelKey) -> Mask:
        cells = self.cells(key)
        if isinstance(cells, LabelCells):
            return cells.labels.spread(cells.levels == NULL, True)
        return np.isnan(cells)

    def ids(self, key: ChannelKey) -> Hashes:
        """What stands for each row's value in `Counts`."""
        cells = self.cells(key)
        ids = (
            cells.labels.spread(cells.hashes, NULL_ID)
            if isinstance(cells, LabelCells)
            else number_ids(cells + 0.0)
        )
        return np.where(self.nulls(key), np.uint64(NULL_ID), ids)

    def coded(self, key: ChannelKey) -> tuple[NDArray[np.intp], Hashes]:
        """Each row's position among the distinct `ids`; and those, in order."""
        if key not in self._coded:
            self._coded[key] = pd.factorize(self.ids(key), sort=True)
        return self._coded[key]

    def hashes(self, names: Iterable[str]) -> Hashes:
        """Equal for rows that agree in these columns."""
        total = np.zeros(len(self), np.uint64)
        for name in names:
            measure = self.layout.by_name[name]
            cells = [self.cells(channel.key) for channel in measure.channels]
            total = scramble(total + measure.hashes(self.column(name), cells))
        return total


class Criterion(Struct, frozen=True, tag=True):
    @property
    def channels(self) -> list[ChannelKey]:
        return []

    def holds(self, rows: Rows) -> Mask:
        raise NotImplementedError


class OnChannel(Criterion, frozen=True):
    channel: ChannelKey

    @property
    def channels(self) -> list[ChannelKey]:
        return [self.channel]


class IsNull(OnChannel, frozen=True):
    def holds(self, rows: Rows) -> Mask:
        return rows.nulls(self.channel)


class IsNullAlone(OnChannel, frozen=True):
    """Null where its `partner` has a value."""

    partner: ChannelKey

    @property
    def channels(self) -> list[ChannelKey]:
        return [self.channel, self.partner]

    def holds(self, rows: Rows) -> Mask:
        return rows.nulls(self.channel) & ~rows.nulls(self.partner)


class IsPresent(OnChannel, frozen=True):
    def holds(self, rows: Rows) -> Mask:
        return ~rows.nulls(self.channel)


class IsInvalid(OnChannel, frozen=True):
    def holds(self, rows: Rows) -> Mask:
        return np.isinf(rows.numbers(self.channel))


class IsBetween(OnChannel, frozen=True):
    """Both ends are included, and either may be left open."""

    low: float | None
    high: float | None

    def holds(self, rows: Rows) -> Mask:
        numbers = rows.numbers(self.channel)
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return np.isfinite(numbers) & (numbers >= low) & (numbers <= high)


class HasDecimals(OnChannel, frozen=True):
    wanted: bool

    def holds(self, rows: Rows) -> Mask:
        numbers = rows.numbers(self.channel)
        is_amount = np.isfinite(numbers) & (numbers != 0)
        return is_amount & (has_decimals(np.where(is_amount, numbers, 0)) == self.wanted)


class IsAmong(OnChannel, frozen=True):
    ids: list[int]

    def holds(self, rows: Rows) -> Mask:
        return np.isin(rows.ids(self.channel), np.array(self.ids, np.uint64))


class IsNoneOf(IsAmong, frozen=True):
    def holds(self, rows: Rows) -> Mask:
        return ~(super().holds(rows) | rows.nulls(self.channel))


class HasLevelFrom(OnChannel, frozen=True):
    first: int

    def holds(self, rows: Rows) -> Mask:
        cells = rows.cells(self.channel)
        assert isinstance(cells, LabelCells)
        return cells.labels.spread(cells.levels >= self.first, False)


class IsInSegment(Criterion, frozen=True):
    """In one of the segments with these `ids` or, `inverted`, in none."""

    columns: list[str]
    ids: list[int]
    inverted: bool

    @property
    def channels(self) -> list[ChannelKey]:
        return [ChannelKey(name, "") for name in self.columns]

    def holds(self, rows: Rows) -> Mask:
        ids = segment_ids([rows.column(name) for name in self.columns])
        return np.isin(ids, np.array(self.ids, np.uint64), invert=self.inverted)


class IsInFile(Criterion, frozen=True):
    name: str

    def holds(self, rows: Rows) -> Mask:
        if IN_FILE not in rows.block:
            raise ValueError(f"A finding is about the file {self.name}. Pass the path that was checked.")
        return (rows.block[IN_FILE] == self.name).to_numpy(bool)


class IsBadLine(Criterion, frozen=True):
    def holds(self, rows: Rows) -> Mask:
        return (
            rows.block[BAD_LINE].notna().to_numpy() if BAD_LINE in rows.block else np.zeros(len(rows), bool)
        )


AnyCriterion = (
    IsNull
    | IsNullAlone
    | IsPresent
    | IsInvalid
    | IsBetween
    | HasDecimals
    | IsAmong
    | IsNoneOf
    | HasLevelFrom
    | IsInSegment
    | IsInFile
    | IsBadLine
)


class Suspects(Struct, frozen=True):
    """The rows that meet all the `criteria`; or those that agree with an earlier one in `repeating`."""

    reason: str
    criteria: list[AnyCriterion] = []
    repeating: list[str] | None = None

    @property
    def channels(self) -> list[ChannelKey]:
        return [key for criterion in self.criteria for key in criterion.channels]

    def holds(self, rows: Rows) -> Mask:
        return reduce(np.logical_and, (criterion.holds(rows) for criterion in self.criteria))
