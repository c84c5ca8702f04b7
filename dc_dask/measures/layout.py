"""A layout says all that is measured in a table: its columns, pairs of their channels, and whole rows."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from dc_dask.cells.nested import Field, Nest
from dc_dask.measures.channels import ChannelKey, LabelChannel, NumberChannel
from dc_dask.measures.former import FormerIdentifierMeasure, FormerLabelMeasure
from dc_dask.measures.identifiers import IdentifierMeasure
from dc_dask.measures.labels import LabelMeasure
from dc_dask.measures.lags import Lag
from dc_dask.measures.measure import PresenceMeasure
from dc_dask.measures.numbers import NumberMeasure
from dc_dask.measures.row_kernel import RowKernel
from dc_dask.measures.segmenting import Segmenting
from dc_dask.measures.times import TimeMeasure
from dc_dask.measures.vectors import VectorMeasure

AnyMeasure = (
    NumberMeasure
    | LabelMeasure
    | IdentifierMeasure
    | TimeMeasure
    | VectorMeasure
    | PresenceMeasure
    | FormerLabelMeasure
    | FormerIdentifierMeasure
)


class Pair(NamedTuple):
    first: ChannelKey
    second: ChannelKey

    def __str__(self) -> str:
        return f"{self.first} × {self.second}"

    @property
    def columns(self) -> tuple[str, str]:
        return self.first.column, self.second.column


class Link(NamedTuple):
    """In a batch the two rise and fall together (`order`), or rows alike in the first are in the second."""

    test: Literal["order", "neighbours"]
    pair: Pair


class Layout(Struct, frozen=True, dict=True):
    """`blocks` holds one kernel on the whole row for drift, one on each side for independence, or none.

    A measure that is named in `fields` reads that part of a column.
    In each of `null_links` the first is usually null together with the second. A layout `for_window` also
    measures what only past batches can judge. Its `edition` counts the times that a monitor has fitted it.
    """

    measures: list[AnyMeasure]
    pairs: list[Pair] = []
    blocks: list[RowKernel] = []
    null_links: list[Pair] = []
    links: list[Link] = []
    lags: list[Lag] = []
    fields: dict[str, Field] = {}
    key: list[str] = []
    ignored: list[str] = []
    for_window: bool = False
    edition: int = 1
    segmenting: Segmenting | None = None

    def __post_init__(self) -> None:
        linked = [key for link in self.links for key in link.pair]
        if not {*self.grouped, *linked} <= self.channels.keys() or not all(m.channels for m in self.measures):
            raise ValueError("the pairs of columns are inconsistent")

    @cached_property
    def by_name(self) -> dict[str, AnyMeasure]:
        return {measure.name: measure for measure in self.measures}

    @cached_property
    def channels(self) -> dict[ChannelKey, NumberChannel | LabelChannel]:
        own = (channel for measure in self.measures for channel in measure.channels)
        return {channel.key: channel for channel in (*own, *(lag.channel for lag in self.lags))}

    @cached_property
    def columns(self) -> list[str]:
        """The table's own, without the fields inside them."""
        return list(dict.fromkeys(map(self.column_of, self.by_name)))

    def column_of(self, name: str) -> str:
        return self.fields[name].column if name in self.fields else name

    def cells_of(self, name: str, block: pd.DataFrame, names: Mapping[str, Hashable]) -> pd.Series:
        """A column or a field of a block. `names` has the block's own name for each column."""
        whole = block[names[self.column_of(name)]]
        return Nest(whole).read(self.fields[name]) if name in self.fields else whole

    def names_behind(self, key: ChannelKey) -> tuple[str, ...]:
        """The column or field that a channel reads; or both, for a lag."""
        return next((lag.columns for lag in self.lags if lag.channel.key == key), (key.column,))

    @cached_property
    def identities(self) -> list[tuple[str, ...]]:
        """The sets of columns whose repeats are counted. The empty one stands for whole rows."""
        if self.key:
            return [tuple(self.key)]
        identifiers = [(each.name,) for each in self.measures if type(each) is IdentifierMeasure]
        return [(), *identifiers] if self.for_window else list(identifiers)

    @cached_property
    def grouped(self) -> dict[ChannelKey, int]:
        """The channels whose groups are needed row by row, and the line of each in a matrix of those."""
        used = [
            *(key for block in self.blocks for key in block.members),
            *(key for pair in self.pairs for key in pair),
        ]
        return {key: line for line, key in enumerate(dict.fromkeys(used))}

    @cached_property
    def linked(self) -> dict[ChannelKey, int]:
        """The same for the channels whose values are sampled."""
        return {
            key: line
            for line, key in enumerate(dict.fromkeys(key for link in self.links for key in link.pair))
        }

    @cached_property
    def pair_lines(self) -> NDArray[np.int64]:
        return self.lines(key for pair in self.pairs for key in pair).reshape(-1, 2)

    def lines(self, keys: Iterable[ChannelKey]) -> NDArray[np.int64]:
        return np.array([self.grouped[key] for key in keys], np.int64)

    def without_columns(self, columns: Collection[str]) -> Layout:
        return self.without({name for name in self.by_name if self.column_of(name) in columns})

    def without(self, names: Collection[str]) -> Layout:
        """Without these measures, and all that rests on them."""

        def whole(keys: Iterable[ChannelKey]) -> bool:
            return not any(key.column in names for key in keys)

        return replace(
            self,
            measures=[measure for measure in self.measures if measure.name not in names],
            pairs=list(filter(whole, self.pairs)),
            blocks=[block for block in self.blocks if whole(block.members)],
            null_links=list(filter(whole, self.null_links)),
            links=[link for link in self.links if whole(link.pair)],
            lags=[lag for lag in self.lags if set(lag.columns).isdisjoint(names)],
            key=self.key if set(self.key).isdisjoint(names) else [],
            segmenting=self.segmenting
            if self.segmenting and set(self.segmenting.columns).isdisjoint(names)
            else None,
        )
