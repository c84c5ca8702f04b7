"""Times the exact and grouped tests on a GPU, beside the machine's cores and dckernel on the same GPU.

    python benchmarks/speed_gpu.py

It needs CuPy and the `gpu` extra. dckernel is timed if it is installed, with JAX for CUDA.
"""

import importlib.util
import os
from functools import partial

import cupy
from speed_tests import PERMUTATIONS, QUADRATIC_JOBS, dckernel, samples
from timing import best_seconds, print_header, print_row

import dc_dask

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take three quarters of the GPU

JOBS = [*QUADRATIC_JOBS, ("dcmmd", 32_768, 10), ("dchsic", 16_384, 10), ("dcmmd", 131_072, 10)]
METHODS = ("exact", "grouped")
REPEATS = 7
MEGABYTE = 1e6


def peer_seconds(test, x, y):
    """Its rows are on the GPU already, as ours are. Compiling must not count."""
    if not importlib.util.find_spec("dckernel"):
        return None
    import jax

    if 4 * (len(x) + len(y)) ** 2 > cupy.cuda.Device().mem_info[1] and test == "dcmmd":
        return None  # its float32 kernel matrix would not fit
    return best_seconds(partial(dckernel, test, *jax.device_put((x, y))), REPEATS, patience=120)


def main():
    print_header("Job", "GPU seconds", "Its MB", f"{os.cpu_count()} cores", "dckernel on the GPU")
    memory = cupy.get_default_memory_pool()
    for test, rows, columns in JOBS:
        x, y = samples(rows, columns)
        theirs = peer_seconds(test, x, y)
        for method in METHODS:
            options = {"permutations": PERMUTATIONS, "method": method, "bandwidth": columns**0.5}
            ours = partial(getattr(dc_dask, test), robustness=1, **options)
            memory.free_all_blocks()
            on_gpu = best_seconds(partial(ours, cupy.asarray(x), cupy.asarray(y)), REPEATS, patience=20)
            others = best_seconds(partial(ours, x, y), patience=5), theirs
            print_row(
                f"{test} {method}, {rows:,} × {columns}",
                f"{on_gpu:.3g}",
                f"{memory.total_bytes() / MEGABYTE:,.0f}",
                *(f"{seconds:.3g}, {seconds / on_gpu:.3g}×" if seconds else "" for seconds in others),
            )


if __name__ == "__main__":
    main()
