"""What a monitor would have said about past batches."""

import re
import tempfile
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dc_dask.baseline.baseline import Baseline
from dc_dask.measures.choices import Choices
from dc_dask.monitoring.arrivals import SplitTable
from dc_dask.monitoring.monitor import Monitor
from dc_dask.monitoring.records import to_frame, to_json
from dc_dask.scanning.batches import MAX_BATCHES, label_order
from dc_dask.scanning.periods import label_of, period_code
from dc_dask.scanning.scans import Scan
from dc_dask.signals.settings import DEFAULT_TOLERANCE, Tolerance
from dc_dask.sources.names import Names
from dc_dask.sources.opening import open_source
from dc_dask.stats.errors import InsufficientDataError


@dataclass(frozen=True)
class Backtest:
    """The fitted `baseline`, if any, and a row in `batches` for each later batch, as in a history."""

    baseline: Baseline | None
    batches: pd.DataFrame

    @property
    def alarm_rate(self) -> float:
        """The share of later batches that failed or could not be checked."""
        return float((~self.batches["passed"]).mean())

    @property
    def causes(self) -> pd.DataFrame:
        """How many batches failed on each column or pair, most first."""
        counts = Counter((name,) for names in self.batches["drifted_columns"] for name in names)
        counts.update(tuple(pair) for pairs in self.batches["drifted_pairs"] for pair in pairs)
        rows = [(list(names), count, count / len(self.batches)) for names, count in counts.most_common()]
        return pd.DataFrame(rows, columns=["columns", "batches", "share"])

    def to_dict(self) -> dict[str, Any]:
        return {
            "alarm_rate": self.alarm_rate,
            "reference_rows": self.baseline.rows if self.baseline else None,
            "notes": self.baseline.notes if self.baseline else [],
            "causes": to_json(self.causes),
            "batches": to_json(self.batches),
        }


def backtest(
    table: Any,
    *,
    batch_by: Hashable,
    until: Any = None,
    learn: bool | None = None,
    period: str = "D",
    columns: Names = None,
    ignore: Names = None,
    types: Mapping[str, str] | None = None,
    key: Names = None,
    private: Names | bool = None,
    segment_by: Names = None,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    robustness: int | None = None,
    alpha: float = 0.05,
    seed: int | None = 0,
    encoding: str | None = None,
    progress: bool = False,
) -> Backtest:
    """Check a table's batches in order, as a monitor would have. Nothing is recorded.

    The batches up to and including `until` (a date, or a value of `batch_by`) make its baseline. With
    `learn`, or with no `until`, the monitor learns instead, and each of its alarms is accepted at once.
    """
    learns = until is None if learn is None else learn
    if until is None and not learns:
        raise ValueError("A baseline needs `until`, the last batch to fit it on.")
    choices = Choices(columns, ignore, types, key, private, segment_by)
    later = open_source(table, wanted=[*choices.named, batch_by], encoding=encoding)
    split = SplitTable.of(later, batch_by, period_code(period), progress)
    splitting: dict[str, Any] = {"batch_by": batch_by, "period": period, "progress": progress}
    limits: dict[str, Any] = {"tolerance": tolerance, "robustness": robustness, "alpha": alpha, "seed": seed}
    past, baseline = None, None
    if until is not None:
        last = _last_label(until, split.batching.period)
        if not _divides(split, last):
            raise ValueError(f"No batch comes after {last}. Give an earlier one; write a date as 2013-03-31.")
        past, later = (
            later.where(partial(split.batching.side_of, last, is_past), [split.batching.column])
            for is_past in (True, False)
        )
    if not learns:
        try:
            baseline = Baseline.fit(past, seed=seed, **splitting, **vars(choices))
        except InsufficientDataError as error:
            raise InsufficientDataError(f"Cannot fit on the batches up to {last}. {error}") from error
    with tempfile.TemporaryDirectory(prefix="dc-dask-") as folder:
        monitor = Monitor(baseline, Path(folder, "history.db"), **limits, **(vars(choices) if learns else {}))
        if learns and past is not None:
            monitor.learn(past, **splitting)
        rows = monitor._backfill(later, batch_by, period, progress, accepting=learns)
    return Backtest(baseline, to_frame(rows, without=("period", "checked_at", "superseded")))


def _divides(split: SplitTable, last: str) -> bool:
    """Whether any batch comes after the last one of the past. Settles how the table's dates are read."""
    counted = split.latest(lambda columns: Scan([], _nothing, _nothing), MAX_BATCHES, _nothing)
    return any(label_order(label) > label_order(last) for label in counted)


def _nothing(*_: Any) -> Any:
    return None


def _last_label(until: Any, period: str) -> str:
    text = str(until).strip()
    if not re.match(r"\d{4}-\d", text):
        return text
    # A day or a month counts in full, so "2013-03" reaches to the last hour of March.
    return label_of(np.array([pd.Period(text).end_time.floor("s").timestamp()]), period)[0]
