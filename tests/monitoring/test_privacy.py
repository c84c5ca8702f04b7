"""No stray cell, and no cell of a private column, is stored or shown."""

import json
import re
import sqlite3
import zlib
from contextlib import closing, suppress

import pandas as pd
import pytest

import dc_dask
from dc_dask.baseline import storage
from tests.checks.samples import overwrite
from tests.monitoring.shop import date, past, sales

SALARY = 73_195.17


def with_secrets(batch, day=0):
    return batch.assign(
        clinic=batch.country.map(lambda country: f"secret {country}"),
        email=[f"secret{order:06}@shop.example" for order in batch.order],
        salary=(batch.weight * 5000).where(batch.index % 3 > 0, SALARY),
    )


def stored_text(history):
    texts = []
    with closing(sqlite3.connect(history)) as database:
        for table in ("dc_dask_checks", "dc_dask_periods"):
            for cell in (cell for row in database.execute(f"SELECT * FROM {table}") for cell in row):
                with suppress(TypeError, zlib.error):
                    cell = zlib.decompress(cell)
                texts.append(str(cell))
    return " ".join(texts)


def everything_written(folder, kind, batches, **choices):
    """What a baseline, a history, results and pages hold after these batches, and the results."""
    table, texts, baseline = past(20, with_secrets), [], None
    if kind != "learning":
        baseline = dc_dask.Baseline.fit(table, batch_by="at" if kind == "window" else None, **choices)
        baseline.save(folder / "saved")
        texts += [storage.read(folder / "saved")[1].decode(), *baseline.notes]
    monitor = dc_dask.Monitor(baseline, folder / "drift.db", **({} if baseline else choices))
    if not baseline:
        monitor.learn(table, batch_by="at")
    results = [monitor.check(batch, date(day)) for day, batch in enumerate(batches, 21)]
    monitor.report(folder / "drift.html")
    texts += [(folder / "drift.html").read_text(encoding="utf-8"), stored_text(folder / "drift.db")]
    texts += [json.dumps(result.to_dict()) + result._repr_html_() for result in results]
    return " ".join(texts), results


KINDS = ["reference", "window", "learning"]


@pytest.mark.parametrize("kind", KINDS)
def test_stray_cells_are_never_written(kind, tmp_path):
    passing, failing = (with_secrets(sales(day)) for day in (21, 22))
    passing.loc[:4, "country"] = passing.email
    failing = failing.assign(country=failing.country.mask(failing.index % 2 == 0, failing.email))
    text, results = everything_written(tmp_path, kind, [passing, failing])
    assert [result.drifted_columns for result in results] == [[], ["country"]]
    assert "@shop.example" not in text
    assert "secret DE" in text  # a label that many rows share


@pytest.mark.parametrize("private", [True, ["clinic", "email", "salary"]])
@pytest.mark.parametrize("kind", KINDS)
def test_private_columns_are_judged_but_never_written(kind, private, tmp_path):
    batches = [
        overwrite(with_secrets(sales(21)), 0.4, clinic="secret new"),
        with_secrets(sales(22)).replace({"salary": {SALARY: 91_357.77}}),
        with_secrets(sales(23)).assign(salary=lambda batch: batch.salary + 444_000),
    ]
    text, results = everything_written(tmp_path, kind, batches, private=private)
    assert [result.drifted_columns for result in results] == [["clinic"], ["salary"], ["salary"]]
    assert "secret" not in text
    assert not re.search(r"(?<![\d.])(73,?195|91,?35[78]|517,?195)", text)


def test_an_independence_check_keeps_private_labels_to_itself():
    table = pd.concat(with_secrets(sales(day)) for day in range(3))
    result = dc_dask.check_independence(table, x="clinic", y="country", private="clinic")
    assert not result.passed
    assert "secret" not in json.dumps(result.to_dict())


@pytest.mark.parametrize("baseline_kind", ["fixed", "learning"])
def test_ids_that_differ_only_in_a_hidden_part_stay_apart(baseline_kind, history):
    monitor = dc_dask.Monitor(past(5) if baseline_kind == "fixed" else None, history)
    ids = [f"https://user:hunter2@shop.example/export?token={number}" for number in (1, 2)]
    for batch_id, rows in zip(ids, (400, 500), strict=True):
        monitor.check(sales(rows, rows), batch_id)
    assert [monitor.result(batch_id).rows for batch_id in ids] == [400, 500]
    assert monitor.history()["batch_id"].is_unique
    assert "hunter2" not in monitor.history().to_json(date_format="iso")


@pytest.mark.parametrize(
    "text", ["host=db password=secret", "Server=db;Pwd=secret", "postgresql:/u:secret@db/x"]
)
def test_a_connection_string_does_not_become_a_file(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="connection string") as error:
        dc_dask.Monitor(history=text)
    assert "secret" not in str(error.value)
    assert not list(tmp_path.iterdir())
