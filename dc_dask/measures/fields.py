"""Finds the fields of a column of records, maps, lists or templates. Each is then watched as a column."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd

from dc_dask.cells.nested import (
    ITEMS,
    KEYS,
    LENGTH,
    STRUCTURE,
    VALUES,
    Branch,
    Field,
    Nest,
    filled,
    is_null,
    may_be_nested,
)
from dc_dask.cells.text import read_labels, to_arrow
from dc_dask.cells.units import share_matching, templates_of
from dc_dask.measures.kinds import FEWEST_MEASUREMENTS, kind_of_cells

MAX_DEPTH = 8
# Keys are data, and not the names of fields, if there are more than this many and a cell has few of them.
_MOST_SPARSE_KEYS = 32
_SPARSE_SHARE = 1 / 4
# A key's name is stored and shown, so it needs as many rows as a label's text does.
_FEWEST_ROWS, _SMALLEST_SHARE = 10, 0.005
_CELLS_LOOKED_AT = 200
_MOST_TEMPLATE_NUMBERS = 8
_TEMPLATE_SHARE = 0.9
# A number with decimals that is no part of a version or an address, or one with a unit.
_MEASURED = r"(^|[^\d.])\d+\.\d+($|[^\d.])|\d ?[a-zA-Z%°]{1,5}\b"
_ENDS = re.compile(r"\[(min|max)?\]")


def fields_of(name: str, column: pd.Series) -> dict[str, Field]:
    """By their names, such as `payment.currency`. A nested column's own name stands for its structure."""
    if not may_be_nested(column):
        return {}
    first = Nest(column.dropna().iloc[:_CELLS_LOOKED_AT])
    if not (_is_nested(first.branch(())) or _numbers_in_template(first.branch(()))):
        return {}
    return {_name(field): field for field in _fields_at(Nest(column), name, ()) if field.steps}


@lru_cache(maxsize=2**14)
def path_of(name: str) -> str:
    """A field's name as people write it: `items[min].price` is `items.price`."""
    return _ENDS.sub("", name)


def is_within(name: str, path: str) -> bool:
    """Whether a column or field is the one at this path, or lies inside it."""
    own, path = path_of(name), path_of(path)
    return own == path or own.startswith((f"{path}.", f"{path}["))


def _fields_at(nest: Nest, column: str, steps: tuple[str, ...]) -> Iterator[Field]:
    branch = nest.branch(steps)
    in_list = branch.rows is not None

    def leaf(*more: str) -> list[Field]:
        if in_list:
            return [Field(column, (*steps, *more), "min"), Field(column, (*steps, *more), "max")]
        return [Field(column, (*steps, *more))]

    if len(steps) >= MAX_DEPTH or not _is_nested(branch):
        yield from leaf()
        for place in _numbers_in_template(branch):
            yield from leaf(f"#{place}")
        return
    records = [record for cell in branch.objects if isinstance(cell, dict) and (record := filled(cell))]
    keys = Counter(key for record in records for key in record)
    is_list = len(records) <= sum(isinstance(cell, list) and len(cell) > 0 for cell in branch.objects)
    is_map = len(keys) > _MOST_SPARSE_KEYS and keys.total() < _SPARSE_SHARE * len(keys) * len(records)
    enough = max(min(_FEWEST_ROWS, len(records) / 2), _SMALLEST_SHARE * len(records))
    known = None if is_list or is_map else tuple(sorted(key for key in keys if keys[key] >= enough))
    yield Field(column, (*steps, STRUCTURE), "max" if in_list else None, known)
    if known is None:
        yield from leaf(LENGTH)
    for step in [ITEMS] if is_list else [KEYS, VALUES] if known is None else (f".{key}" for key in known):
        yield from _fields_at(nest, column, (*steps, step))


def _is_nested(branch: Branch) -> bool:
    present = [cell for cell in branch.objects if not is_null(cell)]
    nested = [cell for cell in present if isinstance(cell, dict | list)]
    if 2 * len(nested) <= len(present) or not any(nested):
        return False
    return branch.rows is not None or kind_of_cells(branch.series) != "vector"


def _numbers_in_template(branch: Branch) -> list[int]:
    """The places of the measurements, if nearly all cells are one text with several numbers filled in."""
    labels = read_labels(to_arrow(branch.series))
    if len(labels.texts) <= FEWEST_MEASUREMENTS or share_matching(labels, _MEASURED) < _TEMPLATE_SHARE:
        return []
    templates = templates_of(labels)
    counts = templates.counts()
    count = templates.texts[int(counts.argmax())].as_py().count("#")
    is_shared = counts.max() >= _TEMPLATE_SHARE * counts.sum() and 2 <= count <= _MOST_TEMPLATE_NUMBERS
    if not is_shared or kind_of_cells(branch.series) != "category":
        return []
    numbers = {place: branch.step(f"#{place}").series.dropna() for place in range(1, count + 1)}
    return [place for place in numbers if len(np.unique(numbers[place])) > FEWEST_MEASUREMENTS]


def _name(field: Field) -> str:
    parts = {KEYS: ".keys[]", VALUES: ".values[]", LENGTH: ".length", STRUCTURE: ""}
    steps = (f"[{step[1:]}]" if step.startswith("#") else parts.get(step, step) for step in field.steps)
    return field.column + "".join(steps).replace("[]", f"[{field.end}]", 1 if field.end else 0)
