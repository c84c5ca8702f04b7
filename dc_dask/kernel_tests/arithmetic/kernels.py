"""Kernel values between two sets of rows, one float32 tile at a time.

A tile holds *gaps*, 1 − k. MMD and HSIC ignore the constant, and a gap keeps its relative precision when
rows are close together, where k itself would round to 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dc_dask.kernel_tests.arithmetic.arrays import Indices
from dc_dask.stats.arrays import Floats
from dc_dask.stats.jit import jit

Tile = NDArray[np.float32]

KERNELS = ("gaussian", "laplace", "imq")
TILE = 512

# Sums may be reordered, but NaN and infinity keep their meaning.
REORDER = {"reassoc", "contract"}

# Beyond this norm, in bandwidths, float32 can't resolve the distance between two neighbouring rows.
FAR = 8.0
# A distance this many times smaller than the two rows' norms has lost too many digits.
CANCELLATION = 16.0
# Coordinates are clipped so that their squares, or their differences, stay finite.
FLOAT32_REACH = 1e12
FLOAT64_REACH = 1e300
NONFINITE_POINT = 1.5 * FLOAT64_REACH
LARGEST_DISTANCE = 1e30


@dataclass(frozen=True)
class Points:
    """Rows ready for tiles. A far row also has float64 coordinates, at `precise[far[row]]`."""

    kernel: str
    coordinates: Tile
    norms: Tile
    far: Indices
    precise: Floats

    def __len__(self) -> int:
        return len(self.norms)

    def __getitem__(self, rows: slice | Indices) -> Points:
        return Points(self.kernel, self.coordinates[rows], self.norms[rows], self.far[rows], self.precise)

    def __sizeof__(self) -> int:
        return self.coordinates.nbytes + self.precise.nbytes

    @property
    def nonfinite(self) -> int:
        """How many of the rows that were placed together held NaN or infinity."""
        return int(np.count_nonzero(self.precise[:, 0] == NONFINITE_POINT))

    def as_columns(self) -> Points:
        """The form for a tile's columns: (x, ‖x‖², 1) · (−2y, 1, ‖y‖²) is the squared distance."""
        if self.kernel == "laplace":
            return self
        mirrored = self.coordinates * -2
        mirrored[:, -2] = 1
        mirrored[:, -1] = self.norms
        return Points(self.kernel, mirrored, self.norms, self.far, self.precise)


@dataclass(frozen=True)
class Space:
    """A kernel, and the map (row − centre) · factor, clipped at ±limit, after which its bandwidth is 1."""

    kernel: str
    centre: Floats
    factor: Floats
    limit: Floats

    def place(self, rows: NDArray[Any]) -> Points:
        """Rows with NaN or infinity all go to one point, out of reach of every finite row."""
        rows = np.ascontiguousarray(rows, dtype=np.float64)
        count, width = rows.shape
        manhattan = self.kernel == "laplace"
        coordinates = np.empty((count, width + (-width % 4 if manhattan else 2)), np.float32)
        norms = np.empty(count, np.float32)
        far, precise = _place(rows, self.centre, self.factor, self.limit, manhattan, coordinates, norms)
        return Points(self.kernel, coordinates, norms, far, precise)


def gaps(rows: Points, columns: Points, buffer: Tile | None = None) -> Tile:
    """1 − k for every row against every one of `columns`, which come from `as_columns`.

    The tile is a view of the flat `buffer` when one is given.
    """
    size = len(rows) * len(columns)
    flat = np.empty(size, np.float32) if buffer is None else buffer[:size]
    tile = flat.reshape(len(rows), len(columns))
    manhattan = rows.kernel == "laplace"
    if manhattan:
        _manhattan_distances(rows.coordinates, np.ascontiguousarray(columns.coordinates.T), tile)
    else:
        np.matmul(rows.coordinates, columns.coordinates.T, out=tile)
    if len(rows.precise) and len(columns.precise):
        _repair(
            tile, rows.norms, rows.far, rows.precise, columns.norms, columns.far, columns.precise, manhattan
        )
    (_imq_gaps if rows.kernel == "imq" else exponential_gaps)(flat)
    return tile


@jit(inline="always")
def _clip(value: float, low: float, high: float) -> float:
    value = value if value > low else low
    return value if value < high else high


@jit(fastmath=REORDER)
def _place(
    rows: Floats, centre: Floats, factor: Floats, limit: Floats, manhattan: bool, out: Tile, norms: Tile
) -> tuple[Indices, Floats]:
    count, width = rows.shape
    near_limit = np.minimum(limit, FLOAT32_REACH)
    far = np.empty(count, np.int64)
    broken = np.empty(count, np.bool_)
    far_count = 0
    for i in range(count):
        norm, finite = 0.0, True
        for c in range(width):
            finite &= abs(rows[i, c]) < np.inf
            out[i, c] = _clip((rows[i, c] - centre[c]) * factor[c], -near_limit[c], near_limit[c])
            value = np.float64(out[i, c])
            norm += abs(value) if manhattan else value * value
        if not finite:
            out[i, :] = FLOAT32_REACH
            norm = width * (FLOAT32_REACH if manhattan else FLOAT32_REACH**2)
        if manhattan:
            out[i, width:] = 0
        else:
            out[i, width], out[i, width + 1] = norm, 1
        norms[i], broken[i] = norm, not finite
        far[i] = -1
        if norm > FAR:
            far[i] = far_count
            far_count += 1
    precise = np.empty((far_count, width))
    for row in np.flatnonzero(far >= 0):
        for c in range(width):
            exact = _clip((rows[row, c] - centre[c]) * factor[c], -limit[c], limit[c])
            precise[far[row], c] = NONFINITE_POINT if broken[row] else exact
    return far, precise


@jit(fastmath=REORDER)
def _repair(
    tile: Tile,
    row_norms: Tile,
    row_far: Indices,
    row_precise: Floats,
    column_norms: Tile,
    column_far: Indices,
    column_precise: Floats,
    manhattan: bool,
) -> None:
    """Redo in float64 the distances that cancelled: those between far rows that lie near each other."""
    far_columns = np.flatnonzero(column_far >= 0)
    for i in np.flatnonzero(row_far >= 0):
        a = row_far[i]
        for j in far_columns:
            if tile[i, j] * CANCELLATION < row_norms[i] + column_norms[j]:
                b, distance = column_far[j], 0.0
                for c in range(row_precise.shape[1]):
                    step = row_precise[a, c] - column_precise[b, c]
                    distance += abs(step) if manhattan else step * step
                tile[i, j] = min(distance, LARGEST_DISTANCE)


@jit
def _manhattan_distances(rows: Tile, columns: Tile, tile: Tile) -> None:
    """`columns` is transposed, and the width is a multiple of 4."""
    tile[:] = 0
    width = rows.shape[1]
    for first in range(0, width, 16):  # 16 coordinates of all the columns stay in the nearest cache
        for i in range(len(rows)):
            out = tile[i]
            for c in range(first, min(first + 16, width), 4):
                x0, x1, x2, x3 = rows[i, c], rows[i, c + 1], rows[i, c + 2], rows[i, c + 3]
                y0, y1, y2, y3 = columns[c], columns[c + 1], columns[c + 2], columns[c + 3]
                for j in range(len(out)):
                    out[j] += (abs(x0 - y0[j]) + abs(x1 - y1[j])) + (abs(x2 - y2[j]) + abs(x3 - y3[j]))


@jit(fastmath={"contract"})
def exponential_gaps(values: Tile) -> None:
    """t → 1 − exp(−t) in place, as 1 − 2⁻ⁿ(1 + expm1(r)). Written out because libm calls don't vectorise."""
    f = np.float32
    for i in range(len(values)):
        t = _clip(values[i], f(0), f(20))
        n = np.rint(t * f(1.442695041))
        r = n * f(0.6931471806) - t
        tail = f(1 / 24) + r * (f(1 / 120) + r * (f(1 / 720) + r * f(1 / 5040)))
        expm1 = r + r * r * (f(1 / 2) + r * (f(1 / 6) + r * tail))
        power = np.int32((127 - np.int32(n)) << 23).view(np.float32)
        values[i] = (f(1) - power) - power * expm1


@jit(fastmath={"contract"}, error_model="numpy")
def _imq_gaps(values: Tile) -> None:
    """t → 1 − (1 + t)^−½ in place, in a form that doesn't cancel."""
    one = np.float32(1)
    for i in range(len(values)):
        t = _clip(values[i], np.float32(0), np.float32(LARGEST_DISTANCE))
        values[i] = t / (one + t + np.sqrt(one + t))
