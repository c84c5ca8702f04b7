"""A result's reason: what failed, or what a pass is worth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from dc_dask.report.sentences import at_least, joined, tolerated
from dc_dask.report.text import counted, percent, visible
from dc_dask.signals.findings import Finding
from dc_dask.signals.judge import Family, Verdict
from dc_dask.signals.settings import Settings

NOT_WATCHED = "not watched"
HARDLY_WATCHED = "hardly watched"
# Several columns that each changed by less than this look like a table that varies by nature.
_SMALL_CHANGE = 0.3
# A column is named if foreign cells in it alone could go unseen this many times further.
_MUCH_BLUNTER = 1.5
_NAMED_COLUMNS = 6


class ColumnRow(TypedDict):
    """docs/drift.md describes the fields."""

    column: str
    kind: str
    watched: str
    why: str
    drifted: bool
    changed_share: float | None
    tolerance: float | None
    allowance: float | None
    change: str
    reference_null_share: float | None
    null_share: float | None
    reference_median: float | None
    median: float | None
    new_labels: list[str]


@dataclass(frozen=True)
class Learning:
    """A monitor has `seen` batches, of the `needed`. Too few of them had the `young` columns."""

    seen: int
    needed: int
    young: list[str]


def extent_of(findings: Sequence[Finding], worst: Verdict | None, settings: Settings) -> str:
    """What a failure's reason says after its findings."""
    if worst is None or worst.signal.type in ("band", "segments"):  # its sentence gives the band
        return ""
    outcome = worst.outcome
    extent = f"{at_least(outcome.changed_share)} of rows changed".capitalize()
    limit = tolerated(outcome.tolerance, settings.rows)
    if outcome.allowance:
        return f" {extent} ({limit}, and {percent(outcome.allowance)} more for how good batches vary)."
    columns = {finding.columns for finding in findings if finding.kind != "relationship"}
    varies = (
        len(columns) > 1
        and outcome.changed_share < _SMALL_CHANGE
        and findings[0].kind in ("values", "labels", "nulls")
    )
    advice = "; if good batches vary this much, fit the baseline with batch_by to learn their variation"
    return f" {extent} ({limit}){advice if varies and worst.signal.family == Family.COUNTS else ''}."


def success(
    rows: int,
    reach: Mapping[str, float],
    columns: Sequence[ColumnRow],
    too_small: bool,
    learning: Learning | None,
) -> str:
    """`reach` has, by column, the share of foreign rows that would have failed the batch."""
    size = counted(rows, "row", "rows")
    if learning and learning.seen < learning.needed:
        caught = "only gross faults fail" if learning.seen else "nothing could be judged yet"
        seen = f"{learning.seen} of {learning.needed} batches"
        return f"Still learning, from {seen}: {caught}. This one has {size}."
    if too_small:
        return f"The size is usual, but its {size} are too few for the columns to be judged."
    best = min([1.0, *reach.values()])
    limits = [f"Foreign rows could go unseen up to {percent(best)} of the batch, and subtler changes further"]
    bluntest = max(reach, key=reach.__getitem__, default=None)
    if bluntest is not None and reach[bluntest] > _MUCH_BLUNTER * best:
        limits.append(f"foreign cells in {visible(bluntest)} alone, up to {percent(reach[bluntest])}")
    young = learning.young if learning else []
    groups = {
        f"{HARDLY_WATCHED}, since past batches varied so much": [
            row["column"] for row in columns if HARDLY_WATCHED in row["why"]
        ],
        f"{NOT_WATCHED} at this tolerance and size": [
            row["column"] for row in columns if row["watched"] == NOT_WATCHED
        ],
    }
    limits += [
        f"{words}: {joined(grown, _NAMED_COLUMNS)}"
        for words, names in groups.items()
        if (grown := [name for name in names if name not in young])
    ]
    if young:
        limits.append(f"still learning: {joined(young, _NAMED_COLUMNS)}")
    return f"No drift in {size}. {'; '.join(limits)}."


def dependence(
    x: list[str], y: list[str], pairs: list[tuple[str, str]], worst: Verdict, settings: Settings
) -> str:
    found = joined([" depends on ".join(pair) for pair in pairs], 3)
    if not pairs:
        found = f"{joined(x)} and {joined(y)} are related as a whole, though no pair of them is"
    limit = tolerated(worst.outcome.tolerance, settings.rows)
    return f"{found}. It would take {at_least(worst.outcome.changed_share)} of rows to explain it ({limit})."


def independence(x: list[str], y: list[str], rows: int, detectable: float, unwatched: list[str]) -> str:
    limit = f"Up to {percent(detectable)} of rows could tie them together unseen, and more in subtler ways"
    if unwatched:
        limit += f"; {NOT_WATCHED}, as too few rows vary: {joined(unwatched)}"
    return f"No dependence of {joined(x)} on {joined(y)} in {rows:,} rows. {limit}."
