import html
import json
import re

import pytest

from dc_dask.runs.pages import page_name
from tests.monitoring.shop import date
from tests.runs.lake import dated
from tests.services import run_chromium

HOSTILE = '../<img src=x onerror=alert(1)>"[bold]'


def lines_of(page):
    """The table, its link and its status, for each line of an overview."""
    cells = (
        r'class="name">(?:<a href="(.*?)">)?(.*?)(?:</a>)?</td>\s*<td class="word"><span class="badge (\w+)'
    )
    return [(html.unescape(name), link, status) for link, name, status in re.findall(cells, page)]


@pytest.fixture
def site(lake):
    """After a run on a table in each state."""
    lake.load(8)
    dated(range(3, 7)).to_parquet(lake.folder / "late.parquet")
    broken = dated(range(4, 9)).rename(columns={"price": HOSTILE})
    broken.loc[broken["date"] == date(8), HOSTILE] *= 1000
    broken.to_parquet(lake.folder / "broken.parquet")
    sources = {"orders": "orders", "late": "late.parquet", HOSTILE: "broken.parquet", "gone": "gone.csv"}
    lake.configure(tables={name: {"source": path, "batch_by": "date"} for name, path in sources.items()})
    run = lake.run(8, "--html", lake.folder / "site")
    assert (run.status, f"{HOSTILE}: learned 4" in run.out) == (2, True)
    return lake.folder / "site"


def test_the_overview_has_every_table_worst_first_and_follows_an_acceptance(lake, site):
    page = (site / "index.html").read_text()
    lines = lines_of(page)
    assert [(name, status) for name, _, status in lines] == [
        *(("gone", "error"), (HOSTILE, "failed"), ("late", "overdue"), ("orders", "passed"))
    ]
    assert "<img" not in page
    assert {file.name for file in site.iterdir()} == {"index.html", *(link for _, link, _ in lines[1:])}
    for name, link, _ in lines[1:]:
        assert f"Drift report: {name}" in html.unescape((site / link).read_text())

    untouched = (site / "late.html").stat().st_mtime_ns
    lake.command("accept", HOSTILE, date(8), "--history", lake.folder / "drift.db", "--note", "as planned")
    assert lake.run(8, "orders", "--html", site).status == 0
    statuses = [status for _, _, status in lines_of((site / "index.html").read_text())]
    assert statuses == ["error", "overdue", "passed", "passed"]
    assert "as planned" in (site / page_name(HOSTILE)).read_text()
    assert (site / "late.html").stat().st_mtime_ns == untouched


@pytest.mark.parametrize("name", ["index.html", "orders.html"])
def test_somebody_elses_page_is_not_overwritten(lake, name):
    (lake.folder / name).write_text("<p>Ours</p>")
    run = lake.run(7, "--html", lake.folder)
    assert (run.status, (lake.folder / name).read_text()) == (2, "<p>Ours</p>")
    assert "is not a dc-dask page" in run.err


def test_each_table_has_a_safe_file_name_of_its_own():
    tables = [
        "orders",
        "Orders",
        "a/b",
        "a-b",
        "a b",
        "..",
        "index",
        "nul",
        "注文",
        "顧客",
        "x" * 200,
        "x" * 199,
    ]
    names = [page_name(table) for table in tables]
    assert len({*names, "index.html", "nul.html"}) == len(tables) + 2
    assert all(re.fullmatch(r"\w[a-z0-9_.-]{0,80}", name) for name in names)


@pytest.mark.services
def test_the_overview_fits_a_browser_and_runs_nothing(site):
    probe = """<pre id="found"></pre><script>found.textContent = JSON.stringify({
      scrolls: [...document.querySelectorAll("html, .scroll")].some(e => e.scrollWidth > e.clientWidth),
      injected: document.querySelectorAll("script, img").length - 1,
      names: [...document.querySelectorAll(".name")].map(cell => cell.textContent),
    })</script>"""
    # The page's policy would stop the probe.
    page = re.sub(r'<meta http-equiv="Content-Security-Policy".*', "", (site / "index.html").read_text())
    (site / "probed.html").write_text(page.replace("</body>", probe))
    document = run_chromium("--window-size=900,700", "--dump-dom", (site / "probed.html").as_uri())
    found = json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', document)[1]))
    assert found == {"scrolls": False, "injected": 0, "names": ["gone", HOSTILE, "late", "orders"]}
