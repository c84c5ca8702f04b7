"""The baseline file: a line with the format version, a SHA-256 line, then zlib-compressed JSON.

The first two lines keep this shape in every version. Loading builds only the classes listed here and
numeric arrays, so a file can't run code.
"""

import base64
import dataclasses
import hashlib
import json
import os
import re
import zlib
from typing import Any

import fsspec
import numpy as np

from dc_dask.checks.history import History, Unusual
from dc_dask.checks.layout import Layout
from dc_dask.checks.row_kernel import RowKernel
from dc_dask.checks.summary import Summary
from dc_dask.measures.channels import Channel
from dc_dask.measures.encoders import (
    CategoryEncoder,
    Encoder,
    IdentifierEncoder,
    NumberEncoder,
    VectorEncoder,
)
from dc_dask.sources.urls import redact
from dc_dask.sources.writing import BASELINE, write_file

FORMAT_VERSION = 1
MAX_BYTES = 2**29
MAGIC = b"dc-dask baseline "
_HEADER = re.compile(rb"(dc-dask baseline (\d{1,6})\n)([0-9a-f]{64})\n")
_CLASSES: dict[str, Any] = {
    "layout": Layout,
    "row_kernel": RowKernel,
    "summary": Summary,
    "history": History,
    "unusual": Unusual,
    "channel": Channel,
    "presence": Encoder,
    "number": NumberEncoder,
    "identifier": IdentifierEncoder,
    "category": CategoryEncoder,
    "vector": VectorEncoder,
}
_TAGS = {kind: tag for tag, kind in _CLASSES.items()}


def to_json(contents: dict[str, Any]) -> bytes:
    return json.dumps(contents, default=_plain, allow_nan=False, separators=(",", ":")).encode()


def write(url: str | os.PathLike[str], document: bytes) -> None:
    if len(document) > MAX_BYTES:
        raise ValueError(
            f"The baseline takes {len(document):,} bytes; the limit is {MAX_BYTES:,}. Watch fewer columns."
        )
    version, payload = MAGIC + b"%d\n" % FORMAT_VERSION, zlib.compress(document, 3)
    data = version + hashlib.sha256(version + payload).hexdigest().encode() + b"\n" + payload
    write_file(url, BASELINE, data)


def holds_baseline(url: str | os.PathLike[str]) -> bool:
    """Whether a path names a baseline file rather than a table."""
    if os.fspath(url).endswith(".baseline"):
        return True
    system, path = fsspec.core.url_to_fs(os.fspath(url))
    return bool(system.isfile(path) and system.cat_file(path, 0, len(MAGIC)) == MAGIC)


def read(url: str | os.PathLike[str]) -> bytes:
    """The JSON document in a baseline file."""
    name = redact(os.fspath(url))
    system, path = fsspec.core.url_to_fs(os.fspath(url))
    system.invalidate_cache(path)
    try:
        with system.open(path, "rb") as file:
            data = file.read(len(MAGIC))
            if not MAGIC.startswith(data):
                raise ValueError(
                    f"{name} is not a dc-dask baseline. Make one with `Baseline.fit(...).save(...)`."
                )
            if (system.size(path) or 0) > MAX_BYTES:
                raise ValueError(f"{name} is larger than a baseline may be ({MAX_BYTES:,} bytes).")
            data += file.read()
    except FileNotFoundError:
        raise FileNotFoundError(f"There is no baseline at {name}.") from None
    header = _HEADER.match(data)
    if not header or hashlib.sha256(header[1] + data[header.end() :]).hexdigest().encode() != header[3]:
        raise ValueError(f"The baseline {name} is truncated or damaged: its checksum does not match.")
    if int(header[2]) > FORMAT_VERSION:
        raise ValueError(
            f"The baseline {name} has format version {int(header[2])}, from a newer dc-dask; this one reads "
            f"up to version {FORMAT_VERSION}. Upgrade dc-dask."
        )
    inflater = zlib.decompressobj()
    try:
        document = inflater.decompress(data[header.end() :], MAX_BYTES)
    except zlib.error as error:
        raise ValueError(f"The baseline {name} is damaged: {error}") from error
    if not inflater.eof:
        raise ValueError(f"The baseline {name} is incomplete, or holds more than {MAX_BYTES:,} bytes.")
    return document


def from_json(document: bytes) -> dict[str, Any]:
    return json.loads(document, object_hook=_built)


def _plain(value: Any) -> dict[str, Any]:
    if isinstance(value, np.ndarray):
        little = value.astype(value.dtype.newbyteorder("<"), copy=False)
        return {"$": ["array", little.dtype.str, value.shape, base64.b64encode(little.tobytes()).decode()]}
    return {
        "$": [
            _TAGS[type(value)],
            {field.name: getattr(value, field.name) for field in dataclasses.fields(value)},
        ]
    }


def _built(mapping: dict[str, Any]) -> Any:
    # A column or label called "$" maps to a count or a mapping, never to a list.
    if not isinstance(mapping.get("$"), list):
        return mapping
    tag, *parts = mapping["$"]
    if tag != "array":
        return _CLASSES[tag](**parts[0])
    kind, shape, data = parts
    if np.dtype(kind).kind not in "iuf":
        raise ValueError("an array does not hold numbers")
    return np.frombuffer(base64.b64decode(data), kind).reshape(shape).copy()
