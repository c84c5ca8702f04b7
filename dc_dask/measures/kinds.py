"""Decides what kind of column each one is, from its values rather than its storage type."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dc_dask.cells.numbers import read_numbers
from dc_dask.cells.text import hash_texts, is_null_word, read_labels, to_arrow
from dc_dask.cells.times import is_numeric_time, is_timestamp, looks_like_date
from dc_dask.cells.vectors import vector_width
from dc_dask.measures.encoders import (
    CategoryEncoder,
    Encoder,
    IdentifierEncoder,
    NumberEncoder,
    VectorEncoder,
    presence_encoder,
)

KINDS = ("number", "category", "vector", "id", "time")
_FEWEST_IDENTIFIERS = 20
_KEY_NAME = re.compile(r"(^|[_ ])(?i:id|key)$|[a-z]I[dD]$")
_CALENDAR_PART = re.compile(r"(^|[_ ])(year|yr|quarter|qtr|season|month|mnth|week|wk)$", re.IGNORECASE)
_WHY = {
    "number": "holds numbers",
    "category": "holds labels",
    "vector": "holds lists of numbers",
    "id": "an identifier, which differs in every batch",
    "time": "a time, which differs in every batch",
}


@dataclass(frozen=True)
class Draw:
    """How a random sample relates to its table. Its first `aside` rows fit the encoders."""

    aside: int
    table_rows: int
    batches: NDArray[np.integer] | None = None


def fit_encoders(
    samples: dict[str, pd.Series], draw: Draw, chosen: dict[str, str], rng: np.random.Generator
) -> list[Encoder]:
    """An encoder for each column of a sample. `chosen` holds the kinds that the user set."""
    asides = {name: sample.iloc[: draw.aside] for name, sample in samples.items()}
    kinds = {
        name: chosen.get(name) or _stored_kind(name, aside if aside.count() else samples[name])
        for name, aside in asides.items()
    }
    # A file that writes NA for a missing number means the same by it among labels.
    null_words = {word for name in kinds if kinds[name] == "number" for word in _null_words(asides[name])}
    batches = None if draw.batches is None else draw.batches[: draw.aside]

    def fit(name: str, kind: str) -> Encoder:
        # The rest of the sample can only confirm that a column's values should go unwatched.
        if name not in chosen and kind in ("number", "category"):
            if _marks_batches(name, samples[name], draw):
                return presence_encoder(name, kind, "marks the batch: it is constant within each past batch")
            if _identifies(name, samples[name], kind, draw):
                kind = "id"
        why = "set by `types`" if name in chosen else _WHY[kind]
        if kind == "number":
            return NumberEncoder.fit(name, why, asides[name])
        if kind == "category":
            return CategoryEncoder.fit(name, why, asides[name], batches, null_words)
        if kind == "vector":
            return VectorEncoder.fit(name, why, asides[name], rng)
        if kind == "id" and _stored_kind(name, asides[name]) == "category":
            return IdentifierEncoder.fit(name, why, asides[name])
        return presence_encoder(name, kind, why)

    return [fit(name, kind) for name, kind in kinds.items()]


def _null_words(column: pd.Series) -> list[str]:
    if column.dtype.kind in "fiub":
        return []
    texts = read_labels(to_arrow(column)).texts
    return texts.filter(is_null_word(texts)).to_pylist()


def _stored_kind(name: str, column: pd.Series) -> str:
    if not column.count():
        return "category"
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub") and vector_width(
        column.dropna().iloc[:200]
    ):
        return "vector"
    array = to_arrow(column)
    if is_timestamp(array.type):
        return "time"
    numbers = read_numbers(column)
    present, finite = np.count_nonzero(~np.isnan(numbers)), np.count_nonzero(np.isfinite(numbers))
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if not declared and present and (finite >= 0.9 * present or pa.types.is_floating(array.type)):
        return "time" if is_numeric_time(name, numbers) else "number"
    labels = read_labels(array)
    if labels.counts()[looks_like_date(labels.texts)].sum() > 0.9 * present:
        return "time"
    # Measurements with a few stock words, such as "error" or "<0.1", are still numbers.
    words = len(np.unique(labels.indices[np.isinf(numbers)]))
    measured = not declared and words <= 5 and len(np.unique(numbers[np.isfinite(numbers)])) > 20
    return "number" if measured else "category"


def _identifies(name: str, sample: pd.Series, kind: str, draw: Draw) -> bool:
    """Values that repeat are counted, not their rows, so that a placeholder does not hide an identifier."""
    if kind == "category":
        counts = np.unique(_cells(sample, kind).dropna(), return_counts=True)[1]
        once = int(np.count_nonzero(counts == 1))
        return once >= max(_FEWEST_IDENTIFIERS, 0.9 * counts.sum()) and len(counts) - once <= 0.002 * once
    if sample.dtype.kind == "f" and not sample.hasnans:  # only a null turns a counter into floats
        return False
    numbers = _cells(sample, kind).dropna().to_numpy()
    if len(numbers) < _FEWEST_IDENTIFIERS or np.mean(numbers == np.round(numbers)) < 0.95:
        return False
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) < 0.9 * len(numbers):
        return False
    if _KEY_NAME.search(name) and np.count_nonzero(counts > 1) <= 0.002 * len(distinct):
        return True
    rows = draw.table_rows * len(distinct) / len(sample)
    # Stretches of a twentieth of the values each give the spacing, so one jump in a counter does not matter.
    span = 20 * float(np.median(np.diff(np.quantile(distinct, np.linspace(0, 1, 21)))))
    by_chance = len(distinct) ** 2 / (2 * span)
    nearly_consecutive = 0.8 * rows <= span <= rows * min(4, 1 + rows / 50)
    return bool(nearly_consecutive and np.count_nonzero(counts > 1) <= 0.1 * by_chance)


def _marks_batches(name: str, sample: pd.Series, draw: Draw) -> bool:
    if draw.batches is None:
        return False
    cells = _cells(sample, "category" if sample.dtype.kind not in "fiub" else "number")
    present = cells.notna().to_numpy()
    order = np.argsort(draw.batches[present], kind="stable")
    batches, values = draw.batches[present][order], cells.to_numpy()[present]
    same_batch = batches[1:] == batches[:-1]
    if same_batch.sum() < _FEWEST_IDENTIFIERS:
        return False
    within = np.mean((values[order][1:] != values[order][:-1])[same_batch])
    between = np.mean(values[1:] != values[:-1])  # the sample is in random order
    if _CALENDAR_PART.search(name):  # a year may be constant so far, and a week may straddle two months
        return bool(within <= 0.2 * between)
    return bool(within <= 0.05 * between and between * same_batch.sum() >= 10)


def _cells(column: pd.Series, kind: str) -> pd.Series:
    """Each cell as a float that stands for its value; NaN for null and invalid cells."""
    if kind == "number":
        numbers = read_numbers(column)
        return pd.Series(np.where(np.isinf(numbers), np.nan, numbers))
    labels = read_labels(to_arrow(column))
    hashes = (hash_texts(labels.texts) >> np.uint64(11)).astype(np.float64)
    return pd.Series(labels.spread(np.where(is_null_word(labels.texts), np.nan, hashes), np.nan))
