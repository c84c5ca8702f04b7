"""What a run found, as a person reads it in a terminal."""

import os
from collections import Counter
from collections.abc import Iterator

from dc_dask.cli.batches import left_out_lines
from dc_dask.cli.printing import print_line, styled
from dc_dask.cli.running import COULD_NOT_RUN, FAILED, PASSED, TRACEBACK_VARIABLE, print_error
from dc_dask.report.sentences import joined
from dc_dask.report.text import counted
from dc_dask.runs.running import Outcome
from dc_dask.runs.standing import Status, span_of

EXIT_STATUS = {
    Status.PASSED: PASSED,
    Status.WAITING: PASSED,
    Status.OVERDUE: FAILED,
    Status.FAILED: FAILED,
    Status.ERROR: COULD_NOT_RUN,
}
_STATUS_WIDTH = max(map(len, Status))
_MOST_LISTED = 10


def print_outcomes(outcomes: list[Outcome]) -> None:
    for outcome in outcomes:
        style = "bold green" if EXIT_STATUS[outcome.status] == PASSED else "bold red"
        badge = styled(outcome.status.upper().ljust(_STATUS_WIDTH), style)
        print_line(badge, f"{outcome.standing.name}: {_activity(outcome)}")
        for line in _details(outcome):
            print_line(" " * _STATUS_WIDTH, line)
    counts = Counter(outcome.status for outcome in outcomes)
    tally = ", ".join(f"{counts[status]:,} {status}" for status in EXIT_STATUS if counts[status])
    sent = sum(each.error is None for outcome in outcomes for each in outcome.deliveries)
    print_line()
    print_line(f"Tables: {tally.replace(Status.ERROR, 'could not be checked')}. Notices sent: {sent:,}.")


def print_troubles(outcomes: list[Outcome]) -> None:
    """On standard error, where cron and orchestrators look."""
    for outcome in outcomes:
        standing = outcome.standing
        if outcome.failure and os.environ.get(TRACEBACK_VARIABLE):
            print_error(outcome.failure)
        if standing.memory.error:
            print_line(f"Error: {standing.name} could not be checked. {standing.memory.error}", stderr=True)
        if outcome.failed_earlier and EXIT_STATUS[outcome.status] == PASSED:
            failed = joined([row["batch_id"] for row in outcome.failed_earlier])
            print_line(
                f"Warning: {standing.name} failed on {failed}. Later batches passed, so the exit status "
                "shows this only with --strict.",
                stderr=True,
            )
        for each in outcome.deliveries:
            if each.error:
                print_line(
                    f"Warning: The notice {each.title!r} could not be sent to {each.receiver}, and the next "
                    f"run will try again. {each.error}",
                    stderr=True,
                )


def _activity(outcome: Outcome) -> str:
    done = [f"learned {counted(outcome.learned, 'past batch', 'past batches')}"] if outcome.learned else []
    if outcome.left_out:
        done.append(f"left out {len(outcome.left_out):,}")
    if outcome.judged:
        done.append(f"checked {span_of([row['batch_id'] for row in outcome.judged])}")
    return ", ".join(done) or ("could not be checked" if outcome.standing.memory.error else "nothing new")


def _details(outcome: Outcome) -> Iterator[str]:
    standing, wording = outcome.standing, outcome.wording
    yield from left_out_lines(outcome.left_out)
    for row in outcome.failed_earlier[-_MOST_LISTED:]:
        yield f"{row['batch_id']} failed, though later batches passed: {row['reason']}"
        yield f"To accept: {wording.command_for(row['batch_id'])}"
    for alarm in standing.alarms:
        yield f"{span_of(alarm.batches)}: {alarm.reason}" if alarm.batches else alarm.reason
        if command := wording.accept_command(alarm):
            yield f"To accept: {command}"
    if not standing.alarms and (outcome.judged or not standing.judged):
        yield standing.summary
    yield from standing.remarks
