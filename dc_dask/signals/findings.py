"""What a signal reports when it fires. `report/` puts findings into words and pictures."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.fields import is_within, path_of
from dc_dask.measures.layout import Layout, Pair
from dc_dask.summaries.criteria import Suspects

Kind = Literal[
    "schema",
    "nulls",
    "range",
    "values",
    "labels",
    "format",
    "time",
    "relationship",
    "volume",
    "duplicates",
    "stale",
]
Unit = Literal["share", "number", "rows", "duration"]

BAD_LINES_SIGNAL = "lines"
_WHOLE_BATCH = ""
_KINDS_OF_CHANGE: dict[str, Kind] = {"time": "time", "category": "labels", "id": "values", "nested": "schema"}


@dataclass(frozen=True)
class Trace:
    """A metric over the window, with today's batch last, and the band around each batch's forecast."""

    batches: list[str]
    values: list[float]
    lows: list[float]
    highs: list[float]


@dataclass(frozen=True)
class Change:
    """`says` is a template over {before}, {after}, {moved} and {value}. A part in [brackets] needs the value.

    `value` is a label's text or a number, where there is one that may be shown. `usual` is the band that the
    batch left, and `season` names the batches that it is for, such as "Mondays".
    """

    says: str
    before: float = 0.0
    after: float = 0.0
    unit: Unit = "share"
    value: str | float | None = None
    usual: tuple[float | None, float | None] | None = None
    season: str | None = None
    trace: Trace | None = None


class Cause(NamedTuple):
    """What a finding is about: its columns or, if it has none, its kind."""

    kind: str
    columns: tuple[str, ...]

    def covers(self, kind: str, columns: tuple[str, ...]) -> bool:
        """Whether a batch with this fault is no example for a signal of this kind on these columns."""
        if not self.columns:
            return kind == self.kind and (not columns or kind == "duplicates")
        if self.kind in ("relationship", "duplicates"):
            return kind == self.kind and set(self.columns) == set(columns)
        return any(is_within(name, own) for own in self.columns for name in columns)


class ByColumn[Item]:
    """Holds what is about some columns, so that a wide table need not compare everything with everything."""

    def __init__(self, entries: Iterable[tuple[tuple[str, ...], Item]]) -> None:
        self._items: dict[str, list[Item]] = {}
        for columns, item in entries:
            for root in set(map(_root, columns)) or {_WHOLE_BATCH}:
                self._items.setdefault(root, []).append(item)

    def near(self, columns: tuple[str, ...]) -> Iterator[Item]:
        """All that may bear on these: about the same columns, their other fields, or the whole batch."""
        if self._items:  # as a rule there are none
            for root in {_WHOLE_BATCH, *map(_root, columns)}:
                yield from self._items.get(root, ())


def _root(name: str) -> str:
    return path_of(name).replace("[", ".").partition(".")[0]


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a batch. `columns` is empty if it is about the batch as a whole."""

    kind: Kind
    columns: tuple[str, ...] = ()
    segment: dict[str, Any] | None = None
    sentence: str = ""
    signal: str = ""
    """The name of the signal that found it."""
    suspects: tuple[Suspects, ...] = field(default=(), compare=False, repr=False)
    change: Change | None = field(default=None, compare=False, repr=False)
    subject: ChannelKey | Pair | None = field(default=None, compare=False, repr=False)

    @property
    def has_rows(self) -> bool:
        """Whether particular rows are behind it, which `suspect_rows` gives."""
        return bool(self.suspects)

    @property
    def cause(self) -> Cause:
        return Cause(self.kind, self.columns)

    @classmethod
    def of_channel(cls, layout: Layout, key: ChannelKey, kind: Kind, signal: str, change: Change) -> Finding:
        """`kind` is the signal's on a number. On other channels, a change in values has its own kind."""
        if len(columns := layout.names_behind(key)) > 1:
            return cls("relationship", columns, signal=signal, change=change, subject=key)
        if kind != "nulls":
            is_form = key.aspect in ("length", "shape", "unit")
            kind = "format" if is_form else _KINDS_OF_CHANGE.get(layout.by_name[key.column].kind, kind)
        return cls(kind, (key.column,), signal=signal, change=change, subject=key)

    @classmethod
    def of_pair(cls, pair: Pair, signal: str, change: Change | None = None) -> Finding:
        change = change or Change("changed, though neither column alone did")
        return cls("relationship", pair.columns, signal=signal, change=change, subject=pair)

    @classmethod
    def of_rows(cls, signal: str) -> Finding:
        change = Change("Whole rows changed, though no single column or pair did")
        return cls("relationship", signal=signal, change=change)
