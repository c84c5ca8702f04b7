"""The shape and the length of text: `AB-1041` has the shape `A-9`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.cells.numbers import numbers_in
from dc_dask.cells.spelling import bytes_and_bounds, is_ascii
from dc_dask.cells.text import Labels
from dc_dask.stats.jit import jit

# Longer shapes are nearly all distinct, and would say nothing.
_LONGEST_SHAPE = 12
_BYTES_A_SHAPE = _LONGEST_SHAPE + 3  # its last step may add two marks, and then comes a bracket
_DIGIT, _LOWER, _UPPER = 1, 2, 4
_CLASSES = np.zeros(256, np.uint8)
_CLASSES[48:58], _CLASSES[65:91], _CLASSES[97:123], _CLASSES[128:] = _DIGIT, _UPPER, _LOWER, _LOWER
# A run of letters and digits is one mark, by the classes in it: w has both cases, and x or X digits too.
_MARKS = np.frombuffer(b"?9axAXwx", np.uint8)
_OPENING, _CLOSING = ord("<"), ord(">")


def shapes_of(labels: Labels) -> Labels:
    """Null words have no shape. Every other is in angle brackets, so that none is taken for a null word."""
    texts = labels.texts
    marks, stops = np.empty(len(texts) * _BYTES_A_SHAPE, np.uint8), np.zeros(len(texts) + 1, np.int64)
    _write_shapes(*bytes_and_bounds(texts), marks, stops)
    shapes = pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(stops), pa.py_buffer(marks))
    return labels.respelled(pc.if_else(labels.are_null_words, None, shapes))


def lengths_of(labels: Labels, counted: pa.Array | None = None) -> NDArray[np.float64]:
    """Of each cell's text, or of the `counted` part of it."""
    texts = labels.texts if counted is None else counted
    lengths = numbers_in(pc.binary_length(texts) if is_ascii(texts) else pc.utf8_length(texts))
    return labels.spread(np.where(labels.are_null_words, np.nan, lengths), np.nan)


def stems_of(texts: pa.Array) -> pa.Array:
    """Without the digits at their ends."""
    return pc.ascii_rtrim(texts, "0123456789")


def without_digits(texts: pa.Array) -> pa.Array:
    stems = stems_of(texts)
    data, bounds = bytes_and_bounds(stems)
    has_digits = (_CLASSES[data[bounds[0] : bounds[-1]]] == _DIGIT).any()
    return pc.replace_substring_regex(stems, r"\d+", "") if has_digits else stems


@jit(allocates=False)
def _write_shapes(
    data: NDArray[np.uint8], bounds: NDArray[np.int64], shapes: NDArray[np.uint8], stops: NDArray[np.int64]
) -> None:
    end = 0
    for index in range(len(bounds) - 1):
        shapes[end] = _OPENING
        end, position, run = end + 1, bounds[index], 0
        while position < bounds[index + 1] and end - stops[index] < _LONGEST_SHAPE:
            if _CLASSES[data[position]]:
                run |= _CLASSES[data[position]]
            else:
                if run:
                    shapes[end] = _MARKS[run]
                    end, run = end + 1, 0
                shapes[end] = data[position]
                end += 1
            position += 1
        if run:
            shapes[end] = _MARKS[run]
            end += 1
        shapes[end] = _CLOSING
        end += 1
        stops[index + 1] = end
