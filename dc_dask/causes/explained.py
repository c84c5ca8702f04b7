"""A finding on its way to being explained, and how several with one cause become one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dc_dask.causes.leads import Lead
from dc_dask.report.sentences import joined
from dc_dask.report.text import visible
from dc_dask.signals.findings import Finding
from dc_dask.summaries.criteria import AnyCriterion, Suspects


@dataclass(frozen=True, eq=False)
class Clue:
    """A finding keeps its `lead` for as long as its rows may still tell more. `share` of the rows changed."""

    finding: Finding
    share: float
    lead: Lead | None = None

    @property
    def is_about_values(self) -> bool:
        return self.lead is not None and self.lead.sort != "nulls"

    def settled(self, **changes: Any) -> Clue:
        return Clue(replace(self.finding, **changes), self.share)


def suspects_of(lead: Lead, words: str | None = None, *criteria: AnyCriterion) -> tuple[Suspects, ...]:
    """The lead's rows, or those that meet other `criteria`."""
    reason = f"{visible(lead.contrast.key.column)} {words or lead.words}"
    return (Suspects(reason, list(criteria or [lead.criterion])),)


def absorbing(first: Finding, others: Sequence[Finding], how: str) -> Finding:
    """One finding that keeps the columns and rows of all. `how` is what it says of the others' columns."""
    names = [name for name in _columns(others) if name not in first.columns]
    return replace(
        first,
        columns=(*first.columns, *names),
        sentence=f"{first.sentence}; {joined(names)} {how}" if names else first.sentence,
        suspects=tuple(each for finding in (first, *others) for each in finding.suspects),
    )


def replacing(clues: list[Clue], gone: Sequence[Clue], one: Clue) -> list[Clue]:
    """`one` takes the place of the first of those that are `gone`."""
    left = list(clues)
    first, *rest = sorted({clues.index(clue) for clue in gone})
    left[first] = one
    for place in reversed(rest):
        del left[place]
    return left


def _columns(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(name for finding in findings for name in finding.columns))
