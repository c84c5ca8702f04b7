"""Whether some numbers are the usual ones times a constant factor, or plus a constant offset."""

import math
from dataclasses import dataclass

import numpy as np

from dc_dask.measures.channels import Floats
from dc_dask.report.text import duration, number
from dc_dask.summaries.profile import RANKS

_BODY = (RANKS >= 0.1) & (RANKS <= 0.9)
# Undone, a shift must leave the quantiles within this part of their spread, and explain most of their move.
_CLOSE_FIT = 0.12
_EXPLAINED = 5
# A unit this many times off is plain even in a column whose shape varies, or in a few rows.
_GROSS_FACTOR, _LOOSE_FIT = 8, 0.5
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


def shift_of(usual: Floats, today: Floats, holds: str) -> Shift | None:
    """From quantiles at `RANKS`. None unless one kind of shift plainly fits."""
    usual, today = usual[_BODY], today[_BODY]
    spread = float(np.ptp(usual)) or float(np.abs(usual).max())
    if not (spread and np.isfinite(spread) and np.isfinite(np.ptp(today))) or (
        np.ptp(usual) and not np.ptp(today)
    ):
        return None

    def misfit(undone: Floats) -> float:
        return float(np.abs(np.sort(undone) - usual).mean() / spread)

    offset, moved = float(np.median(today - usual)), misfit(today)
    factor = _factor(usual, today) if holds == "amounts" else None
    by_offset, by_factor = misfit(today - offset), misfit(today / factor) if factor else math.inf
    if factor and by_factor * _CLEARLY_BETTER <= by_offset + 1e-12:
        is_gross = not 1 / _GROSS_FACTOR < abs(factor) < _GROSS_FACTOR
        if by_factor <= _LOOSE_FIT if is_gross else by_factor <= min(_CLOSE_FIT, moved / _EXPLAINED):
            return (
                Shift(factor=_snapped(factor, by_factor) if is_gross else float(f"{factor:.2g}"))
                if f"{factor:.2g}" != "1"
                else None
            )
    if by_offset * _CLEARLY_BETTER < by_factor and by_offset <= min(_CLOSE_FIT, moved / _EXPLAINED):
        return Shift(offset=offset) if offset else None
    return None


def _factor(usual: Floats, today: Floats) -> float | None:
    is_flipped = usual.sum() * today.sum() < 0
    today = today[::-1] if is_flipped else today
    usable = (usual != 0) & (today != 0)
    return float(np.median(today[usable] / usual[usable])) or None if usable.any() else None


def _snapped(factor: float, misfit: float) -> float:
    power = 10.0 ** round(math.log10(abs(factor)))
    reach = min(_MOST_ROUNDED, _NEAR_ROUND + 10 * misfit)
    return math.copysign(power, factor) if 1 / reach <= abs(factor) / power <= reach else factor


def _round(value: float) -> str:
    return number(float(f"{value:.2g}"))
