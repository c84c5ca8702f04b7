"""A monitor with a baseline: the reference stands still, and one alpha is spread over all batches."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from dc_dask.baseline.baseline import Baseline
from dc_dask.baseline.learning import held_batches
from dc_dask.checks.drift import against_baseline
from dc_dask.measures.layout import Layout
from dc_dask.monitoring.arrivals import Arrival, Arrivals
from dc_dask.monitoring.history import History, Ledger, Period, Row
from dc_dask.monitoring.records import describe_verdict
from dc_dask.scanning.scans import Scan
from dc_dask.signals.settings import Settings
from dc_dask.summaries.summary import Summary


class FixedStandard:
    """Decides step t at level alpha / (t(t + 1)). These add up to alpha, so it bounds any false alarm."""

    def __init__(self, baseline: Baseline, settings: Settings) -> None:
        self._baseline, self._settings = baseline, settings

    @property
    def period(self) -> Period:
        return Period(self._baseline.digest, self._baseline.rows, self._baseline.notes)

    @property
    def layout(self) -> Layout:
        return self._baseline.contents.layout

    def latest_layout(self, history: History) -> Layout:
        return self.layout

    def columns(self, history: History) -> tuple[list[str], list[Hashable]]:
        """Those that a batch is expected to have, and others that it may."""
        return self._baseline.columns, []

    def calendar(self, history: History) -> tuple[str | None, list[float]]:
        window = self._baseline.contents.window
        if window is None:
            return None, []
        return window.period, [batch.time for batch in window.batches if batch.time is not None]

    def read(
        self, arrivals: Arrivals, history: History, *, record: bool
    ) -> tuple[Iterator[dict[Any, Arrival]], FixedStandard]:
        return arrivals.summarize(self._scan, held_batches(self._baseline.contents.layout)), self

    def judge(self, summary: Summary, placed: Row, ledger: Ledger) -> Row:
        step = ledger.next_step
        settings = replace(self._settings, alpha=self._settings.alpha / (step * (step + 1)))
        return describe_verdict(against_baseline(summary, self._baseline, settings), step)

    def _scan(self, columns: Sequence[Hashable]) -> Scan[Summary]:
        return self._baseline.scan(columns, fingerprint=True)
