"""Spells a column's distinct values so that they are alike where storage alone tells them apart.

Most text needs no change. A look at each text's first and last byte finds the rest, so that it is not copied.
"""

import contextlib
import unicodedata
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.cells.printed import NESTED_TEXT, read_nested
from dc_dask.cells.storage import is_text, python_cells, spell_each, text_array
from dc_dask.cells.values import UUID_BYTES, spell

# As programs print floats. Without a point or a sign, as in 12E3, it may be a code.
_WITH_EXPONENT = r"^-?\d(\.\d+[eE][+-]?|[eE][+-])\d{1,3}$"
_WITH_ZERO_FRACTION = r"^(?:-(0)|(-?\d+))\.0+$"
_TRUTH = r"^(True|TRUE|False|FALSE)$"
# The commonest letters and marks, which no normalisation composes further or replaces.
SETTLED_CHARACTERS = r"\x00-\x7f£«°»À-ıĴ-ľŁ-ňŊ-žΑ-ώЀ-џ–—‘’“”€、。ぁ-ゖァ-ヺ一-鿿가-힣"
_DIGITS = b"0123456789"
_FIRST_NOT_ASCII = 0x80


def canonical_texts(values: pa.Array) -> pa.Array:
    """One text for each value. That of a null is empty."""
    if is_text(values.type):
        return _tidied(values)
    if (digits := _as_digits(values)) is not None:
        return _filled(digits)
    return _tidied(_as_text(values))


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return pc.fill_null(pc.match_substring_regex(texts, pattern), False).to_numpy(zero_copy_only=False)


def bytes_and_bounds(texts: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """A view of the texts' bytes, and where in them each text starts and stops."""
    texts = _large(texts)
    _, offsets, data = texts.buffers()
    if not len(texts):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    bounds = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return np.frombuffer(data or b"", np.uint8), bounds


def is_ascii(texts: pa.Array) -> bool:
    data, bounds = bytes_and_bounds(texts)
    return bool(data[bounds[0] : bounds[-1]].max(initial=0) < _FIRST_NOT_ASCII)


def is_among(characters: NDArray[np.uint8], among: bytes) -> NDArray[np.bool_]:
    """For a few bytes, comparing with each is much quicker than a table or `np.isin`."""
    return np.logical_or.reduce(characters == np.frombuffer(among, np.uint8)[:, None])


def each_text(respell: Callable[[str], str | None], texts: pa.Array) -> pa.Array:
    return text_array(map(respell, texts.to_pylist()))


def _as_digits(values: pa.Array) -> pa.Array | None:
    """The quick way for whole numbers and truth values. None for anything else."""
    kind = values.type
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        with contextlib.suppress(pa.ArrowException):  # the cast refuses to lose a digit
            return values.cast(pa.int64()).cast(pa.large_string())
    return values.cast(pa.large_string()) if pa.types.is_integer(kind) or pa.types.is_boolean(kind) else None


def _as_text(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_floating(kind):
        return spell_each(values.to_numpy(zero_copy_only=False))
    if pa.types.is_timestamp(kind) and kind.tz:
        return spell_each(values.to_pandas().dt.tz_localize(None).to_numpy())
    is_binary = pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
    if is_binary and not pc.equal(pc.binary_length(values), UUID_BYTES).true_count:
        with contextlib.suppress(pa.ArrowInvalid):  # bytes that are not text
            return values.cast(pa.large_string())
    return spell_each(python_cells(values))


def _large(texts: pa.Array) -> pa.Array:
    return texts if texts.type == pa.large_string() else texts.cast(pa.large_string())


def _filled(texts: pa.Array) -> pa.Array:
    return pc.fill_null(texts, "") if texts.null_count else texts


def _tidied(texts: pa.Array) -> pa.Array:
    column = _Texts(_filled(_large(texts)))
    if column.may_be_padded():
        column = _Texts(pc.utf8_trim_whitespace(column.texts))
    column = column.respelled(column.starts_with(b"[{("), NESTED_TEXT, partial(each_text, _spell_nested))
    if not is_ascii(column.texts):
        # Python's, since Arrow's composes letters in some versions and not in others.
        normalised = partial(each_text, partial(unicodedata.normalize, "NFKC"))
        column = column.respelled(np.ones(len(texts), bool), f"[^{SETTLED_CHARACTERS}]", normalised)
    column = column.respelled(column.starts_with(b"TF") & column.ends_with(b"eE"), _TRUTH, pc.ascii_lower)
    if not (numbers := column.starts_with(b"-" + _DIGITS)).any():
        return column.texts
    exponents = column.byte_is(1 + column.starts_with(b"-"), b".eE")
    column = column.respelled(numbers & exponents, _WITH_EXPONENT, partial(each_text, _spell_float))
    whole = partial(pc.replace_substring_regex, pattern=_WITH_ZERO_FRACTION, replacement=r"\1\2")
    return column.respelled(numbers & column.ends_with(b"0"), _WITH_ZERO_FRACTION, whole).texts


def _spell_float(text: str) -> str | None:
    return spell(float(text))


def _spell_nested(text: str) -> str | None:
    try:
        return spell(read_nested(text))
    except RecursionError:
        return text


class _Texts:
    """Texts without nulls, and hints at what they are. A hint may be true of a text that is too short."""

    def __init__(self, texts: pa.Array) -> None:
        data, self._bounds = bytes_and_bounds(texts)
        self.texts = texts
        self._data = data if len(data) else np.zeros(1, np.uint8)
        self._first = self._data.take(self._bounds[:-1], mode="clip")
        self._last = self._data.take(self._bounds[1:] - 1, mode="clip")

    def may_be_padded(self) -> bool:
        """As signed numbers, the bytes of spaces beyond ASCII are below zero."""
        return any((ends.view(np.int8) <= ord(" ")).any() for ends in (self._first, self._last))

    def starts_with(self, among: bytes) -> NDArray[np.bool_]:
        return is_among(self._first, among)

    def ends_with(self, among: bytes) -> NDArray[np.bool_]:
        return is_among(self._last, among)

    def byte_is(self, positions: NDArray[np.integer], among: bytes) -> NDArray[np.bool_]:
        return is_among(self._data.take(self._bounds[:-1] + positions, mode="clip"), among)

    def respelled(
        self, hinted: NDArray[np.bool_], pattern: str, respell: Callable[[pa.Array], pa.Array]
    ) -> _Texts:
        """Of the hinted texts, respell those that match."""
        if not hinted.any():
            return self
        chosen = hinted.copy()
        chosen[hinted] = matches(self.texts if hinted.all() else self.texts.filter(hinted), pattern)
        if not chosen.any():
            return self
        return _Texts(pc.replace_with_mask(self.texts, chosen, respell(self.texts.filter(chosen))))
