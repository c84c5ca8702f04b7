"""The manual's code runs as it stands, and its links lead somewhere."""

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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {
    page: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE) for page in PAGES
}


def run(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if CODE[page]], ids=lambda page: page.name)
def test_code_runs_and_prints_what_the_page_shows(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(CODE[page]))
    printed = " ".join(run("page.py", tmp_path).split())
    for shown in re.findall(r"^```output\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        assert " ".join(shown.split()) in printed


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
