import multiprocessing
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dc_dask
from tests.monitoring.orders import die_before_commit, in_cents, numbered, orders, write
from tests.monitoring.shop import record_days


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.monitoring.warm"])
    return context


def test_eight_writers_some_killed_leave_a_whole_history(baseline, history, processes, tmp_path):
    chance, receipts = random.Random(0), tmp_path / "receipts"
    receipts.touch()
    # Neighbours share half of their batches, and all eight race to create the tables.
    shares = [chance.sample(range(5 * index, 5 * index + 10), 10) for index in range(8)]
    barrier, released = processes.Barrier(9), processes.Barrier(1)

    def start(numbers, gate):
        writer = processes.Process(
            target=write, args=(baseline, history, numbers, gate, receipts), daemon=True
        )
        writer.start()
        return writer

    writers = [start(numbers, barrier) for numbers in shares]
    barrier.wait(120)
    killed = 0
    for progress in (2, 6, 10, 14, 18):
        while len(receipts.read_text().splitlines()) < progress:
            assert not any(writer.exitcode for writer in writers)
            time.sleep(0.002)
        index = chance.choice([index for index, writer in enumerate(writers) if writer.is_alive()])
        writers[index].kill()
        writers[index].join()
        killed += writers[index].exitcode == -signal.SIGKILL
        writers[index] = start(shares[index], released)  # as a scheduler would
    for writer in writers:
        writer.join()
    assert killed
    assert [writer.exitcode for writer in writers] == [0] * 8

    monitor = dc_dask.Monitor(baseline, history)
    rows = monitor.history(superseded=True).astype({"batch_id": int}).set_index("batch_id")
    assert sorted(rows.index) == list(range(45))
    assert sorted(rows["step"]) == list(range(1, 46))
    for number, row in rows.iterrows():
        assert row["passed"] == (number % 5 != 0) == monitor.result(number).passed
        assert row["level"] == 0.05 / (row["step"] * (row["step"] + 1))
    for line in receipts.read_text().splitlines():
        number, level = line.split()
        assert rows.loc[int(number), "level"] == float(level)


def test_a_kill_during_a_repair_leaves_the_old_row_standing(baseline, history, monitor, processes):
    monitor.check(in_cents(orders(2)), batch_id="monday")
    before = monitor.history(superseded=True)
    writer = processes.Process(target=die_before_commit, args=(baseline, history))
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    assert monitor.history(superseded=True).equals(before)
    assert monitor.check(orders(2), batch_id="monday").alpha == 0.05 / 6


def test_threads_can_share_one_monitor(monitor):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: monitor.check(numbered(number), number), [*range(6)] * 3))
    assert sorted(monitor.history(superseded=True)["step"]) == [1, 2, 3, 4, 5, 6]


def test_writers_race_to_start_a_monitor_that_learns(history, processes):
    barrier = processes.Barrier(3)
    writers = [processes.Process(target=record_days, args=(history, range(24), barrier)) for _ in range(3)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 3
    rows = dc_dask.Monitor(history=history).history(superseded=True)
    assert rows["passed"].tolist() == [day != 20 for day in range(24)]


@pytest.mark.services
def test_a_history_behind_a_pooler_in_transaction_mode(baseline, pooled_url):
    monitor = dc_dask.Monitor(baseline, pooled_url, name="pooled")
    for start in (0, 20):  # psycopg prepares a statement that one connection has run five times
        monitor.backfill({number: numbered(number) for number in range(start, start + 20)})
    assert monitor.history()["step"].tolist() == list(range(1, 41))
