"""Are two sets of columns independent?"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from dc_dask.checks.fitting import fit_steps, read_types
from dc_dask.checks.independence_signals import Association
from dc_dask.checks.notes import at_least, joined, tolerated, unusable_batch
from dc_dask.checks.profiles import MOST_CHARTS, Profile, pair_chart
from dc_dask.checks.results import IndependenceResult
from dc_dask.checks.settings import DEFAULT_TOLERANCE, read_settings
from dc_dask.checks.signals import Signal, rows_needed, worst_first
from dc_dask.report.text import percent
from dc_dask.scanning.executor import run_job
from dc_dask.scanning.scans import Job, Scan, Steps
from dc_dask.sources.names import Names, listed, match_columns
from dc_dask.sources.opening import open_source
from dc_dask.stats.errors import InsufficientDataError
from dc_dask.stats.tallies import NULL


def check_independence(
    batch: Any,
    *,
    x: Names,
    y: Names,
    types: Mapping[str, str] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    robustness: int | None = None,
    alpha: float = 0.05,
    seed: int | None = 0,
    progress: bool = False,
) -> IndependenceResult:
    """Check that the columns `x` of a table are independent of the columns `y`.

    The batch fails if they are related more than the bad rows that are tolerated could explain: a share
    `tolerance` or a count `robustness`. Independent columns then fail with chance at most `alpha`.
    The batch is read at most twice. On a cluster, its rows are counted first.
    """
    job = independence_job(
        x=x, y=y, types=types, tolerance=tolerance, robustness=robustness, alpha=alpha, seed=seed
    )
    return run_job(open_source(batch, wanted=listed(x) + listed(y)), job, progress=progress)


def independence_job(
    *,
    x: Names,
    y: Names,
    types: Mapping[str, str] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    robustness: int | None = None,
    alpha: float = 0.05,
    seed: int | None = 0,
) -> Job[IndependenceResult]:
    """`check_independence` as a job, which can share its reads of the table with others."""
    settings = read_settings(tolerance, robustness, alpha, seed)
    first, second = (list(dict.fromkeys(map(str, listed(side)))) for side in (x, y))
    if not (first and second):
        raise ValueError("`x` and `y` must each name at least one column.")
    if shared := [name for name in first if name in second]:
        raise ValueError(f"`x` and `y` both name {joined(shared)}; a column is never independent of itself.")

    def job(available: Sequence[Hashable]) -> Steps[IndependenceResult]:
        names = match_columns(first + second, available)
        missing = [name for name in first + second if name not in names]
        facts: dict[str, Any] = settings.reported() | {"x": first, "y": second, "missing_columns": missing}
        fitted = None
        if not missing:
            kinds = read_types(types, available)
            kinds = {name: kinds[str(own)] for name, own in names.items() if str(own) in kinds}
            fitted = yield from fit_steps(names, kinds, settings.seed, x=set(first))
        if fitted is None:
            rows = (yield Scan([], len, int.__add__)) if missing else 0
            return IndependenceResult(
                passed=False, reason=str(unusable_batch(rows, missing)), rows=rows, **facts
            )
        return _decide(Association(fitted, settings), facts)

    return job


def _decide(association: Association, facts: dict[str, Any]) -> IndependenceResult:
    fitted = association.fitted
    layout, tested = fitted.layout, fitted.tested
    signals = association.judge()
    dependent = worst_first(signals, "pair")
    passed = not any(signal.fired for signal in signals)
    if passed:
        _require_enough_rows(association)

    reach = {index: association.detectable_share(index) for index in range(len(layout.pairs))}
    detectable = min(filter(None, reach.values()), default=1.0)
    watched = {
        layout.owners[member].name for index in reach if reach[index] for member in layout.pairs[index]
    }
    watched.update(name for signal in dependent for name in signal.columns)
    blind = "too few rows vary, here or on the other side, to show a dependence at this tolerance"
    columns = [
        {
            "column": encoder.name,
            "kind": encoder.kind,
            "side": "x" if encoder.name in facts["x"] else "y",
            "watched": "values" if encoder.name in watched else "not watched",
            "why": encoder.why if encoder.name in watched else blind,
            "null_share": Profile(layout, tested, layout.first_channel[encoder.name]).share(NULL),
        }
        for encoder in layout.encoders
    ]
    unwatched = [encoder.name for encoder in layout.encoders if encoder.name not in watched]
    charts = []
    for signal in dependent[:MOST_CHARTS]:
        shares = tested.pairs[signal.index] / tested.rows
        charts.append(
            pair_chart(layout, [tested], signal.index, np.outer(shares.sum(axis=1), shares.sum(axis=0)))
        )
    return IndependenceResult(
        passed=passed,
        reason=_pass(facts, fitted.table_rows, detectable, unwatched) if passed else _failure(facts, signals),
        rows=fitted.table_rows,
        pvalue=min(signal.pvalue for signal in signals),
        changed_share=max(signal.changed_share for signal in signals),
        detectable_share=detectable,
        dependent_pairs=[(signal.columns[0], signal.columns[1]) for signal in dependent],
        charts=charts,
        _columns=columns,
        _signals=[signal.to_dict() for signal in signals],
        **facts,
    )


def _require_enough_rows(association: Association) -> None:
    fitted = association.fitted
    if association.would_notice(fitted.table_rows):
        return
    enough = rows_needed(association.would_notice)
    remedy = (
        f"{enough:,} rows would be enough."
        if enough
        else "No number of rows would be enough: lower the tolerance."
    )
    raise InsufficientDataError(
        f"With {fitted.table_rows:,} rows, even two copies of one yes/no column would pass as independent at "
        f"this tolerance and alpha. {remedy}"
    )


def _pass(facts: dict[str, Any], rows: int, detectable: float, unwatched: list[str]) -> str:
    limit = f"Up to {percent(detectable)} of rows could tie them together unseen"
    if unwatched:
        limit += f"; not watched, as too few rows vary: {joined(unwatched)}"
    return f"No dependence of {joined(facts['x'])} on {joined(facts['y'])} in {rows:,} rows. {limit}."


def _failure(facts: dict[str, Any], signals: list[Signal]) -> str:
    pairs = worst_first(signals, "pair")
    worst = (pairs or worst_first(signals, "row"))[0]
    found = joined([" depends on ".join(signal.columns) for signal in pairs], 3)
    if not pairs:
        found = (
            f"{joined(facts['x'])} and {joined(facts['y'])} are related as a whole, though no pair of them is"
        )
    extent = f"{at_least(worst.changed_share)} of rows"
    return (
        f"{found}. It would take {extent} to explain it ({tolerated(worst.tolerance, facts['robustness'])})."
    )
