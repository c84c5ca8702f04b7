"""Shares as people type them. Light enough for the command line to import at once."""

from decimal import Decimal, InvalidOperation


def parse_share(text: str, option: str) -> float:
    """A share written as 1% or 0.01, from 0 up to but not including 1."""
    number = text.strip()
    try:
        share = Decimal(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
        if 0 <= share < 1:
            return float(share)
    except InvalidOperation:
        pass
    raise ValueError(f"{option} takes a share below 100%, written as 1% or 0.01, not {text!r}.")
