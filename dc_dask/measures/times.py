"""Columns of dates and times."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dc_dask.cells.numbers import read_numbers
from dc_dask.cells.text import Labels, to_arrow
from dc_dask.cells.times import (
    DAY,
    YEAR,
    AmbiguousDatesError,
    epoch_ticks,
    is_timestamp,
    puts_day_first,
    read_seconds,
)
from dc_dask.measures.channels import Cells, LabelChannel, NumberChannel
from dc_dask.measures.cuts import duration_channel, label_channel, range_channel
from dc_dask.measures.kinds import is_constant_in_batches
from dc_dask.measures.measure import Measure, PresenceMeasure, Specimen, number_hashes
from dc_dask.stats.arrays import Floats, Hashes

# Times move on, so only those that lie this far from the reference's are taken for placeholders.
_YEARS_OUT_OF_RANGE = 20
_USUAL_RANGE = [0.02, 0.98]
# What systems put for a missing time, at midnight in some zone: Unix, SAS, SQL Server and spreadsheets.
_DEFAULTS = np.array(["1970-01-01", "1960-01-01", "1900-01-01", "1899-12-30"], "M8[s]").astype(np.float64)
_HOUR = DAY / 24
_FARTHEST_ZONE = 14 * _HOUR

TIME_OF_DAY, PRECISION = "time of day", "precision"
_PRECISIONS = {"whole days": DAY, "whole hours": _HOUR, "whole minutes": 60, "whole seconds": 1, "finer": 0}
_WHOLE_HOURS = 1
# A time that is stamped on a whole load says nothing about the next load's time of day or precision.
_INSTANTS_FOR_TIME_OF_DAY, _INSTANTS_FOR_PRECISION = 8, 50
_DAYS_FOR_TIME_OF_DAY = 2


class TimeMeasure(Measure, frozen=True, kw_only=True, tag="time"):
    """Watches their range and, where the reference shows them, their time of day and their precision.

    `day_first` and `ticks` are as in `read_seconds`. `precision` is the usual one's place in `_PRECISIONS`.
    """

    day_first: bool | None
    ticks: float | None
    precision: int = 0

    invalid_cells: ClassVar[str] = "values aren't times, or are defaults such as 1970-01-01"

    @staticmethod
    def fit(specimen: Specimen) -> TimeMeasure | PresenceMeasure:
        column = specimen.cells
        try:
            day_first = puts_day_first(column)
        except AmbiguousDatesError:
            why = "dates that may put the day or the month first"
            return PresenceMeasure.fit(specimen, "time", why, provisional=True)
        ticks = None
        if not is_timestamp(to_arrow(column).type):
            found = epoch_ticks(read_numbers(column.dropna()))
            ticks = float(np.nanmedian(found)) if np.isfinite(found).sum() > len(found) / 2 else None
        seconds = read_seconds(column, day_first, ticks)
        if not np.isfinite(seconds).any():
            return PresenceMeasure.fit(specimen, "time", specimen.why)
        first, last = np.quantile(seconds[np.isfinite(seconds)], _USUAL_RANGE) // YEAR
        bounds = YEAR * np.array([first - _YEARS_OUT_OF_RANGE, last + 1 + _YEARS_OUT_OF_RANGE])
        channels: list[NumberChannel | LabelChannel] = [range_channel(specimen.key(), bounds)]
        seconds = _without_defaults(seconds, bounds)
        precision = int(np.median(np.append(_precisions(seconds[np.isfinite(seconds)]), 0)))
        if _shows_time_of_day(seconds, specimen):
            channels.append(
                duration_channel(specimen.key(TIME_OF_DAY), _times_of_day(seconds), specimen.private)
            )
        if (
            precision > _WHOLE_HOURS
            and _instants_a_day(seconds) >= _INSTANTS_FOR_PRECISION
            and not _same_in_batches(seconds, specimen)
        ):
            labels = _precision_labels(seconds, precision)
            channels.append(label_channel(specimen.key(PRECISION), labels, set(), paired=False))
        return TimeMeasure(
            name=specimen.name,
            kind="time",
            why=specimen.why,
            channels=channels,
            private=specimen.private,
            day_first=day_first,
            ticks=ticks,
            precision=precision,
        )

    @property
    def watched(self) -> str:
        *first, last = "nulls", "range", *(channel.key.aspect for channel in self.channels[1:])
        return f"{', '.join(first)} and {last}"

    def read(self, column: pd.Series) -> list[Cells]:
        assert isinstance(self.channels[0], NumberChannel)
        seconds = _without_defaults(read_seconds(column, self.day_first, self.ticks), self.channels[0].edges)
        aspects = [
            channel.read(_precision_labels(seconds, self.precision))
            if isinstance(channel, LabelChannel)
            else _times_of_day(seconds)
            for channel in self.channels[1:]
        ]
        return [seconds, *aspects]

    def hashes(self, column: pd.Series, cells: list[Cells]) -> Hashes:
        return number_hashes(column, np.asarray(cells[0]))


def _without_defaults(seconds: Floats, bounds: Floats) -> Floats:
    """Defaults are invalid where the range can't tell them, as among dates of birth."""
    for default in _DEFAULTS[(bounds[0] < _DEFAULTS) & (bounds[1] > _DEFAULTS)]:
        near = np.flatnonzero(np.abs(seconds - default) <= _FARTHEST_ZONE)
        seconds = seconds.copy()
        seconds[near[seconds[near] % (_HOUR / 2) == 0]] = np.inf
    return seconds


def _times_of_day(seconds: Floats) -> Floats:
    midnights = seconds / DAY  # worked on in place, which is several times quicker
    np.floor(midnights, out=midnights)
    midnights *= DAY
    with np.errstate(invalid="ignore"):
        return np.subtract(seconds, midnights, out=midnights)


def _precisions(seconds: Floats) -> NDArray[np.int8]:
    """The place in `_PRECISIONS` of the first that each time is whole in."""
    places = np.zeros(len(seconds), np.int8)
    for step in filter(None, _PRECISIONS.values()):
        steps = seconds / step
        places += steps != np.floor(steps)
    return places


def _precision_labels(seconds: Floats, usual: int) -> Labels:
    """A time that is finer than usual counts as usual."""
    places = np.where(np.isfinite(seconds), np.minimum(_precisions(seconds), usual), len(_PRECISIONS))
    return Labels(pa.array(list(_PRECISIONS), pa.large_string()), places)


def _instants_a_day(seconds: Floats) -> float:
    instants = np.unique(seconds[np.isfinite(seconds)])
    return len(instants) / max(1, len(np.unique(instants // DAY)))


def _same_in_batches(values: Floats, specimen: Specimen) -> bool:
    values = np.where(np.isinf(values), np.nan, values)
    return specimen.batches is not None and is_constant_in_batches(values, specimen.batches)


def _shows_time_of_day(seconds: Floats, specimen: Specimen) -> bool:
    finite = seconds[np.isfinite(seconds)]
    if not len(finite) or np.ptp(np.quantile(finite, _USUAL_RANGE)) < _DAYS_FOR_TIME_OF_DAY * DAY:
        return False
    if not np.ptp(
        np.quantile(_times_of_day(finite), _USUAL_RANGE)
    ):  # dates, which a change of zone would move
        return True
    is_varied = (
        _instants_a_day(finite) >= _INSTANTS_FOR_TIME_OF_DAY or len(np.unique(finite)) > len(finite) / 2
    )
    return is_varied and not _same_in_batches(np.floor(_times_of_day(seconds) / _HOUR), specimen)
