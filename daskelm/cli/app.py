"""The daskelm command. Each subcommand imports what it needs when it runs, so --help is instant."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from daskelm import __version__
from daskelm.cli import batching, changing, creating, using
from daskelm.cli.groups import with_groups
from daskelm.cli.running.retrying import retrying
from daskelm.cli.running.signals import unwinding_on_signals
from daskelm.errors import DaskelmError

app = typer.Typer(
    help="Train Extreme Learning Machines on data larger than memory, and change them afterwards.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    atexit.register(gc.freeze)  # a last search for cycles among the libraries gains nothing
    try:
        with unwinding_on_signals():
            app()
    except (DaskelmError, OSError) as error:
        sys.exit(f"Error: {error}")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _import_for_good(module: str) -> None:
    """Modules never become garbage, so the collector need not search them, now or later."""
    gc.disable()
    try:
        import_module(module)
    finally:
        gc.freeze()
        gc.enable()


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    if "--help" in sys.argv:
        return
    if "daskelm.handles.families" not in sys.modules:
        _import_for_good("daskelm.handles.families")
    if not sys.stderr.isatty():  # on a terminal, each long call draws its own bar
        from daskelm.views.progress_log import progress_log

        context.with_resource(progress_log())


@app.command()
def demo() -> None:
    """Fit, grow, shrink and score a model on generated data."""
    from daskelm.cli.demo import run

    run(lambda arguments: app(arguments, standalone_mode=False))


app.command()(with_groups(creating.fit))
for _command in (*changing.COMMANDS, *batching.COMMANDS, *using.COMMANDS):
    app.command()(with_groups(retrying(_command)))
