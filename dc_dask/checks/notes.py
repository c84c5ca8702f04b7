"""Sentences about a baseline, and the small phrases that every explanation shares."""

import math
from collections.abc import Sequence

from dc_dask.checks.history import SHORT_HISTORY, History
from dc_dask.checks.layout import Layout
from dc_dask.report.text import percent, visible


def joined(phrases: Sequence[str], most: int = 4) -> str:
    shown = [visible(phrase) for phrase in phrases[: most if len(phrases) > most + 1 else None]]
    if len(shown) < len(phrases):
        shown.append(f"{len(phrases) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def at_least(share: float) -> str:
    """Rounded down, so that the claim stays true."""
    scale = 100 if share >= 0.1 else 1000 if share >= 0.01 else 10_000
    return f"at least {percent(math.floor(share * scale) / scale)}" if share >= 1e-4 else "a few"


def tolerated(share: float, rows: int | None) -> str:
    return f"tolerance {percent(share)}" if rows is None else f"robustness {rows:,}"


def unusable_batch(rows: int, missing: Sequence[str]) -> str | None:
    """Why a batch can't be checked at all, if so."""
    if not rows:
        return "The batch is empty: it has no rows."
    if missing:
        return f"The batch lacks the column{'s' * (len(missing) > 1)} {joined(missing, 10)}."
    return None


def baseline_notes(layout: Layout, history: History | None) -> list[str]:
    notes = []
    for watched in ("nulls", "nulls and length"):
        if names := [encoder.name for encoder in layout.encoders if encoder.watched == watched]:
            notes.append(f"Watched for {watched} only: {joined(names, 10)}.")
    if history is None:
        return notes
    if len(history.batches) < SHORT_HISTORY:
        notes.append(
            f"The history is short: {len(history.batches)} past {history.units}. Expect needless alarms "
            f"until it has {SHORT_HISTORY} or more and covers the seasons."
        )
    for unusual in history.unusual[:10]:
        effect = (
            "It does not widen that allowance"
            if unusual.left_out
            else "If it was broken, drop it and fit again"
        )
        notes.append(
            f"Past {history.unit} {visible(unusual.batch)} stands far outside the rest "
            f"({visible(unusual.signal)}: {percent(unusual.changed_share)} of rows, "
            f"against {percent(unusual.others_reached)}). {effect}."
        )
    if len(history.unusual) > 10:
        notes.append(f"Also unusual: {joined([unusual.batch for unusual in history.unusual[10:]], 20)}.")
    return notes
