"""A kernel on many channels at once, by Nyström's method so that it needs only sums."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from dc_dask.measures.channels import Channel, ChannelKey, Codes
from dc_dask.stats.tallies import GROUPS, aligned, multiply_factors, sum_products

LANDMARKS = 64
_CANDIDATE_ROWS = 16 * LANDMARKS
_SMALLEST_EIGENVALUE = 1e-4
# The tables of more members would not stay in the cache, and fewer rows would not repay building them.
_MOST_MERGED, _FEWEST_ROWS_TO_MERGE = 32, 2**15


class RowKernel(Struct, frozen=True, dict=True):
    """exp(−Σ distance[channel, group, group′]), projected on the span of some landmark rows."""

    members: list[ChannelKey]
    distances: NDArray[np.float32]  # member × group × group
    landmarks: Codes  # member × landmark
    whitening: NDArray[np.float64]  # landmark × feature

    def __post_init__(self) -> None:
        members, landmarks = self.landmarks.shape
        shapes = (len(self.members), self.distances.shape, len(self.whitening))
        if shapes != (members, (members, GROUPS, GROUPS), landmarks) or self.landmarks.max() >= GROUPS:
            raise ValueError("the whole-row kernel is inconsistent")

    @classmethod
    def fit(cls, members: list[Channel], groups: Mapping[ChannelKey, Codes], *, see_nulls: bool) -> Self:
        """`groups` are those of the rows set aside, in random order."""
        features = np.array([member.group_features(see_nulls=see_nulls) for member in members])
        gram = features @ features.transpose(0, 2, 1)
        norms = np.einsum("cii->ci", gram)
        distances = np.maximum(norms[:, :, None] + norms[:, None, :] - 2 * gram, 0)
        rows = np.array([groups[member.key][:_CANDIDATE_ROWS] for member in members])
        distinct = list({row.tobytes(): index for index, row in enumerate(rows.T)}.values())
        landmarks = np.ascontiguousarray(rows[:, distinct[:LANDMARKS]])
        apart = np.asarray(
            sum(table[np.ix_(row, row)] for table, row in zip(distances, landmarks, strict=True))
        )
        width = max(float(np.median(apart)) / 2, 1.0)
        weights, vectors = np.linalg.eigh(np.exp(-apart / width))
        kept = weights > _SMALLEST_EIGENVALUE * weights[-1]
        whitening = np.ascontiguousarray(vectors[:, kept] / np.sqrt(weights[kept]))
        return cls(
            [member.key for member in members], (distances / width).astype(np.float32), landmarks, whitening
        )

    def similarities(self, groups: Codes) -> NDArray[np.float32]:
        """The kernel between each row and each landmark. `groups` has a line for each member."""
        return multiply_factors(groups, self._factors)

    def summed_similarities(self, groups: Codes) -> NDArray[np.float64]:
        """Two members at a time where that pays, through a table of their factors' products."""
        if len(groups) > _MOST_MERGED or groups.shape[1] < _FEWEST_ROWS_TO_MERGE:
            return sum_products(groups, self._factors)
        merged = groups[::2] * GROUPS
        merged[: len(groups) // 2] += groups[1::2]
        return sum_products(merged, self._merged_factors)

    def features(self, groups: Codes) -> NDArray[np.float64]:
        return self.similarities(np.ascontiguousarray(groups)) @ self.whitening

    @property
    def _merged_factors(self) -> NDArray[np.float32]:
        firsts, seconds = self._factors[::2], self._factors[1::2]
        products = np.repeat(firsts[:, :, None], GROUPS, axis=2)
        products[: len(seconds)] *= seconds[:, None]
        return aligned(products.reshape(len(firsts), GROUPS**2, -1))

    @cached_property
    def _factors(self) -> NDArray[np.float32]:
        to_landmarks = np.take_along_axis(self.distances, self.landmarks[:, None, :], axis=2)
        return aligned(np.exp(-to_landmarks))
