"""The row that a result has for each signal."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self, SupportsFloat

from dc_dask.signals.judge import Verdict

Row = dict[str, Any]

SIGNAL_FIELDS = [
    "signal",
    "type",
    "columns",
    "statistic",
    "threshold",
    "changed_share",
    "tolerance",
    "allowance",
    "pvalue",
    "fired",
]


class SignalRows:
    """A wide table has thousands, which few callers read. So thresholds become floats only on the way out.

    Until then `columns` is a tuple, since the garbage collector need not track a row that holds no list.
    """

    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self._rows = rows

    @classmethod
    def of(cls, verdicts: Iterable[Verdict]) -> Self:
        return cls([_row(verdict) for verdict in verdicts])

    @classmethod
    def from_list(cls, rows: Iterable[Row]) -> Self:
        return cls([row | {"columns": tuple(row["columns"])} for row in rows])

    def to_list(self) -> list[Row]:
        """A copy, in strict JSON."""
        return [
            row | {"columns": list(row["columns"]), "threshold": _finite(row["threshold"])}
            for row in self._rows
        ]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SignalRows) and self.to_list() == other.to_list()


def _row(verdict: Verdict) -> Row:
    signal, outcome = verdict.signal, verdict.outcome
    return {
        "signal": signal.name,
        "type": signal.type,
        "columns": signal.columns,
        "statistic": float(outcome.statistic),
        "threshold": outcome.threshold,
        "changed_share": float(outcome.changed_share),
        "tolerance": float(outcome.tolerance),
        "allowance": float(outcome.allowance),
        "pvalue": verdict.pvalue,
        "fired": verdict.fired,
    }


def _finite(threshold: SupportsFloat | None) -> float | None:
    number = math.inf if threshold is None else float(threshold)
    return number if math.isfinite(number) else None
