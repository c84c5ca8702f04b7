"""Data Docs, checkpoint actions, and what must never reach a page or a result."""

from pathlib import Path
from typing import ClassVar, Literal

import dask.dataframe as dd
import great_expectations as gx
import great_expectations.expectations as gxe
import pytest
from great_expectations.checkpoint import UpdateDataDocsAction, ValidationAction
from great_expectations.expectations.row_conditions import Column

import dc_dask
import dc_expectations as dce
from tests.expectations.support import drifted, frame_definition, orders, quiet, visible_text
from tests.services import run_chromium

NAME = "<img src=x onerror=\"document.title='ran'\"> $baseline {{ 1 }}"
LABEL = "</text><script>document.title='ran'</script>"
RENAMED = {"items": NAME}


class RecordSeverity(ValidationAction):
    type: Literal["record_severity"] = "record_severity"
    seen: ClassVar[list] = []

    def run(self, checkpoint_result, action_context):
        self.seen.extend(
            result.get_max_severity_failure() for result in checkpoint_result.run_results.values()
        )
        return {}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A project's folder after a failing checkpoint."""
    folder = tmp_path_factory.mktemp("project")
    context = quiet(gx.get_context(mode="file", project_root_dir=folder))
    baseline = str(folder / "orders.baseline")
    dc_dask.Baseline.fit(orders(seed=1).rename(columns=RENAMED)).save(baseline)
    frame = drifted().rename(columns=RENAMED)
    frame.loc[:500, "discount"] = LABEL
    expectations = [
        dce.ExpectTableToMatchBaseline(baseline=baseline, tolerance={"price": 0.3, "*": 0.01}),
        dce.ExpectTableToMatchBaseline(baseline={"$PARAMETER": "gone"}),
        dce.ExpectTableToMatchBaseline(baseline="memory://me:hunter2@lake/b.baseline?signature=hunter2"),
        dce.ExpectColumnsToBeIndependent(x_columns="weight", y_columns=["price", NAME], alpha=0.01),
        dce.ExpectColumnsToBeDependent(x_columns="weight", y_columns=NAME, robustness=5),
        dce.ExpectColumnsToBeDependent(
            x_columns="weight", y_columns="price", row_condition=Column("weight") > 2, min_share=0.1
        ),
        dce.ExpectColumnsToBeIndependent(x_columns="weight", y_columns=LABEL),
        gxe.ExpectColumnValuesToBeBetween(column="weight", max_value=20),
    ]
    suite = context.suites.add(gx.ExpectationSuite("orders", expectations))
    definition = gx.ValidationDefinition(name="orders", data=frame_definition(context, "dask"), suite=suite)
    checkpoint = gx.Checkpoint(
        name="orders",
        validation_definitions=[context.validation_definitions.add(definition)],
        actions=[UpdateDataDocsAction(name="docs"), RecordSeverity(name="record")],
    )
    result = context.checkpoints.add(checkpoint).run(
        batch_parameters={"dataframe": dd.from_pandas(frame, 3)},
        expectation_parameters={"gone": "<img src=gone>.baseline"},
    )
    assert not result.success
    assert "hunter2" not in result.describe()
    return folder


def page(project, section) -> Path:
    (path,) = (project / "gx/uncommitted/data_docs/local_site" / section).rglob("*.html")
    return path


def test_actions_run(project):
    assert RecordSeverity.seen == ["critical"]


@pytest.mark.parametrize("section", ["expectations", "validations"])
def test_each_expectation_reads_as_a_sentence(project, section):
    text = visible_text(page(project, section).read_text())
    assert "orders.baseline, allowing for bad rows up to 30% in price, 1% elsewhere." in text
    assert "Rows must match the baseline " in text
    assert (
        f"weight must be independent of price, {NAME}, allowing for bad rows up to 1%, at significance"
        in text
    )
    assert f"weight must be related to {NAME}, allowing for 5 bad rows." in text
    assert "If weight > 2, then weight must be related to price" in text
    assert "with a changed share of at least 10%." in text


def test_a_failure_shows_its_reason_columns_and_charts(project):
    markup = page(project, "validations").read_text()
    text = visible_text(markup)
    assert (text.count("Failed."), text.count("Passed.")) == (6, 1)
    assert f"{NAME} median 3 → 36" in text
    assert "weight × price related" in text
    assert f"{LABEL} missing" in text
    assert "FileNotFoundError" in text
    assert markup.count("<svg") >= 3


@pytest.mark.parametrize("section", ["expectations", "validations"])
def test_names_and_labels_are_escaped(project, section):
    markup = page(project, section).read_text()
    assert "<img src=x" not in markup
    assert "<img src=gone" not in markup
    assert "<script>document.title" not in markup


def test_credentials_reach_neither_results_nor_pages(project):
    written = [path for path in (project / "gx/uncommitted").rglob("*") if path.suffix in (".json", ".html")]
    assert len(written) >= 4
    assert [path for path in written if "hunter2" in path.read_text()] == []


def test_expectations_render_inline():
    expectation = dce.ExpectColumnsToBeDependent(x_columns=["a", "b"], y_columns={"$PARAMETER": "label"})
    expectation.render()
    (content,) = expectation.rendered_content
    assert content.value.template.startswith("$x_columns must be related to $y_columns")
    assert content.value.params["x_columns"]["value"] == "a, b"


@pytest.mark.services
def test_the_page_works_offline_in_a_browser(project):
    document = run_chromium("--dump-dom", page(project, "validations").as_uri())
    assert "<title>Data documentation compiled by Great Expectations</title>" in document
    assert document.count("<svg") >= 3
    assert f"{NAME} median 3 → 36" in visible_text(document)
