"""Conditions and batches in SQL.

A predicate may keep rows that its condition does not, since every fetched row is tested again. It must never
drop one that the condition keeps, so cells that SQL can't read as we do are always fetched.
"""

import math
from collections.abc import Iterator
from datetime import datetime

import numpy as np

from dc_dask.cells.text import NULL_WORDS
from dc_dask.cells.times import EPOCH_SECONDS, TICKS_A_SECOND
from dc_dask.sources.calendar import HOUR, NO_BATCH
from dc_dask.sources.conditions import BIGINTS, Among, Condition, Number, NumberRange, TimeRange
from dc_dask.sources.databases.database import Column, Database, Holds, Values

EVERY_ROW, NO_ROW = "1 = 1", "1 = 0"
_MOST_LISTED_VALUES = 500
_DATE_LENGTH, _HOUR_LENGTH = len("2024-04-01"), len("2024-04-01T06")
_LONGEST_NULL_WORD = max(map(len, NULL_WORDS.to_pylist()))
# A bound takes its column's type, and nanoseconds reach no further. Infinite times lie beyond these too.
_EARLIEST_BOUND, _LATEST_BOUND = datetime(1678, 1, 1), datetime(2262, 1, 1)
_TIMES = (Holds.TIMES, Holds.ZONED_TIMES)
_NUMBERS = (Holds.INTEGERS, Holds.FRACTIONS)
# Text whose label may be spelled otherwise: not ASCII, padded, nested, a truth value or a float.
_RESPELLED = "[^ -~]|^[ {([]| $|^(True|TRUE|False|FALSE)$|^-?[0-9]+[.eE][-+.eE0-9]*$"


def predicate(condition: Condition, column: Column, values: Values) -> str:
    if isinstance(condition, Among) and len(condition.labels) > _MOST_LISTED_VALUES:
        return EVERY_ROW
    if isinstance(condition, Among) and condition.wants_nulls:
        others = Among(condition.column, tuple(label for label in condition.labels if label != NO_BATCH))
        return f"({predicate(others, column, values)}) OR {_may_be_null(column)}"
    if column.holds in _TIMES:
        return _on_times(condition.times if isinstance(condition, Among) else condition, column, values)
    if column.holds in _NUMBERS:
        return _on_numbers(condition, column, values)
    if column.holds is Holds.TEXT:
        return _on_text(condition, column.selected, values)
    if column.holds is Holds.NUMBERS_OR_TEXT:
        on_text = _on_text(condition, column.stored, values)
        return _by_storage(column, on_text, _on_numbers(condition, column, values), EVERY_ROW)
    return EVERY_ROW


def time_bucket(column: Column, period: str, database: Database) -> str:
    """Equal for cells only if they are times of one period. Null where a cell must speak for itself."""
    cell, is_hourly = column.selected, period == "h"
    if column.holds in _TIMES:
        is_zoned = column.holds is Holds.ZONED_TIMES
        clock = f"({cell}) AT TIME ZONE 'UTC'" if is_zoned else f"CAST({cell} AS TIMESTAMP)"
        return f"date_trunc('{'hour' if is_hourly else 'day'}', {clock})"
    prefix = _HOUR_LENGTH if is_hourly else _DATE_LENGTH
    of_text = f"CASE WHEN {database.is_iso_time(cell)} THEN substr({cell}, 1, {prefix}) END"
    hours = [
        f"WHEN {cell} > {int(EPOCH_SECONDS[0] * ticks)} AND {cell} < {int(EPOCH_SECONDS[1] * ticks)} "
        f"THEN {database.floor(f'{cell} / {int(HOUR * ticks)}')}"
        for ticks in TICKS_A_SECOND
    ]
    of_numbers = f"CASE {' '.join(hours)} END"
    if column.holds is Holds.NUMBERS_OR_TEXT:
        return _by_storage(column, of_text, of_numbers, "NULL")
    if column.holds is Holds.OTHER:
        return "CAST(NULL AS INTEGER)"
    return of_text if column.holds is Holds.TEXT else of_numbers


def _may_be_null(column: Column) -> str:
    """NaN and words such as "N/A" are null too. A padded word is among the text that is always fetched."""
    if column.holds is Holds.FRACTIONS:
        return EVERY_ROW
    is_null, is_short = f"{column.selected} IS NULL", f"length({column.selected}) <= {_LONGEST_NULL_WORD}"
    if column.holds is Holds.NUMBERS_OR_TEXT:
        return _by_storage(column, is_short, is_null, EVERY_ROW)
    return f"{is_null} OR {is_short}" if column.holds is Holds.TEXT else is_null


def _by_storage(column: Column, text: str, number: str, other: str) -> str:
    """In SQLite each cell has a type of its own."""
    return f"CASE typeof({column.stored}) WHEN 'text' THEN {text} WHEN 'blob' THEN {other} ELSE {number} END"


def _on_times(condition: Condition, column: Column, values: Values) -> str:
    if not isinstance(condition, TimeRange):
        return EVERY_ROW
    sql_type, zone = ("TIMESTAMPTZ", "+00") if column.holds is Holds.ZONED_TIMES else ("TIMESTAMP", "")
    first, last = condition.moments()
    tests = [f"{column.stored} IS NOT NULL"]
    if first > _EARLIEST_BOUND:
        tests.append(f"{column.stored} >= {values.bind(f'{min(first, _LATEST_BOUND)}{zone}', sql_type)}")
    if last < _LATEST_BOUND:
        tests.append(f"{column.stored} < {values.bind(f'{max(last, _EARLIEST_BOUND)}{zone}', sql_type)}")
    return " AND ".join(tests)


def _on_numbers(condition: Condition, column: Column, values: Values) -> str:
    cell = column.stored
    match condition:
        case NumberRange():
            return _from_to(cell, condition.start, condition.stop, values)
        case TimeRange():
            return " OR ".join(f"({_from_to(cell, *span, values)})" for span in _as_numbers(condition))
        case Among() if column.holds is Holds.INTEGERS or len(condition.integers) == len(condition.labels):
            if all(code in BIGINTS for code in condition.integers):
                return _listed(cell, [values.bind(code, "BIGINT") for code in condition.integers])
        case Among() if column.holds is Holds.NUMBERS_OR_TEXT:
            return f"{cell} IS NOT NULL"
    return EVERY_ROW


def _as_numbers(times: TimeRange) -> Iterator[tuple[Number, Number]]:
    """The range in each way that a number can stand for a time: as ticks since 1970, and as in 20240401."""
    first, last = np.clip([times.start, times.stop], *EPOCH_SECONDS).tolist()
    for ticks in TICKS_A_SECOND:
        yield (first - 1) * ticks, (last + 1) * ticks  # floats round such long numbers
    first, last = (int(f"{day.year}{day:%m%d}") for day in times.days())
    yield first, last


def _on_text(condition: Condition, cell: str, values: Values) -> str:
    match condition:
        case TimeRange():
            first, last = (values.bind(str(day), "TEXT") for day in condition.days())
            is_iso = values.database.is_iso_time(cell)
            return f"substr({cell}, 1, {_DATE_LENGTH}) BETWEEN {first} AND {last} OR NOT ({is_iso})"
        case Among():
            # In SQLite, a column declared as a number would take the labels for numbers.
            listed = _listed(
                f"CAST({cell} AS TEXT)", [values.bind(each, "TEXT") for each in condition.labels]
            )
            return f"{listed} OR {values.database.matches(cell, _RESPELLED)}"
    return EVERY_ROW


def _from_to(cell: str, low: Number, high: Number, values: Values) -> str:
    """Widened to whole numbers, which compare exactly with every numeric type."""
    tests = [f"{cell} IS NOT NULL"]
    if math.isfinite(low) and math.floor(low) in BIGINTS:
        tests.append(f"{cell} >= {values.bind(math.floor(low), 'BIGINT')}")
    if math.isfinite(high) and math.ceil(high) in BIGINTS:
        tests.append(f"{cell} <= {values.bind(math.ceil(high), 'BIGINT')}")
    return " AND ".join(tests)


def _listed(cell: str, items: list[str]) -> str:
    return f"{cell} IN ({', '.join(items)})" if items else NO_ROW
