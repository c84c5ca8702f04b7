"""The signals of a batch against a window. A metric fires if it has left its band, and not by chance."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import ClassVar

import numpy as np
from msgspec import Struct

from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.layout import Pair
from dc_dask.signals.bands import Bands, draw_bands
from dc_dask.signals.findings import Change, Finding, Trace
from dc_dask.signals.forecasts import RECENT
from dc_dask.signals.judge import Outcome, Signal, Terms
from dc_dask.signals.metrics import Metric, Side
from dc_dask.signals.series import Readings, Series
from dc_dask.signals.window import Timeline
from dc_dask.signals.window_kernels import window_kernels
from dc_dask.stats import fisher
from dc_dask.stats.arrays import Floats, Mask

# Today's batch must differ from the whole window, from the recent batches, or from those of a season.
# The whole window is the largest of these pools, and gets this part of the level.
_WHOLE_WINDOW = 0.8
_TRACED_BATCHES = 90


def window_signals(timeline: Timeline, readings: Readings) -> list[Signal]:
    series = [each for each in readings.series if len(each.places) > 1]
    if not series:
        return []
    bands = draw_bands(series, timeline)
    signals = [
        BandSignal(
            name=each.name,
            columns=each.columns,
            family=each.metric.family,
            is_telling=each.metric.is_telling,
            series=each,
            timeline=timeline,
            bands=bands,
            line=line,
        )
        for line, each in enumerate(series)
        if math.isfinite(bands.forecasts.expected[line, -1])
    ]
    return [*signals, *window_kernels(timeline, readings.calendar)]


class _Pool(Struct, frozen=True):
    """Past batches as the reference of Fisher's test, with the logarithm of their part of the level."""

    hits: float
    trials: float
    bad: float
    exposed: float
    log_part: float


class BandSignal(Signal, frozen=True, kw_only=True):
    """Its statistic and threshold are in the metric's own unit."""

    series: Series
    timeline: Timeline
    bands: Bands
    line: int

    type: ClassVar[str] = "band"

    @property
    def metric(self) -> Metric:
        return self.series.metric

    @property
    def today(self) -> list[float]:
        """The reading, the forecast, and the band's two ends."""
        return self.metric.unscaled(self.bands.today[self.line]).tolist()

    def run(self, terms: Terms) -> Outcome:
        metric, (reading, expected, low, high) = self.metric, self.today
        side = metric.side
        if side == Side.BOTH:
            side = Side.FALL if reading < expected else Side.RISE
        edge, rows = high if side == Side.RISE else low, self.timeline.rows[-1]
        share, count = terms.settings.share_for(self.columns), terms.settings.rows or 0
        level = self.log_level(terms.level)
        pvalue, changed = 1.0, 0.0
        is_outside = reading > edge if side == Side.RISE else reading < edge
        if is_outside and metric.is_beyond(side, edge, math.floor(share * rows + count + 1e-9)):
            found, changed = self._test(side, share, count, level)
            pvalue = math.exp(found - level) * terms.level
        return Outcome(
            statistic=0.0 if math.isnan(reading) else reading,
            threshold=edge,
            pvalue=pvalue,
            changed_share=changed,
            tolerance=max(share, count / max(rows, 1)),
            finding=self._finding,
            allowance=abs(edge - expected) if metric.unit == "share" and not changed else 0.0,
            detectable=self._detectable(share, count, level) if metric.sees_foreign_rows else None,
        )

    def log_level(self, level: float) -> float:
        return math.log(level / self.metric.rivals / (2 if self.metric.side == Side.BOTH else 1))

    def _test(self, side: Side, share: float, count: int, level: float) -> tuple[float, float]:
        """The logarithm of the p-value against the most telling pool, and the share of rows that changed."""
        reading, expected, _, _ = self.today
        if self.metric.rows(side) is None:
            return -math.inf, abs(reading - expected) / max(reading, expected)
        today, *pools = self._pools(side, share, count)
        tails = [
            fisher.rise_tail(today.hits, today.trials, pool.hits, pool.trials, today.bad, pool.bad)
            - pool.log_part
            for pool in pools
        ]
        pool = pools[int(np.argmin(tails))]
        turned = today.exposed / today.trials
        changed = fisher.risen_share(
            np.array([today.hits]),
            today.trials,
            np.array([pool.hits]),
            pool.trials,
            pool.exposed / turned,
            level + pool.log_part,
        )
        return min(tails), changed / turned

    def _pools(self, side: Side, share: float, count: int) -> Iterator[_Pool]:
        """Today's batch first, and then the whole window. Hits are rounded against a finding."""
        counts, places = self.metric.rows(side), self.series.places
        assert counts is not None
        exposure = np.full(len(places), counts.exposure)
        exposed = exposure * self.timeline.rows[places]

        def pool(members: Mask, hits: float, part: float) -> _Pool:
            turnable = exposed[members].sum()
            bad = share * turnable + count * exposure[members].max()
            return _Pool(hits, np.ceil(counts.trials[members].sum() - 1e-9), bad, turnable, math.log(part))

        def past_pools(choices: list[Mask], part: float) -> Iterator[_Pool]:
            for members in filter(np.any, choices):
                yield pool(members, np.ceil(counts.hits[members].sum() - 1e-9), part / len(choices))

        is_today = places == places[-1]
        is_past = np.isfinite(self.metric.scaled) & ~is_today
        yield pool(is_today, np.floor(counts.hits[-1] + 1e-9), 1.0)
        yield from past_pools([is_past], _WHOLE_WINDOW)
        others = [is_past & (is_past[::-1].cumsum()[::-1] <= RECENT)]
        others += [is_past & (season.groups[places] == season.groups[-1]) for season in self.timeline.seasons]
        yield from past_pools(others, 1 - _WHOLE_WINDOW)

    def _detectable(self, share: float, count: int, level: float) -> float:
        _, expected, _, high = self.today
        today, pool = islice(self._pools(Side.RISE, share, count), 2)
        if not today.trials:
            return math.inf
        rate = fisher.firing_rate(
            today.trials, pool.hits, pool.trials, today.bad, pool.bad, level + pool.log_part
        )
        needed = self.metric.coarsened(max(rate, high + today.bad / today.trials))
        return (
            (needed - expected) / max(1 - expected, 1e-12) * today.trials / self.timeline.rows[-1]
            if needed <= 1
            else math.inf
        )

    def _finding(self) -> Finding:
        metric, (reading, expected, low, high) = self.metric, self.today
        season = self.bands.forecasts.season[self.line]
        change = Change(
            metric.says,
            expected,
            reading,
            metric.unit,
            metric.value,
            usual=(
                max(low, metric.lowest) if Side.FALL in metric.side else None,
                min(high, metric.highest) if Side.RISE in metric.side else None,
            ),
            season=self.timeline.seasons[season].name if season >= 0 else None,
            trace=self._trace(),
        )
        return finding_of(self.series, self.timeline, change)

    def _trace(self) -> Trace:
        bands, line = self.bands, self.line
        shown = self.series.places[-_TRACED_BATCHES:]
        shown = shown[np.isfinite(bands.readings[line, shown] - bands.forecasts.expected[line, shown])]
        expected: Floats = bands.forecasts.expected[line, shown[:-1]]
        lines = (
            bands.readings[line, shown],
            np.r_[expected - bands.below[line], bands.low[line]],
            np.r_[expected + bands.above[line], bands.high[line]],
        )
        ids = [self.timeline.batches[place].id for place in shown]
        bounds = self.metric.lowest, self.metric.highest
        return Trace(ids, *(self.metric.unscaled(each).clip(*bounds).tolist() for each in lines))


def finding_of(series: Series, timeline: Timeline, change: Change) -> Finding:
    if isinstance(series.subject, ChannelKey) and series.metric.kind == "relationship":
        subject = series.subject if series.subject.aspect else None  # a lag, or nulls that have come apart
        return Finding("relationship", series.columns, signal=series.name, change=change, subject=subject)
    if isinstance(series.subject, ChannelKey):
        return Finding.of_channel(timeline.layout, series.subject, series.metric.kind, series.name, change)
    if isinstance(series.subject, Pair):
        return Finding.of_pair(series.subject, series.name, change)
    return Finding(series.metric.kind, series.columns, signal=series.name, change=change)
