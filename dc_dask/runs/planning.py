"""Decides which batches to read, from their stamps and from what is recorded. It reads nothing itself."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from dc_dask.runs.memory import Stamps
from dc_dask.scanning.batches import label_order

# A monitor keeps a few hundred batches at most, and lists the older ones only.
MOST_PAST_BATCHES = 2000


@dataclass(frozen=True)
class Plan:
    """In order: batches to take as the `past`, recorded ones to check `again`, and `new` ones to check."""

    past: list[str] = field(default_factory=list)
    again: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Shelf:
    """What a table holds: all of its batches in order, those that are finished, and their stamps."""

    labels: list[str]
    finished: list[str]
    stamps: Mapping[str, str | None]


def plan_reads(
    shelf: Shelf, seen: Stamps, recorded: Collection[str], doubted: Collection[str], recheck: int | None
) -> Plan:
    """`seen` has the stamps of the last read. The `doubted` are checked again whatever their stamps say."""

    def has_changed(label: str) -> bool:
        return shelf.stamps[label] is None or shelf.stamps[label] != seen.get(label)

    finished = shelf.finished
    if not recorded:
        return Plan(past=finished[-MOST_PAST_BATCHES - 1 : -1], new=finished[-1:])
    first = min(map(label_order, recorded))
    unrecorded = [label for label in finished if label not in recorded]
    past = [label for label in unrecorded if label_order(label) < first and label not in seen]
    new = [label for label in unrecorded if label_order(label) > first and has_changed(label)]

    known = [label for label in finished if label in recorded]
    watched = known if recheck is None else known[max(0, len(known) - recheck) :]
    again = {*filter(has_changed, watched), *(label for label in known if label in doubted)}
    again |= _vanished(shelf, seen, recorded)
    return Plan(past[-MOST_PAST_BATCHES:], sorted(again, key=label_order), new)


def _vanished(shelf: Shelf, seen: Stamps, recorded: Collection[str]) -> set[str]:
    """Batches whose rows are gone, which are checked as empty. The oldest have only expired."""
    gone = [label for label in seen if label in recorded and label not in shelf.stamps]
    if not shelf.labels:
        return set(sorted(gone, key=label_order)[-1:])
    return {label for label in gone if label_order(label) > label_order(shelf.labels[0])}
