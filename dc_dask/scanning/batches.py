"""Splits a scan by the batch that each row belongs to."""

from collections.abc import Hashable
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.cells.text import is_null_word, read_labels, to_arrow
from dc_dask.cells.times import read_times
from dc_dask.scanning.scans import Scan

S = TypeVar("S")

NO_BATCH = "(null)"
MAX_BATCHES = 10_000
_PERIOD_WORDS = {"h": "hour", "D": "day", "W": "week", "M": "month", "Q": "quarter", "Y": "year"}
_PERIOD_SPELLINGS = {
    spelling: code for code, word in _PERIOD_WORDS.items() for spelling in (code.lower(), word, word + "s")
}


def period_code(period: str) -> str:
    """One of h, D, W, M, Q and Y, or a week with its last day, such as W-SAT."""
    code = _PERIOD_SPELLINGS.get(str(period).lower(), str(period).upper())
    if code not in _PERIOD_WORDS and code not in {
        f"W-{day}" for day in ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
    }:
        raise ValueError(
            f"`period` must be one of {', '.join(_PERIOD_WORDS)} or such as W-SAT, not {period!r}."
        )
    return code


def period_word(period: str) -> str:
    return _PERIOD_WORDS[period_code(period)[0]]


def batch_labels(column: pd.Series, period: str = "D") -> NDArray[np.object_]:
    """Each row's batch: the start of its period for a time, otherwise its value as text."""
    indices, names = _batches(column, period_code(period))
    return np.array(names, dtype=object)[indices]


def by_batch(scan: Scan[S], column: Hashable, period: str = "D") -> Scan[dict[str, S]]:
    """The scan with one summary for each batch."""
    summarize, merge = partial(_summarize, scan, column, period_code(period)), partial(_merge, scan, column)
    return Scan([*scan.columns, column], summarize, merge, scan.numbered, scan.select)


def _batches(column: pd.Series, period: str) -> tuple[NDArray[np.integer], list[str]]:
    times = read_times(column)
    if times is None:
        labels = read_labels(to_arrow(column))
        texts = np.where(is_null_word(labels.texts), NO_BATCH, labels.texts.to_numpy(zero_copy_only=False))
        merged, names = pd.factorize(np.append(texts, NO_BATCH))
        return merged[labels.indices], list(names)
    indices, periods = pd.factorize(times.dt.to_period(period))
    starts = periods.asfreq("h", "start").strftime("%Y-%m-%dT%H:00" if period == "h" else "%Y-%m-%d")
    return np.where(indices < 0, len(starts), indices), [*starts, NO_BATCH]


def _summarize(scan: Scan[S], column: Hashable, period: str, block: pd.DataFrame) -> dict[str, S]:
    indices, names = _batches(block[column], period)
    sizes = np.bincount(indices, minlength=len(names))
    _limit(int(np.count_nonzero(sizes)), column)
    if (np.diff(indices) < 0).any():
        block = block.take(np.argsort(indices, kind="stable"))
    return {
        name: scan.summarize(block.iloc[stop - size : stop])
        for name, size, stop in zip(names, sizes, np.cumsum(sizes), strict=True)
        if size
    }


def _merge(scan: Scan[S], column: Hashable, earlier: dict[str, S], later: dict[str, S]) -> dict[str, S]:
    merged = earlier | later
    _limit(len(merged), column)
    return merged | {name: scan.merge(earlier[name], later[name]) for name in earlier.keys() & later.keys()}


def _limit(batches: int, column: Hashable) -> None:
    if batches > MAX_BATCHES:
        raise ValueError(
            f"Column {column!r} splits the table into more than {MAX_BATCHES:,} batches, which is the limit. "
            "Choose a coarser column or a longer period."
        )
