"""Stamps: short tokens that change when the rows behind them do."""

import hashlib

Stamps = dict[str, str]
"""By the id of each batch: the start of its period, its value as text, or "(null)"."""

_STAMP_BYTES = 16


def digest(*facts: object) -> str:
    """The same in any process, for facts whose `repr` is."""
    return hashlib.blake2b(ascii(facts).encode(), digest_size=_STAMP_BYTES).hexdigest()
