"""URLs in messages. Light enough for the command line to import at once."""

import re

_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^\s/:@]*:(?:(?!://)[^\s'\"])*|[^\s/@]+)@")
_QUERY = re.compile(r"(://[^\s?'\"]*)\?[^\s'\"=]*=[^\s'\"]*[^\s'\".,:;)]")


def redact(text: object) -> str:
    """The text, without the user, password and query (such as a signature) of any URL in it."""
    return _USER_AND_PASSWORD.sub("***@", _QUERY.sub(r"\1?***", str(text)))
