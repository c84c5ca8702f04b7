"""The graph that evaluates a user's own statistic under permutations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dc_dask.execution.graph import Graph, pack
from dc_dask.kernel_tests.arithmetic.arrays import Matrix, count_nonfinite, spans
from dc_dask.kernel_tests.arithmetic.permutations import Purpose, generator
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.kernel_tests.graphs.inputs import NumericInput
from dc_dask.kernel_tests.graphs.plan import MAX_GATHERED_CELLS
from dc_dask.kernel_tests.options import Options

Statistic = Callable[[Matrix, Matrix], Any]

FEWEST_PER_TASK = 16
MOST_TASKS = 256
# Statistics this close, as a share of the largest, are ties.
RELATIVE_ERROR = 1e-11


def compute_custom(
    x: NumericInput, y: NumericInput, statistic: Statistic, paired: bool, options: Options
) -> tuple[Statistics, int]:
    """The statistics, and how many rows were not finite."""
    cells = len(x) * x.width + len(y) * y.width
    if cells > MAX_GATHERED_CELLS:
        raise ValueError(
            f"dc_test hands the statistic all rows at once, so it takes at most {MAX_GATHERED_CELLS:,} "
            f"values, not {cells:,}. dcmmd and dchsic stream any number."
        )
    graph, permutations, seed = Graph(), options.permutations, options.seed
    values = [rows.whole(graph) for rows in (x, y)]
    step = max(FEWEST_PER_TASK, math.ceil((permutations + 1) / MOST_TASKS))
    parts = [
        graph.task("permuted-statistics", _evaluate, statistic, *values, (x.flat, y.flat), paired, seed, part)
        for part in spans(permutations + 1, step)
    ]
    count = graph.task("audit-rows", _count_nonfinite, *values, paired)
    result = graph.task("collect-statistics", pack, graph.total("join-statistics", parts), count)
    found, nonfinite = graph.compute(result, progress=options.progress)
    numbers = np.array(found)
    if not np.isfinite(numbers).all():
        cause = f" {nonfinite:,} rows hold NaN or infinity." if nonfinite else ""
        raise ValueError(
            f"The statistic returned {numbers[~np.isfinite(numbers)][0]}, so it has no finite sensitivity."
            f"{cause} It must give a finite number whatever a row holds."
        )
    rounding = RELATIVE_ERROR * float(np.abs(numbers).max())
    return Statistics(float(numbers[0]), numbers[1:], rounding), nonfinite


def _count_nonfinite(x: Matrix, y: Matrix, paired: bool) -> int:
    return count_nonfinite(x, y) if paired else count_nonfinite(x) + count_nonfinite(y)


def _evaluate(
    statistic: Statistic, x: Matrix, y: Matrix, flat: tuple[bool, bool], paired: bool, seed: int, part: slice
) -> list[float]:
    """Each call gets fresh float64 arrays, so a statistic that sorts in place harms nothing."""
    rng = generator(seed, Purpose.ORDERS, part.start)
    moved = np.concatenate([y] if paired else [x, y], dtype=np.float64)
    values = []
    for number in range(part.start, part.stop):
        rows = moved[rng.permutation(len(moved))] if number else moved.copy()
        samples = (x.astype(np.float64), rows) if paired else (rows[: len(x)], rows[len(x) :])
        value = statistic(*(s[:, 0] if is_flat else s for s, is_flat in zip(samples, flat, strict=True)))
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
            raise TypeError(f"The statistic must return one real number, not {value!r:.80}.")
        values.append(float(np.asarray(value).item()))
    return values
