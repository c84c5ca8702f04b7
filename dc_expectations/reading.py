"""Collects the jobs of one validation, so that they share reads of the batch."""

from collections.abc import Callable
from typing import Any, TypeVar

import dc_dask

R = TypeVar("R")


class Reading:
    """Runs every submitted job when the first result is asked for.

    `open_table` is called only then, so that its errors reach each job's caller as the job's own do.
    """

    def __init__(self, open_table: Callable[[], Any]) -> None:
        self._open_table = open_table
        self._jobs: list[dc_dask.Job[Any]] = []
        self._outcomes: list[Any] = []

    def submit(self, job: dc_dask.Job[R]) -> Callable[[], R]:
        """A function that returns the job's result, or raises what stopped it."""
        index = len(self._jobs)
        self._jobs.append(job)

        def result() -> R:
            if index >= len(self._outcomes):
                self._run_waiting()
            if isinstance(self._outcomes[index], Exception):
                raise self._outcomes[index]
            return self._outcomes[index]

        return result

    def _run_waiting(self) -> None:
        waiting = self._jobs[len(self._outcomes) :]
        try:
            self._outcomes += dc_dask.run_jobs(self._open_table(), waiting)
        except Exception as error:  # the table itself can't be read
            self._outcomes += [error] * len(waiting)
