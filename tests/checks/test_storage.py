import hashlib
import json
import os
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dc_dask import Baseline, check_drift
from dc_dask.baseline import storage

STORED = Path(__file__).parent / "stored"


def every_kind(rows, start=0):
    """Made by arithmetic alone, so that it is the same under every NumPy."""
    at = np.arange(start, start + rows)
    wave = np.sin(at * 0.7 + at**2 * 0.013)
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2013-01-01") + pd.to_timedelta(at // 200, unit="D"),
            "row": at,
            "key": [hashlib.md5(b"%d" % number).hexdigest() for number in at],
            "size": np.where(at % 9, wave + (at // 200 % 3) * 0.5, np.nan),
            "cost": np.where(at % 9, wave**2, np.nan),
            "$": [f"shop {number % 23}" for number in at],
            "vector": list(np.sin(np.outer(at, [0.3, 0.7, 1.9]))),
        }
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "every.baseline"
    Baseline.fit(every_kind(2000), batch_by="day").save(path)
    return path


def sealed(document, version=2):
    line, payload = b"dc-dask baseline %d\n" % version, zlib.compress(document)
    return line + hashlib.sha256(line + payload).hexdigest().encode() + b"\n" + payload


@pytest.mark.parametrize("url", ["folder/with [brackets]/a.baseline", "memory://lake/a.baseline"])
def test_a_saved_baseline_gives_the_same_result(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    baseline, batch = (
        Baseline.fit(every_kind(2000), batch_by="day"),
        every_kind(400, 5000).eval("size = size * 9"),
    )
    baseline.save(url)
    assert Baseline.load(url).digest == baseline.digest
    assert check_drift(batch, url) == check_drift(batch, baseline)


def test_format_1_still_opens_with_the_same_meaning():
    baseline = Baseline.load(STORED / "format-1.baseline")
    expected = json.loads((STORED / "format-1.json").read_text())
    batch = every_kind(400, 5000)
    result = check_drift(batch.eval("size = size * 9"), baseline)
    assert check_drift(batch, baseline).passed
    assert result.drifted_columns == ["size"]
    # A count's statistic is now a share, and was a likelihood ratio.
    kernels = result.signals.query("type == 'kernel'").statistic.to_dict()
    assert kernels == pytest.approx({name: expected["statistics"][name] for name in kernels}, abs=1e-6)
    assert result.signals.allowance.to_dict() == expected["allowances"]
    assert baseline.digest == expected["digest"]


def test_format_1_survives_saving_as_format_2(tmp_path):
    old, batch = Baseline.load(STORED / "format-1.baseline"), every_kind(400, 5000).eval("size = size * 9")
    old.save(tmp_path / "new.baseline")
    new = Baseline.load(tmp_path / "new.baseline")
    assert (new.digest, new.notes) == (old.digest, old.notes)
    assert check_drift(batch, new) == check_drift(batch, old)
    pd.testing.assert_frame_equal(new.allowances, old.allowances)


@pytest.mark.parametrize("name", ["reference", "window"])
def test_format_2_still_opens_with_the_same_meaning(name):
    baseline = Baseline.load(STORED / f"format-2-{name}.baseline")
    expected = json.loads((STORED / "format-2.json").read_text())[name]
    batch = every_kind(200, 2000)
    found = check_drift(batch.eval("size = size * 9"), baseline).signals.statistic
    assert found[list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)
    assert check_drift(batch, baseline).passed


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_file_never_loads(saved, data):
    whole = saved.read_bytes()
    at = data.draw(st.one_of(st.integers(0, 100), st.integers(0, len(whole) - 1)))
    flipped = whole[:at] + bytes([whole[at] ^ data.draw(st.integers(1, 255))]) + whole[at + 1 :]
    damaged = saved.with_name("damaged")
    damaged.write_bytes(
        data.draw(st.sampled_from([whole[:at], flipped, whole[:at] + whole[at + 1 :], whole + b"\n"]))
    )
    with pytest.raises(ValueError, match=r"damaged|not a dc-dask baseline"):
        Baseline.load(damaged)


@pytest.mark.parametrize(
    "edit",
    [
        lambda document: b"[]",
        lambda document: b"[" * 100_000,
        lambda document: document.replace(b'"type":"number"', b'"type":"os.system"'),
        lambda document: document.replace(b'"<f8"', b'"|O"'),
        lambda document: document.replace(b'"|u1",[256]', b'"|u1",[128,2]'),
        lambda document: document.replace(b'"batches":[{', b'"batches":[],"was":[{'),
    ],
)
def test_wrong_contents_under_a_right_checksum_are_refused(saved, tmp_path, edit):
    (tmp_path / "odd").write_bytes(sealed(edit(storage.read(saved)[1])))
    with pytest.raises(ValueError, match="damaged"):
        Baseline.load(tmp_path / "odd")


def test_newer_missing_and_oversized_files(saved, tmp_path, monkeypatch):
    (tmp_path / "newer").write_bytes(sealed(b"{}", version=3))
    with pytest.raises(ValueError, match="version 3, from a newer dc-dask"):
        Baseline.load(tmp_path / "newer")
    with pytest.raises(FileNotFoundError, match="no baseline"):
        Baseline.load(tmp_path / "absent")
    monkeypatch.setattr(storage, "MAX_BYTES", 100_000)
    (tmp_path / "swollen").write_bytes(sealed(b" " * 10**6))
    with pytest.raises(ValueError, match="more than 100,000 bytes"):
        Baseline.load(tmp_path / "swollen")
    with pytest.raises(ValueError, match="larger than a baseline may be"):
        Baseline.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, baseline, tmp_path, monkeypatch):
    path = tmp_path / "a.baseline"
    path.write_bytes(saved.read_bytes())

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        baseline.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [saved.read_bytes()]
