"""Columns whose values name rows, and so differ in every batch."""

from typing import Self

import pandas as pd
import pyarrow as pa
from msgspec.structs import replace

from dc_dask.cells.text import Labels, read_labels, read_many_labels, to_arrow
from dc_dask.cells.units import share_matching
from dc_dask.measures.channels import Cells, LabelCells, LabelChannel
from dc_dask.measures.cuts import label_channel, number_channel
from dc_dask.measures.measure import Measure, Specimen, label_hashes
from dc_dask.measures.shapes import lengths_of, shapes_of, stems_of, without_digits
from dc_dask.stats.arrays import Floats, Hashes

# Identifiers hold a counter if this many of them share each stem, as in `order-1041`.
_IDENTIFIERS_A_STEM = 4
_MOSTLY_DISTINCT = 0.9
_PADDED_SHARE = 0.05


class IdentifierMeasure(Measure, frozen=True, kw_only=True, tag="identifier"):
    """Watches their form, and whether they collapse. The length leaves out the digits of a `counter`."""

    counter: bool

    @classmethod
    def fit(cls, specimen: Specimen) -> Self:
        labels = read_labels(to_arrow(specimen.cells))
        counter = _holds_counter(labels)
        own = label_channel(specimen.key(), labels, set(), learns=False, paired=False)
        # Identifiers that repeat fall into buckets unevenly by nature.
        is_even = len(labels.texts) >= _MOSTLY_DISTINCT * specimen.cells.count()
        return cls(
            name=specimen.name,
            kind="id",
            why=specimen.why,
            channels=[
                replace(own, has_kernel=is_even),
                number_channel(specimen.key("length"), _lengths(labels, counter), paired=False),
                label_channel(specimen.key("shape"), shapes_of(labels), set(), paired=False),
            ],
            private=specimen.private,
            counter=counter,
        )

    @property
    def watched(self) -> str:
        return "nulls, form and repeats"

    def read(self, column: pd.Series) -> list[Cells]:
        labels = read_many_labels(to_arrow(column))
        return [
            channel.read(shapes_of(labels) if channel.key.aspect else labels)
            if isinstance(channel, LabelChannel)
            else _lengths(labels, self.counter)
            for channel in self.channels
        ]

    def hashes(self, column: pd.Series, cells: list[Cells]) -> Hashes:
        assert isinstance(cells[0], LabelCells)
        return label_hashes(cells[0].labels, cells[0].hashes)


def _holds_counter(labels: Labels) -> bool:
    """Whether they will grow longer. A counter that is padded with zeros won't."""

    def are_shared(stems: pa.Array) -> bool:
        return len(stems.unique()) * _IDENTIFIERS_A_STEM <= len(labels.texts)

    if share_matching(labels, r"^\D*0\d+\D*$") > _PADDED_SHARE:
        return False
    is_inside = share_matching(labels, r"^\D*\d+\D*$") > _MOSTLY_DISTINCT
    return are_shared(stems_of(labels.texts)) or (is_inside and are_shared(without_digits(labels.texts)))


def _lengths(labels: Labels, counter: bool) -> Floats:
    return lengths_of(labels, without_digits(labels.texts) if counter else None)
