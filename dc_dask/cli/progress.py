"""A line on the terminal while a command works, which leaves nothing behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def working() -> Iterator[None]:
    """The time so far, and a bar that fills whenever Dask's threads have tasks to count."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = ("Working", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        line = bar.add_task("", total=None)
        from dask.callbacks import Callback

        def count(_key: Any, _result: Any, _graph: Any, state: dict[str, Any], _worker: Any) -> None:
            done = len(state["finished"])
            left = sum(len(state[stage]) for stage in ("ready", "waiting", "running"))
            # Without a total the bar pulses again: the command is not over when one read is.
            bar.tasks[0].total = done + left if left else None
            bar.update(line, completed=done)

        with Callback(posttask=count):
            yield
