"""The time from one column to another, such as from an order to its shipping."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dc_dask.cells.times import DAY
from dc_dask.measures.channels import ChannelKey, NumberChannel
from dc_dask.measures.cuts import duration_channel
from dc_dask.measures.measure import Measure
from dc_dask.stats.arrays import Floats

_FEWEST_ROWS = 20
_MOST_COLUMNS = 30
# Two times belong together if their lag varies far less than they do, or if one follows the other soon.
_TIED_SPREAD = 0.5
_SOON = 31 * DAY
_NEARLY_ALL = 0.95
_COARSER = 5


class Lag(Struct, frozen=True):
    """Its channel is an aspect of the later column."""

    channel: NumberChannel
    since: str

    @property
    def columns(self) -> tuple[str, str]:
        return self.channel.key.column, self.since

    def read(self, seconds: Mapping[str, Floats]) -> Floats:
        return _between(*(seconds[name] for name in self.columns))


def choose_lags(measures: list[Measure], seconds: Mapping[str, Floats]) -> list[Lag]:
    """For each column of times, the lag that varies least among those to the columns before it."""
    lags, measures = [], measures[:_MOST_COLUMNS]
    for place, measure in enumerate(measures):
        own = seconds[measure.name]
        spreads = {other: _lag_spread(own, seconds[measures[other].name]) for other in range(place)}
        if (best := min(spreads, key=spreads.__getitem__, default=None)) is None or np.isinf(spreads[best]):
            continue
        later, earlier = measure, measures[best]
        if np.nanmedian(_between(own, seconds[earlier.name])) < 0:
            later, earlier = earlier, later
        key = ChannelKey(later.name, f"time since {earlier.name}")
        channel = duration_channel(key, _between(seconds[later.name], seconds[earlier.name]), later.private)
        lags.append(Lag(replace(channel, has_kernel=False), earlier.name))
    return lags


def _between(later: Floats, earlier: Floats) -> Floats:
    are_times = np.isfinite(later) & np.isfinite(earlier)
    return np.subtract(later, earlier, out=np.full(len(later), np.nan), where=are_times)


def _lag_spread(first: Floats, second: Floats) -> float:
    """Infinite if the lag would not be the same from batch to batch."""
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < _FEWEST_ROWS:
        return np.inf
    first, second = first[both], second[both]
    lags = first - second
    spread, *own = (float(np.ptp(np.quantile(each, [0.1, 0.9]))) for each in (lags, first, second))
    instants = [np.unique(each) for each in (first, second)]
    fine, coarse = sorted(float(np.median(np.diff(each))) if len(each) > 1 else np.inf for each in instants)
    # The lag to a time's own date, or to the stamp of its load, only mirrors the time itself.
    if coarse > _COARSER * fine and spread < 2 * coarse:
        return np.inf
    follows = (
        max(np.mean(lags >= 0), np.mean(lags <= 0)) > _NEARLY_ALL and np.quantile(np.abs(lags), 0.9) <= _SOON
    )
    both_vary = min(map(len, instants)) >= _FEWEST_ROWS
    return spread if spread < _TIED_SPREAD * min(own) or (follows and both_vary) else np.inf
