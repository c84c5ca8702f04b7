"""What changed in a channel since the reference, in the column's own terms."""

import numpy as np

from dc_dask.measures.channels import (
    IS_INVALID,
    ChannelKey,
    Event,
    NumberChannel,
)
from dc_dask.signals.findings import Change, Finding, Unit
from dc_dask.signals.reference import Comparison, Side, bounds_of
from dc_dask.stats.tallies import FIRST_VALUE, rows_with

# The medians speak for a change that moved this share of the rows across the reference's median.
_MEDIAN_MOVE = 0.1
_MOSTLY_OUT_OF_RANGE = 0.4
# A new label speaks for the unseen ones if it accounts for this much of their rise.
_LEADING_PART = 1 / 4
# Two cuts this close, relative to their size, enclose one value.
_SAME_VALUE = 3e-4


def null_change(comparison: Comparison, key: ChannelKey, event: Event) -> Change:
    before, after = (side.null_share for side in comparison.sides(key))
    return Change("null share {moved} from {before} to {after}", before, after)


def range_change(comparison: Comparison, key: ChannelKey, event: Event) -> Change:
    reference, batch = comparison.sides(key)
    before, after = reference.share(event), batch.share(event)
    if event == IS_INVALID:
        words = comparison.layout.by_name[key.column].invalid_cells
        return Change(f"{{after}} of {words} (was {{before}})", before, after)
    if _numbers(comparison, key).holds == "seconds":
        side = "before" if event.first == FIRST_VALUE else "after"
        return Change(f"{{after}} of times are decades {side} the reference's", before, after)
    if after - before > _MOSTLY_OUT_OF_RANGE and (change := _median_change(comparison, key, after - before)):
        return change
    side = "below" if event.first == FIRST_VALUE else "above"
    says = f"{{after}} of rows are far {side} the usual range[, around {{value}}]"
    return Change(says, before, after, value=batch.median_in(event))


def unseen_change(comparison: Comparison, key: ChannelKey, event: Event) -> Change:
    reference, batch = comparison.sides(key)
    before, after = reference.share(event), batch.share(event)
    noun = comparison.layout.by_name[key.column].noun(key)
    label, share = next(iter(_unknown_labels(reference, batch).items()), (None, 0.0))
    if share > _LEADING_PART * (after - before):
        new = "new" if label in new_labels(reference, batch) else "rare or new"
        return Change(f"{new} {noun} {{value}} in {{after}} of rows", 0, share, value=label)
    if not before:
        return Change(f"{{after}} of rows have {noun}s that the reference does not have", before, after)
    # The baseline knows only the labels of the rows set aside, so a rare one looks like a new one.
    return Change(f"rare or new {noun}s grew, {{before}} → {{after}} of rows", before, after)


def values_change(comparison: Comparison, key: ChannelKey, event: Event | None = None) -> Change:
    """With no `event`, as for a kernel, the one that rose most."""
    reference, batch = comparison.sides(key)
    channel = comparison.layout.channels[key]
    if not isinstance(channel, NumberChannel):
        return _label_change(reference, batch)
    if event is None:
        events = channel.events["values"]
        before, after = (
            rows_with(side.levels, channel.event_lines["values"]) / side.rows for side in (reference, batch)
        )
        event = events[int(np.argmax(after - before))]
    if change := _median_change(comparison, key, batch.share(event) - reference.share(event)):
        return change
    event = event._replace(inverted=False)
    low, high = bounds_of(channel, event.first, event.stop)
    if np.isinf(low):
        where, cut = "values " + ("under" if _is_under(channel, high) else "up to") + " {value}", high
    elif np.isinf(high):
        where, cut = "values from {value} up" if _is_under(channel, low) else "values over {value}", low
    else:
        where, cut = "{value}", (low + high) / 2
    value = None if comparison.layout.by_name[key.column].private else cut
    if channel.holds == "durations":
        where = where.replace("{value}", "{value} seconds")
    says = f"share of {where} went from {{before}} to {{after}}"
    return Change(says, reference.share(event), batch.share(event), value=value)


def new_labels(reference: Side, batch: Side) -> dict[str, float]:
    """Labels that may be shown and that the reference surely lacks, with their shares, commonest first."""
    return _unknown_labels(reference, batch) if reference.counts and reference.counts.is_complete else {}


def _unknown_labels(reference: Side, batch: Side) -> dict[str, float]:
    if not (reference.counts and batch.counts):
        return {}
    values = np.array(list(batch.counts.texts), np.uint64)
    unknown = values[reference.counts.of_values(values) == 0].tolist()
    shares = {batch.counts.texts[value]: batch.counts.of_value(value) / batch.rows for value in unknown}
    return {text: float(shares[text]) for text in sorted(shares, key=lambda text: (-shares[text], text))}


def label_shares(reference: Side, batch: Side) -> dict[str, tuple[float, float]]:
    """For each label that may be shown, its share of the reference and of the batch."""
    if not (reference.counts and batch.counts):
        return {}
    texts = reference.counts.texts | batch.counts.texts
    return {
        texts[value]: (
            reference.counts.of_value(value) / reference.rows,
            batch.counts.of_value(value) / batch.rows,
        )
        for value in sorted(texts, key=texts.__getitem__)
    }


def _label_change(reference: Side, batch: Side) -> Change:
    shares = label_shares(reference, batch)
    moves = np.abs(batch.levels / batch.rows - reference.levels / reference.rows)[FIRST_VALUE:]
    label = max(shares, key=lambda text: abs(shares[text][1] - shares[text][0]), default=None)
    if label is None or abs(shares[label][1] - shares[label][0]) < _LEADING_PART * moves.max():
        return Change("the mix of values changed")
    return Change("share of {value} went from {before} to {after}", *shares[label], value=label)


def _median_change(comparison: Comparison, key: ChannelKey, risen: float) -> Change | None:
    reference, batch = comparison.sides(key)
    before, after = reference.median(), batch.median()
    if before is None or after is None or (f"{before:.4g}" == f"{after:.4g}" and abs(after - before) < 1):
        return None
    # The reference's median is known to a thousandth, which may put it on either side of its own cut.
    split = int(
        reference.levels[FIRST_VALUE:].cumsum().searchsorted(reference.levels[FIRST_VALUE:].sum() / 2)
    )
    split += FIRST_VALUE + (after > before)
    was, now = (
        side.levels[FIRST_VALUE:split].sum() / side.levels[FIRST_VALUE:].sum() for side in (reference, batch)
    )
    if abs(now - was) < max(_MEDIAN_MOVE, risen / 2):
        return None
    unit: Unit = "duration" if _numbers(comparison, key).holds == "durations" else "number"
    return Change("median {before} → {after}", before, after, unit)


def _numbers(comparison: Comparison, key: ChannelKey) -> NumberChannel:
    channel = comparison.layout.channels[key]
    assert isinstance(channel, NumberChannel)
    return channel


def _is_under(channel: NumberChannel, edge: float) -> bool:
    """Whether a cut lies just under a value of the reference, and not just over one."""
    following = channel.edges[channel.edges > edge][:1]
    return bool(len(following) and following[0] - edge <= _SAME_VALUE * abs(edge) + 1e-300)


def values_finding(comparison: Comparison, key: ChannelKey, signal: str) -> Finding:
    return Finding.of_channel(comparison.layout, key, "values", signal, values_change(comparison, key))
