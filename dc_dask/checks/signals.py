"""A signal is one robust test with a name. Here is how a kernel signal is judged, for both checks."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dc_dask.stats import decision
from dc_dask.stats.decision import CEILING_WEIGHT, PERMUTATION_WEIGHT, Ceiling, Margin

MOST_PERMUTATIONS = 20_000
_FEWEST_PERMUTATIONS = 200
_ROUNDING = 1e-7


@dataclass(frozen=True)
class Signal:
    """`pvalue` is adjusted for the number of signals. `index` is that of its channel or pair."""

    signal: str
    type: str
    columns: tuple[str, ...]
    statistic: float
    threshold: float
    changed_share: float
    tolerance: float
    allowance: float
    pvalue: float
    fired: bool
    scope: str
    index: int

    def to_dict(self) -> dict[str, Any]:
        public = {name: value for name, value in vars(self).items() if name not in ("scope", "index")}
        threshold = self.threshold if math.isfinite(self.threshold) else None
        return public | {"columns": list(self.columns), "threshold": threshold}


@dataclass(frozen=True)
class Law:
    """A statistic's law under permutation: its root mean square, and a way to draw from it."""

    typical: float
    draw: Callable[[int, np.random.Generator], NDArray[np.float64]]
    most_at_once: int = 4096


@dataclass(frozen=True)
class Verdict:
    pvalue: float
    threshold: float
    changed_share: float


def judge_kernel(
    statistic: float,
    margin: Margin,
    per_share: Margin,
    ceiling: Ceiling,
    level: float,
    law: Callable[[], Law | None] | None,
    seed: list[int],
) -> Verdict:
    """The sharp rule at `level`. Permutations are drawn only where the ceiling leaves it undecided."""
    share = float(ceiling_share(statistic, per_share, ceiling.at(CEILING_WEIGHT * level)))
    pvalue = decision.sharp_pvalue(statistic, margin, ceiling)
    permuted = None
    if pvalue > level and statistic > margin.total + _ROUNDING and law is not None:
        permuted = _permute(statistic, margin, PERMUTATION_WEIGHT * level, law, seed)
    if permuted is None:
        return Verdict(pvalue, decision.sharp_threshold(margin, ceiling, level), share)
    by_permutation = decision.permutation_pvalue(statistic, permuted, margin, _ROUNDING)
    quantile = decision.permutation_quantile(statistic, permuted, PERMUTATION_WEIGHT * level)
    return Verdict(
        decision.sharp_pvalue(statistic, margin, ceiling, by_permutation),
        decision.sharp_threshold(margin, ceiling, level, quantile),
        max(share, (statistic - quantile) / per_share.total),
    )


def ceiling_share(statistic: Any, per_share: Margin, ceiling: Any) -> Any:
    """The largest share of bad rows at which the ceiling still rejects."""
    return np.maximum(0.0, (statistic - ceiling) / per_share.observed)


def permutations_for(level: float) -> int | None:
    """How many permutations a test at `level` gets; None if too many would be needed to ever reject."""
    if level * (MOST_PERMUTATIONS + 1) < 1:
        return None
    return min(MOST_PERMUTATIONS, max(_FEWEST_PERMUTATIONS, math.ceil(2 / level)))


def adjusted(pvalue: float, level: float, alpha: float) -> float:
    """Bonferroni's correction for a signal that was given `level` out of `alpha`."""
    return min(1.0, max(pvalue, decision.SMALLEST_PVALUE) / level * alpha)


def rows_needed(suffices: Callable[[float], bool]) -> int | None:
    """The fewest rows that suffice, if any number does."""
    sizes = range(1, 10**12)
    index = bisect.bisect_left(sizes, True, key=lambda rows: suffices(float(rows)))
    return sizes[index] if index < len(sizes) else None


def worst_first(signals: list[Signal], scope: str) -> list[Signal]:
    """For each set of columns, the signal of this scope that fired furthest beyond what it was allowed."""
    fired = [signal for signal in signals if signal.fired and signal.scope == scope]
    worst: dict[tuple[str, ...], Signal] = {}
    for signal in sorted(fired, key=lambda each: each.tolerance + each.allowance - each.changed_share):
        worst.setdefault(signal.columns, signal)
    return list(worst.values())


def _permute(
    statistic: float, margin: Margin, level: float, make_law: Callable[[], Law | None], seed: list[int]
) -> NDArray[np.float64] | None:
    """All the permuted statistics, or None as soon as they can't lead to a rejection."""
    wanted = permutations_for(level)
    law = None if wanted is None else make_law()
    if wanted is None or law is None or statistic <= margin.total + law.typical:
        return None
    rng = np.random.default_rng(seed)
    permuted = np.zeros(0)
    while len(permuted) < wanted:
        more = min(max(8, 2 * len(permuted)), law.most_at_once, wanted - len(permuted))
        permuted = np.append(permuted, law.draw(more, rng))
        if (1 + decision.count_reaching(statistic, permuted, margin, _ROUNDING)) / (wanted + 1) > level:
            return None
    return permuted
