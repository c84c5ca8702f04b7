"""Batch ids: what tells two batches apart, and what is shown of that."""

import datetime
import hashlib
import numbers
import os
import re
import uuid
from dataclasses import dataclass
from typing import Any, Self

from dc_dask.report.text import visible
from dc_dask.scanning.periods import time_in
from dc_dask.sources.urls import without_credentials

LONGEST_NAME_BYTES = 200
LONGEST_ID_BYTES = 2000  # with the name, this fits an entry of a PostgreSQL index
# The hidden part of an id may be a password, so its digest is slow to guess from.
_DIGEST_ROUNDS = 10_000
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d)?)?)?")


@dataclass(frozen=True)
class BatchId:
    """Ids with the same `identity` are one batch. `shown` has no credentials or control characters."""

    shown: str
    identity: str
    time: float | None

    @property
    def is_time(self) -> bool:
        """Whether it is a date or a time and nothing more."""
        return self.time is not None and _ISO_TIME.fullmatch(self.shown) is not None

    @classmethod
    def of(cls, value: Any, *, by_time: bool) -> Self:
        """A day has one id as a date, a midnight or text. With `by_time`, so has any other time."""
        kinds = str | os.PathLike | numbers.Integral | datetime.date | uuid.UUID
        if not isinstance(value, kinds) or value != value:  # NaT is a datetime
            raise TypeError(f"batch_id must be text, a whole number or a date, not {value!r}.")
        text = str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.date) else str(value)
        shown, time = storable(without_credentials(text), "batch_id", LONGEST_ID_BYTES), time_in(text)
        if shown != text:
            return cls(shown, "#" + slow_digest(text), time)
        is_time = by_time and time is not None and _ISO_TIME.fullmatch(text)
        return cls(shown, f"@{time:.0f}" if is_time else text, time)


def slow_digest(secret: str) -> str:
    data = secret.encode(errors="surrogatepass")
    return hashlib.pbkdf2_hmac("sha256", data, b"dc-dask", _DIGEST_ROUNDS).hex()


def storable(text: str, argument: str, longest: int) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{argument} must be text, not {text!r}.")
    stored = visible(text)  # PostgreSQL can't store every character
    if not stored.strip() or len(stored.encode()) > longest:
        raise ValueError(f"{argument} must not be blank or longer than {longest:,} bytes.")
    return stored
