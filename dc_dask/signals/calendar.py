"""Tells a column that only spells out part of its batch's date, such as the month, by its values."""

import calendar
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dc_dask.cells.text import hash_texts
from dc_dask.cells.times import DAY
from dc_dask.signals.metrics import FAULT, Share, Side
from dc_dask.signals.tracks import Track
from dc_dask.stats.arrays import Floats, Hashes, Mask
from dc_dask.summaries.states import Counts
from dc_dask.summaries.summarizing import number_ids

AGREEING_SHARE = 0.9
_BATCHES_COMPARED = 7
_MOST_VALUES = 40
_MOST_IN_A_BATCH = 2
_CACHED_PERIODS = 64


class _Dated(NamedTuple):
    """One batch's values and its period. The neighbouring periods lie a `step` away."""

    counts: Counts
    start: float
    end: float
    step: float
    as_labels: bool

    def rows_on_the_date(self) -> Floats:
        return _rows_by_part(self.counts, [(self.start, self.end)], self.as_labels)

    def rows_near_the_date(self) -> Floats:
        """Rows that came a little late, or in another time zone, spell out a neighbouring date."""
        before, after = self.start - self.step, self.end + self.step
        periods = [(before, before + 1), (self.start, self.end), (after - 1, after)]
        return _rows_by_part(self.counts, periods, self.as_labels)

    def are_most(self, rows: Floats) -> Mask:
        return rows >= max(1, AGREEING_SHARE * self.counts.total)


def off_the_date(track: Track) -> Share | None:
    """The metric of the rows that spell out some other date. None unless the column is such a part.

    It is, if one part of the date accounts for its values, today and in the batches just before; or did so
    when they last changed, and they are stuck since.
    """
    timeline = track.timeline
    if timeline.times is None or track.channel.key.aspect or track.holds not in ("amounts", "labels"):
        return None
    latest = track.counts[-_BATCHES_COMPARED:]
    if len(latest) < 2 or not all(0 < len(counts.hashes) <= _MOST_VALUES for counts in latest[:-1]):
        return None
    if not all(map(_rests_on_few, latest)):  # which spares most columns the spelling out of dates
        return None
    if _has_a_default(track):
        return None
    starts, ends = timeline.periods or (timeline.times, timeline.times + 1)
    step = 1 if timeline.periods else DAY
    batches = [
        _Dated(counts, starts[place], ends[place], step, track.is_label)
        for counts, place in zip(track.counts, track.places, strict=True)
    ]
    agrees = _parts_spelled(batches[-_BATCHES_COMPARED:])
    if not agrees.any() and (since := _stuck_since(track)):
        agrees = _parts_spelled(batches[since + 1 - _BATCHES_COMPARED : since + 1])
    if not agrees.any():
        return None
    hits = np.full(len(batches), np.nan)
    hits[-len(latest) :] = [
        batch.counts.total - batch.rows_near_the_date()[agrees].max() for batch in batches[-len(latest) :]
    ]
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


def _parts_spelled(batches: list[_Dated]) -> Mask:
    """For each way to write a part of a date, whether it fits them all. One before the last may be late."""
    *past, last = batches
    agrees = last.are_most(last.rows_on_the_date())
    late = np.zeros(len(agrees), np.int64)
    for batch in past:
        if not agrees.any():
            break
        late += ~batch.are_most(batch.rows_on_the_date())
        agrees &= batch.are_most(batch.rows_near_the_date()) & (late <= 1)
    return agrees


def _stuck_since(track: Track) -> int | None:
    """The past batch from which today's value has led, if there are enough before it to compare."""
    if not track.has_values:
        return None
    leading = track.shares.argmax(axis=1)
    since = int(np.flatnonzero(leading != leading[-1]).max(initial=-1)) + 1
    return since if _BATCHES_COMPARED - 1 <= since < len(leading) - 1 else None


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
