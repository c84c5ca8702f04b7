import json
import logging
import multiprocessing
import shlex
import socket
import subprocess
import threading

import pytest

from dc_dask.cli import main
from dc_dask.runs.memory import Alarm
from dc_dask.runs.notices import Wording
from dc_dask.runs.sending import MOST_FAILURES
from tests.monitoring.shop import date
from tests.runs.lake import dated, orders
from tests.runs.receivers import Mailbox, Webhook, serving

ORDERS = {"source": "orders", "batch_by": "date"}
HOSTILE = "-$(touch x); `id` <!channel> @everyone [pay](http://a.example) 'q' \\ é"


def test_an_incident_is_told_once_and_its_command_accepts_it(lake, webhook):
    lake.load(8, orders(8, 1000))
    assert [lake.run(8).status, lake.run(8).status] == [1, 1]
    (notice,) = webhook.take()
    assert (notice["title"], notice["type"]) == ("dc-dask: orders failed", "failure")
    assert lake.monitor().result(date(8)).reason in notice["message"]
    program, *words = shlex.split(notice["message"].splitlines()[-1])
    assert (program, lake.command("", *words).status) == ("dc-dask", 0)
    assert [lake.run(8).status, lake.run(8).status] == [0, 0]
    (notice,) = webhook.take()
    assert (notice["type"], notice["message"].splitlines()[0]) == ("success", "Accepted.")


def test_a_lasting_fault_is_one_incident_until_it_is_accepted_and_fails_again(lake, webhook):
    for day in (8, 9):
        lake.load(day, orders(day, 1000))
        lake.run(day)
    assert webhook.titles() == ["orders failed"]
    lake.accept(9)
    lake.load(10, orders(10, 10**6))
    assert lake.run(10).status == 1
    assert webhook.titles() == ["orders: incident ended", "orders failed"]


def test_many_incidents_between_two_runs_share_a_notice(lake, webhook):
    for day in range(8, 16):
        lake.load(day, orders(day, 1 if day % 2 else 1000))
    assert f"{date(14)} failed, though later batches passed" in lake.run(15).out
    assert webhook.titles() == ["orders failed in 4 incidents that have ended"]


def test_a_receiver_that_is_down_gets_its_notices_later_and_the_other_none_twice(lake, webhook):
    with serving(Webhook()) as flaky:
        flaky.is_down = True
        lake.configure([flaky.url, webhook.url])
        lake.load(8, orders(8, 1000))
        run = lake.run(8)
        assert (run.status, webhook.titles()) == (1, ["orders failed"])
        assert "could not be sent to json:// (" in run.err
        assert "503" in run.err
        lake.load(9)
        notices = json.loads(lake.run(9, "--json").out)["notices"]
        assert [bool(notice["error"]) for notice in notices] == [True, True, False]
        flaky.is_down = False
        assert [lake.run(9).err, lake.run(9).err] == ["", ""]
        assert flaky.titles() == ["orders failed", "orders: incident ended"]
        assert webhook.titles() == ["orders: incident ended"]


def test_a_dead_receiver_is_given_up_for_the_run_and_its_successor_gets_the_notices(empty_lake, webhook):
    tables = {f"t{number}": {"source": "nowhere"} for number in range(MOST_FAILURES + 2)}
    webhook.is_down = True
    empty_lake.configure([webhook.url], tables)
    assert empty_lake.run(0).err.count("could not be sent") == len(tables)
    assert webhook.refused == MOST_FAILURES
    webhook.is_down = False
    empty_lake.configure([webhook.url + "/renewed"], tables)
    empty_lake.run(0)
    assert webhook.titles() == [f"{name} could not be checked" for name in tables]


def test_a_run_without_receivers_leaves_the_news_for_one_with(lake, webhook):
    lake.configure()
    lake.load(8, orders(8, 1000))
    assert lake.run(8).status == 1
    lake.configure([webhook.url])
    lake.run(8)
    assert webhook.titles() == ["orders failed"]


def test_a_broken_table_stops_no_other_and_tells_its_own_receiver(lake, webhook, monkeypatch):
    monkeypatch.delenv("SHOP_URL", raising=False)
    with serving(Mailbox()) as mailbox:
        users = {"source": "users.csv", "notify": mailbox.url}
        lake.configure([webhook.url], {"users": users, "shop": {"source": "${SHOP_URL}"}, "orders": ORDERS})
        lake.load(8)
        run = lake.run(8)
        assert (run.status, lake.run(8).status, lake.run(8, "orders").status) == (2, 2, 0)
        assert f"orders: checked {date(8)}" in run.out
        assert "SHOP_URL is not set" in run.err
        assert webhook.titles() == ["shop could not be checked"]
        orders(0).to_csv(lake.folder / "users.csv", index=False)
        assert lake.run(8, "users").status == 0
    first, second = mailbox.received
    assert [first["Subject"], second["Subject"]] == [
        "dc-dask: users could not be checked",
        "dc-dask: users: can be checked again",
    ]
    assert "no such file" in first.get_body(["plain"]).get_content()


@pytest.mark.parametrize(
    ("notify", "arguments", "words"),
    [
        (["slak://T1/B2/token"], [], "Apprise cannot use the URL slak:// ("),
        ([], ["order"], "no table 'order'. Did you mean 'orders'?"),
        ([], ["--now", "01/02/2024"], "--now takes a time such as"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_it_starts(empty_lake, notify, arguments, words):
    empty_lake.configure(notify)
    run = empty_lake.run(0, *arguments)
    assert (run.status, run.out) == (2, "")
    assert words in run.err
    assert not (empty_lake.folder / "drift.db").exists()


def test_users_text_is_neither_markup_nor_shell(tmp_path):
    notice = Wording(HOSTILE, "drift.db").beginning(Alarm("incident", HOSTILE, [HOSTILE + "1"]))
    assert [mark for mark in ("<", ">", "@", "](", "`") if mark in notice.title + notice.body] == []
    script = 'dc-dask() { printf "%s\\n" "$@"; }; ' + notice.body.splitlines()[-1]
    words = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, encoding="utf-8").splitlines()
    assert words == ["accept", "--history", "drift.db", "--", HOSTILE, HOSTILE + "1"]
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def closed():
    """The address of a port that we hold, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_secrets_appear_nowhere(empty_lake, webhook, closed, monkeypatch, caplog):
    folder = empty_lake.folder / "s3cr3t-folder"
    folder.mkdir()
    (folder / "notes.txt").write_text("skipped, with a warning")
    (folder / "orders.csv").write_text(dated(range(3)).to_csv(index=False) + f"1,1,{date(2)},too,many\n" * 50)
    environment = {
        "FOLDER": folder.name,
        "HOOK": f"json://{closed}/s3cr3tT0ken",
        "PW": "s3cr3t/p@ss",
        "DC_DASK_TRACEBACK": "1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    tables = {
        "orders": {"source": "${FOLDER}", "batch_by": "date"},
        "absent": {"source": "${FOLDER}/absent.csv"},
        "users": {"source": f"postgresql://u:${{PW}}@{closed}/shop", "table": "users"},
        "literal": {"source": f"postgresql://u:s3cr3t-literal@{closed}/shop", "table": "users"},
    }
    empty_lake.configure(["${HOOK}", webhook.url], tables)
    caplog.set_level(logging.DEBUG, "apprise")
    runs = [empty_lake.run(2, "--html", empty_lake.folder / "site"), empty_lake.run(2, "--json")]
    pages = [page.read_text() for page in (empty_lake.folder / "site").iterdir()]
    stored = [(empty_lake.folder / "drift.db").read_bytes(), empty_lake.monitor().result(date(2)).to_dict()]
    assert len(webhook.received) == len(tables)
    assert "${FOLDER}/absent.csv" in runs[0].out
    assert "notes.txt" in caplog.text
    assert "s3cr3t" not in repr([runs, pages, stored, webhook.received, caplog.text])


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.monitoring.warm"])
    return context


def started(processes, lake):
    process = processes.Process(target=main, args=(["run", str(lake.file), "--now", date(9)],), daemon=True)
    process.start()
    return process


@pytest.fixture
def failing(empty_lake, webhook, history):
    """Before the first run, with a broken last day."""
    for day in range(9):
        empty_lake.load(day, orders(day, 1000 if day == 8 else 1))
    empty_lake.configure([webhook.url], top={"history": history})
    return empty_lake


def test_two_runs_at_once_send_one_notice(failing, webhook, processes):
    # The first to send is kept waiting, so that the other arrives while the notice is on its way.
    webhook.on_post = lambda: threading.Event().wait(1)
    runs = [started(processes, failing) for _ in range(2)]
    for run in runs:
        run.join()
    assert [run.exitcode for run in runs] == [1, 1]
    assert failing.checked(8) == []
    assert webhook.titles() == ["orders failed"]


def test_a_run_that_is_killed_while_sending_loses_no_notice(failing, webhook, processes):
    def kill():
        run.kill()
        raise ConnectionError

    webhook.on_post = kill
    run = started(processes, failing)
    run.join()
    assert (run.exitcode, webhook.received) == (-9, [])
    webhook.on_post = lambda: None
    assert failing.run(8).status == 1
    assert webhook.titles() == ["orders failed"]


@pytest.mark.parametrize(
    "step", ["splitting.SplitReader._check", "feeding.move_bookmark", "running.queue_notices"]
)
def test_a_run_that_is_interrupted_is_finished_by_the_next(empty_lake, webhook, monkeypatch, step):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    for day in range(6):
        empty_lake.load(day, orders(day, 1000 if day == 5 else 1))
    empty_lake.configure([webhook.url])
    with monkeypatch.context() as patch:
        patch.setattr(f"dc_dask.runs.{step}", interrupt)
        assert empty_lake.run(5).status == 130
    empty_lake.load(6)
    assert empty_lake.run(6).status == 0
    statuses = empty_lake.monitor().history(superseded=True)["status"].tolist()
    assert statuses == ["learned"] * 5 + ["failed", "passed"]
    assert webhook.titles() == ["orders failed", "orders: incident ended"]
