"""Reads the planned batches of a table that has `batch_by`, and records them."""

from collections.abc import Hashable
from dataclasses import replace

from dc_dask.monitoring.history import History, Row
from dc_dask.monitoring.ids import BatchId
from dc_dask.monitoring.learning import LEARNING
from dc_dask.monitoring.records import ERROR, FAILED, causes_of
from dc_dask.runs.batches import Batches
from dc_dask.runs.memory import Bookmark, Seen
from dc_dask.runs.monitors import Monitors
from dc_dask.runs.planning import plan_reads
from dc_dask.runs.standing import Standing
from dc_dask.runs.tables import Table
from dc_dask.scanning.batches import Batching
from dc_dask.scanning.periods import guess_period
from dc_dask.signals.settings import DEFAULT_TOLERANCE
from dc_dask.sources.calendar import NO_BATCH, start_of
from dc_dask.sources.names import match_columns, require_columns
from dc_dask.sources.source import Source

# So few batches are read one by one, and one that can't be read stops no other. More share one read.
MOST_READ_APART = 4
# An accepted batch stays accepted if it grows by no more than this, and fails for no other cause.
LATE_SHARE = 0.1
# Rows without a batch may come at this many times their usual rate, besides the tolerance.
STRAY_LEEWAY = 2
# Fewer batches could lie a month apart by chance.
FEWEST_TO_GUESS = 4


class SplitReader:
    def __init__(
        self,
        table: Table,
        source: Source,
        monitors: Monitors,
        history: History,
        before: Standing,
        now: float,
        progress: bool,
    ) -> None:
        self._table, self._history, self._before, self._progress = table, history, before, progress
        self._start, self._learns = before.memory.bookmark or Bookmark(), monitors.learns
        self._has_new_settings = self._start.settings not in ("", monitors.settings)
        self._recorded = self._recorded_batches()
        (column,) = require_columns([table.batch_by], source.columns, "batch_by")
        batching, watched = Batching(column, monitors.period), _watched(table, source)
        self._batches = Batches(source, batching, watched, self._start.batches, self._since(), now, progress)
        if not (table.period or self._recorded) and (period := self._long_period()):
            self._batches = Batches(source, Batching(column, period), watched, {}, None, now, progress)
        self._period = self._batches.batching.period if self._batches.is_dated else self._start.period
        self._monitor = monitors.reading(source, self._period)

    def read(self) -> Bookmark:
        batches, seen, column = self._batches, self._start.batches, self._batches.batching.column
        if not batches.labels and not self._recorded:
            raise ValueError(f"The table has no row with a value in {column!r}.")
        plan = plan_reads(batches, seen, self._recorded, self._doubted(), self._table.recheck)
        if plan.past and self._learns:
            self._monitor.learn(batches.rows_of(plan.past), batch_by=column, progress=self._progress)
        unreadable = self._check(plan.again)
        self._keep_accepted(plan.again)
        unreadable |= self._check(plan.new)
        now_seen = {label: seen[label] for label in batches.labels if label in seen} | batches.seen
        now_seen |= {label: Seen(now_seen[label].rows) for label in unreadable & now_seen.keys()}
        strays = self._check_strays(plan.new)
        return Bookmark(
            until=batches.until,
            period=self._period,
            batches=now_seen,
            stray_rows=strays,
            rewritten=plan.rewritten,
        )

    def _long_period(self) -> str | None:
        """Watched by day, a monthly table would be overdue on most days."""
        starts = [start for label in self._batches.labels if (start := start_of(label)) is not None]
        period = guess_period(starts) if len(starts) >= FEWEST_TO_GUESS else None
        return period if period in ("M", "Q", "Y") else None

    def _since(self) -> str | None:
        """The first batch that `recheck` lets the source look at. One that is overdue may still come."""
        start, recheck = self._start, self._table.recheck
        known = sorted(start.batches.keys() & self._recorded.keys())
        if not (recheck and start.period and known) or self._has_new_settings:
            return None
        awaited = [stretch[0] for stretch in self._before.memory.overdue or ()]
        return min(known[-recheck:] + awaited)

    def _recorded_batches(self) -> dict[str, Row]:
        """A monitor that learns knows nothing of what was checked against a baseline."""
        periods = {
            each["period"]
            for each in self._history.periods()
            if not self._learns or each["baseline"] == LEARNING.baseline
        }
        return {
            row["batch_id"]: row
            for row in self._before.rows
            if row["period"] in periods and not row["batch_id"].startswith(NO_BATCH)
        }

    def _doubted(self) -> set[str]:
        """New settings decide the present, and leave the past as it was judged."""
        if not self._has_new_settings:
            return set()
        rows = [row for incident in self._before.open_incidents for row in incident.rows]
        judged = [row for row in self._before.judged if row["batch_id"] in self._recorded]
        return {row["batch_id"] for row in [*rows, *judged[-1:]] if not row["accepted_at"]}

    def _check(self, labels: list[str]) -> set[str]:
        """Returns those that could not be checked."""
        batches = self._batches
        if not labels:
            return set()
        # Some of a table's dates may not tell whether the day comes first, and no split finds an empty batch.
        is_shared = len(labels) > MOST_READ_APART and batches.batching.day_first is None
        if is_shared and set(labels) <= set(batches.finished):
            column = batches.batching.column
            checked = self._monitor.backfill(
                batches.rows_of(labels), batch_by=column, progress=self._progress
            )
        else:
            each = {label: batches.rows_of([label]) for label in labels}
            checked = self._monitor.backfill(each, progress=self._progress)
        return set(checked.loc[checked["status"] == ERROR, "batch_id"])

    def _keep_accepted(self, labels: list[str]) -> None:
        """A few late rows make a new version of a batch, which would fail again for what was accepted."""
        accepted = [row for label in labels if (row := self._recorded[label])["accepted_at"] and row["rows"]]
        current = Standing.of(self._history).current if accepted else {}
        for old in accepted:
            new = current[old["batch_id"]]
            has_late_rows = (
                new["status"] == FAILED and 0 < new["rows"] - old["rows"] <= LATE_SHARE * old["rows"]
            )
            if has_late_rows and set(causes_of(new)) <= set(causes_of(old)):
                self._monitor.accept(new["batch_id"], lasting=bool(old["lasting"]), note=old["note"])

    def _check_strays(self, new: list[str]) -> int:
        """Rows without a time are in no batch, so no monitor sees them. A surge of them is an error."""
        known = self._start.stray_rows
        if not new:
            return known
        strays = self._batches.count_strays()
        if strays <= known or self._before.memory.bookmark is None:
            return strays
        current = Standing.of(self._history).current
        new_rows = sum(current[label]["rows"] or 0 for label in new if label in current)
        usual = known / max(1, sum(row["rows"] or 0 for row in self._recorded.values()))
        if strays - known > (self._tolerance() + STRAY_LEEWAY * usual) * new_rows:
            # Without a time, it takes the place just after the latest batch.
            batch = replace(BatchId.of(f"{NO_BATCH} after {new[-1]}", by_time=False), time=None)
            column = self._batches.batching.column
            reason = f"{strays - known:,} more rows have no usable {column}, and so are in no batch."
            period = self._history.period_of(None)
            assert period is not None
            with self._history.recording(period) as ledger:
                if not ledger.find(batch):
                    ledger.append_unchecked(batch, reason)
        return strays

    def _tolerance(self) -> float:
        given = self._table.options.get("tolerance", DEFAULT_TOLERANCE)
        shares = {"*": DEFAULT_TOLERANCE} | (given if isinstance(given, dict) else {"*": given})
        return shares.get(str(self._table.batch_by), shares["*"])


def _watched(table: Table, source: Source) -> list[Hashable]:
    """Others, such as the time of the last refresh, may change in every row on every run."""
    options = table.options
    ignored = match_columns(options.get("ignore", ()), source.columns).values()
    named = [name for key in ("columns", "key", "segment_by") for name in options.get(key, ())]
    chosen = match_columns(named, source.columns).values() if "columns" in options else source.columns
    return [name for name in chosen if name not in ignored]
