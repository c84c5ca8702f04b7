"""The manual's code and commands run as they stand, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

import dc_dask
import dc_expectations
from dc_dask.baseline.contents import Contents
from dc_dask.monitoring import schema
from dc_dask.monitoring.setups import Setup

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
NAMED_FILE = re.compile(r"# (\S+\.yml)\n")
FOLDER_IN_THE_MANUAL = "/data"
WITH_OUR_COMMAND = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def blocks(page, language):
    return [text for marked, text in BLOCK.findall(page.read_text()) if marked == language]


def unspaced(text):
    return " ".join(text.split())


def run(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_code_runs_and_prints_what_the_page_shows(page, tmp_path):
    """A page's Python runs as one script, and then its `console` commands run in the same folder."""
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    printed = unspaced(run("page.py", tmp_path))
    for shown in blocks(page, "output"):
        assert unspaced(shown) in printed

    for text in blocks(page, "yaml"):
        if named := NAMED_FILE.match(text):
            (tmp_path / named[1]).write_text(text)
    for command, shown in COMMAND.findall("".join(blocks(page, "console"))):
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=WITH_OUR_COMMAND, capture_output=True, text=True
        )
        assert done.returncode == ("FAILED" in shown), done.stderr
        assert unspaced(shown) in unspaced(done.stdout.replace(str(tmp_path), FOLDER_IN_THE_MANUAL))


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    names = [*dc_dask.__all__, *dc_expectations.__all__]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []


def test_the_quickstart_names_what_broke(tmp_path):
    printed = run(shutil.copy(ROOT / "examples" / "quickstart.py", tmp_path), tmp_path)
    assert (printed.count("PASSED"), printed.count("FAILED")) == (3, 5)
    for words in ("312 rows; Fridays have", "repeat another", "The relationship between", "price: median"):
        assert words in printed


def test_the_checkpoint_example_names_what_broke(tmp_path):
    printed = run(ROOT / "examples" / "checkpoint.py", tmp_path)
    assert (printed.count("PASSED"), printed.count("FAILED")) == (3, 3)
    assert "distance: median" in printed
    assert "The relationship between" in printed


def test_the_formats_page_lists_every_stored_field():
    page = (ROOT / "docs" / "formats.md").read_text()
    _, records = msgspec.json.schema_components([Contents, Setup], schema_hook=lambda _: {"type": "array"})
    fields = [name for record in records.values() for name in record.get("properties", ())]
    columns = [column.name for table in schema.metadata.tables.values() for column in table.c]
    assert [name for name in [*fields, *columns] if f"`{name}`" not in page] == []


def test_importing_the_package_loads_nothing_heavy(tmp_path):
    (tmp_path / "light.py").write_text("import sys, dc_dask; print(*sys.modules)")
    assert not {"numpy", "pandas", "dask", "great_expectations"} & set(run("light.py", tmp_path).split())
