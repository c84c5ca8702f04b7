"""Whether some numbers are the usual ones times a constant factor, or plus a constant offset."""

import math
from dataclasses import dataclass

import numpy as np

from dc_dask.report.text import duration, number
from dc_dask.stats.arrays import Floats
from dc_dask.summaries.profile import RANKS

_BODY = (RANKS >= 0.1) & (RANKS <= 0.9)
# Undone, a shift must leave nearly all rows within this many widths of their usual range.
_NEARLY_ALL = (RANKS >= 0.03) & (RANKS <= 0.97)
_FAR_WIDTHS = 3
# Undone, a shift must leave the quantiles within this part of their spread, and explain most of their move.
_CLOSE_FIT = 0.12
_EXPLAINED = 5
# A unit this many times off is plain even in a column whose shape varies, or in a few rows.
_GROSS_FACTOR, _LOOSE_FIT = 8, 0.5
# Nanoseconds for seconds are within this. Numbers that were this varied stay so under a factor.
_LARGEST_FACTOR, _VARIED = 1e13, 8
# One of the two must fit this much better than the other.
_CLEARLY_BETTER = 1.5
# A gross factor within this ratio of a power of ten, times what the fit leaves open, is taken for it.
_NEAR_ROUND = 1.25
_MOST_ROUNDED = 3.0


@dataclass(frozen=True)
class Shift:
    """Today's numbers are `factor` times the usual ones, plus `offset`. One of the two does nothing."""

    factor: float = 1.0
    offset: float = 0.0

    def words(self, holds: str) -> str:
        if self.factor == -1:
            return "of the opposite sign"
        if self.factor != 1:
            return f"about {_round(self.factor)} times its usual size"
        if holds == "amounts":
            return (
                f"about {_round(abs(self.offset))} {'above' if self.offset > 0 else 'below'} its usual values"
            )
        return f"about {duration(abs(self.offset))} {'later' if self.offset > 0 else 'earlier'} than usual"


def shift_of(usual: Floats, today: Floats, holds: str, *, private: bool) -> Shift | None:
    """From quantiles at `RANKS`. None unless one kind plainly fits. An offset would tell `private` cells."""
    shift = _shift_of_body(usual[_BODY], today[_BODY], holds)
    if shift is None or not math.isfinite(shift.offset) or (private and shift.offset):
        return None
    # The bulk may have strayed by nature while some rows broke.
    low, high = usual[_NEARLY_ALL][[0, -1]]
    reach = _FAR_WIDTHS * ((high - low) or abs(high))
    undone = (today[_NEARLY_ALL] - shift.offset) / shift.factor
    fits = low - reach <= undone.min() and undone.max() <= high + reach
    return shift if fits or _is_gross(shift.factor) else None


def _shift_of_body(usual: Floats, today: Floats, holds: str) -> Shift | None:
    usual_width, width = float(np.ptp(usual)), float(np.ptp(today))
    spread = usual_width or float(np.abs(usual).max())
    has_collapsed = usual_width and not width
    if has_collapsed or not (spread and math.isfinite(spread) and math.isfinite(width)):
        return None

    def misfit(undone: Floats) -> float:
        return float(np.abs(np.sort(undone) - usual).mean() / spread)

    offset, moved = float(np.median(today - usual)), misfit(today)
    factor = _factor(usual, today) if holds == "amounts" else None
    by_offset, by_factor = misfit(today - offset), misfit(today / factor) if factor else math.inf
    enough = min(_CLOSE_FIT, moved / _EXPLAINED)
    if factor and by_factor * _CLEARLY_BETTER <= by_offset:
        if _is_gross(factor):
            return Shift(factor=_snapped(factor, by_factor)) if by_factor <= _LOOSE_FIT else None
        rounded = -1.0 if math.isclose(factor, -1, rel_tol=_CLOSE_FIT) else float(f"{factor:.2g}")
        return Shift(factor=rounded) if by_factor <= enough and rounded != 1 else None
    if by_offset * _CLEARLY_BETTER < by_factor and by_offset <= enough:
        return Shift(offset=offset) if offset else None
    return None


def _is_gross(factor: float) -> bool:
    return not 1 / _GROSS_FACTOR < abs(factor) < _GROSS_FACTOR


def _factor(usual: Floats, today: Floats) -> float | None:
    is_flipped = usual.sum() * today.sum() < 0
    today = today[::-1] if is_flipped else today
    usable = (usual != 0) & (today != 0)
    if not usable.any() or 2 * len(set(today.tolist())) < min(_VARIED, len(set(usual.tolist()))):
        return None
    factor = float(np.median(today[usable] / usual[usable]))
    return factor if 1 / _LARGEST_FACTOR < abs(factor) < _LARGEST_FACTOR else None


def _snapped(factor: float, misfit: float) -> float:
    power = 10.0 ** round(math.log10(abs(factor)))
    reach = min(_MOST_ROUNDED, _NEAR_ROUND + 10 * misfit)
    return math.copysign(power, factor) if 1 / reach <= abs(factor) / power <= reach else factor


def _round(value: float) -> str:
    return number(float(f"{value:.2g}"))
