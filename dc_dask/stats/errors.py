"""Errors that callers may want to tell apart."""


class InsufficientDataError(ValueError):
    """Too few rows or permutations for a pass to mean anything. The message says what would be enough."""
