"""Evidence that two samples differ in a single column. It rests on no fit, so forged rows can't tune it."""

import math
from dataclasses import dataclass

import numpy as np

from dc_dask.kernel_tests.arithmetic.scales import SortedColumns
from dc_dask.stats import fisher
from dc_dask.stats.arrays import Floats

CUT_SHARES = np.sin(np.linspace(0, np.pi / 2, 33)[1:-1]) ** 2  # closer together in the tails
EVENTS_KEPT = 8


@dataclass(frozen=True)
class ColumnCounts:
    """The rows of each sample on one side of a few cuts, chosen among `log_events` that clean rows define."""

    x_hits: Floats
    y_hits: Floats
    sizes: tuple[int, int]
    log_events: float

    @classmethod
    def of(cls, pooled: SortedColumns, x: SortedColumns) -> ColumnCounts:
        m, n = x.rows, pooled.rows - x.rows
        cuts = pooled.values[:, (CUT_SHARES * pooled.rows).astype(np.int64)]
        in_both, in_x = (
            np.concatenate(
                [line.searchsorted(own, "right") for line, own in zip(side.values, cuts, strict=True)]
            )
            for side in (pooled, x)
        )
        x_hits, y_hits = np.append(in_x, m - in_x), np.append(in_both - in_x, n - in_both + in_x)
        rise = y_hits / n - x_hits / m
        spread = np.tile(np.sqrt(in_both * (pooled.rows - in_both) + 1.0), 2)
        # The surest events do best when few rows are forged, and the largest when many are.
        kept = np.union1d(*(np.argsort(-key, kind="stable")[:EVENTS_KEPT] for key in (rise / spread, rise)))
        log_events = math.log(2 * pooled.values.size)
        return cls(x_hits[kept].astype(np.float64), y_hits[kept].astype(np.float64), (m, n), log_events)

    def log_pvalue(self, forged: int) -> float:
        (m, n), bad = map(float, self.sizes), float(forged)
        return fisher.strongest_rise(self.y_hits, n, self.x_hits, m, bad, bad)[1] + self.log_events
