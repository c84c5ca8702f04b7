"""Runs the loops of loops.py as CUDA kernels. Imported only once rows come from a GPU."""

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any

from numba import cuda
from numba.cuda.extending import overload

from dc_dask.kernel_tests.arithmetic import loops

if find_spec("numba_cuda") is None:
    raise ImportError("Testing CuPy arrays needs numba-cuda. Install dc-dask with its `gpu` extra.")
if int(os.environ.get("CUPY_TF32", "0")):
    raise RuntimeError("CUPY_TF32 leaves distances three digits, too few for a valid test. Unset it.")

# Each thread that used the GPU would hold tiles and FFT plans of its own there.
THREAD = ThreadPoolExecutor(1, thread_name_prefix="dc-dask-gpu")

WARP = 32
WHOLE_WARP = 0xFFFFFFFF
BLOCK_THREADS = 4 * WARP
BUSY_BLOCKS = 4096  # enough to fill a large GPU


def launch(function: Callable[..., None], first: Any, *others: Any) -> None:
    """A line of blocks for each row of `first`, with as few in a line as keep the GPU busy."""
    lines = min(len(first), BUSY_BLOCKS) if first.ndim == 2 else 1
    _kernel(function)[(math.ceil(BUSY_BLOCKS / lines), lines), BLOCK_THREADS](first, *others)


@functools.cache
def _kernel(function: Callable[..., None]) -> Any:
    return cuda.jit(function)


@overload(loops.down, target="cuda", strict=False)
def _down(count: Any) -> Any:
    return lambda count: range(cuda.blockIdx.y, count, cuda.gridDim.y)


@overload(loops.across, target="cuda", strict=False)
def _across(count: Any) -> Any:
    return lambda count: range(cuda.grid(1), count, cuda.gridsize(1))


@overload(loops.add_at, target="cuda", strict=False)
def _add_at(sums: Any, index: Any, value: Any) -> Any:
    def add_atomically(sums: Any, index: int, value: float) -> None:
        cuda.atomic.add(sums, index, value)

    return add_atomically


@overload(loops.add_total, target="cuda", strict=False)
def _add_total(sums: Any, index: Any, total: Any) -> Any:
    def add_for_the_warp(sums: Any, index: int, total: float) -> None:
        for distance in (16, 8, 4, 2, 1):
            total += cuda.shfl_down_sync(WHOLE_WARP, total, distance)
        if cuda.laneid == 0:
            cuda.atomic.add(sums, index, total)

    return add_for_the_warp
