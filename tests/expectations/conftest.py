import shutil

import great_expectations as gx
import pytest

import dc_dask
from tests.expectations.support import orders, quiet, sales


@pytest.fixture
def context():
    return quiet(gx.get_context(mode="ephemeral"))


@pytest.fixture(scope="session")
def baseline(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("baseline") / "orders.baseline")
    dc_dask.Baseline.fit(orders(4000, seed=100)).save(path)
    return path


@pytest.fixture(scope="session")
def learned_history(tmp_path_factory):
    path = tmp_path_factory.mktemp("history") / "drift.db"
    january = {f"2024-01-{day:02}": sales(day) for day in range(12, 32)}
    dc_dask.Monitor(history=path, name="sales").learn(january)
    return path


@pytest.fixture
def history(learned_history, tmp_path):
    """The path of a history in which the monitor "sales" has learned the days up to 31 January 2024."""
    return str(shutil.copy(learned_history, tmp_path))
