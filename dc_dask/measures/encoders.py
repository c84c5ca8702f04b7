"""One encoder for each kind of column. It is fitted on rows set aside, and measures any later rows alike."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dc_dask.cells.numbers import numbers_in, read_numbers, settle_comma
from dc_dask.cells.text import Labels, hash_texts, is_null_word, is_text, matches, read_labels, to_arrow
from dc_dask.cells.times import is_timestamp, looks_like_date, puts_day_first, read_times
from dc_dask.cells.vectors import read_vectors, vector_width
from dc_dask.measures.channels import (
    BUCKETS,
    FIRST_RARE,
    FIRST_UNSEEN,
    NAMED_LABELS,
    Channel,
    label_channel,
    number_channel,
    presence_channel,
)
from dc_dask.stats.tallies import FIRST_VALUE, GROUPS, NULL, hash_bytes

KEPT_UNNAMED_LABELS = 100
LONGEST_LABEL = 80


@dataclass(frozen=True)
class Measured:
    """For each channel, levels (uint8) or numbers still to be binned; and the commonest unnamed labels."""

    channels: list[NDArray[Any]]
    unnamed: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Encoder:
    """Watches a column for nulls only. Subclasses watch its values too."""

    name: str
    kind: str
    why: str
    channels: list[Channel]

    @property
    def watched(self) -> str:
        return "nulls"

    def measure(self, column: pd.Series) -> Measured:
        array = to_arrow(column)
        present = column.notna().to_numpy()
        if is_text(array.type) or pa.types.is_dictionary(array.type):
            texts = array.cast(pa.large_string())
            present = present & ~is_null_word(pc.utf8_trim_whitespace(texts))
            if self.kind in ("time", "id"):  # text without a digit is neither
                return Measured([(present * (1 + matches(texts, r"\d"))).astype(np.uint8)])
        return Measured([(present * FIRST_VALUE).astype(np.uint8)])

    def hashes(self, column: pd.Series) -> NDArray[np.uint64]:
        """A hash of each cell that does not depend on how it is stored."""
        array = to_arrow(column)
        if self.kind == "time" and is_text(array.type):
            parsed = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
            if parsed.count() == column.count():
                column = parsed
        numbers = read_numbers(column)
        return (
            np.where(np.isinf(numbers), _label_hashes(array), _bits(numbers))
            if np.isinf(numbers).any()
            else _bits(numbers)
        )

    @property
    def can_align(self) -> bool:
        """Whether the column has more labels or dimensions than its channels can show in a pair."""
        return False

    def aligned(self, column: pd.Series, target: NDArray[np.float64], measure: str) -> Self:
        """This encoder with one more channel, which orders its cells by how they go with `target`."""
        return self


def presence_encoder(name: str, kind: str, why: str) -> Encoder:
    return Encoder(name, kind, why, [presence_channel()])


@dataclass(frozen=True)
class NumberEncoder(Encoder):
    dates: bool
    day_first: bool | None
    comma: bool | None

    @classmethod
    def fit(cls, name: str, why: str, column: pd.Series) -> Self:
        array = to_arrow(column)
        dates = is_timestamp(array.type) or (
            is_text(array.type) and looks_like_date(array).sum() > column.count() / 2
        )
        day_first = puts_day_first(array.to_pandas(), name) if dates and is_text(array.type) else None
        blank = cls(name, "number", why, [], bool(dates), day_first, settle_comma(column))
        return replace(blank, channels=[number_channel(blank.measure(column).channels[0])])

    @property
    def watched(self) -> str:
        return "values"

    def measure(self, column: pd.Series) -> Measured:
        numbers = read_numbers(column, self.comma)
        if (
            self.dates
            and np.isinf(numbers).any()
            and (times := read_times(column, self.day_first)) is not None
        ):
            numbers = np.where(times.isna(), numbers, read_numbers(times))
        return Measured([numbers])


@dataclass(frozen=True)
class IdentifierEncoder(Encoder):
    """Watches the length of text that never repeats. In `order-1041`, the counter's digits are left out."""

    counter: bool

    @classmethod
    def fit(cls, name: str, why: str, column: pd.Series) -> Self:
        texts = read_labels(to_arrow(column)).texts
        blank = cls(name, "id", why, [], len(_stems(texts).unique()) <= len(texts) / 4)
        return replace(
            blank, channels=[number_channel(blank.measure(column).channels[0], "length", paired=False)]
        )

    @property
    def watched(self) -> str:
        return "nulls and length"

    def measure(self, column: pd.Series) -> Measured:
        array = to_arrow(column)
        if not is_text(array.type):
            labels = read_labels(array)
            array = labels.texts.take(pa.array(labels.indices, mask=labels.indices == len(labels.texts)))
        texts = pc.utf8_trim_whitespace(array)
        return Measured([_lengths(texts, _stems(texts) if self.counter else None)])

    def hashes(self, column: pd.Series) -> NDArray[np.uint64]:
        return _label_hashes(to_arrow(column))


@dataclass(frozen=True)
class CategoryEncoder(Encoder):
    """Knows labels by their hashes. Only the commonest, which have levels of their own, keep their text."""

    labels: list[str]
    known: NDArray[np.uint64]
    levels: NDArray[np.uint8]
    scores: list[NDArray[np.float64]]
    prose: bool

    @classmethod
    def fit(
        cls, name: str, why: str, column: pd.Series, batches: NDArray[np.integer] | None, null_words: set[str]
    ) -> Self:
        labels = read_labels(to_arrow(column))
        nulls = pc.is_in(labels.texts, pa.array(["", *null_words], pa.large_string()))
        rows = np.flatnonzero(~labels.spread(nulls, True))
        hashes = hash_texts(labels.texts)[labels.indices[rows]]
        known, firsts, inverse, counts = np.unique(
            hashes, return_index=True, return_inverse=True, return_counts=True
        )
        many = len(known) > GROUPS - FIRST_VALUE
        if batches is not None and len(known) > NAMED_LABELS and np.ptp(batches):
            # Labels that live for one batch, such as visits, must be as unseen in the past as later on.
            recurs = np.bincount(inverse, batches[rows] != batches[rows][firsts][inverse]) > 0
            known, firsts, counts = known[recurs], firsts[recurs], counts[recurs]
        named = np.argsort(-counts, kind="stable")[:NAMED_LABELS]
        levels = (FIRST_RARE + known % BUCKETS).astype(np.uint8)
        levels[named] = FIRST_VALUE + np.arange(len(named))
        texts = _shortened(labels.texts.take(labels.indices[rows[firsts[named]]]))
        channels = [label_channel(counts[named], many=many)]
        # Most free text is unseen in every batch, so its labels would say nothing if it were cut short.
        prose = (
            len(known) > NAMED_LABELS
            and np.mean(counts == 1) > 0.5
            and matches(labels.texts, " ").mean() > 0.5
        )
        if prose:
            channels.append(
                number_channel(labels.spread(_lengths(labels.texts), np.nan), "length", paired=False)
            )
        return cls(name, "category", why, channels, texts, known, levels, [], bool(prose))

    @property
    def watched(self) -> str:
        return "values"

    def measure(self, column: pd.Series) -> Measured:
        labels, hashes, found = self._look_up(column)
        unknown = found == len(self.known)
        levels = np.append(self.levels, np.uint8(NULL))[found]
        if unknown.any():
            unknown &= ~is_null_word(labels.texts)
            levels[unknown] = FIRST_UNSEEN + hashes[unknown] % BUCKETS
        unnamed = _commonest(labels, levels >= FIRST_RARE, hashes) if (levels >= FIRST_RARE).any() else {}
        scores = [_lengths(labels.texts)] if self.prose else []
        scores += [np.append(score, np.nan)[found] for score in self.scores]
        return Measured(
            [labels.spread(levels, NULL), *(labels.spread(score, np.nan) for score in scores)], unnamed
        )

    def hashes(self, column: pd.Series) -> NDArray[np.uint64]:
        return _label_hashes(to_arrow(column))

    @property
    def can_align(self) -> bool:
        return len(self.known) > GROUPS - FIRST_VALUE

    def aligned(self, column: pd.Series, target: NDArray[np.float64], measure: str) -> Self:
        labels, _, found = self._look_up(column)
        indices = labels.spread(found, len(self.known))
        counts = np.bincount(indices, minlength=len(self.known) + 1)
        sums = np.stack([np.bincount(indices, part, len(counts)) for part in target.T], axis=1)
        sums[-1] = 0
        direction = _leading_direction(sums / np.sqrt(counts + 1)[:, None])
        score = np.round(sums @ direction / (counts + 1), 9)
        score[counts == 0] = score[-1] = np.nan
        channel = _only_paired(number_channel(score[indices], measure))
        return replace(self, channels=[*self.channels, channel], scores=[*self.scores, score[:-1]])

    def knows(self, labels: list[str]) -> NDArray[np.bool_]:
        return self._find(hash_texts(pa.array(labels, pa.large_string()))) < len(self.known)

    def _find(self, hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
        found = np.searchsorted(self.known, hashes)
        return np.where(np.append(self.known, np.uint64(0))[found] == hashes, found, len(self.known))

    def _look_up(self, column: pd.Series) -> tuple[Labels, NDArray[np.uint64], NDArray[np.intp]]:
        labels = read_labels(to_arrow(column))
        hashes = hash_texts(labels.texts)
        return labels, hashes, self._find(hashes)


@dataclass(frozen=True)
class VectorEncoder(Encoder):
    """Watches numbers derived from each vector, since one kernel on hundreds of dimensions sees little."""

    centre: NDArray[np.float32]
    components: NDArray[np.float32]
    landmarks: NDArray[np.float32]
    directions: NDArray[np.float32]
    floors: NDArray[np.float64]

    @classmethod
    def fit(cls, name: str, why: str, column: pd.Series, rng: np.random.Generator) -> Self:
        width = vector_width(column)
        if width is None:
            raise ValueError(
                f"Column {name!r} does not hold equally long lists of numbers, so it is no vector."
            )
        # Directions and their quantiles come from separate rows: in-sample distances are too small.
        split = max(1, min(2000, len(column) // 3))
        matrix = np.vstack([read_vectors(column.iloc[:split], width)[0], np.zeros((1, width), np.float32)])
        matrix = matrix[: max(1, len(matrix) - 1)]
        centre = np.median(matrix, axis=0)
        centred = matrix - centre
        norms = np.linalg.norm(centred, axis=1, keepdims=True)
        clipped = centred * np.minimum(1, 2 * np.median(norms) / np.maximum(norms, 1e-30))
        components = _principal_directions(clipped, max(1, min(32, width // 2, len(matrix) // 8)), rng)
        random = rng.standard_normal((4, width)) / np.sqrt(width)
        directions = np.vstack([components[:4], random] if width > 8 else [np.eye(width)]).astype(np.float32)
        blank = cls(name, "vector", why, [], centre, components, clipped[:64], directions, np.zeros(2))
        values = blank.measure(column.iloc[split:]).channels
        # Only a rise in these two is watched: they fall when a batch shares rows with the reference.
        floors = np.array([np.median(np.append(value[np.isfinite(value)], 0)) for value in values[2:4]])
        values[2:4] = [np.maximum(value, floor) for value, floor in zip(values[2:4], floors, strict=True)]
        names = [
            "norm",
            "distance from the centre",
            "distance from known vectors",
            "distance from the main directions",
        ]
        names += [f"direction {index + 1}" for index in range(len(directions))]
        channels = [
            number_channel(value, measure, paired=index not in (2, 3), rounding=1e-4)
            for index, (value, measure) in enumerate(zip(values, names, strict=True))
        ]
        return replace(blank, channels=channels, floors=floors)

    @property
    def watched(self) -> str:
        return "values"

    def measure(self, column: pd.Series) -> Measured:
        matrix, state = read_vectors(column, len(self.centre))
        basis = np.vstack([self.components, self.landmarks, self.directions]).T
        stops = np.cumsum([len(self.components), len(self.landmarks)])
        derived = np.empty((4 + len(self.directions), len(matrix)))
        for start in range(0, len(matrix), 1024):
            rows = matrix[start : start + 1024]
            centred = rows - self.centre
            main, near, along = np.split(centred @ basis, stops, axis=1)
            spread = _squares(centred)
            squares = [
                _squares(rows),
                spread,
                spread + (_squares(self.landmarks) - 2 * near).min(axis=1),
                spread - _squares(main),
            ]
            derived[:, start : start + 1024] = np.vstack([np.sqrt(np.maximum(squares, 0)), along.T])
        # Normalised vectors differ in norm by rounding alone, most of all after storage as float16.
        derived[0, np.abs(derived[0] - 1) < 2e-3] = 1
        derived[2:4] = np.maximum(derived[2:4], self.floors[:, None])
        values = np.tile(state, (len(derived), 1))
        values[:, state == 0] = derived
        return Measured(list(values))

    def hashes(self, column: pd.Series) -> NDArray[np.uint64]:
        matrix, state = read_vectors(column, len(self.centre))
        hashes = _bits(state)
        hashes[state == 0] = hash_bytes(
            matrix.ravel().view(np.uint8), np.arange(len(matrix) + 1) * 4 * len(self.centre)
        )
        return hashes

    @property
    def can_align(self) -> bool:
        return True

    def aligned(self, column: pd.Series, target: NDArray[np.float64], measure: str) -> Self:
        matrix, state = read_vectors(column, len(self.centre))
        centred = matrix - self.centre
        centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-30)
        direction = _leading_direction(target[state == 0].T.astype(np.float32) @ centred)
        wider = replace(self, directions=np.vstack([self.directions, direction], dtype=np.float32))
        channel = number_channel(wider.measure(column).channels[-1], measure, rounding=1e-4)
        return replace(wider, channels=[*self.channels, _only_paired(channel)])


def _only_paired(channel: Channel) -> Channel:
    return replace(channel, events=channel.events[:0], has_kernel=False, paired=False)


def _squares(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.einsum("ij,ij->i", rows, rows)


def _leading_direction(matrix: NDArray[np.floating]) -> NDArray[np.floating]:
    direction = np.linalg.svd(matrix, full_matrices=False)[2][0]
    return direction * np.sign(direction[np.abs(direction).argmax()])


def _principal_directions(
    rows: NDArray[np.float32], count: int, rng: np.random.Generator
) -> NDArray[np.float32]:
    """By subspace iteration, which unlike a full SVD costs time in proportion to the width."""
    scaled = rows / max(float(np.abs(rows).max()), 1e-30)
    basis = rng.standard_normal((rows.shape[1], count), np.float32)
    for _ in range(6):
        basis = np.linalg.qr(scaled.T @ (scaled @ basis))[0]
    return np.ascontiguousarray(basis.T)


def _lengths(texts: pa.Array, measured: pa.Array | None = None) -> NDArray[np.float64]:
    return np.where(
        is_null_word(texts), np.nan, numbers_in(pc.utf8_length(texts if measured is None else measured))
    )


def _stems(texts: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(texts, "0123456789")


def _bits(numbers: NDArray[np.float64]) -> NDArray[np.uint64]:
    return np.where(np.isnan(numbers), np.uint64(1), (numbers + 0.0).view(np.uint64))


def _label_hashes(array: pa.Array) -> NDArray[np.uint64]:
    labels = read_labels(array)
    return labels.spread(np.where(pc.binary_length(labels.texts), hash_texts(labels.texts), np.uint64(1)), 1)


def _shortened(texts: pa.Array) -> list[str]:
    return pc.utf8_slice_codeunits(texts, 0, LONGEST_LABEL).to_pylist()


def _commonest(labels: Labels, among: NDArray[np.bool_], hashes: NDArray[np.uint64]) -> dict[str, int]:
    counts = labels.counts() * among
    candidates = np.flatnonzero(counts)
    top = candidates[np.lexsort((hashes[candidates], -counts[candidates]))[:KEPT_UNNAMED_LABELS]]
    commonest: dict[str, int] = {}
    for text, count in zip(_shortened(labels.texts.take(top)), counts[top].tolist(), strict=True):
        commonest[text] = commonest.get(text, 0) + count
    return commonest
