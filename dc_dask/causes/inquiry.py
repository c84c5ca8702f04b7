"""Explains a batch's findings: first from its summary, and then from a sample of its rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dc_dask.causes import columns, mixes
from dc_dask.causes.contrasts import Past
from dc_dask.causes.explained import Clue, absorbing, replacing, suspects_of
from dc_dask.causes.leads import Lead, lead_of
from dc_dask.causes.locating import Search, Segment
from dc_dask.causes.shifts import shift_of
from dc_dask.measures.channels import NumberChannel
from dc_dask.measures.layout import Layout, Pair
from dc_dask.report.segments import where
from dc_dask.report.sentences import joined
from dc_dask.report.text import number, percent, visible
from dc_dask.scanning.sampling import Sample, sample_scan, whole_scan
from dc_dask.scanning.scans import Scan
from dc_dask.signals.findings import BAD_LINES_SIGNAL, Finding
from dc_dask.sources.names import match_columns
from dc_dask.sources.source import IN_FILE
from dc_dask.stats.arrays import Floats, Mask
from dc_dask.stats.tallies import FIRST_VALUE
from dc_dask.summaries.criteria import IsAmong, IsBadLine, IsPresent, Rows, Suspects
from dc_dask.summaries.profile import RANKS
from dc_dask.summaries.states import FEWEST_ROWS_TO_SHOW

SAMPLED_ROWS = 30_000
MOST_LEADS = 30
# A placeholder fills this part of a sharp lead's rows, and so do the rows that two leads share.
_NEARLY_ALL = 0.9
_MOSTLY = 0.5


@dataclass(frozen=True)
class Inquiry:
    """`clues` are as far as the summary tells. If there is a `search`, the rows could tell more."""

    layout: Layout
    clues: list[Clue]
    search: Search | None

    @classmethod
    def of(cls, found: Sequence[tuple[Finding, float]], layout: Layout, past: Past | None) -> Self:
        """Each finding comes with the share of rows that it proved changed."""
        clues = [_clue(finding, share, layout, past) for finding, share in found]
        if past is None:
            return cls(layout, clues, None)
        for explain in (
            columns.with_repeats_joined,
            columns.with_swaps,
            columns.with_renames,
            mixes.with_judged_segments,
            mixes.with_missing_segment,
            mixes.with_moved_mix,
            columns.with_shifts,
        ):
            clues = explain(clues, past)
        leads = [clue.lead for clue in clues if clue.lead][:MOST_LEADS]
        return cls(layout, clues, _search(leads, past) if leads else None)

    @property
    def findings(self) -> list[Finding]:
        return [clue.finding for clue in self.clues]

    @property
    def columns(self) -> list[str]:
        """Those that the sample must have."""
        assert self.search
        keys = [key for clue in self._open if clue.lead for key in clue.lead.criterion.channels]
        keys += [each.key for each in self.search.candidates]
        return list(dict.fromkeys(self.layout.column_of(key.column) for key in keys))

    def findings_from(self, sample: Sample) -> list[Finding]:
        assert self.search
        block = sample.shuffled()
        rows = Rows(block, self.layout, match_columns(self.columns, block.columns))
        clues, struck = self.clues, list[tuple[Clue, Mask]]()
        for clue in self._open:
            assert clue.lead
            segment = self.search.segment_of(clue.lead, rows)
            told = self._located(clue, segment, rows) if segment else _with_placeholder(clue, rows)
            clues = replacing(clues, [clue], told)
            if told.finding.suspects:
                struck.append((told, segment.rows if segment else told.finding.suspects[0].holds(rows)))
        return [clue.finding for clue in _joined_by_rows(clues, struck)]

    @property
    def _open(self) -> list[Clue]:
        return [clue for clue in self.clues if clue.lead][:MOST_LEADS]

    def _located(self, clue: Clue, segment: Segment, rows: Rows) -> Clue:
        assert clue.lead
        lead, key = clue.lead, clue.lead.contrast.key
        place = f"{where(segment.named)} ({percent(float(segment.rows.mean()))} of rows)"
        if words := self._shift_words(lead, segment, rows):
            suspects = suspects_of(
                lead, f"is {words} {where(segment.named)}", segment.criterion, IsPresent(key)
            )
            sentence = f"{visible(key.column)} is {words} {place}"
            return clue.settled(segment=segment.named, sentence=sentence, suspects=suspects)
        finding = _with_placeholder(clue, rows).finding
        (own,) = finding.suspects or suspects_of(lead)
        is_moved = lead.sort == "tail" and finding.sentence == clue.finding.sentence
        if is_moved and lead.criterion.holds(rows)[segment.rows].mean() > _MOSTLY:
            (own,) = suspects_of(lead, None, IsPresent(key))  # its other rows have moved too, if less far
        return clue.settled(
            segment=segment.named,
            sentence=f"{finding.sentence}; confined to rows {place}",
            suspects=(Suspects(f"{own.reason} {where(segment.named)}", [segment.criterion, *own.criteria]),),
        )

    def _shift_words(self, lead: Lead, segment: Segment, rows: Rows) -> str | None:
        contrast = lead.contrast
        if lead.sort == "nulls" or contrast.usual is None or contrast.key.aspect:
            return None
        numbers = rows.numbers(contrast.key)[segment.rows]
        if not len(numbers := numbers[np.isfinite(numbers)]):
            return None
        assert self.search
        usual = _reweighted(lead, self.search.usual_groups(segment, contrast.key, rows))
        private = self.layout.by_name[contrast.key.column].private
        shift = shift_of(usual, np.asarray(np.quantile(numbers, RANKS)), contrast.holds, private=private)
        return shift.words(contrast.holds) if shift else None


def second_read(inquiries: Sequence[Inquiry], columns: Sequence[Hashable]) -> Scan[Sample]:
    """The scan for a sample that serves any of the inquiries, of a table with these columns."""
    wanted = dict.fromkeys(name for inquiry in inquiries for name in inquiry.columns)
    names = [*match_columns(wanted, columns).values(), IN_FILE]
    if all(inquiry.search and inquiry.search.table_rows <= SAMPLED_ROWS for inquiry in inquiries):
        return whole_scan(names, SAMPLED_ROWS)
    return sample_scan(names, SAMPLED_ROWS, seed=0)


def _clue(finding: Finding, share: float, layout: Layout, past: Past | None) -> Clue:
    if finding.signal == BAD_LINES_SIGNAL:
        return Clue(
            replace(finding, suspects=(Suspects("The line could not be read", [IsBadLine()]),)), share
        )
    if finding.kind == "duplicates":
        reason = (
            f"{joined(finding.columns)} repeats that of another row"
            if finding.columns
            else "Repeats another row"
        )
        suspects = Suspects(reason, repeating=list(finding.columns or layout.by_name))
        return Clue(replace(finding, suspects=(suspects,)), share)
    lead = lead_of(finding, share, past) if past and not finding.segment else None
    return Clue(
        replace(finding, suspects=suspects_of(lead)) if lead and lead.is_sharp else finding, share, lead
    )


def _search(leads: Sequence[Lead], past: Past) -> Search:
    candidates = past.candidates
    contrasts = {each.key: past.contrast(each.key) for each in candidates}
    pairs = [Pair(each.key, lead.contrast.key) for each in candidates for lead in leads]
    return Search(
        candidates,
        {key: set(contrast.texts) if contrast else set() for key, contrast in contrasts.items()},
        {pair: table for pair in pairs if (table := past.table(pair)) is not None},
        past.batch.rows,
    )


def _reweighted(lead: Lead, groups: Floats | None) -> Floats:
    """The column's usual quantiles, among rows that fall into its groups in these shares."""
    usual, channel = lead.contrast.usual, lead.contrast.channel
    assert usual is not None
    if groups is None or not isinstance(channel, NumberChannel) or not groups[FIRST_VALUE:].any():
        return usual
    own, weights = channel.groups_of(usual), np.gradient(RANKS)
    running = (weights * groups[own] / np.bincount(own, weights)[own]).cumsum()
    return usual[running.searchsorted(RANKS * running[-1])] if running[-1] else usual


def _with_placeholder(clue: Clue, rows: Rows) -> Clue:
    lead = clue.lead
    assert lead
    key = lead.contrast.key
    has_own_numbers = lead.contrast.holds != "labels" and not key.aspect
    if not (lead.sort in ("value", "tail") and lead.is_sharp and has_own_numbers):
        return clue.settled()
    hits = lead.criterion.holds(rows)
    values, firsts, counts = np.unique(rows.numbers(key)[hits], return_index=True, return_counts=True)
    if not len(values) or counts.max() < max(_NEARLY_ALL * hits.sum(), FEWEST_ROWS_TO_SHOW):
        return clue.settled()
    value, shown = float(values[counts.argmax()]), "one value"
    is_time = lead.contrast.holds == "seconds"
    if not rows.layout.by_name[key.column].private:
        shown = _moment(value) if is_time else number(value)
    # Ids of numbers are too coarse to tell times apart.
    criterion = (
        lead.criterion if is_time else IsAmong(key, [int(rows.ids(key)[hits][firsts[counts.argmax()]])])
    )
    return clue.settled(
        sentence=f"{clue.finding.sentence} ({shown} looks like a placeholder)",
        suspects=suspects_of(lead, f"is {shown}, which looks like a placeholder", criterion),
    )


def _moment(seconds: float) -> str:
    text = str(np.datetime64(int(np.clip(seconds, -1e15, 1e15)), "s"))
    return text.removesuffix("T00:00:00").replace("T", " ")


def _joined_by_rows(clues: list[Clue], struck: list[tuple[Clue, Mask]]) -> list[Clue]:
    """Findings on the same rows have one cause, unless those are nearly all rows."""
    while struck:
        (first, mask), *rest = struck
        is_same = [
            mask.mean() < _NEARLY_ALL
            and clue.finding.segment == first.finding.segment
            and (mask & other).sum() > _NEARLY_ALL * (mask | other).sum()
            for clue, other in rest
        ]
        others = [clue for (clue, _), same in zip(rest, is_same, strict=True) if same]
        one = absorbing(first.finding, [clue.finding for clue in others], "changed in the same rows")
        clues = replacing(clues, [first, *others], Clue(one, first.share))
        struck = [each for each, same in zip(rest, is_same, strict=True) if not same]
    return clues
