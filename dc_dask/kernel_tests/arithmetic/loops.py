"""Loops over tiles, written once and compiled for whichever device holds the tile.

On the CPU, `down` and `across` are `range`, and both ways to add are `+=`. On a GPU, threads share out the
steps of a `down` and of each `across` within it, in no order; see gpu.py. So a loop allocates and returns
nothing, and adds to any place that several steps share through `add_at` or `add_total`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from dc_dask.stats.jit import jit


def _on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function's own body is its meaning in code compiled for the CPU."""
    overload(function, target="cpu", inline="always", strict=False)(lambda *types: function)
    return function


@_on_cpu
def down(count: int) -> range:
    return range(count)


@_on_cpu
def across(count: int) -> range:
    """Every `across` gives step j to the same thread, so one may read what another wrote at j."""
    return range(count)


@_on_cpu
def add_at(sums: Any, index: int, value: float) -> None:
    sums[index] += value


@_on_cpu
def add_total(sums: Any, index: int, total: float) -> None:
    """Add a total that was gathered over an `across`. Call it after that loop, not within it."""
    sums[index] += total


def loop(**options: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """`options` are the CPU's. The first argument is an array about as tall and wide as the loop."""

    def compile_for_both(function: Callable[..., None]) -> Callable[..., None]:
        compiled = jit(function, **options)

        @functools.wraps(function)
        def run(first: Any, *others: Any) -> None:
            if isinstance(first, np.ndarray):
                compiled(first, *others)
            else:
                from dc_dask.kernel_tests.arithmetic import gpu

                gpu.launch(function, first, *others)

        return run

    return compile_for_both
