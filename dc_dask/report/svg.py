"""Matplotlib figures as SVG that can sit inside any page, any number of times."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterable
from typing import Any
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len

from dc_dask.execution.forks import freed_by_forks
from dc_dask.report.text import visible

INK, MUTED, RULE = "#1f2933", "#5f6b7a", "#dde2e8"
REFERENCE, BATCH, ALARM = "#a9b4c2", "#1f6fb2", "#c62f24"
FONT_SIZE = 9

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": FONT_SIZE,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.titlesize": FONT_SIZE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "legend.frameon": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": INK,
}
# Matplotlib's settings and font cache belong to the whole process.
_LOCK = freed_by_forks(threading.Lock())


def to_svg(draw: Callable[[Figure], None], description: str) -> str:
    """What `draw` puts on a new figure, whose unit is the point, whatever the caller's own plot style."""
    markup = io.BytesIO()
    with _LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(dpi=72)
        draw(figure)
        figure.savefig(markup, format="svg")
    return _inline(ElementTree.fromstring(markup.getvalue()), description)


def resize(figure: Figure, width: float, height: float) -> None:
    figure.set_size_inches(width / 72, height / 72)


def place_axes(figure: Figure, left: float, top: float, width: float, height: float, **options: Any) -> Axes:
    """Axes at a fixed place, measured from the top left. Automatic layout would double the drawing time."""
    across, down = figure.bbox.size
    box = (left / across, 1 - (top + height) / down, width / across, height / down)
    return figure.add_axes(box, **options)


def step_edges(count: int) -> np.ndarray:
    """Both edges of each of so many batches, for a line that is level across each."""
    return np.repeat(np.arange(count), 2) + np.tile([-0.5, 0.5], count)


def text_width(labels: Iterable[str]) -> float:
    """Room for the longest label. An estimate, because the reader's browser chooses the font."""
    widths = (cell_len(label) + 0.35 * sum(map(str.isupper, label)) for label in labels)
    return 0.58 * FONT_SIZE * max(widths, default=0)


def _inline(root: ElementTree.Element, description: str) -> str:
    """Drop the identifiers and the style sheet, which would act on the whole page."""
    shapes = {f"#{shape.get('id')}": shape for shape in root.iterfind(".//{*}defs/{*}path")}
    for definitions in root.findall(".//{*}defs"):
        definitions.clear()
    width = root.attrib["viewBox"].split()[2]
    svg = ElementTree.Element(
        "svg",
        {
            "xmlns": "http://www.w3.org/2000/svg",
            "viewBox": root.attrib["viewBox"],
            "role": "img",
            "style": f"width:{width}pt;max-width:100%;font-family:system-ui,sans-serif;stroke-linejoin:round",
        },
    )
    ElementTree.SubElement(svg, "title").text = visible(description)
    for element in root.iter():
        tag = element.tag.rpartition("}")[2]
        given = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        if tag == "use":
            tag, given["d"] = "path", shapes[given.pop("href")].attrib["d"]
            given["transform"] = f"translate({given.pop('x', 0)} {given.pop('y', 0)})"
        if tag in ("path", "text", "image"):
            kept = {name: _compact(name, given[name]) for name in given if name not in ("id", "clip-path")}
            kept = {name: value for name, value in kept.items() if value}
            ElementTree.SubElement(svg, tag, kept).text = element.text if tag == "text" else None
    return ElementTree.tostring(svg, encoding="unicode")


def _compact(attribute: str, value: str) -> str:
    if attribute == "style":
        return re.sub(r"font-family:[^;]*;? ?", "", value)
    if attribute in ("d", "x", "y"):
        return " ".join(re.sub(r"(\.\d)\d+", r"\1", value).split())
    return "" if value.startswith("rotate(-0 ") else value
