"""JSON Lines are parsed once where they can be, and give the rows that a second parse would."""

import gc
import json
import pickle
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dc_dask.sources.files import jsonl, keeping, versions
from dc_dask.sources.opening import open_source
from tests.files.reading import bad_lines_of, cells_of, rows_of

CELLS = [None, 1, 2.5, 2**60 + 1, "a", True, [1], [0.5], {"x": 1}, {"y": "b"}]


@pytest.fixture(autouse=True)
def parses(monkeypatch):
    """Files count as settled at once. Holds an item for each parse after the first."""
    monkeypatch.setattr(versions, "SETTLING_SECONDS", -1)
    again, parse = [], jsonl._parse

    def counted(text, schema, other_keys):
        again.extend([text] if other_keys == "ignore" else [])
        return parse(text, schema, other_keys)

    monkeypatch.setattr(jsonl, "_parse", counted)
    return again


@pytest.fixture
def path(tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"a": 1}\n' * 500)
    return tmp_path / "rows.jsonl"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.dictionaries(st.sampled_from("ab"), st.sampled_from(CELLS)), max_size=4), st.booleans())
def test_kept_rows_are_those_of_a_second_parse(tiny_pieces, records, has_bad_line):
    lines = [json.dumps({"n": 0} | record) for record in [{}, *records] for _ in range(60)]
    lines[30:30] = ["{broken"] if has_bad_line else []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.jsonl")
        path.write_text("\n".join(lines))
        source = open_source(path)
        parsed_again = pickle.loads(pickle.dumps(source))
        assert repr(cells_of(source)) == repr(cells_of(parsed_again))
        assert bad_lines_of(source) == bad_lines_of(parsed_again)


def test_a_file_is_parsed_once(path, parses):
    assert len(rows_of(path)) == 500
    assert not parses


def test_a_file_that_was_written_again_gives_its_new_rows(path):
    source = open_source(path)
    path.write_text('{"a": 2}\n')
    assert cells_of(source) == {"a": [2]}


def test_all_tables_share_one_allowance_and_give_it_back(path, parses, monkeypatch):
    gc.collect()
    before = keeping._ALLOWANCE._taken
    first = open_source(path)
    monkeypatch.setattr(keeping, "MOST_KEPT_BYTES", keeping._ALLOWANCE._taken)
    assert len(rows_of(path)) == 500
    assert len(parses) == 1
    del first
    gc.collect()
    assert keeping._ALLOWANCE._taken == before
