"""Reads one field of nested cells as a column of its own, alike from Arrow, Python objects and text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from dc_dask.cells.numbers import read_numbers
from dc_dask.cells.printed import read_each_nested
from dc_dask.cells.storage import is_list, is_text, python_cells, text_array, to_arrow
from dc_dask.cells.text import NULL_WORDS, distinct_cells, read_labels
from dc_dask.cells.units import nth_numbers
from dc_dask.cells.values import members_of_each, spell

# Besides these, a step is a record's key after a dot, or the place of a number in a text after a #.
ITEMS, KEYS, VALUES, LENGTH, STRUCTURE = "[]", "keys", "values", "length", "structure"
AS_USUAL, NOT_NESTED = "as usual", "not nested"

_NULL_WORDS = frozenset(NULL_WORDS.to_pylist())
_OBJECTS_IN_CACHE = 1024


class Field(Struct, frozen=True):
    """The `steps` from a column's cell to a field. A structure is as usual if it has only `known_keys`.

    The guarantee needs one cell a row, so of the cells below a list only one `end` is read: the smallest or
    the largest. Unlike the first and the last, they don't depend on the list's order.
    """

    column: str
    steps: tuple[str, ...]
    end: Literal["min", "max"] | None = None
    known_keys: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Branch:
    """The cells at one path. Below a list, `rows` has the row of each."""

    cells: pa.Array | list[Any]
    rows: NDArray[np.intp] | None = None

    @classmethod
    def of(cls, column: pd.Series) -> Branch:
        return cls(column.tolist() if column.dtype == object else to_arrow(column))

    @cached_property
    def objects(self) -> list[Any]:
        """Each nested cell as a dict or a list, and any other as it is."""
        if isinstance(self.cells, list):
            return members_of_each(self.cells)
        if pa.types.is_nested(self.cells.type) or pa.types.is_null(self.cells.type):
            return python_cells(self.cells)
        values, indices = distinct_cells(self.cells)
        cells = read_each_nested(values) if is_text(values.type) else python_cells(values)
        opened = [*members_of_each(cells), None]
        return [opened[index] for index in indices.tolist()]

    @cached_property
    def series(self) -> pd.Series:
        if isinstance(self.cells, list):
            return pd.Series(self.cells, dtype=object)
        return pd.Series(pd.arrays.ArrowExtensionArray(self.cells))

    def step(self, step: str) -> Branch:
        if step.startswith("."):
            return Branch(self._field(step[1:]), self.rows)
        if step.startswith("#"):
            return Branch(nth_numbers(read_labels(to_arrow(self.series)), int(step[1:])), self.rows)
        if step == LENGTH:
            return Branch(self._lengths(), self.rows)
        cells, lengths = self._listed(step)
        rows = np.arange(len(self.cells)) if self.rows is None else self.rows
        return Branch(cells, rows.repeat(lengths))

    def structures(self, known_keys: frozenset[str] | None) -> Branch:
        """Says of each cell whether it is nested, and names its first key that is not known."""
        if not (self._is_struct or self._is_list):
            return Branch(_structures(self.objects, known_keys), self.rows)
        found = pc.if_else(self.cells.is_valid(), AS_USUAL, None)  # type: ignore[union-attr]
        if self._is_struct and known_keys is not None:
            for key in sorted(self._fields.keys() - known_keys, reverse=True):
                found = pc.if_else(self._fields[key].is_null(nan_is_null=True), found, _with_key(key))
        return Branch(found, self.rows)

    def ends(self, end: str, row_count: int) -> pd.Series:
        """Each row's smallest or largest cell. Numbers come before text, and nulls last."""
        assert self.rows is not None
        pick, worst, absent = (
            (np.minimum, np.inf, len(self.rows)) if end == "min" else (np.maximum, -np.inf, -1)
        )
        extremes, places = np.full(row_count, worst), np.full(row_count, absent)
        pick.at(extremes, self.rows, self._sizes)
        at_end = np.flatnonzero(self._sizes == extremes[self.rows])
        pick.at(places, self.rows[at_end], at_end)
        chosen = self.series.array.take(np.where(places == absent, -1, places), allow_fill=True)
        return pd.Series(chosen, dtype=self.series.dtype)

    @cached_property
    def _sizes(self) -> NDArray[np.float64]:
        """Numbers that are in the order of the cells."""
        numbers = read_numbers(self.series)
        if not np.isinf(numbers).any():
            return np.where(np.isnan(numbers), np.inf, numbers)
        labels = read_labels(to_arrow(self.series))
        by_label = np.full(len(labels.texts) + 1, np.nan)  # the last is for nulls
        by_label[labels.indices] = numbers
        alphabet = np.append(pc.rank(labels.texts, "ascending", tiebreaker="dense"), 0)
        return np.lexsort([alphabet, by_label]).argsort().astype(np.float64)[labels.indices]

    @property
    def _is_struct(self) -> bool:
        return isinstance(self.cells, pa.StructArray)

    @property
    def _is_list(self) -> bool:
        return is_list(self.cells)

    @cached_property
    def _fields(self) -> dict[str, pa.Array]:
        assert isinstance(self.cells, pa.StructArray)
        return dict(zip((field.name for field in self.cells.type), self.cells.flatten(), strict=True))

    def _field(self, key: str) -> pa.Array | list[Any]:
        if self._is_struct:
            return self._fields.get(key, pa.nulls(len(self.cells)))
        return [cell.get(key) if isinstance(cell, dict) else None for cell in self.objects]

    def _lengths(self) -> pa.Array:
        if self._is_list:
            return pc.list_value_length(self.cells)
        counted = (filled(cell) if isinstance(cell, dict) else cell for cell in self.objects)
        return pa.array(
            [len(cell) if isinstance(cell, dict | list) else None for cell in counted], pa.int64()
        )

    def _listed(self, step: str) -> tuple[pa.Array | list[Any], Any]:
        """The items, keys or values of all cells, and how many each cell has."""
        if step == ITEMS and self._is_list:
            return pc.list_flatten(self.cells), self._lengths().fill_null(0).to_numpy()
        if step == ITEMS:
            lists: list[Any] = [cell if isinstance(cell, list) else () for cell in self.objects]
        else:
            maps = (filled(cell) if isinstance(cell, dict) else {} for cell in self.objects)
            lists = [cell.keys() if step == KEYS else cell.values() for cell in maps]
        return list(chain.from_iterable(lists)), np.fromiter(map(len, lists), np.intp)


class Nest:
    """One column, of which several fields are read. What their paths share is read once."""

    def __init__(self, column: pd.Series) -> None:
        self._index = column.index
        self._branches: dict[tuple[str, ...], Branch] = {(): Branch.of(column)}

    def branch(self, steps: tuple[str, ...]) -> Branch:
        if steps not in self._branches:
            self._branches[steps] = self.branch(steps[:-1]).step(steps[-1])
        return self._branches[steps]

    def read(self, field: Field) -> pd.Series:
        if field.steps[-1] == STRUCTURE:
            branch = self.branch(field.steps[:-1]).structures(
                None if field.known_keys is None else frozenset(field.known_keys)
            )
        else:
            branch = self.branch(field.steps)
        cells = branch.ends(field.end, len(self._index)) if field.end else branch.series
        return cells.set_axis(self._index)


def read_fields(column: pd.Series, fields: Sequence[Field]) -> dict[Field, pd.Series]:
    """Cells that must become Python objects do so a few at a time, which is quicker and takes less memory."""
    is_nested = any(field.steps[-1] == STRUCTURE for field in fields)
    needs_objects = is_nested and (column.dtype == object or is_text(to_arrow(column.iloc[:0]).type))
    step = _OBJECTS_IN_CACHE if needs_objects else len(column)
    nests = (Nest(column.iloc[start : start + step]) for start in range(0, len(column), step))
    parts = [[nest.read(field) for field in fields] for nest in nests]
    return {field: pd.concat(cells) for field, *cells in zip(fields, *parts, strict=True)}


def filled(record: dict[str, Any]) -> dict[str, Any]:
    """Without its null fields, which some formats write and others leave out."""
    return {key: value for key, value in record.items() if not _is_missing(value)}


def is_null(cell: Any) -> bool:
    return cell.strip().lower() in _NULL_WORDS if isinstance(cell, str) else _is_missing(cell)


def may_be_nested(column: pd.Series) -> bool:
    if isinstance(column.dtype, np.dtype):
        return column.dtype == object
    kind = to_arrow(column.iloc[:0]).type
    return (
        is_text(kind) or pa.types.is_nested(kind) or pa.types.is_dictionary(kind) or pa.types.is_binary(kind)
    )


def _is_missing(value: Any) -> bool:
    return value is None or (
        not isinstance(value, str | int | dict | list | np.ndarray) and spell(value) is None
    )


def _structures(cells: list[Any], known_keys: frozenset[str] | None) -> pa.Array:
    """Records with only known keys are the rule, and are told apart without a call for each."""
    is_usual = np.array([type(cell) is dict for cell in cells], bool)
    if known_keys is not None and not known_keys.issuperset(chain.from_iterable(compress(cells, is_usual))):
        is_usual[is_usual] = list(map(known_keys.issuperset, compress(cells, is_usual)))
    others = text_array(_structure(cell, known_keys) for cell in compress(cells, ~is_usual))
    return pc.replace_with_mask(pa.repeat(pa.scalar(AS_USUAL, others.type), len(cells)), ~is_usual, others)


def _structure(cell: Any, known_keys: frozenset[str] | None) -> str | None:
    if not isinstance(cell, dict | list):
        return None if is_null(cell) else NOT_NESTED
    if isinstance(cell, list) or known_keys is None or cell.keys() <= known_keys:
        return AS_USUAL
    unknown = filled(cell).keys() - known_keys
    return _with_key(min(unknown)) if unknown else AS_USUAL


def _with_key(key: str) -> str:
    return f"with the key {key}"
