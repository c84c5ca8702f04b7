"""Decides which batches a monitor is given, from what was seen and what is recorded."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from dc_dask.monitoring.history import Row
from dc_dask.monitoring.records import ERROR, FAILED
from dc_dask.runs.batches import Batches
from dc_dask.runs.memory import Seen
from dc_dask.scanning.batches import label_order

# A monitor learns from a few hundred batches at most, and only lists the older ones.
MOST_PAST_BATCHES = 2000
# A table whose oldest batch has changed, and more than this share of all, was rewritten. If they were all
# checked again, each would be held against others with the same change, and any fault would pass.
MOST_CHANGED_SHARE = 1 / 2


@dataclass(frozen=True)
class Plan:
    """In order: batches to take as the `past`, recorded ones to check `again`, and `new` ones to check.

    So many others were `rewritten`, and stay in the history as they were.
    """

    past: list[str] = field(default_factory=list)
    again: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    rewritten: int = 0


def plan_reads(
    batches: Batches,
    seen: Mapping[str, Seen],
    recorded: Mapping[str, Row],
    doubted: Collection[str],
    recheck: int | None,
) -> Plan:
    """`seen` is from the last run. The `doubted` are checked again even if they have not changed."""
    finished = batches.finished
    if not recorded:
        return Plan(past=finished[-MOST_PAST_BATCHES - 1 : -1], new=finished[-1:])
    changed = {label for label in finished if not batches.seen[label].is_same(seen.get(label))}
    first = min(map(label_order, recorded))
    unrecorded = [label for label in finished if label in changed and label not in recorded]
    past = [label for label in unrecorded if label_order(label) < first and label not in seen]
    new = [label for label in unrecorded if label_order(label) > first]

    known = [label for label in finished if label in recorded]
    again = changed.intersection(known[-recheck:] if recheck else known)
    rewritten = set[str]()
    if len(known) > 1 and known[0] in again:
        if len(again) > MOST_CHANGED_SHARE * len(known):
            older = again - {max(again, key=label_order)}
            rewritten = {label for label in older if not _is_failing(recorded[label])}
            again -= rewritten
        elif known[0] in seen and batches.seen[known[0]].rows < seen[known[0]].rows:
            again.remove(known[0])  # where old rows are deleted, the oldest batch shrinks from run to run
    again |= {label for label in known if label in doubted} | _vanished(batches.labels, seen, recorded)
    skipped = sum(label in seen and seen[label].checksum is not None for label in rewritten - again)
    return Plan(past[-MOST_PAST_BATCHES:], sorted(again, key=label_order), new, skipped)


def _is_failing(row: Row) -> bool:
    return row["status"] in (FAILED, ERROR) and not row["accepted_at"]


def _vanished(labels: list[str], seen: Mapping[str, Seen], recorded: Collection[str]) -> set[str]:
    """Batches whose rows are gone, which are checked as empty. The oldest have only expired."""
    gone = [label for label in seen.keys() - labels if label in recorded and seen[label].rows]
    if not labels:
        return set(sorted(gone, key=label_order)[-1:])
    return {label for label in gone if label_order(label) > label_order(labels[0])}
