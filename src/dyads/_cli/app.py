"""The program, and its list of commands."""

import io
import sys
from typing import Annotated

import typer

import dyads
from dyads._cli.commands.apply import apply
from dyads._cli.commands.complete import complete
from dyads._cli.commands.factors import factors
from dyads._cli.commands.low_rank import low_rank
from dyads._cli.commands.pca import pca
from dyads._cli.commands.regress import regress
from dyads._cli.commands.subset import subset
from dyads._cli.commands.svd import svd
from dyads._cli.flags import option
from dyads._cli.groups import expanded

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (svd, low_rank, pca, regress, subset, complete, factors, apply):
    app.command()(expanded(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dyads {dyads.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        option("--version", help="Print the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Find the simple structure in a table of numbers, with a certificate for the answer."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a label that the terminal cannot show
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="dyads")
