"""Numbers inside text: an amount with its unit, such as `EUR 95.00`, or several in a template."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dc_dask.cells.numbers import numbers_in, read_numbers
from dc_dask.cells.text import Labels, is_text, matches, read_labels, to_arrow
from dc_dask.stats.arrays import Floats

NUMBER = r"-?\d+(?:\.\d+)?"
# A dash is a minus unless it joins the number to a word.
_AMOUNT = r"^(?P<before>\D*?)(?P<number>(?:\B[-+])?\d(?:[\d.,' ]*\d)?)(?P<after>\D*)$"
_NO_LABELS = pa.array([], pa.large_string())


def read_amounts(column: pd.Series, comma: bool | None = None) -> Floats:
    """As `read_numbers`, but text that holds one number counts as that number."""
    numbers = read_numbers(column, comma)
    if not np.isinf(numbers).any():
        return numbers
    labels = read_labels(to_arrow(column))
    _, digits, _ = amount_parts(labels.texts)
    inside = labels.spread(numbers_in(digits, comma), np.nan)
    return np.where(np.isinf(numbers) & np.isfinite(inside), inside, numbers)


def read_units(column: pd.Series) -> Labels:
    """What stands around each cell's number. A bare number has none, so that storing numbers is no change."""
    array = to_arrow(column)
    if not (is_text(array.type) or pa.types.is_dictionary(array.type)):
        return Labels(_NO_LABELS, np.zeros(len(array), np.intp))
    labels = read_labels(array)
    before, _, after = amount_parts(labels.texts)
    around = pc.binary_join_element_wise(before, after, pa.scalar("", before.type))
    return labels.respelled(pc.utf8_trim(around.fill_null(""), " +-−–()'"))


def amount_parts(texts: pa.Array) -> list[pa.Array]:
    """What comes before each text's one number, the number, and what comes after. Null if it has not one."""
    return pc.extract_regex(texts, _AMOUNT).flatten()


def templates_of(labels: Labels) -> Labels:
    """With # in place of each number."""
    return labels.respelled(pc.replace_substring_regex(labels.texts, NUMBER, "#"))


def nth_numbers(labels: Labels, place: int) -> pa.Array:
    """The number at this place in each cell, counted from 1."""
    pattern = rf"^\D*?(?:{NUMBER}\D+?){{{place - 1}}}(?P<number>{NUMBER})"
    (digits,) = pc.extract_regex(labels.texts, pattern).flatten()
    return pa.array(labels.spread(numbers_in(digits), np.nan), from_pandas=True)


def share_matching(labels: Labels, pattern: str) -> float:
    """Of the rows that have a label."""
    counts = labels.counts()
    return float(counts[matches(labels.texts, pattern)].sum() / max(1, int(counts.sum())))
