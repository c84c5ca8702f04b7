"""The window: past batches that today's is held against, and what each of them may teach."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import NDArray

from dc_dask.cells.times import DAY
from dc_dask.measures.layout import Layout
from dc_dask.scanning.periods import SECONDS, WORDS, bounds_of
from dc_dask.signals.findings import ByColumn, Cause
from dc_dask.stats.arrays import Floats
from dc_dask.summaries import keys
from dc_dask.summaries.profile import MEDIAN, Profile, Quantiles

Places = NDArray[np.intp]
Marks = ByColumn[tuple[int, Cause]]
"""Causes, each with the place of its batch."""

# Nine of each weekday; or, of hours, two weekends and a day.
WINDOW_BATCHES = 63
HOURLY_WINDOW_BATCHES = 360
# With fewer past batches than two of each weekday, bands are wide enough to pass all but gross faults.
LEARNING_BATCHES = 14
# In seconds from 1970: some three thousand years.
_FARTHEST_TIME = 1e11


class PastBatch(Struct, frozen=True):
    """`time` places it in the calendar, and `position` among the others.

    It is no example for the signals that its `faults` cover. `odd` faults were accepted, and those that it
    `renews` were accepted as the new normal.
    """

    id: str
    time: float | None
    position: float
    profile: Profile
    faults: list[Cause] = []
    odd: list[Cause] = []
    renews: list[Cause] = []


class Window(Struct, frozen=True):
    """`batches` come in order. A window that `rolls` ends just before today's batch, and follows trends."""

    batches: list[PastBatch]
    period: str | None
    time_column: str | None = None
    rolls: bool = False

    @property
    def unit(self) -> str:
        return WORDS[self.period[0]] if self.period else "batch"

    @property
    def units(self) -> str:
        return f"{self.unit}s" if self.period else "batches"


def window_size(period: str | None) -> int:
    return HOURLY_WINDOW_BATCHES if period == "h" else WINDOW_BATCHES


def middle_time(profile: Profile, layout: Layout, column: str | None) -> float | None:
    measure = layout.by_name.get(column or "")
    found = profile.states.get(keys.quantiles(measure.channels[0].key)) if measure else None
    if not (measure and measure.kind == "time" and isinstance(found, Quantiles)):
        return None
    return float(found.highs[MEDIAN]) if abs(found.highs[MEDIAN]) < _FARTHEST_TIME else None


@dataclass(frozen=True)
class Season:
    """A way to tell batches apart by the calendar: each one's group, and the name of today's."""

    groups: NDArray[np.integer]
    name: str

    def until(self, place: int) -> Season:
        return Season(self.groups[: place + 1], self.name)


@dataclass(frozen=True)
class Timeline:
    """A window and then today's batch. Places count along it."""

    layout: Layout
    window: Window
    today: PastBatch

    @cached_property
    def batches(self) -> list[PastBatch]:
        return [*self.window.batches, self.today]

    @cached_property
    def rows(self) -> Floats:
        return np.array([batch.profile.rows for batch in self.batches], np.float64)

    @cached_property
    def editions(self) -> NDArray[np.int64]:
        return np.array([batch.profile.edition for batch in self.batches], np.int64)

    @cached_property
    def positions(self) -> Floats:
        return np.array([batch.position for batch in self.batches])

    @cached_property
    def times(self) -> Floats | None:
        """None unless every batch has a place in the calendar."""
        times = [batch.time for batch in self.batches]
        return None if None in times else np.array(times)

    @cached_property
    def periods(self) -> tuple[Floats, Floats] | None:
        """When each batch's period starts, and when it ends."""
        if self.times is None or self.window.period is None:
            return None
        return bounds_of(self.times, self.window.period)

    @cached_property
    def origins(self) -> Floats:
        """What each batch's times are counted from: its place in the calendar, or else its own middle."""
        if self.times is not None:
            return self.periods[0] if self.periods else self.times
        column = next((measure.name for measure in self.layout.measures if measure.kind == "time"), None)
        return np.array(
            [middle_time(batch.profile, self.layout, column) for batch in self.batches], np.float64
        )

    @cached_property
    def seasons(self) -> list[Season]:
        if self.times is None:
            return []
        dates = pd.DatetimeIndex(self.origins.astype("datetime64[s]"))
        today = dates[-1]
        step = SECONDS[self.window.period[0]] if self.window.period else np.median(np.diff(self.times))
        if step < 0.8 * DAY:
            hours, weekend = dates.hour.to_numpy(), dates.day_of_week.to_numpy() >= 5
            days = "weekend" if weekend[-1] else "weekday"
            return [
                Season(hours, f"batches at {today:%H}:00"),
                Season(2 * hours + weekend, f"{days} batches at {today:%H}:00"),
            ]
        if step < 5 * DAY:
            return [Season(dates.day_of_week.to_numpy(), f"{today.day_name()}s")]
        if step < 0.8 * SECONDS["M"]:  # a window of weeks holds each month only once
            return []
        return [Season(dates.month.to_numpy(), f"batches in {today.month_name()}")]

    def spells(self, kind: str, columns: tuple[str, ...], key: str | None = None) -> list[Places]:
        """The batches that teach a signal and have its state, and today's: before a renewal, and since."""
        edition = max((self.layout.by_name[name].edition for name in columns), default=0) if key else 0
        usable = [
            (key is None or key in profile.states) and profile.edition >= edition
            for profile in self._profiles
        ]
        for place in _covered(self._faults, kind, columns):
            usable[place] = False
        if not usable[-1]:
            return []
        places = np.array(usable).nonzero()[0]
        if self.window.rolls:
            places = places[-window_size(self.window.period) - 1 :]
        if not (renewals := _covered(self._renewals, kind, columns)):
            return [places]
        since = places[places >= renewals[-1]]
        before = places[(places >= max(renewals[:-1], default=0)) & (places < renewals[-1])]
        return [before, since] if len(before) else [since]

    def states(self, key: str, places: Places) -> list[Any]:
        """None for a batch that lacks it."""
        profiles = self._profiles
        return [profiles[place].states.get(key) for place in places.tolist()]

    def sums(self, key: str, places: Places) -> Floats:
        """A line for each of these batches, which all have the state."""
        return np.array([state.values for state in self.states(key, places)], np.float64)

    def is_learning(self, places: Places) -> bool:
        return self.window.rolls and len(places) <= LEARNING_BATCHES

    def were_odd(self, kind: str, columns: tuple[str, ...]) -> list[int]:
        return _covered(self._oddities, kind, columns)

    @cached_property
    def _profiles(self) -> list[Profile]:
        return [batch.profile for batch in self.batches]

    @cached_property
    def _faults(self) -> Marks:
        return _marks(batch.faults for batch in self.batches)

    @cached_property
    def _oddities(self) -> Marks:
        return _marks(batch.odd for batch in self.batches)

    @cached_property
    def _renewals(self) -> Marks:
        return _marks(batch.renews for batch in self.batches)


def _marks(causes: Iterable[list[Cause]]) -> Marks:
    return ByColumn((cause.columns, (place, cause)) for place, own in enumerate(causes) for cause in own)


def _covered(marks: Marks, kind: str, columns: tuple[str, ...]) -> list[int]:
    return sorted({place for place, cause in marks.near(columns) if cause.covers(kind, columns)})
