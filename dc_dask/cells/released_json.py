"""JSON values as version 0.1 printed them, once Arrow's reader had given each field one type."""

import contextlib
import datetime
import json
import re
from collections import Counter
from typing import Any

import pyarrow as pa

from dc_dask.cells.storage import text_array

_JSON_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?(Z|[+-]\d\d:?\d\d)?)?")
# Records with more fields than this between them are maps, and would take memory by the square of their rows.
_MOST_FIELDS = 256


def as_read_from_json(counts: list[int], stray_share: float | None, texts: pa.Array) -> pa.Array:
    """JSON values as Python prints them: each by itself if `stray_share` is None, else all of one type."""
    values = []
    for text in texts.to_pylist():
        try:
            values.append(json.loads(text))
        except ValueError, RecursionError:
            values.append(text)
    with contextlib.suppress(RecursionError):
        return text_array(
            map(str, values if stray_share is None else _of_one_type(values, counts, stray_share))
        )
    return texts


def _of_one_type(values: list[Any], counts: list[int], stray_share: float) -> list[Any]:
    """What Arrow's JSON reader made of the values of one field, each of which stands for `counts` rows."""
    strays = stray_share * sum(counts)

    def is_common(kind: type, cells: list[Any]) -> bool:
        return sum(count for cell, count in zip(cells, counts, strict=True) if type(cell) is kind) > strays

    with_times = list(map(_json_time, values))
    values = list(values) if is_common(str, with_times) else with_times
    if is_common(float, values):
        values = [float(str(value)) if type(value) is int else value for value in values]

    lists = [row for row, value in enumerate(values) if isinstance(value, list)]
    if items := [item for row in lists for item in values[row]]:
        typed = iter(_of_one_type(items, [counts[row] for row in lists for _ in values[row]], stray_share))
        for row in lists:
            values[row] = [next(typed) for _ in values[row]]

    records = {row: value for row, value in enumerate(values) if isinstance(value, dict)}
    weights = [counts[row] for row in records]
    names = _usual_names(list(records.values()), weights, strays)
    if 0 < len(names) <= _MOST_FIELDS:
        fields = [
            _of_one_type([each.get(name) for each in records.values()], weights, stray_share)
            for name in names
        ]
        for row, typed_fields in zip(records, zip(*fields, strict=True), strict=True):
            own = {name: value for name, value in records[row].items() if name not in names}
            values[row] = dict(zip(names, typed_fields, strict=True)) | own
    return values


def _usual_names(records: list[dict[str, Any]], counts: list[int], strays: float) -> list[str]:
    """The fields that more than `strays` rows have, in the order first seen. Stray shapes are seen last."""
    shapes: Counter[tuple[str, ...]] = Counter()
    for record, count in zip(records, counts, strict=True):
        shapes[tuple(record)] += count
    names: Counter[str] = Counter()
    for shape in sorted(shapes, key=lambda shape: shapes[shape] <= strays):
        names.update(dict.fromkeys(shape, shapes[shape]))
    return [name for name, rows in names.items() if rows > strays]


def _json_time(value: Any) -> Any:
    if isinstance(value, str) and _JSON_TIME.fullmatch(value):
        with contextlib.suppress(ValueError, OverflowError):
            time = datetime.datetime.fromisoformat(value)
            return time.replace(tzinfo=None) - (time.utcoffset() or datetime.timedelta(0))
    return value
