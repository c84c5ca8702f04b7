"""The first read of a kernel test: a few random rows, and what is fitted to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dc_dask.execution.graph import Graph, pack
from dc_dask.execution.run import single_blas_thread
from dc_dask.kernel_tests.arithmetic.kernels import Indices, count_nonfinite
from dc_dask.kernel_tests.arithmetic.nystrom import Projection
from dc_dask.kernel_tests.arithmetic.permutations import Deal
from dc_dask.kernel_tests.arithmetic.scales import Bandwidth, fit_space
from dc_dask.kernel_tests.graphs.plan import CENTRE_ROWS, SCALE_ROWS
from dc_dask.kernel_tests.graphs.rows import Matrix, Rows, checksum

Audit = tuple[int, int]
"""How many rows were not finite, and the checksum of the rows set aside."""


class OrderChangedError(ValueError):
    """The second read found other rows at the positions that were set aside."""

    def __init__(self) -> None:
        super().__init__("x or y gave different rows on a second read. Persist it, or write it to Parquet.")


@dataclass(frozen=True)
class Fit:
    """`model` is a Space, or a Projection for Nyström. `checksum` is that of the rows fitted on."""

    model: Any
    checksum: int


def audit_rows(aside: Indices, *sides: Matrix) -> Audit:
    return count_nonfinite(*sides), sum(checksum(side[aside]) for side in sides)


def fitted_positions(deal: Deal) -> Indices:
    """The rows set aside. With none set aside, a few tested rows, which only centre the arithmetic."""
    return deal.positions(-deal.aside, 0) if deal.aside else deal.positions(0, min(deal.rows, CENTRE_ROWS))


def fit_models(
    groups: list[list[tuple[Rows, Deal]]],
    kernels: tuple[str, ...],
    bandwidths: tuple[Bandwidth, ...],
    rank: int | None,
    progress: bool,
) -> list[Fit]:
    """One fit for each group of samples that share a kernel. A `rank` asks for Nyström projections."""
    settings = list(zip(groups, kernels, bandwidths, strict=False))
    if all(rows.array is not None for group in groups for rows, _ in group):
        with single_blas_thread:
            return [
                _fit(kernel, bandwidth, rank, *(rows.take(fitted_positions(deal)) for rows, deal in group))
                for group, kernel, bandwidth in settings
            ]
    graph, fits = Graph(), []
    for group, kernel, bandwidth in settings:
        samples = [rows.pick(graph, fitted_positions(deal)) for rows, deal in group]
        fits.append(graph.task("fit-kernel", _fit, kernel, bandwidth, rank, *samples))
    return list(graph.compute(graph.task("collect-fits", pack, *fits), progress=progress))


def _fit(kernel: str, bandwidth: Bandwidth, rank: int | None, *samples: Matrix) -> Fit:
    rows = np.concatenate(samples)
    space = fit_space(rows[:: -(-len(rows) // SCALE_ROWS[1])], kernel, bandwidth)
    return Fit(space if rank is None else Projection.fit(space, rows, rank), checksum(rows))
