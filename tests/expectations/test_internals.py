"""GX's private parts are used in one module, so that one module needs reading at each release of GX."""

import ast
from pathlib import Path

from great_expectations.datasource.fluent import DataAsset, Datasource
from great_expectations.datasource.fluent.interfaces import Batch
from great_expectations.execution_engine import ExecutionEngine
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.expectations.metrics.metric_provider import MetricProvider

import dc_expectations

EXTENDED = (Batch, BatchExpectation, DataAsset, Datasource, ExecutionEngine, MetricProvider)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_uses(node):
    match node:
        case ast.ImportFrom(module=str(module), names=names) if module.startswith("great_expectations"):
            parts = [*module.split("."), *(each.name for each in names)]
            return [part for part in parts if is_private(part) or part == "registry"]
        case ast.Attribute(attr=name) | ast.FunctionDef(name=name) if any(
            hasattr(each, name) for each in EXTENDED
        ):
            return [name] if is_private(name) else []
        case ast.Attribute(attr=name, value=owner) if ast.unparse(owner) not in ("self", "cls", "super()"):
            return [name] if is_private(name) else []
    return []


def test_only_one_module_uses_private_parts():
    uses = {
        path.name: [name for node in ast.walk(ast.parse(path.read_text())) for name in private_uses(node)]
        for path in Path(dc_expectations.__file__).parent.rglob("*.py")
    }
    assert uses.pop("internals.py")
    assert {name: found for name, found in uses.items() if found} == {}
