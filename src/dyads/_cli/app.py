"""The commands and their flags."""

import contextlib
import io
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import dyads
from dyads._base.errors import InputError
from dyads._base.labels import Labelled, position_of
from dyads._base.progress import Progress
from dyads._cli.output import run
from dyads._files.layout import TextOptions

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _option(*names: str, help: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


_DEFAULT_ERROR = 0.1
_SOLVER, _TEXT = "Solver", "Text files"
File = Annotated[Path, typer.Argument(help="CSV, .npy, sparse .npz or Matrix Market.")]
Json = Annotated[bool, _option("--json", help="Print one JSON object instead of the summary.")]
Method = Annotated[str, _option(help="auto, direct, gram or lanczos.", panel=_SOLVER)]
Tol = Annotated[float | None, _option(help="The largest relative residual.", panel=_SOLVER)]
Prove = Annotated[
    bool, _option("--prove", help="Prove that no larger value was missed.", panel=_SOLVER)
]
MaxPasses = Annotated[int | None, _option(help="Stop after this many passes.", panel=_SOLVER)]
Seed = Annotated[int, _option(help="For the random starting vectors.", panel=_SOLVER)]
Encoding = Annotated[str, _option(help="Such as cp1252 or utf-16.", panel=_TEXT)]
Separator = Annotated[str | None, _option(help="One character, or 'tab'.", panel=_TEXT)]
Decimal = Annotated[str | None, _option(help="The decimal mark: . or ,", panel=_TEXT)]
Header = Annotated[bool | None, _option(help="Whether the first row is names.", panel=_TEXT)]
LabelColumns = Annotated[
    list[str] | None,
    _option(help="A column that is not data. Repeatable.", panel=_TEXT, metavar="COLUMN"),
]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dyads {dyads.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        _option("--version", help="Print the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Find the simple structure in a table of numbers, with a certificate for the answer."""


def _run(given: dict[str, Any], function: Any, weights: str | None = None) -> None:
    """Call `function` on the file, with every flag that is not about reading or printing."""
    file, as_json = given.pop("file"), given.pop("as_json")
    reading = {name: given.pop(name) for name in ("encoding", "separator", "decimal", "header")}
    options = TextOptions(**reading, labels=tuple(given.pop("labels") or ()))

    def analyse(table: Labelled, progress: Progress) -> Any:
        if weights is not None:
            table, given["weights"] = _take_column(table, weights)
        return function(table, **given, progress=progress), table.values.shape

    run(file, options, as_json, analyse)


def _take_column(table: Labelled, name: str) -> tuple[Labelled, Any]:
    names = table.labels.column_names
    if names is None or name in table.labels.label_columns:
        raise InputError(
            f"--weights needs a numeric column of a text file, and {name!r} is not one."
        )
    j = position_of(name, names)
    labels = replace(table.labels, column_names=names[:j] + names[j + 1 :])
    return Labelled(np.delete(table.values, j, axis=1), labels), table.values[:, j]


@app.command()
def svd(
    file: File,
    k: Annotated[int | None, _option("-k", "--k", help="How many values. By default all.")] = None,
    full: Annotated[bool, _option("--full", help="Make U and Vt square.")] = False,
    as_json: Json = False,
    method: Method = "auto",
    tol: Tol = None,
    prove: Prove = False,
    max_passes: MaxPasses = None,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    labels: LabelColumns = None,
) -> None:
    """The singular values, or the k largest."""
    _run(dict(locals()), dyads.svd)


@app.command("low-rank")
def low_rank(
    file: File,
    rank: Annotated[int | None, _option("--rank", "-k", help="The approximation's rank.")] = None,
    relative_error: Annotated[
        float | None, _option(help="Or the smallest rank within this error, such as 0.1.")
    ] = None,
    as_json: Json = False,
    method: Method = "auto",
    tol: Tol = None,
    prove: Prove = False,
    max_passes: MaxPasses = None,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    labels: LabelColumns = None,
) -> None:
    """The best approximation of a given rank, or the smallest within a given error."""
    given = dict(locals())
    if rank is None and relative_error is None:
        _run(given | {"relative_error": _DEFAULT_ERROR}, _noting_default)
    else:
        _run(given, dyads.low_rank)


def _noting_default(table: Labelled, **arguments: Any) -> dyads.LowRankResult:
    result = dyads.low_rank(table, **arguments)
    note = (
        f"This is the smallest rank within a relative error of {_DEFAULT_ERROR}. Give --rank or "
        "--relative-error for another."
    )
    return replace(result, notes=(*result.notes, note))


@app.command()
def pca(
    file: File,
    k: Annotated[str, _option("-k", "--k", help="How many components.")] = "auto",
    variance: Annotated[
        float | None, _option(help="Or as many as explain this share, such as 0.9.")
    ] = None,
    scale: Annotated[bool, _option("--scale", help="Standardise the columns.")] = False,
    weights: Annotated[
        str | None, _option(help="The column of row weights.", metavar="COLUMN")
    ] = None,
    whiten: Annotated[bool, _option("--whiten", help="Give the scores unit variance.")] = False,
    rotation: Annotated[str | None, _option(help="varimax or promax.")] = None,
    as_json: Json = False,
    method: Method = "auto",
    tol: Tol = None,
    prove: Prove = False,
    max_passes: MaxPasses = None,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    labels: LabelColumns = None,
) -> None:
    """Principal components."""
    _run(dict(locals(), k=_number_or_word(k)), dyads.pca, weights)


def _number_or_word(text: str) -> object:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a label that the terminal cannot show
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="dyads")
