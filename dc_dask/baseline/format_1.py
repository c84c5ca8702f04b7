"""Migrates a baseline of format 1, whose JSON tags each record as {"$": [tag, fields]}."""

import hashlib
import json
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from dc_dask.baseline.contents import Contents, Past, Reached, Unusual
from dc_dask.cells.text import hash_texts, read_labels
from dc_dask.measures.channels import FIRST_RARE, ChannelKey, Event, LabelChannel, NumberChannel
from dc_dask.measures.former import FormerIdentifierMeasure, FormerLabelMeasure
from dc_dask.measures.layout import AnyMeasure, Layout, Pair
from dc_dask.measures.measure import PresenceMeasure
from dc_dask.measures.numbers import NumberMeasure
from dc_dask.measures.row_kernel import RowKernel
from dc_dask.measures.vectors import VectorMeasure
from dc_dask.report.text import percent
from dc_dask.signals.kernels import WHOLE_ROW
from dc_dask.signals.reference import Reference
from dc_dask.stats.tallies import FIRST_VALUE
from dc_dask.summaries import keys
from dc_dask.summaries.encoding import to_array
from dc_dask.summaries.profile import RANKS, Quantiles
from dc_dask.summaries.states import Counts, Histogram, KeptRows, Sum
from dc_dask.summaries.summarizing import LONGEST_LABEL

Record = Any

# The count signals in the order of their codes, with what each divided its evidence by.
_CAUTION = {"nulls": 2.0, "range": 2.0, "unseen": 3.0, "values": 3.0}


def migrate(document: bytes) -> Contents:
    old = SimpleNamespace(**json.loads(document, object_hook=_record))
    measures = [_measure(encoder) for encoder in old.layout.encoders]
    channels = [channel.key for measure in measures for channel in measure.channels]
    pairs = [Pair(channels[first], channels[second]) for first, second in old.layout.pairs]
    layout = Layout(
        measures,
        pairs,
        [
            RowKernel(
                [channels[at] for at in block.members], block.distances, block.landmarks, block.whitening
            )
            for block in old.layout.blocks
        ],
        [Pair(pairs[pair][side], pairs[pair][1 - side]) for pair, side in old.layout.null_links],
    )
    rows = old.reference.rows + old.aside.rows
    tested: dict[str, Any] = {**_sums(old.reference, layout), **_values(old, layout, rows)}
    if old.reference.groups is not None:
        tested[keys.KEPT_ROWS] = KeptRows(
            old.reference.groups[[channels.index(key) for key in layout.grouped]]
        )
    signals, past, allowances = _signals(layout), None, {}
    if old.history:
        allowances = dict(zip(signals, old.history.allowances.tolist(), strict=True))
        past = _past(old.history, signals)
    reference = Reference(rows, old.reference.rows, tested, _sums(old.aside, layout), allowances, _CAUTION)
    return Contents(layout, rows, reference, past=past, digest=hashlib.sha256(document).hexdigest())


def _record(mapping: dict[str, Any]) -> Any:
    # A column or label called "$" maps to a count or a mapping, never to a list.
    if not isinstance(mapping.get("$"), list):
        return mapping
    tag, *parts = mapping["$"]
    return to_array(*parts) if tag == "array" else SimpleNamespace(tag=tag, **parts[0])


def _measure(encoder: Record) -> AnyMeasure:
    channels = [_channel(encoder, channel) for channel in encoder.channels]
    common: dict[str, Any] = {
        "name": encoder.name,
        "kind": encoder.kind,
        "why": encoder.why,
        "channels": channels,
    }
    match encoder.tag:
        case "presence":
            return PresenceMeasure(**common)
        case "number":
            return NumberMeasure(
                **common, comma=encoder.comma, dates=encoder.dates, day_first=encoder.day_first
            )
        case "identifier":
            return FormerIdentifierMeasure(**common, counter=encoder.counter)
        case "category":
            aspects = [channel.key.aspect for channel in channels[1 + encoder.prose :]]
            whole = [label for label in encoder.labels if len(label) < LONGEST_LABEL]
            respelled = read_labels(pa.array(whole, pa.large_string())).texts.to_pylist()
            return FormerLabelMeasure(
                **common,
                scores=dict(zip(aspects, encoder.scores, strict=True)),
                stored={
                    new: old for new, old in zip(respelled, dict.fromkeys(whole), strict=True) if new != old
                },
                twins=len(set(respelled)) < len(respelled),
            )
        case "vector":
            arrays = ("centre", "components", "landmarks", "directions", "floors")
            return VectorMeasure(**common, **{name: getattr(encoder, name) for name in arrays})
    raise ValueError(f"it holds an unknown record, {encoder.tag!r}")


def _channel(encoder: Record, channel: Record) -> NumberChannel | LabelChannel:
    events: dict[str, list[Event]] = {}
    for code, first, stop, inverted in channel.events.tolist():
        if code:  # every column's nulls are watched alike
            events.setdefault(list(_CAUTION)[code], []).append(Event(first, stop, bool(inverted)))
    common = {name: getattr(channel, name) for name in ("places", "groups", "has_kernel", "paired")}
    common |= {"key": ChannelKey(encoder.name, channel.measure), "events": events}
    if encoder.tag == "category" and not channel.ordered:
        return LabelChannel(**common, known=encoder.known, levels=encoder.levels)
    return NumberChannel(**common, edges=channel.edges, holds="amounts" if channel.ordered else "presence")


def _sums(summary: Record, layout: Layout) -> dict[str, Sum]:
    sums = {
        keys.levels(key): Sum(counts) for key, counts in zip(layout.channels, summary.counts, strict=True)
    }
    sums |= {keys.table(pair): Sum(table) for pair, table in zip(layout.pairs, summary.pairs, strict=True)}
    return sums | {keys.MOMENTS: Sum(summary.moments)} if layout.blocks else sums


def _values(old: Record, layout: Layout, rows: int) -> dict[str, Counts | Quantiles]:
    """Each channel's quantiles or labels, which only sentences use."""
    values: dict[str, Counts | Quantiles] = {}
    encoders = {encoder.name: encoder for encoder in old.layout.encoders}
    levels = old.reference.counts.astype(np.int64) + old.aside.counts
    spans = np.minimum(old.reference.spans, old.aside.spans)
    for (key, channel), counts, span in zip(layout.channels.items(), levels, spans, strict=True):
        if isinstance(channel, LabelChannel):
            unnamed = old.reference.unnamed.get(key.column, {})
            values[keys.counts(key)] = _labels(channel, encoders[key.column].labels, unnamed, counts).shown(
                rows
            )
        elif (filled := np.isfinite(span[:, 0]) & (counts > 0)).any():
            histogram = Histogram(span[filled, 0], -span[filled, 1], counts[filled])
            middles = np.array([histogram.quantile(rank) for rank in RANKS])
            values[keys.quantiles(key)] = Quantiles(middles, middles)
    return values


def _labels(channel: LabelChannel, named: list[str], unnamed: dict[str, int], levels: Any) -> Counts:
    own = np.flatnonzero(channel.levels < FIRST_RARE)
    texts = [*(named[level - FIRST_VALUE] for level in channel.levels[own]), *unnamed]
    hashes = np.r_[channel.known[own], hash_texts(pa.array(list(unnamed), pa.large_string()))]
    counts = np.r_[levels[channel.levels[own]], np.array(list(unnamed.values()), np.int64)]
    order = np.argsort(hashes)
    total = int(levels[FIRST_VALUE:].sum())
    return Counts(hashes[order], counts[order], total, dict(zip(hashes.tolist(), texts, strict=True)))


def _signals(layout: Layout) -> dict[str, list[str]]:
    """The names and columns of the signals, in the order in which format 1 lists their allowances."""
    signals = {}
    for measure in layout.measures:
        signals[f"{measure.channels[0].key}: nulls"] = [measure.name]
        signals |= {
            f"{channel.key}: {name}": [measure.name]
            for channel in measure.channels
            for name in channel.events
        }
    for own, partner in layout.null_links:
        signals[f"{own}: nulls where {partner.column} has a value"] = [own.column]
    signals |= {
        f"{key}: distribution": [key.column] for key, channel in layout.channels.items() if channel.has_kernel
    }
    signals |= {str(pair): list(pair.columns) for pair in layout.pairs}
    for block in layout.blocks:
        signals[WHOLE_ROW] = list(dict.fromkeys(key.column for key in block.members))
    return signals


def _past(history: Record, signals: dict[str, list[str]]) -> Past:
    unusual = [
        Unusual(
            each.batch,
            f"{each.signal}: at least {percent(each.changed_share)} of rows changed",
            each.left_out,
        )
        for each in history.unusual
    ]
    reached = {
        name: Reached(columns, share, history.batches[batch] if share else None)
        for (name, columns), share, batch in zip(
            signals.items(), history.reached.tolist(), history.reached_by, strict=True
        )
    }
    return Past(history.unit, history.batches, unusual, reached)
