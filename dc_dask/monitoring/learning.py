"""A monitor without a baseline: each batch is held against the good ones just before it."""

from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import msgspec

from dc_dask.baseline.learning import held_batches, kept_batches, profiled, profiles_of, without_broken
from dc_dask.checks.judging import Case, judge_case
from dc_dask.measures.choices import Choices
from dc_dask.measures.layout import Layout
from dc_dask.monitoring.arrivals import Arrival, Arrivals, SplitTable
from dc_dask.monitoring.history import History, Ledger, Period, Row
from dc_dask.monitoring.records import LEARNED, LEFT_OUT, causes_of, describe_verdict
from dc_dask.monitoring.schema import Compressed
from dc_dask.monitoring.setups import Setup
from dc_dask.scanning.periods import guess_period
from dc_dask.scanning.scans import Scan
from dc_dask.signals.forecasts import RECENT
from dc_dask.signals.settings import Settings
from dc_dask.signals.window import (
    HOURLY_WINDOW_BATCHES,
    WINDOW_BATCHES,
    PastBatch,
    Timeline,
    Window,
    window_size,
)
from dc_dask.summaries import keys
from dc_dask.summaries.encoding import decode, encode
from dc_dask.summaries.profile import Profile
from dc_dask.summaries.summarizing import Summarizer
from dc_dask.summaries.summary import Summary

LEARNING = Period("learning", 0, [])
_NOTHING = Layout([], for_window=True)
_NO_PROFILE = Profile(0, 0, {})
_POSITION = attrgetter("position")
# An empty batch may pass once this many were accepted, and then only if its season's size allows.
_FEWEST_EMPTY = 2
_CACHED_PROFILES = 2 * HOURLY_WINDOW_BATCHES


class Profiles:
    """A row's profile never changes, so it is fetched and decoded once."""

    def __init__(self) -> None:
        # With the fingerprint, since a history that is deleted and made anew uses its ids again.
        self._decoded: dict[tuple[int, str], Profile] = {}

    def batches_of(self, rows: list[Row], ledger: Ledger) -> list[PastBatch]:
        key_of = {row["id"]: (row["id"], row["fingerprint"]) for row in rows}
        known = self._decoded
        profiles = {key: known[key] for key in key_of.values() if key in known}
        unknown = [number for number, key in key_of.items() if key not in profiles]
        profiles |= {
            key_of[number]: decode(stored, Profile) for number, stored in ledger.profiles(unknown).items()
        }
        self._decoded = profiles if len(known) > _CACHED_PROFILES else known | profiles
        return [_past_batch(row, profiles[key_of[row["id"]]]) for row in rows]


class LearningStandard:
    period = LEARNING

    def __init__(self, choices: Choices, period: str | None, settings: Settings) -> None:
        self._choices, self._period, self._settings = choices, period, settings
        self._decoded: tuple[bytes | None, Setup] = (None, Setup())
        self._profiles = Profiles()

    def latest_layout(self, history: History) -> Layout:
        return self._stored_setup(history).layout or _NOTHING

    def columns(self, history: History) -> tuple[list[str], list[Hashable]]:
        setup = self._stored_setup(history)
        return setup.layout.columns if setup.layout else [], setup.choices.named

    def calendar(self, history: History) -> tuple[str | None, list[float]]:
        return self._stored_setup(history).period, []

    def read(
        self, arrivals: Arrivals, history: History, *, record: bool, learning: bool = False
    ) -> tuple[Iterator[dict[Any, Arrival]], Learner]:
        setup = self._fitted(arrivals, history, record)
        layout = setup.layout or _NOTHING
        settings = self._settings.for_layout(layout) if setup.layout else self._settings

        def scan_for(columns: Sequence[Hashable]) -> Scan[Summary]:
            return Summarizer.of_table(layout, columns, fingerprint=True).scan()

        most, learner = held_batches(layout), Learner(layout, setup.period, settings, self._profiles)
        if not learning:
            return arrivals.summarize(scan_for, most), learner
        most = min(most, max(kept_batches(layout), window_size(setup.period)))
        return iter([arrivals.latest(scan_for, most, partial(profiled, layout))]), learner

    def _stored_setup(self, history: History) -> Setup:
        return self._setup(history.setup(LEARNING.baseline))

    def _setup(self, stored: bytes | None) -> Setup:
        if stored != self._decoded[0]:
            self._decoded = (stored, decode(stored, Setup) if stored else Setup())
        return self._decoded[1].choosing(self._choices, self._period)

    def _fitted(self, arrivals: Arrivals, history: History, record: bool) -> Setup:
        """The stored setup, once it covers these batches. Of two writers at once, the first wins."""
        while True:
            stored = history.setup(LEARNING.baseline)
            with history.reading(LEARNING) as ledger:
                latest = self._profiles.batches_of(ledger.latest_good(), ledger)
            setup = self._setup(stored).fitted(arrivals, latest[0] if latest else None, self._settings.seed)
            if isinstance(arrivals, SplitTable) and setup.period is None and arrivals.is_dated:
                setup = setup.choosing(Choices(), arrivals.batching.period)
            if not record or (encoded := encode(setup)) == stored:
                return setup
            with history.recording(LEARNING) as ledger:
                if ledger.replace_setup(stored, encoded):
                    return setup


@dataclass(frozen=True)
class Learner:
    """Judges and learns batches that were summarised under one layout."""

    layout: Layout
    period: str | None
    settings: Settings
    profiles: Profiles

    def judge(self, summary: Summary, placed: Row, ledger: Ledger) -> Row:
        today = _placed_batch(placed, _NO_PROFILE)
        window = self._window(ledger, today)
        profile = Profile.of(summary, self.layout, [batch.profile for batch in window.batches])
        today = msgspec.structs.replace(today, profile=profile)
        timeline = Timeline(self.layout, window, today)
        past = timeline.window.batches
        here = [
            name for name in self.layout.by_name if self.layout.column_of(name) not in summary.heading.missing
        ]
        may_be_empty = sum(not batch.profile.rows and not batch.faults for batch in past) >= _FEWEST_EMPTY
        case = Case(
            layout=self.layout,
            summary=summary,
            reference=None,
            timeline=timeline if summary.rows or may_be_empty else None,
            reference_rows=sum(batch.profile.rows for batch in past),
            missing=[
                name for name in summary.heading.missing if summary.rows and self._is_usual(timeline, name)
            ],
            extra=[name for name in here if summary.rows and self._is_new(past, name)],
            learns=True,
        )
        return describe_verdict(judge_case(case, self.settings), None) | {"profile": encode(today.profile)}

    def learn(self, summaries: Sequence[tuple[Summary, Row]], ledger: Ledger) -> list[Row]:
        """The rows for batches that are taken on trust, apart from their gross faults."""
        profiles = profiles_of((summary for summary, _ in summaries), self.layout)
        fresh = [_placed_batch(placed, each) for (_, placed), each in zip(summaries, profiles, strict=True)]
        if not fresh:
            return []
        ids = {batch.id for batch in fresh}
        known = [
            each for each in self._window(ledger, max(fresh, key=_POSITION)).batches if each.id not in ids
        ]
        batches = sorted([*known, *fresh], key=_POSITION)
        with ThreadPoolExecutor() as pool:  # zlib frees the GIL, so it works while the rest goes on
            stored = pool.map(Compressed.of, map(encode, profiles))
            window, unusual = without_broken(self.layout, Window(batches, self._period_of(batches)))
        faults = {each.id: each.faults for each in window.batches}
        reasons = {each.batch: each.how for each in unusual}
        return [
            {
                "status": LEFT_OUT if batch.id in reasons else LEARNED,
                "reason": f"Left out as broken. {reasons[batch.id]}." if batch.id in reasons else "Learned.",
                "faults": [{"kind": kind, "columns": columns} for kind, columns in faults[batch.id]],
                "profile": profile,
            }
            for batch, profile in zip(fresh, stored, strict=True)
        ]

    def _window(self, ledger: Ledger, today: PastBatch) -> Window:
        rows = ledger.before(today.position, today.id, window_size(self.period))
        batches = self.profiles.batches_of(rows, ledger)
        period = self._period_of([*batches, today])
        # Batches that turn out to be hourly need a longer window.
        if window_size(period) > window_size(self.period) and len(rows) >= WINDOW_BATCHES:
            rows = ledger.before(today.position, today.id, window_size(period))
            batches = self.profiles.batches_of(rows, ledger)
        return Window(batches, period, rolls=True)

    def _period_of(self, batches: list[PastBatch]) -> str | None:
        return self.period or guess_period([batch.time for batch in batches if batch.time is not None])

    def _is_usual(self, timeline: Timeline, name: str) -> bool:
        """Whether most of the last few good batches had the column."""
        places = [at for at in timeline.spells("schema", (name,))[-1][:-1] if timeline.rows[at]][-RECENT:]
        return 2 * sum(self._has(timeline.batches[at], name) for at in places) > len(places)

    def _is_new(self, past: list[PastBatch], name: str) -> bool:
        return any(batch.profile.rows for batch in past) and not any(
            self._has(batch, name) for batch in reversed(past)
        )

    def _has(self, batch: PastBatch, name: str) -> bool:
        return keys.cells(self.layout.by_name[name].channels[0].key) in batch.profile.states


def _past_batch(row: Row, profile: Profile) -> PastBatch:
    causes, is_accepted = causes_of(row), row["accepted_at"] is not None
    return PastBatch(
        row["batch_id"],
        row["batch_time"],
        row["position"],
        profile,
        faults=[] if is_accepted else causes,
        odd=causes if is_accepted and not row["lasting"] else [],
        renews=causes if row["lasting"] else [],
    )


def _placed_batch(placed: Row, profile: Profile) -> PastBatch:
    return PastBatch(placed["batch_id"], placed["batch_time"], placed["position"], profile)
