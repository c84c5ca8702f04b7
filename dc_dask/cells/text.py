"""Reads any column as text, the same whatever its storage type."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.stats.tallies import hash_bytes

NULL_WORDS = pa.array(
    r",na,n/a,n.a.,#n/a,#na,<na>,nan,-nan,nat,none,null,(null),nil,\n,-,--,–,—,?,.".split(","),
    pa.large_string(),
)
_TRUTH_SPELLINGS = pa.array(["True", "TRUE", "False", "FALSE"], pa.large_string())


@dataclass(frozen=True)
class Labels:
    """A column as its distinct texts and each row's index among them. Null rows point past the last."""

    texts: pa.Array
    indices: NDArray[np.integer]

    def spread(self, per_text: Any, null: Any) -> NDArray[Any]:
        """One value a row, from one value a text."""
        values = np.asarray(per_text)
        return np.append(values, np.array(null, values.dtype))[self.indices]

    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.indices, minlength=len(self.texts) + 1)[:-1]


def to_arrow(column: pd.Series) -> pa.Array:
    if column.dtype == object and pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer"):
        return _printed(column)  # Arrow would force every cell into the type of the first
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):  # exotic objects
        return _printed(column)
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(array.dictionary if pa.types.is_dictionary(array.type) else array, pa.ExtensionArray):
        return _printed(column)
    return array.cast(pa.large_string()) if is_text(array.type) else array


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def read_labels(array: pa.Array) -> Labels:
    if pa.types.is_nested(array.type) or pa.types.is_null(array.type) or pa.types.is_float16(array.type):
        array = _printed(pd.Series(array.to_pylist(), dtype=object))
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    indices = pc.fill_null(encoded.indices.cast(pa.int32()), len(encoded.dictionary)).to_numpy()
    return Labels(_canonical(encoded.dictionary), indices)


def is_null_word(texts: pa.Array) -> NDArray[np.bool_]:
    return pc.is_in(pc.ascii_lower(texts), NULL_WORDS).to_numpy(zero_copy_only=False)


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return pc.fill_null(pc.match_substring_regex(texts, pattern), False).to_numpy(zero_copy_only=False)


def hash_texts(texts: pa.Array) -> NDArray[np.uint64]:
    _, offsets, data = texts.buffers()
    if not len(texts):
        return np.zeros(0, np.uint64)
    bounds = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return hash_bytes(np.frombuffer(data or b"", np.uint8), bounds)


def _printed(column: pd.Series) -> pa.Array:
    texts = [
        None if missing else _spelled(value).encode(errors="replace")
        for value, missing in zip(column, column.isna(), strict=True)
    ]
    return pa.array(texts, pa.large_string())


def _spelled(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(_as_lists(value))


def _as_lists(value: object) -> object:
    """Arrow, pandas and NumPy hold the same nested cell as lists, tuples or arrays."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _as_lists(item) for key, item in value.items()}
    return [_as_lists(item) for item in value] if isinstance(value, list | tuple) else value


def _canonical(values: pa.Array) -> pa.Array:
    """Spell alike what storage alone tells apart: 1 and 1.0, True and TRUE, padded and bare."""
    try:
        texts = values.cast(pa.large_string())
    except pa.ArrowException:  # bytes that are not text
        texts = _printed(values.to_pandas())
    texts = pc.utf8_trim_whitespace(pc.fill_null(texts, "") if texts.null_count else texts)
    if pc.string_is_ascii(texts).false_count:
        texts = pc.utf8_normalize(texts, "NFKC")
    if pc.any(pc.or_(pc.ends_with(texts, ".0"), pc.ends_with(texts, ".00"))).as_py():
        texts = pc.replace_substring_regex(texts, r"^(-?\d+)\.00?$", r"\1")
    truths = pc.is_in(texts, _TRUTH_SPELLINGS)
    return pc.if_else(truths, pc.ascii_lower(texts), texts) if truths.true_count else texts
