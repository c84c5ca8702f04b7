"""Matches column names as people type them: case and spacing don't matter unless they must."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache

Names = Hashable | Iterable[Hashable] | None

_REMEMBERED_NAMES = 2**14


def match_columns(wanted: Iterable[Hashable], available: Iterable[Hashable]) -> dict[str, Hashable]:
    """The table's own name for each wanted name that it has."""
    names = [str(name) for name in wanted]
    claimed = set(names)
    exact, loose = defaultdict(list), defaultdict(list)
    for name in available:
        exact[str(name)].append(name)
        if str(name) not in claimed:
            loose[_folded(str(name))].append(name)
    matches = {}
    for name in names:
        candidates = exact.get(name) or loose.pop(_folded(name), [])
        if len(candidates) > 1:
            raise ValueError(f"More than one column is called {name!r}: {candidates}. Rename or drop one.")
        if candidates:
            matches[name] = candidates[0]
    return matches


def find_column(name: Hashable, available: Iterable[Hashable]) -> Hashable | None:
    return match_columns([name], available).get(str(name))


def require_columns(
    wanted: Iterable[Hashable], available: Iterable[Hashable], argument: str
) -> list[Hashable]:
    """The table's own names for the columns that an argument lists."""
    wanted, available = list(wanted), list(available)
    matches = match_columns(dict.fromkeys(wanted), available)
    for name in map(str, wanted):
        if name not in matches:
            close = difflib.get_close_matches(name, map(str, available), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"`{argument}` names {name!r}, which is not a column of the table.{hint}")
    return list(matches.values())


def require_distinct(names: list[str]) -> list[str]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"More than one column is called {min(repeated)!r}. Rename or drop one.")
    return names


def listed(names: Names) -> list[Hashable]:
    """One name or several, as a list."""
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str | bytes) else [names]


@lru_cache(maxsize=_REMEMBERED_NAMES)
def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()
