"""A forked process inherits its parent's pools, clients and locks, but not the threads that served them."""

import os
import uuid
from typing import Any

import dask.config
import dask.threaded
from dask.tokenize import tokenize_lock

_CLOCK_SEQUENCES = 2**14  # a UUID keeps only so much of the number that it is given
_UUID_LENGTH = 36


def freed_by_forks[AnyLock](lock: AnyLock) -> AnyLock:
    """The lock, which a forked child now finds free, whichever thread held it."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]
    return lock


def is_inherited_pool(pool: Any) -> bool:
    return any(not thread.is_alive() for thread in tuple(getattr(pool, "_threads", ())))


def is_inherited_client(client: Any) -> bool:
    """A client's id ends in a UUID, whose clock sequence is the id of the process that made it."""
    if not hasattr(client, "id"):  # a scheduler of the user's own
        return False
    made = uuid.UUID(client.id[-_UUID_LENGTH:])
    return made.version == 1 and made.clock_seq != os.getpid() % _CLOCK_SEQUENCES


def _drop_inherited_pools() -> None:
    """Dask makes new ones when it next needs them."""
    with dask.threaded.pools_lock:
        if is_inherited_pool(dask.threaded.default_pool):
            dask.threaded.default_pool = None
        for thread, pools in list(dask.threaded.pools.items()):
            if any(map(is_inherited_pool, pools.values())):
                del dask.threaded.pools[thread]


for _lock in (dask.threaded.pools_lock, dask.config.config_lock, tokenize_lock):
    freed_by_forks(_lock)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_pools)
_drop_inherited_pools()  # the fork may have come before this import
