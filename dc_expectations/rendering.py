"""How the expectations appear in Data Docs.

GX escapes only the parameters of a string template. So users' text goes in parameters, or through
`dc_dask.render_chart`, and never in a template or a table cell.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from great_expectations.core.suite_parameters import get_suite_parameter_key, is_suite_parameter
from great_expectations.render import RenderedStringTemplateContent, RenderedTableContent
from great_expectations.render.renderer_configuration import RendererValueType
from great_expectations.render.util import parse_row_condition_string

import dc_dask
from dc_dask.checks.suspects import REASON
from dc_dask.report.segments import where
from dc_dask.report.text import shorten

from .locations import shown_location

# Data Docs turn dark with the reader's system, so a chart brings its own background.
CHART = '<div style="display: inline-block; vertical-align: top; margin: 4px; background: white">{}</div>'
LONGEST_CELL = 200


class CheckRenderers:
    sentence: ClassVar[str]

    def sentence_parameters(self: Any) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.args_keys}

    @classmethod
    def _describe(cls, configuration: Any) -> tuple[str, dict[str, str]]:
        """The expectation as a template and its parameters."""
        expectation = configuration.to_domain_obj()
        params = {name: _text(value) for name, value in expectation.sentence_parameters().items()}
        if expectation.robustness is not None:
            template = f"{cls.sentence}, allowing for $robustness bad rows"
            params["robustness"] = _text(expectation.robustness)
        else:
            template = f"{cls.sentence}, allowing for bad rows up to $tolerance"
            params["tolerance"] = _shares_text(expectation.tolerance)
        if min_share := configuration.kwargs.get("min_share"):
            template += ", with a changed share of at least $min_share"
            params["min_share"] = _shares_text(min_share)
        if "alpha" in configuration.kwargs:
            template += ", at significance level $alpha"
            params["alpha"] = _text(expectation.alpha)
        return f"{template}.", params

    @classmethod
    def fill_template(cls, renderer_configuration: Any) -> Any:
        result = renderer_configuration.result
        template, params = cls._describe(renderer_configuration.configuration or result.expectation_config)
        for name, value in params.items():
            renderer_configuration.add_param(name=name, param_type=RendererValueType.STRING, value=value)
        renderer_configuration.template_str = template
        return renderer_configuration

    @classmethod
    def render_sentence(cls, configuration: Any, styling: Mapping[str, Any]) -> list[Any]:
        template, params = cls._describe(configuration)
        if condition := configuration.kwargs.get("row_condition"):
            template = f"If $condition, then {template}"
            params["condition"] = parse_row_condition_string(condition)
        return [_template(template[0].upper() + template[1:], params, styling=styling)]

    @classmethod
    def render_observed(cls, result: Any) -> str:
        value = result.result.get("observed_value")
        return "--" if value is None else cls.observed_text(value)

    @classmethod
    def observed_text(cls, value: float) -> str:
        shown = math.floor(value * 1000) / 1000  # rounded down, so that "at least" stays true
        return f"at least {_percent(shown)} of rows" if shown else "0% of rows"

    @staticmethod
    def render_reason(result: Any) -> list[Any]:
        # GX's status icons come from a CDN, so offline only this word gives the verdict.
        verdict, style = ("Passed", "text-success") if result.success else ("Failed", "text-danger")
        return [
            _template(
                "$verdict $reason",
                {"verdict": f"{verdict}.", "reason": reason_of(result)},
                tag="p",
                styling={"classes": ["mt-2"], "params": {"verdict": {"tag": "strong", "classes": [style]}}},
            )
        ]

    @staticmethod
    def render_findings(result: Any) -> list[Any] | None:
        if result.success:
            return None
        details = result.result.get("details", {})
        charts = "".join(
            CHART.format(dc_dask.render_chart(chart, check=details["check"]))
            for chart in details.get("charts", ())
        )
        return [*_findings_table(details), *([charts] if charts else []), *_suspects(result.result)]


def reason_of(result: Any) -> str:
    """Empty under the result format BOOLEAN_ONLY, unless the check raised."""
    reason = result.result.get("details", {}).get("reason")
    return reason or result.exception_info.get("exception_message") or ""


def _findings_table(details: Mapping[str, Any]) -> list[RenderedTableContent]:
    columns = {column["column"]: column for column in details.get("columns", ())}
    missing = details.get("missing_columns", ())
    changed = [name for name in details.get("drifted_columns", ()) if name not in missing]
    findings = [
        *(("all rows", each["sentence"]) for each in details.get("findings", ()) if not each["columns"]),
        *((name, "missing") for name in missing),
        *((name, columns[name]["change"] or "changed") for name in changed),
        *((f"{a} × {b}", "relationship changed") for a, b in details.get("drifted_pairs", ())),
        *((f"{a} × {b}", "related") for a, b in details.get("dependent_pairs", ())),
    ]
    if not findings:
        return []
    if segments := _segments(details):
        rows = [[title, change, segments.get(title, "")] for title, change in findings]
        return [_table(["Column", "Finding", "Segment"], rows)]
    return [_table(["Column", "Finding"], findings)]


def _segments(details: Mapping[str, Any]) -> dict[str, str]:
    """By the title of their findings in the table."""
    found = defaultdict(list)
    for finding in details.get("findings", ()):
        if finding["segment"]:
            names = finding["columns"]
            for title in {*names, " × ".join(names) or "all rows"}:
                found[title].append(where(finding["segment"]))
    return {title: "; ".join(dict.fromkeys(texts)) for title, texts in found.items()}


def _suspects(fields: Mapping[str, Any]) -> list[Any]:
    """The first of the rows that the result format asked for, and what it leaves out."""
    lines = list(fields.get("details", {}).get("unlisted", ()))
    entries = fields.get("partial_unexpected_index_list") or []
    rows = fields.get("partial_unexpected_list") or []
    if entries and isinstance(entries[0], dict):
        rows = entries
    elif entries:
        rows = [
            {"index": label} | row for label, row in zip(entries, rows or [{}] * len(entries), strict=False)
        ]
    if count := fields.get("unexpected_count"):
        lines.insert(0, f"Suspect rows: {count:,} of {fields['element_count']:,}.")
    sentences = [_template("$line", {"line": line}, tag="p") for line in lines]
    if not rows:
        return sentences
    header = sorted(rows[0], key=lambda name: name == REASON)  # a stored result has its keys sorted
    cells = [
        ["null" if row[name] is None else shorten(row[name], LONGEST_CELL) for name in header] for row in rows
    ]
    return [*sentences, _table(header, cells)]


def _table(header: list[str], rows: Sequence[Sequence[str]]) -> RenderedTableContent:
    def line(texts: Sequence[str]) -> Any:
        # GX's style sheet comes from a CDN, and without it cells would run together.
        return [
            _template("$cell", {"cell": text}, styling={"styles": {"padding": "0 0.4em"}}) for text in texts
        ]

    styling = {"body": {"classes": ["table-bordered", "table-sm", "my-3"]}}
    return RenderedTableContent(table=list(map(line, rows)), header_row=line(header), styling=styling)


def _template(template: str, params: Mapping[str, str], **options: Any) -> RenderedStringTemplateContent:
    return RenderedStringTemplateContent(string_template={"template": template, "params": params, **options})


def _text(value: Any) -> str:
    if is_suite_parameter(value):
        return f"suite parameter {get_suite_parameter_key(value)}"
    return ", ".join(value) if isinstance(value, list) else shown_location(str(value))


def _shares_text(tolerance: Any) -> str:
    if is_suite_parameter(tolerance):
        return _text(tolerance)
    if not isinstance(tolerance, dict):
        return _percent(tolerance)
    named = [f"{_percent(share)} in {column}" for column, share in tolerance.items() if column != "*"]
    rest = [f"{_percent(tolerance['*'])} elsewhere"] if "*" in tolerance else []
    return ", ".join(named + rest)


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
