"""Are two sets of columns independent?"""

import math
import operator
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dc_dask.baseline.fitting import reference_steps, rows_aside
from dc_dask.checks.judging import unreadable
from dc_dask.checks.results import IndependenceResult
from dc_dask.checks.signal_rows import SignalRows
from dc_dask.measures import pairing
from dc_dask.measures.choices import Choices, Watched
from dc_dask.measures.fitting import Drawn
from dc_dask.measures.layout import AnyMeasure, Layout, Pair
from dc_dask.report import pictures, reasons, sentences
from dc_dask.scanning.executor import run_job
from dc_dask.scanning.scans import Job, Scan, Steps
from dc_dask.signals.independence import Association, independence_signals
from dc_dask.signals.judge import Verdict, findings_of, judge, rows_needed
from dc_dask.signals.reference import Comparison
from dc_dask.signals.settings import DEFAULT_TOLERANCE, Settings, read_settings
from dc_dask.sources.names import Names, listed, match_columns
from dc_dask.sources.opening import open_source
from dc_dask.stats import fisher
from dc_dask.stats.errors import InsufficientDataError
from dc_dask.summaries.delegates import cluster_column, delegates_note
from dc_dask.summaries.summary import Summary


def check_independence(
    batch: Any,
    *,
    x: Names,
    y: Names,
    types: Mapping[str, str] | None = None,
    private: Names | bool = None,
    count_nulls: bool = True,
    groups: Hashable | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    robustness: int | None = None,
    alpha: float = 0.05,
    seed: int | None = 0,
    encoding: str | None = None,
    progress: bool = False,
) -> IndependenceResult:
    """Check that the columns `x` of a table are independent of the columns `y`.

    The batch fails if they are related more than the bad rows that are tolerated could explain: a share
    `tolerance` or a count `robustness`. Independent columns then fail with chance at most `alpha`.
    Without `count_nulls`, only values can relate two columns, and where they are null can't. For rows that
    come in clusters, `groups` names the column that tells them apart: one row of each is then checked.
    The batch is read at most twice. On a cluster, its rows are counted first.
    """
    job = independence_job(
        x=x,
        y=y,
        types=types,
        private=private,
        count_nulls=count_nulls,
        groups=groups,
        tolerance=tolerance,
        robustness=robustness,
        alpha=alpha,
        seed=seed,
    )
    return run_job(
        open_source(batch, wanted=listed(x) + listed(y) + listed(groups), encoding=encoding),
        job,
        progress=progress,
    )


def independence_job(
    *,
    x: Names,
    y: Names,
    types: Mapping[str, str] | None = None,
    private: Names | bool = None,
    count_nulls: bool = True,
    groups: Hashable | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    robustness: int | None = None,
    alpha: float = 0.05,
    seed: int | None = 0,
) -> Job[IndependenceResult]:
    """`check_independence` as a job, which can share its reads of the table with others."""
    first, second = (list(dict.fromkeys(map(str, listed(side)))) for side in (x, y))
    if not (first and second):
        raise ValueError("`x` and `y` must each name at least one column.")
    if shared := [name for name in first if name in second]:
        raise ValueError(
            f"`x` and `y` both name {sentences.joined(shared)}; a column is never independent of itself."
        )
    if isinstance(tolerance, Mapping):
        raise ValueError("`tolerance` by column is for drift checks; give one share, such as 0.01.")
    settings = read_settings(tolerance, robustness, alpha, seed)
    choices = Choices(first + second, types=types, private=private)
    return _Check(first, second, choices, count_nulls, cluster_column(groups), settings).job


@dataclass(frozen=True)
class _Check:
    x: list[str]
    y: list[str]
    choices: Choices
    count_nulls: bool
    groups: str | None
    settings: Settings

    def job(self, available: Sequence[Hashable]) -> Steps[IndependenceResult]:
        names = match_columns(self.x + self.y, available)
        clusters = [] if self.groups is None else [self.groups]
        labels = match_columns(clusters, available)
        found = names | labels
        if missing := [name for name in self.x + self.y + clusters if name not in found]:
            return self._unjudged((yield Scan([], len, operator.add)), missing)
        # Results name the columns as the user did.
        watched = Watched.of(self.choices, available)
        kinds = {name: watched.kinds[str(own)] for name, own in names.items() if str(own) in watched.kinds}
        private = [name for name, own in names.items() if str(own) in watched.private]
        kinds |= {path: watched.kinds[path] for path in watched.paths if path in watched.kinds}
        private += [path for path in watched.paths if path in watched.private]
        watched = Watched(names, kinds, private=private, paths=watched.paths)
        groups = None if self.groups is None else labels[self.groups]
        fitted = yield from reference_steps(watched, self.settings.seed, self._lay_out, groups)
        if fitted is None:
            return self._unjudged(0, [])
        layout, reference, whole = fitted
        return self._judge(Association(layout, reference, self.count_nulls), whole)

    def _lay_out(self, measures: list[AnyMeasure], drawn: Drawn) -> Layout:
        if unfit := [each for each in measures if each.watched != "values" and each.name in self.x + self.y]:
            raise ValueError(
                f"Column {unfit[0].name!r} is {unfit[0].why}, so its independence can't be judged. "
                "Leave it out, or give it the kind 'number' or 'category' with `types`."
            )
        x = {*self.x, *(name for name, field in drawn.fields.items() if field.column in self.x)}
        return pairing.for_independence(measures, drawn.aside, x, see_nulls=self.count_nulls)

    def _unjudged(self, rows: int, missing: list[str], whole: Summary | None = None) -> IndependenceResult:
        findings = unreadable(whole or Summary(rows, {}), missing, self.settings)
        return IndependenceResult(
            passed=False,
            reason=f"{sentences.summary_of(findings)}.",
            findings=findings,
            rows=rows,
            missing_columns=missing,
            x=self.x,
            y=self.y,
            **self.settings.reported(),
        )

    def _judge(self, association: Association, whole: Summary) -> IndependenceResult:
        if unreadable(whole, [], self.settings):
            return self._unjudged(whole.rows, [], whole)
        layout, comparison = association.layout, Comparison(association.layout, association.reference, whole)
        verdicts = judge(list(independence_signals(association)), self.settings)
        judged = findings_of(verdicts, layout)
        if not judged:
            self._require_enough_rows(verdicts[0], whole.rows)
        pairs = [finding.subject for finding, _ in judged if isinstance(finding.subject, Pair)]
        reach = [each.outcome.detectable for each in verdicts if each.outcome.detectable is not None]
        seen = [each.signal for each in verdicts if each.fired or (each.outcome.detectable or math.inf) <= 1]
        watched = {name for signal in seen for name in signal.columns}
        detectable = min([1.0, *reach])
        if judged:
            reason = reasons.dependence(
                self.x, self.y, [pair.columns for pair in pairs], judged[0][1], self.settings
            )
        else:
            unwatched = [name for name in layout.by_name if name not in watched]
            reason = reasons.independence(self.x, self.y, whole.rows, detectable, unwatched)
        blind = "too few rows vary, here or on the other side, to show a dependence at this tolerance"
        tables = {pair: whole.table(pair) for pair in pairs[: pictures.MOST_CHARTS]}
        return IndependenceResult(
            passed=not judged,
            reason=reason,
            findings=[
                replace(finding, sentence=" depends on ".join(finding.columns) or reason.partition(". ")[0])
                for finding, _ in judged
            ],
            rows=whole.rows,
            pvalue=min(verdict.pvalue for verdict in verdicts),
            changed_share=max(verdict.outcome.changed_share for verdict in verdicts),
            detectable_share=detectable,
            dependent_pairs=[pair.columns for pair in pairs],
            notes=delegates_note(self.groups) + sentences.bad_lines_note(whole.bad_lines),
            charts=[
                pictures.pair_chart(comparison, pair, np.outer(table.sum(axis=1), table.sum(axis=0)))
                for pair, table in tables.items()
            ],
            _columns=[
                {
                    "column": measure.name,
                    "kind": measure.kind,
                    "side": "x" if layout.column_of(measure.name) in self.x else "y",
                    "watched": "values" if measure.name in watched else reasons.NOT_WATCHED,
                    "why": measure.why if measure.name in watched else blind,
                    "null_share": comparison.sides(measure.channels[0].key)[1].null_share,
                }
                for measure in layout.measures
            ],
            _signals=SignalRows.of(verdicts),
            x=self.x,
            y=self.y,
            **self.settings.reported(),
        )

    def _require_enough_rows(self, counting: Verdict, table_rows: int) -> None:
        level = counting.signal.log_level(counting.level)

        def notices(rows: float) -> bool:
            half = (rows - rows_aside(int(rows))) // 2
            bad = self.settings.bad_rows(rows)
            return fisher.link_tail(np.array([half, 0, 0, half], np.float64), bad, level) <= level

        if notices(table_rows):
            return
        enough, unit = rows_needed(notices), "clusters" if self.groups else "rows"
        remedy = (
            f"{enough:,} {unit} would be enough."
            if enough
            else f"No number of {unit} would be enough: lower the tolerance."
        )
        raise InsufficientDataError(
            f"With {table_rows:,} {unit}, even two copies of one yes/no column would pass as independent at "
            f"this tolerance and alpha. {remedy}"
        )
