"""The `Monitor` of a table in the file."""

import hashlib
import json
from functools import cached_property
from typing import Any

from dc_dask.monitoring.history import History
from dc_dask.monitoring.learning import LEARNING
from dc_dask.monitoring.monitor import Monitor
from dc_dask.monitoring.setups import Setup
from dc_dask.runs.memory import Bookmark
from dc_dask.runs.tables import Table
from dc_dask.sources.source import Source
from dc_dask.sources.urls import redact
from dc_dask.summaries.encoding import decode

DEFAULT_PERIOD = "D"
# A monitor keeps these until it is given others, but a key that has left the file must cease to hold.
_UNSET: dict[str, Any] = {"ignore": [], "key": [], "segment_by": [], "types": {}, "private": False}


class Monitors:
    """Fitting or loading a baseline is slow, so a monitor is made again only if its arguments differ."""

    def __init__(self, table: Table, history: History, bookmark: Bookmark) -> None:
        self._table, self._history, self._bookmark = table, history, bookmark
        self.learns = "baseline" not in table.options
        self._arguments: dict[str, Any] = table.options | {"period": table.period or bookmark.period}
        self.current = self._made()

    @property
    def given(self) -> list[str]:
        """The keys that the file has ever had."""
        return sorted({*self._bookmark.given, *self._table.options})

    @cached_property
    def settings(self) -> str:
        """A digest of all that decides which rows make a batch, and their verdict."""
        table, baseline = self._table, self.current.baseline
        read = [table.source, table.table, table.query, table.batch_by, table.period, table.recheck]
        text = json.dumps([read, table.options, baseline and baseline.digest], sort_keys=True)
        return hashlib.sha256(redact(text).encode()).hexdigest()

    @cached_property
    def period(self) -> str:
        """The file's, or else the one that the table has been watched by."""
        given, used = self._table.period, self._bookmark.period
        if used is None and (setup := self._history.setup(LEARNING.baseline)):
            used = decode(setup, Setup).period
        if given and used and given != used:
            raise ValueError(
                f"`period` is {given}, but this table's history has the period {used}. Give the table a new "
                "name, to start another history."
            )
        window = self.current.baseline and self.current.baseline.contents.window
        return given or used or (window and window.period) or DEFAULT_PERIOD

    def reading(self, source: Source, period: str | None) -> Monitor:
        """The monitor for this source's batches. `period` is None if they are not periods of time."""
        unset = _UNSET | {"columns": list(source.columns)} if self.learns else {}
        arguments = {key: unset[key] for key in self._bookmark.given if key in unset}
        arguments |= self._table.options | {"period": period}
        if arguments != self._arguments:
            self._arguments = arguments
            self.current = self._made()
        return self.current

    def _made(self) -> Monitor:
        return Monitor(history=self._history.database.url, name=self._table.name, **self._arguments)
