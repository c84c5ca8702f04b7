"""How a command runs and ends. Status 1 always means that a check ran and failed."""

import functools
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from contextvars import ContextVar
from typing import NoReturn

from dc_dask.cli.printing import write
from dc_dask.cli.progress import working
from dc_dask.report.text import explains_itself, visible
from dc_dask.sources.urls import redact

PASSED, FAILED, COULD_NOT_RUN = 0, 1, 2
CONNECT_SECONDS = 10
TRACEBACK_VARIABLE = "DC_DASK_TRACEBACK"

_on_cluster = ContextVar("on_cluster", default=False)


def finish(passed: bool) -> NoReturn:
    sys.exit(PASSED if passed else FAILED)


def guarded[**P](command: Callable[P, None]) -> Callable[P, None]:
    """The command, with any exception turned into a message and status 2."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except Exception as error:
            print_error(error)
            sys.exit(COULD_NOT_RUN)

    return run


def print_error(error: Exception) -> None:
    """Say on standard error what went wrong, without credentials."""
    if os.environ.get(TRACEBACK_VARIABLE):
        message = "".join(traceback.format_exception(error))
    elif explains_itself(error):
        message = str(error)
    else:
        message = f"{type(error).__name__}: {error}\nSet {TRACEBACK_VARIABLE}=1 to see where it happened."
    lines = redact(message).strip().split("\n")
    write("Error: " + "\n".join(map(visible, lines)) + "\n", stderr=True)


def show_progress() -> bool:
    """Whether a check should draw its own bar: on a cluster, while somebody is watching."""
    return _on_cluster.get() and sys.stderr.isatty()


@contextmanager
def computing(scheduler: str | None) -> Iterator[None]:
    """Compute on the cluster at `scheduler`, or on threads. Print results after leaving it.

    Whatever libraries print meanwhile goes to standard error, so that `--json` stays valid.
    """
    with redirect_stdout(sys.stderr):
        if scheduler is None:
            with working() if sys.stderr.isatty() else nullcontext():
                yield
            return
        from distributed import Client

        try:
            # A default client that fails to connect leaves Dask's configuration pointing at it.
            Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False).close()
        except (OSError, ValueError) as error:
            raise ConnectionError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
        with Client(scheduler, timeout=CONNECT_SECONDS) as client:
            if not client.nthreads():
                write("The cluster has no workers yet. Waiting for one.\n", stderr=True)
            token = _on_cluster.set(True)
            try:
                yield
            finally:
                _on_cluster.reset(token)
