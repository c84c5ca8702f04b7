"""One random row of each cluster, its *delegate*. Unlike rows of one cluster, delegates are independent."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from dc_dask.cells.text import hash_texts, is_null_word, read_labels, to_arrow
from dc_dask.scanning.scans import Scan, Steps
from dc_dask.sources.source import BAD_LINE
from dc_dask.stats.arrays import Hashes
from dc_dask.stats.tallies import scramble
from dc_dask.summaries.summary import Summary

# Of more clusters than fit in so many cells, those with the least hashes are kept.
MOST_CELLS = 10_000_000
FEWEST_KEPT, MOST_KEPT = 10_000, 500_000
_STATE = "delegates"


@dataclass(frozen=True)
class Delegates:
    """`rows` are indexed by their positions in the table, and `clusters` has the hash of each one's label."""

    rows: pd.DataFrame
    clusters: Hashes
    most: int

    @classmethod
    def of(cls, columns: list[Hashable], label: Hashable, block: pd.DataFrame) -> Delegates:
        """A row without a label is a cluster of its own."""
        labels = read_labels(to_arrow(block[label]))
        hashes = labels.spread(
            np.where(is_null_word(labels.texts), np.uint64(0), hash_texts(labels.texts)), np.uint64(0)
        )
        clusters = np.where(hashes == 0, scramble(_lots(block)), hashes)
        most = int(np.clip(MOST_CELLS // len(columns), FEWEST_KEPT, MOST_KEPT))
        return cls(block[[*columns, BAD_LINE] if BAD_LINE in block else columns], clusters, most)._elected()

    def merge(self, other: Delegates) -> Delegates:
        if not (len(self.rows) and len(other.rows)):  # an empty block may have other types
            return self if len(self.rows) else other
        clusters = np.concatenate([self.clusters, other.clusters])
        return Delegates(pd.concat([self.rows, other.rows]), clusters, self.most)._elected()

    def table(self) -> pd.DataFrame:
        return self.rows.sort_index().reset_index(drop=True)

    def _elected(self) -> Delegates:
        by_lot = np.argsort(_lots(self.rows))
        clusters, firsts = np.unique(self.clusters[by_lot], return_index=True)
        return Delegates(self.rows.take(by_lot[firsts[: self.most]]), clusters[: self.most], self.most)


@dataclass(frozen=True)
class _Pending:
    """The state of a batch whose delegates are known only once all its rows have been read."""

    delegates: Delegates
    summarize: Callable[[pd.DataFrame], Summary]

    def merge(self, other: _Pending) -> _Pending:
        return _Pending(self.delegates.merge(other.delegates), self.summarize)


def cluster_column(groups: Hashable | None) -> str | None:
    if not isinstance(groups, str | int | None):
        raise TypeError(f"`groups` must name the one column that tells clusters apart, not {groups!r:.80}.")
    return None if groups is None else str(groups)


def delegates_note(groups: str | None) -> list[str]:
    note = f"One random row of each cluster in {groups!r} is checked, so rows and tolerances count clusters."
    return [] if groups is None else [note]


def on_delegates[R](steps: Steps[R], columns: Sequence[Hashable], label: Hashable) -> Steps[R]:
    """The steps' result on the delegates of the clusters that the column `label` tells apart, in one read."""
    own = list(dict.fromkeys([*columns, label]))
    delegates = yield Scan(own, partial(Delegates.of, own, label), Delegates.merge, numbered=True)
    table, summary = delegates.table(), None
    while True:
        try:
            summary = steps.send(summary).summarize(table)
        except StopIteration as finished:
            return finished.value


def deferred(scan: Scan[Summary], label: Hashable, *, fingerprint: bool) -> Scan[Summary]:
    """A scan whose merged summary `settled` turns into that of the delegates. A `fingerprint` is of all."""
    summarize = partial(_defer, scan, label, fingerprint)
    return replace(scan, summarize=summarize, numbered=True, labels=frozenset())


def settled(summary: Summary) -> Summary:
    """The summary itself, unless its scan was `deferred`."""
    pending = summary.states.get(_STATE)
    return summary if pending is None else pending.summarize(pending.delegates.table())


def _defer(scan: Scan[Summary], label: Hashable, fingerprint: bool, block: pd.DataFrame) -> Summary:
    pending = _Pending(Delegates.of(list(scan.columns), label, block), scan.summarize)
    marked = scan.summarize(block if fingerprint else block.iloc[:0])
    return replace(marked, rows=len(block), states={_STATE: pending})


def _lots(rows: pd.DataFrame) -> Hashes:
    """They come from positions. Drawn from the cells, they would favour some values in large clusters."""
    return scramble(rows.index.to_numpy().astype(np.uint64) + np.uint64(1))
