"""Puts work off until one of its results is needed, so that the work of a validation shares its reads."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

# Each driver waits further down the call stack than the last.
MOST_WAITING_DRIVERS = 16

Promise = Callable[[], Any]
"""Returns a result, or raises what stopped it."""


def broken(error: Exception) -> Promise:
    def promise() -> NoReturn:
        raise error

    return promise


def outcome_of(promise: Promise) -> Any:
    """Its result, or the exception that stopped it."""
    try:
        return promise()
    except Exception as error:
        return error


def _result_of(outcome: Any) -> Any:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


class WorkQueue[T]:
    """`run(requests)` gives each request's result, or the exception that stopped it."""

    def __init__(self, run: Callable[[list[T]], Sequence[Any]]) -> None:
        self._run = run
        self._requests: list[T] = []
        self._outcomes: list[Any] = []
        self._unstarted: list[Callable[[], None]] = []
        self._waiting_drivers = 0

    def submit(self, request: T) -> Promise:
        index = len(self._requests)
        self._requests.append(request)

        def promise() -> Any:
            if index >= len(self._outcomes):
                self._run_waiting()
            return _result_of(self._outcomes[index])

        return promise

    def drive(self, driver: Promise) -> Promise:
        """For a call that submits requests as it goes, and waits for each. It is made once.

        It starts before the queue next runs, so that its first request joins the others.
        """
        outcomes = []

        def start() -> None:
            self._unstarted.remove(start)
            self._waiting_drivers += 1
            outcomes.append(outcome_of(driver))
            self._waiting_drivers -= 1

        def promise() -> Any:
            if start in self._unstarted:
                start()
            return _result_of(outcomes[0])

        self._unstarted.append(start)
        return promise

    def _run_waiting(self) -> None:
        while self._unstarted and self._waiting_drivers < MOST_WAITING_DRIVERS:
            self._unstarted[0]()
        waiting = self._requests[len(self._outcomes) :]
        try:
            self._outcomes += self._run(waiting) if waiting else []
        except Exception as error:  # the table itself can't be read
            self._outcomes += [error for _ in waiting]
