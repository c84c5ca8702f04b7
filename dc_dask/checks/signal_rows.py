"""The row that a result has for each signal."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self, SupportsFloat

from msgspec import Struct
from msgspec.structs import asdict, replace

from dc_dask.signals.judge import Verdict


class _Row(Struct, frozen=True, gc=False):
    signal: str
    type: str
    columns: tuple[str, ...]
    statistic: float
    threshold: SupportsFloat | None
    changed_share: float
    tolerance: float
    allowance: float
    pvalue: float
    fired: bool


SIGNAL_FIELDS = list(_Row.__struct_fields__)


class SignalRows:
    """A wide table has thousands, which few callers read. So they become plain only on the way out."""

    def __init__(self, rows: Sequence[_Row] = ()) -> None:
        self._rows = rows

    @classmethod
    def of(cls, verdicts: Iterable[Verdict]) -> Self:
        return cls([_row(verdict) for verdict in verdicts])

    @classmethod
    def from_list(cls, rows: Sequence[dict[str, Any]]) -> Self:
        return cls([replace(_Row(**row), columns=tuple(row["columns"])) for row in rows])

    def to_list(self) -> list[dict[str, Any]]:
        """A copy, in strict JSON."""
        return [
            asdict(row) | {"columns": list(row.columns), "threshold": _finite(row.threshold)}
            for row in self._rows
        ]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SignalRows) and self.to_list() == other.to_list()


def _row(verdict: Verdict) -> _Row:
    signal, outcome = verdict.signal, verdict.outcome
    return _Row(
        signal=signal.name,
        type=signal.type,
        columns=signal.columns,
        statistic=float(outcome.statistic),
        threshold=outcome.threshold,
        changed_share=float(outcome.changed_share),
        tolerance=float(outcome.tolerance),
        allowance=float(outcome.allowance),
        pvalue=verdict.pvalue,
        fired=verdict.fired,
    )


def _finite(threshold: SupportsFloat | None) -> float | None:
    number = math.inf if threshold is None else float(threshold)
    return number if math.isfinite(number) else None
