"""Sets rows aside, fits a layout on them, and summarises the rest. Drift and independence both start here."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pandas as pd

from dc_dask.checks.layout import Layout
from dc_dask.checks.pairing import lay_out, link_nulls
from dc_dask.checks.summary import Summary
from dc_dask.measures.kinds import KINDS, Draw, fit_encoders
from dc_dask.scanning.batches import batch_labels, by_batch
from dc_dask.scanning.sampling import sample_scan
from dc_dask.scanning.scans import Scan, Steps
from dc_dask.sources.names import require_columns
from dc_dask.stats.errors import InsufficientDataError

MAX_COLUMNS = 5000
FEWEST_ROWS = 20
MOST_ASIDE = 10_000
_SAMPLE_ROWS = 27_000  # holds any table whose tested rows are few enough to be kept
_SAMPLE_CELLS = 5_000_000


@dataclass(frozen=True)
class Fitted:
    layout: Layout
    tested: Summary
    aside: Summary
    batches: dict[str, Summary]

    @property
    def table_rows(self) -> int:
        return self.tested.rows + self.aside.rows


def rows_aside(table_rows: int) -> int:
    return min(MOST_ASIDE, table_rows // 4)


def read_types(types: Mapping[str, str] | None, available: Sequence[Hashable]) -> dict[str, str]:
    if not isinstance(types, Mapping | None):
        raise TypeError(
            f"`types` must map column names to kinds, such as {{'zip': 'category'}}, not {types!r}."
        )
    kinds = {}
    for name, kind in (types or {}).items():
        if kind not in KINDS:
            raise ValueError(
                f"`types` gives {name!r} the unknown kind {kind!r}. Use one of {', '.join(KINDS)}."
            )
        kinds[str(*require_columns([name], available, "types"))] = kind
    return kinds


def fit_steps(
    names: dict[str, Hashable],
    kinds: dict[str, str],
    seed: int,
    *,
    x: set[str] | None = None,
    batch_by: Hashable | None = None,
    period: str = "D",
) -> Steps[Fitted | None]:
    """The scans that fit a table; None if it is empty. `x` is as in `lay_out`."""
    if len(names) > MAX_COLUMNS:
        raise ValueError(
            f"The table has {len(names):,} columns; the limit is {MAX_COLUMNS:,}. Choose some of them."
        )
    columns = list(dict.fromkeys([*names.values(), *([] if batch_by is None else [batch_by])]))
    sample = yield sample_scan(columns, int(np.clip(_SAMPLE_CELLS // len(columns), 2000, _SAMPLE_ROWS)), seed)
    if not sample.table_rows:
        return None
    if sample.table_rows < FEWEST_ROWS:
        raise InsufficientDataError(
            f"The table has {sample.table_rows} rows; at least {FEWEST_ROWS} are needed."
        )

    rows = sample.shuffled()
    draw = Draw(min(rows_aside(sample.table_rows), len(rows)), sample.table_rows)
    if batch_by is not None:
        draw = replace(draw, batches=pd.factorize(batch_labels(rows[batch_by], period))[0])
    rng = np.random.default_rng(seed)
    encoders = fit_encoders({name: rows[own] for name, own in names.items()}, draw, kinds, rng)
    if x is not None and (unfit := [encoder for encoder in encoders if encoder.watched != "values"]):
        raise ValueError(
            f"Column {unfit[0].name!r} is {unfit[0].why}, so its independence can't be judged. "
            "Leave it out, or give it the kind 'number' or 'category' with `types`."
        )
    aside = rows.iloc[: draw.aside]
    layout = lay_out(encoders, names, aside, x)
    if batch_by is not None:
        layout = link_nulls(layout, names, aside)
    set_aside = layout.summarize(names, aside, keep_rows=False)
    if batch_by is None and len(rows) == sample.table_rows:
        return Fitted(layout, layout.summarize(names, rows.iloc[draw.aside :], keep_rows=None), set_aside, {})

    # The rows set aside are subtracted, not skipped: a second read may bring the rows in another order.
    scan = Scan(columns, partial(layout.summarize, names, keep_rows=False), operator.add)
    past = {} if batch_by is None else (yield by_batch(scan, batch_by, period))
    whole = reduce(operator.add, past.values()) if past else (yield scan)
    tested = whole.without(set_aside)
    if (
        whole.rows != sample.table_rows
        or np.minimum(tested.counts, 0).sum(axis=1).min() < -0.01 * draw.aside - 2
    ):
        raise ValueError("The table changed between two reads of it. Persist it, or save it first.")
    # Rounding can put a vector on the other side of a cut in another block.
    tested = replace(tested, counts=np.maximum(tested.counts, 0), pairs=np.maximum(tested.pairs, 0))
    return Fitted(layout, tested, set_aside, past)
