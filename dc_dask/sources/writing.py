"""Writes baselines, pages and suspect rows: whole or not at all, and never over a file of another kind.

The command line imports this at once, so fsspec is imported only when it is needed.
"""

import contextlib
import mmap
import os
import posixpath
import re
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from dc_dask.sources.urls import is_local, protocols_of, redact

Location = str | os.PathLike[str]

_HEAD_BYTES = 2**16  # a page's title comes before its mark, and may name many monitors
_STANDARD_OUTPUTS = (1, 2)
# These replace an object whole, and have no folders to make.
_OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "az", "oss", "memory"}


@dataclass(frozen=True)
class Kind:
    """`start` matches the first bytes of every file of this kind, whichever release wrote it.

    Where those can't tell, the open file must be `confirmed` too.
    """

    name: str
    start: bytes
    confirmed: Callable[[IO[bytes]], bool] = lambda file: True


BASELINE = Kind("baseline", rb"dc-dask baseline ")
PAGE = Kind("page", rb"(?s)\s*<!doctype html>.*default-src 'none'.*<body[^>]*>\s*<div class=\"dc-dask\">")


def write_file(url: Location, kind: Kind, content: bytes | str | mmap.mmap) -> None:
    """Write to a path or any fsspec URL, making folders as needed. Text is written as UTF-8."""
    check_destination(url, kind)
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with _located(url) as (filesystem, path):
        if is_local(filesystem):
            _write_local(path, data)
        elif _OBJECT_STORES.intersection(protocols_of(filesystem)):
            filesystem.pipe_file(path, bytes(data))
        else:
            filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
            with _partial_file(filesystem, path) as partial:
                filesystem.pipe_file(partial, bytes(data))
                filesystem.mv(partial, path)


def check_destination(url: Location, kind: Kind, inputs: Iterable[str] = ()) -> None:
    """Raise if `write_file` would, or if `url` is among the files that `inputs` name. For before the work."""
    name = redact(os.fspath(url))
    with _located(url) as (filesystem, path):
        filesystem.invalidate_cache()
        if any(_is_among(filesystem, path, source) for source in inputs):
            raise ValueError(
                f"{name} is an input of this command, and would be overwritten. Choose another name."
            )
        if os.fspath(url).endswith("/") or filesystem.isdir(path):
            raise ValueError(f"{name} is a folder. Name a file to write the {kind.name} to.")
        if is_local(filesystem):
            if _is_stream(path):
                return
            _require_permission(path)
        try:
            with filesystem.open(path, "rb", block_size=_HEAD_BYTES) as file:
                head = file.read(_HEAD_BYTES)
                is_of_kind = re.match(kind.start, head) and kind.confirmed(file)
        except FileNotFoundError:
            return
    # An empty file, as `mktemp` makes, holds nothing to lose.
    if head and not is_of_kind:
        raise ValueError(
            f"{name} is not a dc-dask {kind.name}, and would be overwritten. Choose another name."
        )


@contextlib.contextmanager
def _located(url: Location) -> Iterator[tuple[Any, str]]:
    """The file system and the path on it. Their errors name the URL, without its credentials."""
    import fsspec

    try:
        yield fsspec.core.url_to_fs(os.fspath(url))
    except OSError as error:
        kind = PermissionError if isinstance(error, PermissionError) else OSError
        raise kind(redact(f"Cannot write {os.fspath(url)}: {error.strerror or error}")) from None


def _is_among(filesystem: Any, path: str, source: str) -> bool:
    import fsspec

    from dc_dask.sources.files.locations import find_files

    try:
        source_system, source_path = fsspec.core.url_to_fs(source)
        if protocols_of(source_system) != protocols_of(filesystem):
            return False
        if not filesystem.exists(path):  # a history may be yet to be made
            return is_local(filesystem) and os.path.realpath(path) == os.path.realpath(source_path)
        paths = [file.path for file in find_files([source])]
    except OSError, ValueError, ImportError:  # it names no files; if it should, the command will say so
        return False
    return any(os.path.samefile(path, other) for other in paths) if is_local(filesystem) else path in paths


def _require_permission(path: str) -> None:
    """A rename would replace even a read-only file."""
    path = os.path.realpath(path)
    folder = os.path.dirname(path)
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder):
        raise NotADirectoryError(f"{folder} is not a folder.")
    if not all(os.access(each, os.W_OK) for each in (folder, path) if os.path.exists(each)):
        raise PermissionError("Permission denied")


def _write_local(path: str, data: bytes | mmap.mmap) -> None:
    import fsspec

    if _is_stream(path):
        descriptor = _standard_output(path)
        with open(os.dup(descriptor) if descriptor else path, "wb") as stream:
            stream.write(data)
        return
    path = os.path.realpath(path)  # a symbolic link stays, and its target is replaced
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with _partial_file(fsspec.filesystem("file"), path) as partial:
        with open(partial, "xb") as file:
            if os.path.exists(path):
                shutil.copymode(path, partial)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)


@contextlib.contextmanager
def _partial_file(filesystem: Any, path: str) -> Iterator[str]:
    """A name beside `path` that readers of the folder skip, and of which nothing is left afterwards."""
    partial = posixpath.join(posixpath.dirname(path), f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
    finally:
        with contextlib.suppress(OSError):
            filesystem.rm_file(partial)


def _is_stream(path: str) -> bool:
    """A terminal, a pipe or this process's own output, which is written to and never replaced."""
    mode = os.stat(path).st_mode if os.path.exists(path) else 0
    return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode) or _standard_output(path) is not None


def _standard_output(path: str) -> int | None:
    for descriptor in _STANDARD_OUTPUTS:
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None
