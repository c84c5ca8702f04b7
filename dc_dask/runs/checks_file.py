"""Reads and validates a file of checks. docs/many-tables.md lists its keys."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sqlalchemy import URL

from dc_dask.measures.choices import Choices
from dc_dask.monitoring.database import history_url
from dc_dask.monitoring.ids import LONGEST_NAME_BYTES, storable
from dc_dask.runs.document import Entry, read_document
from dc_dask.runs.secrets import Secrets, UnsetVariableError, for_shell
from dc_dask.runs.tables import Checks, Receiver, Table, UnusableTable
from dc_dask.scanning.periods import period_code
from dc_dask.sources.urls import hiding, redact
from dc_dask.stats.shares import parse_share

MAX_TABLES = 1000
DEFAULT_HISTORY = "drift.db"
HISTORY_VARIABLE = "DC_DASK_HISTORY"

_FILE_KEYS = ("history", "notify", "defaults", "tables")
_ANCHORS_PREFIX = "x-"
_DELAY = re.compile(r"(\d{1,4}(?:\.\d+)?) ?(m|min|minutes?|h|hours?|d|days?)", re.IGNORECASE)
_DELAY_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_FILE_DATABASE = re.compile(r"(?P<scheme>(?:sqlite|duckdb)[\w+]*:///)(?P<path>(?!file:|:memory:).+)")
_RIVALS = {"tolerance": "robustness", "robustness": "tolerance", "table": "query", "query": "table"}

Entries = dict[str, Entry]
Read = Callable[[Entry], Any]


def read_checks(path: str | os.PathLike[str], environment: Mapping[str, str] = os.environ) -> Checks:
    """Raises `ChecksFileError` at the first mistake. Relative paths start at the file's folder."""
    file, secrets = Path(path).expanduser(), Secrets(environment)
    with hiding(secrets.hide):
        try:
            return _Reader(file.absolute().parent, secrets).checks(read_document(file), environment)
        except ValueError as error:
            raise type(error)(redact(error)) from None


class _Reader:
    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self._folder, self._secrets = folder, secrets
        self._own: dict[str, Read] = {
            "source": self._source,
            "table": secrets.expand,
            "query": secrets.expand,
            "batch_by": Entry.text,
            "period": lambda entry: period_code(entry.text()),
            "delay": _delay,
            "timezone": _timezone,
            "recheck": _recheck,
            "notify": lambda entry: entry.each(self._receiver),
        }
        self._of_monitor: dict[str, Read] = {
            "baseline": self._source,
            **dict.fromkeys(("columns", "ignore", "key", "segment_by"), _names),
            "types": _types,
            "private": _private,
            "tolerance": _tolerance,
            "robustness": _count,
            "alpha": _alpha,
            "seed": _count,
            "encoding": _encoding,
        }
        self._readers = self._own | self._of_monitor

    def checks(self, root: Entry, environment: Mapping[str, str]) -> Checks:
        top = {key: entry for key, entry in root.entries().items() if not key.startswith(_ANCHORS_PREFIX)}
        for key, entry in top.items():
            entry.require_key(_FILE_KEYS, self._advice_on_top(key, entry))
        if "tables" not in top:
            raise root.error("The file has no `tables`.")
        defaults = self._settings(top["defaults"]) if "defaults" in top else {}
        if "notify" in top and defaults.setdefault("notify", top["notify"]) is not top["notify"]:
            raise top["notify"].at_key.error("Give `notify` here or under `defaults`, not both.")
        receivers = self._own["notify"](defaults["notify"]) if "notify" in defaults else []
        named = top["tables"].entries()
        if not 0 < len(named) <= MAX_TABLES:
            raise top["tables"].at_key.error(f"A file has 1 to {MAX_TABLES:,} tables, not {len(named):,}.")
        tables = {name: self._table(entry, defaults, receivers) for name, entry in named.items()}
        return Checks(*self._history(top.get("history"), environment), tables, self._secrets)

    def _advice_on_top(self, key: str, entry: Entry) -> str:
        if key in self._readers:
            return "Indent it under a table, or under `defaults`."
        return "If it is a table, indent it under `tables`." if _is_table(entry) else ""

    def _history(self, entry: Entry | None, environment: Mapping[str, str]) -> tuple[URL, str]:
        """Where it is, and its word in a command."""
        if entry is None:
            written = f"${{{HISTORY_VARIABLE}}}"
            url = history_url(environment.get(HISTORY_VARIABLE) or self._folder / DEFAULT_HISTORY)
        else:
            written, text = entry.text(), self._secrets.expand(entry)
            with entry.blamed():
                history_url(text)  # a connection string is known only before it becomes a path
                url = history_url(self._located(text))
        is_file = url.get_backend_name() == "sqlite"
        word = shlex.quote(str(url.database)) if is_file else for_shell(written, environment)
        return url, word

    def _settings(self, table: Entry) -> Entries:
        entries = table.entries()
        for key, entry in entries.items():
            advice = "If it is a table, indent it as the others." if _is_table(entry) else ""
            entry.require_key(self._readers, advice)
            if _RIVALS.get(key) in entries:
                raise entry.at_key.error(f"Give `{key}` or `{_RIVALS[key]}`, not both.")
        return entries

    def _table(self, table: Entry, defaults: Entries, receivers: list[Receiver]) -> Table | UnusableTable:
        name = table.key
        with table.at_key.blamed():
            if storable(name, "A table's name", LONGEST_NAME_BYTES) != name:
                raise ValueError("A table's name must hold no control characters.")
        own = self._settings(table)
        entries = {key: entry for key, entry in defaults.items() if _RIVALS.get(key) not in own} | own
        if "source" not in entries:
            raise table.at_key.error(f"The table {name!r} has no `source`.")
        values, unset = {}, []
        for key, entry in entries.items():
            try:
                with entry.blamed():
                    values[key] = self._readers[key](entry)
            except UnsetVariableError as error:
                unset.append(str(error))
        if unset:
            return UnusableTable(name, " ".join(unset), values.get("notify", receivers))
        options = {key: values.pop(key) for key in self._of_monitor if key in values}
        return Table(name, **values, options=options)

    def _source(self, entry: Entry) -> str | list[str]:
        paths = entry.each(lambda item: self._located(self._secrets.expand(item)))
        if not paths:
            raise ValueError(f"`{entry.key}` names no file.")
        return paths if len(paths) > 1 else paths[0]

    def _located(self, location: str) -> str:
        if database := _FILE_DATABASE.fullmatch(location):
            return database["scheme"] + self._located(database["path"])
        return location if "://" in location else os.path.join(self._folder, os.path.expanduser(location))

    def _receiver(self, entry: Entry) -> Receiver:
        url = self._secrets.expand(entry).strip()
        scheme = re.match(r"\w+://", url)
        if not scheme:
            raise entry.error(
                "`notify` takes Apprise URLs, such as slack://..., or variables, as in ${NAME}."
            )
        self._secrets.keep_tokens(url)
        return Receiver(url, f"{scheme[0]} ({entry.place})")


def _is_table(entry: Entry) -> bool:
    return entry.is_mapping and "source" in entry.entries()


def _names(entry: Entry) -> list[str]:
    return entry.each(Entry.text)


def _private(entry: Entry) -> list[str] | bool:
    if (truth := entry.truth()) is not None:
        return truth
    return True if _names(entry) == ["*"] else _names(entry)


def _types(entry: Entry) -> dict[str, str]:
    types = {}
    for name, kind in entry.entries().items():
        types[name] = kind.text().lower()
        with kind.blamed():
            Choices(types=types)
    return types


def _tolerance(entry: Entry) -> float | dict[str, float]:
    def share(given: Entry) -> float:
        with given.blamed():
            return parse_share(given.text(), "`tolerance`")

    return {name: share(each) for name, each in entry.entries().items()} if entry.is_mapping else share(entry)


def _alpha(entry: Entry) -> float:
    if alpha := parse_share(entry.text(), "`alpha`"):
        return alpha
    raise ValueError("`alpha` must be above 0.")


def _count(entry: Entry) -> int:
    if not re.fullmatch(r"[0-9]+(_[0-9]+)*", entry.text()):
        raise ValueError(f"`{entry.key}` takes a whole number, 0 or more, not {entry.text()!r}.")
    return int(entry.text())


def _recheck(entry: Entry) -> int:
    if count := _count(entry):
        return count
    raise ValueError("`recheck` must be 1 or more, or no batch could be repaired.")


def _encoding(entry: Entry) -> str:
    try:
        "".encode(entry.text())
    except LookupError:
        raise ValueError(f"`encoding` takes a name such as cp1252, not {entry.text()!r}.") from None
    return entry.text()


def _delay(entry: Entry) -> timedelta:
    if entry.text() == "0":
        return timedelta()
    if not (found := _DELAY.fullmatch(entry.text())):
        raise ValueError(f"`delay` takes a time such as 30m, 3h or 2d, not {entry.text()!r}.")
    return timedelta(**{_DELAY_UNITS[found[2][0].lower()]: float(found[1])})


def _timezone(entry: Entry) -> ZoneInfo:
    name = entry.text()
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"`timezone` takes a name such as UTC or Europe/Berlin, not {name!r}.") from None
