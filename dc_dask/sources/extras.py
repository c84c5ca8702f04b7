"""Libraries that only some sources need."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This source needs the extra `{extra}`: install dc-dask[{extra}]. {error}"
        ) from error
