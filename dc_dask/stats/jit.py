"""Compiles the few loops whose fusion pays."""

from collections.abc import Callable
from typing import Any

import numba


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function to run without the GIL. Use as `@jit` or `@jit(fastmath=True)`."""
    if function is None:
        return lambda later: jit(later, **options)
    try:
        return numba.njit(nogil=True, cache=True, **options)(function)
    except RuntimeError:  # a read-only install has nowhere to keep the cache
        return numba.njit(nogil=True, **options)(function)
