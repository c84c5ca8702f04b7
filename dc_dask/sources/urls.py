"""What a URL leads to, and how it shows in messages. Light enough for the command line to import at once."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^\s/:@]*:(?:(?!://)[^\s'\"])*|[^\s/@]+)@")
# The name of a database's table is no secret, and tells one table from another.
_QUERY = re.compile(r"(://[^\s?'\"]*)\?(?!table=[\w.]+[:,;)]?(?:[\s'\"]|$))[^\s'\"=]*=[^\s'\"]*[^\s'\".,:;)]")
_LATER_PASSWORD = re.compile(r"(&\w*password=)[^\s&]+")  # after a space, where the URL seems to have ended
_DATABASE_URL = re.compile(
    r"(?i)(postgres(ql)?|sqlite|duckdb|mysql|mariadb|mssql|oracle|snowflake|bigquery|redshift|trino)(\+\w+)?://"
)
_hiders: list[Callable[[str], str]] = []


def redact(text: object) -> str:
    """The text, without the credentials of any URL in it, and without the secrets that are being hidden."""
    shown = str(text)
    for hide in _hiders:
        shown = hide(shown)
    return without_credentials(shown)


def without_credentials(text: str) -> str:
    """The text, without the user, password and query (such as a signature) of any URL in it."""
    return _LATER_PASSWORD.sub(r"\1***", _USER_AND_PASSWORD.sub("***@", _QUERY.sub(r"\1?***", text)))


@contextmanager
def hiding(hide: Callable[[str], str]) -> Iterator[None]:
    """Meanwhile, `redact` passes text through `hide` first, in every thread."""
    _hiders.append(hide)
    try:
        yield
    finally:
        _hiders.remove(hide)


def is_database_url(url: str) -> bool:
    """True also of well-known databases that can't be read, so that they are refused as such."""
    return _DATABASE_URL.match(url) is not None


def protocols_of(filesystem: Any) -> tuple[str, ...]:
    """The schemes of an fsspec file system, which gives a lone one as a string."""
    return (filesystem.protocol,) if isinstance(filesystem.protocol, str) else tuple(filesystem.protocol)


def is_local(filesystem: Any) -> bool:
    return "local" in protocols_of(filesystem)


def is_web_url(url: str) -> bool:
    return url.startswith(("http://", "https://"))
