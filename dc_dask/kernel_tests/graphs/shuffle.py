"""Moves pairs into their random cycles with Dask's own shuffle, which works through disk."""

from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from dc_dask.execution.graph import Graph
from dc_dask.kernel_tests.arithmetic.arrays import Matrix
from dc_dask.kernel_tests.arithmetic.permutations import Deal
from dc_dask.kernel_tests.graphs.inputs import NumericInput, stream_rows


def shuffle_pairs(x: NumericInput, y: NumericInput, deal: Deal, cycle: int, shares: int) -> list[Any]:
    """Delayed frames that each hold whole cycles."""
    graph = Graph()
    pieces = (x if x.array is None else y).pieces(stream_rows(x.width + y.width))
    frames = [
        graph.task("deal-pairs", _frame, x.read(graph, piece), y.read(graph, piece), piece.start, deal, cycle)
        for piece in pieces
    ]
    meta = _frame(np.empty((0, x.width)), np.empty((0, y.width)), 0, deal, cycle)
    table = dd.from_graph(
        graph.tasks(), meta, (None,) * (len(frames) + 1), [frame.key for frame in frames], "dealt-pairs"
    )
    return table.shuffle("cycle", npartitions=shares, ignore_index=True).to_delayed(optimize_graph=False)


def unpack_pairs(share: pd.DataFrame, x_width: int) -> tuple[Matrix, Matrix]:
    """x and y in the order of their slots."""
    slots = share["slot"].to_numpy()
    values = share.drop(columns=["slot", "cycle"]).to_numpy()[np.argsort(slots)]
    return values[:, :x_width], values[:, x_width:]


def _frame(x: Matrix, y: Matrix, start: int, deal: Deal, cycle: int) -> pd.DataFrame:
    values = np.concatenate([x, y], axis=1, dtype=np.float64)
    slots = deal.slots(start, start + len(values))
    frame = pd.DataFrame(values, columns=[str(column) for column in range(values.shape[1])], copy=False)
    return frame.assign(slot=slots, cycle=slots // cycle)
