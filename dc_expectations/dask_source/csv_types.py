"""Gives CSV text the types that `pandas.read_csv` would, for built-in expectations and row conditions.

A type is decided from the whole column. A guess from a sample, or for each partition, would make a verdict
depend on where the odd cell lies.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd
from pandas._libs.parsers import STR_NA_VALUES

import dc_dask

BOOLEANS = {"true": True, "false": False}
NARROWEST_FIRST = ("int64", "float64", "boolean", "string")


def type_job(columns: Sequence[Hashable]) -> dc_dask.Job[dict[Hashable, str]]:
    def summarize(block: pd.DataFrame) -> list[set[str]]:
        return [_possible_types(block[name], block.attrs.get("decimal", ".")) for name in columns]

    def steps(_: Sequence[Hashable]) -> Any:
        possible = yield dc_dask.Scan(columns, summarize, lambda a, b: list(map(set.intersection, a, b)))
        return {
            name: min(types, key=NARROWEST_FIRST.index) for name, types in zip(columns, possible, strict=True)
        }

    return steps


def with_types(block: pd.DataFrame, types: Mapping[Hashable, str]) -> pd.DataFrame:
    typed = block.copy(deep=False)
    for name in block.columns:
        if name in types and _is_text(block[name]):
            typed[name] = _convert(block[name], types[name], block.attrs.get("decimal", "."))
    return typed


def _is_text(cells: pd.Series) -> bool:
    return pd.api.types.is_string_dtype(cells.dtype)


def _with_decimal_points(values: pd.Series, decimal: str) -> pd.Series:
    return values if decimal == "." else values.str.replace(decimal, ".")


def _nulled(cells: pd.Series) -> pd.Series:
    return cells.mask(cells.isin(STR_NA_VALUES))


def _possible_types(cells: pd.Series, decimal: str) -> set[str]:
    if not _is_text(cells):
        return {"string"}
    values = _nulled(pd.Series(cells.unique()))
    present = values.dropna().astype(object)
    types = {"string"}
    if present.str.lower().isin(BOOLEANS).all():
        types.add("boolean")
    try:
        numbers = pd.to_numeric(_with_decimal_points(present, decimal))
    except ValueError:
        return types
    whole = len(present) == len(values) and (numbers.dtype.kind == "i" or present.empty)
    return types | ({"int64", "float64"} if whole else {"float64"})


def _convert(cells: pd.Series, dtype: str, decimal: str) -> pd.Series:
    values = _nulled(cells)
    target = pd.api.types.pandas_dtype(dtype)
    if target.kind == "b":
        return values.str.lower().map(BOOLEANS).astype(target)
    if target.kind in "iuf":
        return pd.to_numeric(_with_decimal_points(values, decimal), dtype_backend="numpy_nullable").astype(
            target
        )
    if isinstance(target, pd.StringDtype) or target.kind == "U":
        return values
    return values.astype(target)
