"""The `dc-dask` command.

Nothing in this package imports pandas, NumPy or Dask at the top of a file, so that `--help` answers at once.
"""

import atexit
import gc
from collections.abc import Sequence

from dc_dask.cli.running import guarded

_COLLECTIONS_BEFORE_A_FULL_ONE = 100


@guarded
def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 passed, 1 failed the check, 2 could not run."""
    if arguments is None:  # the process is ours
        _spare_collections()
    from dc_dask.cli.app import app

    app(args=arguments, prog_name="dc-dask")


def _spare_collections() -> None:
    """Python would search all the libraries for garbage several times while they load, and again at exit."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _COLLECTIONS_BEFORE_A_FULL_ONE)
    atexit.register(gc.freeze)
