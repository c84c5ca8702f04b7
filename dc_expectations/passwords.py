"""Keeps a suite from being stored with a password in it."""

import json
from collections.abc import Callable
from typing import Any

from . import internals
from .expectations import STORED_TYPES
from .locations import has_password

# Not `baseline`: a suite that was stored with such a URL must still be saved.
GUARDED_KEYS = ("history", "reference")


def keep_passwords_out_of_stores() -> None:
    internals.wrap_lasting_suite_writes(_serialize_without_password)


def _serialize_without_password(serialize: Callable[[], Any]) -> Any:
    serialized = serialize()
    suite = json.loads(serialized) if isinstance(serialized, str) else serialized
    for stored in suite["expectations"]:
        if stored["type"] in STORED_TYPES:
            _refuse_password(stored)
    return serialized


def _refuse_password(stored: dict[str, Any]) -> None:
    for key in GUARDED_KEYS:
        if isinstance(location := stored["kwargs"].get(key), str) and has_password(location):
            raise ValueError(
                f"The `{key}` of {stored['type']} holds a password, which would be stored with the "
                "suite. Write ${A_VARIABLE} in its place, or pass the URL as a suite parameter."
            )
