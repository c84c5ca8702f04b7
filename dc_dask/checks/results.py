"""What the checks return."""

import copy
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import pandas as pd

from dc_dask.report.text import percent, visible

_SIGNAL_FIELDS = [
    "signal",
    "type",
    "columns",
    "statistic",
    "threshold",
    "changed_share",
    "tolerance",
    "allowance",
    "pvalue",
    "fired",
]


@dataclass(frozen=True, kw_only=True, repr=False)
class CheckResult:
    """`pvalue` and `changed_share` are None if the batch is empty or lacks a column."""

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
    missing_columns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    charts: list[dict[str, Any]] = field(default_factory=list)
    _columns: list[dict[str, Any]] = field(default_factory=list)
    _signals: list[dict[str, Any]] = field(default_factory=list)

    @cached_property
    def columns(self) -> pd.DataFrame:
        """One row a column: its kind, how it is watched and why, and what changed."""
        return _indexed(pd.DataFrame(self._columns or {"column": []}), "column")

    @cached_property
    def signals(self) -> pd.DataFrame:
        """One row a signal: its statistic, threshold, changed share and tolerance."""
        return _indexed(pd.DataFrame(self._signals, columns=_SIGNAL_FIELDS), "signal")

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON, with all that a report needs."""
        values = {each.name.lstrip("_"): _copied(getattr(self, each.name)) for each in fields(self)}
        return {"check": self.check} | values

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The result whose `to_dict()` this is."""
        values = {
            each.name: stored[each.name.lstrip("_")]
            for each in fields(cls)
            if each.name.lstrip("_") in stored
        }
        for name in values.keys() & {"drifted_pairs", "dependent_pairs"}:
            values[name] = [tuple(pair) for pair in values[name]]
        return cls(**copy.deepcopy(values))

    def __bool__(self) -> bool:
        """So that `if check_drift(...)` and `assert check_drift(...)` can't pass a failed batch."""
        return self.passed

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._headline()}>"

    def __str__(self) -> str:
        changed = sorted(
            (row for row in self._columns if row.get("drifted")), key=lambda row: -row["changed_share"]
        )
        lines = [self._headline()]
        if len(changed) > 3:  # the reason has described up to three
            lines += [
                f"  {visible(row['column'])}: {row['change']} ({percent(row['changed_share'])})"
                for row in changed[:20]
            ]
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


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list | tuple) else value
