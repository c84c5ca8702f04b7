"""A lead is the kind of cell that grew most tellingly in a column, such as nulls or very large numbers."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dc_dask.causes.contrasts import Contrast, Move, Past
from dc_dask.measures.channels import NumberChannel
from dc_dask.signals.findings import Finding
from dc_dask.summaries.criteria import (
    AnyCriterion,
    HasDecimals,
    IsAmong,
    IsBetween,
    IsInvalid,
    IsNull,
    IsNullAlone,
)
from dc_dask.summaries.profile import rank_of
from dc_dask.summaries.summarizing import number_ids

Sort = Literal["nulls", "invalid", "value", "new labels", "decimals", "tail"]

# What was never seen may still have had this share.
_RAREST = 0.002
# Of leads that tell nearly as much as the best, the first is the plainest.
_NEARLY_AS_TELLING = 0.85
# A lead points at particular rows if at most this part of them would be there anyway.
_USUAL_PART = 0.25
# A lead is the one that a signal counted if their shares rose alike, within this ratio.
_SIMILAR = 1.5
_ZERO = int(number_ids(np.zeros(1))[0])
# Tails start this many widths beyond the usual span, and then at these ranks.
_WIDTHS = (3, 0.5, 0)
_TAIL_RANKS = {rank: (rank_of(rank), rank_of(1 - rank)) for rank in (0.02, 0.05, 0.1, 0.25, 0.5)}


class Lead(Struct, frozen=True):
    """`share` is of all rows. `words` say what is odd about each of them."""

    contrast: Contrast
    sort: Sort
    criterion: AnyCriterion
    share: Move
    words: str
    extent: float = 0.0
    """The share of rows that its finding proved changed."""

    @property
    def evidence(self) -> float:
        """The information, for each row, that the share has risen."""
        before, after = max(self.share.before, _RAREST), min(self.share.after, 1 - 1e-9)
        if after <= before:
            return 0.0
        return after * math.log(after / before) + (1 - after) * math.log((1 - after) / (1 - before))

    @property
    def is_sharp(self) -> bool:
        """Whether its rows are those behind its finding, and few others."""
        before, after = self.share
        is_clean = self.sort in ("nulls", "invalid") or before <= _USUAL_PART * after
        return is_clean and after >= self.extent / _SIMILAR


def lead_of(finding: Finding, share: float, past: Past) -> Lead | None:
    """None unless the finding is about the cells of one column, and some kind of them grew."""
    if len(finding.columns) != 1 or finding.kind in ("duplicates", "relationship") or not finding.change:
        return None
    channels = past.layout.by_name[finding.columns[0]].channels
    contrasts = [found for channel in channels if (found := past.contrast(channel.key))]
    if not contrasts:
        return None
    if finding.kind == "nulls":
        first = contrasts[0]
        leads = [Lead(first, "nulls", IsNull(first.key), first.nulls, "is null")]
        if isinstance(partner := finding.change.value, str):  # other nulls come and go with the partner's
            alone = IsNullAlone(first.key, past.layout.by_name[partner].channels[0].key)
            leads = [
                replace(leads[0], criterion=alone, share=Move(finding.change.before, finding.change.after))
            ]
    else:
        leads = [
            lead
            for each in contrasts
            if each.channel.events or each.channel.has_kernel
            for lead in _leads(each)
        ]
    leads = [replace(lead, extent=share) for lead in leads if lead.evidence]
    best = max((lead.evidence for lead in leads), default=0.0)
    # On a day when the whole column strays a little, that would outweigh the few foreign cells that fired.
    change = finding.change
    risen = change.after - change.before if change.unit == "share" else 0.0
    for lead in leads:
        grown = lead.share.after - lead.share.before
        if (
            lead.is_sharp
            and risen / _SIMILAR <= grown / max(lead.contrast.present, grown) <= risen * _SIMILAR
        ):
            return lead
    return next((lead for lead in leads if lead.evidence >= _NEARLY_AS_TELLING * best), None)


def _leads(contrast: Contrast) -> Iterator[Lead]:
    key, aspect = contrast.key, contrast.key.aspect

    def lead(sort: Sort, criterion: AnyCriterion, share: Move, words: str) -> Lead:
        """`share` is of the rows with a value."""
        of_all = Move(share.before * contrast.present, share.after * contrast.present)
        return Lead(contrast, sort, criterion, of_all, f"has an unusual {aspect}" if aspect else words)

    if isinstance(contrast.channel, NumberChannel) and not aspect:
        yield Lead(contrast, "invalid", IsInvalid(key), contrast.invalid, "is not valid")
    noun = ("early", "late") if contrast.holds == "seconds" else ("small", "large")
    tails = []
    if contrast.histogram is not None and len(contrast.histogram.counts):
        for low, high, before in _tails(contrast):
            under, over = contrast.share_up_to(low), contrast.share_from(high)
            tails += [
                lead("tail", IsBetween(key, None, low), Move(before, under), f"is unusually {noun[0]}"),
                lead("tail", IsBetween(key, high, None), Move(before, over), f"is unusually {noun[1]}"),
            ]
    yield from (each for each in tails if not each.share.before)
    if contrast.novelty:
        yield lead("new labels", *contrast.novelty, "has a new label")
    singles = [
        lead("value", IsAmong(key, [value]), share, "has a value that is usually rarer")
        for value, share in contrast.values.items()
    ]
    # Zero is the likeliest of values to be a fault.
    yield from (each for each in singles if each.criterion == IsAmong(key, [_ZERO]) and each.is_sharp)
    yield from sorted(singles, key=lambda each: -each.evidence)[:1]
    yield from (each for each in tails if each.share.before)
    if decimals := contrast.decimals:
        whole = Move(1 - decimals.before, 1 - decimals.after)
        yield lead("decimals", HasDecimals(key, False), whole, "has no decimals")
        yield lead("decimals", HasDecimals(key, True), decimals, "has decimals")


def _tails(contrast: Contrast) -> Iterator[tuple[float, float, float]]:
    """From the outside in: the last number of a low tail, the first of a high one, and their usual share."""
    assert isinstance(contrast.channel, NumberChannel)
    if contrast.holds == "seconds":
        first, last = contrast.channel.edges.tolist()
        yield first, last, 0.0
    if contrast.usual is None:
        return
    low, high = contrast.span
    ends = [
        (low - widths * (high - low), high + widths * (high - low), 0.0 if widths else 0.01)
        for widths in _WIDTHS
    ]
    ends += [
        (contrast.usual[lower], contrast.usual[upper], rank)
        for rank, (lower, upper) in _TAIL_RANKS.items()
        if contrast.holds == "amounts"
    ]
    for first, last, share in ends:
        if math.isfinite(first) and math.isfinite(last):
            yield math.nextafter(first, -math.inf), math.nextafter(last, math.inf), share
