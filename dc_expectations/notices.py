"""Adds the reasons of our failed expectations to the notices of GX's checkpoint actions.

A reason quotes names and labels from the data, so each service gets it in a form that is plain text there.
"""

import html
import shlex
from typing import Any

from dc_dask.report.text import shorten
from dc_dask.runs.notices import accept_command

from . import internals
from .expectations import STORED_TYPES
from .rendering import reason_of
from .validations import records_history

# Slack refuses a whole message if one of its sections has over 3,000 characters, or if it has over 50.
LONGEST_SLACK_SECTION = 3000
MOST_FAILURES = 4
LONGEST_REASON = 500


def add_reasons_to_notices() -> None:
    internals.extend_notices(slack=_for_slack, teams=_for_teams, email=_for_email, opsgenie=_for_opsgenie)


def _for_slack(suite_result: Any) -> list[dict]:
    kept: list[str] = []
    for line in _lines(suite_result):
        escaped = html.escape(line, quote=False)  # Slack reads <, > and & even in plain text
        if len("\n".join([*kept, escaped])) <= LONGEST_SLACK_SECTION:
            kept.append(escaped)
    text = {"type": "plain_text", "text": "\n".join(kept), "emoji": False}
    return [{"type": "section", "text": text}] if kept else []


def _for_teams(suite_result: Any) -> list[dict]:
    """Unlike a TextBlock, a TextRun is not Markdown."""
    return [
        {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]}
        for line in _lines(suite_result)
    ]


def _for_email(suite_result: Any) -> str:
    return "".join(f"\n<p>{html.escape(line)}</p>" for line in _lines(suite_result))


def _for_opsgenie(suite_result: Any) -> str:
    """An alert's description is shown as HTML."""
    return "".join(f"\n{html.escape(line, quote=False)}" for line in _lines(suite_result))


def _lines(suite_result: Any) -> list[str]:
    failures = [
        each
        for each in suite_result.results
        if not each.success and each.expectation_config.type in STORED_TYPES
    ]
    lines = []
    for failure in failures[:MOST_FAILURES]:
        title = STORED_TYPES[failure.expectation_config.type].__name__
        lines.append(f"{title} failed. {shorten(reason_of(failure), LONGEST_REASON)}".strip())
        if command := _accept_command(failure):
            lines.append(f"If the data is right: {command}")
    if len(failures) > MOST_FAILURES:
        lines.append(f"And {len(failures) - MOST_FAILURES} more.")
    return lines


def _accept_command(failure: Any) -> str | None:
    raised = failure.exception_info.get("raised_exception", True)
    if raised or not records_history(failure.expectation_config):
        return None
    arguments = failure.expectation_config.kwargs
    # The result has lost a URL's credentials, and a variable may be one that only GX knows.
    is_plain = "://" not in arguments["history"] and "${" not in arguments["history"]
    history = shlex.quote(arguments["history"]) if is_plain else '"$DC_DASK_HISTORY"'
    return accept_command(arguments["name"], arguments["recorded_as"], history)
