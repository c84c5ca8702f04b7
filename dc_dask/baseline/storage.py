"""The baseline file: a line with the format version, a SHA-256 line, then zlib-compressed JSON.

The first two lines keep this shape in every version.
"""

import hashlib
import os
import re
import zlib

import fsspec

from dc_dask.sources.urls import is_database_url, redact
from dc_dask.sources.writing import BASELINE, write_file

FORMAT_VERSION = 2
MAX_BYTES = 2**29
MAGIC = b"dc-dask baseline "
_HEADER = re.compile(rb"(dc-dask baseline (\d{1,6})\n)([0-9a-f]{64})\n")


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
    if is_database_url(os.fspath(url)):
        return False
    system, path = fsspec.core.url_to_fs(os.fspath(url))
    system.invalidate_cache()  # an object store may list the folder as it was before the file was written
    return bool(system.isfile(path) and system.cat_file(path, 0, len(MAGIC)) == MAGIC)


def read(url: str | os.PathLike[str]) -> tuple[int, bytes]:
    """The format version of a baseline file, and its JSON document."""
    name = redact(os.fspath(url))
    system, path = fsspec.core.url_to_fs(os.fspath(url))
    system.invalidate_cache()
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
    return int(header[2]), document
