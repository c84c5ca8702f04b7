"""The columns by which a batch could be cut into segments."""

from typing import Literal, NamedTuple

import numpy as np

from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.layout import Layout
from dc_dask.measures.measure import Measure
from dc_dask.summaries import keys
from dc_dask.summaries.summary import Summary

MOST_CANDIDATES = 60
# A column of numbers may hold codes if it has this few whole values.
_MOST_CODES = 1000
# Its commonest value must have this share of the rows, or there is no segment to speak of.
_SMALLEST_SEGMENT = 0.001


class Candidate(NamedTuple):
    key: ChannelKey
    sort: Literal["labels", "codes", "times"]
    values: int


def candidates_of(layout: Layout, batch: Summary) -> list[Candidate]:
    """In the order in which people would name them: labels before codes and times, and coarse before fine."""
    found = [each for measure in layout.measures if (each := _candidate(measure, batch))]
    chosen = layout.segmenting.columns if layout.segmenting else []
    order = ["labels", "codes", "times"]
    times = [each for each in found if each.sort == "times"][: MOST_CANDIDATES // 10]
    others = sorted(
        (each for each in found if each.sort != "times"),
        key=lambda each: (each.key.column not in chosen, order.index(each.sort), each.values),
    )
    return others[: MOST_CANDIDATES - len(times)] + times


def _candidate(measure: Measure, batch: Summary) -> Candidate | None:
    key, states = measure.channels[0].key, batch.states
    if measure.kind in ("category", "id") and (counts := states.get(keys.counts(key))) and len(counts.counts):
        is_common = counts.counts.max() >= max(2, _SMALLEST_SEGMENT * batch.rows)
        sort: Literal["labels", "codes"] = "labels" if measure.kind == "category" else "codes"
        return Candidate(key, sort, len(counts.counts)) if is_common else None
    if not (histogram := states.get(keys.histogram(key))) or not len(histogram.counts):
        return None
    if measure.kind == "time":
        return Candidate(key, "times", len(histogram.counts))
    is_few = measure.kind == "number" and len(histogram.counts) <= _MOST_CODES
    are_codes = is_few and (np.floor(histogram.lows) == histogram.highs).all()
    return Candidate(key, "codes", len(histogram.counts)) if are_codes else None
