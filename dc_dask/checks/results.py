"""What the checks return."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from dc_dask.checks.signal_rows import SIGNAL_FIELDS, SignalRows
from dc_dask.measures.layout import Layout
from dc_dask.signals.findings import Finding

_MOST_PRINTED = 20
_APART = ("_signals", "layout")
_FINDING_FIELDS = ("kind", "columns", "segment", "sentence", "signal")


@dataclass(frozen=True, kw_only=True, repr=False)
class CheckResult:
    """`pvalue` and `changed_share` are None if no signal could be judged, as in an empty batch."""

    check: ClassVar[str]

    passed: bool
    reason: str
    rows: int
    alpha: float
    tolerance: float | None
    robustness: int | None
    pvalue: float | None = None
    changed_share: float | None = None
    detectable_share: float | None = None
    findings: list[Finding] = field(default_factory=list)
    missing_columns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    charts: list[dict[str, Any]] = field(default_factory=list)
    _columns: list[Any] = field(default_factory=list)
    _signals: SignalRows = field(default_factory=SignalRows)

    @cached_property
    def columns(self) -> pd.DataFrame:
        """One row a column: its kind, how it is watched and why, and what changed."""
        return _indexed(pd.DataFrame(self._columns or {"column": []}), "column")

    @cached_property
    def signals(self) -> pd.DataFrame:
        """One row a signal: its statistic, threshold, changed share and tolerance."""
        return _indexed(pd.DataFrame(self._signals.to_list(), columns=SIGNAL_FIELDS), "signal")

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON, with all that a report needs."""
        names = (each.name for each in fields(self) if each.name not in _APART)
        values = {name.lstrip("_"): _copied(getattr(self, name)) for name in names}
        return {"check": self.check, **values, "signals": self._signals.to_list()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The result whose `to_dict()` this is."""
        names = (each.name for each in fields(cls) if each.name not in _APART)
        values = {name: _copied(stored[name.lstrip("_")]) for name in names if name.lstrip("_") in stored}
        for name in values.keys() & {"drifted_pairs", "dependent_pairs"}:
            values[name] = [tuple(pair) for pair in values[name]]
        findings = stored["findings"] if "findings" in stored else _findings_of_version_1(stored)
        values["findings"] = [Finding(**each | {"columns": tuple(each["columns"])}) for each in findings]
        return cls(**values, _signals=SignalRows.from_list(stored.get("signals", [])))

    def __bool__(self) -> bool:
        """So that `if check_drift(...)` and `assert check_drift(...)` can't pass a failed batch."""
        return self.passed

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._headline()}>"

    def __str__(self) -> str:
        untold = [finding for finding in self.findings if finding.sentence not in self.reason]
        lines = [self._headline(), *(f"  {finding.sentence}" for finding in untold[:_MOST_PRINTED])]
        return "\n".join(lines + [f"  {note}" for note in self.notes])

    def _repr_html_(self) -> str:
        from dc_dask.report.page import render_html

        return render_html(self.to_dict(), fragment=True)

    def _headline(self) -> str:
        return f"{'PASSED' if self.passed else 'FAILED'}: {self.reason}"


@dataclass(frozen=True, kw_only=True, repr=False)
class DriftResult(CheckResult):
    """`drifted_columns` and `drifted_pairs` come worst first. Neither column of a pair changed alone."""

    check: ClassVar[str] = "drift"

    reference_rows: int
    drifted_columns: list[str] = field(default_factory=list)
    drifted_pairs: list[tuple[str, str]] = field(default_factory=list)
    extra_columns: list[str] = field(default_factory=list)
    layout: Layout | None = field(default=None, compare=False)
    """How the batch's cells were read, for `suspect_rows`. `to_dict` leaves it out."""


@dataclass(frozen=True, kw_only=True, repr=False)
class IndependenceResult(CheckResult):
    """`dependent_pairs` holds (x column, y column), worst first."""

    check: ClassVar[str] = "independence"

    x: list[str]
    y: list[str]
    dependent_pairs: list[tuple[str, str]] = field(default_factory=list)


def _indexed(frame: pd.DataFrame, key: str) -> pd.DataFrame:
    """Rows can be picked by name with `.loc`, and the name is a column too."""
    return frame.set_axis(pd.Index(frame[key].tolist()))


def _findings_of_version_1(stored: dict[str, Any]) -> list[dict[str, Any]]:
    """A result that version 0.1 recorded has only its columns and pairs to tell."""
    changes = {row["column"]: row.get("change") for row in stored["columns"]}
    pairs = [*stored.get("drifted_pairs", ()), *stored.get("dependent_pairs", ())]
    findings = [("values", [name], f"{name}: {changes[name]}") for name in stored.get("drifted_columns", ())]
    findings += [
        ("relationship", pair, f"The relationship between {pair[0]} and {pair[1]} changed") for pair in pairs
    ]
    if not (findings or stored["passed"]):
        kind = "schema" if stored["missing_columns"] else "relationship" if stored["rows"] else "volume"
        findings = [(kind, stored["missing_columns"], stored["reason"].rstrip("."))]
    return [{"kind": kind, "columns": columns, "sentence": sentence} for kind, columns, sentence in findings]


def _copied(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Finding):
        value = {name: getattr(value, name) for name in _FINDING_FIELDS}
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list | tuple) else value
