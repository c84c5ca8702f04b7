import pytest

import dc_dask
from examples.flights import load_flights
from tests.checks.samples import make_orders


@pytest.fixture(scope="session")
def baseline():
    return dc_dask.Baseline.fit(make_orders())


@pytest.fixture
def batch():
    return make_orders(seed=1)


@pytest.fixture(scope="session")
def flights():
    return load_flights()
