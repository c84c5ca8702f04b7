"""The stable keys under which summaries and profiles hold their states. Stored files have them."""

from collections.abc import Sequence

from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.layout import Link, Pair

# Of a table's rows.
MOMENTS = "moments"
KEPT_ROWS = "kept rows"
BAD_LINES = "bad lines"
CONTENTS = "contents"
SEGMENT_ROWS = "segment rows"
POOLED = "pooled"

_BETWEEN_PARTS = "\x1f"


def sample(key: Sequence[str]) -> str:
    return _key("sample", *key)


def repeats(key: Sequence[str]) -> str:
    return _key("repeats", *key)


def twins(key: Sequence[str]) -> str:
    return _key("twins", *key)


def levels(channel: ChannelKey) -> str:
    return _key("levels", *channel)


def cells(channel: ChannelKey) -> str:
    return _key("cells", *channel)


def histogram(channel: ChannelKey) -> str:
    return _key("histogram", *channel)


def quantiles(channel: ChannelKey) -> str:
    return _key("quantiles", *channel)


def counts(channel: ChannelKey) -> str:
    return _key("counts", *channel)


def table(pair: Pair) -> str:
    return _key("table", *pair.first, *pair.second)


def signs(link: Link) -> str:
    return _key(link.test, *link.pair.first, *link.pair.second)


def segment_bins(channel: ChannelKey) -> str:
    return _key("segment bins", *channel)


def segments(number: int, *channel: str) -> str:
    return _key("segments", str(number), *channel)


def _key(*parts: str) -> str:
    return _BETWEEN_PARTS.join(parts)
