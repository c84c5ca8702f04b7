"""Signals of one kind are worked out together, in a few array operations for many columns or pairs."""

from collections.abc import Iterable, Iterator
from itertools import batched

# So many share the cost of NumPy's calls, and their arrays still stay in the processor's cache.
CHUNK = 48


def in_chunks[Item](items: Iterable[Item]) -> Iterator[list[Item]]:
    return map(list, batched(items, CHUNK, strict=False))
