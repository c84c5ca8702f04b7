"""All that a baseline holds. docs/formats.md lists the stored form of each record."""

from msgspec import Struct

from dc_dask.measures.layout import Layout
from dc_dask.signals.reference import Reference
from dc_dask.signals.window import Window


class Unusual(Struct, frozen=True):
    """A past batch that stands far outside the rest, and how."""

    batch: str
    how: str
    left_out: bool = True


class Reached(Struct, frozen=True):
    """The largest changed share of a signal on these columns in a past batch."""

    columns: list[str]
    share: float
    batch: str | None


class Past(Struct, frozen=True):
    """What users are told of the past batches. Only a baseline of format 1 has `reached`, by signal."""

    unit: str
    batches: list[str]
    unusual: list[Unusual]
    reached: dict[str, Reached] = {}

    @property
    def units(self) -> str:
        return "batches" if self.unit == "batch" else f"{self.unit}s"


class Contents(Struct, frozen=True):
    """Batches are held against the `reference`, the `window`, or both.

    A baseline that was migrated keeps its first `digest`, by which histories know it.
    """

    layout: Layout
    rows: int
    reference: Reference | None = None
    window: Window | None = None
    past: Past | None = None
    digest: str | None = None
