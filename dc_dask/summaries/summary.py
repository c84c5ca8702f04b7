"""All that a check needs to know about some rows, in a form that adds up."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.layout import Pair
from dc_dask.stats.tallies import GROUPS, LEVELS
from dc_dask.summaries import keys
from dc_dask.summaries.states import BadLines, Sum


@dataclass(frozen=True)
class Heading:
    """Which baseline a summary was made for, and how the table's columns differed from that one's."""

    baseline: str = ""
    missing: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """States by their keys. `a + b` summarises the rows of both, in whatever order they came."""

    rows: int
    states: dict[str, Any]
    checksum: int | None = None
    heading: Heading = field(default_factory=Heading)

    @property
    def fingerprint(self) -> str:
        """Identifies the watched cells, whatever their row order and storage types."""
        if self.checksum is None:
            raise ValueError("This summary has no fingerprint: ask for one with `fingerprint=True`.")
        return f"{self.checksum:016x}{self.rows:x}"

    @property
    def bad_lines(self) -> BadLines:
        return self.states.get(keys.BAD_LINES) or BadLines(0, [])

    def levels(self, channel: ChannelKey) -> NDArray[np.float64]:
        return self.states[keys.levels(channel)].values.astype(np.float64)

    def table(self, pair: Pair) -> NDArray[np.float64]:
        """Rows by the groups of the first channel and of the second."""
        return self._table(pair).astype(np.float64)

    def stacked_levels(self, channels: Iterable[ChannelKey]) -> NDArray[np.float64]:
        """Channel × level."""
        lines = [self.states[keys.levels(channel)].values for channel in channels]
        return np.array(lines, np.float64).reshape(-1, LEVELS)

    def stacked_tables(self, pairs: Iterable[Pair]) -> NDArray[np.float64]:
        """Pair × group × group."""
        return np.array(list(map(self._table, pairs)), np.float64).reshape(-1, GROUPS, GROUPS)

    def _table(self, pair: Pair) -> NDArray[Any]:
        if (state := self.states.get(keys.table(pair))) is not None:
            return state.values
        return self.states[keys.table(Pair(pair.second, pair.first))].values.T

    def __add__(self, other: Summary) -> Summary:
        if (self.heading.baseline, self.heading.missing) != (other.heading.baseline, other.heading.missing):
            raise ValueError("Only summaries of the same columns, made by the same baseline, can be added.")
        states = self.states | other.states
        for key in self.states.keys() & other.states.keys():
            states[key] = self.states[key].merge(other.states[key])
        checksum = None
        if self.checksum is not None and other.checksum is not None:
            checksum = (self.checksum + other.checksum) % 2**64
        return replace(self, rows=self.rows + other.rows, states=states, checksum=checksum)

    def sums(self) -> dict[str, Sum]:
        return {key: state for key, state in self.states.items() if isinstance(state, Sum)}

    def __repr__(self) -> str:
        return f"<Summary of {self.rows:,} rows>"
