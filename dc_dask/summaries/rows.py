"""Samples a block's rows by their hashes: to count repeats, to know stale rows again, and to test links."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.measures.channels import Cells, LabelCells
from dc_dask.measures.layout import Layout
from dc_dask.measures.linking import link_values
from dc_dask.measures.measure import Measure
from dc_dask.stats.arrays import Floats, Hashes
from dc_dask.stats.tallies import NULL, scramble, stir
from dc_dask.summaries import keys
from dc_dask.summaries.states import Distinct

SAMPLED_ROWS = 2048
SAMPLED_CONTENTS = 128


class RowSampler:
    """Builds the hashes column by column. Those of `whole` rows are built for a window, or if asked."""

    def __init__(self, layout: Layout, rows: int, *, whole: bool) -> None:
        self._layout, self._hashes_all = layout, whole or layout.for_window
        self.whole, self._key, self._contents = np.zeros((3, rows), np.uint64)
        self._identifiers: dict[str, Distinct] = {}
        self._linked: dict[int, Cells] = {}

    def add(self, measure: Measure, column: pd.Series, read: list[Cells]) -> None:
        layout = self._layout
        is_key, is_identifier = measure.name in layout.key, (measure.name,) in layout.identities
        if not (self._hashes_all or is_key or is_identifier):
            return
        hashes = measure.hashes(column, read)
        if self._hashes_all:
            stir(self.whole, hashes)
        if is_key:
            stir(self._key, hashes)
        elif is_identifier and isinstance(cells := read[0], LabelCells):
            present = hashes[cells.labels.spread(cells.levels != NULL, False)]
            self._identifiers[keys.sample((measure.name,))] = _sample(scramble(present), SAMPLED_ROWS)
        if not layout.for_window:
            return
        # Rows that are sent again may get new times, identifiers and marks of their batch, but keep the rest.
        if measure.kind != "id" and measure.channels[0].has_kernel:
            stir(self._contents, hashes)
        for channel, each in zip(measure.channels, read, strict=True):
            if channel.key in layout.linked:
                self._linked[layout.linked[channel.key]] = each

    def states(self) -> dict[str, Distinct]:
        states = dict(self._identifiers)
        if self._layout.key:
            states[keys.sample(self._layout.key)] = _sample(self._key, SAMPLED_ROWS)
        if self._layout.for_window:
            states[keys.sample(())] = Distinct.of(self.whole, SAMPLED_ROWS, self._linked_cells)
            states[keys.CONTENTS] = _sample(self._contents, SAMPLED_CONTENTS)
        return states

    def _linked_cells(self, rows: NDArray[np.intp]) -> Floats:
        lines = [link_values(self._linked[line], rows) for line in range(len(self._linked))]
        return np.array(lines).reshape(len(lines), len(rows))


def _sample(hashes: Hashes, most: int) -> Distinct:
    return Distinct.of(hashes, most, lambda rows: np.zeros((0, len(rows))))
