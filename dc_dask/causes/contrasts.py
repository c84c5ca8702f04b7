"""A channel as it usually is and as it is today, in the same terms for a reference and for a window."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dc_dask.causes.candidates import Candidate, candidates_of
from dc_dask.measures.channels import (
    FIRST_UNSEEN,
    IS_INVALID,
    IS_NULL,
    ChannelKey,
    LabelChannel,
    NumberChannel,
)
from dc_dask.measures.layout import Layout, Pair
from dc_dask.signals.calendar import AGREEING_SHARE
from dc_dask.signals.forecasts import RECENT
from dc_dask.signals.reference import Comparison, Side
from dc_dask.signals.tracks import COMMON_SHARE, RANGE_END, RANGE_START, Track
from dc_dask.signals.window import Timeline
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import FIRST_VALUE
from dc_dask.summaries import keys
from dc_dask.summaries.criteria import AnyCriterion, HasLevelFrom, IsNoneOf
from dc_dask.summaries.profile import RANKS, Quantiles
from dc_dask.summaries.states import Counts, Histogram
from dc_dask.summaries.summarizing import Cell, number_ids
from dc_dask.summaries.summary import Summary

# A value is steady if this part of the past batches had it.
_STEADY = 0.8
# Beyond so many known labels, the criterion that lists them would bloat a history.
_MOST_LISTED = 2000


class Move(NamedTuple):
    before: float
    after: float


class Novelty(NamedTuple):
    """The rows with labels that are new, and their share."""

    criterion: AnyCriterion
    share: Move


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """`nulls` and `invalid` are shares of all rows, and the others of the rows that hold a value.

    `values` has the common ones by their ids, `texts` those that may be shown, and `steady` those that nearly
    every past batch had. `usual` quantiles are at `RANKS`, and `span` is what they have ever covered.
    """

    channel: NumberChannel | LabelChannel
    rows: int
    nulls: Move
    invalid: Move
    values: dict[int, Move] = field(default_factory=dict)
    texts: dict[int, str] = field(default_factory=dict)
    steady: set[int] = field(default_factory=set)
    novelty: Novelty | None = None
    decimals: Move | None = None
    usual: Floats | None = None
    span: tuple[float, float] = (0.0, 0.0)
    histogram: Histogram | None = None

    @property
    def key(self) -> ChannelKey:
        return self.channel.key

    @property
    def holds(self) -> str:
        return self.channel.holds if isinstance(self.channel, NumberChannel) else "labels"

    @property
    def present(self) -> float:
        """Today's share of rows that hold a sound value."""
        return 1 - self.nulls.after - self.invalid.after

    @cached_property
    def today(self) -> Floats | None:
        if self.histogram is None or not len(self.histogram.counts):
            return None
        bins = self.histogram.bins_at(RANKS)
        return self.histogram.lows[bins] / 2 + self.histogram.highs[bins] / 2

    def share_up_to(self, last: float) -> float:
        """Of today's numbers, the share that is surely no larger."""
        assert self.histogram
        at, running = self.histogram.highs.searchsorted(last, "right"), self._running
        return running.item(at) / running.item(-1)

    def share_from(self, first: float) -> float:
        assert self.histogram
        at, running = self.histogram.lows.searchsorted(first), self._running
        return (running.item(-1) - running.item(at)) / running.item(-1)

    @cached_property
    def _running(self) -> NDArray[np.int64]:
        """The rows before each bin of the histogram, and then all."""
        assert self.histogram
        return np.concatenate([[0], self.histogram.counts.cumsum()])


class Past(ABC):
    def __init__(self, layout: Layout, batch: Summary) -> None:
        self.layout, self.batch = layout, batch
        self.contrast = cache(self._contrast)
        self._measured = set(map(frozenset, layout.pairs))

    @cached_property
    def candidates(self) -> list[Candidate]:
        return candidates_of(self.layout, self.batch)

    def table(self, pair: Pair) -> Floats | None:
        """The usual rows by the groups of two channels, if the layout has that pair."""
        return self._table(pair) if frozenset(pair) in self._measured else None

    @abstractmethod
    def _table(self, pair: Pair) -> Floats | None: ...

    @abstractmethod
    def _contrast(self, key: ChannelKey) -> Contrast | None: ...


class PastReference(Past):
    def __init__(self, comparison: Comparison) -> None:
        super().__init__(comparison.layout, comparison.batch)
        self._comparison = comparison

    def _table(self, pair: Pair) -> Floats:
        return self._comparison.table(pair)

    def _contrast(self, key: ChannelKey) -> Contrast | None:
        channel, (before, after) = self.layout.channels[key], self._comparison.sides(key)
        nulls, invalid = (Move(before.share(event), after.share(event)) for event in (IS_NULL, IS_INVALID))
        if isinstance(channel, LabelChannel):
            unseen = Move(*(_share_of_values(side, FIRST_UNSEEN) for side in (before, after)))
            values = _label_moves(before.counts, after.counts)
            return Contrast(
                channel=channel,
                rows=after.rows,
                nulls=nulls,
                invalid=invalid,
                values=values,
                texts={
                    **(before.counts.texts if before.counts else {}),
                    **(after.counts.texts if after.counts else {}),
                },
                steady=set(values),
                novelty=Novelty(HasLevelFrom(key, FIRST_UNSEEN), unseen) if channel.events else None,
            )
        usual, histogram = _usual_quantiles(channel, before), self.batch.states.get(keys.histogram(key))
        return Contrast(
            channel=channel,
            rows=after.rows,
            nulls=nulls,
            invalid=invalid,
            values=_number_moves(usual, histogram) if usual is not None and histogram else {},
            usual=usual,
            span=(usual[RANGE_START], usual[RANGE_END]) if usual is not None else (0.0, 0.0),
            histogram=histogram,
        )


def _share_of_values(side: Side, first_level: int) -> float:
    return float(side.levels[first_level:].sum() / max(1, side.levels[FIRST_VALUE:].sum()))


def _label_moves(before: Counts | None, after: Counts | None) -> dict[int, Move]:
    if not (before and after):
        return {}
    sides = before, after
    common = np.union1d(*(side.hashes[side.counts >= COMMON_SHARE * side.total] for side in sides))
    shares = ((side.of_values(common) / max(1, side.total)).tolist() for side in sides)
    return dict(zip(common.tolist(), map(Move, *shares, strict=True), strict=True))


def _usual_quantiles(channel: NumberChannel, side: Side) -> Floats | None:
    """Times move on, so a reference's say nothing. A private column has only its cuts to tell."""
    counts = side.levels[FIRST_VALUE : FIRST_VALUE + len(channel.edges)]
    if channel.holds not in ("amounts", "durations") or not counts.any():
        return None
    if isinstance(side.numbers, Quantiles):
        return side.numbers.lows / 2 + side.numbers.highs / 2
    running = counts.cumsum()
    return channel.edges[running.searchsorted(RANKS * running[-1])]


def _number_moves(usual: Floats, histogram: Histogram) -> dict[int, Move]:
    """A reference keeps no counts of numbers, but a common one takes up several of its quantiles."""
    shares = histogram.counts / max(1, int(histogram.counts.sum()))
    common = np.flatnonzero((histogram.lows == histogram.highs) & (shares >= COMMON_SHARE))
    if not len(common):
        return {}
    values, weights = histogram.lows[common], np.gradient(RANKS)
    before = np.isclose(usual, values[:, None], rtol=1e-3, atol=0) @ weights
    return {
        value: Move(was, now)
        for value, was, now in zip(
            number_ids(values).tolist(), before.tolist(), shares[common].tolist(), strict=True
        )
    }


class PastWindow(Past):
    def __init__(self, timeline: Timeline, batch: Summary, calendar: Collection[str]) -> None:
        super().__init__(timeline.layout, batch)
        self._timeline, self._calendar = timeline, calendar

    def _table(self, pair: Pair) -> Floats | None:
        timeline = self._timeline
        spells = timeline.spells("relationship", pair.columns, keys.CONTENTS)
        profiles = [timeline.batches[place].profile for place in spells[-1][:-1]] if spells else []
        stored = {keys.table(pair), keys.table(Pair(pair.second, pair.first))}
        tables = [
            Summary(profile.rows, profile.states).table(pair)
            for profile in profiles
            if profile.edition == self.layout.edition and not stored.isdisjoint(profile.states)
        ]
        return np.sum(tables, axis=0) if tables else None

    def _contrast(self, key: ChannelKey) -> Contrast | None:
        spells = self._timeline.spells("values", (key.column,), keys.cells(key))
        if not spells or len(spells[-1]) < 2:
            return None
        channel = self.layout.channels[key]
        track = Track(self._timeline, channel, spells[-1])
        origin = self._timeline.origins[-1] if track.holds == "seconds" else 0.0
        values = {} if not track.has_values else self._moves(track)
        amounts = track.present - track.cells(Cell.ZERO)
        has_quantiles = track.has_quantiles and np.isfinite(origin)
        contrast = Contrast(
            channel=channel,
            rows=self.batch.rows,
            nulls=self._move(track.cells(Cell.NULL), track.rows),
            invalid=self._move(track.cells(Cell.INVALID), track.rows),
            values=values,
            texts={value: text for counts in track.counts for value, text in counts.texts.items()},
            steady=_steady(track) if values else set(),
            novelty=self._novelty(track) if track.is_label else None,
            decimals=self._move(track.cells(Cell.FRACTION), amounts) if track.has_amounts else None,
            usual=track.usual_quantiles + origin if has_quantiles else None,
            span=(track.usual_range[0][-1] + origin, track.usual_range[1][-1] + origin),
            histogram=self.batch.states.get(keys.histogram(key)),
        )
        if key.column not in self._calendar:
            return contrast
        # The bulk of such a column moves on with the date, so only the few other values tell anything.
        strays = {value: move for value, move in values.items() if 0 < move.after <= 1 - AGREEING_SHARE}
        return replace(contrast, values=strays, steady=set(), novelty=None, usual=None)

    def _move(self, hits: Floats, trials: Floats) -> Move:
        shares = hits / np.maximum(trials, 1)
        return Move(float(np.median(self._recent(shares[:-1]))), float(shares[-1]))

    def _moves(self, track: Track) -> dict[int, Move]:
        shares = track.shares
        before = self._recent(shares[:-1]).mean(axis=0)
        return dict(
            zip(
                track.values.hashes.tolist(),
                map(Move, before.tolist(), shares[-1].tolist(), strict=True),
                strict=True,
            )
        )

    def _novelty(self, track: Track) -> Novelty | None:
        known = np.unique(np.concatenate([counts.hashes for counts in track.counts[:-1]]))
        if track.values.unlisted[:-1].any() or len(known) > _MOST_LISTED:
            return None
        today = track.counts[-1]
        is_known = np.isin(today.hashes, known, kind="sort")
        unseen = np.r_[0, track.values.first_seen[1:-1], today.total - today.counts[is_known].sum()]
        return Novelty(IsNoneOf(track.channel.key, known.tolist()), self._move(unseen, track.present))

    def _recent(self, past: Floats) -> Floats:
        return past[-RECENT:] if self._timeline.window.rolls else past


def _steady(track: Track) -> set[int]:
    return set(track.values.hashes[(track.values.rows[:-1] > 0).mean(axis=0) >= _STEADY].tolist())
