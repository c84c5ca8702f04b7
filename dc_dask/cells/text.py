"""Reads any column as labels. A cell has one label, whatever its storage, its library and its neighbours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.cells.spelling import bytes_and_bounds, canonical_texts, matches
from dc_dask.cells.storage import is_text, python_cells, spell_each, to_arrow
from dc_dask.stats.tallies import hash_bytes

__all__ = ["Labels", "hash_texts", "is_null_word", "is_text", "matches", "read_labels", "to_arrow"]

NULL_WORDS = pa.array(
    r",na,n/a,n.a.,#n/a,#na,<na>,nan,-nan,nat,none,null,(null),nil,\n,-,--,–,—,?,.".split(","),
    pa.large_string(),
)
_LONGEST_NULL_WORD = pc.max(pc.binary_length(NULL_WORDS)).as_py()


@dataclass(frozen=True)
class Labels:
    """A column as the texts of its distinct cells, and each row's index among them.

    Null rows point past the last text. Cells such as `1` and `1.0` each have a text, and the two are equal.
    """

    texts: pa.Array
    indices: NDArray[np.integer]

    def spread(self, per_text: Any, null: Any) -> NDArray[Any]:
        """One value a row, from one value a text."""
        values = np.asarray(per_text)
        return np.append(values, np.array(null, values.dtype))[self.indices]

    def respelled(self, texts: pa.Array) -> "Labels":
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


def distinct_cells(array: pa.Array) -> tuple[pa.Array, NDArray[np.int32]]:
    """The distinct cells, and each row's index among them. Null rows point past the last."""
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    indices = encoded.indices.cast(pa.int32())
    if indices.null_count:
        indices = pc.fill_null(indices, len(encoded.dictionary))
    return encoded.dictionary, indices.to_numpy()


def is_null_word(texts: pa.Array) -> NDArray[np.bool_]:
    # Only short texts are looked up, so that long ones are neither copied nor hashed.
    short = pc.less_equal(pc.binary_length(texts), _LONGEST_NULL_WORD).fill_null(False)
    found = pc.is_in(pc.ascii_lower(texts if not short.false_count else texts.filter(short)), NULL_WORDS)
    return pc.replace_with_mask(short, short, found).to_numpy(zero_copy_only=False)


def hash_texts(texts: pa.Array) -> NDArray[np.uint64]:
    return hash_bytes(*bytes_and_bounds(texts)) if len(texts) else np.zeros(0, np.uint64)
