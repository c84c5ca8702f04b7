"""Finds the files that a path, folder, glob or URL stands for, through fsspec.

`pyarrow.dataset` can't: it has no globs, skips folders such as `_day=1`, and refuses a file that stores
its folder's column under another type.
"""

import glob
import logging
import os
import posixpath
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import fsspec

from dc_dask.sources.files.lakehouse import refuse_tables_above, refuse_tables_below
from dc_dask.sources.source import ChangedWhileReadError
from dc_dask.sources.urls import is_database_url, is_local, is_web_url, redact

Location = str | os.PathLike[str]
Listing = dict[str, dict[str, Any]]
"""What the file system says of each path."""

FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "Parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv"], "CSV"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "JSON Lines"),
}
COMPRESSIONS = {".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".lz4", ".zip"}
_WHOLE_DOWNLOAD_BYTES = 2**26
_FETCHED_BYTES = 2**20

logger = logging.getLogger("dc_dask")


@dataclass(frozen=True, order=True)
class File:
    """`partitions` holds the key=value folders on its path; `outer` names those at or above the source.

    `encoding` and `pandas_blanks` are the options of `open_source`.
    """

    name: str
    path: str = field(repr=False)
    filesystem: Any = field(repr=False, compare=False)
    size: int | None = field(compare=False)
    partitions: dict[str, str | None] = field(compare=False)
    outer: frozenset[str] = field(compare=False)
    encoding: str | None = field(default=None, compare=False)
    pandas_blanks: bool = field(default=False, compare=False)

    @property
    def is_web(self) -> bool:
        return is_web_url(self.path)

    def open(self) -> IO[bytes]:
        if self.is_web and (self.size or 0) <= _WHOLE_DOWNLOAD_BYTES:  # not every server offers ranges
            return self.filesystem.open(self.path, "rb", cache_type="all")
        return self.filesystem.open(self.path, "rb", block_size=_FETCHED_BYTES)

    def error(self, cause: str) -> ValueError:
        return UnreadableFileError(f"Cannot read {self.name}: {cause}")


class UnreadableFileError(ValueError):
    """The file's contents are at fault. The message names the file."""


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Make any error of a file system, codec or parser name the file, without its URL's credentials."""
    try:
        yield
    except UnreadableFileError, ChangedWhileReadError, MemoryError:
        raise
    except Exception as error:
        cause = redact(getattr(error, "strerror", None) or error) or type(error).__name__
        kinds = (FileNotFoundError, PermissionError, ImportError)
        kind = next((kind for kind in kinds if isinstance(error, kind)), ValueError)
        if kind is FileNotFoundError and not error.__cause__:
            cause = "there is no such file or folder."
        elif isinstance(error, EOFError):
            cause = "it is truncated: the compressed data stops before its end."
        # The errors beneath would show a URL's credentials in a traceback.
        raise kind(f"Cannot read {redact(name)}: {cause}") from (None if "***" in redact(name) else error)


@dataclass(frozen=True)
class _Matches:
    """What a URL stands for. `path` is its path on the file system, and `root` that up to any wildcard."""

    url: str
    filesystem: Any
    path: str
    root: str
    listing: Listing

    def url_of(self, match: str) -> str:
        """With `match` in the place of the path, which keeps the host and the credentials."""
        if "://" not in self.url:
            return match
        before, found, after = self.url.rpartition(self.path.lstrip("/"))
        if not found:
            return self.filesystem.unstrip_protocol(match)
        return before + match.lstrip("/") + after.lstrip("/")


def expand(pattern: Location) -> list[str]:
    """The sorted paths or URLs, of files or folders, that `pattern` matches. It must match something."""
    url = os.fspath(pattern)
    if is_database_url(url):
        return [url]
    matches = _match(url)
    return list(map(matches.url_of, matches.listing))


def split_suffixes(path: str) -> tuple[str, str]:
    """The suffixes of the format and of the compression, in lower case; "" for one that is absent."""
    stem, last = posixpath.splitext((urlsplit(path).path if is_web_url(path) else path).lower())
    return (posixpath.splitext(stem)[1], last) if last in COMPRESSIONS else (last, "")


def find_files(sources: Sequence[Location]) -> list[File]:
    """Each file once, in the order of `sources` and then by name."""
    matched = [_match(os.fspath(source)) for source in sources]
    roots = [matches.root.split("/") for matches in matched]
    outer = frozenset(_partitions([key for key in roots[0] if all(key in root for root in roots)]))
    files: dict[str, File] = {}
    for matches in matched:
        for path, info in _files_in(matches).items():
            url = matches.url_of(path)
            folders = [] if is_web_url(path) else path.split("/")[:-1]
            file = File(redact(url), path, matches.filesystem, info.get("size"), _partitions(folders), outer)
            if isinstance(info.get("mode"), int) and stat.S_ISFIFO(info["mode"]):
                raise file.error("it is a pipe, which can be read only once. Save its rows to a file first.")
            files.setdefault(url, file)
    return list(files.values())


def _files_in(matches: _Matches) -> Listing:
    filesystem, files = matches.filesystem, {}
    for match, info in matches.listing.items():
        is_folder = info["type"] == "directory" or _is_folder_marker(filesystem, match, info)
        files.update(_list_folder(filesystem, match, matches.url) if is_folder else {match: info})
    if not files:
        raise FileNotFoundError(f"{redact(matches.url)} holds no Parquet, CSV or JSON Lines files.")
    _refuse_lakehouse(matches, files)
    return files


def _refuse_lakehouse(matches: _Matches, files: Listing) -> None:
    """Listing a folder has shown what lies below it. That leaves what is above, and where links lead."""
    # Such tables store no text, and a web server lists no folders.
    suspects = [name for name in files if FORMATS.get(split_suffixes(name)[0], "Parquet") == "Parquet"]
    if not suspects or is_web_url(matches.url):
        return
    paths = list(matches.listing)
    if is_local(matches.filesystem):
        folders = {posixpath.dirname(name) for name in suspects}
        paths += [posixpath.join(os.path.realpath(folder), "file") for folder in folders]
        paths += [os.path.realpath(name) for name in suspects if files[name].get("islink")]
    refuse_tables_above(matches.filesystem, paths, matches.url)


def _match(url: str) -> _Matches:
    if not url:
        raise FileNotFoundError("The path of the table is empty.")
    if is_database_url(url):
        raise ValueError(f"{redact(url)} is a database, which can't be joined with other tables or files.")
    with naming(url):
        filesystem, path = fsspec.core.url_to_fs(url)
        filesystem.invalidate_cache()  # a long-lived process must see today's files
        if is_web_url(path) or not glob.has_magic(path) or filesystem.exists(path):
            return _Matches(url, filesystem, path, path, {path: filesystem.info(path)})
        root = posixpath.dirname(path)
        while glob.has_magic(root) and not filesystem.exists(root):  # a folder may be called "exports [old]"
            root = posixpath.dirname(root)
        matches = filesystem.glob(glob.escape(root) + path[len(root) :], detail=True)
    wants_hidden = _is_hidden(path[len(root) :])
    names = sorted(name for name in matches if wants_hidden or not _is_hidden(name[len(root) :]))
    if "**" in path:  # it matches folders as well as all that is in them
        names = [name for name in names if matches[name]["type"] != "directory"]
    if not names:
        raise FileNotFoundError(f"No file matches {redact(url)}.")
    return _Matches(url, filesystem, path, root, {name: matches[name] for name in names})


def _list_folder(filesystem: Any, folder: str, url: str) -> Listing:
    with naming(url):
        listing = _walk(filesystem, folder)
    refuse_tables_below(listing, url)
    files = {}
    for name in sorted(listing):
        if _is_hidden(name[len(folder) :]) or _is_folder_marker(filesystem, name, listing[name]):
            continue
        suffix = split_suffixes(name)[0]
        # Hive and Athena give their files no suffix, or only a number.
        if suffix in FORMATS or not suffix[1:].isalpha():
            files[name] = listing[name]
        else:
            logger.warning("Skipped %r: its suffix is not that of Parquet, CSV or JSON Lines.", name)
    suffixes = {split_suffixes(name)[0] for name in files}
    formats = {FORMATS[suffix] for suffix in suffixes if suffix in FORMATS}
    if len(formats) > 1:
        raise ValueError(
            f"{redact(url)} holds {' and '.join(sorted(formats))} files. "
            "Say which are the table with a glob, such as FOLDER/**/*.parquet."
        )
    return files


def _walk(filesystem: Any, folder: str) -> Listing:
    """Every file below the folder. fsspec neither follows links nor, by default, reports closed folders."""
    options = {"on_error": "raise"} if is_local(filesystem) else {}
    listing: dict[str, Any] = {}
    for name, info in filesystem.find(folder, detail=True, **options).items():
        is_linked_folder = info.get("islink") and filesystem.isdir(name)
        listing |= _walk(filesystem, name + "/") if is_linked_folder else {name: info}
    return listing


def _is_folder_marker(filesystem: Any, path: str, info: dict[str, Any]) -> bool:
    """An object store may have an empty object under the very name of a folder."""
    return path.endswith("/") or (
        info.get("size") == 0 and not is_web_url(path) and filesystem.isdir(path + "/")
    )


def _is_hidden(relative: str) -> bool:
    """Markers and leftovers of writers, such as _SUCCESS, .part.crc and _temporary/."""
    is_private = any(part.startswith((".", "_")) and "=" not in part for part in relative.split("/"))
    return is_private or relative.endswith("_$folder$")


def _partitions(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }
