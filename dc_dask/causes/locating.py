"""Looks for the segment that a lead's rows are confined to, in a sample of the batch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.causes.candidates import Candidate
from dc_dask.causes.leads import Lead
from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.segmenting import plain_value
from dc_dask.report.segments import FILE, HIDDEN
from dc_dask.sources.source import IN_FILE
from dc_dask.stats.arrays import Floats, Mask
from dc_dask.stats.tallies import NULL
from dc_dask.summaries.criteria import NULL_ID, AnyCriterion, IsAmong, IsBetween, IsInFile, Rows
from dc_dask.summaries.states import FEWEST_ROWS_TO_SHOW, SMALLEST_SHARE_TO_SHOW

# The log likelihood ratio that a segment must reach, beyond the logarithm of the number that were tried.
_EVIDENCE = 9
# It holds this part of the rows that changed, and at most this share of all rows.
_HOLDS, _LARGEST = 0.75, 0.9
# The rest may exceed its usual share by this factor and this many standard errors, for how batches vary.
_VARIES, _ERRORS = 1.5, 2
# The lead is this many times as common inside as outside.
_CONTRAST = 3
# Of segments that tell nearly as much as the best, the first candidate's is named.
_NEARLY_AS_TELLING = 0.97
_AS_MANY = 0.2
_STRETCH_ENDS = 200
_YEARS_1_TO_9999 = (-6e10, 2.5e11)


@dataclass(frozen=True)
class Segment:
    """`named` is what a finding holds. `rows` are those of the sample."""

    named: dict[str, Any]
    criterion: AnyCriterion
    rows: Mask
    evidence: float


@dataclass(frozen=True)
class Search:
    """`shown` has the values that past batches allow to be shown, and `tables` the usual ones of pairs."""

    candidates: Sequence[Candidate]
    shown: Mapping[ChannelKey, set[int]]
    tables: Mapping[tuple[ChannelKey, ChannelKey], Floats]
    table_rows: int

    def segment_of(self, lead: Lead, rows: Rows) -> Segment | None:
        """None unless one explains the change: the lead stands out in it, and the rest is as usual."""
        hits = lead.criterion.holds(rows)
        # A row can't be far out, or have a new label, if it is null.
        able = np.ones(len(rows), bool) if lead.sort == "nulls" else ~rows.nulls(lead.contrast.key)
        found = [
            each for each in self._segments(lead, rows, hits, able) if self._explains(each, lead, hits, able)
        ]
        best = max((each.evidence for each in found), default=0.0)
        return next((each for each in found if each.evidence >= _NEARLY_AS_TELLING * best), None)

    def usual_groups(self, segment: Segment, key: ChannelKey, rows: Rows) -> Floats | None:
        """How the segment's rows usually fall into a channel's groups, if a pair's table tells."""
        if not isinstance(segment.criterion, IsAmong):
            return None
        by = segment.criterion.channel
        if (table := self.tables.get((by, key))) is None:
            return None
        groups = rows.layout.channels[by].groups_of(rows.cells(by))
        group = groups[segment.rows][0]
        is_own = segment.rows.sum() >= _HOLDS * np.count_nonzero(groups == group)
        return table[group] / table[group].sum() if is_own and table[group].any() else None

    def _segments(self, lead: Lead, rows: Rows, hits: Mask, able: Mask) -> Iterator[Segment]:
        others = [each for each in self.candidates if each.key.column != lead.contrast.key.column]
        for candidate in others:
            if candidate.sort != "times":
                yield from self._value(candidate.key, lead, rows, hits, able)
        if IN_FILE in rows.block:
            codes, names = pd.factorize(rows.block[IN_FILE])
            best, evidence = _likeliest(codes, hits, able)
            yield Segment({FILE: names[best]}, IsInFile(names[best]), codes == best, evidence)
        for candidate in others:
            if candidate.sort == "times":
                yield from _stretch(candidate.key, rows, hits, able)

    def _value(self, key: ChannelKey, lead: Lead, rows: Rows, hits: Mask, able: Mask) -> Iterator[Segment]:
        codes, ids = rows.coded(key)
        usual = self.tables.get((key, lead.contrast.key))
        if lead.sort == "nulls" and usual is not None:  # a segment that is always null is no news
            shares = usual[:, NULL] / np.maximum(usual.sum(axis=1), 1)
            able = able & (shares[rows.layout.channels[key].groups_of(rows.cells(key))] < _HOLDS)
        best, evidence = _likeliest(codes, hits, able)
        if evidence < _EVIDENCE:  # as a rule, and then it needs no name
            return
        value, inside = int(ids[best]), codes == best
        is_common = inside.mean() >= max(SMALLEST_SHARE_TO_SHOW, FEWEST_ROWS_TO_SHOW / self.table_rows)
        shown: Any = None
        if value != NULL_ID:
            may_show = not rows.layout.by_name[key.column].private and (is_common or value in self.shown[key])
            shown = plain_value(rows.column(key.column).iloc[inside.argmax()]) if may_show else HIDDEN
        yield Segment({key.column: shown}, IsAmong(key, [value]), inside, evidence)

    def _explains(self, segment: Segment, lead: Lead, hits: Mask, able: Mask) -> bool:
        inside, outside = segment.rows & able, ~segment.rows & able
        if segment.evidence < _EVIDENCE or inside.sum() > _LARGEST * able.sum():
            return False
        usual = lead.share.before * len(hits) / able.sum()
        news = hits[inside].sum() - usual * inside.sum()
        before, after = lead.share
        own = hits[inside].sum() / len(hits)
        # A segment that has as many as the whole table usually does may always have had them.
        if math.isclose(own, before, rel_tol=_AS_MANY) and not math.isclose(
            own, after - before, rel_tol=_AS_MANY
        ):
            return False
        if own < _HOLDS * lead.extent:
            return False
        expected = usual * outside.sum()
        rest = hits[outside].sum() - _VARIES * expected - _ERRORS * math.sqrt(expected)
        stands_out = hits[inside].mean() >= min(_LARGEST, _CONTRAST * max(usual, hits[outside].mean()))
        return bool(stands_out and news >= _HOLDS * (news + max(rest, 0)))


def _likeliest(codes: Any, hits: Mask, able: Mask) -> tuple[int, float]:
    hit_counts = np.bincount(codes, hits & able)
    row_counts = np.bincount(codes, able)
    return _strongest(hit_counts, row_counts, hit_counts.sum(), row_counts.sum())


def _strongest(hits: NDArray[Any], rows: NDArray[Any], all_hits: float, all_rows: float) -> tuple[int, float]:
    """Of segments with these hits and rows, the one that stands out most from the rest, and the evidence."""

    def likelihood(hits: Any, rows: Any) -> Any:
        return _times_log(hits) + _times_log(rows - hits) - _times_log(rows)

    ratios = (
        likelihood(hits, rows) + likelihood(all_hits - hits, all_rows - rows) - likelihood(all_hits, all_rows)
    )
    ratios[hits * all_rows <= all_hits * rows] = 0
    best = int(ratios.argmax())
    return best, float(ratios[best]) - math.log(len(rows))


def _times_log(counts: Any) -> Any:
    return counts * np.log(np.maximum(counts, 1))


def _stretch(key: ChannelKey, rows: Rows, hits: Mask, able: Mask) -> Iterator[Segment]:
    seconds = rows.numbers(key)
    timed = able & (seconds > _YEARS_1_TO_9999[0]) & (seconds < _YEARS_1_TO_9999[1])
    moments = np.unique(seconds[timed & hits])
    if not len(moments):
        return
    # A stretch starts and ends on a hit.
    ends = moments[np.unique(np.linspace(0, len(moments) - 1, _STRETCH_ENDS).round().astype(int))]
    firsts, lasts = np.divmod(np.flatnonzero(ends[:, None] <= ends), len(ends))
    inside = [
        (ordered.searchsorted(ends, "right")[lasts] - ordered.searchsorted(ends)[firsts]).astype(np.float64)
        for ordered in (np.sort(seconds[timed & hits]), np.sort(seconds[timed]))
    ]
    best, evidence = _strongest(inside[0], inside[1], int((hits & able).sum()), int(able.sum()))
    first, last = float(ends[firsts[best]]), float(ends[lasts[best]])
    # Rows that the sample missed may lie up to its next row on either side.
    before, after = seconds[timed & (seconds < first)], seconds[timed & (seconds > last)]
    low = (first + float(before.max())) / 2 if len(before) else None
    high = (last + float(after.min())) / 2 if len(after) else None
    named: Any = [str(np.datetime64(int(end), "s")).replace("T", " ") for end in (first, last)]
    if all(end.endswith("00:00:00") for end in named):
        named = [end.removesuffix(" 00:00:00") for end in named]
    criterion = IsBetween(key, low, high)
    named = HIDDEN if rows.layout.by_name[key.column].private else named
    yield Segment({key.column: named}, criterion, criterion.holds(rows), evidence)
