import gzip
import json

import pytest

import dc_dask
from tests.files.reading import cells_of, rows_of

RECORDS = [
    {"n": 2**60 + 1, "day": "2013-04-01", "vector": [0.5, 1.0], "ok": True},
    {"ok": None, "vector": [1, 2], "n": 2, "day": "2013-04-02T00:30:00+02:00"},
]
CELLS = {name: [record[name] for record in RECORDS] for name in RECORDS[0]}


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("table.jsonl", as_lines(RECORDS).encode()),
        ("table.ndjson", as_lines(RECORDS).replace("\n", "\r\n \r\n").encode("utf-8-sig")),
        ("table.json", json.dumps(RECORDS, indent=2).encode()),
        ("table.jsonl.gz", gzip.compress(as_lines(RECORDS).encode(), mtime=0)),
        ("part-0000", as_lines(RECORDS).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_forms_of_one_table_read_alike(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert cells_of(tmp_path / name) == CELLS


def test_a_word_among_numbers_is_one_cell(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"a": 1.5, "b": 1}\n{"a": "error", "b": NaN}\n{"a": [1]}\n{}\n')
    assert cells_of(tmp_path / "t.jsonl") == {"a": ["1.5", "error", "[1]", None], "b": [1, None, None, None]}


@pytest.mark.usefixtures("tiny_pieces")
@pytest.mark.parametrize("compress", [False, True])
def test_keys_and_types_that_first_appear_far_down(tmp_path, compress):
    records = [*({"a": n, "b": n} for n in range(1000)), {"a": "error", "b": 0.5, "late": [1.0]}]
    path = tmp_path / ("t.jsonl.gz" if compress else "t.jsonl")
    path.write_bytes((gzip.compress if compress else bytes)(as_lines(records).encode()))
    assert cells_of(path) == {
        "a": [*map(str, range(1000)), "error"],
        "b": [*range(1000), 0.5],
        "late": [*[None] * 1000, [1.0]],
    }
    assert len(rows_of(path, ["late"])) == 1001


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"a": 1', "line 3 is not whole, valid JSON"),
        (b"[1, 2]", "line 3 holds something other than a JSON object"),
        (b"null", "line 3 holds something other than a JSON object"),
        (b'{"a": "\xe9"}', "line 3 is not UTF-8"),
    ],
)
def test_a_broken_line_is_named(tmp_path, line, message):
    (tmp_path / "t.jsonl").write_bytes(b'{"a": 1}\n\n' + line)
    with pytest.raises(ValueError, match=rf"t\.jsonl: {message}"):
        dc_dask.open_table(tmp_path / "t.jsonl")


def test_columns_by_key_are_not_taken_for_one_row(tmp_path):
    (tmp_path / "t.json").write_text('{"a": {"0": 1, "1": 2}, "b": {"0": 3, "1": 4}}')
    with pytest.raises(ValueError, match="one JSON document"):
        dc_dask.open_table(tmp_path / "t.json")
