"""Metrics of the expectations that judge each value: how many rows are unexpected, and the first of them."""

import datetime
import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.constants import MAX_RESULT_RECORDS
from great_expectations.expectations import metrics as gx_metrics
from great_expectations.expectations.metrics.util import compute_unexpected_pandas_indices
from great_expectations.validator.metric_configuration import MetricConfiguration

from dc_dask import Scan

from .. import internals
from ..promises import Promise
from .rows import concat
from .uniqueness import Unexpected
from .work import BatchWork

# Counts are exact, but the rows that are listed come to the client.
MAX_INDEX_LIST = 100_000
UNIQUE = "column_values.unique"
MATCH_REGEX = "column_values.match_regex"
# GX's own pandas conditions judge each block, so the two engines can't come to differ.
CONDITIONS: dict[str, Any] = {
    "column_values.between": gx_metrics.ColumnValuesBetween,
    "column_values.in_set": gx_metrics.ColumnValuesInSet,
    MATCH_REGEX: gx_metrics.ColumnValuesMatchRegex,
    "column_values.nonnull": gx_metrics.ColumnValuesNonNull,
    "column_values.null": gx_metrics.ColumnValuesNull,
}
METRIC_NAMES = [
    f"{condition}.unexpected_{part}"
    for condition in [*CONDITIONS, UNIQUE]
    for part in ("count", "values", "rows", "index_list", "index_query")
]


def unexpected(work: BatchWork, metric: MetricConfiguration) -> Promise:
    condition, _, part = metric.metric_name.partition(".unexpected_")
    domain, arguments = metric.metric_domain_kwargs, dict(metric.metric_value_kwargs)
    result_format = arguments.pop("result_format", None) or {}
    column = work.column(domain["column"])
    # Metrics with a result format come first. A count then joins any search for the same rows.
    searches = work.searches.setdefault((condition, domain.to_id(), repr(sorted(arguments.items()))), {})
    key = next(iter(searches)) if searches and part == "count" else repr(result_format)
    if key not in searches:
        searches[key] = _search(work, domain, column, condition, arguments, result_format)
    return lambda: _part(part, searches[key](), column, result_format, work.table.columns)


def _search(
    work: BatchWork, domain: Any, column: Hashable, condition: str, arguments: dict, result_format: dict
) -> Promise:
    limit = result_format.get("partial_unexpected_count", 0)
    if result_format.get("result_format") == "COMPLETE" or result_format.get("return_unexpected_index_query"):
        limit = MAX_INDEX_LIST
    if result_format.get("include_unexpected_rows"):
        shown = work.table.columns
    else:
        keys = result_format.get("unexpected_index_column_names") or ()
        shown = [work.column(key) for key in keys if key not in work.table.index_columns]
    columns = shown if column in shown else [column, *shown]
    if condition == UNIQUE:
        return work.repeats(domain, column, columns, limit)

    def search(companions: Sequence[pd.Series] = ()) -> Promise:
        def summarize(block: pd.DataFrame) -> Unexpected:
            values = concat([block[column], *companions]) if companions else block[column]
            positions = _unexpected_positions(values, CONDITIONS[condition], arguments)
            positions = positions[positions < len(block)]
            return Unexpected(len(positions), block.iloc[positions[:limit]])

        return work.scan(domain, Scan(columns, summarize, merge, numbered=work.table.is_numbered))

    def merge(earlier: Unexpected, later: Unexpected) -> Unexpected:
        more_rows = later.first_rows.iloc[: limit - len(earlier.first_rows)]
        return Unexpected(earlier.count + later.count, concat([earlier.first_rows, more_rows]))

    found = search()
    if condition != MATCH_REGEX:
        return found
    # pandas prints all of a column's times as finely as the finest needs, so that one must join each block.
    finest = work.scan(domain, Scan([column], lambda block: _finest_time(block[column]), _finest_time))
    found_in_times = functools.cache(lambda: search([finest()]))
    return lambda: found_in_times()() if len(finest()) else found()


def _finest_time(*pieces: pd.Series) -> pd.Series:
    """The time or duration that takes the most digits. Empty for other values, and if all are whole days."""
    values = concat(pieces)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "Mm":
        times = values.dropna()
        for unit in ("us", "ms", "s", "D"):
            is_finer = times.to_numpy() != times.to_numpy().astype(f"{times.dtype.kind}8[{unit}]")
            if is_finer.any():
                return times[is_finer].iloc[:1]
    return values.iloc[:0]


def _unexpected_positions(values: pd.Series, provider: Any, arguments: dict) -> np.ndarray:
    judged = np.flatnonzero(values.notna()) if provider.filter_column_isnull else np.arange(len(values))
    if len(judged) < len(values):
        values = values.iloc[judged]
    if provider is gx_metrics.ColumnValuesBetween:
        values = _widened(values, [arguments.get("min_value"), arguments.get("max_value")])
    expected = internals.pandas_condition(provider)(values, **arguments)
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


def _part(part: str, found: Unexpected, column: Hashable, result_format: dict, columns: list[Any]) -> Any:
    if part == "count":
        return found.count
    rows = found.first_rows
    if part == "index_query":
        return f"df.filter(items={rows.index.to_list()}, axis=0)"
    if result_format["result_format"] != "COMPLETE":
        rows = rows.iloc[: result_format["partial_unexpected_count"]]
    if part == "index_list":
        return _index_list(rows, column, result_format, columns)
    rows = rows.iloc[:MAX_RESULT_RECORDS]
    return rows if part == "rows" else list(rows[column])


def _index_list(rows: pd.DataFrame, column: Any, result_format: dict, columns: list[Any]) -> list[Any]:
    # GX looks rows up by index label, and partitions often repeat each other's labels.
    if rows.index.name is None:
        groups = [rows.reset_index(drop=True) if result_format.get("unexpected_index_column_names") else rows]
    elif rows.index.is_unique or result_format.get("exclude_unexpected_values"):
        groups = [rows]
    else:
        groups = [rows.iloc[[position]] for position in range(len(rows))]
    no_engine: Any = None
    names = {"table.columns": [*columns, *rows.columns]}
    return [
        entry
        for group in groups
        for entry in compute_unexpected_pandas_indices(group, [column], result_format, no_engine, names)
    ]
