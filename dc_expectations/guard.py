"""Keeps a stored suite from passing in a process that never imported this package.

GX drops expectations that it doesn't know, and the checkpoint then succeeds. It has no plugin discovery,
but it does import the module of every store in great_expectations.yml. So saving one of our expectations
adds a store that names this package.
"""

import functools
import io
import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from great_expectations.data_context import FileDataContext
from great_expectations.data_context.store import ExpectationsStore, Store
from great_expectations.data_context.store.inline_store_backend import InlineStoreBackend
from ruamel.yaml import YAML

from .expectations import STORED_TYPES

STORE_NAME = "dc_expectations"
STORE_CONFIG = {"module_name": "dc_expectations", "class_name": "PluginLoader"}

_editing = threading.RLock()


class PluginLoader(Store):
    """An empty store. Projects name it in their configuration, so its name can never change."""


def guard_saved_suites() -> None:
    """GX has no hook for saving, so this wraps the methods that write a suite and the configuration."""
    _wrap(ExpectationsStore, "serialize", _serialize_and_add_loader)
    _wrap(FileDataContext, "_save_project_config", _save_with_loader)
    _wrap(
        InlineStoreBackend, "_save_changes", lambda save, store: _save_with_loader(save, store._data_context)
    )


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def wrapped(self: Any, *args: Any, **kwargs: Any) -> Any:
        return wrapper(functools.partial(method, self, *args, **kwargs), self)

    setattr(owner, name, wrapped)


def _serialize_and_add_loader(serialize: Callable[[], Any], store: Any) -> Any:
    text = serialize()
    path = _config_file(store._config.get("runtime_environment", {}).get("root_directory"))
    if (
        path
        and not store.cloud_mode
        and STORED_TYPES & {each["type"] for each in json.loads(text)["expectations"]}
    ):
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
