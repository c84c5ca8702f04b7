"""Where tiles are computed: in NumPy on the CPU, or in CuPy on a GPU. The arithmetic is the same."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Device:
    """Its libraries, and the sizes of the pieces that keep it busy."""

    array_library: str
    fft_library: str
    tile_rows: int
    strip_cells: int  # exact HSIC holds this much of each side's matrix at a time
    band_cells: int  # grouped HSIC holds a band of diagonals whole
    band_diagonals: int  # a taller band wastes corners of tiles
    band_tile_rows: int

    @property
    def is_gpu(self) -> bool:
        return self.array_library == "cupy"

    @property
    def arrays(self) -> ModuleType:
        return importlib.import_module(self.array_library)

    @property
    def fft(self) -> ModuleType:
        return importlib.import_module(self.fft_library)

    def put(self, value: Any) -> Any:
        """An array from the host, or a record of arrays, on this device."""
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{name: self.put(field) for name, field in vars(value).items()})
        return self.arrays.asarray(value) if isinstance(value, np.ndarray) else value

    def fetch(self, array: Any) -> Any:
        return array.get() if self.is_gpu else array

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function that works on this device."""
        if not self.is_gpu:
            return function(*arguments)
        from dc_dask.kernel_tests.arithmetic import gpu

        return gpu.THREAD.submit(function, *arguments).result()


# The CPU's pieces fit its caches. A GPU's must outlast the Python that launches them.
CPU = Device(
    "numpy",
    "scipy.fft",
    tile_rows=512,
    strip_cells=2**22,
    band_cells=2**23,
    band_diagonals=256,
    band_tile_rows=128,
)
GPU = Device(
    "cupy",
    "cupyx.scipy.fft",
    tile_rows=8192,
    strip_cells=2**27,
    band_cells=2**27,
    band_diagonals=4096,
    band_tile_rows=8192,
)


def device_of(*sources: Any) -> Device:
    """The GPU if any of them is a CuPy array, or a Dask array of those."""
    cupy = sys.modules.get("cupy")
    if cupy is None:
        return CPU
    examples = (source._meta if hasattr(type(source), "_meta") else source for source in sources)
    return GPU if any(isinstance(example, cupy.ndarray) for example in examples) else CPU
