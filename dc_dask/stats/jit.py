"""Compiles the few loops whose fusion pays."""

import contextlib
import os
import pickle
import zlib
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

# A child forked in the middle of another thread's compilation would wait for it for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _CheckedCode(caching.CompileResultCacheImpl):
    """Compressed for the sake of zlib's checksum: damaged machine code would crash the process."""

    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(compiled)))

    def rebuild(self, target_context: Any, payload: bytes) -> Any:
        return super().rebuild(target_context, pickle.loads(zlib.decompress(payload)))


class _OptionalCache(caching.FunctionCache):
    """A cache only saves time, so one that can't be read or written stops nothing."""

    _impl_class = _CheckedCode

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba would first import its whole compiler, and SciPy. Compiled code needs only the runtime.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(signature, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # saving reads the index too
            super().save_overload(signature, compiled)


def jit(function: Callable[..., Any] | None = None, *, allocates: bool = True, **options: Any) -> Any:
    """Compile a function to run without the GIL. Use as `@jit` or `@jit(fastmath=True)`.

    One that makes no array needs no counts of references, and compiles sooner without them.
    """
    if function is None:
        return lambda later: jit(later, allocates=allocates, **options)
    options["no_cfunc_wrapper"] = True  # less to compile, since no function is passed to another
    options["_nrt"] = allocates
    compiled = numba.njit(nogil=True, **options)(function)
    with contextlib.suppress(RuntimeError):  # a read-only install has nowhere to keep the cache
        compiled._cache = _OptionalCache(function)
    return compiled
