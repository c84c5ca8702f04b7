"""Refuses to pair rows by position when a shuffle may have put x and y in different orders."""

import re
from typing import Any

from dask.core import istask
from dask.task_spec import Alias

# The tasks that end Dask's shuffles and joins of frames. The order of their rows differs from run to run,
# or with the columns that are asked for.
_REORDERING = re.compile(r"(disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin")


def require_one_order(x_partitions: Any, y_partitions: Any) -> None:
    """Both come as Delayed partitions, and rows in memory have none."""
    if _reorderings(x_partitions) != _reorderings(y_partitions):
        raise ValueError(
            "x and y don't come from one run of the same merge, sort or shuffle, so their rows may be in "
            "different orders. Pass columns of one frame, as in table[['a']] and table[['b']], without "
            "`.values` or `.compute()`; or call table.persist() first, and take x and y from its result."
        )


def is_reordered(partitions: Any) -> bool:
    return bool(_reorderings(partitions))


def _reorderings(partitions: Any) -> set[str]:
    """Tasks of one name run once for both x and y. Persisted rows keep the name, but are no longer tasks."""
    graph = partitions[0].dask if len(partitions) else {}
    keys = (key for key in graph if isinstance(key, tuple) and _REORDERING.search(str(key[0])))
    return {key[0] for key in keys if istask(graph[key]) and not isinstance(graph[key], Alias)}
