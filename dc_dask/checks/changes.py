"""Puts a column's change into words, in its own units."""

from dc_dask.checks.drift_signals import Comparison
from dc_dask.checks.profiles import Profile, new_labels
from dc_dask.checks.signals import Signal
from dc_dask.measures.channels import Cause
from dc_dask.report.text import number, percent, shorten
from dc_dask.stats.tallies import FIRST_VALUE, INVALID, LEVELS, NULL

_INVALID_WORDS = {
    "number": "values aren't numbers",
    "vector": "vectors are malformed",
    "time": "values aren't times",
}


def describe_change(comparison: Comparison, fired: dict[int, Signal], events: list[int]) -> str:
    """`fired` holds one column's signals by position; `events`, each count signal's strongest event."""
    if not fired:
        return ""
    family = comparison.family
    ranked = sorted(fired, key=lambda at: -fired[at].changed_share)
    counted = [at for at in ranked if fired[at].type == "count"]
    if not counted:  # a kernel can't say what changed, so its channel's strongest event does
        index = fired[ranked[0]].index
        if not family.layout.channels[index].ordered:
            return _label_change(*profiles(comparison, index))
        wanted = (index, Cause.VALUES)
        counted = [at for at, slot in enumerate(family.counted) if (slot.index, slot.cause) == wanted]
    # Nulls, garbage and new labels push the other shares about, so those come first unless they are dwarfed.
    direct = [at for at in counted if family.slots[at].cause != Cause.VALUES]
    if direct and fired[counted[0]].changed_share > 2 * fired[direct[0]].changed_share:
        direct.insert(0, counted[0])
    phrases = [_phrase(comparison, family.slots[at].index, events[at]) for at in (direct or counted[:1])[:3]]
    return ", ".join(list(dict.fromkeys(phrases))[:2])


def profiles(comparison: Comparison, index: int) -> tuple[Profile, Profile]:
    """A channel in the reference and in the batch."""
    layout = comparison.family.layout
    return Profile(layout, comparison.reference, index), Profile(layout, comparison.batch, index)


def _phrase(comparison: Comparison, index: int, event: int) -> str:
    layout = comparison.family.layout
    cause, first, stop, _ = comparison.family.events[event].tolist()
    reference, batch = profiles(comparison, index)
    was, now = (percent(side.share(first, stop)) for side in (reference, batch))
    if cause == Cause.NULLS:
        before, after = reference.share(NULL), batch.share(NULL)
        return f"null share {'rose' if after > before else 'fell'} from {percent(before)} to {percent(after)}"
    if cause == Cause.UNSEEN:
        new = list(new_labels(reference, batch).items())
        if new and new[0][1] > (batch.share(first, stop) - reference.share(first, stop)) / 4:
            others = f" ({now} with others)" * (len(new) > 1 and percent(new[0][1]) != now)
            return f"new label {_quoted(new[0][0])} in {percent(new[0][1])} of rows{others}"
        return f"unseen labels rose from {was} to {now} of rows"
    if first == INVALID:
        return f"{now} of {_INVALID_WORDS.get(layout.owners[index].kind, 'values are invalid')} (was {was})"
    channel = layout.channels[index]
    if not channel.ordered:
        return _label_change(reference, batch)
    change = _number_change(reference, batch, Cause(cause), first, stop)
    return f"{channel.measure}: {change}" if channel.measure else change


def _number_change(reference: Profile, batch: Profile, cause: Cause, first: int, stop: int) -> str:
    before, after = reference.median(), batch.median()
    was, now = (percent(side.share(first, stop)) for side in (reference, batch))
    if before is not None and after is not None and number(before) != number(after):
        edges = batch.layout.channels[batch.index].edges
        split = int(edges.searchsorted(before)) + FIRST_VALUE + (after > before)
        below = [
            side.share(FIRST_VALUE, split) / side.share(FIRST_VALUE, LEVELS) for side in (reference, batch)
        ]
        risen = batch.share(first, stop) - reference.share(first, stop)
        if abs(below[0] - below[1]) >= max(0.1, risen / 2) and (cause == Cause.VALUES or risen > 0.4):
            return f"median {number(before)} → {number(after)}"
    if cause == Cause.RANGE:
        side = "below" if first == FIRST_VALUE else "above"
        return f"{now} of rows are far {side} the usual range, around {number(batch.median(first, stop))}"
    lows, highs = zip(*(side.span(slice(first, stop)) for side in (reference, batch)), strict=True)
    if min(lows) == max(highs):
        return f"share of {number(min(lows))} went from {was} to {now}"
    where = f"up to {number(max(highs))}" if first == FIRST_VALUE else f"from {number(min(lows))} up"
    return f"share of values {where} went from {was} to {now}"


def _label_change(reference: Profile, batch: Profile) -> str:
    shares = [
        {label: side.share(FIRST_VALUE + index) for index, label in enumerate(side.labels)}
        | {label: count / side.summary.rows for label, count in side.unnamed.items()}
        for side in (reference, batch)
    ]
    moves = {
        label: (shares[0].get(label, 0), shares[1].get(label, 0)) for label in sorted(shares[0] | shares[1])
    }
    label = max(moves, key=lambda each: abs(moves[each][1] - moves[each][0]), default=None)
    if label is None:
        return "the mix of labels changed"
    return f"share of {_quoted(label)} went from {percent(moves[label][0])} to {percent(moves[label][1])}"


def _quoted(label: str) -> str:
    return f"'{shorten(label, 40)}'"
