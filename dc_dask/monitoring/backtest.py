"""What a monitor would have said about past batches."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dc_dask.checks.baseline import Baseline
from dc_dask.checks.settings import DEFAULT_TOLERANCE, Tolerance
from dc_dask.monitoring.records import to_frame, to_json
from dc_dask.monitoring.schedule import Schedule
from dc_dask.monitoring.summaries import batch_column, label_order, split_summaries
from dc_dask.scanning.batches import batch_labels
from dc_dask.sources.names import Names
from dc_dask.sources.opening import open_source
from dc_dask.stats.errors import InsufficientDataError


@dataclass(frozen=True)
class Backtest:
    """The fitted `baseline`, and one row in `batches` for each later batch, as in a monitor's history."""

    baseline: Baseline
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
            "reference_rows": self.baseline.rows,
            "notes": list(self.baseline.notes),
            "causes": to_json(self.causes),
            "batches": to_json(self.batches),
        }


def backtest(
    table: Any,
    *,
    batch_by: Hashable,
    until: Any,
    period: str = "D",
    columns: Names = None,
    ignore: Names = None,
    types: Any = None,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    robustness: int | None = None,
    alpha: float = 0.05,
    seed: int | None = 0,
    progress: bool = False,
) -> Backtest:
    """Fit on the batches up to and including `until`, and check the later ones as a monitor would.

    Nothing is recorded. `until` is a date, or a value of `batch_by` if that column holds no times.
    """
    table = open_source(table, wanted=[batch_by])
    column, last = batch_column(table, batch_by), _last_label(until, period)
    past, later = (
        table.where(partial(_side, column, period, last, side), [column]) for side in (True, False)
    )
    watched: dict[str, Any] = {"columns": columns, "ignore": ignore, "types": types}
    try:
        baseline = Baseline.fit(past, batch_by=column, period=period, seed=seed, progress=progress, **watched)
    except InsufficientDataError as error:
        raise InsufficientDataError(f"Cannot fit on the batches up to {last}. {error}") from error
    schedule = Schedule(baseline, tolerance, robustness, alpha, seed)
    summaries = split_summaries(later, baseline, column, period, progress)
    if not summaries:
        raise ValueError(f"No batch comes after {last}. Give an earlier one; write a date as 2013-03-31.")
    rows, step = [], 1
    for label, summary in summaries.items():
        row, _ = schedule.judge(summary, step)
        step += bool(row.get("step"))
        rows.append(row | {"batch_id": label, "result": None, "overview": None})
    return Backtest(baseline, to_frame(rows, without=("period", "checked_at", "superseded")))


def _last_label(until: Any, period: str) -> str:
    text = str(until).strip()
    if not re.match(r"\d{4}-\d", text):
        return text
    # A day or a month counts in full, so "2013-03" reaches to the last hour of March.
    return str(batch_labels(pd.Series([pd.Period(text).end_time]), period)[0])


def _side(column: Hashable, period: str, last: str, past: bool, block: pd.DataFrame) -> pd.DataFrame:
    codes, labels = pd.factorize(batch_labels(block[column], period))
    keep = np.array([(label_order(label) <= label_order(last)) == past for label in labels], dtype=bool)
    return block[keep[codes]]
