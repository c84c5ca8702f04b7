"""Lines of a text file that can't be read. Each is one bad row, unless the file has little else."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dc_dask.sources.files.lines import line_number
from dc_dask.sources.files.locations import File


@dataclass(frozen=True, order=True, slots=True)
class BadLine:
    """`offset` is where the line starts in the file's text. `cause` never quotes a cell."""

    file: File
    offset: int
    cause: str = field(compare=False)

    def __str__(self) -> str:
        return f"{self.file.name} {self._place()} {self.cause}"

    def error(self, remark: str = "") -> ValueError:
        return self.file.error(f"{self._place()} {self.cause}. {remark}".rstrip())

    def _place(self) -> str:
        try:
            return f"line {line_number(self.file, self.offset):,}"
        except Exception:  # the file has gone or changed, and each file system has its own errors
            return f"at byte {self.offset:,}"


def by_row(bad_lines: Mapping[int, BadLine], rows: int) -> NDArray[np.object_] | None:
    if not bad_lines:
        return None
    cells = np.full(rows, None)
    cells[list(bad_lines)] = list(bad_lines.values())
    return cells


def refuse_if_most(bad_lines: list[BadLine], rows: int) -> None:
    """For a file's first block, where this means another format or encoding. Further down it is a burst."""
    if len(bad_lines) > max(1, rows / 2):
        raise bad_lines[0].error(f"{len(bad_lines):,} of its first {rows:,} rows can't be read.")


def undecodable(file: File) -> str:
    return f"is not {file.encoding or 'UTF-8'} text (if the file has another encoding, set `encoding`)"
