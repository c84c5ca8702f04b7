"""Fixtures that start real servers on loopback, for tests with the `services` marker.

Import a fixture into the test module or conftest that needs it.
"""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa

# PostgreSQL and PgBouncer refuse to run as root, and other users can't enter pytest's temporary folders.
ACCOUNT = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


def postgres_programs():
    """The folder of PostgreSQL's server programs, which Debian keeps off the PATH."""
    folders = os.pathsep.join([os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")])
    initdb = shutil.which("initdb", path=folders)
    if initdb is None:
        pytest.fail("PostgreSQL is not installed; on Debian, run `apt-get install postgresql`.")
    return Path(initdb).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_url():
    with postgres_server() as url:
        yield url


@contextlib.contextmanager
def postgres_server():
    """The SQLAlchemy URL of an empty database on a PostgreSQL server of our own."""
    programs = postgres_programs()
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        if ACCOUNT:
            shutil.chown(folder, ACCOUNT["user"], ACCOUNT["group"])

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **ACCOUNT)

        port = free_port()
        run("initdb", "--username=tester", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run("pg_ctl", "--wait", "--log=server.log", f"--options={options}", "start")
        try:
            yield f"postgresql+psycopg2://tester@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "--wait", "--mode=immediate", "stop")


@pytest.fixture
def pooled_url(postgres_url):
    """That database through psycopg 3 and a PgBouncer that gives every transaction the same connection."""
    program = shutil.which("pgbouncer", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if program is None:
        pytest.fail("PgBouncer is not installed; on Debian, run `apt-get install pgbouncer`.")
    server, port = sa.make_url(postgres_url), free_port()
    with tempfile.TemporaryDirectory(prefix="pgbouncer-") as folder:
        os.chmod(folder, 0o755)
        Path(folder, "pool.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={server.port} user=tester\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
            "log_connections = 0\nlog_disconnections = 0\n"
        )
        with subprocess.Popen([program, "pool.ini"], cwd=folder, stderr=subprocess.PIPE, **ACCOUNT) as pooler:
            try:
                assert any(b"listening on" in line for line in pooler.stderr)
                yield server.set(drivername="postgresql+psycopg", port=port)
            finally:
                pooler.kill()


@pytest.fixture(scope="session")
def spark():
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "SPARK_LOCAL_IP", "127.0.0.1")
        patch.setitem(os.environ, "PYSPARK_PYTHON", sys.executable)
        builder = SparkSession.builder.master("local[1]").config("spark.driver.host", "127.0.0.1")
        # Optimising the Java code would take longer than these small jobs do.
        builder = builder.config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        session = builder.config("spark.ui.enabled", "false").getOrCreate()
    yield session
    session.stop()


def run_chromium(*arguments):
    """The output of a headless Chromium that can resolve no host, so pages are seen as they are offline."""
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.fail("Chromium is not installed; on Debian, run `apt-get install chromium`.")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),  # Chromium won't start as root without it
    ]
    with tempfile.TemporaryDirectory(prefix="chromium-", ignore_cleanup_errors=True) as profile:
        command = [chromium, *flags, f"--user-data-dir={profile}", *arguments]
        return subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=120).stdout
