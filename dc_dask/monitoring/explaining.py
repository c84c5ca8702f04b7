"""Reads failed batches once more to name their segments, after their verdicts are safely recorded."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from dc_dask.causes.inquiry import SAMPLED_ROWS, second_read
from dc_dask.checks.judging import Judged
from dc_dask.monitoring.arrivals import Arrivals
from dc_dask.monitoring.history import Row
from dc_dask.monitoring.records import describe_explanation

# The samples of so many rows are held at once.
_HELD_ROWS = 50 * SAMPLED_ROWS


def explanations(verdicts: Mapping[Any, Judged], arrivals: Arrivals) -> Iterator[dict[Any, Row]]:
    """For each read, what changes in the rows of its batches, by the ids that the arrivals know."""
    for ids in _reads(verdicts):
        samples = arrivals.sample(ids, partial(second_read, [verdicts[key].inquiry for key in ids]))
        yield {key: describe_explanation(verdicts[key].explained(sample)) for key, sample in samples.items()}


def _reads(verdicts: Mapping[Any, Judged]) -> Iterator[list[Any]]:
    ids, rows = list[Any](), 0
    for key, judged in verdicts.items():
        ids.append(key)
        rows += min(judged.result.rows, SAMPLED_ROWS)
        if rows >= _HELD_ROWS:
            yield ids
            ids, rows = [], 0
    if ids:
        yield ids
