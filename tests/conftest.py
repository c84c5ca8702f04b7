import os

import pytest
from distributed import Client, LocalCluster
from hypothesis import settings

os.environ["GX_ANALYTICS_ENABLED"] = "false"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", protocol="tcp", dashboard_address=None
    ) as shared:
        yield shared


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        yield connected
