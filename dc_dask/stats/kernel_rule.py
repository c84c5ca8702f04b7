"""The sharp rule for a kernel statistic. Permutations are drawn only where the ceiling can't decide."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from dc_dask.stats import decision
from dc_dask.stats.decision import CEILING_WEIGHT, PERMUTATION_WEIGHT, Ceiling, Margin
from dc_dask.stats.laws import Law

MOST_PERMUTATIONS = 20_000
_FEWEST_PERMUTATIONS = 200
_ROUNDING = 1e-7

MakeLaw = Callable[[], Law | None]


class Decision(Struct, frozen=True):
    pvalue: float
    threshold: float
    changed_share: float


class KernelRule(Struct, frozen=True):
    """`margin` is for the rows that are tolerated, and `per_share` for a tolerance of all rows."""

    margin: Margin
    per_share: Margin
    ceiling: Ceiling

    def decide(
        self, statistic: float, level: float, make_law: MakeLaw | None, seed: Sequence[int]
    ) -> Decision:
        margin, ceiling = self.margin, self.ceiling
        share = max(0.0, (statistic - ceiling.at(CEILING_WEIGHT * level)) / self.per_share.observed)
        pvalue = decision.sharp_pvalue(statistic, margin, ceiling)
        permuted = None
        if pvalue > level and statistic > margin.total + _ROUNDING and make_law is not None:
            permuted = self._permute(statistic, PERMUTATION_WEIGHT * level, make_law, seed)
        if permuted is None:
            return Decision(pvalue, decision.sharp_threshold(margin, ceiling, level), share)
        by_permutation = decision.permutation_pvalue(statistic, permuted, margin, _ROUNDING)
        quantile = decision.permutation_quantile(statistic, permuted, PERMUTATION_WEIGHT * level)
        return Decision(
            decision.sharp_pvalue(statistic, margin, ceiling, by_permutation),
            decision.sharp_threshold(margin, ceiling, level, quantile),
            max(share, (statistic - quantile) / self.per_share.total),
        )

    def _permute(
        self, statistic: float, level: float, make_law: MakeLaw, seed: Sequence[int]
    ) -> NDArray[np.float64] | None:
        """All the permuted statistics, or None as soon as they can't lead to a rejection."""
        if level * (MOST_PERMUTATIONS + 1) < 1:
            return None
        wanted = min(MOST_PERMUTATIONS, max(_FEWEST_PERMUTATIONS, math.ceil(2 / level)))
        law = make_law()
        if law is None or statistic <= self.margin.total + law.typical:
            return None
        rng = np.random.default_rng(seed)
        permuted = np.zeros(0)
        while len(permuted) < wanted:
            more = min(max(8, 2 * len(permuted)), law.most_at_once, wanted - len(permuted))
            permuted = np.append(permuted, law.draw(more, rng))
            reaching = decision.count_reaching(statistic, permuted, self.margin, _ROUNDING)
            if (1 + reaching) / (wanted + 1) > level:
                return None
        return permuted
