"""Runs `dcmmd` and `dchsic` on the rows of a batch, and puts their outcome into words."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import dc_dask
from dc_dask.signals.settings import Settings
from dc_dask.sources.names import match_columns, require_columns
from dc_dask.sources.opening import open_source

from .checked_rows import CheckedRows
from .matrices import describe_form, read_matrix

# 29% of 100 rows is 28.999999999999996 of them.
ROUNDING_DIGITS = 6


@dataclass(frozen=True)
class KernelResult:
    """The fields from `statistic` on are those of `dc_dask.TestResult`. An infinite `threshold` is None."""

    check: str
    passed: bool
    reason: str
    rows: int
    reference_rows: int | None
    alpha: float
    tolerance: float | None
    robustness: int
    permutations: int
    statistic: float
    quantile: float | None
    threshold: float | None
    pvalue: float
    sensitivity: float
    method: str
    max_robustness: int | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class _Test:
    """`if_rejected` and `otherwise` begin the reason."""

    run: Callable[..., dc_dask.TestResult]
    statistic: str
    if_rejected: str
    otherwise: str


def run_dcmmd(
    rows: CheckedRows, settings: Settings, columns: Sequence[str], reference: str, **options: Any
) -> KernelResult:
    source = rows.open()
    own = require_columns(columns, source.columns, "columns")
    reference_source = open_source(reference, wanted=columns)
    theirs = match_columns(dict.fromkeys(columns), reference_source.columns)
    if absent := [name for name in columns if name not in theirs]:
        raise ValueError(f"The reference has no column {absent[0]!r}.")
    expected = read_matrix(reference_source, list(theirs.values()), "reference", on_dask=True)
    batch = read_matrix(source, own, "batch", on_dask=rows.on_dask)
    for name, found, usual in zip(own, batch.forms.values(), expected.forms.values(), strict=True):
        if found != usual:
            raise ValueError(
                f"The batch has {describe_form(found)} in {name!r}, and the reference {describe_form(usual)}."
            )
    names = ", ".join(columns)
    test = _Test(
        dc_dask.dcmmd,
        "MMD",
        if_rejected=f"The distribution of {names} differs from the reference's",
        otherwise=f"No difference from the reference was found in {names}",
    )
    return _run(test, expected.values, batch.values, len(expected.values), settings, options)


def run_dchsic(
    rows: CheckedRows, settings: Settings, x_columns: Sequence[str], y_columns: Sequence[str], **options: Any
) -> KernelResult:
    source = rows.open()
    x = require_columns(x_columns, source.columns, "x_columns")
    y = require_columns(y_columns, source.columns, "y_columns")
    # One matrix for both, since two reads of a table may give its rows in two orders.
    both = read_matrix(source, [*x, *y], "batch", on_dask=rows.on_dask)
    sides = f"{', '.join(x_columns)} and {', '.join(y_columns)}"
    test = _Test(
        dc_dask.dchsic,
        "HSIC",
        if_rejected=f"There is a dependence between {sides}",
        otherwise=f"No dependence was found between {sides}",
    )
    x_width = both.width(x)
    return _run(test, both.values[:, :x_width], both.values[:, x_width:], None, settings, options)


def _run(
    test: _Test, x: Any, y: Any, reference_rows: int | None, settings: Settings, options: dict[str, Any]
) -> KernelResult:
    robustness = settings.rows or math.floor(round(settings.share * len(y), ROUNDING_DIGITS))
    result = test.run(x, y, robustness, alpha=settings.alpha, seed=settings.seed, **options)
    return KernelResult(
        check=test.run.__name__,
        passed=not result.reject,
        reason=_reason(test, result, robustness),
        rows=len(y),
        reference_rows=reference_rows,
        alpha=settings.alpha,
        tolerance=settings.reported()["tolerance"],
        robustness=robustness,
        permutations=options["permutations"],
        statistic=float(result.statistic),
        quantile=_if_finite(result.quantile),
        threshold=_if_finite(result.threshold),
        pvalue=float(result.pvalue),
        sensitivity=float(result.sensitivity),
        method=result.method,
        max_robustness=result.max_robustness,
    )


def _reason(test: _Test, result: dc_dask.TestResult, robustness: int) -> str:
    figures = (
        f"{test.statistic} is {result.statistic:.3g}, against a threshold of {result.threshold:.3g} "
        f"(p = {result.pvalue:.2g})"
    )
    if not result.reject:
        return f"{test.otherwise}, allowing for {robustness:,} bad rows: {figures}."
    return (
        f"{test.if_rejected}: {figures}. More than {result.max_robustness or 0:,} bad rows would be needed "
        f"to explain that, and {robustness:,} are allowed."
    )


def _if_finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
