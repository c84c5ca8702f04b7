"""The `dc-dask` command.

Nothing in this package imports pandas, NumPy or Dask at the top of a file, so that `--help` answers at once.
"""

from collections.abc import Sequence

from dc_dask.cli.running import guarded


@guarded
def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 passed, 1 failed the check, 2 could not run."""
    from dc_dask.cli.app import app

    app(args=arguments, prog_name="dc-dask")
