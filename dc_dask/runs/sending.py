"""Hands notices to Apprise."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Any

from dc_dask.report.text import shorten
from dc_dask.runs.document import ChecksFileError
from dc_dask.runs.notices import Notice
from dc_dask.runs.tables import Receiver
from dc_dask.sources.urls import redact

# Each try at a receiver that is down can take its whole timeout.
MOST_FAILURES = 3
_MOST_LOG_LINES = 1000
_LONGEST_CAUSE = 300


class Sender:
    """For one run. It keeps each service, which paces its own requests."""

    def __init__(self) -> None:
        self._services: dict[str, Any] = {}
        self._failures: Counter[str] = Counter()

    def add(self, receiver: Receiver) -> None:
        """Raises unless Apprise can use the URL. Nothing is sent."""
        import apprise

        if receiver.url in self._services:
            return
        service = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
        with _captured_log():
            # Given text, `Apprise.add` would split it at commas, and could drop a part without a word.
            plugin = apprise.Apprise.instantiate(receiver.url, asset=service.asset)
        if plugin is None:
            raise ChecksFileError(f"Apprise cannot use the URL {receiver.name}. Is a part of it missing?")
        service.add(plugin)
        self._services[receiver.url] = service

    def send(self, notice: Notice, receiver: Receiver) -> str | None:
        """To a receiver that was added. None if it was sent, or else why not."""
        if self._failures[receiver.url] >= MOST_FAILURES:
            return f"It has failed {MOST_FAILURES} times in a row."
        with _captured_log() as log:
            is_sent = self._services[receiver.url].notify(
                notice.body, notice.title, notify_type=notice.severity, body_format="text"
            )
            cause = " ".join(dict.fromkeys(record.getMessage() for record in log.buffer))
        if is_sent:
            del self._failures[receiver.url]
            return None
        self._failures[receiver.url] += 1
        return shorten(redact(cause), _LONGEST_CAUSE) or "Apprise gave no cause."


@contextmanager
def _captured_log() -> Iterator[BufferingHandler]:
    """Apprise tells why it failed only in its log, whose lines can hold tokens and must go nowhere else."""
    logger, handler = logging.getLogger("apprise"), BufferingHandler(_MOST_LOG_LINES)
    handler.setLevel(logging.WARNING)
    propagated, logger.propagate = logger.propagate, False
    logger.addHandler(handler)
    try:
        yield handler
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagated
