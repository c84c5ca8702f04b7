"""What a file of checks says, once it has been read."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import URL

from dc_dask.runs.secrets import Secrets


@dataclass(frozen=True)
class Receiver:
    """`name` says which one is meant, without its `url`."""

    url: str = field(repr=False)
    name: str


@dataclass(frozen=True)
class Table:
    """`options` are the keyword arguments of its `Monitor` that the file gives."""

    name: str
    source: str | list[str] = field(repr=False)
    table: str | None = None
    query: str | None = field(default=None, repr=False)
    batch_by: str | None = None
    period: str | None = None
    delay: timedelta = timedelta()
    timezone: ZoneInfo | None = None
    recheck: int | None = None
    notify: list[Receiver] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def encoding(self) -> str | None:
        return self.options.get("encoding")


@dataclass(frozen=True)
class UnusableTable:
    """One that names a variable which the environment lacks."""

    name: str
    reason: str
    notify: list[Receiver]


@dataclass(frozen=True)
class Checks:
    """`history_word` names the history in a shell command."""

    history: URL = field(repr=False)
    history_word: str
    tables: dict[str, Table | UnusableTable]
    secrets: Secrets

    def select(self, names: Sequence[str]) -> list[Table | UnusableTable]:
        """The tables with these names, or all of them if there is none."""
        for name in names:
            if name not in self.tables:
                close = difflib.get_close_matches(name, self.tables, n=1)
                hint = f" Did you mean {close[0]!r}?" if close else ""
                raise ValueError(f"The file has no table {name!r}.{hint}")
        return [self.tables[name] for name in dict.fromkeys(names or self.tables)]
