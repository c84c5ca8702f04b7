"""From a monitor's alarm to its acceptance, by the commands that it prints."""

import shlex

import pandas as pd

from tests.runs.lake import dated

WATCH = "monitor days.parquet --batch-by date --history past.db --name"


def test_a_lasting_change_is_accepted_with_its_whole_incident(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.concat([dated(range(8)), dated(range(8, 11), 1000)]).to_parquet("days.parquet")
    alarm = command(WATCH, "my shop")
    words = shlex.split(alarm.out.partition("If the data is right: dc-dask")[2])
    assert alarm.status == 1
    assert "2 other failed batches, which --incident accepts too" in command("", *words, "--lasting").out
    assert command(WATCH, "my shop").status == 1
    assert "Accepted 2 other failed batches" in command("", *words, "--lasting", "--incident").out
    assert command(WATCH, "my shop").status == 0


def test_many_batches_that_are_left_out_take_few_lines(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.concat([dated(range(8), 1000), dated(range(8, 40))]).to_parquet("days.parquet")
    *_, rest, summary = lines = command(WATCH, "shop", "--learn").out.splitlines()
    assert (len(lines), rest) == (7, "And 3 earlier; --json lists them all.")
    assert summary == "Learned from 32 batches, and left out 8."
