"""The manual's code runs as it stands, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dc_dask
import dc_expectations

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {
    page: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE) for page in PAGES
}


def run(script, folder):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}  # the README imports an example
    done = subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True
    )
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
    printed = run(ROOT / "examples" / "quickstart.py", tmp_path)
    assert (printed.count("PASSED"), printed.count("FAILED")) == (3, 3)
    assert "distance: median 872" in printed
    assert "The relationship between" in printed


def test_importing_the_package_loads_nothing_heavy(tmp_path):
    (tmp_path / "light.py").write_text("import sys, dc_dask; print(*sys.modules)")
    assert not {"numpy", "pandas", "dask", "great_expectations"} & set(run("light.py", tmp_path).split())
