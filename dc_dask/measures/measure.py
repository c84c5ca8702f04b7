"""A measure reads one column's cells, each by itself, for the channels that were fitted to it."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from dc_dask.cells.numbers import read_numbers
from dc_dask.cells.text import Labels, hash_texts, is_null_word, is_text, matches, read_labels, to_arrow
from dc_dask.measures.channels import Cells, ChannelKey, LabelChannel, NumberChannel
from dc_dask.measures.cuts import presence_channel
from dc_dask.stats.arrays import Floats, Hashes

_NULL_HASH = np.uint64(1)


@dataclass(frozen=True)
class Specimen:
    """What a measure is fitted on: a column's cells in the rows set aside."""

    name: str
    cells: pd.Series
    why: str
    private: bool
    null_words: set[str]
    rng: np.random.Generator
    batches: NDArray[np.integer] | None = None
    """Each cell's batch, for a window."""
    turns_over: bool = False
    """Whether each batch has values of its own."""

    def key(self, aspect: str = "") -> ChannelKey:
        return ChannelKey(self.name, aspect)


class Measure(Struct, frozen=True, kw_only=True):
    """The first channel tells the column's nulls. A `provisional` measure had too little to go on.

    A monitor may fit a column again, and then knows by the `edition` of its layout which batches to forget.
    """

    name: str
    kind: str
    why: str
    channels: list[NumberChannel | LabelChannel]
    private: bool = False
    provisional: bool = False
    edition: int = 1

    invalid_cells: ClassVar[str] = "values are invalid"

    @property
    def watched(self) -> str:
        return "values"

    def noun(self, key: ChannelKey) -> str:
        """What the labels of one of its channels are called."""
        return key.aspect or ("structure" if self.kind == "nested" else "label")

    def read(self, column: pd.Series) -> list[Cells]:
        """The cells of each channel."""
        raise NotImplementedError

    def hashes(self, column: pd.Series, cells: list[Cells]) -> Hashes:
        """A hash of each cell that does not depend on how it is stored. Histories hold sums of these."""
        raise NotImplementedError

    @property
    def has_few_labels(self) -> bool:
        """Whether the column is best read dictionary-encoded."""
        return False

    @property
    def can_align(self) -> bool:
        """Whether the column has more labels or dimensions than its channels can show in a pair."""
        return False

    def aligned(self, column: pd.Series, target: Floats, aspect: str) -> Self:
        """This measure with one more channel, which orders its cells by how they go with `target`."""
        raise NotImplementedError


class PresenceMeasure(Measure, frozen=True, kw_only=True, tag="presence"):
    """Watches a column for nulls only."""

    @classmethod
    def fit(cls, specimen: Specimen, kind: str, why: str, *, provisional: bool = False) -> Self:
        return cls(
            name=specimen.name,
            kind=kind,
            why=why,
            channels=[presence_channel(specimen.key())],
            private=specimen.private,
            provisional=provisional,
        )

    @property
    def watched(self) -> str:
        return "nulls"

    def read(self, column: pd.Series) -> list[Cells]:
        array = to_arrow(column)
        cells = np.where(column.notna().to_numpy(), 0.0, np.nan)
        if is_text(array.type) or pa.types.is_dictionary(array.type):
            texts = array.cast(pa.large_string())
            if self.kind in ("time", "id"):  # text without a digit is neither
                cells[~matches(texts, r"\d")] += np.inf
            cells[is_null_word(pc.utf8_trim_whitespace(texts))] = np.nan
        return [cells]

    def hashes(self, column: pd.Series, cells: list[Cells]) -> Hashes:
        if self.kind == "time" and is_text(to_arrow(column).type):
            parsed = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
            if parsed.count() == column.count():
                column = parsed
        return number_hashes(column, read_numbers(column))


def number_hashes(column: pd.Series, numbers: Floats) -> Hashes:
    """Cells that are not numbers are hashed as labels."""
    if not np.isinf(numbers).any():
        return bits_of(numbers)
    return np.where(np.isinf(numbers), label_hashes(read_labels(to_arrow(column))), bits_of(numbers))


def label_hashes(labels: Labels, hashes: Hashes | None = None) -> Hashes:
    hashes = hash_texts(labels.texts) if hashes is None else hashes
    return labels.spread(np.where(pc.binary_length(labels.texts), hashes, _NULL_HASH), _NULL_HASH)


def bits_of(numbers: Floats) -> Hashes:
    bits = (numbers + 0.0).view(np.uint64)  # a copy, in which −0.0 is 0.0
    bits[np.isnan(numbers)] = _NULL_HASH
    return bits


def leading_direction(matrix: NDArray[np.floating]) -> NDArray[np.floating]:
    direction = np.linalg.svd(matrix, full_matrices=False)[2][0]
    return direction * np.sign(direction[np.abs(direction).argmax()])
