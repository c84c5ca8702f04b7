import inspect
import subprocess
from datetime import timedelta

import pytest

import dc_dask
from dc_dask.runs.checks_file import read_checks
from dc_dask.runs.document import MAX_BYTES, ChecksFileError
from dc_dask.runs.tables import UnusableTable

TABLE = "tables:\n  orders:\n    source: lake\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **environment):
        file = tmp_path / "checks.yml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_checks(file, environment)

    return read


def test_every_setting_of_a_monitor_can_be_given(read, tmp_path):
    table = read(
        TABLE
        + """\
    baseline: good.baseline
    period: hour
    columns: [a, b]
    ignore: c
    types: {zip: Category}
    key: [id]
    segment_by: [country, shop]
    private: yes
    robustness: 1_000
    alpha: 1%
    seed: 7
    encoding: cp1252
    delay: 90m
  other: {source: x, tolerance: {delay: 30%, "*": 0.02}, private: [email]}
"""
    ).tables
    assert (table["orders"].period, table["orders"].delay) == ("h", timedelta(minutes=90))
    assert table["orders"].options == {
        **{"baseline": f"{tmp_path}/good.baseline", "columns": ["a", "b"], "ignore": ["c"], "key": ["id"]},
        **{"types": {"zip": "category"}, "segment_by": ["country", "shop"], "private": True},
        **{"robustness": 1000, "alpha": 0.01, "seed": 7, "encoding": "cp1252"},
    }
    assert table["other"].options == {"tolerance": {"delay": 0.3, "*": 0.02}, "private": ["email"]}
    arguments = inspect.signature(dc_dask.Monitor).parameters.keys() - {"history", "name", "period"}
    assert arguments <= {*table["orders"].options, *table["other"].options}


def test_words_that_yaml_would_turn_into_something_else_stay_text(read):
    checks = read(
        "tables:\n  no: {source: x, batch_by: on, key: [010, 1e3, 12:30, 2024-01-01, 1.10]}\n"
        "  010: {source: x}"
    )
    assert list(checks.tables) == ["no", "010"]
    assert checks.tables["no"].batch_by == "on"
    assert checks.tables["no"].options["key"] == ["010", "1e3", "12:30", "2024-01-01", "1.10"]


def test_a_table_overrides_defaults_and_anchors(read):
    checks = read("""\
notify: json://127.0.0.1/all
x-hourly: &hourly {period: h, seed: 1}
defaults: {tolerance: 2%, batch_by: date}
tables:
  a: {<<: *hourly, source: a, seed: 2}
  b: {source: b, robustness: 5, notify: [json://127.0.0.1/own]}
  c: {source: c, notify: []}
""")
    a, b, _ = checks.tables.values()
    assert (a.period, a.batch_by, a.options, b.options) == (
        "h",
        "date",
        {"tolerance": 0.02, "seed": 2},
        {"robustness": 5},
    )
    urls = [[each.url for each in table.notify] for table in checks.tables.values()]
    assert urls == [["json://127.0.0.1/all"], ["json://127.0.0.1/own"], []]


def test_paths_start_at_the_file(read, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/dq")
    checks = read("""\
history: state/drift.db
tables:
  a: {source: [a/*.csv, /b, ~/c, "s3://lake/d"]}
  b: {source: "sqlite:///shop.db", table: users}
  c: {source: "duckdb:////data/shop.duckdb", table: users}
""")
    assert checks.history.database == checks.history_word == f"{tmp_path}/state/drift.db"
    assert [table.source for table in checks.tables.values()] == [
        [f"{tmp_path}/a/*.csv", "/b", "/home/dq/c", "s3://lake/d"],
        f"sqlite:///{tmp_path}/shop.db",
        "duckdb:////data/shop.duckdb",
    ]
    assert read(TABLE).history.database == f"{tmp_path}/drift.db"
    assert read(TABLE, DC_DASK_HISTORY="/var/drift.db").history.database == "/var/drift.db"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(read, encoding):
    text = TABLE.replace("orders", "aufträge").replace("\n", "\r\n")
    assert list(read(text.encode(encoding)).tables) == ["aufträge"]


MISTAKES = [
    (TABLE + "    batchby: date", "line 4, column 5: Unknown key 'batchby'. Did you mean `batch_by`?"),
    ("notifiy: []\n" + TABLE, "line 1, column 1: Unknown key 'notifiy'. Did you mean `notify`?"),
    (TABLE + "  orders: {source: x}", "line 4, column 3: 'orders' is given twice; the first is on line 2."),
    (TABLE + "    source: x", "line 4, column 5: 'source' is given twice"),
    (TABLE + "    batch_by:\n", "line 4, column 5: `batch_by` has no value"),
    (TABLE + "    batch_by: [a, b]", "line 4, column 15: `batch_by` takes one value"),
    (TABLE + "    period: fortnight", "line 4, column 13: `period` must be one of"),
    (TABLE + "    tolerance: 5", "line 4, column 16: `tolerance` takes a share below 100%"),
    (TABLE + "    tolerance: {a: 1%, b: lots}", "line 4, column 27: `tolerance` takes a share"),
    (TABLE + "    tolerance: 1%\n    robustness: 5", "line 4, column 5: Give `tolerance` or `robustness`"),
    (TABLE + "    alpha: 0", "line 4, column 12: `alpha` must be above 0"),
    (TABLE + "    seed: -1", "line 4, column 11: `seed` takes a whole number"),
    (TABLE + "    types: {zip: text}", "line 4, column 18: `types` gives 'zip' the unknown kind"),
    (TABLE + "    delay: 3", "line 4, column 12: `delay` takes a time such as"),
    (TABLE + "    timezone: Berlin", "line 4, column 15: `timezone` takes a name"),
    (TABLE + "    encoding: ansii", "line 4, column 15: `encoding` takes a name"),
    (TABLE + "    notify: $SLACK_URL", "line 4, column 13: `notify` takes Apprise URLs"),
    (TABLE + "    notify: !ENV SLACK_URL", "line 4, column 13: Tags are not read"),
    (TABLE + "    notify: [${SLACK_URL}]", "put a value with a variable in quotes"),
    (TABLE + "    query: ${A B}", "line 4, column 12: A variable is written ${NAME}"),
    (TABLE + "    query: {{ query }}", "line 4, column 13: A key is plain text. Is a template left"),
    (TABLE + "\tperiod: h", "Indent with spaces"),
    (TABLE + '    baseline: "C:\\data\\x"', "Put a path with backslashes in single quotes"),
    (TABLE + "    baseline: *.csv", "Put a value that starts with *"),
    (TABLE + "    users: {source: x}", "line 4, column 5: Unknown key 'users'. If it is a table, indent it"),
    (TABLE + "users: {source: x}", "line 4, column 1: Unknown key 'users'. If it is a table, indent it"),
    (TABLE + "tolerance: 1%", "Indent it under a table, or under `defaults`"),
    (TABLE + "---\n" + TABLE, "line 4, column 1: This is not valid YAML: expected a single document"),
    ("tables:\n  a: {source: x, period:h}", "line 2, column 18: A key is followed by a colon and a space"),
    ("tables:\n  a: {batch_by: x}", "line 2, column 3: The table 'a' has no `source`"),
    ("tables:\n  - source: x", "line 2, column 3: `tables` takes keys with values"),
    ("tables: {}", "A file has 1 to 1,000 tables, not 0"),
    ("tables: &all {<<: *all}", "merges itself"),
    ('tables: {"a\\e[2J": {source: x}}', "line 1, column 10: A table's name must hold no control"),
    ("history: host=db password=x\n" + TABLE, "line 1, column 10: history looks like a connection string"),
    ("history: ${DB}\n" + TABLE, "line 1, column 10: The environment variable DB is not set"),
    ("history:\N{NO-BREAK SPACE}x\n" + TABLE, "Line 1 has a no-break space"),
    (f"```yaml\n{TABLE}```", "Remove the fence"),
    ("notify: []\ndefaults: {notify: []}\n" + TABLE, "line 1, column 1: Give `notify` here or"),
    (TABLE + "    recheck: 0", "line 4, column 14: `recheck` must be 1 or more"),
    ("# nothing\n", "is empty"),
    ("history: x", "has no `tables`"),
    ((TABLE + "    key: Größe").encode("cp1252"), "line 4: A character here is not text in UTF-8"),
    ("#" * (MAX_BYTES + 1), "is larger than"),
    ("- " * 2000, "nested too deeply"),
]


@pytest.mark.parametrize(("content", "words"), MISTAKES, ids=[words for _, words in MISTAKES])
def test_a_mistake_is_named_with_its_place(read, content, words):
    with pytest.raises(ChecksFileError, match=r"checks\.yml") as raised:
        read(content)
    assert words in str(raised.value)


def test_a_syntax_error_quotes_no_line(read):
    with pytest.raises(ChecksFileError, match="line 1") as raised:
        read("notify: [slack://T0KEN/hunter2: x: y]\n" + TABLE)
    assert "hunter2" not in str(raised.value)


def test_variables_are_filled_in_once_and_a_password_is_escaped(read):
    text = 'tables: {a: {source: "postgresql://u:${PW}@${HOST:-db}/shop", query: "$1 $${X} ${Y}"}}'
    table = read(text, PW="p@ss/w:rd\n", Y="${PW}").tables["a"]
    assert (table.source, table.query) == ("postgresql://u:p%40ss%2Fw%3Ard@db/shop", "$1 ${X} ${PW}")


@pytest.mark.parametrize("environment", [{}, {"DB": ""}])
def test_a_missing_variable_spoils_only_its_table(read, environment):
    tables = read(TABLE + "  users:\n    source: ${DB}", **environment).tables
    assert [isinstance(table, UnusableTable) for table in tables.values()] == [False, True]
    assert "line 5, column 13: The environment variable DB is not set" in tables["users"].reason


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${URL:-drift.db}", "postgresql://u:hunter2@db/dq"),
        ("${UNSET:-postgresql://u:hunter2@db/dq}", "postgresql://u@db/dq"),
        (
            "postgresql://u:${PW}@db/dq?sslmode=require&a=b",
            "postgresql://u:hunter2@db/dq?sslmode=require&a=b",
        ),
        ("postgresql://u:hunter2@db/dq", "postgresql://u@db/dq"),
        ("postgresql://db/dq?password=hunter2&user=u", "postgresql://db/dq?user=u"),
    ],
)
def test_a_command_names_the_history_without_its_password(read, written, meant):
    environment = {"URL": "postgresql://u:hunter2@db/dq", "PW": "hunter2"}
    word = read(f'history: "{written}"\n{TABLE}', **environment).history_word
    assert "hunter2" not in word
    assert (
        subprocess.check_output(["/bin/sh", "-c", f"printf %s {word}"], env=environment, text=True) == meant
    )
