import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[2]


def test_the_etl_job_quarantines_the_bad_rows_and_can_be_retried(tmp_path):
    job = runpy.run_path(ROOT / "examples/quarantine.py")["main"]
    for _ in range(2):
        job(tmp_path)
        published = [pd.read_parquet(path) for path in sorted((tmp_path / "published").iterdir())]
        held = pd.read_parquet(tmp_path / "quarantine/2024-03-03.parquet")
        assert [len(day) for day in published] == [5000, 5000, 5000 - len(held), 5000]
        assert (set(held.country), set(published[2].country)) == ({"FR"}, {"DE", "US"})
        assert "price" in (tmp_path / "quarantine/2024-03-03.html").read_text(encoding="utf-8")


def test_a_year_of_flights_alarms_on_the_planted_faults_and_little_else(tmp_path):
    command = [sys.executable, "-X", "utf8", ROOT / "examples/monitor_flights.py", tmp_path]
    out = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    alarms = {line[5:10]: line for line in out.splitlines() if line.startswith("2013")}
    planted = {"06-12": "carrier"} | dict.fromkeys(["08-19", "08-20", "08-21"], "United")
    planted |= {f"11-0{day}": "distance" for day in range(4, 9)}
    assert all(cause in alarms[day] for day, cause in planted.items())
    assert len(alarms) - len(planted) <= 0.03 * 275
    assert "United" in (tmp_path / "drift.html").read_text(encoding="utf-8")


def test_a_short_life_is_quiet_under_garbage_and_catches_nulls():
    live = runpy.run_path(ROOT / "benchmarks/monitor_lives.py")["live"]
    assert live(seed=0, days=30, rows=20_000) == (0, True, True)


def test_the_speed_benchmark_runs(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    rows = runpy.run_path(ROOT / "benchmarks/speed_monitor.py")["rows"]
    jobs = [row["job"] for row in rows(days=2, rows=1000, long=3, columns=3, repeats=1)]
    assert len(set(jobs)) == 13
