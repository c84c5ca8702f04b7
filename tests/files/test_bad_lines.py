"""A line that can't be read is one row of nulls, and changes nothing else."""

import gzip
import json
import pickle

import dask.dataframe as dd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dc_dask
from tests.files.reading import bad_lines_of, cells_of, rows_of

ROWS = 150
# The lines above the rows, the pattern of a row, and the separator.
FORMS = {
    "plain": (b"n,land,note\n", b"%d,Oslo,d:\\e\n", b","),
    "quoted": (b'"n","land","note"\r\n', b'"%d","Korea, South",""\r\n', b","),
    "line breaks": (b"n,land,note\n", b'%d,"a\nb, ""c""",x\n', b","),
    "Spark": (b"n,land,note\n", b'%d,"say \\"hi\\", twice",x\n', b","),
    "padded": (b"n, land, note\n", b'%d, "Korea, South", x\n', b","),
    "decimal commas": (b"Title, of the table\nn;size;mass\n", b"%d;1,5;1.234\n", b";"),
    "points": (b"n;size;mass\n", b"%d;1.234;x\n", b";"),
    "lists in cells": (b"n,land,tags\n", b"%d,x,a;b;c;d\n", b","),
    "separator after rows": (b"n\tland\tnote\n", b"%d\tx\ty\t\n", b"\t"),
}
# S stands for the separator.
FAULTS = [b"1S2S3S4S5", b"7", b"3,5", b'1S"cut', b'1S"xSy', b'"', b"1S\xd6sterreichSx", b"\0\xff;|\t,"]


def saved(folder, data, name="t.csv"):
    (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return folder / name


def assert_only_those_rows_change(folder, name, top, rows, faults):
    expected = cells_of(saved(folder, top + b"".join(rows), name))
    rows = list(rows)
    for row, fault in sorted(faults.items()):
        rows.insert(row, fault + b"\n")
        for cells in expected.values():
            cells.insert(row, None)
    path = saved(folder, top + b"".join(rows), name)
    assert cells_of(path) == expected
    markers = bad_lines_of(path, ["n"])
    assert list(markers) == sorted(faults)
    for row, marker in markers.items():
        line = (top + b"".join(rows[:row])).count(b"\n") + 1
        assert str(marker).startswith(f"{path} line {line:,} ")


@pytest.mark.parametrize("form", FORMS)
def test_any_fault_anywhere_in_any_form(tmp_path, form):
    top, pattern, separator = FORMS[form]
    rows = [pattern % n for n in range(ROWS)]
    for fault in FAULTS:
        for place in (0, 30, ROWS):
            assert_only_those_rows_change(
                tmp_path, "t.csv", top, rows, {place: fault.replace(b"S", separator)}
            )


@pytest.mark.usefixtures("tiny_pieces")
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    form=st.sampled_from(list(FORMS)),
    faults=st.dictionaries(st.integers(0, 19).map(lambda n: 31 * n), st.sampled_from(FAULTS), max_size=5),
    name=st.sampled_from(["t.csv", "t.csv.gz"]),
)
def test_several_faults_in_a_file_that_is_cut(tmp_path, form, faults, name):
    top, pattern, separator = FORMS[form]
    faults = {row: fault.replace(b"S", separator) for row, fault in faults.items()}
    assert_only_those_rows_change(tmp_path, name, top, [pattern % n for n in range(600)], faults)


def test_two_stray_quotes_do_not_hide_the_rows_between_them(tmp_path):
    rows = [b"%d,x\n" % n for n in range(ROWS)]
    assert_only_those_rows_change(tmp_path, "t.csv", b"n,land\n", rows, {5: b'1,"', 90: b'2,"'})


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    "cell", [json.dumps(list(range(30)), indent=1), "Verse" + "\nthis, that" * 30], ids=["JSON", "prose"]
)
def test_a_long_cell_with_a_comma_on_each_line_is_one_cell(tmp_path, cell, separator):
    for header, row in ((["n", '"a, b"'], ["1", f'"{cell}"']), (['"a, b"', "n"], [f'"{cell}"', "1"])):
        text = "\n".join(map(separator.join, [header, row, row]))
        assert cells_of(saved(tmp_path, text.encode())) == {"n": ["1"] * 2, "a, b": [cell] * 2}


def test_one_escaped_quote_leaves_other_backslashes_alone(tmp_path):
    path = saved(tmp_path, b'n,path\n1,d:\\e\n2,"a \\"b\\""\n3,"\\\\host"\n')
    assert cells_of(path)["path"] == ["d:\\e", 'a "b"', "\\\\host"]


@pytest.mark.parametrize("name", ["t.jsonl", "t.jsonl.gz", "part-0000"])
@pytest.mark.parametrize("large", [False, True])
def test_any_fault_anywhere_in_json_lines(tmp_path, request, name, large):
    if large:
        request.getfixturevalue("tiny_pieces")
    rows = [b'{"n": %d, "at": "2013-04-01", "tags": [{"a": 0.5}]}\n' % n for n in range(ROWS)]
    faults = [b'{"n": ', b"{", b'1, "a": 2}', b"[1, 2]", b"null", b'{"n": 1}{"n": 2}', b'{"at": "\xe9"}']
    for fault in faults:
        for place in (0, 70, ROWS):
            assert_only_those_rows_change(tmp_path, name, b"", rows, {place: fault})
    assert_only_those_rows_change(tmp_path, name, b"", rows, {70: b'{"n": ' + b"[" * 50_000})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"a,b,c\n1,2,3\nsecret\n6,7,8\n", "line 3 has 1 cell, but the header has 3"),
        ("t.csv", b"a;b\r1;2\r4;secret;6\r8;9\r", "line 3 has 3 cells, but the header has 2"),
        (
            "t.csv",
            b"a,b,c\n1,2,3\n4,secret",
            "line 3 has 2 cells, but the header has 3; the file looks truncated",
        ),
        ("t.csv", b'a,b\n1,x\n2,"secret', "line 3 opens a quote"),
        ("t.csv", b"a,b\n1,x\n2,secret\xe9\n", "line 3 is not UTF-8 text"),
        ("t.csv", b"a\nx\nsecret\xe9\n", "line 3 is not UTF-8 text"),
        ("t.csv", b"a,b,\n" + b"1,2,\n" * 1000 + b"1,2,secret\n", "line 1,002 has values to the right of"),
        ("t.jsonl", b'{"a": 1}\n\n{"a": "secret', "line 3 is not whole, valid JSON"),
        ("t.jsonl", b'{"a": 1}\n\n["secret"]', "line 3 holds something other than a JSON object"),
        ("t.jsonl", b'{"a": 1}\n\n{"b": "secret\xe9"}', "line 3 is not UTF-8 text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_marker_names_the_line_and_the_cause_but_no_cell(tmp_path, name, content, message):
    (marker,) = bad_lines_of(saved(tmp_path, content, name), ["a"]).values()
    assert str(marker).startswith(f"{tmp_path / name} {message}")
    assert "secret" not in str(marker).removeprefix(str(tmp_path))


def test_markers_sort_travel_and_outlive_their_file(tmp_path):
    for day in (1, 2):
        (tmp_path / f"day={day}").mkdir()
        saved(tmp_path / f"day={day}", b"a,b\n1\n,\n" + b"1,x\n" * 3 + b"1,x,y\n")
    assert cells_of(tmp_path, ["day"]) == {"day": ["1"] * 5 + ["2"] * 5}
    by_row = bad_lines_of(tmp_path, ["day"])
    assert list(by_row) == [0, 4, 5, 9]
    markers = list(by_row.values())
    assert sorted(set(pickle.loads(pickle.dumps(markers))) | set(markers)) == markers
    (tmp_path / "day=1" / "t.csv").unlink()
    assert str(markers[0]).endswith("t.csv at byte 4 has 1 cell, but the header has 2")


@pytest.mark.usefixtures("tiny_pieces", "client")
def test_a_dask_frame_has_the_bad_rows_and_only_the_tables_columns(tmp_path):
    path = saved(tmp_path, b"a,b\n" + b"1,x\n" * 2000 + b"1\n" + b"1,x\n" * 2000)
    table = dc_dask.open_table(path)
    dd.utils.assert_eq(table, table.compute(), check_divisions=False, check_index=False)
    assert table.compute().isna().sum().to_dict() == {"a": 1, "b": 1}
    assert list(bad_lines_of(path)) == [2000]


def test_a_stream_has_the_bad_rows_and_only_the_tables_columns(tmp_path):
    (block,) = dc_dask.open_table(saved(tmp_path, b"a,b\n1,x\n1\n2,y\n")).read(["b"])
    assert block.isna().to_dict("list") == {"b": [False, True, False]}


@pytest.mark.usefixtures("tiny_pieces")
def test_a_burst_far_down_and_a_file_of_one_bad_line_are_only_counted(tmp_path):
    saved(tmp_path, b"a,b\n" + b"1,x\n" * 2000 + b"1\n" * 3000, "1.csv")
    saved(tmp_path, b"a,b\n1", "2.csv")
    assert len(bad_lines_of(tmp_path)) == 3001


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "t.csv",
            b"a,b\n" + b"1,caf\xe9\n" * 9 + b"1,x\n",
            "line 2 is not UTF-8.*`encoding`.*9 of its first 10",
        ),
        ("t.csv", b"caf\xe9,b\n1,x\n", "line 1 is not UTF-8.*`encoding`"),
        ("t.csv", "a,b\n1,x\n".encode("utf-16-le"), "`encoding`"),
        ("t.jsonl", b'{"a": "caf\xe9"}\n' * 9, "line 1 is not UTF-8.*`encoding`"),
        ("t.json", b'[{"a": "caf\xe9"}]', "is not UTF-8.*`encoding`"),
        ("t.jsonl", b"a,b\n1,x\n", "line 1 is not whole, valid JSON"),
        ("t.jsonl", b'{"a": ', "line 1 is not whole, valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_little_else_is_refused(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        rows_of(saved(tmp_path, content, name))


@pytest.mark.usefixtures("tiny_pieces")
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.jsonl"])
@pytest.mark.parametrize(
    ("encoding", "word", "junk"),
    [("cp1252", "café €", b"\x81"), ("shift_jis", "東京", b"\xff"), ("utf-16-le", "São", b"\x00\xdc")],
)
def test_other_encodings_with_one_undecodable_line(tmp_path, name, encoding, word, junk):
    top, row = ("", '{"a": 1, "b": "%s"}\n') if "json" in name else ("a,b\n", "1,%s\n")
    rows, (before, after) = row % word * 900, row.split("%s")
    start, end = top + rows + before, after + rows
    path = saved(tmp_path, start.encode(encoding) + junk + end.encode(encoding), name)
    assert cells_of(path, encoding=encoding)["b"] == [word] * 900 + [None] + [word] * 900
    (marker,) = bad_lines_of(path, encoding=encoding).values()
    assert f"line {901 + top.count(',')} is not {encoding} text" in str(marker)


@pytest.mark.parametrize("encoding", ["klingon", "hex", ""])
def test_an_unknown_encoding_is_named(tmp_path, encoding):
    with pytest.raises(ValueError, match=f"`encoding` is '{encoding}'"):
        dc_dask.open_table(saved(tmp_path, b"a\nx\n"), encoding=encoding)
