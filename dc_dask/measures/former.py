"""The measures of a baseline of format 1, which knows labels and lengths as version 0.1 spelled them."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dc_dask.cells.former import former_labels
from dc_dask.cells.released import released_labels
from dc_dask.cells.text import Labels, hash_texts, read_labels, to_arrow
from dc_dask.cells.vectors import refuse_abridged
from dc_dask.measures.channels import LEVEL_PLACES, Cells, Channel, LabelCells, NumberChannel
from dc_dask.measures.identifiers import IdentifierMeasure
from dc_dask.measures.labels import LabelMeasure
from dc_dask.measures.measure import label_hashes
from dc_dask.measures.shapes import lengths_of, stems_of
from dc_dask.stats.arrays import Floats, Hashes
from dc_dask.stats.tallies import FIRST_VALUE

_QUARTILES = np.array([0.25, 0.5, 0.75])


class FormerLabelMeasure(LabelMeasure, frozen=True, kw_only=True, tag="label of format 1"):
    """`stored` has the old spelling of common labels by today's. With `twins`, two of them are now one."""

    stored: dict[str, str]
    twins: bool

    def read(self, column: pd.Series) -> list[Cells]:
        refuse_abridged(column)
        cells = super().read(column)
        if len(self.channels) > 1 and self.channels[1].key.aspect == "length":
            cells[1] = _lengths_as_stored(column, self.channels[1], np.asarray(cells[1]), lengths_of)
        return cells

    def hashes(self, column: pd.Series, cells: list[Cells]) -> Hashes:
        return label_hashes(released_labels(column))

    @property
    def has_few_labels(self) -> bool:
        return False  # its spellings depend on how the column is stored

    def _own_cells(self, column: pd.Series) -> LabelCells:
        """Each row under the first of its spellings that is known, or else under today's."""
        own, known = super()._own_cells(column), len(self._own.known)
        if not self.twins and (self._own.find(own.hashes) < known).all():
            return own
        ways = [released_labels(column)] if self.twins else []
        ways += [own.labels, *former_labels(column)]
        if self.stored:
            texts = [self.stored.get(text, text) for text in own.labels.texts.to_pylist()]
            ways.append(Labels(pa.array(texts, pa.large_string()), own.labels.indices))
        if len(ways) == 1:
            return own
        are_known = [way.spread(self._own.find(hash_texts(way.texts)) < known, False) for way in ways]
        return self._own.read(_selected(are_known, ways, own.labels))


class FormerIdentifierMeasure(IdentifierMeasure, frozen=True, kw_only=True, tag="identifier of format 1"):
    """Its one channel is the length."""

    @property
    def watched(self) -> str:
        return "nulls and length"

    def read(self, column: pd.Series) -> list[Cells]:
        refuse_abridged(column)

        def lengths(labels: Labels) -> Floats:
            return lengths_of(labels, stems_of(labels.texts) if self.counter else None)

        return [_lengths_as_stored(column, self.channels[0], lengths(read_labels(to_arrow(column))), lengths)]

    def hashes(self, column: pd.Series, cells: list[Cells]) -> Hashes:
        return label_hashes(released_labels(column))


def _selected(conditions: list[NDArray[np.bool_]], ways: list[Labels], default: Labels) -> Labels:
    """As `np.select`: each row's label in the first way whose condition it meets."""
    every = [default, *ways]
    *starts, end = accumulate((len(way.texts) for way in every), initial=0)
    otherwise, *places = (
        way.spread(start + np.arange(len(way.texts)), end) for way, start in zip(every, starts, strict=True)
    )
    texts = pa.concat_arrays([way.texts for way in every])
    return Labels(texts, np.select([*conditions, True], [*places, otherwise]))


def _lengths_as_stored(
    column: pd.Series, channel: Channel, today: Floats, lengths: Callable[[Labels], Floats]
) -> Floats:
    """The lengths under the spelling whose quartiles are nearest the reference's."""
    assert isinstance(channel, NumberChannel)
    ways = [way for way in [today, *map(lengths, former_labels(column))] if not np.isnan(way).all()]
    if len(ways) <= 1:
        return today
    levels = np.searchsorted(LEVEL_PLACES[channel.places[FIRST_VALUE:] - FIRST_VALUE], _QUARTILES)
    stored = channel.edges[np.clip(levels - 1, 0, len(channel.edges) - 1)]
    return min(ways, key=lambda way: np.abs(np.nanquantile(way, _QUARTILES) - stored).sum())
