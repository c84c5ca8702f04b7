"""Puts work off until one of its results is needed, so that the work of a validation shares its reads."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NoReturn, TypeVar

T = TypeVar("T")

Promise = Callable[[], Any]
"""Returns a result, or raises what stopped it."""


def broken(error: Exception) -> Promise:
    def promise() -> NoReturn:
        raise error

    return promise


class WorkQueue(Generic[T]):
    """`run(requests)` gives each request's result, or the exception that stopped it."""

    def __init__(self, run: Callable[[list[T]], Sequence[Any]]) -> None:
        self._run = run
        self._requests: list[T] = []
        self._outcomes: list[Any] = []

    def submit(self, request: T) -> Promise:
        index = len(self._requests)
        self._requests.append(request)

        def promise() -> Any:
            if index >= len(self._outcomes):
                self._run_waiting()
            if isinstance(self._outcomes[index], Exception):
                raise self._outcomes[index]
            return self._outcomes[index]

        return promise

    def _run_waiting(self) -> None:
        waiting = self._requests[len(self._outcomes) :]
        try:
            self._outcomes += self._run(waiting)
        except Exception as error:  # the table itself can't be read
            self._outcomes += [error for _ in waiting]
