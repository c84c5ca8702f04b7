"""The array types of the tests, and two things that all of them do with rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]
Indices = NDArray[np.int64]
Matrix = NDArray[Any]
"""Rows of real numbers, in the type that they came in."""


def spans(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def count_nonfinite(*sides: Matrix) -> int:
    """How many rows hold NaN or infinity on any of the sides."""
    masks = [np.isfinite(side) for side in sides]
    if all(mask.all() for mask in masks):  # far quicker than asking row by row
        return 0
    return int(np.count_nonzero(~np.hstack(masks).all(axis=1)))
