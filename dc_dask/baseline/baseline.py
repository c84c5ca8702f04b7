"""What later batches are compared with."""

import hashlib
import os
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import pandas as pd

from dc_dask.baseline import format_1, storage
from dc_dask.baseline.contents import Contents, Past
from dc_dask.baseline.fitting import drift_steps, require_readable, too_few_rows
from dc_dask.baseline.learning import fit_window
from dc_dask.measures.choices import Choices, Watched
from dc_dask.report.sentences import joined, watched_note
from dc_dask.report.text import visible
from dc_dask.scanning.batches import Batching
from dc_dask.scanning.executor import run_job
from dc_dask.scanning.periods import period_code
from dc_dask.scanning.scans import Scan
from dc_dask.signals.broken import Allowance, allowances_of
from dc_dask.signals.settings import read_seed
from dc_dask.signals.window import PastBatch, Window
from dc_dask.sources.names import Names, listed, require_columns
from dc_dask.sources.opening import open_source
from dc_dask.sources.source import Source
from dc_dask.sources.urls import redact
from dc_dask.summaries import keys
from dc_dask.summaries.delegates import cluster_column, deferred, delegates_note
from dc_dask.summaries.encoding import decode, encode
from dc_dask.summaries.profile import Profile
from dc_dask.summaries.summarizing import Summarizer
from dc_dask.summaries.summary import Summary

SHORT_HISTORY = 30
_UNUSUAL_DESCRIBED = 10


class Baseline:
    """What a reference table, or its past batches, showed of good data."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    @classmethod
    def fit(
        cls,
        reference: Any,
        *,
        columns: Names = None,
        ignore: Names = None,
        types: Mapping[str, str] | None = None,
        key: Names = None,
        private: Names | bool = None,
        segment_by: Names = None,
        batch_by: Hashable | None = None,
        period: str = "D",
        groups: Hashable | None = None,
        seed: int | None = 0,
        encoding: str | None = None,
        progress: bool = False,
    ) -> Self:
        """Learn a reference table, in at most two reads. On a cluster, its rows are counted first.

        `columns` and `ignore` choose what is watched, and `types` overrides a column's inferred kind. `key`
        identifies a row, for duplicates. No cell or label of a `private` column is stored or shown.
        Each segment of the rows that share their values of `segment_by` is also judged by itself.
        `batch_by` names the column that tells past batches apart (a time is cut by `period`), from which
        the baseline learns how much good batches vary. Without it, `groups` may name a column that tells
        clusters of rows apart: one row of each is then checked.
        """
        choices, code, seed = (
            Choices(columns, ignore, types, key, private, segment_by),
            period_code(period),
            read_seed(seed),
        )
        clusters = listed(cluster_column(groups))
        if clusters and batch_by is not None:
            raise ValueError(
                "Give `groups` or `batch_by`, not both: past batches show how much clusters vary."
            )
        source = open_source(
            reference, wanted=[*choices.named, *listed(batch_by), *clusters], encoding=encoding
        )
        watched = Watched.of(choices, source.columns)
        if batch_by is None:
            own = next(iter(require_columns(clusters, source.columns, "groups")), None)
            return cls(_fit_reference(source, watched, own, seed, progress))
        (marker,) = require_columns([batch_by], source.columns, "batch_by")
        return cls(fit_window(source, watched, Batching(marker, code), seed, progress))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved baseline from a path or any fsspec URL."""
        version, document = storage.read(path)
        try:
            baseline = cls(format_1.migrate(document) if version == 1 else decode(document, Contents))
            _require_consistent(baseline.contents)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise ValueError(f"The baseline {redact(os.fspath(path))} is damaged: {error}") from error
        baseline.digest = baseline.contents.digest or hashlib.sha256(document).hexdigest()
        return baseline

    @classmethod
    def coerce(cls, baseline: Any, *, seed: int | None = 0, encoding: str | None = None) -> Baseline:
        """The baseline itself, the one saved at a path, or one fitted on a table."""
        if not cls.is_fitted(baseline):
            return cls.fit(baseline, seed=seed, encoding=encoding)
        return baseline if isinstance(baseline, Baseline) else cls.load(baseline)

    @staticmethod
    def is_fitted(baseline: Any) -> bool:
        """Whether this is a baseline or the path of one, and not a table."""
        return isinstance(baseline, Baseline) or (
            isinstance(baseline, str | os.PathLike) and storage.holds_baseline(baseline)
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write to a path or any fsspec URL. A reader sees the old file or the new one, never a part."""
        storage.write(path, encode(self.contents))

    def scan(self, columns: Iterable[Hashable], *, fingerprint: bool = False) -> Scan[Summary]:
        """How to summarise a batch that has these columns, for `decide_drift`."""
        reference = self.contents.reference
        keep_rows = reference is not None and keys.KEPT_ROWS in reference.tested
        summarizer = Summarizer.of_table(
            self.contents.layout, columns, baseline=self.digest, keep_rows=keep_rows, fingerprint=fingerprint
        )
        if reference and reference.groups is not None and not summarizer.heading.missing:
            return deferred(summarizer.scan(), summarizer.names[reference.groups], fingerprint=fingerprint)
        return summarizer.scan()

    @property
    def rows(self) -> int:
        return self.contents.rows

    @property
    def columns(self) -> list[str]:
        return list(self.contents.layout.columns)

    @property
    def allowances(self) -> pd.DataFrame:
        """One row a signal, widest first: the share that it lets change, and the most that one batch did."""
        contents, rows = self.contents, []
        if contents.window and contents.past:
            rows = list(allowances_of(contents.layout, contents.window))
        elif contents.reference and contents.past:
            rows = [
                Allowance(name, most.columns, contents.reference.allowances[name], most.share, most.batch)
                for name, most in contents.past.reached.items()
            ]
        frame = pd.DataFrame(rows, columns=Allowance._fields)
        return frame.sort_values("allowance", ascending=False, kind="stable", ignore_index=True)

    @property
    def unusual_batches(self) -> list[str]:
        """Past batches that stand far outside the rest. `notes` says how."""
        return sorted(unusual.batch for unusual in self.contents.past.unusual) if self.contents.past else []

    @property
    def notes(self) -> list[str]:
        """What to know before relying on this baseline."""
        contents = self.contents
        notes = watched_note(contents.layout) + (_notes_on(contents.past) if contents.past else [])
        return notes + delegates_note(contents.reference.groups if contents.reference else None)

    def describe(self) -> pd.DataFrame:
        """One row for each column, and each field inside one: its kind, and how it is watched and why."""
        rows = [(each.name, each.kind, each.watched, each.why) for each in self.contents.layout.measures]
        return pd.DataFrame(rows, columns=["column", "kind", "watched", "why"])

    @cached_property
    def digest(self) -> str:
        """Identifies the contents, and survives saving and loading."""
        return self.contents.digest or hashlib.sha256(encode(self.contents)).hexdigest()

    def __repr__(self) -> str:
        past = self.contents.past
        batches = f", {len(past.batches):,} past {past.units}" if past else ""
        return f"<Baseline of {self.rows:,} rows, {len(self.columns):,} columns{batches}>"


def _fit_reference(
    source: Source, watched: Watched, groups: Hashable | None, seed: int, progress: bool
) -> Contents:
    fitted = run_job(source, lambda _: drift_steps(watched, groups, seed), progress=progress)
    if fitted is None:
        raise too_few_rows(0)
    layout, reference, whole = fitted
    require_readable(whole.bad_lines, whole.rows)
    # Repeats can't be counted row by row, so the whole reference is their one past batch.
    window = (
        Window([PastBatch("reference", None, 0, Profile.of(whole, layout))], None)
        if layout.identities or layout.segmenting
        else None
    )
    return Contents(layout, whole.rows, reference.compact(), window)


def _require_consistent(contents: Contents) -> None:
    layout, reference = contents.layout, contents.reference
    if reference is None:
        if not (contents.window and contents.window.batches):
            raise ValueError("it holds no rows")
        return
    needed = {*map(keys.levels, layout.channels), *map(keys.table, layout.pairs)}
    if not (
        needed <= reference.tested.keys() & reference.aside.keys()
        and 0 < reference.tested_rows <= reference.rows
    ):
        raise ValueError("its parts do not fit together")


def _notes_on(past: Past) -> list[str]:
    notes = []
    if len(past.batches) < SHORT_HISTORY:
        notes.append(
            f"The history is short: {len(past.batches)} past {past.units}. Expect needless alarms, and "
            f"missed faults, until it has {SHORT_HISTORY} or more and covers the seasons."
        )
    for unusual in past.unusual[:_UNUSUAL_DESCRIBED]:
        effect = (
            "It is left out of what is usual there"
            if unusual.left_out
            else "If it was broken, drop it and fit again"
        )
        batch = f"{past.unit} {visible(unusual.batch)}"
        notes.append(f"Past {batch} stands far outside the rest ({visible(unusual.how)}). {effect}.")
    if rest := [unusual.batch for unusual in past.unusual[_UNUSUAL_DESCRIBED:]]:
        notes.append(f"Also unusual: {joined(rest, 20)}.")
    return notes
