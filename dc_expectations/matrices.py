"""Reads columns of numbers and vectors as one matrix, for the tests. A bad cell makes its row a bad one."""

import math
import tempfile
import uuid
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from dask.task_spec import Task
from numpy.typing import NDArray

from dc_dask.cells.numbers import read_numbers
from dc_dask.cells.vectors import read_vectors, vector_width
from dc_dask.execution.graph import Graph, pack
from dc_dask.sources.source import Source

# A larger matrix that is not in partitions goes to a temporary file.
MOST_BYTES_IN_MEMORY = 2**28
# Enough of a block's cells to tell whether they are vectors.
SAMPLED_CELLS = 256
TIMES = ("date", "datetime", "datetime64", "period", "time")

Form = int | Literal["number", "other"]
"""What a cell holds. That of a vector is its length."""


@dataclass(frozen=True)
class Matrix:
    """`values` is a Dask or NumPy array, in which each column of the table has as many as its form needs."""

    values: Any
    forms: dict[Hashable, Form]

    def width(self, columns: Iterable[Hashable]) -> int:
        return sum(_width(self.forms[name]) for name in columns)


@dataclass(frozen=True)
class _Survey:
    rows: int
    forms: dict[Hashable, Counter[Form]]
    """For each column, how many of its cells have each form."""


def read_matrix(source: Source, columns: Sequence[Hashable], table: str, *, on_dask: bool) -> Matrix:
    """`table` is what errors call the source. With `on_dask`, partitions stay where they are."""
    graph, names = Graph(), list(dict.fromkeys(columns))
    parts = source.parts(graph, names) if on_dask and source.spreads else []
    if parts:
        tasks = [graph.task("survey", _survey, names, part) for part in parts]
        surveys = graph.compute(graph.task("gather", pack, *tasks))
    else:
        surveys = [_survey(names, source.blocks(names))]
    lengths = tuple(survey.rows for survey in surveys)
    if not sum(lengths):
        raise ValueError(f"The {table} has no rows.")
    forms = {name: _usual_form(name, surveys, table) for name in names}
    reader = _Reader([(name, forms[name]) for name in columns])
    if parts:
        return Matrix(_on_dask(graph, parts, lengths, reader), forms)
    if sum(lengths) * reader.width * reader.dtype.itemsize <= MOST_BYTES_IN_MEMORY:
        return Matrix(reader(source.blocks(names)), forms)
    return Matrix(_on_disk(source.blocks(names), reader), forms)


def describe_form(form: Form) -> str:
    return "single numbers" if form == "number" else f"vectors of {form} numbers"


def _width(form: Form) -> int:
    return form if isinstance(form, int) else 1


def _survey(columns: list[Hashable], blocks: Iterable[pd.DataFrame]) -> _Survey:
    rows, forms = 0, {name: Counter[Form]() for name in columns}
    for block in blocks:
        rows += len(block)
        for name in columns:
            forms[name].update(_forms(block[name].dropna()))
    return _Survey(rows, forms)


def _forms(present: pd.Series) -> dict[Form, int]:
    if present.dtype.kind in "biuf" or not len(present):
        return {"number": len(present)}
    sample = present.iloc[:: math.ceil(len(present) / SAMPLED_CELLS)]
    if present.dtype.kind == "M" or pd.api.types.infer_dtype(sample) in TIMES:
        return {"other": len(present)}
    if width := vector_width(sample):
        return {width: len(present)}
    numbers = read_numbers(present)
    return {"number": int(np.isfinite(numbers).sum()), "other": int(np.isinf(numbers).sum())}


def _usual_form(column: Hashable, surveys: Sequence[_Survey], table: str) -> Form:
    counts = sum((survey.forms[column] for survey in surveys), Counter[Form]())  # adding drops counts of zero
    if not counts:
        raise ValueError(f"The {table} has only nulls in {column!r}.")
    form = max(counts, key=lambda each: counts[each])
    if form == "other":
        raise TypeError(
            f"The {table} has neither numbers nor vectors of one length in {column!r}. For text, categories "
            "or times, use ExpectTableToMatchBaseline or ExpectColumnsToBeIndependent."
        )
    return form


@dataclass(frozen=True)
class _Reader:
    columns: list[tuple[Hashable, Form]]

    @property
    def width(self) -> int:
        return sum(_width(form) for _, form in self.columns)

    @property
    def dtype(self) -> np.dtype:
        """Vectors are read in 32 bits."""
        return np.dtype(np.float64 if any(form == "number" for _, form in self.columns) else np.float32)

    def __call__(self, blocks: Iterable[pd.DataFrame]) -> NDArray[np.floating]:
        matrices = [
            np.hstack([_cells(block[name], form) for name, form in self.columns], dtype=self.dtype)
            for block in blocks
            if len(block)
        ]
        return np.concatenate(matrices or [np.empty((0, self.width), self.dtype)])


def _cells(column: pd.Series, form: Form) -> NDArray[np.floating]:
    if not isinstance(form, int):
        return read_numbers(column)[:, None]
    sound, state = read_vectors(column, form)
    vectors = np.full((len(column), form), np.nan, np.float32)
    vectors[state == 0] = sound
    return vectors


def _on_dask(graph: Graph, parts: list[Any], lengths: tuple[int, ...], reader: _Reader) -> Any:
    import dask.array as da  # slow to import, and only these tests need it

    name = f"matrix-{uuid.uuid4().hex}"
    tasks = {(name, index, 0): Task((name, index, 0), reader, part) for index, part in enumerate(parts)}
    return da.Array(graph.tasks() | tasks, name, (lengths, (reader.width,)), dtype=reader.dtype)


def _on_disk(blocks: Iterable[pd.DataFrame], reader: _Reader) -> NDArray[np.floating]:
    """The file has no name, and goes when the matrix does."""
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(reader([block]).tobytes())
        file.flush()
        return np.memmap(file, reader.dtype, mode="r").reshape(-1, reader.width)
