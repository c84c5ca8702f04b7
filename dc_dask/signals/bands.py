"""Draws a band around each metric's forecast, from the errors that the forecast has made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dc_dask.signals.forecasts import RECENT, Forecasts, forecast, last_of, median, quantile
from dc_dask.signals.series import Series
from dc_dask.signals.window import Timeline
from dc_dask.stats.arrays import Floats, Mask

# A batch this much smaller than usual is too noisy to say how far good ones stray.
_SMALLEST_COUNTED_SIZE = 1 / 4
# An error that happened once widens a band to this many typical errors at most, and so does any up to gross.
_TYPICAL_ERROR = 0.9
_MOST_TYPICAL_ERRORS = 6
# Errors on the other side count for this much.
_OTHER_SIDE = 0.8
# A record from n batches is soon broken, so bands are wider by this over n.
_SHORT_HISTORY = 3
# A band that stays clear of a metric's limit reaches this far from the worst batch towards it.
_TOWARDS_LIMIT = 0.6
_CLEAR_OF_LIMIT = 1.2


@dataclass(frozen=True)
class Bands:
    """A line for each series, on its metric's scale. `below` and `above` are its reach from the forecast.

    Today's band, from `low` to `high`, may reach further.
    """

    readings: Floats
    forecasts: Forecasts
    below: Floats
    above: Floats
    low: Floats
    high: Floats

    @cached_property
    def today(self) -> Floats:
        """For each series the reading, the forecast, and the band's two ends."""
        return np.column_stack([self.readings[:, -1], self.forecasts.expected[:, -1], self.low, self.high])


def draw_bands(series: list[Series], timeline: Timeline) -> Bands:
    readings, counted = stack(series, timeline)
    forecasts = forecast(
        readings, counted, timeline.positions, timeline.seasons, follow=timeline.window.rolls
    )
    errors = np.where(counted, readings - forecasts.expected, np.nan)[:, :-1]
    is_odd = np.zeros(errors.shape, bool)
    for line, each in enumerate(series):
        for place in timeline.were_odd(each.metric.kind, each.columns):
            is_odd[line, place] = True
    leeways = [each.metric.leeway for each in series]
    headroom, gross = np.array([(leeway.headroom, leeway.gross) for leeway in leeways]).T
    headroom *= 1 + _SHORT_HISTORY / np.maximum(1, np.isfinite(errors).sum(axis=1))
    typical = _MOST_TYPICAL_ERRORS * np.nan_to_num(quantile(np.abs(errors), _TYPICAL_ERROR))

    # Odd batches in a row are one event.
    is_echo = np.zeros_like(is_odd)
    is_echo[:, 1:] = is_odd[:, 1:] & is_odd[:, :-1]

    def reach(outward: Floats) -> Floats:
        counting = np.where(is_echo, np.nan, np.maximum(outward, -_OTHER_SIDE * outward))
        once = np.minimum(headroom * _largest(np.where(is_odd, np.nan, counting)), typical)
        return np.minimum(np.maximum(once, headroom * _largest(counting, 2)), np.maximum(gross, typical))

    today, worst_fall = forecasts.expected[:, -1], _largest(-errors)
    room = today - np.array([each.metric.limit for each in series])
    short_of_limit = np.where(
        room > _CLEAR_OF_LIMIT * worst_fall, worst_fall + _TOWARDS_LIMIT * (room - worst_fall), np.inf
    )
    below = np.maximum(np.minimum(reach(-errors), short_of_limit), [leeway.floor for leeway in leeways])
    above = np.maximum(reach(errors), [leeway.rise_floor or leeway.floor for leeway in leeways])
    is_learning = np.array([timeline.is_learning(each.places) and not each.before for each in series])
    below, above = (np.where(is_learning, np.maximum(side, gross), side) for side in (below, above))

    low, high = today - below, today + above
    if timeline.window.rolls:
        # After odd batches in a row, both where the metric is now and where it was may come next.
        now = today + median(last_of(errors, RECENT))
        was = last_of(np.where(is_odd, np.nan, readings[:, :-1]), 1)[:, 0]
        was_just_odd = is_odd[:, -RECENT:].any(axis=1)
        for level in (now, np.where(was_just_odd, was, np.nan)):
            low, high = np.where(level < low, level - below, low), np.where(level > high, level + above, high)
        # A share that has been away for a while may always return.
        usual = np.where([each.metric.unit == "share" for each in series], median(readings[:, :-1]), np.nan)
        low, high = np.fmin(low, usual), np.fmax(high, usual)
    return Bands(readings, forecasts, below, above, low, high)


def stack(series: list[Series], timeline: Timeline) -> tuple[Floats, Mask]:
    """The readings, and which of them are from batches that are large enough to count."""
    readings, sizes = np.full((2, len(series), len(timeline.batches)), np.nan)
    renewed: dict[int, list[int]] = {}
    for line, each in enumerate(series):
        for spell in filter(None, (each.before, each)):
            readings[line][spell.places], sizes[line][spell.places] = spell.metric.scaled, spell.metric.sizes
        if each.before:
            read = each.places[:-1][np.isfinite(each.metric.scaled[:-1])]
            if len(read):
                renewed.setdefault(int(read[0]), []).append(line)
            else:
                readings[line] = np.nan
    counted = sizes >= _SMALLEST_COUNTED_SIZE * median(sizes[:, :-1])[:, None]
    # Readings from before a lasting change move to the new level, so that they still tell how much it varies.
    for place, lines in renewed.items():
        until = slice(place + 1)
        seasons = [season.until(place) for season in timeline.seasons]
        old = forecast(
            readings[lines, until], counted[lines, until], timeline.positions[until], seasons, follow=True
        )
        readings[lines, :place] += (readings[lines, place] - old.expected[:, -1])[:, None]
    return readings, counted


def _largest(values: Floats, rank: int = 1) -> Floats:
    """Each line's largest, or second largest; 0 if there is none above that."""
    padded = np.hstack([np.nan_to_num(values), np.zeros((len(values), rank))])
    return np.partition(padded, -rank, axis=1)[:, -rank]
