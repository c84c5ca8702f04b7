"""One check's result as HTML."""

from collections.abc import Mapping
from typing import Any

import jinja2
from markupsafe import Markup

from dc_dask.report.segments import where
from dc_dask.report.text import number, percent, shorten, visible

_SIDES = {"drift": ("Reference", "Batch"), "independence": ("If independent", "Observed")}


def render_chart(chart: Mapping[str, Any], *, check: str = "drift") -> str:
    """One entry of a result's `to_dict()["charts"]` as inline SVG. The result's `check` sets the legend."""
    from dc_dask.report.charts import chart_svg  # a result without charts needs no Matplotlib

    return chart_svg(chart, _SIDES[check])


def render_html(result: Mapping[str, Any], *, fragment: bool = False) -> str:
    """A result's `to_dict()` as a page that loads nothing, or as a `fragment` for a notebook or a page."""
    flagged = {name for pair in result.get("dependent_pairs", ()) for name in pair}
    flagged.update(result.get("drifted_columns", ()), result.get("missing_columns", ()))
    return TEMPLATES.get_template("result.html").render(
        result=result,
        fragment=fragment,
        flagged=flagged,
        columns=sorted(
            result["columns"],
            key=lambda column: (column["column"] not in flagged, -(column.get("changed_share") or 0)),
        ),
        fired=sorted(
            (signal for signal in result["signals"] if signal["fired"]),
            key=lambda signal: -(signal["changed_share"] or 0),
        ),
        charts=[Markup(render_chart(chart, check=result["check"])) for chart in result["charts"]],
    )


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dc_dask.report"),
    autoescape=True,
    finalize=lambda value: value if isinstance(value, Markup) else visible("" if value is None else value),
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(percent=percent, number=number, shorten=shorten, where=where)
