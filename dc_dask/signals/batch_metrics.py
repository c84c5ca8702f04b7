"""The metrics of a batch as a whole, and of pairs of its columns."""

import numpy as np
from msgspec.structs import replace

from dc_dask.measures.channels import LabelChannel
from dc_dask.measures.layout import Link, Pair
from dc_dask.signals.forecasts import median
from dc_dask.signals.judge import Family
from dc_dask.signals.metrics import FAULT, Leeway, Metric, Share, Side, Size
from dc_dask.signals.window import Places, Timeline
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import GROUPS, INVALID, NULL, scramble
from dc_dask.summaries import keys
from dc_dask.summaries.summary import Summary

# On the logarithm of the count: a table that never varied may lose 3% of its rows, or gain 10%.
_SIZE = Leeway(headroom=1.5, floor=0.03, rise_floor=0.1, gross=np.log(5))
_LINK = Leeway(headroom=1.5, floor=0.1, gross=0.6)
_REPEATS = Leeway(headroom=1.5, floor=0.11, gross=0.5)
_STALE = Leeway(headroom=1.5, floor=0.3, gross=1.2)
# A reference that shows no repeat may still expect this many.
_UNSEEN_REPEATS = 5
# Fewer distinct rows than these may well come again by chance.
_FEWEST_DISTINCT_ROWS = 20


def size(timeline: Timeline, places: Places) -> Metric:
    counts = timeline.rows[places]
    return Size(
        name="rows", kind="volume", says="{after} rows", leeway=_SIZE, counts=counts, tells_broken=True
    )


def repeats(identity: tuple[str, ...], timeline: Timeline, places: Places) -> Metric:
    hits, trials, coverage = timeline.sums(keys.repeats(identity), places).T
    rows = timeline.rows[places]
    if not timeline.layout.for_window:
        # By chance alone, a batch that is twice as large has up to twice the share of repeats.
        growth = np.maximum(1, rows[-1] / rows)
        hits = hits * growth + _UNSEEN_REPEATS * (growth - 1)
    return Share(
        name="duplicates",
        kind="duplicates",
        says=f"{{after}} of rows repeat {'the value of another' if identity else 'another'}",
        leeway=_REPEATS,
        side=Side.RISE,
        hits=np.minimum(hits, trials),
        trials=trials,
        exposure=coverage,
        tells_broken=True,
    )


def twins(identity: tuple[str, ...], timeline: Timeline, places: Places) -> Metric:
    """Counts each distinct row once, and so sees a doubled load even where some rows often come in bulk."""
    hits, trials, coverage = timeline.sums(keys.twins(identity), places).T
    return Share(
        name="twins",
        kind="duplicates",
        says=f"{{after}} of distinct {'values' if identity else 'rows'} come more than once",
        leeway=_REPEATS,
        family=Family.FAULTS,
        side=Side.RISE,
        hits=hits,
        trials=trials,
        exposure=coverage,
    )


def stale_rows(timeline: Timeline, places: Places) -> Metric:
    """The largest share of a batch's distinct rows that one earlier batch had, as often each."""
    samples = timeline.states(keys.CONTENTS, places)
    sizes = np.array([len(sample.hashes) for sample in samples], np.float64)
    rows = scramble(np.concatenate([sample.hashes + sample.counts.astype(np.uint64) for sample in samples]))
    _, row, batches_with = np.unique(rows, return_inverse=True, return_counts=True)
    batch, is_shared = np.repeat(np.arange(len(samples)), sizes.astype(int)), batches_with > 1
    has = np.zeros((len(samples), is_shared.sum()), np.float32)
    has[batch[is_shared[row]], is_shared.cumsum()[row[is_shared[row]]] - 1] = 1
    shared = np.tril(has @ has.T, -1)
    hits = np.where(sizes >= _FEWEST_DISTINCT_ROWS, shared.max(axis=1), np.nan)
    hits[0] = np.nan
    earlier = timeline.batches[places[len(places) - 1 - int(shared[-1, ::-1].argmax())]]
    return Share(
        name="stale",
        kind="stale",
        says="{after} of rows are those of an earlier batch[, {value}], apart from any times and identifiers",
        leeway=_STALE,
        side=Side.RISE,
        value=earlier.id,
        hits=hits,
        trials=sizes,
        exposure=sizes / timeline.rows[places],
        tells_broken=True,
    )


def relationship(link: Link, timeline: Timeline, places: Places) -> Metric:
    hits, trials, exposed = timeline.sums(keys.signs(link), places).T
    says, least = "weakened: rows that are alike in the first are alike in the second", 1 / 2
    if isinstance(timeline.layout.channels[link.pair.second], LabelChannel):  # many labels are seldom alike
        least = min(least, hits[:-1].sum() / max(1, trials[:-1].sum()) / 2)
    if link.test == "order":
        together = hits[:-1].sum() >= trials[:-1].sum() / 2
        hits = hits if together else trials - hits
        says = f"weakened: they move {'together' if together else 'opposite ways'}"
    return Share(
        name="relationship",
        kind="relationship",
        says=says + " {after} of the time",
        leeway=_LINK,
        family=Family.LINKS,
        side=Side.FALL,
        least=least,
        tells_broken=True,
        hits=hits,
        trials=trials,
        exposure=exposed / timeline.rows[places],
    )


def lone_nulls(link: Pair, timeline: Timeline, places: Places) -> Metric:
    """They are the pair's fault, and not the first column's, if the second has as many of its own today."""
    tables = np.array([_table(timeline, place, link) for place in places.tolist()])
    rows = timeline.rows[places]
    own, partners = tables[:, NULL, INVALID:].sum(axis=1), tables[:, INVALID:, NULL].sum(axis=1)
    rises = [lone[-1] / rows[-1] - median(lone / rows) for lone in (own, partners)]
    metric = Share(
        name=f"nulls where {link.second.column} has a value",
        kind="nulls",
        says="{after} of rows are null where {value} has a value",
        leeway=FAULT,
        side=Side.RISE,
        value=link.second.column,
        hits=own,
        trials=rows,
    )
    if rises[1] >= rises[0] / 2 > 0:
        return replace(metric, kind="relationship", says="changed: in {after} of rows only the first is null")
    return metric


def _table(timeline: Timeline, place: int, pair: Pair) -> Floats:
    profile = timeline.batches[place].profile
    if profile.edition != timeline.layout.edition:
        return np.full((GROUPS, GROUPS), np.nan)
    return Summary(profile.rows, profile.states).table(pair)
