"""Changes in which rows came, and not in what they hold: a segment is missing, or the mix of them moved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dc_dask.causes.contrasts import Contrast, Past
from dc_dask.causes.explained import Clue, absorbing, replacing
from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.layout import Pair
from dc_dask.report.segments import HIDDEN, where
from dc_dask.report.sentences import quoted
from dc_dask.report.text import percent, visible
from dc_dask.signals.findings import Finding
from dc_dask.stats.arrays import Floats

# A value has gone if it has under this part of its share, where this many rows were expected.
_GONE_PART, _FEWEST_EXPECTED = 0.05, 4
# It accounts for a loss of rows, or a change in another column, of up to this many times its share.
_ACCOUNTS_FOR = 1.5
_ROWS_VARY = 0.1
# Of a region and its code, or its towns, the first that lost this part of the most is the one to name.
_AS_LARGE = 0.95
# A mix explains a column's change if it leaves this part of it, beyond chance.
_UNEXPLAINED_PART = 0.25
# The total variation that chance gives a table is about 0.4 times the root of its cells over its rows.
_BY_CHANCE = 0.6


@dataclass(frozen=True)
class _Gone:
    contrast: Contrast
    value: int
    rank: int

    @property
    def share(self) -> float:
        return self.contrast.values[self.value].before * (1 - self.contrast.nulls.before)


def with_missing_segment(clues: list[Clue], past: Past) -> list[Clue]:
    plain = [clue for clue in clues if _may_follow_from_mix(clue)]
    gone = [each for each in _gone_values(past) if _is_noticed(each, plain, clues)] if plain else []
    if not gone:
        return clues
    largest = max(each.share for each in gone)
    missing = min((each for each in gone if each.share >= _AS_LARGE * largest), key=lambda each: each.rank)
    key = missing.contrast.key
    following = [clue for clue in plain if _follows_from(missing.share, clue)]
    segment = {key.column: _shown(missing)}
    sentence = f"The rows {where(segment)} are missing; they are usually {percent(missing.share)} of rows"
    sizes = [clue.finding.sentence for clue in following if not clue.finding.columns]
    finding = replace(
        following[0].finding,
        kind="volume" if sizes else "labels",
        columns=(key.column,),
        segment=segment,
        sentence=f"{sentence} ({sizes[0]})" if sizes else sentence,
        suspects=(),
    )
    one = replace(absorbing(finding, [each.finding for each in following], "changed too"), suspects=())
    return replacing(clues, following, Clue(one, missing.share))


def with_judged_segments(clues: list[Clue], past: Past) -> list[Clue]:
    """What `segment_by` found in one segment has one cause, and so has what follows from its loss."""
    for first in [clue for clue in clues if clue.finding.segment and clue.finding.change]:
        finding, segment, change = first.finding, first.finding.segment, first.finding.change
        if not (segment and change and first in clues):
            continue
        rest = [clue for clue in clues if clue is not first]
        if finding.kind == "volume":
            lost = change.before - change.after
            others = [
                clue for clue in rest if lost > 0 and _may_follow_from_mix(clue) and _follows_from(lost, clue)
            ]
        else:
            is_named = HIDDEN not in segment.values()
            others = [clue for clue in rest if is_named and clue.finding.segment == segment]
        one = absorbing(finding, [clue.finding for clue in others], "changed too")
        one = replace(one, suspects=()) if finding.kind == "volume" else one
        clues = replacing(clues, [first, *others], Clue(one, first.share))
    return clues


def with_moved_mix(clues: list[Clue], past: Past) -> list[Clue]:
    plain = [clue for clue in clues if len(clue.finding.columns) == 1 and clue.finding.change and clue.lead]
    best: tuple[ChannelKey, list[Clue]] | None = None
    for candidate in past.candidates if plain else ():
        if candidate.sort == "labels":
            following = [clue for clue in plain if _mix_explains(candidate.key, clue, past)]
            best = (candidate.key, following) if len(following) > (len(best[1]) if best else 0) else best
    if best is None or not (contrast := past.contrast(best[0])) or not contrast.values:
        return clues
    key, following = best
    own = [clue for clue in clues if clue.finding.columns == (key.column,) and clue.finding.kind != "nulls"]
    if not all(map(_may_follow_from_mix, own)):
        return clues
    value, share = max(contrast.values.items(), key=lambda item: abs(item[1].after - item[1].before))
    label = quoted(contrast.texts.get(value)) or "one value"
    sentence = (
        f"{visible(key.column)}: the mix moved, and the share of {label} went from "
        f"{percent(share.before)} to {percent(share.after)}"
    )
    finding = Finding("labels", (key.column,), sentence=sentence, signal=(own or following)[0].finding.signal)
    how = f"changed only with the mix, and not within any {visible(key.column)}"
    one = replace(absorbing(finding, [clue.finding for clue in following], how), suspects=())
    return replacing(clues, [*own, *following], Clue(one, abs(share.after - share.before)))


def _may_follow_from_mix(clue: Clue) -> bool:
    """Other rows of the usual sorts bring no cells that are foreign."""
    finding = clue.finding
    if finding.kind in ("duplicates", "stale", "schema") or finding.segment or not finding.change:
        return False
    if finding.kind == "volume":
        return finding.change.after < finding.change.before
    return not finding.suspects or (finding.kind != "nulls" and not _is_foreign(clue))


def _is_foreign(clue: Clue) -> bool:
    return clue.lead is None or clue.lead.share.before <= _GONE_PART * clue.lead.share.after


def _gone_values(past: Past) -> Iterator[_Gone]:
    for rank, candidate in enumerate(past.candidates):
        if candidate.sort != "times" and (contrast := past.contrast(candidate.key)):
            for value in contrast.steady:
                before, after = contrast.values[value]
                if (
                    after <= _GONE_PART * before
                    and before * contrast.present * contrast.rows >= _FEWEST_EXPECTED
                ):
                    yield _Gone(contrast, value, rank)


def _is_noticed(gone: _Gone, plain: list[Clue], clues: list[Clue]) -> bool:
    """Whether it accounts for a finding, and did not merely turn into something else or go with many more."""
    own = [clue for clue in clues if clue.finding.columns == (gone.contrast.key.column,)]
    if not all(map(_may_follow_from_mix, own)):
        return False
    losses = [clue for clue in plain if clue.finding.kind == "volume"]
    return all(_follows_from(gone.share, clue) for clue in losses) and any(
        _follows_from(gone.share, clue) for clue in own + losses
    )


def _follows_from(lost: float, clue: Clue) -> bool:
    return clue.share <= _ACCOUNTS_FOR * lost + (_ROWS_VARY if clue.finding.kind == "volume" else 0)


def _shown(gone: _Gone) -> str | float:
    text = gone.contrast.texts.get(gone.value)
    if text is None or gone.contrast.holds == "labels":
        return HIDDEN if text is None else text
    return int(float(text)) if float(text).is_integer() else float(text)


def _mix_explains(segments: ChannelKey, clue: Clue, past: Past) -> bool:
    assert clue.lead
    pair = Pair(segments, past.layout.by_name[clue.finding.columns[0]].channels[0].key)
    if pair.first == pair.second or _is_foreign(clue) or (usual := past.table(pair)) is None:
        return False
    today = past.batch.table(pair) / past.batch.rows
    expected = today.sum(axis=1, keepdims=True) * usual / np.maximum(usual.sum(axis=1, keepdims=True), 1)
    usual = usual / usual.sum()
    moved = _variation(today.sum(axis=0), usual.sum(axis=0))
    by_chance = _BY_CHANCE * np.sqrt(expected).sum() / np.sqrt(past.batch.rows)
    return (
        _variation(today.sum(axis=0), expected.sum(axis=0)) <= _UNEXPLAINED_PART * moved
        and _variation(today, expected) <= _UNEXPLAINED_PART * moved + by_chance
    )


def _variation(first: Floats, second: Floats) -> float:
    return float(np.abs(first - second).sum() / 2)
