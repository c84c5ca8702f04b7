"""Signals of one kind are worked out together, in a few array operations for many columns or pairs."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")

# So many share the cost of NumPy's calls, and their arrays still stay in the processor's cache.
CHUNK = 48


def in_chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, CHUNK)):
        yield chunk
