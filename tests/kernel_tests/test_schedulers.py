"""Threads, clusters, nested calls, lost workers and interrupts."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from dask.utils import key_split
from distributed import Client, Event, LocalCluster, get_task_stream
from threadpoolctl import threadpool_info, threadpool_limits

from dc_dask import dc_test, dchsic, dcmmd
from dc_dask.kernel_tests.graphs import hsic as hsic_engine
from tests.kernel_tests.formulas import assert_same_result, normal

X = normal(1500, 2, 1)
Y = 0.2 * X + normal(1500, 2, 2)


def chunked(rows):
    return da.from_array(rows, chunks=(400, 2))


def on_threads(test, *arguments, **options):
    with dask.config.set(scheduler="threads"):
        return test(*arguments, **options)


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("test", [dcmmd, dchsic])
@pytest.mark.parametrize("method", ["exact", "grouped", "nystrom"])
def test_a_cluster_agrees_with_threads(client, test, method):
    options = {"method": method, "permutations": 39}
    expected = on_threads(test, X, Y, 1, **options)
    assert_same_result(test(X, Y, 1, **options), expected)
    assert_same_result(test(chunked(X).persist(), chunked(Y), 1, **options), expected)


def test_a_cluster_shuffles_large_pairs(client, monkeypatch):
    monkeypatch.setattr(hsic_engine, "HELD_CELLS", 1000)
    monkeypatch.setattr("dc_dask.kernel_tests.graphs.inputs.STREAM_ROWS", 300)
    options = {"method": "nystrom", "permutations": 39}
    assert_same_result(dchsic(chunked(X), chunked(Y), 1, **options), on_threads(dchsic, X, Y, 1, **options))


def test_dc_test_on_a_cluster(client):
    arguments = (lambda a, b: abs(np.tanh(a).mean() - np.tanh(b).mean()),)
    options = {"sensitivity": 2 / 1500, "robustness": 1, "permutations": 99}
    found = dc_test(chunked(X), chunked(Y), *arguments, **options)
    assert found == on_threads(dc_test, X, Y, *arguments, **options)


def test_task_names_tell_the_stage(client):
    with get_task_stream() as stream:
        dcmmd(X, Y, 1, method="exact", permutations=19)
    names = {key_split(task["key"]) for task in stream.data}
    assert {"place-rows", "mmd-tiles", "mmd-sum", "mmd-statistics"} <= names


@pytest.mark.parametrize("scheduler", ["threads", "cluster"])
def test_progress_goes_to_standard_error(scheduler, request, capsys):
    if scheduler == "cluster":
        request.getfixturevalue("client")
    dcmmd(X, Y, 1)
    assert "%" not in capsys.readouterr().err
    dcmmd(X, Y, 1, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "100%" in err


@pytest.mark.parametrize("lazy", [False, True])
def test_calls_from_more_tasks_than_the_cluster_has_threads(client, lazy):
    def inner(seed):
        return dcmmd(da.from_array(X, chunks=500) if lazy else X, Y, 1, seed=seed, permutations=39)

    for seed, found in enumerate(client.gather(client.map(inner, range(4)))):
        assert_same_result(found, on_threads(dcmmd, X, Y, 1, seed=seed, permutations=39))


@pytest.mark.parametrize("own_pool", [False, True])
def test_calls_from_local_tasks_leave_blas_as_it_was(own_pool):
    def inner(seed):
        return dcmmd(chunked(X), Y, 1, seed=seed, permutations=39)

    expected = [inner(seed) for seed in range(4)]
    with (
        ThreadPoolExecutor(2) as pool,
        dask.config.set(pool=pool if own_pool else None),
        threadpool_limits(2),
    ):
        before = threadpool_info()
        found = dask.compute(*map(dask.delayed(inner), range(4)))
        assert threadpool_info() == before
    for result, wanted in zip(found, expected, strict=True):
        assert_same_result(result, wanted)


def test_a_call_from_a_thread_that_its_pool_has_not_listed_yet():
    def call():
        pool._threads.clear()
        dcmmd(chunked(X), Y, 1, permutations=39)

    # A pool that is used again starts a second thread, where it would otherwise hang.
    with ThreadPoolExecutor(2) as pool, dask.config.set(pool=pool):
        pool.submit(int).result()
        pool.submit(call).result()
        assert not pool._threads


def test_calls_from_many_threads_share_a_cluster(client):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda seed: dchsic(chunked(X), Y, 1, seed=seed), range(4)))
    for seed, result in enumerate(found):
        assert_same_result(result, on_threads(dchsic, X, Y, 1, seed=seed))


def test_killing_a_busy_worker_changes_nothing(tmp_path):
    marker = tmp_path / "killed"

    def die_mid_run(dask_worker):
        import os

        from distributed import WorkerPlugin

        class Killer(WorkerPlugin):
            def transition(self, key, start, finish, **_):
                holds_tiles = any("mmd-tiles" in str(held) for held in dask_worker.data)
                if finish == "executing" and holds_tiles:
                    marker.touch()
                    os._exit(1)

        dask_worker.plugins["killer"] = Killer()

    x, y = normal(4000, 2, 1), normal(4000, 2, 2)
    expected = on_threads(dcmmd, x, y, 1, method="exact", permutations=99)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", protocol="tcp", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(die_mid_run, workers=list(client.nthreads())[:1])
        assert_same_result(dcmmd(chunked(x), y, 1, method="exact", permutations=99), expected)
    assert marker.exists()


@pytest.mark.parametrize("progress", [False, True])
def test_an_interrupt_frees_the_cluster(client, progress):
    started, release = Event(), Event()

    def stuck(a, b):
        started.set()
        release.wait(60)
        return 0.0

    def interrupt():
        started.wait(60)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    try:
        # Holding the exception keeps its frames alive, as a notebook does.
        with pytest.raises(KeyboardInterrupt) as _held:
            dc_test(X, Y, stuck, sensitivity=1, robustness=0, progress=progress)
        assert eventually(
            lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )
    finally:
        release.set()
