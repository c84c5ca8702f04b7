"""Gives the cells of files the types that pandas would, for built-in expectations and row conditions.

Where the type depends on the values, the whole column is surveyed first. A guess from a sample, or for each
partition, would make a verdict depend on where the odd cell lies. Unlike pandas, we round no whole number.
"""

import enum
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas._libs.parsers import STR_NA_VALUES

TRUTHS = {"true": True, "false": False}
LARGEST_EXACT_FLOAT = 2**53


class Seen(enum.Flag):
    """The kinds of cell in a column."""

    NULL = enum.auto()
    NUMBER = enum.auto()
    FRACTION = enum.auto()
    LONG_NUMBER = enum.auto()
    UNSIGNED_NUMBER = enum.auto()
    HUGE_NUMBER = enum.auto()
    NEGATIVE_NUMBER = enum.auto()
    TRUTH = enum.auto()
    WORD = enum.auto()
    FOLDER_NAME = enum.auto()


Survey = Callable[[pd.Series], Seen]
Convert = Callable[[pd.Series], pd.Series]


def survey_cells(cells: pd.Series) -> Seen:
    """For CSV text, and for Parquet's integers, which pandas turns into floats if any is null."""
    if cells.dtype.kind not in "iu":
        cells = _nulled(cells.drop_duplicates())  # parsing is slow, so each text is parsed once
    seen = Seen.NULL if cells.hasnans else Seen(0)
    if not len(present := cells.dropna()):
        return seen
    try:
        numbers = _numbers(present)
    except ValueError:
        return seen | (Seen.TRUTH if present.str.lower().isin(TRUTHS).all() else Seen.WORD)
    if numbers.dtype.kind == "f":
        return seen | Seen.NUMBER | Seen.FRACTION
    if max(int(numbers.max()), -int(numbers.min())) > LARGEST_EXACT_FLOAT:
        seen |= Seen.LONG_NUMBER
    if int(numbers.max()) > np.iinfo(np.int64).max:
        seen |= Seen.UNSIGNED_NUMBER if numbers.dtype.kind == "u" else Seen.HUGE_NUMBER
    if int(numbers.min()) < 0:
        seen |= Seen.NEGATIVE_NUMBER
    return seen | Seen.NUMBER


def survey_folders(cells: pd.Series) -> Seen:
    """As PyArrow reads key=value folders: 32-bit integers or else text, in which `NA` is no null."""
    try:
        pa.array(cells.drop_duplicates()).cast(pa.int32())
    except pa.ArrowInvalid:
        return Seen.FOLDER_NAME
    return Seen.NUMBER


def conversion_for(seen: Seen) -> Convert:
    if Seen.FOLDER_NAME in seen:
        return from_arrow
    if Seen.WORD in seen or Seen.TRUTH | Seen.NUMBER in seen:
        return _text
    if Seen.TRUTH in seen:
        return _truths
    if Seen.FRACTION in seen or (Seen.NULL in seen and Seen.LONG_NUMBER not in seen):
        return _floats
    if Seen.UNSIGNED_NUMBER in seen:  # a block of small numbers must have the type of the others
        fits = not seen & (Seen.NULL | Seen.NEGATIVE_NUMBER | Seen.HUGE_NUMBER)
        return lambda cells: _whole_numbers(cells).astype(np.uint64 if fits else object)
    return _whole_numbers


def from_arrow(cells: pd.Series, dtype: Any = None) -> pd.Series:
    """As `pandas.read_parquet` would, given the `dtype` that the file's metadata asks for."""
    if isinstance(cells.dtype, pd.CategoricalDtype) or cells.dtype == dtype:
        return cells
    array = pa.array(cells)
    values = dtype.__from_arrow__(array) if hasattr(dtype, "__from_arrow__") else array.to_pandas()
    return pd.Series(values, name=cells.name).set_axis(cells.index)


def from_text(cells: pd.Series, dtype: str) -> pd.Series:
    """As `pandas.read_csv` would, given a `dtype`."""
    target = pd.api.types.pandas_dtype(dtype)
    if target.kind == "U":  # NumPy's text would spell out nulls
        return _text(cells)
    convert = {"b": _truths, "i": _whole_numbers, "u": _whole_numbers, "f": _floats}.get(target.kind, _text)
    return convert(cells).astype(target)


def _nulled(cells: pd.Series) -> pd.Series:
    return cells if cells.dtype.kind in "iu" else cells.mask(cells.isin(STR_NA_VALUES))


def _text(cells: pd.Series) -> pd.Series:
    return from_arrow(_nulled(cells))


def _truths(cells: pd.Series) -> pd.Series:
    truths = _text(cells).str.lower().map(TRUTHS)
    return truths.astype(object).where(truths.notna(), None) if truths.hasnans else truths


def _numbers(present: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(from_arrow(present))
    # Whole numbers that fit in no one type of NumPy's can come back as text.
    return numbers.map(int) if numbers.dtype.kind == "O" else numbers


def _floats(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(_text(cells)).astype(np.float64)


def _whole_numbers(cells: pd.Series) -> pd.Series:
    """Python's integers if any is null, as those keep their digits beside it."""
    is_present = _nulled(cells).notna().to_numpy()
    numbers = _numbers(cells[is_present])
    if is_present.all():
        return numbers
    values = np.full(len(cells), None, object)
    values[is_present] = numbers.to_numpy(object)
    return pd.Series(values, cells.index, object, cells.name)
