"""Columns of vectors. One kernel on hundreds of dimensions sees little, so derived numbers are watched."""

from typing import ClassVar, Self

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from dc_dask.cells.vectors import read_vectors, vector_width
from dc_dask.measures.channels import Cells, ChannelKey
from dc_dask.measures.cuts import number_channel
from dc_dask.measures.measure import Measure, Specimen, bits_of, leading_direction
from dc_dask.stats.arrays import Floats, Hashes
from dc_dask.stats.tallies import hash_bytes

Matrix = NDArray[np.float32]

_LENGTHS = ["norm", "distance from the centre"]
# Only a rise in these is watched: they fall when a batch shares rows with the reference.
_NOVELTIES = ["distance from known vectors", "distance from the main directions"]
_NOVEL = slice(len(_LENGTHS), len(_LENGTHS) + len(_NOVELTIES))
_MOST_FITTED = 2000
_MOST_COMPONENTS = 32
_ROWS_A_COMPONENT = 8
_LANDMARKS = 64
_DIRECTIONS = 4  # main ones, and as many random ones
_POWER_STEPS = 6
_ROWS_IN_CACHE = 1024
_ROUNDING = 1e-4
# Normalised vectors differ in norm by rounding alone, most of all after storage as float16.
_UNIT_NORM_SLACK = 2e-3
_TINY = 1e-30


class VectorMeasure(Measure, frozen=True, kw_only=True, tag="vector"):
    centre: Matrix
    components: Matrix
    landmarks: Matrix
    directions: Matrix
    floors: Floats

    invalid_cells: ClassVar[str] = "vectors are malformed"

    @classmethod
    def fit(cls, specimen: Specimen) -> Self:
        column, rng = specimen.cells, specimen.rng
        width = vector_width(column)
        if width is None:
            raise ValueError(
                f"Column {specimen.name!r} does not hold equally long lists of numbers, so it is no vector."
            )
        # Directions and their quantiles come from separate rows: in-sample distances are too small.
        split = max(1, min(_MOST_FITTED, len(column) // 3))
        matrix = read_vectors(column.iloc[:split], width)[0]
        if not len(matrix):
            matrix = np.zeros((1, width), np.float32)
        centre = np.median(matrix, axis=0)
        centred = matrix - centre
        norms = np.linalg.norm(centred, axis=1, keepdims=True)
        clipped = centred * np.minimum(1, 2 * np.median(norms) / np.maximum(norms, _TINY))
        count = max(1, min(_MOST_COMPONENTS, width // 2, len(matrix) // _ROWS_A_COMPONENT))
        components = _principal_directions(clipped, count, rng)
        random = rng.standard_normal((_DIRECTIONS, width)) / np.sqrt(width)
        directions = (
            np.vstack([components[:_DIRECTIONS], random]) if width > 2 * _DIRECTIONS else np.eye(width)
        )
        blank = cls(
            name=specimen.name,
            kind="vector",
            why=specimen.why,
            channels=[],
            private=specimen.private,
            # Landmarks are cells, and a median is made of their numbers.
            centre=centre + clipped.mean(axis=0) if specimen.private else centre,
            landmarks=np.zeros((1, width), np.float32) if specimen.private else clipped[:_LANDMARKS],
            components=components,
            directions=directions.astype(np.float32),
            floors=np.zeros(len(_NOVELTIES)),
        )
        values = blank._derived(column.iloc[split:])
        floors = np.array([np.median(np.append(value[np.isfinite(value)], 0)) for value in values[_NOVEL]])
        values[_NOVEL] = np.maximum(values[_NOVEL], floors[:, None])
        aspects = [*_LENGTHS, *_NOVELTIES, *(f"direction {index + 1}" for index in range(len(directions)))]
        channels = [
            number_channel(specimen.key(aspect), value, paired=aspect not in _NOVELTIES, rounding=_ROUNDING)
            for value, aspect in zip(values, aspects, strict=True)
        ]
        return replace(blank, channels=channels, floors=floors)

    def read(self, column: pd.Series) -> list[Cells]:
        return list(self._derived(column))

    def hashes(self, column: pd.Series, cells: list[Cells]) -> Hashes:
        matrix, state = read_vectors(column, len(self.centre))
        hashes = bits_of(state)
        bounds = np.arange(len(matrix) + 1) * matrix.itemsize * len(self.centre)
        hashes[state == 0] = hash_bytes(matrix.ravel().view(np.uint8), bounds)
        return hashes

    @property
    def can_align(self) -> bool:
        return True

    def aligned(self, column: pd.Series, target: Floats, aspect: str) -> Self:
        matrix, state = read_vectors(column, len(self.centre))
        centred = matrix - self.centre
        centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), _TINY)
        direction = leading_direction(target[state == 0].T.astype(np.float32) @ centred)
        wider = replace(self, directions=np.vstack([self.directions, direction], dtype=np.float32))
        channel = number_channel(
            ChannelKey(self.name, aspect), wider._derived(column)[-1], rounding=_ROUNDING
        )
        return replace(
            wider, channels=[*self.channels, replace(channel, events={}, has_kernel=False, paired=False)]
        )

    def _derived(self, column: pd.Series) -> Floats:
        """A line of numbers for each channel."""
        matrix, state = read_vectors(column, len(self.centre))
        basis = np.vstack([self.components, self.landmarks, self.directions]).T
        stops = np.cumsum([len(self.components), len(self.landmarks)])
        derived = np.empty((_NOVEL.stop + len(self.directions), len(matrix)))
        for start in range(0, len(matrix), _ROWS_IN_CACHE):
            rows = matrix[start : start + _ROWS_IN_CACHE]
            centred = rows - self.centre
            main, near, along = np.split(centred @ basis, stops, axis=1)
            spread = _squares(centred)
            nearest = spread + (_squares(self.landmarks) - 2 * near).min(axis=1)
            squares = [_squares(rows), spread, nearest, spread - _squares(main)]
            derived[:, start : start + len(rows)] = np.vstack([np.sqrt(np.maximum(squares, 0)), along.T])
        derived[0, np.abs(derived[0] - 1) < _UNIT_NORM_SLACK] = 1
        derived[_NOVEL] = np.maximum(derived[_NOVEL], self.floors[:, None])
        values = np.tile(state, (len(derived), 1))
        values[:, state == 0] = derived
        return values


def _squares(rows: Matrix) -> Matrix:
    return np.einsum("ij,ij->i", rows, rows)


def _principal_directions(rows: Matrix, count: int, rng: np.random.Generator) -> Matrix:
    """By subspace iteration, which unlike a full SVD costs time in proportion to the width."""
    scaled = rows / max(float(np.abs(rows).max()), _TINY)
    basis = rng.standard_normal((rows.shape[1], count), np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(scaled.T @ (scaled @ basis))[0]
    return np.ascontiguousarray(basis.T)
