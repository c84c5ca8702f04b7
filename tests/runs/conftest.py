import pytest

from tests.cli.conftest import command  # noqa: F401
from tests.monitoring.conftest import history  # noqa: F401
from tests.runs.lake import PAST_DAYS, Lake
from tests.runs.receivers import Webhook, serving
from tests.services import postgres_url  # noqa: F401


@pytest.fixture
def webhook():
    with serving(Webhook()) as server:
        yield server


@pytest.fixture
def empty_lake(tmp_path, command, monkeypatch):  # noqa: F811
    monkeypatch.delenv("DC_DASK_HISTORY", raising=False)
    # These files are not written twice within a tick of their clock, so their times can be trusted at once.
    monkeypatch.setattr("dc_dask.sources.files.versions.SETTLING_SECONDS", 0)
    return Lake(tmp_path, command)


@pytest.fixture
def lake(empty_lake, webhook):
    """After its first run, which has seen days 0 to 7."""
    for day in range(PAST_DAYS):
        empty_lake.load(day)
    empty_lake.configure([webhook.url])
    assert empty_lake.run(PAST_DAYS - 1).status == 0
    return empty_lake
