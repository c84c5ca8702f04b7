"""What a URL leads to, and how it shows in messages. Light enough for the command line to import at once."""

import re

_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^\s/:@]*:(?:(?!://)[^\s'\"])*|[^\s/@]+)@")
# The name of a database's table is no secret, and tells one table from another.
_QUERY = re.compile(r"(://[^\s?'\"]*)\?(?!table=[\w.]+[:,;)]?(?:[\s'\"]|$))[^\s'\"=]*=[^\s'\"]*[^\s'\".,:;)]")
_LATER_PASSWORD = re.compile(r"(&\w*password=)[^\s&]+")  # after a space, where the URL seems to have ended
_DATABASE_URL = re.compile(
    r"(?i)(postgres(ql)?|sqlite|duckdb|mysql|mariadb|mssql|oracle|snowflake|bigquery|redshift|trino)(\+\w+)?://"
)


def redact(text: object) -> str:
    """The text, without the user, password and query (such as a signature) of any URL in it."""
    return _LATER_PASSWORD.sub(r"\1***", _USER_AND_PASSWORD.sub("***@", _QUERY.sub(r"\1?***", str(text))))


def is_database_url(url: str) -> bool:
    """True also of well-known databases that can't be read, so that they are refused as such."""
    return _DATABASE_URL.match(url) is not None


def is_web_url(url: str) -> bool:
    return url.startswith(("http://", "https://"))
