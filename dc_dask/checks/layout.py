"""What a check measures (channels, pairs of them, whole rows), and how a block of rows becomes a summary."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.checks.row_kernel import RowKernel
from dc_dask.checks.summary import Summary, count_type, keeps_rows
from dc_dask.measures.channels import Channel
from dc_dask.measures.encoders import Encoder
from dc_dask.stats.tallies import LEVELS, bin_values, count_levels, count_pairs, scramble

_ROWS_IN_CACHE = 1024


@dataclass(frozen=True)
class Layout:
    """`blocks` holds one kernel on the whole row for drift, one on each side for independence, or none.

    `null_links` holds [pair, side] for each channel that is usually null together with the pair's other one.
    """

    encoders: list[Encoder]
    pairs: NDArray[np.int64]
    blocks: list[RowKernel]
    null_links: list[list[int]] = field(default_factory=list)

    def __post_init__(self) -> None:
        used = np.concatenate([self.pairs.ravel(), *(block.members for block in self.blocks)])
        if self.pairs.shape[1:] != (2,) or not ((used >= 0) & (used < len(self.channels))).all():
            raise ValueError("the pairs of columns are inconsistent")

    @cached_property
    def channels(self) -> list[Channel]:
        return [channel for encoder in self.encoders for channel in encoder.channels]

    @cached_property
    def owners(self) -> list[Encoder]:
        """Each channel's encoder."""
        return [encoder for encoder in self.encoders for _ in encoder.channels]

    @cached_property
    def first_channel(self) -> dict[str, int]:
        return {owner.name: index for index, owner in reversed(list(enumerate(self.owners)))}

    @cached_property
    def _grouping(self) -> NDArray[np.uint8]:
        return np.array([channel.groups for channel in self.channels], np.uint8).reshape(-1, LEVELS)

    def channel_name(self, index: int) -> str:
        name, measure = self.owners[index].name, self.channels[index].measure
        return f"{name} ({measure})" if measure else name

    def pair_features(self, *, see_nulls: bool) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The group features of each pair's first channel, and of its second."""
        features = np.array([channel.group_features(see_nulls=see_nulls) for channel in self.channels])
        return features[self.pairs[:, 0]], features[self.pairs[:, 1]]

    def summarize(
        self,
        names: Mapping[str, Hashable],
        block: pd.DataFrame,
        *,
        keep_rows: bool | None,
        fingerprint: bool = False,
    ) -> Summary:
        """`names` gives the block's name for each column. With `keep_rows=None`, few enough rows are kept."""
        rows = len(block)
        cells = np.empty((len(self.channels), rows), np.uint8)
        spans = np.full((len(cells), LEVELS, 2), np.inf)
        hashes = np.zeros(rows if fingerprint else 0, np.uint64)
        unnamed = {}
        for encoder in self.encoders if rows else ():
            column = block[names[encoder.name]]
            measured = encoder.measure(column)
            for index, values in enumerate(measured.channels, self.first_channel[encoder.name]):
                if values.dtype == np.uint8:
                    cells[index] = values
                else:
                    bin_values(_read_only(values), self.channels[index].edges, cells[index], spans[index])
            if measured.unnamed:
                unnamed[encoder.name] = measured.unnamed
            if fingerprint:
                hashes = scramble(hashes + encoder.hashes(column))
        counts = count_levels(cells, self._grouping)
        kept = keeps_rows(rows, len(cells)) if keep_rows is None else keep_rows
        return Summary(
            rows=rows,
            counts=counts.astype(count_type(rows)),
            spans=spans,
            pairs=count_pairs(cells, self.pairs).astype(count_type(rows)),
            moments=self._moments(cells),
            groups=cells if kept else None,
            unnamed=unnamed,
            checksum=int(hashes.sum()) if fingerprint else None,
        )

    def _moments(self, groups: NDArray[np.uint8]) -> NDArray[np.float64]:
        """One block: the sums of its similarities. Two: the sums of products of (1, similarities)."""
        if not self.blocks:
            return np.zeros(0)
        chunks = [
            groups[:, start : start + _ROWS_IN_CACHE]
            for start in range(0, groups.shape[1] or 1, _ROWS_IN_CACHE)
        ]
        if len(self.blocks) == 1:
            return np.sum(
                [self.blocks[0].similarities(chunk).sum(axis=0, dtype=np.float64) for chunk in chunks], axis=0
            )
        x, y = (np.ones((_ROWS_IN_CACHE, 1 + len(block.whitening))) for block in self.blocks)
        products = np.zeros((x.shape[1], y.shape[1]))
        for chunk in chunks:
            rows = chunk.shape[1]
            x[:rows, 1:], y[:rows, 1:] = (block.similarities(chunk) for block in self.blocks)
            products += x[:rows].T @ y[:rows]
        return products


def _read_only(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Always one array type, so that the binning loop is compiled once."""
    view = np.ascontiguousarray(values, np.float64).view()
    view.flags.writeable = False
    return view
