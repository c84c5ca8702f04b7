"""A forked child can test and check, whatever its parent was doing. Each parent is a process of its own."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PROGRAM = """
import faulthandler, os, threading
from concurrent.futures import ThreadPoolExecutor
import dask, dask.array as da, numpy as np, pandas as pd
import dc_dask

def work():
    rows = np.random.default_rng(0).normal(size=300_000)
    table = pd.DataFrame({{"x": rows}})
    assert dc_dask.check_drift(table, table).passed
    assert dc_dask.dcmmd(da.from_array(rows[:400], chunks=100), rows[:400] + 3, 1).reject

def fork():
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
    else:
        faulthandler.dump_traceback_later(100, exit=True)
        work()
        os._exit(0)

{parent}
"""

PARENTS = {
    "worked, on any thread or pool": """
work(); fork()
with ThreadPoolExecutor(1) as other:
    other.submit(lambda: (work(), fork())).result()
for setting in ("pool", "scheduler"):
    with ThreadPoolExecutor(2) as pool, dask.config.set({setting: pool}):
        work(); fork()
""",
    "used only Dask": "da.ones(100, chunks=10).sum().compute(); fork()",
    "has a client": """
from distributed import Client
with Client(n_workers=0, host="127.0.0.1", protocol="tcp", dashboard_address=None):
    fork()
""",
    "holds locks on another thread": """
from dask.tokenize import tokenize_lock
from numba.core.compiler_lock import global_compiler_lock
from dc_dask.execution.run import single_blas_thread
import dc_dask.stats.jit
locks = [single_blas_thread._lock, dask.threaded.pools_lock, dask.config.config_lock, tokenize_lock]
held = threading.Event()

def hold():
    for lock in locks:
        lock.acquire()
    with global_compiler_lock:
        held.set()
        threading.Event().wait(0.3)

threading.Thread(target=hold).start()
held.wait(); fork(); os._exit(0)
""",
}


@pytest.mark.parametrize("parent", PARENTS)
def test_a_child_works_when_its_parent(parent):
    program = PROGRAM.format(parent=PARENTS[parent])
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
