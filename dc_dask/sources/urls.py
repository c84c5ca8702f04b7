"""URLs in messages. Light enough for the command line to import at once."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^\s/:@]*:(?:(?!://)[^\s'\"])*|[^\s/@]+)@")
_QUERY = re.compile(r"(://[^\s?'\"]*)\?[^\s'\"=]*=[^\s'\"]*[^\s'\".,:;)]")
_hiders: list[Callable[[str], str]] = []


def redact(text: object) -> str:
    """The text, without the credentials of any URL in it, and without the secrets that are being hidden."""
    shown = str(text)
    for hide in _hiders:
        shown = hide(shown)
    return without_credentials(shown)


def without_credentials(text: str) -> str:
    """The text, without the user, password and query (such as a signature) of any URL in it."""
    return _USER_AND_PASSWORD.sub("***@", _QUERY.sub(r"\1?***", text))


@contextmanager
def hiding(hide: Callable[[str], str]) -> Iterator[None]:
    """Meanwhile, `redact` passes text through `hide` first, in every thread."""
    _hiders.append(hide)
    try:
        yield
    finally:
        _hiders.remove(hide)
