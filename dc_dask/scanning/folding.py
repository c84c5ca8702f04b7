"""What a task does with its rows: runs each scan on the blocks, and merges what they give."""

import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from dc_dask.scanning.scans import Scan
from dc_dask.sources.frames import cut

Scans = list[Scan[Any]]
Outcomes = list[Any]
"""For each scan, its summary or the exception that stopped it: one scan's failure stops no other."""

# A block has a fixed cost of about this many rows, so smaller partitions are joined first, if they are light.
_FEW_ROWS = 8192
_FEW_BYTES = 2**20
_WORKING_BYTES = 2**24


@dataclass(frozen=True)
class Waiting:
    """Neighbouring partitions that are too small to summarise yet. `starts` is as in `summarize`."""

    blocks: list[pd.DataFrame]
    starts: Sequence[int]
    size: int

    @property
    def is_few(self) -> bool:
        return self.size < _FEW_BYTES and sum(map(len, self.blocks)) < _FEW_ROWS


def count(scans: Scans, blocks: Iterable[pd.DataFrame]) -> list[int]:
    """For each numbered scan, the rows that it selects."""
    counts = [0] * len(scans)
    for block in blocks:
        for index, scan in enumerate(scans):
            if scan.numbered:
                try:
                    counts[index] += len(scan.select(block) if scan.select else block)
                except Exception:  # `summarize` meets the same error and reports it
                    continue
    return counts


def advance(starts: Sequence[int], counts: Sequence[int]) -> list[int]:
    return [start + count for start, count in zip(starts, counts, strict=True)]


def summarize(
    scans: Scans, columns: list[Hashable], blocks: Iterable[pd.DataFrame], starts: Sequence[int]
) -> Outcomes:
    """`starts` has, for each scan, how many selected rows come before these blocks."""
    _keep_freed_memory()
    blocks, positions = iter(blocks), list(starts)
    first = next(blocks, None)
    total: Outcomes = []
    for block in itertools.chain([pd.DataFrame(columns=columns) if first is None else first], blocks):
        outcomes: Outcomes = []
        for index, scan in enumerate(scans):
            try:
                rows = scan.select(block) if scan.select else block
                if scan.numbered:
                    rows = rows.set_axis(pd.RangeIndex(positions[index], positions[index] + len(rows)))
                    positions[index] += len(rows)
                outcomes.append(_merged(scan, [scan.summarize(piece) for piece in cut(rows)]))
            except Exception as error:
                outcomes.append(error)
        total = merge(scans, total, outcomes) if total else outcomes
    return total


@cache
def _keep_freed_memory() -> None:
    """Spares the page faults of taking each column's working arrays from the system anew.

    Unless told otherwise, glibc keeps up to twice the largest array that was ever freed; see mallopt(3).
    """
    np.empty(_WORKING_BYTES, np.uint8)


def merge(scans: Scans, *parts: Outcomes) -> Outcomes:
    return [_merged(scan, outcomes) for scan, outcomes in zip(scans, zip(*parts, strict=True), strict=True)]


def summarize_or_wait(
    scans: Scans, columns: list[Hashable], blocks: Iterable[pd.DataFrame], starts: Sequence[int]
) -> Outcomes | Waiting:
    """Only a partition that is already in memory waits."""
    if isinstance(blocks, list) and sum(map(len, blocks)) < _FEW_ROWS:
        waiting = Waiting(blocks, starts, sizeof(blocks))
        if waiting.is_few:
            return waiting
    return summarize(scans, columns, blocks, starts)


def merge_or_wait(scans: Scans, columns: list[Hashable], *parts: Outcomes | Waiting) -> Outcomes | Waiting:
    joined = [parts[0]]
    for part in parts[1:]:
        if isinstance(last := joined[-1], Waiting) and isinstance(part, Waiting):
            joined[-1] = Waiting(last.blocks + part.blocks, last.starts, last.size + part.size)
        else:
            joined.append(part)
    if len(joined) == 1 and isinstance(joined[0], Waiting) and joined[0].is_few:
        return joined[0]
    return merge(scans, *(settle(scans, columns, part) for part in joined))


def settle(scans: Scans, columns: list[Hashable], part: Outcomes | Waiting) -> Outcomes:
    return summarize(scans, columns, _joined(part.blocks), part.starts) if isinstance(part, Waiting) else part


def _joined(blocks: list[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Only blocks of the same types: joining others would change cells, as floats round long integers."""
    for _, alike in itertools.groupby(blocks, _types):
        yield pd.concat(list(alike))


def _types(block: pd.DataFrame) -> list[Any]:
    return [*block.columns, *block.dtypes, block.index.dtype]


def _merged(scan: Scan[Any], outcomes: Sequence[Any]) -> Any:
    if errors := [outcome for outcome in outcomes if isinstance(outcome, Exception)]:
        return errors[0]
    total = outcomes[0]
    try:
        for summary in outcomes[1:]:
            total = scan.merge(total, summary)
    except Exception as error:
        return error
    return total
