"""Columns of numbers, which may be written with a unit."""

from typing import ClassVar, Self

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from dc_dask.cells.numbers import numbers_in, read_numbers, settle_comma
from dc_dask.cells.text import is_null_word, read_labels, to_arrow
from dc_dask.cells.times import is_timestamp, mostly_dates, puts_day_first, read_seconds
from dc_dask.cells.truths import with_truths
from dc_dask.cells.units import read_amounts, read_units
from dc_dask.measures.channels import Cells, LabelChannel
from dc_dask.measures.cuts import FLOAT32_ROUNDING, label_channel, number_channel
from dc_dask.measures.measure import Measure, Specimen, label_hashes, number_hashes
from dc_dask.stats.arrays import Floats, Hashes
from dc_dask.stats.tallies import scramble

_NEARLY_ALL = 0.99
_TIED_VALUES = range(3, 200)
# Exports keep two decimals or more. A value with three or four may itself be a longer one, rounded.
_SLACK_BY_DECIMALS = {2: 0.0, 3: 0.0005, 4: 0.00005}
_LARGEST_TIE = 1e9
_COARSEST_ROUNDING = 0.005
_LARGEST_PART_ROUNDED = 0.05


class Ties(Struct, frozen=True):
    """The few values of a column such as sixths. A number within its `slack` of one is that one, rounded."""

    values: Floats
    slacks: Floats

    @classmethod
    def fit(cls, numbers: Floats) -> Self | None:
        values = np.unique(numbers[np.abs(numbers) < _LARGEST_TIE])
        if len(values) not in _TIED_VALUES or 4 * len(values) > len(numbers):
            return None
        is_short = [
            np.isclose(values.round(places), values, FLOAT32_ROUNDING, 0) for places in _SLACK_BY_DECIMALS
        ]
        slacks = np.select(is_short, list(_SLACK_BY_DECIMALS.values()), _COARSEST_ROUNDING)
        gaps = np.r_[np.inf, np.diff(values), np.inf]
        slacks = np.minimum.reduce(
            [slacks, gaps[:-1] / 4, gaps[1:] / 4, _LARGEST_PART_ROUNDED * np.abs(values)]
        )
        return cls(values, slacks) if slacks.any() else None

    def restored(self, numbers: Floats) -> Floats:
        nearest = np.searchsorted(self.values[:-1] / 2 + self.values[1:] / 2, numbers)
        return np.where(
            np.abs(numbers - self.values[nearest]) <= self.slacks[nearest], self.values[nearest], numbers
        )


class NumberMeasure(Measure, frozen=True, kw_only=True, tag="number"):
    """`comma` is as in `read_numbers`. A second channel watches the unit, if the numbers have one.

    With `dates`, text that is a date counts as its seconds; with `truths`, words such as `t` count as 0 or 1.
    """

    comma: bool | None
    dates: bool
    day_first: bool | None
    truths: bool = False
    ties: Ties | None = None

    invalid_cells: ClassVar[str] = "values aren't numbers"

    @classmethod
    def fit(cls, specimen: Specimen) -> Self:
        column = specimen.cells
        dates = is_timestamp(to_arrow(column).type)
        if not dates and np.isinf(read_numbers(column)).any():
            dates = mostly_dates(read_labels(to_arrow(column)), column.count(), 1 / 2)
        units = read_units(column)
        has_units = units.counts()[~is_null_word(units.texts)].sum() > column.count() / 2
        unit = [label_channel(specimen.key("unit"), units, set(), paired=False)] if has_units else []
        blank = cls(
            name=specimen.name,
            kind="number",
            why=specimen.why,
            channels=[*unit],
            private=specimen.private,
            comma=settle_comma(column, read_amounts if has_units else read_numbers),
            dates=dates,
            day_first=puts_day_first(column) if dates else None,
        )
        numbers = blank._numbers(column)
        finite = numbers[np.isfinite(numbers)]
        return replace(
            blank,
            channels=[number_channel(specimen.key(), numbers, private=specimen.private), *unit],
            truths=bool(len(finite) and np.isin(finite, (0, 1)).mean() > _NEARLY_ALL),
            ties=None if specimen.private or specimen.turns_over else Ties.fit(numbers),
        )

    def read(self, column: pd.Series) -> list[Cells]:
        numbers = self._numbers(column)
        return [numbers, self._unit.read(read_units(column))] if self._unit else [numbers]

    def hashes(self, column: pd.Series, cells: list[Cells]) -> Hashes:
        hashes = number_hashes(column, np.asarray(cells[0]))
        return scramble(hashes) + label_hashes(read_units(column)) if self._unit else hashes

    @property
    def _unit(self) -> LabelChannel | None:
        return next((channel for channel in self.channels if isinstance(channel, LabelChannel)), None)

    def _numbers(self, column: pd.Series) -> Floats:
        numbers = (read_amounts if self._unit else read_numbers)(column, self.comma)
        if self.dates and np.isinf(numbers).any():
            numbers = np.where(np.isinf(numbers), read_seconds(column, self.day_first), numbers)
        if self.truths and np.isinf(numbers).any():
            labels = with_truths(read_labels(to_arrow(column)), "0", "1")
            numbers = np.where(np.isinf(numbers), labels.spread(numbers_in(labels.texts), np.nan), numbers)
        return self.ties.restored(numbers) if self.ties else numbers
