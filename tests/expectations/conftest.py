import great_expectations as gx
import pytest

import dc_dask
from tests.expectations.support import orders, quiet


@pytest.fixture
def context():
    return quiet(gx.get_context(mode="ephemeral"))


@pytest.fixture(scope="session")
def baseline(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("baseline") / "orders.baseline")
    dc_dask.Baseline.fit(orders(4000, seed=100)).save(path)
    return path
