import html
import json
import re

import pytest

from dc_dask import render_html
from dc_dask.report.history import render_history
from tests.report.samples import HOSTILE, drift_result, recorded
from tests.services import run_chromium

pytestmark = pytest.mark.services

PROBE = """<pre id="found"></pre><script>
document.querySelectorAll("details").forEach(details => details.open = true);
const labels = [...document.querySelectorAll("svg text")];
const cut = labels.filter(label => {
  const own = label.getBoundingClientRect(), chart = label.ownerSVGElement.getBoundingClientRect();
  return own.left < chart.left - 1 || own.right > chart.right + 1 || own.bottom > chart.bottom + 1;
});
found.textContent = JSON.stringify({
  labels: labels.length,
  cut: cut.map(label => label.textContent),
  scrolls: document.documentElement.scrollWidth > innerWidth,
  injected: document.querySelectorAll("script, img").length - 1,
  loaded: performance.getEntriesByType("resource").length,
});
</script>"""
WIDE = [f"feature_{index}" for index in range(200)]
PAGES = {
    "one batch": lambda: render_history([recorded(1, list("abcde"), failing={0})]),
    "long and wide": lambda: render_history([recorded(1000, WIDE, failing=range(0, 1000, 4))]),
    "hostile history": lambda: render_history([recorded(8, HOSTILE, failing=range(8), ids=HOSTILE)]),
    "hostile result": lambda: render_html(drift_result(HOSTILE)),
}


@pytest.mark.parametrize("name", PAGES)
def test_a_page_fits_its_window_with_no_label_cut_off(name, tmp_path):
    # The page's policy would stop the probe. Without it, escaping alone has to keep users' text inert.
    page = re.sub(r'<meta http-equiv="Content-Security-Policy".*', "", PAGES[name]())
    (tmp_path / "page.html").write_text(page.replace("</body>", PROBE), encoding="utf-8")
    document = run_chromium("--window-size=900,700", "--dump-dom", (tmp_path / "page.html").as_uri())
    found = json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', document)[1]))
    assert found.pop("labels") > 20
    assert found == {"cut": [], "scrolls": False, "injected": 0, "loaded": 0}
