"""Paths and URLs in expectations: their variables, and their credentials."""

import re
from typing import Any

from great_expectations.exceptions import MissingConfigVariableError

from dc_dask import redact

from . import internals

_VARIABLE = re.compile(r"\$\{[^}]*\}")
_PASSWORD_AFTER_USER = re.compile(r":(?!//|\\).+@")
_PASSWORD_BY_NAME = re.compile(r"(?i)(password|pwd)\s*=\s*[^\s&;]")
# A password may hold spaces and quotes, at which `redact` takes a URL to end.
_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/:@]*:.+@")


def with_variables(datasource: Any, location: str) -> str:
    """GX would also take a bare `$name` for a variable, but a path or password may well hold one."""

    def value_of(variable: re.Match[str]) -> str:
        try:
            return internals.with_variables(datasource, variable[0])
        except MissingConfigVariableError:  # it doesn't say which
            raise ValueError(
                f"{variable[0]} is set neither in the environment nor in config_variables.yml."
            ) from None

    return _VARIABLE.sub(value_of, location)


def has_password(location: str) -> bool:
    written = _VARIABLE.sub("", location)
    return bool(_PASSWORD_BY_NAME.search(written) or _USER_AND_PASSWORD.search(written))


def require_url_for_password(location: str) -> str:
    """Only in a URL can a password be found and hidden."""
    if "://" not in location and (
        _PASSWORD_BY_NAME.search(location) or _PASSWORD_AFTER_USER.search(location)
    ):
        raise ValueError("looks like a connection string; write it as postgresql://user@host/database")
    return location


def shown_location(location: str) -> str:
    return redact(_USER_AND_PASSWORD.sub("***@", location))
