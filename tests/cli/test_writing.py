"""Nothing is overwritten by accident, and a write is whole or leaves no trace."""

import os
import resource
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import dc_dask
from dc_dask.sources.writing import BASELINE, PAGE, write_file

WRITERS = [
    "baseline lake -o",
    "drift lake -b reference.parquet --html",
    "independence lake --x weight --y carrier --html",
    "monitor lake/*.csv -b reference.parquet --html",
]
# How every page of version 0.1.0 starts.
OLD_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta http-equiv="Content-Security-Policy" content="default-src 'none';">
<title>Drift check passed</title>
</head>
<body style="margin:0">
<div class="dc-dask">
"""


@pytest.fixture(autouse=True)
def lake(files):
    Path("lake").mkdir()
    files.to_csv("lake/1.csv", index=False)


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("writer", WRITERS)
def test_no_command_replaces_an_input_or_a_file_of_another_kind(command, writer):
    Path("lake/empty.csv").touch()
    Path("symbolic").symlink_to("lake/empty.csv")
    os.link("lake/empty.csv", "hard")
    Path("theirs.html").write_text('<!doctype html><body><div class="dc-dask">')
    Path("other").write_text(OLD_PAGE if writer.startswith("baseline") else "dc-dask baseline 1\n")
    before = snapshot()
    for target in (
        *("lake/1.csv", "lake/empty.csv", "symbolic", "hard", f"file://{Path.cwd()}/lake/1.csv"),
        *("grams.csv", "theirs.html", "other", "lake", "new/", "grams.csv/below/it"),
    ):
        run = command(writer, target)
        assert (run.status, run.out) == (2, ""), target
        assert target in run.err
    assert snapshot() == before


@pytest.mark.parametrize("writer", WRITERS)
def test_a_command_fills_an_empty_file_and_replaces_its_own(command, writer):
    Path("out").touch()
    assert [command(writer, "out").status for _ in range(2)] == [0, 0]
    assert Path("out").stat().st_size > 1000


def test_the_page_is_not_written_to_a_history_that_is_yet_to_be_made(command):
    run = command("monitor good.csv -b reference.parquet --history new.db --html ./new.db")
    assert (run.status, Path("new.db").exists()) == (2, False)


def test_reports_and_baselines_from_python_replace_no_table(command):
    monitor = dc_dask.Monitor("reference.parquet", "drift.db")
    monitor.check("good.csv", "monday")
    before = Path("good.csv").read_bytes()
    for write in (monitor.report, monitor.baseline.save):
        with pytest.raises(ValueError, match=r"good\.csv is not a dc-dask"):
            write("good.csv")
    assert command("report -o good.csv").status == 2
    assert Path("good.csv").read_bytes() == before


def test_a_link_and_the_mode_stay_when_a_page_of_the_release_is_replaced():
    Path("page").write_text(OLD_PAGE)
    Path("page").chmod(0o640)
    Path("latest").symlink_to("page")
    os.link("page", "kept")
    write_file("latest", PAGE, "né")
    assert Path("latest").is_symlink()
    assert (Path("page").read_bytes(), Path("kept").read_text()) == ("né".encode(), OLD_PAGE)
    assert stat.S_IMODE(Path("page").stat().st_mode) == 0o640


@pytest.mark.parametrize("url", ["new/b", "dir://new/b::file://."])
def test_a_write_that_runs_out_of_room_leaves_the_earlier_file(url):
    for _ in range(2):
        write_file(url, BASELINE, b"dc-dask baseline 1\n")
    before, limits = snapshot(), resource.getrlimit(resource.RLIMIT_FSIZE)
    assert Path("new/b") in before
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot write .*new/b.*too large"):
            write_file(url, BASELINE, bytes(2**21))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert snapshot() == before


def test_standard_output_is_written_to_and_never_replaced():
    code = "from dc_dask.sources.writing import *; print('verdict', flush=True); "
    program = [sys.executable, "-c", code + "write_file('/dev/stdout', PAGE, 'page'); print('end')"]
    assert subprocess.run(program, capture_output=True).stdout == b"verdict\npageend\n"
    with open("log", "w") as log:
        subprocess.run(program, stdout=log, check=True)
    assert Path("log").read_text() == "verdict\npageend\n"


def test_a_named_pipe_stays_one():
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_file("pipe", PAGE, "page")
        assert (reader.read(), Path("pipe").is_fifo()) == ("page", True)
