"""The conditions by which built-ins judge each row. They are GX's own, so the two engines can't differ."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from great_expectations.expectations import metrics as gx_metrics

from .. import internals


@dataclass(frozen=True)
class Rule:
    """`expected(*cells, **arguments)` marks the rows that are as expected.

    `reads` says what of a cell depends on the rest of its column: how it prints, or its Python type.
    """

    expected: Callable[..., Any]
    reads: Literal["value", "text", "type"] = "value"
    judges_nulls: bool = False


def _between(values: pd.Series, **arguments: Any) -> Any:
    values = _widened(values, [arguments.get("min_value"), arguments.get("max_value")])
    return internals.PandasCondition(gx_metrics.ColumnValuesBetween)(values, **arguments)


def _widened(values: pd.Series, bounds: list[Any]) -> pd.Series:
    """The same values in a type that GX compares as an array; it loops over other types in Python."""
    kind = values.dtype.kind
    if kind == "f":
        return values.astype(np.float64)
    if kind == "i" or (kind == "u" and values.dtype.itemsize < 8):
        return values.astype(np.int64)
    if kind == "M" and all(isinstance(bound, datetime.datetime | None) for bound in bounds):
        try:
            return values.dt.as_unit("ns")
        except pd.errors.OutOfBoundsDatetime, NotImplementedError:  # such as 9999-12-31, for "no end"
            return values
    return values


def _greater(first: pd.Series, second: pd.Series, **arguments: Any) -> Any:
    if second.dtype == object:  # pandas compares with None only if the first holds objects too
        first = first.astype(object)
    return internals.PandasCondition(gx_metrics.ColumnPairValuesAGreaterThanB)(first, second, **arguments)


def _adds_up(cells: pd.DataFrame, **arguments: Any) -> Any:
    if any(dtype == np.dtype(object) for dtype in cells.dtypes):
        cells = cells.astype(object).where(cells.notna().to_numpy(), np.nan)  # None can't be added
    return internals.PandasCondition(gx_metrics.MulticolumnSumEqual)(cells, **arguments)


def _of_objects(provider: Any) -> Rule:
    """GX judges a column of any other type by that type alone."""

    def expected(values: pd.Series, **arguments: Any) -> Any:
        if values.dtype != object:
            return np.ones(len(values), bool)
        return internals.PandasCondition(provider)(values, **arguments)

    return Rule(expected, reads="type")


def _rule(provider: Any, **options: Any) -> Rule:
    return Rule(internals.PandasCondition(provider), **options)


RULES: dict[str, Rule] = {
    "column_values.null": _rule(gx_metrics.ColumnValuesNull, judges_nulls=True),
    "column_values.nonnull": _rule(gx_metrics.ColumnValuesNonNull, judges_nulls=True),
    "column_values.between": Rule(_between),
    "column_values.in_set": _rule(gx_metrics.ColumnValuesInSet),
    "column_values.not_in_set": _rule(gx_metrics.ColumnValuesNotInSet),
    "column_values.match_regex": _rule(gx_metrics.ColumnValuesMatchRegex, reads="text"),
    "column_values.match_regex_list": _rule(gx_metrics.ColumnValuesMatchRegexList, reads="text"),
    "column_values.not_match_regex": _rule(gx_metrics.ColumnValuesNotMatchRegex, reads="text"),
    "column_values.not_match_regex_list": _rule(gx_metrics.ColumnValuesNotMatchRegexList, reads="text"),
    "column_values.value_length.between": Rule(
        internals.LengthCondition(gx_metrics.ColumnValuesValueLength), reads="text"
    ),
    "column_values.value_length.equals": Rule(
        internals.LengthCondition(gx_metrics.ColumnValuesValueLengthEquals), reads="text"
    ),
    "column_values.of_type": _of_objects(gx_metrics.ColumnValuesOfType),
    "column_values.in_type_list": _of_objects(gx_metrics.ColumnValuesInTypeList),
    "column_pair_values.equal": _rule(gx_metrics.ColumnPairValuesEqual),
    "column_pair_values.a_greater_than_b": Rule(_greater),
    "column_pair_values.in_set": _rule(gx_metrics.ColumnPairValuesInSet),
    "multicolumn_sum.equal": Rule(_adds_up),
    "select_column_values.unique.within_record": _rule(gx_metrics.SelectColumnValuesUniqueWithinRecord),
}
