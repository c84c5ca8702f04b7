"""What happened to whole columns: two swapped, a constant factor or offset, or a label renamed."""

import itertools
import math
from dataclasses import replace

import numpy as np

from dc_dask.causes.contrasts import Contrast, Past
from dc_dask.causes.explained import Clue, absorbing, replacing, suspects_of
from dc_dask.causes.shifts import Shift, shift_of
from dc_dask.report.sentences import joined, quoted, worded
from dc_dask.signals.findings import Change
from dc_dask.summaries.criteria import IsAmong, IsPresent, Suspects
from dc_dask.summaries.profile import MEDIAN, RANKS

_BODY = (RANKS >= 0.05) & (RANKS <= 0.95)
_MOST_COMPARED = 50
# Swapped columns lie this far from their own past, on a scale of 0 to 1, and this much nearer the other's.
_FAR_FROM_OWN, _NEARER = 0.4, 2
# A label is gone, or new, at this part of its share on the other side.
_GONE_PART = 0.05
_SIMILAR_SHARES = 4
_FEW_VALUES = 50
_AS_MANY = 0.2
# A shift makes every row suspect if it takes this share of them out of the usual range.
_MOSTLY = 0.5


def with_swaps(clues: list[Clue], past: Past) -> list[Clue]:
    compared = [clue for clue in clues if clue.is_about_values][:_MOST_COMPARED]
    contrasts = {clue: found for clue in compared if (found := _own_contrast(clue, past))}
    strayed = {clue: _distance(contrast, contrast) for clue, contrast in contrasts.items()}
    for pair in itertools.combinations([clue for clue in strayed if strayed[clue] >= _FAR_FROM_OWN], 2):
        first, second = (contrasts[clue] for clue in pair)
        near = min(strayed[clue] for clue in pair) / _NEARER
        are_swapped = _distance(first, second) <= near and _distance(second, first) <= near
        if are_swapped and all(clue in clues for clue in pair):
            names = (first.key.column, second.key.column)
            sentence = f"{joined(names)} are swapped: each has the other's usual values"
            suspects = (Suspects(f"{joined(names)} are swapped", [IsPresent(first.key)]),)
            clues = replacing(
                clues, pair, pair[0].settled(columns=names, sentence=sentence, suspects=suspects)
            )
    return clues


def with_shifts(clues: list[Clue], past: Past) -> list[Clue]:
    alike: dict[Shift, list[Clue]] = {}
    for clue in clues:
        contrast = _own_contrast(clue, past)
        if contrast is None or contrast.usual is None or (today := contrast.today) is None:
            continue
        if _is_placeholder(clue, contrast):  # the bulk may have strayed by nature besides
            continue
        private = past.layout.by_name[contrast.key.column].private
        if shift := shift_of(contrast.usual, today, contrast.holds, private=private):
            shifted = _shifted(clue, contrast, shift, past)
            clues = replacing(clues, [clue], shifted)
            alike.setdefault(shift, []).append(shifted)
    for first, *others in alike.values():
        one = absorbing(first.finding, [each.finding for each in others], "changed alike")
        clues = replacing(clues, [first, *others], Clue(one, first.share))
    return clues


def with_repeats_joined(clues: list[Clue], past: Past) -> list[Clue]:
    """Rows that came twice repeat all of their identifiers."""
    if not (repeats := [clue for clue in clues if clue.finding.kind == "duplicates"]):
        return clues
    first, *rest = repeats
    others = [clue for clue in rest if math.isclose(clue.share, first.share, rel_tol=_AS_MANY)]
    one = absorbing(first.finding, [clue.finding for clue in others], "repeated as often")
    return replacing(clues, [first, *others], Clue(one, first.share))


def with_renames(clues: list[Clue], past: Past) -> list[Clue]:
    return [_renamed(clue, past) or clue for clue in clues]


def _is_placeholder(clue: Clue, contrast: Contrast) -> bool:
    is_varied = contrast.histogram is not None and len(contrast.histogram.counts) > _FEW_VALUES
    return bool(
        clue.lead
        and clue.lead.sort == "value"
        and not clue.lead.share.before
        and is_varied
        and clue.lead.share.after < _MOSTLY
    )


def _own_contrast(clue: Clue, past: Past) -> Contrast | None:
    if not clue.is_about_values:
        return None
    return past.contrast(past.layout.by_name[clue.finding.columns[0]].channels[0].key)


def _distance(now: Contrast, past: Contrast) -> float:
    """Between one channel's values today and another's usual ones, from 0 to 1."""
    if now.holds != past.holds:
        return 1.0
    if now.holds == "labels":
        shared = now.values.keys() & past.values.keys()
        overlap = sum(min(now.values[value].after, past.values[value].before) for value in shared)
        return 1 - overlap / max(sum(share.after for share in now.values.values()), 1e-9)
    if (today := now.today) is None or past.usual is None:
        return 1.0
    # Relative, since a column that varies from day to day has no fixed ranks.
    today, usual = today[_BODY], past.usual[_BODY]
    size = np.abs(today - usual).mean() + np.ptp(usual) / 4 + np.ptp(today) / 4
    return float(np.abs(today - usual).mean() / size) if size else 0.0


def _shifted(clue: Clue, contrast: Contrast, shift: Shift, past: Past) -> Clue:
    assert clue.lead
    finding, words, today = clue.finding, shift.words(contrast.holds), contrast.today
    assert finding.change
    if contrast.holds == "amounts" and not finding.change.says.startswith("median"):
        assert contrast.usual is not None
        assert today is not None
        change = Change("median {before} → {after}", contrast.usual[MEDIAN], today[MEDIAN], "number")
        finding = worded(replace(finding, kind="values", change=change, subject=contrast.key), past.layout)
    is_everywhere = clue.lead.is_sharp and clue.lead.share.after >= _MOSTLY * contrast.present
    suspects = suspects_of(clue.lead, f"is {words}", IsPresent(contrast.key)) if is_everywhere else ()
    return Clue(replace(finding, sentence=f"{finding.sentence} ({words})", suspects=suspects), clue.share)


def _renamed(clue: Clue, past: Past) -> Clue | None:
    contrast = _own_contrast(clue, past)
    if contrast is None or past.layout.by_name[contrast.key.column].kind != "category":
        return None
    assert clue.lead
    shares = contrast.values
    new = [
        value for value, share in shares.items() if share.after and share.before <= _GONE_PART * share.after
    ]
    newest = max(new, key=lambda value: shares[value].after, default=None)
    if newest is None or shares[newest].after < _MOSTLY * clue.lead.share.after:
        return None
    gone = [
        value
        for value, share in shares.items()
        if share.after <= _GONE_PART * share.before
        and 1 / _SIMILAR_SHARES <= share.before / shares[newest].after <= _SIMILAR_SHARES
    ]
    if len(gone) != 1:
        return None
    old, now = (quoted(contrast.texts.get(value)) for value in (gone[0], newest))
    words = f"{old} seems renamed to {now}" if old and now else "one label seems renamed to another"
    suspects = suspects_of(clue.lead, "has a renamed label", IsAmong(contrast.key, [newest]))
    return clue.settled(sentence=f"{clue.finding.sentence} ({words})", suspects=suspects)
