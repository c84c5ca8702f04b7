"""The metrics of a column. To add one, write a function from a track to metrics and list it in `METRICS`."""

import math
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from dc_dask.cells.times import DAY
from dc_dask.measures.channels import NumberChannel
from dc_dask.signals.judge import Family
from dc_dask.signals.metrics import FAULT, MIX, Leeway, Metric, Quantile, Share, Side
from dc_dask.signals.tracks import COMMON_SHARE, Track, before_each, runner_up
from dc_dask.stats.arrays import Floats
from dc_dask.summaries.profile import MEDIAN, RANKS, rank_of
from dc_dask.summaries.summarizing import Cell

Metrics = Iterator[Metric]

_WENT = "went from {before} to {after}"
# The first batches of a window find all new, and would widen the band of what is new.
_BATCHES_SKIPPED = (3, 10)
# A value is rare in the past if it had under this part of today's share, and has vanished if the reverse.
_RARE_PART = 0.1
_WATCHED_VALUES = 6
_FEW_VALUES = 12
_NEARLY_AS_LARGE = 0.8
# Beyond the usual range by this many of its widths.
_OUTSIDE, _FAR_OUTSIDE = 0.5, 3
# Amounts crowd against zero and trail off upwards by this factor. Temperatures don't, and may cross it.
_SKEW = 1.5

_LOW, _HIGH = rank_of(0.05), rank_of(0.95)
_OTHER_QUANTILES = {
    "lower quartile": rank_of(0.25),
    "upper quartile": rank_of(0.75),
    "5th percentile": _LOW,
    "95th percentile": _HIGH,
}
# A quantile may always move by this part of the stretch that the ranks within `_AROUND` of it cover.
_LEAST_MOVE, _AROUND = 0.1, 0.2
# That stretch leaves out this share at each end.
_OUTLIERS = 0.03
# It rests on a common value if the ranks within this of it do too.
_TIED = 0.04
# So does any quantile of a flag, even one at the edge between its values.
_FLAG_VALUES = 2
# Then it may jump across this many widths of the usual range.
_JUMP = 1.5
_ROUNDING = 1e-4
_GROSS_SPREADS = 3
_GROSS_FACTOR = 5
# In parts of the batch's period.
_LEAST_TIME_MOVE = 0.25
_LEAST_DURATION_MOVE = 1800.0  # seconds
# Only a value that is all but gone has a reading, so its band needs no floor to keep small changes out.
_VANISHED = Leeway(headroom=1.5, floor=0.005, gross=FAULT.gross)
_SPAN = Leeway(headroom=2, floor=0.08, gross=0.5)
_QUARTERS = ("first", "second", "third", "last")


def nulls(track: Track) -> Metrics:
    if track.is_first:
        yield Share(
            name="nulls",
            kind="nulls",
            says="null share {moved} from {before} to {after}",
            leeway=FAULT,
            family=Family.FAULTS,
            hits=track.cells(Cell.NULL),
            trials=track.rows,
            tells_broken=True,
        )


def invalid_cells(track: Track) -> Metrics:
    if track.is_first and not track.is_label:
        yield Share(
            name="invalid",
            kind="range",
            says=f"{{after}} of {track.measure.invalid_cells}",
            leeway=FAULT,
            side=Side.RISE,
            hits=track.cells(Cell.INVALID),
            trials=track.rows,
            tells_broken=True,
            sees_foreign_rows=track.holds == "presence",
        )


def new_value(track: Track) -> Metrics:
    """The largest share of one value that was rare in the batches before, as a placeholder is."""
    if not track.has_values:
        return
    values, shares = track.values, track.shares
    # A label that was accepted once is known. A number such as -999 must come twice.
    highest = before_each(np.maximum.accumulate(shares)) if track.is_label else runner_up(shares)
    rare = np.where(highest <= _RARE_PART * shares, values.rows, 0)
    chosen = int(rare[-1].argmax())
    says = "{value} fills {after} of rows, and was rare"
    if track.is_label and not highest[-1, chosen] and not values.unlisted[:-1].any():
        says = f"new {track.noun} {{value}} in {{after}} of rows"
    yield Share(
        name="new value",
        kind="range",
        says=says,
        leeway=MIX,
        side=Side.RISE,
        value=track.text_of(chosen),
        hits=_once_remembered(rare.max(axis=1)),
        trials=track.present,
        rivals=max(1.0, track.present[-1] / max(1, rare[-1, chosen])),
    )


def median(track: Track) -> Metrics:
    if track.has_quantiles and not _follows_period(track):
        metric = _quantile(track, "median", MEDIAN)
        gross = max(metric.leeway.floor, min(metric.leeway.gross, math.log(_GROSS_FACTOR)))
        yield replace(metric, leeway=replace(metric.leeway, gross=gross), tells_broken=True, is_telling=True)


def placeholder_times(track: Track) -> Metrics:
    if isinstance(track.channel, NumberChannel) and track.holds == "seconds":
        first, last = (edge - track.timeline.origins[track.places] for edge in track.channel.edges)
        yield decades_away(track.below(first) + track.above(last), track)


def decades_away(hits: Floats, track: Track) -> Share:
    return Share(
        name="decades away",
        kind="time",
        says="{after} of times are decades from the usual ones",
        leeway=FAULT,
        side=Side.RISE,
        hits=hits,
        trials=track.present,
        is_telling=True,
        tells_broken=True,
    )


def times_in_period(track: Track) -> Metrics:
    """Where a column's times lie in the batch's period, if they mostly do lie in it."""
    if not _follows_period(track):
        return
    length, unit = _period_lengths(track), track.timeline.window.unit
    yield Share(
        name=f"outside the {unit}",
        kind="time",
        says=f"{{after}} of times lie outside the batch's {unit}",
        leeway=FAULT,
        side=Side.RISE,
        hits=track.below(0) + track.above(np.nextafter(length, 0)),
        trials=track.present,
        tells_broken=True,
    )
    for name, rank, side in (("start", _LOW, Side.RISE), ("end", _HIGH, Side.FALL)):
        says = f"times {name} about {{after}} into the {unit}"
        yield Quantile(
            name=name,
            kind="time",
            says=says,
            side=side,
            leeway=_SPAN,
            track=track,
            rank=rank,
            width=length[-1],
            least=track.usual_quantiles[MEDIAN] if side == Side.FALL else None,
        )
    cuts = [np.nextafter(part * length, -np.inf) for part in np.linspace(0, 1, len(_QUARTERS) + 1)]
    before_cuts = [(track.below(cut) + track.present - track.above(cut)) / 2 for cut in cuts]
    for name, hits in zip(_QUARTERS, np.diff(before_cuts, axis=0), strict=True):
        says = f"share of times in the {name} quarter of the {unit} {_WENT}"
        yield Share(
            name=f"{name} quarter", kind="time", says=says, leeway=MIX, hits=hits, trials=track.present
        )


def out_of_range(track: Track) -> Metrics:
    if not track.has_quantiles:
        return
    low, high = track.usual_range
    width = np.maximum(
        high - low, _period_lengths(track) if track.holds == "seconds" else _ROUNDING * np.abs(high)
    )

    def outside(words: str, widths: float) -> Share:
        hits = track.below(low - widths * width) + track.above(high + widths * width)
        return Share(
            name=f"{words} the range",
            kind="range",
            says=f"{{after}} of rows are {words} the usual range",
            leeway=MIX,
            side=Side.RISE,
            hits=_once_remembered(np.where(np.isfinite(width), hits, np.nan)),
            trials=track.present,
            in_steps=True,
        )

    yield replace(
        outside("far outside", _FAR_OUTSIDE), leeway=FAULT, family=Family.FAULTS, sees_foreign_rows=True
    )
    yield outside("outside", _OUTSIDE)


def negative_amounts(track: Track) -> Metrics:
    if not track.has_amounts:
        return
    low, middle, high = track.usual_quantiles[[_LOW, MEDIAN, _HIGH]]
    if high - middle >= _SKEW * (middle - low) and track.usual_range[0][-1] >= 0:
        yield Share(
            name="negative",
            kind="range",
            says=f"share of negative numbers {_WENT}",
            leeway=FAULT,
            side=Side.RISE,
            hits=track.cells(Cell.NEGATIVE),
            trials=track.present,
        )


def zeros(track: Track) -> Metrics:
    if track.has_amounts:
        hits = track.cells(Cell.ZERO)
        are_rare = np.median(hits[:-1] / track.rows[:-1]) < COMMON_SHARE
        yield Share(
            name="zeros",
            kind="values",
            says=f"share of 0 {_WENT}",
            leeway=replace(FAULT, gross=MIX.gross),
            hits=hits,
            trials=track.present,
            tells_broken=bool(are_rare),
        )


def decimals(track: Track) -> Metrics:
    if track.has_amounts:
        yield Share(
            name="decimals",
            kind="format",
            says=f"share of numbers with decimals {_WENT}",
            leeway=replace(MIX, headroom=FAULT.headroom, rise_floor=2 * MIX.floor),
            hits=track.cells(Cell.FRACTION),
            trials=track.present - track.cells(Cell.ZERO),
            tells_broken=True,
        )


def other_quantiles(track: Track) -> Metrics:
    if track.has_quantiles and not _follows_period(track):
        yield from (_quantile(track, name, rank) for name, rank in _OTHER_QUANTILES.items())


def unseen_labels(track: Track) -> Metrics:
    if not track.is_label or (track.is_first and track.measure.kind == "id"):
        return
    # Profiles list only the commonest labels, so a smaller batch shows some that larger ones hid.
    is_listed_whole = not track.values.unlisted[:-1].any()
    if is_listed_whole or track.present[-1] >= _NEARLY_AS_LARGE * track.present[:-1].min():
        how = "in none of" if is_listed_whole else "rare in"
        before = f"the {len(track.places) - 1} {track.timeline.window.units} before"
        yield Share(
            name="unseen",
            kind="labels",
            says=f"{{after}} of rows have {track.noun}s that are {how} {before}",
            leeway=MIX,
            side=Side.RISE,
            hits=_once_remembered(track.values.first_seen),
            trials=track.present,
            sees_foreign_rows=True,
        )


def vanished_value(track: Track) -> Metrics:
    """The commonest of the usual values that today's batch lacks. It has no reading if there is none."""
    if not (track.has_values and len(usual := _usual_values(track))):
        return
    gone = track.shares[-1, usual] <= _RARE_PART * track.usual_shares[usual]
    metric = _value_share(track, "vanished", usual[gone.argmax()])
    yield replace(
        metric,
        leeway=_VANISHED,
        family=Family.FAULTS,
        side=Side.FALL,
        hits=metric.hits if gone.any() else np.r_[metric.hits[:-1], np.nan],
        rivals=len(usual),
        least=0.0,
    )


def common_values(track: Track) -> Metrics:
    """Each of the commonest labels, or of the values of a number that has few."""
    if track.has_values and (track.is_label or len(track.values.hashes) <= _FEW_VALUES):
        for place, value in enumerate(_usual_values(track)[:_WATCHED_VALUES], 1):
            yield replace(_value_share(track, f"common value {place}", value), tells_broken=track.is_first)


METRICS: list[Callable[[Track], Metrics]] = [
    nulls,
    invalid_cells,
    new_value,
    median,
    placeholder_times,
    times_in_period,
    out_of_range,
    negative_amounts,
    zeros,
    decimals,
    other_quantiles,
    unseen_labels,
    vanished_value,
    common_values,
]
"""In the order in which they explain a fault best."""


def _quantile(track: Track, name: str, rank: int) -> Quantile:
    usual, (low, high) = track.usual_quantiles.tolist(), (bound.item(-1) for bound in track.usual_range)
    spread = usual[_HIGH] - usual[_LOW] or high - low
    least = _LEAST_DURATION_MOVE if track.holds == "durations" else 0.0
    if track.holds == "seconds":
        least = _LEAST_TIME_MOVE * _period_lengths(track)[-1]
    # Amounts that stay clear of zero change by factors, and others by parts of their spread.
    width = usual[_LOW] / 2 if low > 0 and usual[_LOW] > 0 else spread
    width = max(width, least) or abs(usual[MEDIAN]) or 1.0
    ends = _stretch_ends(rank)
    tied_from, tied_to, around_from, around_to = np.interp(ends, RANKS, track.usual_quantiles).tolist()
    # A quantile that rests on a common value stands still for long and then jumps, so its errors say little.
    is_tied = not tied_to - tied_from or len(set(usual)) <= _FLAG_VALUES
    move = _JUMP * (high - low) if is_tied else _LEAST_MOVE * (around_to - around_from)
    floor, gross = (
        math.log1p(max(each, least, _ROUNDING * abs(usual[rank])) / math.hypot(width, usual[rank]))
        for each in (move, _GROSS_SPREADS * spread)
    )
    return Quantile(
        name=name,
        kind="values",
        says=f"{name} {{before}} → {{after}}"
        + (" from the batch's start" if track.holds == "seconds" else ""),
        leeway=Leeway(MIX.headroom, floor, max(floor, gross if spread else math.log(_GROSS_FACTOR))),
        track=track,
        rank=rank,
        width=float(width),
    )


@cache
def _stretch_ends(rank: int) -> Floats:
    return (RANKS[rank] + np.array([-_TIED, _TIED, -_AROUND, _AROUND])).clip(_OUTLIERS, 1 - _OUTLIERS)


def _usual_values(track: Track) -> NDArray[np.intp]:
    """The values that most past batches have a fair share of, commonest first."""
    order = np.argsort(-track.usual_shares, kind="stable")
    return order[track.usual_shares[order] >= COMMON_SHARE]


def _value_share(track: Track, name: str, value: int) -> Share:
    rows = track.values.rows[:, value]
    return Share(
        name=name,
        kind="values",
        says=f"share of {{value}} {_WENT}",
        leeway=MIX,
        value=track.text_of(value),
        hits=np.where(rows > 0, rows, track.values.unlisted),
        trials=track.present,
    )


def _follows_period(track: Track) -> bool:
    if track.holds != "seconds" or track.timeline.periods is None:
        return False
    middles = track.middles[:-1, MEDIAN]
    return bool(np.mean((middles >= 0) & (middles < _period_lengths(track)[:-1])) > 1 / 2)


def _period_lengths(track: Track) -> Floats:
    if track.timeline.periods is None:
        return np.full(len(track.places), DAY)
    starts, ends = track.timeline.periods
    return (ends - starts)[track.places]


def _once_remembered(hits: Floats) -> Floats:
    fewest, most = _BATCHES_SKIPPED
    skipped = max(1, min(fewest, len(hits) - 2), min(most, len(hits) // 4))
    remembered = hits.astype(np.float64)
    remembered[:skipped] = np.nan
    return remembered
