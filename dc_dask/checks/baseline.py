"""What later batches are compared with."""

import hashlib
import operator
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from dc_dask.cells.times import looks_like_date
from dc_dask.checks import storage
from dc_dask.checks.drift_signals import Family
from dc_dask.checks.fitting import fit_steps, read_types
from dc_dask.checks.history import History
from dc_dask.checks.layout import Layout
from dc_dask.checks.notes import baseline_notes
from dc_dask.checks.settings import read_seed
from dc_dask.checks.summary import Summary
from dc_dask.scanning.batches import period_word
from dc_dask.scanning.executor import run_job
from dc_dask.scanning.scans import Scan, Steps
from dc_dask.sources.names import Names, listed, match_columns, require_columns
from dc_dask.sources.opening import open_source
from dc_dask.sources.urls import redact
from dc_dask.stats.errors import InsufficientDataError


class Baseline:
    """Encoders fitted on a reference table, the sums of its rows, and what its past batches taught."""

    def __init__(self, layout: Layout, reference: Summary, aside: Summary, history: History | None) -> None:
        self.layout = layout
        self.reference = reference
        self.aside = aside
        self.rows = reference.rows + aside.rows
        self.history = history

    @classmethod
    def fit(
        cls,
        reference: Any,
        *,
        columns: Names = None,
        ignore: Names = None,
        types: Mapping[str, str] | None = None,
        batch_by: Hashable | None = None,
        period: str = "D",
        seed: int | None = 0,
        progress: bool = False,
    ) -> Self:
        """Learn a reference table, in at most two reads. On a cluster, its rows are counted first.

        `columns` and `ignore` choose what is watched, and `types` overrides a column's inferred kind.
        `batch_by` names the column that tells past batches apart (a time is cut by `period`), from which
        the baseline learns how much good batches vary.
        """
        unit = period_word(period)

        def job(available: Sequence[Hashable]) -> Steps[Self]:
            chosen = available if columns is None else require_columns(listed(columns), available, "columns")
            ignored = set(require_columns(listed(ignore), available, "ignore"))
            names = match_columns([name for name in chosen if name not in ignored], available)
            if not names:
                raise ValueError("The reference has no column to watch.")
            marker = None if batch_by is None else require_columns([batch_by], available, "batch_by")[0]
            kinds = read_types(types, available)
            fitted = yield from fit_steps(names, kinds, read_seed(seed), batch_by=marker, period=period)
            if fitted is None:
                raise InsufficientDataError("The reference has no rows.")
            baseline = cls(fitted.layout, fitted.tested, fitted.aside, None)
            if fitted.batches:
                dated = looks_like_date(list(fitted.batches)).any()
                baseline.history = History.learn(
                    baseline.family, fitted.batches, baseline.stretch, unit if dated else "batch"
                )
            return baseline

        return run_job(
            open_source(reference, wanted=[*listed(columns), *listed(batch_by)]), job, progress=progress
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved baseline from a path or any fsspec URL."""
        document = storage.read(path)
        try:
            baseline = cls(**storage.from_json(document))
            baseline._check_consistency()
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise ValueError(f"The baseline {redact(os.fspath(path))} is damaged: {error}") from error
        baseline.digest = hashlib.sha256(document).hexdigest()
        return baseline

    @classmethod
    def coerce(cls, baseline: Any, *, seed: int | None = 0) -> "Baseline":
        """The baseline itself, the one saved at a path, or one fitted on a table."""
        if isinstance(baseline, Baseline):
            return baseline
        if isinstance(baseline, str | os.PathLike) and storage.holds_baseline(baseline):
            return cls.load(baseline)
        return cls.fit(baseline, seed=seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write to a path or any fsspec URL. A reader sees the old file or the new one, never a part."""
        storage.write(path, self._document())

    def scan(self, columns: Iterable[Hashable], *, fingerprint: bool = False) -> Scan[Summary]:
        """How to summarise a batch that has these columns, for `decide_drift`."""
        available = list(columns)
        names = match_columns(self.columns, available)
        used = set(names.values())
        marks = {
            "baseline": self.digest,
            "missing": tuple(name for name in self.columns if name not in names),
            "extra": tuple(str(name) for name in available if name not in used),
        }
        layout = self.layout
        if marks["missing"]:  # the batch will fail, but its rows are still counted and fingerprinted
            layout = Layout(
                [encoder for encoder in layout.encoders if encoder.name in names], layout.pairs[:0], []
            )
        keep_rows = None if self.reference.groups is not None else False
        summarize = partial(layout.summarize, names, keep_rows=keep_rows, fingerprint=fingerprint)
        return Scan(list(names.values()), partial(_marked, summarize, marks), operator.add)

    @property
    def columns(self) -> list[str]:
        return [encoder.name for encoder in self.layout.encoders]

    @property
    def allowances(self) -> pd.DataFrame:
        """One row a signal, widest first: what is added to its tolerance, and the past batch that set it."""
        rows = []
        if history := self.history:
            rows = [
                (
                    slot.name,
                    list(slot.columns),
                    allowance,
                    reached,
                    history.batches[batch] if reached else None,
                )
                for slot, allowance, reached, batch in zip(
                    self.family.slots, history.allowances, history.reached, history.reached_by, strict=True
                )
            ]
        frame = pd.DataFrame(rows, columns=["signal", "columns", "allowance", "reached", "batch"])
        return frame.sort_values("allowance", ascending=False, kind="stable", ignore_index=True)

    @property
    def unusual_batches(self) -> list[str]:
        """Past batches that stand far outside the rest. `notes` says how."""
        return sorted(unusual.batch for unusual in self.history.unusual) if self.history else []

    @property
    def notes(self) -> list[str]:
        """What to know before relying on this baseline."""
        return baseline_notes(self.layout, self.history)

    def describe(self) -> pd.DataFrame:
        """One row a column: its kind, and how it is watched and why."""
        rows = [
            (encoder.name, encoder.kind, encoder.watched, encoder.why) for encoder in self.layout.encoders
        ]
        return pd.DataFrame(rows, columns=["column", "kind", "watched", "why"])

    @cached_property
    def digest(self) -> str:
        """Identifies the contents, and survives saving and loading."""
        return hashlib.sha256(self._document()).hexdigest()

    @cached_property
    def family(self) -> Family:
        return Family(self.layout, self.aside)

    @property
    def stretch(self) -> float:
        """Every bad row of the reference may lie among its tested rows, which are fewer by this factor."""
        return self.rows / self.reference.rows

    def __repr__(self) -> str:
        past = f", {len(self.history.batches):,} past {self.history.units}" if self.history else ""
        return f"<Baseline of {self.rows:,} rows, {len(self.columns):,} columns{past}>"

    def _document(self) -> bytes:
        return storage.to_json(
            {name: getattr(self, name) for name in ("layout", "reference", "aside", "history")}
        )

    def _check_consistency(self) -> None:
        empty = self.layout.summarize({}, pd.DataFrame(), keep_rows=False)
        shapes = [
            np.shape(getattr(summary, name)) == np.shape(getattr(empty, name))
            for summary in (self.reference, self.aside)
            for name in ("counts", "spans", "pairs", "moments")
        ]
        allowances = self.history is None or self.history.allowances.shape == (len(self.family.slots),)
        if not (all(shapes) and allowances and 0 < self.reference.rows <= self.rows):
            raise ValueError("its parts do not fit together")


def _marked(summarize: Any, marks: dict[str, Any], block: pd.DataFrame) -> Summary:
    return replace(summarize(block), **marks)
