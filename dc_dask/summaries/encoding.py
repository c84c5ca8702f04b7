"""Records as JSON, in which an array is [type, shape, base64 of its little-endian bytes].

Decoding builds only the record that is asked for and arrays of numbers, so a file can't run code.
"""

from binascii import a2b_base64
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray


def encode(record: Any) -> bytes:
    return msgspec.json.encode(record, enc_hook=_plain)


def decode[T](document: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(document, type=kind, dec_hook=lambda _, parts: to_array(*parts))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error


def to_array(kind: str, shape: list[int], data: str) -> NDArray[Any]:
    # A copy is writable, as compiled loops expect, and keeps no buffer for the garbage collector to track.
    return np.frombuffer(a2b_base64(data), _number_type(kind)).reshape(shape).copy()


@lru_cache(maxsize=32)
def _number_type(kind: str) -> np.dtype[Any]:
    if np.dtype(kind).kind not in "iuf":
        raise ValueError("an array does not hold numbers")
    return np.dtype(kind)


def _plain(array: NDArray[Any] | np.generic) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    little = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return [little.dtype.str, array.shape, little.tobytes()]
