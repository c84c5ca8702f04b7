"""Metrics that are one number for a column: its extremes, sum, mean, spread and share of non-nulls."""

import decimal
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.validator.metric_configuration import MetricConfiguration
from numpy.typing import NDArray

from dc_dask import Scan

from ..promises import Promise
from .rows import concat
from .work import BatchWork, Request


def _aggregate(
    summarize: Callable[[pd.Series], Any], merge: Callable[[Any, Any], Any], finish: Callable[[Any], Any]
) -> Request:
    def request(work: BatchWork, metric: MetricConfiguration) -> Promise:
        column = work.column(metric.metric_domain_kwargs["column"])
        scan = Scan([column], lambda block: summarize(block[column]), merge)
        summary = work.scan(metric.metric_domain_kwargs, scan)
        return lambda: finish(summary())

    return request


def _extreme(pick: Callable[[pd.Series], Any]) -> Request:
    """The summary is a series of one value or none, which keeps the order of a category's labels."""

    def reduce(values: pd.Series) -> pd.Series:
        values = values.dropna()
        return pd.Series([pick(values)], dtype=values.dtype) if len(values) else values

    return _aggregate(reduce, lambda earlier, later: reduce(concat([earlier, later])), pick)


@dataclass(frozen=True)
class _Total:
    sum: float
    count: int

    def __add__(self, other: _Total) -> _Total:
        return _Total(self.sum + other.sum, self.count + other.count)


def _total(values: pd.Series) -> _Total:
    """Exact for integers."""
    values = values.dropna()
    if values.dtype.kind in "biu":
        # Halves of 32 bits can't overflow.
        integers = values.to_numpy(np.uint64 if values.dtype.kind == "u" else np.int64)
        return _Total((int((integers >> 32).sum()) << 32) + int((integers & 0xFFFFFFFF).sum()), len(values))
    if values.dtype.kind != "f" and all(isinstance(value, int) for value in values):
        return _Total(sum(values), len(values))
    return _Total(float(_floats(values, "sum or mean").sum()), len(values))


@dataclass(frozen=True)
class _Spread:
    """`squares` are of the distances from the mean, so that large values with a small spread keep it."""

    count: int
    mean: float
    squares: float

    @classmethod
    def of(cls, values: pd.Series) -> _Spread:
        numbers = _floats(values.dropna(), "standard deviation")
        with np.errstate(invalid="ignore", over="ignore"):
            mean = float(numbers.mean()) if len(numbers) else 0.0
            return cls(len(numbers), mean, float(np.square(numbers - mean).sum()))

    def __add__(self, other: _Spread) -> _Spread:
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        between = gap * gap * self.count * other.count / count
        return _Spread(count, self.mean + gap * other.count / count, self.squares + other.squares + between)

    def deviation(self) -> float:
        return math.sqrt(self.squares / (self.count - 1)) if self.count > 1 else math.nan


def _floats(present: pd.Series, wanted: str) -> NDArray[np.float64]:
    numbers = int | float | decimal.Decimal
    if present.dtype.kind in "biuf" or all(isinstance(value, numbers) for value in present):
        return present.to_numpy(np.float64)
    raise TypeError(f"The column {present.name!r} has no {wanted}: it holds {present.dtype}, not numbers.")


def _non_nulls(values: pd.Series) -> _Total:
    return _Total(int(values.count()), len(values))


REQUESTS: dict[str, Request] = {
    "column.min": _extreme(pd.Series.min),
    "column.max": _extreme(pd.Series.max),
    "column.sum": _aggregate(_total, operator.add, lambda total: total.sum),
    "column.mean": _aggregate(
        _total, operator.add, lambda total: total.sum / total.count if total.count else None
    ),
    "column.standard_deviation": _aggregate(_Spread.of, operator.add, _Spread.deviation),
    "column.non_null_proportion": _aggregate(
        _non_nulls, operator.add, lambda total: total.sum / total.count if total.count else 0
    ),
}
