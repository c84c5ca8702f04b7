"""Fits a measure to each column of a random sample."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from dc_dask.cells.nested import STRUCTURE, Field, Nest
from dc_dask.cells.text import is_null_word, read_labels, to_arrow
from dc_dask.measures.choices import Watched, require_width
from dc_dask.measures.fields import fields_of, is_within
from dc_dask.measures.identifiers import IdentifierMeasure
from dc_dask.measures.kinds import KINDS, NESTED, identifies, is_constant_in_batches, kind_of_cells, values_of
from dc_dask.measures.labels import LabelMeasure
from dc_dask.measures.layout import AnyMeasure, Layout
from dc_dask.measures.measure import PresenceMeasure, Specimen
from dc_dask.measures.numbers import NumberMeasure
from dc_dask.measures.times import TimeMeasure
from dc_dask.measures.vectors import VectorMeasure

_FITS: dict[str, Callable[[Specimen], AnyMeasure]] = {
    "number": NumberMeasure.fit,
    "category": LabelMeasure.fit,
    "vector": VectorMeasure.fit,
    "id": IdentifierMeasure.fit,
    "time": TimeMeasure.fit,
}


@dataclass(frozen=True)
class Drawn:
    """Rows in random order, indexed by their positions in a table of `table_rows`. The first are set aside.

    For a window, `batches` has each row's batch, and `marker` names the column that tells them apart.
    """

    columns: dict[str, pd.Series]
    aside_rows: int
    table_rows: int
    batches: NDArray[np.integer] | None = None
    marker: str | None = None
    fields: dict[str, Field] = field(default_factory=dict)

    @property
    def aside(self) -> dict[str, pd.Series]:
        return {name: column.iloc[: self.aside_rows] for name, column in self.columns.items()}


def unfolded(drawn: Drawn, watched: Watched, earlier: Layout | None = None) -> Drawn:
    """With each field as a column. A column that an `earlier` layout measures keeps its fields."""
    columns, fields, aside = dict[str, pd.Series](), dict[str, Field](), drawn.aside
    for name, column in drawn.columns.items():
        found = {own: each for own, each in earlier.fields.items() if each.column == name} if earlier else {}
        if name in watched.kinds or name == drawn.marker:
            found = {}
        elif not (earlier and name in earlier.by_name):
            found = {own: each for own, each in found.items() if own != name} | fields_of(name, aside[name])
        for path in () if earlier else watched.paths:
            if is_within(path, name) and not any(is_within(own, path) for own in found):
                raise ValueError(
                    f"Column {name!r} has no field {path!r}. It has {', '.join(found) or 'none'}."
                )
        require_width(len(columns) + len(found))
        columns[name] = column
        nest = Nest(column) if found else None
        for own, each in found.items():
            free = own if own == name or own not in watched.names else f"{own} (field)"
            if nest and not watched.ignores(own):
                columns[free], fields[free] = nest.read(each), each
    return dataclasses.replace(drawn, columns=columns, fields=fields)


def fit_measures(drawn: Drawn, watched: Watched, seed: int) -> list[AnyMeasure]:
    aside, rng = drawn.aside, np.random.default_rng(seed)
    kinds = {
        name: watched.kind_of(name) or kind_of_cells(cells if cells.count() else drawn.columns[name])
        for name, cells in aside.items()
    }
    batches = None if drawn.batches is None else drawn.batches[: drawn.aside_rows]
    # A file that writes NA for a missing number means the same by it among labels.
    null_words = {word for name in kinds if kinds[name] == "number" for word in _null_words(aside[name])}

    def fit(name: str, kind: str) -> AnyMeasure:
        sample, is_constant, own = drawn.columns[name], False, drawn.fields.get(name)
        private = watched.is_private(name, own.column if own else name)
        if own and own.steps[-1] == STRUCTURE:
            why = "holds records or lists, whose fields are watched one by one"
            return replace(
                LabelMeasure.fit(Specimen(name, aside[name], why, private, set(), rng)), kind=NESTED
            )
        # The rest of the sample can only confirm that a column's values differ from batch to batch.
        if kind in ("number", "category"):
            is_constant = drawn.batches is not None and is_constant_in_batches(
                values_of(sample, kind), drawn.batches
            )
            if not watched.kind_of(name) and not is_constant and identifies(sample, kind, drawn.table_rows):
                kind = "id"
        why = "set by `types`" if watched.kind_of(name) else KINDS[kind]
        specimen = Specimen(name, aside[name], why, private, null_words, rng, batches, is_constant)
        if name == drawn.marker and kind != "time":
            return PresenceMeasure.fit(specimen, kind, "tells the batches apart")
        measure = _FITS[kind](specimen)
        if is_constant:  # it is judged from batch to batch, where kernels would see every row change
            channels = [replace(channel, has_kernel=False, paired=False) for channel in measure.channels]
            return replace(measure, channels=channels)
        return measure

    return [fit(name, kind) for name, kind in kinds.items()]


def _null_words(column: pd.Series) -> list[str]:
    if column.dtype.kind in "fiub":
        return []
    texts = read_labels(to_arrow(column)).texts
    return texts.filter(is_null_word(texts)).to_pylist()
