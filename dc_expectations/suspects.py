"""The rows behind a drift result, as the fields that GX's result formats give to unexpected rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from great_expectations.constants import MAX_RESULT_RECORDS
from great_expectations.util import convert_to_json_serializable

from dc_dask import DriftResult, redact, suspect_rows
from dc_dask.checks.suspects import REASON, SuspectRows, rowless_note, suspects_scan
from dc_dask.measures.layout import Layout
from dc_dask.sources.names import match_columns, require_columns

from . import internals
from .checked_rows import CheckedRows
from .result_formats import rows_to_list

KEYS = "unexpected_index_column_names"


@dataclass(frozen=True)
class Drifted:
    """A drift result, and the rows that it is about."""

    result: DriftResult
    rows: CheckedRows

    def to_dict(self) -> dict[str, Any]:
        return self.result.to_dict()

    def unexpected(self, result_format: Mapping[str, Any]) -> Listing:
        """Rows that can't be listed leave the verdict as it is."""
        try:
            return _listing(self.result, self.rows, dict(result_format))
        except Exception as error:
            return Listing({}, [redact(f"The suspect rows could not be listed: {error}")])


@dataclass(frozen=True)
class Listing:
    """`notes` say what `fields` leave out."""

    fields: dict[str, Any]
    notes: list[str]


def _listing(result: DriftResult, rows: CheckedRows, result_format: dict[str, Any]) -> Listing:
    assert result.layout is not None
    layout = result.layout
    columns = rows.visible(rows.open().columns, [*layout.columns, *(result_format.get(KEYS) or ())])
    found = _suspect_rows(result, rows, columns, rows_to_list(result_format))

    own = match_columns(layout.columns, columns)
    private = {own[name] for name in _private_columns(layout) if name in own}
    # A layout doesn't say whether a column that it leaves unwatched is private.
    public = [name for name in own.values() if name not in private]
    named = {own.get(layout.column_of(name)) for finding in result.findings for name in finding.columns}
    values = [*(name for name in public if name in named), REASON]

    index_names = rows.index_names()
    asked = result_format.get(KEYS) or [*(index_names or ()), *filter(None, found.rows.index.names)]
    keys = require_columns(asked, columns, KEYS)
    withheld = [name for name in keys if private and name not in public]
    keys = [name for name in keys if name not in withheld]
    has_labels = index_names is not None and not asked
    if keys:
        shown = keys if result_format.get("exclude_unexpected_values") else [*values, *keys]
        index_list: list[Any] | None = _records(found.rows, shown)
    else:
        index_list = list(map(_plain, found.rows.index)) if has_labels else None

    first = found.rows.iloc[:MAX_RESULT_RECORDS]
    whole = list(dict.fromkeys([*keys, *public, REASON]))
    fields = internals.unexpected_fields(
        result_format,
        element_count=result.rows,
        unexpected_count=found.count,
        unexpected_list=_records(first, values),
        unexpected_index_list=index_list,
        unexpected_index_query=f"df.filter(items={index_list}, axis=0)" if has_labels else None,
        unexpected_index_column_names=list(map(str, keys)) or None,
        unexpected_rows=pd.DataFrame(
            _records(first, whole), first.index if has_labels else None, list(map(str, whole)), dtype=object
        ),
    )
    return Listing(fields, _notes(result, rows, withheld))


def _suspect_rows(result: DriftResult, rows: CheckedRows, columns: list[Hashable], most: int) -> SuspectRows:
    """A scan judges each row alone, so repeats are found only among rows that are all in memory."""
    with_rows = [finding for finding in result.findings if finding.has_rows]
    if not with_rows:
        return SuspectRows(0, pd.DataFrame(columns=[*columns, REASON]))
    if rows.in_memory and _has_repeats(result):
        # The notes name the other findings, of which `suspect_rows` would warn.
        found = suspect_rows(rows.open().table(), replace(result, findings=with_rows))
        return SuspectRows(len(found), found.iloc[:most])
    return rows.listed(suspects_scan(result, columns, most))()


def _has_repeats(result: DriftResult) -> bool:
    return any(each.repeating for finding in result.findings for each in finding.suspects)


def _private_columns(layout: Layout) -> set[str]:
    """Also those with one private field, since a cell holds all of its fields."""
    return {layout.column_of(measure.name) for measure in layout.measures if measure.private}


def _notes(result: DriftResult, rows: CheckedRows, withheld: list[Hashable]) -> list[str]:
    notes = [note] if (note := rowless_note(result)) else []
    if _has_repeats(result) and not rows.in_memory:
        notes.append("Rows that only repeat another are not listed. `dc_dask.suspect_rows` finds them.")
    return notes + [f"Rows are not named by {name}, which is or may be private." for name in withheld]


def _records(rows: pd.DataFrame, columns: Sequence[Hashable]) -> list[dict[str, Any]]:
    cells = {str(name): list(map(_plain, rows[name])) for name in columns}
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def _plain(cell: Any) -> Any:
    """A cell that can't be written as JSON would keep the whole result from being stored."""
    try:
        return convert_to_json_serializable(cell)
    except TypeError:
        return str(cell)
