"""Keeps a stored suite from passing in a process that never imported this package.

GX drops expectations that it doesn't know, and the checkpoint then succeeds. It has no plugin discovery,
but it does import the module of every store in great_expectations.yml. So saving one of our expectations
adds a store that names this package.
"""

import functools
import io
import json
import threading
from pathlib import Path
from typing import Any

from great_expectations.data_context import FileDataContext
from great_expectations.data_context.store import ExpectationsStore, Store
from ruamel.yaml import YAML

from .expectations import STORED_TYPES

STORE_NAME = "dc_expectations"
STORE_CONFIG = {"module_name": "dc_expectations", "class_name": "PluginLoader"}

_editing = threading.Lock()


class PluginLoader(Store):
    """An empty store. Projects name it in their configuration, so its name can never change."""


def guard_saved_suites() -> None:
    """GX has no hook for saving, so this wraps the methods that write a suite and the configuration."""
    serialize, save_config = ExpectationsStore.serialize, FileDataContext._save_project_config

    @functools.wraps(serialize)
    def guard_and_serialize(store: ExpectationsStore, suite: Any) -> Any:
        text = serialize(store, suite)
        if isinstance(store._data_context, FileDataContext) and any(
            expectation["type"] in STORED_TYPES for expectation in json.loads(text)["expectations"]
        ):
            _add_loader(store._data_context)
        return text

    @functools.wraps(save_config)
    def keep_loader_and_save(context: FileDataContext) -> None:
        # GX writes the file from memory, and another context may have added the loader in the meantime.
        with _editing:
            if _config_path(context).exists() and STORE_NAME in _yaml().load(_config_path(context))["stores"]:
                context.config.stores.setdefault(STORE_NAME, dict(STORE_CONFIG))
            save_config(context)

    ExpectationsStore.serialize = guard_and_serialize  # type: ignore[method-assign,assignment]
    FileDataContext._save_project_config = keep_loader_and_save  # type: ignore[method-assign,assignment]


def _add_loader(context: FileDataContext) -> None:
    # `context.add_store` would rewrite the file from memory, and undo edits made since it was opened.
    with _editing:
        config = _yaml().load(_config_path(context))
        if STORE_NAME not in config["stores"]:
            config["stores"].insert(0, STORE_NAME, dict(STORE_CONFIG))
            text = io.StringIO()
            _yaml().dump(config, text)
            _config_path(context).write_text(text.getvalue(), encoding="utf-8")
        context.config.stores.setdefault(STORE_NAME, dict(STORE_CONFIG))


def _config_path(context: FileDataContext) -> Path:
    return Path(context.root_directory, context.GX_YML)


def _yaml() -> YAML:
    """Keeps comments and quotes, and indents as GX does."""
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.preserve_quotes = True
    return yaml
