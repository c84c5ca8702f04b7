"""Paths and URLs in messages and as destinations. Light enough for the command line to import at once."""

import re

_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^\s/:@]*:(?:(?!://)[^\s'\"])*|[^\s/@]+)@")
_QUERY = re.compile(r"(://[^\s?'\"]*)\?[^\s'\"=]*=[^\s'\"]*[^\s'\".,:;)]")


def redact(text: object) -> str:
    """The text, without the user, password and query (such as a signature) of any URL in it."""
    return _USER_AND_PASSWORD.sub("***@", _QUERY.sub(r"\1?***", str(text)))


def write_text(url: str, text: str) -> None:
    """Write UTF-8 to a path or any fsspec URL, making folders as needed."""
    import fsspec

    with fsspec.open(url, "w", encoding="utf-8", errors="backslashreplace", expand=False) as file:
        file.write(text)
