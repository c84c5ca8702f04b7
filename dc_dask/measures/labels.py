"""Columns of labels, from a few categories to free text."""

from typing import Self

import numpy as np
import pandas as pd
from msgspec import field
from msgspec.structs import replace

from dc_dask.cells.text import matches, read_labels, read_many_labels, to_arrow
from dc_dask.cells.truths import spelling_of_truth, with_truths
from dc_dask.measures.channels import OWN_LEVELS, Cells, ChannelKey, LabelCells, LabelChannel
from dc_dask.measures.cuts import label_channel, number_channel
from dc_dask.measures.measure import Measure, Specimen, label_hashes, leading_direction
from dc_dask.measures.shapes import lengths_of, shapes_of
from dc_dask.stats.arrays import Floats, Hashes
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS

# With this share of labels that occur once, many are new in every batch, and their form must speak for them.
_OPEN_ENDED_SHARE = 0.02
_FEWEST_SINGLES = 5


class LabelMeasure(Measure, frozen=True, kw_only=True, tag="label"):
    """`scores` holds, by the aspect of each aligned channel, a number for each known label.

    `truths` is how a column of yes and no spells false and true.
    """

    scores: dict[str, Floats] = field(default_factory=dict)
    truths: tuple[str, str] | None = None

    @classmethod
    def fit(cls, specimen: Specimen) -> Self:
        labels = read_labels(to_arrow(specimen.cells))
        if truths := spelling_of_truth(labels):
            truths = ("0", "1") if specimen.private else truths
            labels = with_truths(labels, *truths)
        own = label_channel(specimen.key(), labels, specimen.null_words)
        measure = cls(
            name=specimen.name,
            kind="category",
            why=specimen.why,
            channels=[own],
            private=specimen.private,
            provisional=not len(own.known),
            truths=truths,
        )
        counts = labels.counts()
        singles = np.count_nonzero(counts == 1)
        if specimen.turns_over or singles >= max(_FEWEST_SINGLES, _OPEN_ENDED_SHARE * counts.sum()):
            measure.channels.append(number_channel(specimen.key("length"), lengths_of(labels), paired=False))
            is_prose = len(own.known) > OWN_LEVELS and matches(labels.texts, r" \S+ ").mean() > 1 / 2
            if not is_prose:
                measure.channels.append(
                    label_channel(specimen.key("shape"), shapes_of(labels), set(), paired=False)
                )
        return measure

    def read(self, column: pd.Series) -> list[Cells]:
        own = self._own_cells(column)
        cells: list[Cells] = [own]
        for channel in self.channels[1:]:
            if isinstance(channel, LabelChannel):
                cells.append(channel.read(shapes_of(own.labels)))
            elif channel.key.aspect in self.scores:
                scores = np.append(self.scores[channel.key.aspect], np.nan)
                cells.append(own.labels.spread(scores[self._own.find(own.hashes)], np.nan))
            else:
                cells.append(lengths_of(own.labels))
        return cells

    def hashes(self, column: pd.Series, cells: list[Cells]) -> Hashes:
        assert isinstance(cells[0], LabelCells)
        return label_hashes(cells[0].labels, cells[0].hashes)

    @property
    def has_few_labels(self) -> bool:
        return len(self.channels) == 1

    @property
    def can_align(self) -> bool:
        return len(self._own.known) > GROUPS - FIRST_VALUE

    def aligned(self, column: pd.Series, target: Floats, aspect: str) -> Self:
        own, unknown = self._own_cells(column), len(self._own.known)
        indices = own.labels.spread(self._own.find(own.hashes), unknown)
        counts = np.bincount(indices, minlength=unknown + 1)
        sums = np.stack([np.bincount(indices, part, len(counts)) for part in target.T], axis=1)
        sums[unknown] = 0
        direction = leading_direction(sums / np.sqrt(counts + 1)[:, None])
        score = np.round(sums @ direction / (counts + 1), 9)
        score[counts == 0] = score[unknown] = np.nan
        channel = number_channel(ChannelKey(self.name, aspect), score[indices])
        channel = replace(channel, events={}, has_kernel=False, paired=False)
        return replace(
            self, channels=[*self.channels, channel], scores=self.scores | {aspect: score[:unknown]}
        )

    @property
    def _own(self) -> LabelChannel:
        assert isinstance(self.channels[0], LabelChannel)
        return self.channels[0]

    def _own_cells(self, column: pd.Series) -> LabelCells:
        labels = read_many_labels(to_arrow(column))
        return self._own.read(with_truths(labels, *self.truths) if self.truths else labels)
