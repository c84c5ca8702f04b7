"""`Monitor`: drift checks that are recorded once, against a table's own past or against a baseline."""

import os
import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from dc_dask.baseline.baseline import Baseline
from dc_dask.checks.results import DriftResult
from dc_dask.measures.choices import Choices
from dc_dask.monitoring import incidents
from dc_dask.monitoring.arrivals import Arrivals, SeparateTables, SplitTable
from dc_dask.monitoring.database import Database, Location
from dc_dask.monitoring.explaining import explanations
from dc_dask.monitoring.fixed import FixedStandard
from dc_dask.monitoring.history import History, Row
from dc_dask.monitoring.ids import LONGEST_NAME_BYTES, BatchId, storable
from dc_dask.monitoring.learning import LearningStandard
from dc_dask.monitoring.overdue import OVERDUE_COLUMNS, overdue_batches
from dc_dask.monitoring.partitions import stamp_partitions
from dc_dask.monitoring.recording import Recorder
from dc_dask.monitoring.records import ERROR, LEFT_OUT, NEW, UNEXPLAINED, result_of, to_frame
from dc_dask.monitoring.reporting import write_report
from dc_dask.scanning.periods import period_code
from dc_dask.signals.settings import DEFAULT_TOLERANCE, Tolerance, read_settings
from dc_dask.sources.names import Names
from dc_dask.sources.opening import open_source
from dc_dask.sources.source import Source

COMMIT_SECONDS = 1.0


class _Incoming(NamedTuple):
    """What must be read; the rows of the files that need not be; and the stamps of all files."""

    arrivals: Arrivals
    untouched: dict[BatchId, Row]
    stamps: dict[BatchId, str | None]


class Monitor:
    """Checks a table's batches, and keeps the verdicts in `history`: a SQLite path or a URL.

    Without a `baseline`, each batch is held against the good ones before it, and `alpha` is for one batch.
    With one, `alpha` bounds the chance of any false alarm for as long as the baseline is kept. Monitors with
    different names can share a history, and any number of processes can record at once.
    """

    def __init__(
        self,
        baseline: Any = None,
        history: Location = "drift.db",
        *,
        name: str = "default",
        period: str | None = None,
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
    ) -> None:
        self.name = storable(name, "name", LONGEST_NAME_BYTES)
        self._period, self._encoding = period and period_code(period), encoding
        choices = Choices(columns, ignore, types, key, private, segment_by)
        settings = read_settings(tolerance, robustness, alpha, seed)
        self._standard: FixedStandard | LearningStandard
        self.baseline = None if baseline is None else _baseline(baseline, choices, seed, encoding)
        if self.baseline is None:
            self._standard = LearningStandard(choices, self._period, settings)
        else:
            settings = settings.for_layout(self.baseline.contents.layout)
            self._standard = FixedStandard(self.baseline, settings)
        self._settings = settings.recorded()
        self._history = History(Database(history, create=True), self.name)

    def __repr__(self) -> str:
        return f"Monitor(name={self.name!r}, history={self._history.database.name!r})"

    @property
    def columns(self) -> list[Hashable]:
        """The columns that it looks for in a batch: those that it watches, and those that were named."""
        expected, named = self._standard.columns(self._history)
        return list(dict.fromkeys([*expected, *named]))

    def learn(
        self,
        batches: Any,
        *,
        batch_by: Hashable | None = None,
        period: str | None = None,
        progress: bool = False,
    ) -> list[str]:
        """Take in past batches, as `backfill` takes them, and raise no alarm. Most should be good.

        Returns the ids of those that it left out as broken; `history()` says why.
        """
        if not isinstance(self._standard, LearningStandard):
            raise ValueError(
                "A monitor with a baseline does not learn. Leave the baseline out, or fit a new one."
            )
        incoming = self._incoming(batches, batch_by, period, progress)
        (found,), learner = self._standard.read(incoming.arrivals, self._history, record=True, learning=True)
        with self._history.recording(self._standard.period) as ledger:
            rows = Recorder(ledger, learner, self._settings).learn(self._by_id(found), incoming.stamps)
        return [
            row["batch_id"] for row in rows if row["status"] in (LEFT_OUT, ERROR) and not row["accepted_at"]
        ]

    def check(
        self, batch: Any, batch_id: Hashable, *, record: bool = True, progress: bool = False
    ) -> DriftResult:
        """Check a batch and record the result. A retry with the same data returns the recorded result.

        Other data under a known id is checked anew and supersedes the old row. A batch that is unreadable
        is recorded as an error, which is then raised. With `record=False`, nothing is changed.
        """
        key = self._id(batch_id)
        tables = SeparateTables({key: batch}, self._opener(), progress)
        (found,), judge = self._standard.read(tables, self._history, record=record)
        opening = self._history.recording if record else self._history.reading
        with opening(self._standard.period) as ledger:
            row, error = Recorder(ledger, judge, self._settings).check(key, found[key], record=record)
        if error:
            raise error
        self._explain({key: row}, tables)
        result = result_of(row["result"], judge.layout)
        if row.get("accepted_at"):
            reason = f"Accepted, though it failed. {result.reason}"
            return replace(
                result, passed=True, reason=reason, findings=[], drifted_columns=[], drifted_pairs=[]
            )
        return result

    def backfill(
        self,
        batches: Any,
        *,
        batch_by: Hashable | None = None,
        period: str | None = None,
        progress: bool = False,
    ) -> pd.DataFrame:
        """Check many batches in few Dask computations, and return their rows of the history.

        `batches` is a mapping from ids to tables; or a glob or list of paths, each match being a batch;
        or, with `batch_by`, one table to split by that column (times by `period`, or else by the monitor's,
        or by day). The column `new` tells the rows that this call added. A batch that can't be checked has
        the status "error" and does not stop the others.
        """
        rows = self._backfill(batches, batch_by, period, progress)
        return to_frame(rows).assign(new=[NEW in row for row in rows])

    def accept(self, batch_id: Hashable, *, lasting: bool = False, note: str | None = None) -> None:
        """Say that a failed batch was fine. With `lasting`, what it changed is the new normal."""
        incidents.accept(self._history, self._standard.period, self._id(batch_id), lasting=lasting, note=note)

    def incidents(self) -> pd.DataFrame:
        """One row for each run of failures with one cause, oldest first."""
        return incidents.to_frame(incidents.find_incidents(self._history.around_failures()))

    def overdue(self, now: Any = None) -> list[str]:
        """The ids of batches whose period had ended by `now`, and that usually come but have not."""
        period, past = self._standard.calendar(self._history)
        return overdue_batches(self._history.current(*OVERDUE_COLUMNS), past, self._period or period, now)

    def history(self, *, superseded: bool = False) -> pd.DataFrame:
        """One row for each batch of each period. With `superseded`, also the rows that were replaced."""
        return to_frame(self._history.checks(superseded=superseded))

    def result(self, batch_id: Hashable) -> DriftResult:
        """The full result that was recorded for a batch, under this monitor's baseline if it has one."""
        key = self._id(batch_id)
        with self._history.reading(self._standard.period) as ledger:
            if (row := ledger.find(key)) is None:
                raise KeyError(f"Batch {key.shown!r} has not been checked by this monitor.")
            stored = ledger.load(row)["result"]
        if stored is None:
            raise ValueError(f"Batch {key.shown!r} was not checked. {row['reason']}")
        return result_of(stored, self._standard.latest_layout(self._history))

    def tables_of(
        self, ids: Sequence[str], batches: Any, *, batch_by: Hashable | None = None
    ) -> dict[str, Source]:
        """The tables of some `batches`, given as to `backfill`, by the ids that it returned."""
        if not ids:
            return {}
        return self._incoming(batches, batch_by, period=None, progress=False).arrivals.tables(ids)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the history as one offline HTML page, to a path or any fsspec URL."""
        write_report([self._history], path)

    def _backfill(
        self,
        batches: Any,
        batch_by: Hashable | None,
        period: str | None,
        progress: bool,
        *,
        accepting: bool = False,
    ) -> list[Row]:
        """Many rows share a commit, but never so many that a kill loses much."""
        arrivals, untouched, stamps = self._incoming(batches, batch_by, period, progress, skip_untouched=True)
        rounds, judge = self._standard.read(arrivals, self._history, record=True)
        rows = dict(untouched)
        for found in rounds:
            if rows and not found:  # nothing has changed, which is no error
                continue
            waiting, ids = deque(self._by_id(found).items()), list(found)
            found.clear()  # each summary is freed once it is recorded
            while waiting:
                with self._history.recording(self._standard.period) as ledger:
                    recorder = Recorder(ledger, judge, self._settings)
                    deadline = time.monotonic() + COMMIT_SECONDS
                    while waiting and time.monotonic() < deadline:
                        key, arrival = waiting.popleft()
                        rows[key] = recorder.backfill(key, arrival, stamps.get(key), accepting=accepting)
            self._explain({given: rows[self._id(given)] for given in ids}, arrivals)
        return [rows[key] for key in stamps or rows]

    def _explain(self, rows: Mapping[Any, Row], arrivals: Arrivals) -> None:
        """Amends the rows, here and in the history. The read is done outside its lock."""
        verdicts = {key: judged for key, row in rows.items() if (judged := row.pop(UNEXPLAINED, None))}
        for explained in explanations(verdicts, arrivals):
            for key, changes in explained.items():
                rows[key].update(changes)
            if recorded := [key for key in explained if NEW in rows[key]]:
                with self._history.recording(self._standard.period) as ledger:
                    for key in recorded:
                        ledger.amend(rows[key], **explained[key])

    def _incoming(
        self,
        batches: Any,
        batch_by: Hashable | None,
        period: str | None,
        progress: bool,
        *,
        skip_untouched: bool = False,
    ) -> _Incoming:
        if batch_by is not None:
            source = self._opener(batch_by)(batches)
            own = self._standard.calendar(self._history)[0] if self.baseline is None else self._period
            return _Incoming(
                SplitTable.of(source, batch_by, period_code(period or own or "D"), progress), {}, {}
            )
        stamps: dict[BatchId, str | None] = {}
        untouched: dict[BatchId, Row] = {}
        if not isinstance(batches, Mapping):
            partitions = stamp_partitions(batches)
            batches, stamps = {url: url for url in partitions}, self._by_id(partitions)
        if stamps and skip_untouched:
            with self._history.reading(self._standard.period) as ledger:
                untouched = Recorder.untouched(ledger, stamps, self._settings)
        tables = {key: table for key, table in self._by_id(batches).items() if key not in untouched}
        ordered = tables if self.baseline else {key: tables[key] for key in _in_time_order(tables)}
        return _Incoming(SeparateTables(ordered, self._opener(), progress), untouched, stamps)

    def _opener(self, *wanted: Hashable) -> Callable[[Any], Source]:
        expected, named = self._standard.columns(self._history)
        return partial(open_source, wanted=[*named, *wanted], expected=expected, encoding=self._encoding)

    def _id(self, value: Any) -> BatchId:
        return value if isinstance(value, BatchId) else BatchId.of(value, by_time=self.baseline is None)

    def _by_id(self, batches: Mapping[Any, Any]) -> dict[BatchId, Any]:
        named: dict[str, tuple[BatchId, Any]] = {}
        for batch_id, batch in batches.items():
            key = self._id(batch_id)
            if key.identity in named:
                raise ValueError(f"Two batches have the id {key.shown!r}.")
            named[key.identity] = key, batch
        if not named:
            raise ValueError("There is no batch to check.")
        return dict(named.values())


def _baseline(baseline: Any, choices: Choices, seed: int | None, encoding: str | None) -> Baseline:
    if all(value is None for value in vars(choices).values()):
        return Baseline.coerce(baseline, seed=seed, encoding=encoding)
    if Baseline.is_fitted(baseline):
        raise ValueError(
            "`columns`, `ignore`, `types`, `key`, `private` and `segment_by` are settled when a baseline is "
            "fitted. Give them to `Baseline.fit`, or leave the baseline out."
        )
    return Baseline.fit(baseline, seed=seed, encoding=encoding, **vars(choices))


def _in_time_order(batches: Mapping[BatchId, Any]) -> list[BatchId]:
    """As they were given, unless every id holds a date."""
    is_dated = all(key.time is not None for key in batches)
    return sorted(batches, key=lambda key: key.time or 0) if is_dated else list(batches)
