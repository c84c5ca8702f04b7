"""The command that accepts a batch, written so that it can be copied from a page, a terminal or a chat."""

import re
import shlex

from dc_dask.report.text import visible

# Apprise escapes text for some chats only.
_CHAT_MARKUP = {
    r"<(?! )": "‹",
    r">": "›",
    r"(?<![^\W_])@": "＠",
    r"@(?=everyone|here)": "＠",
    r"\]\(": "] (",
    "`": "'",
}


def accept_command(name: str, batch_id: str, history_word: str) -> str:
    """`history_word` is already quoted for a shell."""
    named, option = f"{_shell_word(name)} {_shell_word(batch_id)}", f"--history {history_word}"
    if name.startswith("-") or batch_id.startswith("-"):
        return f"dc-dask accept {option} -- {named}"
    return f"dc-dask accept {named} {option}"


def inert(text: str) -> str:
    """Text in which no chat finds a mention, a tag, a disguised link or the end of a code block."""
    text = visible(text)
    for pattern, harmless in _CHAT_MARKUP.items():
        text = re.sub(pattern, harmless, text)
    return text


def _shell_word(word: str) -> str:
    """Quoted, and with escapes for the characters that a chat would read as markup."""
    if inert(word) == word:
        return shlex.quote(word)
    escaped = (f"\\x{ord(each):02x}" if each.isascii() and not each.isalnum() else each for each in word)
    return f"$'{''.join(escaped)}'"
