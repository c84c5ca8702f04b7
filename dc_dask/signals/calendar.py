"""Tells a column that only spells out part of its batch's date, such as the month, by its values."""

import calendar
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from dc_dask.cells.text import hash_texts
from dc_dask.signals.tracks import Track
from dc_dask.summaries.states import Counts, Hashes
from dc_dask.summaries.summarizing import number_ids

_AGREEING_SHARE = 0.9
_BATCHES_COMPARED = 7
_MOST_VALUES = 40
_MOST_IN_A_BATCH = 2


def is_calendar_part(track: Track) -> bool:
    """Whether one part of the date accounts for its values, today and in the batches just before."""
    timeline = track.timeline
    if timeline.times is None or track.channel.key.aspect or track.holds not in ("amounts", "labels"):
        return False
    recent = slice(-_BATCHES_COMPARED, None)
    latest = track.counts[recent]
    if len(latest) < 2 or not all(0 < len(counts.hashes) <= _MOST_VALUES for counts in latest[:-1]):
        return False
    if not all(map(_rests_on_few, latest)):  # which spares most columns the spelling out of dates
        return False
    starts, ends = timeline.periods or (timeline.times, timeline.times + 1)
    agreeing: set[int] | None = None
    for counts, start, end in zip(
        latest, starts[track.places[recent]], ends[track.places[recent]], strict=True
    ):
        values = dict(zip(counts.hashes.tolist(), counts.counts.tolist(), strict=True))
        found = {
            part
            for part, spellings in enumerate(_parts(start, end, track.is_label))
            if sum(values.get(value, 0) for value in spellings) >= max(1, _AGREEING_SHARE * counts.total)
        }
        agreeing = found if agreeing is None else agreeing & found
        if not agreeing:
            return False
    return True


def _rests_on_few(counts: Counts) -> bool:
    return sum(sorted(counts.counts.tolist())[-_MOST_IN_A_BATCH:]) >= _AGREEING_SHARE * counts.total


@lru_cache(maxsize=4 * _BATCHES_COMPARED)
def _parts(start: float, end: float, as_labels: bool) -> list[set[int]]:
    """For each way to write a part of a date, its values in a period. Empty if they are many."""
    hours = pd.date_range(pd.Timestamp(start, unit="s"), pd.Timestamp(end - 1, unit="s"), freq="h")
    weekday, week = hours.day_of_week, hours.isocalendar().week
    sunday_first = (weekday + 1) % 7
    numbers = [
        *(
            hours.year,
            hours.year % 100,
            hours.quarter,
            hours.month,
            hours.month - 1,
            hours.year * 100 + hours.month,
        ),
        *(week, (hours.day_of_year + 6) // 7, hours.day, hours.day_of_year, hours.hour),
        *(weekday, weekday + 1, sunday_first, sunday_first + 1, weekday >= 5),
    ]
    parts = [np.unique(np.asarray(part, np.float64)) for part in numbers]
    if not as_labels:
        return [_few(number_ids(part)) for part in parts]
    names = [
        [calendar.month_name[month] for month in set(hours.month)],
        [calendar.day_name[day] for day in set(weekday)],
        [f"Q{quarter}" for quarter in set(hours.quarter)],
        *([f"{number:{width}.0f}" for number in part] for part in parts for width in ("", "02")),
    ]
    forms = (str, str.lower, str.upper)
    spelled = [
        [form(name[:length]) for name in part] for part in names for form in forms for length in (3, None)
    ]
    return [_few(hash_texts(pa.array(part, pa.large_string()))) for part in spelled]


def _few(values: Hashes) -> set[int]:
    """A part that runs through its values in every batch, as the hour does in a day, is watched as usual."""
    return set(values.tolist()) if len(values) <= _MOST_IN_A_BATCH else set()
