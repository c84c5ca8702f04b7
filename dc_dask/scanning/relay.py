"""A table whose scans are run by someone else, who can join them to other reads."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from dc_dask.scanning.scans import Scan
from dc_dask.sources.source import Source


@dataclass(frozen=True)
class Relay(Source):
    """`run(scans)` gives each scan's summary, or the exception that stopped it."""

    columns: Sequence[Hashable]
    run: Callable[[list[Scan[Any]]], list[Any]]
