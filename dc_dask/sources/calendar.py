"""Periods such as days and weeks, and the batch that a cell names. Times are seconds since 1970."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.cells.text import is_null_word, read_labels, to_arrow
from dc_dask.cells.times import DAY, read_seconds
from dc_dask.stats.arrays import Floats

Labelled = tuple[NDArray[np.integer], list[str]]
"""Each cell's index among the labels, and the labels, of which one is `NO_BATCH`."""

NO_BATCH = "(null)"
MAX_BATCHES = 10_000
HOUR = DAY / 24
YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_799)
WORDS = {"h": "hour", "D": "day", "W": "week", "M": "month", "Q": "quarter", "Y": "year"}
SECONDS = {"h": HOUR, "D": DAY, "W": 7 * DAY, "M": 30.44 * DAY, "Q": 91.3 * DAY, "Y": 365.25 * DAY}
WEEKS = [f"W-{day}" for day in ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")]
_SPELLINGS = {spelling: code for code, word in WORDS.items() for spelling in (code.lower(), word, word + "s")}
_PERIOD_LABEL = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:00)?")


def period_code(period: str) -> str:
    """One of h, D, W, M, Q and Y, or a week with its last day, such as W-SAT."""
    code = _SPELLINGS.get(str(period).lower(), str(period).upper())
    if code not in WORDS and code not in WEEKS:
        raise ValueError(f"`period` must be one of {', '.join(WORDS)} or such as W-SAT, not {period!r}.")
    return code


def periods_of(seconds: Floats, period: str) -> pd.PeriodIndex:
    return pd.DatetimeIndex(np.asarray(seconds).astype("datetime64[s]")).to_period(period)


def bounds_of(seconds: Floats, period: str) -> tuple[Floats, Floats]:
    """When each time's period starts, and when the next one does."""
    periods = periods_of(seconds, period)
    starts, ends = (each.asfreq("h", "start").asi8 * HOUR for each in (periods, periods + 1))
    return starts, ends


def label_of(seconds: Floats, period: str) -> list[str]:
    """The id of each time's period."""
    starts = bounds_of(seconds, period)[0].astype("datetime64[s]")
    return np.datetime_as_string(starts, "m" if period == "h" else "D").tolist()


def start_of(label: str) -> float | None:
    """When the period with this id starts. None if the label is no such id."""
    if not _PERIOD_LABEL.fullmatch(label):
        return None
    try:
        return float(np.datetime64(label, "s").astype(np.int64))
    except ValueError:  # such as February 30
        return None


def is_time(seconds: Floats) -> NDArray[np.bool_]:
    return (seconds >= YEARS_1_TO_9999[0]) & (seconds <= YEARS_1_TO_9999[1])


def are_times(seconds: Floats, counts: NDArray[np.integer] | int = 1) -> bool:
    """Whether most of the cells that are not null are times. Each stands for `counts` rows."""
    return bool((is_time(seconds) * counts).sum() > (np.isinf(seconds) * counts).sum())


def batch_labels(cells: pd.Series, period: str, day_first: bool | None) -> Labelled:
    """A cell's batch is the start of its period if the cells are times, and otherwise its value as text."""
    seconds = read_seconds(cells, day_first)
    return period_labels(seconds, period) if are_times(seconds) else value_labels(cells)


def period_labels(seconds: Floats, period: str) -> Labelled:
    indices, hours = pd.factorize(np.where(is_time(seconds), seconds, np.nan) // HOUR)
    return _merged(indices, label_of(hours * HOUR, period))


def value_labels(cells: pd.Series) -> Labelled:
    labels = read_labels(to_arrow(cells))
    texts = np.where(is_null_word(labels.texts), NO_BATCH, labels.texts.to_numpy(False))
    return _merged(labels.indices, texts.tolist())


def _merged(indices: NDArray[np.integer], texts: list[str]) -> Labelled:
    """With each text once. Null cells point just outside the texts, at either end."""
    merged, names = pd.factorize(np.array([*texts, NO_BATCH], object))
    return merged[indices], list(names)
