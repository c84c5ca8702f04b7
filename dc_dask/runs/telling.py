"""Turns the difference between how a table stands and what people were told into notices, exactly once."""

from dc_dask.monitoring.history import History, Row
from dc_dask.monitoring.incidents import ENDED, Incident
from dc_dask.monitoring.records import causes_of
from dc_dask.runs import outbox
from dc_dask.runs.memory import Alarm, Told, locked
from dc_dask.runs.notices import Notice, Wording
from dc_dask.runs.standing import Standing, alarm_of

# More incidents than this that began and ended unseen share one notice.
MOST_TOLD_APART = 3


def start_telling(history: History, last_id: int) -> None:
    """Before a table's first read: what has ended by now is no news, but what a killed run records is."""
    with locked(history) as row:
        if row.memory.told is None:
            row.update(told=Told([], last_id))


def queue_notices(history: History, standing: Standing, wording: Wording) -> None:
    """Of two runs that would tell the same news, the second finds it told and looks again."""
    while told := standing.memory.told:
        now_told = Told(standing.alarms, standing.last_id)
        if now_told == told:
            return
        with locked(history) as row:
            if row.memory.told == told:
                outbox.add(row.connection, history.monitor, _news(standing, told, wording))
                row.update(told=now_told)
                return
        standing = Standing.of(history)


def _news(standing: Standing, told: Told, wording: Wording) -> list[Notice]:
    def is_among(alarm: Alarm, others: list[Alarm]) -> bool:
        return any(map(alarm.continues, others))

    ended = [alarm for alarm in told.alarms if not is_among(alarm, standing.alarms)]
    notices = [wording.ending(alarm, _acceptance(alarm, standing)) for alarm in ended]
    unseen = [
        alarm
        for alarm in map(alarm_of, _ended_since(standing, told.up_to))
        if not is_among(alarm, told.alarms)
    ]
    if len(unseen) > MOST_TOLD_APART:
        notices.append(wording.digest(unseen))
    else:
        for alarm in unseen:
            notices += [wording.beginning(alarm), wording.ending(alarm, None)]
    return notices + [wording.beginning(each) for each in standing.alarms if not is_among(each, told.alarms)]


def _ended_since(standing: Standing, last_id: int) -> list[Incident]:
    """Those with a newly failed batch. One that has failed again as it did before, on late rows, is not."""
    before = {row["batch_id"]: row for row in standing.rows if row["id"] <= last_id}

    def is_new(row: Row, incident: Incident) -> bool:
        if row["id"] <= last_id:
            return False
        earlier = before.get(row["batch_id"])
        if earlier is None or earlier["accepted_at"]:
            return True
        return not all(cause in causes_of(earlier) for cause in incident.causes)

    return [
        incident
        for incident in standing.incidents
        if incident.status == ENDED and any(is_new(row, incident) for row in incident.rows)
    ]


def _acceptance(alarm: Alarm, standing: Standing) -> Row | None:
    if alarm.kind == "overdue":
        row = standing.current.get(alarm.batches[-1])
        return row if row and row["accepted_at"] else None
    same = [incident for incident in standing.incidents if alarm.continues(alarm_of(incident))]
    return same[-1].acceptance if same else None
