"""Tells a column that only spells out part of its batch's date, such as the month, by its values."""

import calendar
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from dc_dask.cells.text import hash_texts
from dc_dask.cells.times import DAY
from dc_dask.measures.channels import Floats
from dc_dask.signals.forecasts import Mask
from dc_dask.signals.metrics import FAULT, Share, Side
from dc_dask.signals.tracks import Track
from dc_dask.summaries.states import Counts, Hashes
from dc_dask.summaries.summarizing import number_ids

AGREEING_SHARE = 0.9
_BATCHES_COMPARED = 7
_MOST_VALUES = 40
_MOST_IN_A_BATCH = 2
_CACHED_PERIODS = 64


def off_the_date(track: Track) -> Share | None:
    """The metric of the rows that spell out some other date. None unless the column is such a part.

    It is, if one part of the date accounts for its values, today and in the batches just before.
    """
    timeline = track.timeline
    if timeline.times is None or track.channel.key.aspect or track.holds not in ("amounts", "labels"):
        return None
    latest, places = track.counts[-_BATCHES_COMPARED:], track.places[-_BATCHES_COMPARED:]
    if len(latest) < 2 or not all(0 < len(counts.hashes) <= _MOST_VALUES for counts in latest[:-1]):
        return None
    if not all(map(_rests_on_few, latest)):  # which spares most columns the spelling out of dates
        return None
    if _has_a_default(track):
        return None
    starts, ends = timeline.periods or (timeline.times, timeline.times + 1)
    batches = list(zip(latest, starts[places], ends[places], strict=True))
    agrees: Mask = np.array(True)
    for counts, start, end in batches:
        spelled = _rows_by_part(counts, [(start, end)], track.is_label)
        agrees = agrees & (spelled >= max(1, AGREEING_SHARE * counts.total))
        if not agrees.any():
            return None
    # Rows that came a little late, or in another time zone, spell out a neighbouring date.
    step = 1 if timeline.periods else DAY
    hits = np.full(len(track.places), np.nan)
    for at, (counts, start, end) in enumerate(batches, -len(batches)):
        near = [(start - step, start - step + 1), (start, end), (end + step - 1, end + step)]
        hits[at] = counts.total - _rows_by_part(counts, near, track.is_label)[agrees].max()
    return Share(
        name="off the date",
        kind="range",
        says="{after} of values differ from the rest of the batch",
        leeway=FAULT,
        side=Side.RISE,
        hits=hits,
        trials=track.present,
        sees_foreign_rows=True,
    )


def _rests_on_few(counts: Counts) -> bool:
    return sum(sorted(counts.counts.tolist())[-_MOST_IN_A_BATCH:]) >= AGREEING_SHARE * counts.total


def _has_a_default(track: Track) -> bool:
    """Whether one value always leads beside rare ones. A flag's 0 or 1 fits January only by chance."""
    if not track.has_values:
        return False
    leading = track.shares.argmax(axis=1)
    rows = track.values.rows[:-1, leading[0]]
    return bool((leading == leading[0]).all() and (rows < track.present[:-1]).any())


def _rows_by_part(counts: Counts, periods: list[tuple[float, float]], as_labels: bool) -> Floats:
    """For each way to write a part of a date, the rows that have one of its values in these periods."""
    rows = dict(zip(counts.hashes.tolist(), counts.counts.tolist(), strict=True))
    parts = zip(*(_parts(start, end, as_labels) for start, end in periods), strict=True)
    return np.array([sum(rows.get(value, 0) for value in set().union(*each)) for each in parts], np.float64)


@lru_cache(maxsize=_CACHED_PERIODS)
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
