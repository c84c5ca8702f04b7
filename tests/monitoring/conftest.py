import uuid

import pytest
import sqlalchemy as sa

import dc_dask
from tests.monitoring.orders import orders
from tests.services import pooled_url, postgres_url  # noqa: F401


@pytest.fixture(scope="session")
def baseline():
    return dc_dask.Baseline.fit(orders(10_000, 30_000))


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.services)])
def history(request, tmp_path):
    """The URL of an empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/drift.db"
    server, name = sa.make_url(request.getfixturevalue("postgres_url")), f"history_{uuid.uuid4().hex}"
    with sa.create_engine(
        server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    ).connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        # The monitor must not rely on a server's defaults.
        connection.exec_driver_sql(
            f"ALTER DATABASE {name} SET default_transaction_isolation = 'serializable'"
        )
        connection.exec_driver_sql(f"ALTER DATABASE {name} SET timezone = 'Asia/Tokyo'")
    return server.set(database=name).render_as_string(hide_password=False)


@pytest.fixture
def monitor(baseline, history):
    return dc_dask.Monitor(baseline, history)
