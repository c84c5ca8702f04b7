"""The list of commands."""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from dc_dask.cli import checks, history, many_tables, monitoring
from dc_dask.cli.printing import write
from dc_dask.cli.running import guarded

app = typer.Typer(
    help="Drift and independence checks that tolerate bad rows.",
    epilog="Exit status: 0 passed, 1 failed the check, 2 could not run.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help pages take twice as long to appear, and drop [bracketed] text
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


class _Command(TyperCommand):
    """Its help shows each argument by its metavar alone, where Typer would add braces and a Python type."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(each.metavar) for each in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        if arguments := self._arguments():
            with formatter.section("Arguments"):
                formatter.write_dl([(each.metavar, each.help or "") for each in arguments])
        options = [each for each in self.get_params(ctx) if not isinstance(each, TyperArgument)]
        with formatter.section("Options"):
            formatter.write_dl([each.get_help_record(ctx) for each in options])

    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        write(f"dc-dask {version('dc-dask')}\n")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


COMMANDS: list[Callable[..., None]] = [
    many_tables.run,
    monitoring.monitor,
    history.accept,
    history.report,
    monitoring.backtest,
    checks.baseline,
    checks.show,
    checks.drift,
    checks.independence,
]
for command in COMMANDS:
    summary = str(command.__doc__).partition("\n")[0]  # given, or the list would cut it short
    # Guarded one by one, since Typer would turn some errors into status 1.
    app.command(cls=_Command, short_help=summary)(guarded(command))
