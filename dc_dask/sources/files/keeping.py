"""Keeps the rows that were parsed to find a file's columns, so that reading them costs no second parse."""

import threading
import weakref
from typing import Any

import pyarrow as pa

from dc_dask.execution.forks import freed_by_forks
from dc_dask.execution.run import is_inside_worker
from dc_dask.sources.files.locations import File
from dc_dask.sources.files.pieces import Block
from dc_dask.sources.files.versions import version_of

# For all open tables together, so that memory does not grow with the files. The rest is parsed again.
MOST_KEPT_BYTES = 2**29


class _Allowance:
    def __init__(self) -> None:
        # Reentrant, since the garbage collector may give bytes back in the middle of `take`.
        self._lock = freed_by_forks(threading.RLock())
        self._taken = 0

    def take(self, size: int) -> bool:
        with self._lock:
            has_room = self._taken + size <= MOST_KEPT_BYTES
            self._taken += size if has_room else 0
            return has_room

    def give_back(self, size: int) -> None:
        with self._lock:
            self._taken -= size


_ALLOWANCE = _Allowance()


class Kept:
    """Make it before the file is read. It holds rows for as long as the file stays as it was then."""

    def __init__(self, file: File | None = None) -> None:
        self._file, self._version = file, file and version_of(file)
        self._block: Block | None = None

    @property
    def is_wanted(self) -> bool:
        """Not on a cluster, where another worker may be the one to read."""
        return self._version is not None and not is_inside_worker()

    def keep(self, block: Block) -> None:
        size = block.table.get_total_buffer_size()
        if _ALLOWANCE.take(size):
            self._block = block
            weakref.finalize(self, _ALLOWANCE.give_back, size)

    def rows(self, schema: pa.Schema) -> Block | None:
        if self._block is None or self._file is None or version_of(self._file) != self._version:
            return None
        return Block(self._block.table.select(schema.names), self._block.bad_lines)

    def __reduce__(self) -> tuple[Any, ...]:
        """Rows don't travel in a graph. A worker reads them from the file."""
        return Kept, ()
