"""Makes GX import this package whenever it opens a project that uses it.

GX has no plugin discovery, but it does import the module of every store in great_expectations.yml. So saving
one of our expectations adds a store that names this package.
"""

import io
import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from great_expectations.data_context import FileDataContext
from great_expectations.data_context.store import Store
from ruamel.yaml import YAML

from dc_dask.execution.forks import freed_by_forks

from . import internals
from .expectations import STORED_TYPES

STORE_NAME = "dc_expectations"
STORE_CONFIG = {"module_name": "dc_expectations", "class_name": "PluginLoader"}

_editing = freed_by_forks(threading.RLock())


class PluginLoader(Store):
    """An empty store. Projects name it in their configuration, so its name can never change."""


def add_loader_to_projects() -> None:
    internals.wrap_project_writes(_serialize_and_add_loader, _save_with_loader)


def _serialize_and_add_loader(serialize: Callable[[], Any], folder: str | None) -> Any:
    text, path = serialize(), _config_file(folder)
    if path and STORED_TYPES.keys() & {each["type"] for each in json.loads(text)["expectations"]}:
        _add_loader(path)
    return text


def _add_loader(path: Path) -> None:
    # `context.add_store` would rewrite the file from memory, and undo edits made since it was opened.
    with _editing:
        config = _yaml().load(path)
        if STORE_NAME not in config["stores"]:
            config["stores"].insert(0, STORE_NAME, dict(STORE_CONFIG))
            text = io.StringIO()
            _yaml().dump(config, text)
            path.write_text(text.getvalue(), encoding="utf-8")


def _save_with_loader(save: Callable[[], None], context: FileDataContext) -> None:
    """GX writes the file from memory, which lacks a loader that was added after the project was opened."""
    with _editing:
        path = _config_file(context.root_directory)
        if path and STORE_NAME in _yaml().load(path).get("stores", ()):
            context.config.stores.setdefault(STORE_NAME, dict(STORE_CONFIG))
        save()


def _config_file(root: str | None) -> Path | None:
    path = Path(root or "", FileDataContext.GX_YML)
    return path if root and path.exists() else None


def _yaml() -> YAML:
    """Keeps comments and quotes, and indents as GX does."""
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.preserve_quotes = True
    return yaml
