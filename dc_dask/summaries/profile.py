"""A profile is the small remnant of a batch's summary that a window keeps. It holds no rows."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from msgspec import Struct

from dc_dask.measures.channels import ChannelKey, LabelChannel
from dc_dask.measures.layout import Layout
from dc_dask.stats import signs
from dc_dask.stats.arrays import Floats
from dc_dask.summaries import keys
from dc_dask.summaries.rows import SAMPLED_ROWS
from dc_dask.summaries.segments import segment_profile
from dc_dask.summaries.states import (
    FEWEST_ROWS_TO_SHOW,
    SMALLEST_SHARE_TO_SHOW,
    Counts,
    Distinct,
    Histogram,
    Sum,
    is_small,
)
from dc_dask.summaries.summary import Summary

_TAIL = np.r_[np.arange(1, 13) / 2, 7, 8, 9] / 100
RANKS = np.r_[_TAIL, np.arange(4, 37) / 40, 1 - _TAIL[::-1]]
MEDIAN = len(RANKS) // 2
KEPT_LABELS = 256
KEPT_NUMBERS = 96
# Quantiles are rounded outwards to this part of their spread, so that a long number is not stored whole.
_PRECISION, _PRIVATE_PRECISION = 1e-3, 1e-1
_BATCHES_COUNTED = 3
_CACHED_LINES = 64  # a column's signs take 50 kB, and serve several links
_SURE = 3  # standard errors


def rank_of(share: float) -> int:
    return int(np.abs(RANKS - share).argmin())


class Quantiles(Struct, frozen=True, tag="quantiles"):
    """At each of `RANKS`, the number lies between its low and its high."""

    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, histogram: Histogram, private: bool) -> Quantiles:
        bins = histogram.bins_at(RANKS)
        lows, highs = histogram.lows[bins].clip(-1e300, 1e300), histogram.highs[bins].clip(-1e300, 1e300)
        inner = highs[-len(_TAIL) - 1] - lows[len(_TAIL)] or highs[-1] - lows[0]
        if not (inner or private):  # all rows share one value
            return cls(lows, highs)
        size = inner or abs(lows[0]) if private else np.minimum(inner, np.abs(lows))
        step = 10 ** np.floor(np.log10(size * (_PRIVATE_PRECISION if private else _PRECISION) + 1e-200))
        with np.errstate(over="ignore"):
            low_steps, high_steps = np.floor((lows / step).round(6)), np.ceil((highs / step).round(6))
        return cls(
            np.where(np.isinf(low_steps), lows, low_steps * step),
            np.where(np.isinf(high_steps), highs, high_steps * step),
        )


class Profile(Struct, frozen=True):
    """States by their keys. Those that rest on a layout's cuts are of its `edition`."""

    rows: int
    edition: int
    states: dict[str, Sum | Counts | Quantiles | Distinct]

    @classmethod
    def of(cls, summary: Summary, layout: Layout, earlier: Sequence[Profile] = ()) -> Profile:
        """A value's rows in the last few `earlier` profiles count towards those that let it be shown."""
        found = summary.states
        layout = layout.without_columns(summary.heading.missing) if summary.heading.missing else layout
        states: dict[str, Sum | Counts | Quantiles | Distinct] = {}
        for identity in layout.identities:
            if (sample := found.get(keys.sample(identity))) and sample.total:
                states[keys.repeats(identity)] = Sum(_repeats(sample))
                twins = np.count_nonzero(sample.counts > 1), len(sample.hashes), sample.coverage
                states[keys.twins(identity)] = Sum(np.array(twins))
        states |= segment_profile(found, layout)
        if pooled := found.get(keys.POOLED):
            states[keys.POOLED] = Sum(pooled.counts.max(initial=0, keepdims=True))
        if keys.sample(()) not in found:
            return cls(summary.rows, layout.edition, states)
        states |= {key: state.compact() for key, state in summary.sums().items()}
        states |= _link_signs(found[keys.sample(())], summary.rows, layout)
        states[keys.CONTENTS] = found[keys.CONTENTS]
        for key, channel in layout.channels.items():
            if not channel.has_kernel:
                states.pop(keys.levels(key), None)
            if counts := found.get(keys.counts(key)):
                is_label, private = isinstance(channel, LabelChannel), layout.by_name[key.column].private
                kept = KEPT_LABELS if is_label else _kept_numbers(counts, private)
                before = [each.states.get(keys.counts(key)) for each in earlier[-_BATCHES_COUNTED:]]
                states[keys.counts(key)] = _shown(counts, summary.rows, kept, before)
            if (histogram := found.get(keys.histogram(key))) and len(histogram.counts):
                states[keys.quantiles(key)] = Quantiles.of(histogram, layout.by_name[key.column].private)
        return cls(summary.rows, layout.edition, states)


def _shown(counts: Counts, rows: int, kept: int, before: list[Any]) -> Counts:
    """In small batches even a regular value, such as a region with eight towns, has few rows."""
    if not is_small(rows) or not any(before):
        return counts.shown(rows, kept)
    counts = counts.trimmed(kept, SMALLEST_SHARE_TO_SHOW * rows)
    values = np.array(list(counts.texts), np.uint64)
    totals = sum((each.of_values(values) for each in before if each), counts.of_values(values))
    texts = {value: counts.texts[value] for value in values[totals >= FEWEST_ROWS_TO_SHOW].tolist()}
    return Counts(counts.hashes, counts.counts, counts.total, texts)


def _kept_numbers(counts: Counts, private: bool) -> int:
    return min(KEPT_NUMBERS, int(np.count_nonzero(counts.counts >= fewest_rows_kept(private))))


def fewest_rows_kept(private: bool) -> int:
    """A number can be worked out from its hash, so none is kept that is alone, or rare and private."""
    return FEWEST_ROWS_TO_SHOW if private else 2


def _repeats(sample: Distinct) -> Floats:
    """The rows that repeat another, out of how many, and the share of all rows that those are."""
    rows = sample.total
    share = 1 - len(sample.hashes) / sample.counts.sum()
    if sample.coverage == 1:
        return np.array([share * rows, rows, 1])
    # A row that is repeated very often can mislead the sample, but not its estimate of the distinct rows.
    distinct = len(sample.hashes) / sample.coverage / rows
    error = _SURE / math.sqrt(len(sample.hashes))
    share = np.clip(share, 1 - distinct * (1 + error), max(0.0, 1 - distinct * (1 - error)))
    return np.array([share * len(sample.hashes), len(sample.hashes), len(sample.hashes) / rows])


def _link_signs(sample: Distinct, rows: int, layout: Layout) -> dict[str, Sum]:
    """For each link its hits, its trials, and the trials that a tolerance of all rows could turn."""
    sampled = int(sample.counts.sum())
    size = min(sampled, SAMPLED_ROWS)
    spread = (np.arange(size) + 0.5) * sampled / size
    chosen = np.random.default_rng(0).permutation(sample.counts.cumsum().searchsorted(spread))

    @lru_cache(maxsize=_CACHED_LINES)
    def steps(key: ChannelKey) -> signs.Signs:
        return signs.order_signs(sample.cells[layout.linked[key]].take(chosen)[None])

    @cache
    def ranks(key: ChannelKey) -> signs.Signs:
        return signs.ranks_of(sample.cells[layout.linked[key]].take(chosen))

    # Copies of a row are sampled together, so in a part of the table they count for less.
    worth = (
        1.0 if sample.coverage == 1 else min(1.0, sampled**2 / np.square(sample.counts * 1.0).sum() / size)
    )
    exposed = size * rows * sample.coverage / sampled
    states = {}
    for link in layout.links:
        if link.test == "order":
            hits, trials = signs.in_order(*map(steps, link.pair))
        else:
            leads, follows = (isinstance(layout.channels[key], LabelChannel) for key in link.pair)
            leader, other = map(ranks, link.pair)
            hits, further, tied = signs.among_neighbours(leader, leads, other[None], np.array([follows]))
            trials = hits + further + tied
        states[keys.signs(link)] = Sum(worth * np.array([hits.item(), trials.item(), exposed]))
    return states
