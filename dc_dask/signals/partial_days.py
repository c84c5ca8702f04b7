"""How much the aspects of times differ between good tables, for a reference that has no past batches."""

import numpy as np

from dc_dask.cells.times import DAY
from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.times import TIME_OF_DAY
from dc_dask.signals.reference import Comparison
from dc_dask.signals.tracks import RANGE_END, RANGE_START
from dc_dask.summaries import keys
from dc_dask.summaries.profile import Quantiles

# Times come in clusters, and weekdays have habits of their own.
_ALWAYS = 0.1
# A table that starts or ends within a day has up to this much of a day's rows too many at some hours.
_PART_OF_A_DAY = 0.25
# A batch that spans less than this much of the usual hours can't be held against them.
_FEWEST_HOURS = 0.75


def natural_variation(comparison: Comparison, key: ChannelKey) -> float:
    """The share of rows that may differ in this channel. 1 if it can't be judged."""
    measure = comparison.layout.by_name[key.column]
    if measure.kind != "time" or not key.aspect:
        return 0.0
    if key.aspect != TIME_OF_DAY:
        return _ALWAYS
    own, before = measure.channels[0].key, comparison.tested.states
    if comparison.sides(key)[0].levels.max() > (1 - _ALWAYS) * comparison.reference.rows:  # dates
        return _ALWAYS
    times, batch = comparison.batch.states[keys.histogram(own)], 0.0
    if len(times.counts):
        batch = _span(Quantiles.of(times, private=False), 0.0)
    # A private column has no quantiles, and is taken for the least favourable one.
    if batch < _FEWEST_HOURS * _span(before.get(keys.quantiles(key)), DAY):
        return 1.0
    spans = np.array([batch, _span(before.get(keys.quantiles(own)), 2 * DAY)])
    return _ALWAYS + float((_PART_OF_A_DAY / np.maximum(1, spans / DAY)).sum())


def _span(quantiles: Quantiles | None, otherwise: float) -> float:
    return float(quantiles.highs[RANGE_END] - quantiles.lows[RANGE_START]) if quantiles else otherwise
