"""Fills in variables of the environment, and keeps their values and URLs' credentials out of messages."""

import re
import shlex
from collections.abc import Mapping
from urllib.parse import quote, unquote

from dc_dask.runs.document import ChecksFileError, Entry

# A shorter value, such as "prod", is hidden only as a whole word, and the shortest not at all.
_SHORTEST_SECRET = 4
_SHORTEST_TOKEN = 8
_MASK = "***"
_REFERENCE = re.compile(r"\$(?P<escape>\$)?\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\})?")
_BEFORE_PASSWORD = re.compile(r"[\w+]+://[^/@:]*:[^/@]*")
_PASSWORD = re.compile(r"(?<=://)(?P<user>[^/:@]*):(?P<password>.*)@")
_PARAMETER = re.compile(r"[?&;](\w*(?:pass|pwd|secret|token|key|sig)\w*=)(?P<value>[^&;]+)", re.IGNORECASE)


class UnsetVariableError(ChecksFileError):
    """The file may be right, but the environment lacks a variable that it names."""


class Secrets:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._stand_ins: dict[str, str] = {}

    def expand(self, entry: Entry) -> str:
        """The entry's text, with `${NAME}` and `${NAME:-default}` filled in. `$${` stands for `${`."""
        written = entry.text()

        def fill(found: re.Match[str]) -> str:
            if found["escape"]:
                return found[0][1:]
            if not found["name"]:
                raise entry.error("A variable is written ${NAME} or ${NAME:-default}.")
            # Orchestrators pass a secret that they lack as empty text, and files of secrets end in a newline.
            value = self._environment.get(found["name"], "").strip()
            if not value and found["default"] is None:
                raise UnsetVariableError(
                    f"{entry.place}: The environment variable {found['name']} is not set, or is empty."
                )
            self._keep(value, f"${{{found['name']}}}")
            before, after = written[: found.start()], written[found.end() :]
            is_password = _BEFORE_PASSWORD.fullmatch(before) and "@" in after.partition("/")[0]
            return (quote(value, safe="%") if is_password else value) or found["default"]

        text = _REFERENCE.sub(fill, written)
        if "://" in text:
            for found in _PASSWORD.finditer(text):
                self._keep(found["password"])
            for found in _PARAMETER.finditer(text):
                self._keep(found["value"])
        return text

    def keep_tokens(self, url: str) -> None:
        """A receiver's token can be any part of its URL, even the host."""
        for part in re.split(r"[/:@?&=,]", url.partition("://")[2]):
            if len(part) >= _SHORTEST_TOKEN and re.search(r"\d|[a-z][A-Z]", part):
                self._keep(part)

    def hide(self, text: str) -> str:
        found = sorted((secret for secret in self._stand_ins if secret in text), key=len, reverse=True)
        patterns = [
            re.escape(secret) if len(secret) >= _SHORTEST_TOKEN else rf"(?<!\w){re.escape(secret)}(?!\w)"
            for secret in found
        ]
        return re.sub("|".join(patterns), lambda match: self._stand_ins[match[0]], text) if found else text

    def _keep(self, secret: str, stand_in: str = _MASK) -> None:
        if len(secret) >= _SHORTEST_SECRET:
            for spelling in (secret, unquote(secret), quote(secret, safe="%"), repr(secret)[1:-1]):
                self._stand_ins.setdefault(spelling, stand_in)


def for_shell(written: str, environment: Mapping[str, str]) -> str:
    """A URL of the file as a word of a command: the shell fills in its variables, and it has no password."""

    def settled(found: re.Match[str]) -> str:
        if found["escape"]:
            return found[0]
        return f"${{{found['name']}}}" if environment.get(found["name"], "").strip() else found["default"]

    written = _REFERENCE.sub(settled, written)
    if (found := _PASSWORD.search(written)) and "${" not in found[0]:
        written = written.replace(found[0], found["user"] + "@")
    written = _PARAMETER.sub(lambda found: found[0] if "${" in found[0] else "", written)
    if "?" not in written:
        written = written.replace("&", "?", 1)
    parts = re.split(r"\$\{(\w+)\}", written)
    return "".join(
        f'"${{{part}}}"' if index % 2 else shlex.quote(part) for index, part in enumerate(parts) if part
    )
