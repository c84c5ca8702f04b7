"""Metrics of the expectations that judge each row: how many rows are unexpected, and the first of them."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.constants import MAX_RESULT_RECORDS
from great_expectations.expectations.metrics.util import compute_unexpected_pandas_indices
from great_expectations.validator.metric_configuration import MetricConfiguration
from pandas.core.dtypes.cast import find_common_type

from dc_dask import Scan

from ..promises import Promise
from ..result_formats import rows_to_list
from .column_types import partition_types
from .rows import Unexpected, concat
from .rules import RULES, Rule
from .subjects import Subject
from .uniqueness import RepeatSearch
from .work import BatchWork, Domain, Request

UNIQUENESS = ("column_values.unique", "compound_columns.unique")

Recast = Callable[[pd.Series], pd.Series]
"""Turns a block's column into what it would be as a part of the whole. It may add cells at the end."""


def _unexpected(work: BatchWork, metric: MetricConfiguration) -> Promise:
    condition, _, part = metric.metric_name.partition(".unexpected_")
    domain, arguments = metric.metric_domain_kwargs, dict(metric.metric_value_kwargs)
    result_format = arguments.pop("result_format", None) or {}
    subject = Subject.of(work, domain, judges_nulls=condition in RULES and RULES[condition].judges_nulls)
    # Metrics with a result format come first. A count then joins any search for the same rows.
    searches = work.shared.setdefault((condition, domain.to_id(), repr(sorted(arguments.items()))), {})
    key = next(iter(searches)) if searches and part == "count" else repr(result_format)
    if key not in searches:
        columns, limit = _shown_columns(work, subject, result_format), rows_to_list(result_format)
        if condition in UNIQUENESS:
            repeats = RepeatSearch(work.rows(domain, columns), subject, limit, work.table.is_numbered)
            searches[key] = work.search(repeats)
        else:
            search = _RuleSearch(RULES[condition], arguments, subject, columns, limit)
            searches[key] = _search(work, domain, search)
    return lambda: _part(part, searches[key](), subject, result_format, work.table.columns)


def _judged_count(work: BatchWork, metric: MetricConfiguration) -> Promise:
    subject = Subject.of(work, metric.metric_domain_kwargs)
    return work.count(
        metric.metric_domain_kwargs, subject.distinct_columns, lambda block: int(subject.judges(block).sum())
    )


def _shown_columns(work: BatchWork, subject: Subject, result_format: dict) -> list[Hashable]:
    if result_format.get("include_unexpected_rows"):
        shown = work.table.columns
    else:
        keys = result_format.get("unexpected_index_column_names") or ()
        shown = [work.column(key) for key in keys if key not in work.table.index_columns]
    return [*(name for name in subject.distinct_columns if name not in shown), *shown]


@dataclass(frozen=True)
class _RuleSearch:
    """Counts the rows that break a rule, and keeps these `columns` of the first `limit`."""

    rule: Rule
    arguments: dict[str, Any]
    subject: Subject
    columns: list[Hashable]
    limit: int

    def summarize(self, recast: Recast | None, block: pd.DataFrame) -> Unexpected:
        judged = np.flatnonzero(self.subject.judges(block))
        rows = block if len(judged) == len(block) else block[self.subject.distinct_columns].iloc[judged]
        cells = [recast(each) if recast else each for each in self.subject.cells(rows)]
        is_expected = np.asarray(self.rule.expected(*cells, **self.arguments), dtype=bool)
        positions = judged[~is_expected[: len(judged)]]
        return Unexpected(len(positions), block.iloc[positions[: self.limit]])

    def merge(self, earlier: Unexpected, later: Unexpected) -> Unexpected:
        more_rows = later.first_rows.iloc[: self.limit - len(earlier.first_rows)]
        return Unexpected(earlier.count + later.count, concat([earlier.first_rows, more_rows]))


def _search(work: BatchWork, domain: Domain, search: _RuleSearch) -> Promise:
    """In the shared scan. Only if that shows that blocks can't be judged alone is there another."""

    def submit(recast: Recast | None) -> Promise:
        summarize = functools.partial(search.summarize, recast)
        return work.scan(domain, Scan(search.columns, summarize, search.merge, work.table.is_numbered))

    alone = submit(None)
    if search.rule.reads == "value":
        return alone
    choose = _as_printed if search.rule.reads == "text" else _as_objects
    recast = choose(work, domain, *search.subject.columns)
    return functools.cache(lambda: submit(recast())() if recast() else alone())


def _as_objects(work: BatchWork, domain: Domain, column: Hashable) -> Callable[[], Recast | None]:
    """Partitions of unlike types make a column of objects."""
    dtypes = partition_types(work, domain, column)

    def recast() -> Recast | None:
        is_mixed = len(dtypes()) > 1 and find_common_type(dtypes()) == np.dtype(object)
        return (lambda values: values.astype(object)) if is_mixed else None

    return recast


def _as_printed(work: BatchWork, domain: Domain, column: Hashable) -> Callable[[], Recast | None]:
    """pandas prints all of a column's times as finely as the finest needs, so that one joins each block."""
    found = work.scan(domain, Scan([column], lambda block: _finest_time(block[column]), _finest_time))

    def recast() -> Recast | None:
        finest = found()
        return (lambda values: concat([values, finest])) if len(finest) else None

    return recast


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


def _part(part: str, found: Unexpected, subject: Subject, result_format: dict, columns: list[Any]) -> Any:
    if part == "count":
        return found.count
    rows = found.first_rows
    if part == "index_query":
        return f"df.filter(items={rows.index.to_list()}, axis=0)"
    if result_format["result_format"] != "COMPLETE":
        rows = rows.iloc[: result_format["partial_unexpected_count"]]
    if part == "index_list":
        return _index_list(rows, subject, result_format, columns)
    rows = rows.iloc[:MAX_RESULT_RECORDS]
    return rows if part == "rows" else subject.values(rows)


def _index_list(rows: pd.DataFrame, subject: Subject, result_format: dict, columns: list[Any]) -> list[Any]:
    # GX looks rows up by index label, and partitions often repeat each other's labels.
    if rows.index.name is None:
        groups = [rows.reset_index(drop=True) if result_format.get("unexpected_index_column_names") else rows]
    elif rows.index.is_unique or result_format.get("exclude_unexpected_values"):
        groups = [rows]
    else:
        groups = [rows.iloc[[position]] for position in range(len(rows))]
    no_engine: Any = None
    judged: Any = subject.columns
    names = {"table.columns": [*columns, *rows.columns]}
    return [
        entry
        for group in groups
        for entry in compute_unexpected_pandas_indices(group, judged, result_format, no_engine, names)
    ]


REQUESTS: dict[str, Request] = {
    **{
        f"{condition}.unexpected_{part}": _unexpected
        for condition in [*RULES, *UNIQUENESS]
        for part in ("count", "values", "rows", "index_list", "index_query")
    },
    **{f"{condition}.filtered_row_count": _judged_count for condition in [*RULES, *UNIQUENESS]},
}
