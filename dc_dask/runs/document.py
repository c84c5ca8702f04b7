"""A YAML file as entries that know their place.

Text is read as what its key expects, and never by YAML's guess: `no`, `010` and `1e3` can name columns.
"""

import difflib
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

MAX_BYTES = 2**20
MAX_MERGED_KEYS = 10_000  # merges of merges grow exponentially, and one can name itself
_STANDARD_TAG = "tag:yaml.org,2002:"
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_HINTS = {
    r"^```": "Remove the fence of Markdown around it.",
    r"[\[{][^\"']*\$\{": 'Inside [ ] or { }, put a value with a variable in quotes: "${NAME}".',
    r"\t": "Indent with spaces, not tabs.",
    r'"[^"]*\\': "Put a path with backslashes in single quotes.",
    r"(^|[\s\[{,])[*%@`]": "Put a value that starts with *, %, @ or ` in quotes.",
    r"\S: .*\S:( |$)": "Put a value that holds a colon and a space in quotes.",
}


class ChecksFileError(ValueError):
    """A mistake in the file. The message starts with its place."""


@dataclass(frozen=True)
class Entry:
    """A value in the file, and the key that it is under."""

    file: str
    node: Node
    key: str = "the file"
    key_node: Node | None = None

    @property
    def place(self) -> str:
        return _place(self.file, self.node.start_mark.line, self.node.start_mark.column)

    @property
    def at_key(self) -> Entry:
        return replace(self, node=self.key_node or self.node)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, MappingNode)

    def error(self, message: str) -> ChecksFileError:
        return ChecksFileError(f"{self.place}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this place to a refusal that has none."""
        try:
            yield
        except ChecksFileError:
            raise
        except ValueError as error:
            raise self.error(str(error)) from None

    def text(self) -> str:
        self._require(ScalarNode, "one value")
        return self.node.value

    def truth(self) -> bool | None:
        """None unless it is a bare word such as `true` or `no`."""
        is_bare = isinstance(self.node, ScalarNode) and not self.node.style
        return _TRUTHS.get(self.node.value.lower()) if is_bare else None

    def each[T](self, read: Callable[[Entry], T]) -> list[T]:
        """The items of a list. One value is a list of one."""
        if not isinstance(self.node, SequenceNode):
            return [read(self)]
        return [read(Entry(self.file, node, self.key)) for node in self.node.value]

    def entries(self) -> dict[str, Entry]:
        """A mapping's own entries, and those that `<<` merges into it."""
        found: dict[str, Entry] = {}
        waiting, visited = [self], 0
        while waiting:
            own = waiting.pop()._own_entries()
            visited += len(own)
            if visited > MAX_MERGED_KEYS:
                raise self.error(f"`{self.key}` has more than {MAX_MERGED_KEYS:,} keys, or merges itself.")
            if merged := own.pop("<<", None):
                waiting += reversed(merged.each(lambda entry: entry))
            found |= {key: entry for key, entry in own.items() if key not in found}
        return found

    def require_key(self, known: Collection[str], advice: str = "") -> None:
        if self.key in known:
            return
        if re.match(r"[\w-]+[:=]", self.key):  # what follows may be a secret
            raise self.at_key.error("A key is followed by a colon and a space, as in `period: h`.")
        close = difflib.get_close_matches(self.key.lower(), known, n=1)
        hint = f"Did you mean `{close[0]}`?" if close else f"The keys are {', '.join(known)}."
        raise self.at_key.error(f"Unknown key {self.key!r}. {advice or hint}")

    def _own_entries(self) -> dict[str, Entry]:
        self._require(MappingNode, "keys with values, as in `key: value`")
        own: dict[str, Entry] = {}
        for key_node, node in self.node.value:
            if not isinstance(key_node, ScalarNode):
                raise replace(self, node=key_node).error("A key is plain text. Is a template left unfilled?")
            entry = Entry(self.file, node, key_node.value, key_node)
            if (first := own.setdefault(entry.key, entry)) is not entry:
                line = first.at_key.node.start_mark.line + 1
                raise entry.at_key.error(f"{entry.key!r} is given twice; the first is on line {line}.")
        return own

    def _require(self, kind: type[Node], wanted: str) -> None:
        tag = str(self.node.tag)
        if not tag.startswith(_STANDARD_TAG) or tag.startswith(_STANDARD_TAG + "python"):
            raise self.error("Tags are not read. For a variable of the environment, write ${NAME}.")
        if isinstance(self.node, ScalarNode) and (
            tag == _STANDARD_TAG + "null" or not self.node.value.strip()
        ):
            raise self.at_key.error(f"`{self.key}` has no value. Give it {wanted}, or leave it out.")
        if not isinstance(self.node, kind):
            raise self.error(f"`{self.key}` takes {wanted}.")


def read_document(path: Path) -> Entry:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ChecksFileError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ChecksFileError(f"{path} is larger than a file of checks may be ({MAX_BYTES:,} bytes).")
    # The parser's own messages quote the line, which may hold a password.
    try:
        constructor, _ = YAML(typ="safe", pure=True).get_constructor_parser(content)
        root = constructor.composer.get_single_node()  # `YAML.compose`, which version 0.16 lacks
    except MarkedYAMLError as error:
        raise ChecksFileError(_syntax_message(path, content, error)) from None
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position)
        raise ChecksFileError(
            f"{path}, line {line + 1}: A character here is not text in UTF-8. Save the file as UTF-8."
        ) from None
    except RecursionError:
        raise ChecksFileError(f"{path} is nested too deeply.") from None
    if root is None:
        raise ChecksFileError(f"{path} is empty. It needs `tables`.")
    return Entry(str(path), root)


def _syntax_message(path: Path, content: bytes, error: MarkedYAMLError) -> str:
    mark = error.problem_mark or error.context_mark
    line = b"".join(content.splitlines()[mark.line : mark.line + 1]).decode(errors="replace")
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, line)), "")
    if (at := content.find(_NO_BREAK_SPACE)) >= 0:  # its effect may show only lines later
        number = content.count(b"\n", 0, at) + 1
        hint = f"Line {number} has a no-break space, as web pages do. Type a plain one."
    context = error.context or ""
    if error.context_mark and error.context_mark.line != mark.line:
        context += f" that starts on line {error.context_mark.line + 1}"
    problem = ", ".join(filter(None, [context, error.problem]))
    return f"{_place(str(path), mark.line, mark.column)}: This is not valid YAML: {problem}. {hint}".strip()


def _place(file: str, line: int, column: int) -> str:
    return f"{file}, line {line + 1}, column {column + 1}"
