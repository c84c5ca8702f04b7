"""A metric is one number for each batch of a timeline, which a band is drawn around."""

import math
from dataclasses import dataclass
from enum import Flag, auto

import numpy as np
from msgspec import Struct

from dc_dask.cells.times import DAY
from dc_dask.measures.times import TIME_OF_DAY
from dc_dask.signals.findings import Kind, Unit
from dc_dask.signals.judge import Family
from dc_dask.signals.tracks import Track
from dc_dask.stats.arrays import Floats
from dc_dask.summaries.profile import RANKS

# Counts are whole, so a band that expects a third of a row is met by none.
_HALF_A_ROW = 0.5


class Side(Flag):
    RISE = auto()
    FALL = auto()
    BOTH = RISE | FALL

    def outward(self, up: Floats, down: Floats) -> Floats:
        """Of the distances up and down, the one on this side."""
        return np.maximum(up, down) if self == Side.BOTH else up if self == Side.RISE else down


class Leeway(Struct, frozen=True, gc=False):
    """How wide a band is, on its metric's scale.

    It reaches `headroom` times as far as past errors did, and at least `floor`. It lets a `gross` change pass
    only if such changes are usual.
    """

    headroom: float
    floor: float
    gross: float
    rise_floor: float | None = None


# Shares are judged as arcsin √share. On that scale 0.1 is a point of a share near 0, and ten near a half.
FAULT = Leeway(headroom=1.8, floor=0.11, gross=0.4)
"""For what goes wrong with data, and seldom happens otherwise."""
MIX = Leeway(headroom=3, floor=0.15, gross=0.9)
"""For what the world changes too."""


@dataclass(frozen=True)
class Rows:
    """For each batch, the `hits` among its `trials`. A bad row turns `exposure` of them."""

    hits: Floats
    trials: Floats
    exposure: Floats | float = 1.0


class Metric(Struct, frozen=True, gc=False, kw_only=True):
    """`says` is as in `Change`, whose `value` this gives too. Today's was picked from among `rivals`.

    A past batch is left out as broken if it lies far from the rest in a metric that `tells_broken`.
    """

    name: str
    kind: Kind
    says: str
    leeway: Leeway
    family: Family = Family.MIXES
    side: Side = Side.BOTH
    value: str | float | None = None
    rivals: float = 1.0
    sees_foreign_rows: bool = False
    tells_broken: bool = False
    is_telling: bool = False

    @property
    def limit(self) -> float:
        """The scaled reading that means a total loss, if the band should stay short of one."""
        return -math.inf

    @property
    def lowest(self) -> float:
        """What no reading lies below, and so no band is shown to."""
        return -math.inf

    @property
    def highest(self) -> float:
        return math.inf

    def coarsened(self, reading: float) -> float:
        """The least that a batch must truly have, to be read as this much."""
        return reading

    @property
    def unit(self) -> Unit:
        raise NotImplementedError

    @property
    def scaled(self) -> Floats:
        """The readings, NaN where there is none, on a scale where an error means the same at any level."""
        raise NotImplementedError

    def unscaled(self, scaled: Floats) -> Floats:
        raise NotImplementedError

    @property
    def sizes(self) -> Floats:
        """How many rows or trials each reading rests on."""
        raise NotImplementedError

    def is_beyond(self, side: Side, edge: float, bad: float) -> bool:
        """Whether today's reading lies beyond an edge, whatever `bad` of its rows hold."""
        raise NotImplementedError

    def rows(self, side: Side) -> Rows | None:
        """What Fisher's test compares. None if the band alone decides."""
        raise NotImplementedError


class Share(Metric, frozen=True, kw_only=True):
    """As in `Rows`. At the share `least` all is lost. Hits that are read from quantiles come `in_steps`."""

    hits: Floats
    trials: Floats
    exposure: Floats | float = 1.0
    least: float | None = None
    in_steps: bool = False

    @property
    def unit(self) -> Unit:
        return "share"

    @property
    def limit(self) -> float:
        return -math.inf if self.least is None else math.asin(math.sqrt(self.least))

    def coarsened(self, reading: float) -> float:
        return float(np.r_[RANKS, np.inf][RANKS.searchsorted(reading)]) if self.in_steps else reading

    @property
    def scaled(self) -> Floats:
        return np.arcsin(np.sqrt(np.minimum(self.hits / np.where(self.trials > 0, self.trials, np.nan), 1)))

    def unscaled(self, scaled: Floats) -> Floats:
        return np.sin(_clipped(scaled, 0, math.pi / 2)) ** 2

    @property
    def sizes(self) -> Floats:
        return self.trials

    def is_beyond(self, side: Side, edge: float, bad: float) -> bool:
        excess = self.hits[-1] - edge * self.trials[-1]
        return bool(
            (excess if side == Side.RISE else -excess) > bad * np.ravel(self.exposure)[-1] + _HALF_A_ROW
        )

    def rows(self, side: Side) -> Rows:
        return Rows(self.hits if side == Side.RISE else self.trials - self.hits, self.trials, self.exposure)


class Quantile(Metric, frozen=True, kw_only=True):
    """The quantile at `RANKS[rank]`. Its scale is linear within `width` of zero, and logarithmic beyond."""

    track: Track
    rank: int
    width: float
    least: float | None = None

    @property
    def limit(self) -> float:
        return -math.inf if self.least is None else math.asinh(self.least / self.width)

    @property
    def lowest(self) -> float:
        return -math.inf if (self.track.lows[:, self.rank] < 0).any() else 0.0

    @property
    def highest(self) -> float:
        return DAY if self.track.channel.key.aspect == TIME_OF_DAY else math.inf

    @property
    def unit(self) -> Unit:
        return "number" if self.track.holds == "amounts" else "duration"

    @property
    def scaled(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.arcsinh(_clipped(self.track.middles[:, self.rank] / self.width, -1e300, 1e300))

    def unscaled(self, scaled: Floats) -> Floats:
        return np.sinh(_clipped(scaled, -690, 690)) * self.width

    @property
    def sizes(self) -> Floats:
        return self.track.present

    def is_beyond(self, side: Side, edge: float, bad: float) -> bool:
        beyond = self.track.above(edge) if side == Side.RISE else self.track.below(edge)
        return bool(beyond[-1] - bad >= (self._outer_share(side) - 1e-9) * self.track.present[-1])

    def rows(self, side: Side) -> Rows:
        """The past rows that may lie as far out as today's quantile: a precedence test."""
        track = self.track
        if side == Side.RISE:
            hits = track.present - track.below(track.lows[-1, self.rank])
        else:
            hits = track.present - track.above(track.highs[-1, self.rank])
        hits[-1] = self._outer_share(side) * track.present[-1]
        return Rows(hits, track.present)

    def _outer_share(self, side: Side) -> float:
        return 1 - RANKS[self.rank] if side == Side.RISE else RANKS[self.rank]


class Size(Metric, frozen=True, kw_only=True):
    """A count of rows."""

    counts: Floats

    @property
    def unit(self) -> Unit:
        return "rows"

    @property
    def scaled(self) -> Floats:
        return np.log1p(self.counts)

    def unscaled(self, scaled: Floats) -> Floats:
        return np.expm1(scaled).clip(0)

    @property
    def sizes(self) -> Floats:
        return np.ones(len(self.counts))

    def is_beyond(self, side: Side, edge: float, bad: float) -> bool:
        return bool((self.counts[-1] - edge if side == Side.RISE else edge - self.counts[-1]) > max(bad, 1))

    def rows(self, side: Side) -> None:
        return None


def _clipped(values: Floats, low: float, high: float) -> Floats:
    """`np.clip` takes longer to check its arguments than this does on a window's few readings."""
    return np.minimum(np.maximum(values, low), high)
