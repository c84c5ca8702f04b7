"""The one judge. It divides alpha among a check's signals, runs each, and picks the findings to report.

A wide table has thousands of signals, so these records are structs, which are far quicker to make than
frozen dataclasses. Nothing that they refer to refers back, so the garbage collector need not track them.
"""

import bisect
import math
from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum, auto
from typing import ClassVar, SupportsFloat

from msgspec import Struct

from dc_dask.measures.layout import Layout
from dc_dask.signals.findings import ByColumn, Finding
from dc_dask.signals.settings import Settings
from dc_dask.stats.decision import SMALLEST_PVALUE
from dc_dask.stats.kernel_rule import MakeLaw
from dc_dask.stats.laws import Law


class Family(IntEnum):
    COUNTS = auto()
    FAULTS = auto()
    MIXES = auto()
    LINKS = auto()
    COLUMN_KERNELS = auto()
    PAIR_KERNELS = auto()
    ROW_KERNEL = auto()
    PATTERNS = auto()
    ALL_NUMBERS = auto()
    SEGMENTS = auto()
    SEGMENT_SIZES = auto()


# The families that a check has divide alpha in these proportions, and each evenly among its signals.
# A window's few signals for faults that strike few rows get more, since its others rest mostly on bands.
_WEIGHTS = {
    Family.COUNTS: 10,
    Family.FAULTS: 30,
    Family.MIXES: 7,
    Family.LINKS: 20,
    Family.COLUMN_KERNELS: 5,
    Family.PAIR_KERNELS: 4,
    Family.ROW_KERNEL: 1,
    Family.PATTERNS: 4,
    Family.ALL_NUMBERS: 8,
    Family.SEGMENTS: 10,
    Family.SEGMENT_SIZES: 30,
}
# A column's finding is that of the first signal declared which accounts for this much of its largest change.
_TELLING_PART = 0.4


class Terms(Struct, frozen=True):
    """What one signal is judged under. `found` has the columns of each signal that has fired so far."""

    level: float
    settings: Settings
    seed: tuple[int, int]
    found: set[frozenset[str]]

    def unless_settled(self, signal: Signal, law: MakeLaw | None) -> MakeLaw:
        """No law if some of its columns are named already, when permutations would add nothing but cost."""

        def make() -> Law | None:
            columns = set(signal.columns)
            return None if law is None or any(each <= columns for each in self.found) else law()

        return make


class Outcome(Struct, frozen=True, gc=False):
    """`detectable` is the share of foreign rows that would fire the signal, if it looks for such.

    No verdict rests on the `threshold`, so one that is costly may wait until it is read.
    """

    statistic: float
    threshold: SupportsFloat
    pvalue: float
    changed_share: float
    tolerance: float
    finding: Callable[[], Finding]
    allowance: float = 0.0
    detectable: float | None = None


class Signal(Struct, frozen=True, kw_only=True, gc=False):
    """One robust test, ready to run. Its `name` is the same in every check and release."""

    name: str
    columns: tuple[str, ...]
    family: Family
    is_telling: bool = False
    """Whether it explains a column's fault well, however few rows it can prove changed."""

    type: ClassVar[str]

    @property
    def watches_nulls(self) -> bool:
        return self.name.endswith(": nulls")

    def run(self, terms: Terms) -> Outcome:
        raise NotImplementedError

    def log_level(self, level: float) -> float:
        """What the logarithm of one of its tails must reach, if it gets this part of alpha."""
        return math.log(level)


class Verdict(Struct, frozen=True, gc=False):
    """`pvalue` is adjusted for the number of signals."""

    signal: Signal
    outcome: Outcome
    level: float
    pvalue: float
    fired: bool

    @property
    def excess(self) -> float:
        return self.outcome.changed_share - self.outcome.tolerance - self.outcome.allowance


def judge(signals: Sequence[Signal], settings: Settings) -> list[Verdict]:
    """The levels add up to alpha, so that bounds the chance that any signal fires falsely."""
    sizes = Counter(signal.family for signal in signals)
    total = sum(_WEIGHTS[family] for family in sizes)
    parts = {family: _WEIGHTS[family] / total / size for family, size in sizes.items()}
    verdicts, found = [], set[frozenset[str]]()
    for position, signal in enumerate(signals):
        part = parts[signal.family]
        level = settings.alpha * part
        outcome = signal.run(Terms(level, settings, (settings.seed, position), found))
        pvalue = min(1.0, max(float(outcome.pvalue), SMALLEST_PVALUE) / part)
        fired = pvalue <= settings.alpha
        verdicts.append(Verdict(signal, outcome, level, pvalue, fired))
        if fired:
            found.add(frozenset(signal.columns))
    return verdicts


def findings_of(verdicts: Sequence[Verdict], layout: Layout) -> list[tuple[Finding, Verdict]]:
    """Worst first, and without those that only follow from another."""
    by_subject: dict[tuple[object, ...], list[tuple[Finding, Verdict]]] = {}
    for verdict in verdicts:
        if verdict.fired:
            finding = verdict.outcome.finding()
            apart = finding.kind if finding.kind in ("nulls", "duplicates") or not finding.columns else None
            by_subject.setdefault((frozenset(finding.columns), apart), []).append((finding, verdict))
    chosen = [_most_telling(found) for found in by_subject.values()]
    others = ByColumn((finding.columns, finding) for finding, _ in chosen)
    chosen = [
        (finding, verdict)
        for finding, verdict in chosen
        if not any(_follows(finding, other, layout) for other in others.near(finding.columns))
    ]
    specific = [
        each for each in chosen if each[1].signal.family not in (Family.ROW_KERNEL, Family.ALL_NUMBERS)
    ]
    return sorted(specific or chosen, key=lambda each: (_breadth(each[0]), -each[1].excess))


def _most_telling(found: list[tuple[Finding, Verdict]]) -> tuple[Finding, Verdict]:
    enough = _TELLING_PART * max(verdict.outcome.changed_share for _, verdict in found)
    return next(
        (finding, verdict)
        for finding, verdict in found
        if verdict.signal.is_telling or verdict.outcome.changed_share >= enough
    )


def _follows(finding: Finding, other: Finding, layout: Layout) -> bool:
    if other.kind == "relationship" or other is finding:
        return False
    if finding.kind == "relationship":
        return not set(finding.columns).isdisjoint(other.columns)
    if finding.kind == "duplicates":  # of an identifier, since whole rows repeat
        return other.kind == "duplicates" and not other.columns
    if not (finding.columns and other.columns) or other.kind == "duplicates":
        return False
    name, others = finding.columns[0], other.columns[0]
    if layout.column_of(name) != layout.column_of(others):  # `price.1` need not be a field of `price`
        return False
    if name != others and name.replace("[max]", "[min]") == others:  # the two ends of a list
        return (finding.kind == "nulls") == (other.kind == "nulls")
    is_inside = name.startswith((f"{others}.", f"{others}["))
    return finding.kind == other.kind == "nulls" and is_inside


def _breadth(finding: Finding) -> int:
    """A fault of the whole batch may explain those of its columns, and so comes first."""
    order = {"stale": 0, "duplicates": 1, "volume": 2, "relationship": 4}
    return order.get(finding.kind, 3)


def rows_needed(suffices: Callable[[float], bool]) -> int | None:
    """The fewest rows that suffice, if any number does."""
    sizes = range(1, 10**12)
    index = bisect.bisect_left(sizes, True, key=lambda rows: suffices(float(rows)))
    return sizes[index] if index < len(sizes) else None
