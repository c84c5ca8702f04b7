"""Metrics of the expectations that judge each value: how many rows are unexpected, and the first of them."""

import datetime
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.constants import MAX_RESULT_RECORDS
from great_expectations.expectations import metrics as gx_metrics
from great_expectations.expectations.metrics.util import compute_unexpected_pandas_indices
from great_expectations.validator.metric_configuration import MetricConfiguration

from .plan import Plan
from .uniqueness import PLACE, concat, repeated_rows

MAX_INDEX_LIST = 100_000
UNIQUE = "column_values.unique"
# GX's own pandas conditions judge each block, so the two engines can't come to differ.
CONDITIONS: dict[str, Any] = {
    "column_values.between": gx_metrics.ColumnValuesBetween,
    "column_values.in_set": gx_metrics.ColumnValuesInSet,
    "column_values.match_regex": gx_metrics.ColumnValuesMatchRegex,
    "column_values.nonnull": gx_metrics.ColumnValuesNonNull,
    "column_values.null": gx_metrics.ColumnValuesNull,
}
METRIC_NAMES = [
    f"{condition}.unexpected_{part}"
    for condition in [*CONDITIONS, UNIQUE]
    for part in ("count", "values", "rows", "index_list", "index_query")
]

Found = tuple[int, pd.DataFrame]


def unexpected(plan: Plan, metric: MetricConfiguration) -> Callable[[], Any]:
    condition, _, part = metric.metric_name.partition(".unexpected_")
    domain, arguments = metric.metric_domain_kwargs, dict(metric.metric_value_kwargs)
    result_format = arguments.pop("result_format", None) or {}
    column = plan.column(domain["column"])
    # Metrics with a result format come first. A count then joins any search for the same rows.
    searches = plan.shared.setdefault((condition, domain.to_id(), repr(sorted(arguments.items()))), {})
    key = next(iter(searches)) if searches and part == "count" else repr(result_format)
    if key not in searches:
        searches[key] = _search(plan, domain, column, condition, arguments, result_format)
    return lambda: _part(part, searches[key](), column, result_format, plan)


def _search(
    plan: Plan, domain: Any, column: Hashable, condition: str, arguments: dict, result_format: dict
) -> Callable[[], Found]:
    limit = result_format.get("partial_unexpected_count", 0)
    if result_format.get("result_format") == "COMPLETE" or result_format.get("return_unexpected_index_query"):
        limit = MAX_INDEX_LIST
    if result_format.get("include_unexpected_rows"):
        columns = plan.data.columns
    else:
        keys = result_format.get("unexpected_index_column_names") or ()
        shown = [plan.column(key) for key in keys if key not in plan.data.index_columns]
        columns = list(dict.fromkeys([column, *shown]))

    if condition == UNIQUE:
        rows = plan.rows(domain, columns)
        return plan.graph(
            rows.needs(columns),
            lambda partitions: repeated_rows(
                partitions,
                lambda block: rows.typed(block, [*columns, PLACE]),
                column,
                limit,
                plan.data.from_files,
            ),
        )

    def summarize(block: pd.DataFrame) -> Found:
        positions = _unexpected_positions(block[column], CONDITIONS[condition], arguments)
        return len(positions), block.iloc[positions[:limit]]

    def merge(earlier: Found, later: Found) -> Found:
        return earlier[0] + later[0], concat([earlier[1], later[1].iloc[: limit - len(earlier[1])]])

    return plan.scan(domain, columns, summarize, merge)


def _unexpected_positions(values: pd.Series, provider: Any, arguments: dict) -> np.ndarray:
    judged = np.flatnonzero(values.notna()) if provider.filter_column_isnull else np.arange(len(values))
    if len(judged) < len(values):
        values = values.iloc[judged]
    if provider is gx_metrics.ColumnValuesBetween:
        values = _widened(values, [arguments.get("min_value"), arguments.get("max_value")])
    expected = inspect.unwrap(provider._pandas)(provider, values, **arguments)
    return judged[~np.asarray(expected, dtype=bool)]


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
        except (pd.errors.OutOfBoundsDatetime, NotImplementedError):  # such as 9999-12-31, for "no end"
            return values
    return values


def _part(part: str, found: Found, column: Hashable, result_format: dict, plan: Plan) -> Any:
    count, rows = found
    if part == "count":
        return count
    if part == "index_query":
        return f"df.filter(items={rows.index.to_list()}, axis=0)"
    if result_format["result_format"] != "COMPLETE":
        rows = rows.iloc[: result_format["partial_unexpected_count"]]
    if part == "index_list":
        return _index_list(rows, column, result_format, plan)
    rows = rows.iloc[:MAX_RESULT_RECORDS]
    return rows if part == "rows" else list(rows[column])


def _index_list(rows: pd.DataFrame, column: Any, result_format: dict, plan: Plan) -> list[Any]:
    # GX looks rows up by index label, and partitions often repeat each other's labels.
    if rows.index.name is None:
        groups = [rows.reset_index(drop=True) if result_format.get("unexpected_index_column_names") else rows]
    elif rows.index.is_unique or result_format.get("exclude_unexpected_values"):
        groups = [rows]
    else:
        groups = [rows.iloc[[position]] for position in range(len(rows))]
    no_engine: Any = None
    names = {"table.columns": plan.data.columns}
    return [
        entry
        for group in groups
        for entry in compute_unexpected_pandas_indices(group, [column], result_format, no_engine, names)
    ]
