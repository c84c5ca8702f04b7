import contextlib
import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dc_dask

PROGRAM = [sys.executable, "-m", "dc_dask"]
DRIFT = "drift grams.csv --baseline reference.parquet"

pytestmark = pytest.mark.usefixtures("files")


def test_fit_then_pass_then_fail(command):
    fitted = command("baseline reference.parquet -o orders.baseline")
    assert fitted.status == 0
    assert "Saved orders.baseline: 2,000 rows, 5 columns." in fitted.out
    assert re.search(r"day +time +nulls", fitted.out)
    good, bad = (command("drift --baseline orders.baseline", name) for name in ("good.csv", "grams.csv"))
    assert (good.status, bad.status, good.err, bad.err) == (0, 1, "", "")
    assert good.out.startswith("PASSED")
    assert bad.out.startswith("FAILED weight")
    assert re.search(r"weight +drifted +≥ [\d.]+% +1% +median", bad.out)
    assert re.search(r"carrier +ok", bad.out)


def test_a_bad_join_is_shown_as_a_pair(command, files):
    files.assign(price=files["price"].to_numpy()[::-1]).to_csv("joined.csv", index=False)
    run = command("drift joined.csv -b reference.parquet")
    assert run.status == 1
    assert re.search(r"(weight × price|price × weight) +drifted", run.out)


def test_baseline_options_reach_the_fit(command):
    run = command(
        "baseline reference.parquet -o b --json --columns weight,zone --columns carrier,day --ignore day "
        "--type zone=category --batch-by day --period W --seed 3"
    )
    expected = dc_dask.Baseline.fit(
        "reference.parquet",
        columns=["weight", "zone", "carrier"],
        types={"zone": "category"},
        batch_by="day",
        period="W",
        seed=3,
    )
    assert json.loads(run.out)["digest"] == dc_dask.Baseline.load("b").digest == expected.digest


@pytest.mark.parametrize(
    ("arguments", "settings"),
    [
        ("", {}),
        (
            "--tolerance 2% --tolerance price=0.3 --alpha 1%",
            {"tolerance": {"*": 0.02, "price": 0.3}, "alpha": 0.01},
        ),
        ("--robustness 7 --seed 2", {"robustness": 7, "seed": 2}),
    ],
)
def test_json_is_the_result_and_nothing_else(command, arguments, settings):
    run = command(f"{DRIFT} --json --html pages/drift.html {arguments}")
    assert run.status == 1
    assert json.loads(run.out) == dc_dask.check_drift("grams.csv", "reference.parquet", **settings).to_dict()
    assert "<svg" in Path("pages/drift.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "arguments",
    [
        "baseline latin.csv -o b",
        "drift latin.csv -b latin.csv",
        "independence latin.csv --x weight --y carrier",
        "monitor latin.csv -b latin.csv",
        "backtest latin.csv --batch-by day --until 2024-01-10",
    ],
)
def test_every_command_takes_an_encoding(command, files, arguments):
    files.assign(carrier=files["carrier"] + "é").to_csv("latin.csv", index=False, encoding="cp1252")
    refused, read = command(arguments), command(f"{arguments} --encoding cp1252")
    assert (refused.status, read.status, read.err) == (2, 0, "")
    assert "`encoding`" in refused.err


def test_several_files_are_one_batch(command):
    assert json.loads(command("drift good.csv grams.csv -b reference.parquet --json").out)["rows"] == 4000


def test_independence(command):
    assert command("independence good.csv --x weight,price --y carrier").status == 0
    run = command("independence good.csv --x weight,carrier --y price")
    assert run.status == 1
    assert re.search(r"weight × price +dependent", run.out)
    assert re.search(r"carrier × price +ok", run.out)
    assert run.out.count("weight × price") == 1


@pytest.mark.parametrize("content", ["", "day,weight,price,zone,carrier\n", "day,weight\n2024-01-01,1\n"])
def test_an_empty_or_incomplete_batch_fails(command, content):
    Path("batch.csv").write_text(content)
    for check in ("drift batch.csv -b reference.parquet", "independence batch.csv --x weight --y price"):
        run = command(check)
        assert (run.status, run.out[:6], run.err) == (1, "FAILED", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("drift absent.csv -b reference.parquet", "absent.csv"),
        ("drift good.csv -b absent.baseline", "absent.baseline"),
        ("drift ragged.csv -b reference.parquet", "ragged.csv: line 3"),
        ("drift few.csv -b reference.parquet", "rows"),
        ("drift good.csv", "--baseline"),
        (f"{DRIFT} --tolerance 5", "1% or 0.01"),
        (f"{DRIFT} --tolerance wieght=5%", "wieght"),
        (f"{DRIFT} --tolerance 1% --robustness 5", "not both"),
        (f"{DRIFT} --html grams.csv", "would be overwritten"),
        ("baseline good.csv -o ./good.csv", "would be overwritten"),
        ("baseline good.csv -o b --type zone", "COLUMN=KIND"),
        ("baseline good.csv -o b --ignore wieght", "Did you mean 'weight'"),
        ("independence good.csv --x day --y price", "day"),
        ("independence good.csv --x weight --y price --tolerance price=5%", "one --tolerance"),
    ],
)
def test_user_errors_give_status_2_and_no_traceback(command, files, arguments, message):
    Path("ragged.csv").write_text("day,weight\n2024-01-01,2\n3\n4\n")
    files.head(2).to_csv("few.csv", index=False)
    run = command(f"{arguments} --json")
    assert (run.status, run.out) == (2, "")
    assert message in run.err
    assert "Traceback" not in run.err


@pytest.mark.parametrize("kind", [KeyError, EOFError, BrokenPipeError, MemoryError])
@pytest.mark.parametrize("traceback", ["", "1"])
def test_a_crash_is_never_taken_for_drift(command, monkeypatch, kind, traceback):
    def crash(*args, **kwargs):
        print("chatter")
        raise kind(32, "at s3://key:" + "secret@lake/\x1b[2J")

    monkeypatch.setattr(dc_dask, "check_drift", crash)
    monkeypatch.setenv("DC_DASK_TRACEBACK", traceback)
    run = command(DRIFT)
    assert (run.status, run.out) == (2, "")
    assert ("Traceback" in run.err) == bool(traceback)
    assert "key:secret" not in run.err
    assert "\x1b" not in run.err


def test_names_and_labels_stay_text(command, files):
    name, label = "[bold]to :smile:[/x]", "\x1b]0;x\x07[red]\u202e"
    files.rename(columns={"carrier": name}).to_csv("before.csv", index=False)
    files.assign(carrier=label).rename(columns={"carrier": name}).to_csv("after.csv", index=False)
    run = command("drift after.csv -b before.csv")
    assert run.out.count(name) >= 2
    assert "[red]" in run.out
    assert run.out.replace("\n", "").isprintable()


def test_the_scheduler_does_the_work(command, client, files):
    Path("days").mkdir()
    for number in range(140):  # enough files for two partitions
        files.iloc[number::140].to_parquet(f"days/{number}.parquet", index=False)
    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    run = command(
        "drift -b reference.parquet --json --scheduler", client.scheduler.address, Path("days").resolve()
    )
    assert (run.status, json.loads(run.out)["rows"]) == (0, 2000)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before


def test_a_bad_scheduler_address_is_named(command):
    run = command(f"{DRIFT} --scheduler nonsense://127.0.0.1")
    assert run.status == 2
    assert "Cannot reach a Dask scheduler at nonsense://127.0.0.1" in run.err


@pytest.mark.parametrize(
    ("name", "arguments"), [("drift", "BATCH..."), ("run", "FILE [TABLE]..."), ("accept", "NAME BATCH_ID")]
)
def test_help_names_arguments_as_a_shell_user_knows_them(command, name, arguments):
    out = command(name, "--help").out
    assert out.splitlines()[0] == f"Usage: dc-dask {name} [OPTIONS] {arguments}"
    assert ("str>" in out, "--help" in out) == (False, True)


def test_help_imports_nothing_heavy():
    script = """
import contextlib, sys
from dc_dask.cli import main
for command in ["", "run", "baseline", "drift", "independence", "monitor", "backtest", "report"]:
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
heavy = {"numpy", "pandas", "pyarrow", "dask", "fsspec", "sqlalchemy", "jinja2", "rich"}
sys.exit(" ".join(heavy & set(sys.modules)) or 0)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.count("Usage: dc-dask") == 8


def test_an_ascii_locale_and_a_closed_pipe_leave_the_status_alone():
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run(
        [*PROGRAM, "drift", "good.csv", "-b", "reference.parquet"],
        stdout=writer,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    os.close(writer)
    assert (run.returncode, run.stderr) == (0, b"")


def test_a_terminal_gets_progress_beside_clean_json():
    screen, terminal = pty.openpty()
    arguments = [*PROGRAM, *DRIFT.split(), "--json"]
    with open("out.json", "w") as out:
        process = subprocess.Popen(arguments, stdout=out, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # how Linux ends a terminal's output
        while more := os.read(screen, 2**16):
            shown += more
    os.close(screen)
    assert process.wait() == 1
    assert b"Working" in shown
    assert json.loads(Path("out.json").read_text())["drifted_columns"] == ["weight"]
