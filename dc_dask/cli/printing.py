"""Terminal output. Names and labels come from users' data, so nothing printed here is read as markup."""

import json
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from dc_dask.report.text import visible

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

_LOG_WIDTH = 160


def write(text: str, *, stderr: bool = False) -> None:
    """Write as is. Neither an ASCII locale nor a closed pipe (`| head`) may change the exit status."""
    stream = sys.stderr if stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_json(document: Any) -> None:
    write(json.dumps(document, indent=2, allow_nan=False) + "\n")


def styled(value: object, style: str = "") -> Text:
    """The value as literal text in a Rich style, for `print_line` or a cell of `print_table`."""
    from rich.text import Text

    return value if isinstance(value, Text) else Text(visible(value), style=style)


def verdict(passed: bool) -> Text:
    return styled("PASSED", "bold green") if passed else styled("FAILED", "bold red")


def print_line(*parts: object, stderr: bool = False) -> None:
    """The parts, joined by spaces. Only a terminal gets line breaks, so that logs can be searched."""
    _render(styled(" ").join(map(styled, parts)), stderr=stderr, is_line=True)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print_line(styled("Note:", "yellow"), note)


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()
) -> None:
    """A table whose cells wrap and are never cut short. `right` names the headers to align right."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(styled(header), justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(styled("" if cell is None else cell) for cell in row))
    _render(table)


def _render(content: RenderableType, *, stderr: bool = False, is_line: bool = False) -> None:
    from rich.console import Console

    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = _LOG_WIDTH
    # Captured, because Rich answers a closed pipe with exit status 1.
    with console.capture() as captured:
        console.print(content, soft_wrap=is_line and not console.is_terminal)
    write("".join(line.rstrip() + "\n" for line in captured.get().splitlines()), stderr=stderr)
