"""All that a learned test finds in the rows. Any robustness can be judged from it."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from dc_dask.kernel_tests.arithmetic.arrays import Matrix, count_nonfinite
from dc_dask.kernel_tests.arithmetic.permutations import Purpose, generator
from dc_dask.kernel_tests.options import Options
from dc_dask.kernel_tests.sufficiency import RowCounts, orders_of
from dc_dask.learned_tests import survey
from dc_dask.learned_tests.dependence import Dependence
from dc_dask.learned_tests.difference import Difference
from dc_dask.learned_tests.reading import Samples, count_rows, draw_rows, rows_drawn
from dc_dask.learned_tests.scores import strongest
from dc_dask.learned_tests.tables import Tables, between_samples, between_sides
from dc_dask.learned_tests.witnesses import FOLDS

# Every bad row may lie among the tested ones, so those are the larger part.
ASIDE_SHARE = 0.4
# The survey's part of α when nothing is tolerated, if it sees all rows and if it sees only those drawn.
WHOLE_SURVEY_WEIGHT, PARTIAL_SURVEY_WEIGHT = 0.8, 0.5
# About the least part of α that the median cut of a learned score gets.
MEDIAN_CUT_WEIGHT = 1 / 32


def rows_aside(rows: int, width: int) -> int:
    return min(int(ASIDE_SHARE * rows), rows_drawn(rows, width))


@dataclass(frozen=True)
class Counted:
    model: Difference | Dependence
    tables: Tables


@dataclass(frozen=True)
class Evidence:
    """`drawn` has random rows of x and of y. With too few rows to learn from, nothing is `counted`."""

    drawn: list[Matrix]
    paired: bool
    counted: Counted | None
    survey_weight: float
    nonfinite: int
    options: Options

    @classmethod
    def gather(cls, samples: Samples, options: Options) -> Self:
        x_side, y_side = chain(*samples)
        paired, sizes = len(samples) == 1, tuple(len(sample[0]) for sample in samples)
        widths = x_side.width, y_side.width
        drawn = draw_rows(samples, options)
        counts = [rows_aside(size, max(widths)) for size in sizes]
        if min(counts) < FOLDS:
            counted, nonfinite = None, sum(count_nonfinite(*sample) for sample in drawn)
        else:
            aside = [[rows[:count] for rows in sample] for sample, count in zip(drawn, counts, strict=True)]
            x, y = chain(*aside)
            model = Dependence.learn(x, y) if paired else Difference.learn(x, y)
            tested, nonfinite = count_rows(model.count, samples, drawn, aside, options)
            counted = Counted(model, model.tables(*tested))
        return cls(list(chain(*drawn)), paired, counted, _survey_weight(sizes, widths), nonfinite, options)

    def pvalue(self, robustness: int) -> float:
        """It never falls as `robustness` rises, so that one number says how far a finding holds."""
        floor = self._by_counts(robustness) if robustness else 0.0
        plain = min(1.0, self._by_counts(0) / (1 - self.survey_weight))
        if plain > max(floor, self._least_by_survey):
            plain = min(plain, self._survey.pvalue / self.survey_weight)
        return max(floor, plain)

    def max_robustness(self, alpha: float) -> int | None:
        if self._by_counts(0) > alpha * (1 - self.survey_weight) and self.pvalue(0) > alpha:
            return None
        return self.counted.tables.max_robustness(alpha) if self.counted else 0

    def columns(self, robustness: int, alpha: float) -> list[list[int]]:
        """Those behind a rejection."""
        level = alpha if robustness else alpha * (1 - self.survey_weight)
        if self.counted and len(events := self.counted.tables.firing(robustness, level)):
            return self.counted.model.columns_behind(events, *self.drawn)
        return [strongest(side) for side in self._survey.strengths]

    def _by_counts(self, robustness: int) -> float:
        return self.counted.tables.pvalue(robustness) if self.counted else 1.0

    @property
    def _least_by_survey(self) -> float:
        return 1 / (self.options.permutations + 1) / self.survey_weight if self.survey_weight else math.inf

    @cached_property
    def _survey(self) -> survey.Surveyed:
        run = survey.survey_pairs if self.paired else survey.survey_samples
        x, y = self.drawn
        return run(x, y, self.options.permutations, generator(self.options.seed, Purpose.LABELS))


def can_reject(widths: tuple[int, int], options: Options, sizes: RowCounts, robustness: int) -> bool:
    """Whether the plainest data would: two samples far apart, or pairs in two clusters."""
    weight = 0.0 if robustness else _survey_weight(sizes, widths)
    if min(orders_of(sizes), options.permutations + 1) * weight * options.alpha >= 1:
        return True
    aside = [rows_aside(size, max(widths)) for size in sizes]
    if min(aside) < FOLDS:
        return False
    tested = np.subtract(sizes, aside, dtype=np.float64)
    level = math.log(options.alpha) + math.log(MEDIAN_CUT_WEIGHT * (1 - weight))
    if len(sizes) == 1:
        half = tested[0] // 2
        return between_sides(np.array([half, 0, 0, half]), float(robustness), level) <= level
    return between_samples(np.array([tested[0], 0, 0, tested[1]]), float(robustness), level) <= level


def _survey_weight(sizes: RowCounts, widths: tuple[int, int]) -> float:
    if len(sizes) == 1 and not survey.can_survey_pairs(widths):
        return 0.0
    is_whole = rows_drawn(max(sizes), max(widths)) == max(sizes)
    return WHOLE_SURVEY_WEIGHT if is_whole else PARTIAL_SURVEY_WEIGHT
