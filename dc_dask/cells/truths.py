"""The ways in which systems write true and false."""

import pyarrow as pa
import pyarrow.compute as pc

from dc_dask.cells.text import Labels, is_null_word

_PAIRS = [("false", "true"), ("0", "1"), ("f", "t"), ("no", "yes"), ("n", "y"), ("off", "on")]
_FALSE, _TRUE = (pa.array(words, pa.large_string()) for words in zip(*_PAIRS, strict=True))
_MOSTLY = 0.98


def spelling_of_truth(labels: Labels) -> tuple[str, str] | None:
    """How a column writes false and true, if that is nearly all that it holds."""
    counts = labels.counts() * ~is_null_word(labels.texts)
    commonest = counts.argsort(kind="stable")[-2:]
    texts = {text.lower(): text for text in labels.texts.take(commonest).to_pylist()}
    pair = next((pair for pair in _PAIRS if set(pair) == texts.keys()), None)
    if pair is None or counts[commonest].sum() < _MOSTLY * counts.sum():
        return None
    return texts[pair[0]], texts[pair[1]]


def with_truths(labels: Labels, false: str, true: str) -> Labels:
    """Every spelling of false or true becomes the given one."""
    lower, texts = pc.ascii_lower(labels.texts), labels.texts
    for words, spelling in ((_FALSE, false), (_TRUE, true)):
        texts = pc.if_else(pc.is_in(lower, words), spelling, texts)
    return labels.respelled(texts)
