"""Findings and notes in words."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.layout import Layout
from dc_dask.report.text import WRITERS, number, percent, shorten, visible
from dc_dask.signals.findings import BAD_LINES_SIGNAL, Change, Finding
from dc_dask.summaries.states import BadLines

_LONGEST_LABEL = 40
_OPTIONAL = re.compile(r"\[(.*?)\]")
_MORE_DIGITS = range(5, 16)


def worded(finding: Finding, layout: Layout) -> Finding:
    """The finding with its sentence."""
    text = change_text(finding, layout)
    if isinstance(finding.subject, ChannelKey):
        text = f"{visible(finding.subject.column)}: {text}"
    elif finding.kind == "relationship" and finding.columns:
        text = f"The relationship between {joined(finding.columns)} {text}"
    elif finding.columns:
        text = f"{joined(finding.columns)}: {text}"
    return replace(finding, sentence=text)


def change_text(finding: Finding, layout: Layout) -> str:
    """What changed, without the names of the columns."""
    change = finding.change
    assert change is not None
    says = _OPTIONAL.sub("" if change.value is None else r"\1", change.says)
    moved = "rose" if change.after > change.before else "fell"
    if shows_cells(finding, layout):
        write = _writer(change)
        text = says.format(
            before=write(change.before), after=write(change.after), moved=moved, value=_value(change)
        )
        if change.usual:
            band = _band(write, *change.usual)
            text += f"; {change.season} have {band}" if change.season else f"; expected {band}"
    else:
        text = says.partition("{before}")[0] + moved
    aspect = finding.subject.aspect if isinstance(finding.subject, ChannelKey) else ""
    return f"{visible(aspect)}: {text}" if aspect and aspect not in says else text


def shows_cells(finding: Finding, layout: Layout) -> bool:
    """False if the finding's numbers are those of a private column."""
    is_private = any(layout.by_name[name].private for name in finding.columns)
    return not (is_private and finding.change and finding.change.unit in ("number", "duration"))


def summary_of(findings: Sequence[Finding], most: int = 3) -> str:
    """The first few sentences, and the others' columns. Relationships are told only if nothing else is."""
    plain = [finding for finding in findings if finding.kind != "relationship"]
    if not plain:
        others = [" with ".join(finding.columns) for finding in findings[1:]]
        return findings[0].sentence + (f" (as did {joined(others, 2)})" if others else "")
    told = {name for finding in plain[:most] for name in finding.columns}
    rest = [name for finding in plain[most:] for name in finding.columns if name not in told]
    sentences = [finding.sentence for finding in plain[:most]]
    return ". ".join(sentences + ([f"Also {joined(list(dict.fromkeys(rest)), 7)}"] if rest else []))


def joined(phrases: Sequence[str], most: int = 4) -> str:
    shown = [visible(phrase) for phrase in phrases[: most if len(phrases) > most + 1 else None]]
    if len(shown) < len(phrases):
        shown.append(f"{len(phrases) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted(label: str | None) -> str:
    return "" if label is None else f"'{shorten(label, _LONGEST_LABEL)}'"


def at_least(share: float) -> str:
    """Rounded down, so that the claim stays true."""
    scale = 100 if share >= 0.1 else 1000 if share >= 0.01 else 10_000
    return f"at least {percent(math.floor(share * scale) / scale)}" if share >= 1e-4 else "a few"


def tolerated(share: float, rows: int | None) -> str:
    return f"tolerance {percent(share)}" if rows is None else f"robustness {rows:,}"


def empty_batch() -> Finding:
    return Finding("volume", sentence="The batch is empty: it has no rows", signal="rows")


def missing_columns(names: Sequence[str]) -> Finding:
    noun = "columns" if len(names) > 1 else "column"
    return Finding(
        "schema", tuple(names), sentence=f"The batch lacks the {noun} {joined(names, 10)}", signal="columns"
    )


def too_many_bad_lines(bad: BadLines, rows: int) -> Finding:
    sentence = (
        f"{bad.count:,} of {rows:,} lines could not be read, more than are tolerated: {visible(bad.first[0])}"
    )
    return Finding("format", sentence=sentence.rstrip("."), signal=BAD_LINES_SIGNAL)


def extra_note(names: Sequence[str], learns: bool) -> list[str]:
    words = "New, and watched from now on" if learns else "Not in the baseline, so ignored"
    return [f"{words}: {joined(names, 10)}."] if names else []


def bad_lines_note(bad: BadLines) -> list[str]:
    if not bad.count:
        return []
    lines = "; ".join(visible(line).rstrip(".") for line in bad.first)
    if bad.count == 1:
        return [f"One line could not be read, and counts as a bad row: {lines}."]
    return [f"{bad.count:,} lines could not be read, and count as bad rows. The first: {lines}."]


def watched_note(layout: Layout) -> list[str]:
    partly: dict[str, list[str]] = {}
    for measure in layout.measures:
        if measure.watched != "values" and not (layout.for_window and measure.watched != "nulls"):
            partly.setdefault(measure.watched, []).append(measure.name)
    return [f"Watched for {watched} only: {joined(names, 10)}." for watched, names in sorted(partly.items())]


def _writer(change: Change) -> Callable[[float], str]:
    """Numbers get as many digits as it takes for before and after to differ."""
    if change.unit != "number" or number(change.before) != number(change.after):
        return WRITERS[change.unit]
    writers = (f"{{:,.{digits}g}}".format for digits in _MORE_DIGITS)
    return next((write for write in writers if write(change.before) != write(change.after)), number)


def _band(write: Callable[[float], str], low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return f"at least {write(low)}" if low is not None else f"at most {write(high or 0)}"
    return " to ".join(dict.fromkeys([write(low), write(high)]))


def _value(change: Change) -> str:
    if change.value is None:
        return "one value"
    if isinstance(change.value, str):
        return quoted(change.value)
    return number(change.value)
