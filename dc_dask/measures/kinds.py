"""Decides what kind of column each one is, from how its values behave: never from its name or storage."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.cells.numbers import LARGEST_EXACT_FLOAT, is_long_code, read_numbers
from dc_dask.cells.text import Labels, hash_texts, is_null_word, is_text, read_labels, to_arrow
from dc_dask.cells.times import YEAR, compact_dates, epoch_ticks, is_timestamp, mostly_dates
from dc_dask.cells.units import amount_parts, read_amounts, read_units, share_matching
from dc_dask.cells.vectors import vector_width
from dc_dask.stats.arrays import Floats

KINDS = {
    "number": "holds numbers",
    "category": "holds labels",
    "vector": "holds lists of numbers",
    "id": "an identifier, which differs in every batch",
    "time": "a time, which differs in every batch",
}
NESTED = "nested"
# A column is of a kind if this share of its cells are, so that a few bad ones don't decide.
_MOSTLY = 0.9
_VECTORS_LOOKED_AT = 200
# Measurements with a few stock words, such as "error" or "<0.1", are still numbers.
_MOST_STOCK_WORDS = 5
FEWEST_MEASUREMENTS = 20
# Digits that start with a zero are a code, such as a postcode.
_PADDED, _PADDED_SHARE = r"^0\d+$", 0.02
# A number in text is an amount with decimals, a currency before it or a unit after it, unlike `item 12`.
_AS_AMOUNT = r"\d[.,]\d|\p{Sc}|^[A-Z]{3} -?\d|\d ?[\pL°][^@.]{0,11}$"
_MOST_UNITS = 10
_FEWEST_IDENTIFIERS = 20
_MOST_REPEATED_IDENTIFIERS = 0.002
# Whole numbers are handed out, not drawn, if chance would have repeated this many, and a tenth as many are.
_TELLING_REPEATS = 10
_WIDEST_COUNTER_STEP = 4
# A counter whose values repeat, as an order's number does on its lines, follows the order of the rows.
_IN_STEP = 0.98
_MOST_ROWS_A_KEY = 20
# Of evenly spread values the middle half take half of the range; of a bell's, less than a third.
_EVEN_SPREAD = 0.4
# Amounts near 1.5 billion vary by far more than the seconds of these many years.
_YEARS_SURELY_TIMES = 2
_YEARS_PERHAPS_TIMES = 20
# Budgets and limits are multiples of this. Times are not, even midnights.
_ROUND_AMOUNT = 100_000


def kind_of_cells(column: pd.Series) -> str:
    """Any kind but `id`. The index holds each row's position in its table."""
    if not column.count():
        return "category"
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub"
    if not is_plain and vector_width(column.dropna().iloc[:_VECTORS_LOOKED_AT]):
        return "vector"
    array = to_arrow(column)
    if is_timestamp(array.type):
        return "time"
    numbers = read_numbers(column)
    present, finite = np.count_nonzero(~np.isnan(numbers)), np.isfinite(numbers)
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if is_text(array.type) and finite.any() and share_matching(read_labels(array), _PADDED) >= _PADDED_SHARE:
        return "category"
    if not declared and present and (finite.sum() >= _MOSTLY * present or pa.types.is_floating(array.type)):
        if np.median(np.abs(np.append(numbers[finite], 0))) > LARGEST_EXACT_FLOAT and _are_long_codes(
            column, numbers
        ):
            return "category"
        return "time" if _are_times(numbers[finite], column.index.to_numpy()[finite]) else "number"
    labels = read_labels(array)
    if mostly_dates(labels, int(present), _MOSTLY):
        return "time"
    words = len(np.unique(labels.indices[np.isinf(numbers)]))
    measured = words <= _MOST_STOCK_WORDS and len(np.unique(numbers[finite])) > FEWEST_MEASUREMENTS
    return (
        "number" if not declared and (measured or _are_amounts(column, labels, int(present))) else "category"
    )


def identifies(sample: pd.Series, kind: str, table_rows: int) -> bool:
    """Whether a column of numbers or labels names its rows. `sample` is a random part of the table."""
    if kind == "number" and sample.dtype.kind == "f" and not sample.hasnans:
        return False  # only a null turns a counter into floats
    values = values_of(sample, kind)
    present = ~np.isnan(values)
    values, positions = values[present], sample.index.to_numpy()[present]
    # Values that repeat are counted, not their rows, so that a placeholder does not hide an identifier.
    distinct, counts = np.unique(values, return_counts=True)
    repeated = np.count_nonzero(counts > 1)
    if len(distinct) < _FEWEST_IDENTIFIERS:
        return False
    mostly_distinct = len(distinct) >= _MOSTLY * len(values)
    if kind == "category":
        return bool(mostly_distinct and repeated <= _MOST_REPEATED_IDENTIFIERS * len(distinct))
    if np.mean(values == np.round(values)) < _MOSTLY:
        return False
    # Stretches of a twentieth of the values each give the spacing, so one jump in a counter does not matter.
    span = 20 * float(np.median(np.diff(np.quantile(distinct, np.linspace(0, 1, 21)))))
    if not mostly_distinct:
        is_growing = len(values) <= _MOST_ROWS_A_KEY * len(distinct) and _in_step(values, positions)
        return bool(is_growing and _evenly_spread(values) and span <= _WIDEST_COUNTER_STEP * table_rows)
    by_chance = len(distinct) ** 2 / (2 * span)
    rows = table_rows * len(distinct) / len(sample)
    nearly_consecutive = 0.8 * rows <= span <= rows * min(_WIDEST_COUNTER_STEP, 1 + rows / 50)
    handed_out = by_chance >= _TELLING_REPEATS or (_in_step(values, positions) and _evenly_spread(values))
    return bool((nearly_consecutive or handed_out) and repeated <= by_chance / _TELLING_REPEATS)


def is_constant_in_batches(values: Floats, batches: NDArray[np.integer]) -> bool:
    """Whether a column has one value in each batch, as a load's number or a day's exchange rate has."""
    present = ~np.isnan(values)
    batches = batches.astype(np.min_scalar_type(batches.max(initial=0)))  # short integers sort far quicker
    order = np.argsort(batches[present], kind="stable")
    neighbours = np.diff(batches[present][order]) == 0
    differ = np.diff(values[present][order]) != 0
    # A week may straddle two months. The sample is in random order, so two rows in turn are a random pair.
    at_random = np.count_nonzero(np.diff(values[present]))
    return bool(np.count_nonzero(differ & neighbours) <= at_random / 5)


def values_of(column: pd.Series, kind: str) -> Floats:
    """Each cell as a float that stands for its value; NaN for null and invalid cells."""
    if kind == "number":
        numbers = read_amounts(column)
        return np.where(np.isinf(numbers), np.nan, numbers)
    labels = read_labels(to_arrow(column))
    hashes = (hash_texts(labels.texts) >> np.uint64(11)).astype(np.float64)
    return labels.spread(np.where(is_null_word(labels.texts), np.nan, hashes), np.nan)


def _are_amounts(column: pd.Series, labels: Labels, present: int) -> bool:
    """Whether it is text such as `EUR 95.00` or `12 kg`: many numbers, with a few units."""
    if len(labels.texts) <= FEWEST_MEASUREMENTS or share_matching(labels, _AS_AMOUNT) < 1 / 2:
        return False
    _, digits, _ = amount_parts(labels.texts)
    if (
        len(digits.unique()) <= FEWEST_MEASUREMENTS
        or np.isfinite(read_amounts(column)).sum() < _MOSTLY * present
    ):
        return False
    return bool(np.sort(read_units(column).counts())[-_MOST_UNITS:].sum() >= _MOSTLY * present)


def _are_long_codes(column: pd.Series, numbers: Floats) -> bool:
    """Whether numbers that floats would round are labels: they repeat, or only their last digits differ."""
    is_long = is_long_code(column)
    if is_long.sum() < column.count() / 2:
        return False
    codes = read_labels(to_arrow(column[is_long])).texts
    are_nanoseconds = (
        pc.all(pc.ends_with(codes, "000")).as_py() and np.isfinite(epoch_ticks(numbers[is_long])).all()
    )
    return not are_nanoseconds and len(np.unique(numbers[is_long])) < max(len(codes), _MOSTLY * is_long.sum())


def _are_times(numbers: Floats, positions: NDArray[np.integer]) -> bool:
    if not len(numbers):
        return False
    if np.isfinite(compact_dates(numbers)).mean() > _MOSTLY:
        return True
    ticks = epoch_ticks(numbers)
    timely = ticks == np.nan_to_num(epoch_ticks(np.median(numbers, keepdims=True)))
    if timely.mean() <= _MOSTLY:
        return False
    seconds = numbers[timely] / ticks[timely]
    if np.mean(seconds % _ROUND_AMOUNT < 1) > 1 / 2:
        return False
    years = np.ptp(np.quantile(seconds, [0.02, 0.98])) / YEAR
    if years <= _YEARS_SURELY_TIMES:
        return True
    return years <= _YEARS_PERHAPS_TIMES and (_evenly_spread(seconds) or _in_step(seconds, positions[timely]))


def _in_step(values: Floats, positions: NDArray[np.integer]) -> bool:
    first, second = (np.searchsorted(np.sort(each), each) for each in (values, positions))
    return bool(np.corrcoef(first, second)[0, 1] >= _IN_STEP)


def _evenly_spread(values: Floats) -> bool:
    lowest, low, high, highest = np.quantile(values, [0.01, 0.25, 0.75, 0.99])
    return bool(high - low >= _EVEN_SPREAD * (highest - lowest))
