"""A progress bar on standard error for work on a cluster, where Dask's own writes to standard output."""

import contextlib
import sys
from typing import Any

from dask.delayed import Delayed
from dask.utils import format_time
from distributed import Client, worker_client
from distributed.diagnostics.progressbar import TextProgressBar


class _Bar(TextProgressBar):
    def _draw_bar(self, remaining: int, all: int, **_: Any) -> None:
        done = 1 - remaining / all if all else 1.0
        filled = "#" * int(self.width * done)
        line = f"\r[{filled:<{self.width}}] | {int(100 * done)}% Completed | {format_time(self.elapsed)}"
        print(line, end="", file=sys.stderr, flush=True)

    def _draw_stop(self, **_: Any) -> None:
        print(file=sys.stderr, flush=True)


def compute_with_bar(client: Client, lazy: Delayed, *, inside_worker: bool) -> Any:
    with worker_client() if inside_worker else contextlib.nullcontext():
        future = client.compute(lazy)
        try:
            _Bar([future], scheduler=client.scheduler.address)
            return future.result()
        finally:
            future.release()
