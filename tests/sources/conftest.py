import pytest

from tests.cli.conftest import command  # noqa: F401
from tests.files.conftest import tiny_pieces  # noqa: F401
from tests.files.test_remote import s3  # noqa: F401
from tests.services import postgres_url, spark  # noqa: F401
from tests.sources.stores import Store


@pytest.fixture
def store(request, tmp_path):
    return Store(request.param, tmp_path, request)


@pytest.fixture(autouse=True)
def settled_files(monkeypatch):
    monkeypatch.setattr("dc_dask.sources.files.versions.SETTLING_SECONDS", 0)
