"""Reads any column as labels. A cell has one label, whatever its storage, its library and its neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.cells.spelling import bytes_and_bounds, canonical_texts, is_among, matches
from dc_dask.cells.storage import is_text, python_cells, spell_each, to_arrow
from dc_dask.stats.tallies import hash_bytes

__all__ = ["Labels", "hash_texts", "is_null_word", "is_text", "matches", "read_labels", "to_arrow"]

NULL_WORDS = pa.array(
    r",na,n/a,n.a.,#n/a,#na,<na>,nan,-nan,nat,none,null,(null),nil,\n,-,--,–,—,?,.".split(","),
    pa.large_string(),
)
_LONGEST_NULL_WORD = pc.max(pc.binary_length(NULL_WORDS)).as_py()
_NULL_INITIALS = bytes({word.encode()[0] for word in NULL_WORDS.to_pylist() if word}) + b"N"
# A sample this distinct comes from some 50,000 labels or more.
_LONG_COLUMN, _SAMPLED_CELLS, _HARDLY_REPEATED = 2**15, 2048, 0.98


@dataclass(frozen=True)
class Labels:
    """A column as the texts of its distinct cells, and each row's index among them.

    Null rows point past the last text. Cells such as `1` and `1.0` each have a text, and the two are equal.
    With `one_a_row`, equal cells were not looked for, and each row has a text of its own.
    """

    texts: pa.Array
    indices: NDArray[np.integer]
    one_a_row: bool = False

    @cached_property
    def are_null_words(self) -> NDArray[np.bool_]:
        return is_null_word(self.texts)

    def spread(self, per_text: Any, null: Any) -> NDArray[Any]:
        """One value a row, from one value a text."""
        values = np.asarray(per_text)
        return np.append(values, np.array(null, values.dtype)).take(self.indices)

    def respelled(self, texts: pa.Array) -> Labels:
        """With one of `texts` in place of each of its own. Those that are now equal become one."""
        distinct, indices = distinct_cells(texts)
        return Labels(distinct, self.spread(indices, len(distinct)))

    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.indices, minlength=len(self.texts) + 1)[:-1]


def read_labels(array: pa.Array) -> Labels:
    if pa.types.is_float16(array.type):
        array = spell_each(array.to_numpy(zero_copy_only=False))
    elif pa.types.is_nested(array.type) or pa.types.is_null(array.type):
        array = spell_each(python_cells(array))
    values, indices = distinct_cells(array)
    return Labels(canonical_texts(values), indices)


def read_many_labels(array: pa.Array) -> Labels:
    """As `read_labels`, but a long column whose cells hardly repeat is not searched for those that do."""
    if len(array) < _LONG_COLUMN or not (is_text(array.type) or pa.types.is_integer(array.type)):
        return read_labels(array)
    # At random, since evenly spaced rows would miss both runs and cycles.
    sample = array.take(np.random.default_rng(0).choice(len(array), _SAMPLED_CELLS, replace=False))
    if len(sample.drop_null().unique()) < _HARDLY_REPEATED * len(sample):
        return read_labels(array)
    indices = np.arange(len(array))
    if array.null_count:
        indices[array.is_null().to_numpy(zero_copy_only=False)] = len(array)
    return Labels(canonical_texts(array), indices, one_a_row=True)


def distinct_cells(array: pa.Array) -> tuple[pa.Array, NDArray[np.integer]]:
    """The distinct cells, and each row's index among them. Null rows point past the last."""
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    indices = encoded.indices.cast(pa.int64())  # what NumPy would turn them into for every look-up
    if indices.null_count:
        indices = pc.fill_null(indices, len(encoded.dictionary))
    return encoded.dictionary, indices.to_numpy()


def is_null_word(texts: pa.Array) -> NDArray[np.bool_]:
    """Only short texts that start like such a word are copied and looked up."""
    data, bounds = bytes_and_bounds(texts)
    lengths = np.diff(bounds)
    found = lengths == 0
    short = np.flatnonzero(~found & (lengths <= _LONGEST_NULL_WORD))
    hinted = short[is_among(data[bounds[short]], _NULL_INITIALS)]
    if len(hinted):
        found[hinted] = pc.is_in(pc.ascii_lower(texts.take(hinted)), NULL_WORDS)
    return found & texts.is_valid().to_numpy(zero_copy_only=False) if texts.null_count else found


def hash_texts(texts: pa.Array) -> NDArray[np.uint64]:
    return hash_bytes(*bytes_and_bounds(texts)) if len(texts) else np.zeros(0, np.uint64)
