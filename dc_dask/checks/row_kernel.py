"""A kernel on many channels at once, by Nyström's method so that it needs only sums."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dc_dask.measures.channels import Channel
from dc_dask.stats.tallies import GROUPS, multiply_factors

LANDMARKS = 64
_SMALLEST_EIGENVALUE = 1e-4


@dataclass(frozen=True)
class RowKernel:
    """exp(−Σ distance[channel, group, group′]), projected on the span of some landmark rows."""

    members: NDArray[np.int64]  # which channels
    distances: NDArray[np.float32]  # member × group × group
    landmarks: NDArray[np.uint8]  # member × landmark
    whitening: NDArray[np.float64]  # landmark × feature

    def __post_init__(self) -> None:
        members, landmarks = self.landmarks.shape
        shapes = (len(self.members), self.distances.shape, len(self.whitening))
        if shapes != (members, (members, GROUPS, GROUPS), landmarks) or self.landmarks.max() >= GROUPS:
            raise ValueError("the whole-row kernel is inconsistent")

    @classmethod
    def fit(
        cls, channels: list[Channel], members: list[int], groups: NDArray[np.uint8], see_nulls: bool
    ) -> Self:
        """`groups` are those of the rows set aside, in random order."""
        features = np.array([channels[member].group_features(see_nulls=see_nulls) for member in members])
        gram = features @ features.transpose(0, 2, 1)
        norms = np.einsum("cii->ci", gram)
        distances = np.maximum(norms[:, :, None] + norms[:, None, :] - 2 * gram, 0)
        rows = groups[members, : 16 * LANDMARKS]
        firsts = list({row.tobytes(): index for index, row in enumerate(rows.T)}.values())
        landmarks = np.ascontiguousarray(rows[:, firsts[:LANDMARKS]])
        apart = sum(table[np.ix_(row, row)] for table, row in zip(distances, landmarks, strict=True))
        apart = np.asarray(apart)
        width = max(float(np.median(apart)) / 2, 1.0)
        weights, vectors = np.linalg.eigh(np.exp(-apart / width))
        kept = weights > _SMALLEST_EIGENVALUE * weights[-1]
        whitening = np.ascontiguousarray(vectors[:, kept] / np.sqrt(weights[kept]))
        return cls(np.array(members, np.int64), (distances / width).astype(np.float32), landmarks, whitening)

    @cached_property
    def _factors(self) -> NDArray[np.float32]:
        return np.ascontiguousarray(
            np.exp(-np.take_along_axis(self.distances, self.landmarks[:, None, :], axis=2))
        )

    def similarities(self, groups: NDArray[np.uint8]) -> NDArray[np.float32]:
        """The kernel between each row and each landmark."""
        return multiply_factors(groups[self.members], self._factors)

    def features(self, groups: NDArray[np.uint8]) -> NDArray[np.float64]:
        return self.similarities(groups) @ self.whitening
